//! The `ses` kind against moto, which checks AWS signatures, and its checks of posts from SNS.

use base64::{Engine, engine::general_purpose::STANDARD};
use mock_provider::{Post, sign_as_sns};

use crate::rig::*;

const MOTO: &str = "moto_server -H 127.0.0.1 -p $PORT";

/// Runs a command of `set_up_moto.py`, and returns the words that it prints.
async fn set_up(moto: &Server, arguments: &[&str]) -> Vec<String> {
    let mut command = std::process::Command::new("sh");
    let script = format!("{} {} \"$@\"", python_program("set_up_moto"), moto.url());
    command.args(["-c", &script, "sh"]).args(arguments).env("AWS_EC2_METADATA_DISABLED", "true");
    let output = tokio::task::spawn_blocking(move || command.output()).await.unwrap().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().split_whitespace().map(String::from).collect()
}

async fn rig_for(moto: &Server, settings: &str) -> Rig {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.unset("vendors.acme").set(&format!(
        "[vendors.acme]\nkind = 'ses'\nregion = 'us-east-1'\nbase_url = '{}'\nfrom = 'shop@shop.example'
         timeout = '60s'\nretry.delays = ['1h']\n{settings}",
        moto.url()
    ));
    rig
}

async fn first_call_of(rig: &Rig, notification: Value) -> Value {
    let gateway = rig.serve().await;
    gateway.accept(notification).await;
    let has_ended = |record: &Value| !history_entries(record, "call_ended").is_empty();
    gateway.wait_for_record("n", "has been called", has_ended).await
}

#[tokio::test]
async fn moto_takes_our_signature_with_keys_from_the_config_the_environment_or_a_profile() {
    let moto = Server::dedicated(ServerKind::Program, MOTO).await;
    let [id, secret] = &set_up(&moto, &["account"]).await[..] else { panic!("no access key") };
    let keys = |secret: &str| format!("access_key_id = '{id}'\nsecret_access_key = '{secret}'");
    let in_config = rig_for(&moto, &keys(secret)).await;
    let mut in_environment = rig_for(&moto, "").await;
    in_environment
        .env
        .extend([("AWS_ACCESS_KEY_ID", id.clone()), ("AWS_SECRET_ACCESS_KEY", secret.clone())]);
    let in_profile = rig_for(&moto, "").await;
    in_profile.write(
        "aws-credentials",
        format!("[default]\naws_access_key_id={id}\naws_secret_access_key={secret}\n"),
    );

    let mut message_ids = Vec::new();
    for rig in [in_config, in_environment, in_profile] {
        message_ids.push(first_call_of(&rig, order_mail("n")).await["vendor_message_id"].clone());
    }
    let refused = [
        (keys("wrong"), "SignatureDoesNotMatch"),
        (String::new(), "no AWS credentials were found"),
    ];
    for (settings, words) in refused {
        let record = first_call_of(&rig_for(&moto, &settings).await, order_mail("n")).await;
        assert_eq!(
            pick(&record, ["state", "reason"]),
            json!(["PENDING", "access_refused"]),
            "{record}"
        );
        assert_contains(record["history"].to_string(), &[words]);
    }

    let (_, state) =
        status_and_json(client().get(format!("{}/moto-api/data.json", moto.url()))).await;
    let received = state["ses"]["RawMessage"].as_array().unwrap();
    assert_eq!(received.iter().map(|mail| mail["id"].clone()).collect::<Vec<_>>(), message_ids);
    for mail in received {
        assert_contains(mail["destinations"].to_string(), &["archive@shop.example"]);
        let mime = mail["raw_data"].as_str().unwrap();
        assert_is_order_mail(&STANDARD.decode(mime).unwrap_or(mime.into()));
    }
}

#[tokio::test]
async fn an_event_that_motos_sns_has_signed_resolves_a_doubt_only_if_the_topic_is_ours() {
    let moto = Server::dedicated(ServerKind::Program, MOTO).await;
    // moto tells its services apart by a request's signature, and that for a certificate has none.
    let signature = "AWS4-HMAC-SHA256 Credential=any/20310131/us-east-1/sns/aws4_request";
    let location = format!(
        "location / {{ proxy_pass {}; proxy_set_header Authorization '{signature}'; }}",
        moto.url()
    );
    let sns = Server::dedicated(ServerKind::Nginx, &location).await;
    let ses = Adapter::of_kind("ses");
    let mut rig = ses.rig().await;
    let topic = "arn:aws:sns:us-east-1:123456789012:ours";
    rig.set(&format!(
        "vendors.acme.callback = {{ topic_arn = '{topic}', sns_url = '{}' }}",
        sns.url()
    ));
    let gateway = ses.serve_and_submit(&rig, [lose_reply()]).await;
    let key = gateway.wait_for("n", "UNKNOWN").await["idempotency_key"].clone();
    let event =
        json!({ "eventType": "Send", "mail": { "messageId": "m", "tags": { "didsend": [key] } } });
    let endpoint = format!("{}/v1/callbacks/acme", gateway.url);

    for (topic, state) in [("theirs", "UNKNOWN"), ("ours", "SENT")] {
        set_up(&moto, &["publish", topic, &endpoint, &event.to_string()]).await;
        assert_eq!(gateway.fetch_record("n").await["state"], state);
    }

    assert_contains(
        gateway.metrics().await,
        &[r#"callbacks_total{vendor="acme",outcome="forged"} 1"#],
    );
    assert_eq!(rig.calls_and_deliveries(&ses.recipient(1)), (1, 1));
}

fn confirmation(fields: Value) -> Post {
    let usual = json!({
        "Type": "SubscriptionConfirmation", "Message": "Confirm", "Token": "t",
        "Timestamp": "2031-01-31T09:00:00Z",
        "SubscribeURL": "https://sns.eu-west-1.amazonaws.com/?Action=ConfirmSubscription&Token=t",
    });
    sign_as_sns(with_fields(usual, fields)).unwrap()
}

#[tokio::test]
async fn a_subscription_is_confirmed_only_for_our_topic_and_only_at_amazons_own_host() {
    let rig = Adapter::of_kind("ses").rig().await;
    let gateway = rig.serve().await;
    let certificate = "SimpleNotificationService-0123456789abcdef.pem";
    let forged = [
        ("TopicArn", "arn:aws:sns:eu-west-1:111111111111:mock-ses-events".into()),
        (
            "SigningCertURL",
            format!("https://sns.eu-west-1.amazonaws.com.evil.example/{certificate}"),
        ),
        (
            "SigningCertURL",
            format!("https://sns.eu-west-1.amazonaws.com@evil.example/{certificate}"),
        ),
        ("SigningCertURL", format!("https://sns.s3.amazonaws.com/{certificate}")),
        ("SigningCertURL", format!("http://sns.eu-west-1.amazonaws.com/{certificate}")),
        (
            "SigningCertURL",
            format!("https://sns.eu-west-1.amazonaws.com/{certificate}?Action=Echo"),
        ),
        ("SubscribeURL", "https://evil.example/?Action=ConfirmSubscription".into()),
        ("SignatureVersion", "1".into()),
    ];
    for (field, value) in forged {
        assert_eq!(gateway.call_back(&confirmation(json!({ field: value }))).await, 401, "{value}");
    }
    assert!(gateway.logged("confirmed the subscription").is_empty());

    assert_eq!(gateway.call_back(&confirmation(json!({}))).await, 200);

    assert_eq!(gateway.logged("confirmed the subscription").len(), 1);
}

#[tokio::test]
async fn a_post_whose_certificate_cannot_be_fetched_gets_a_503_so_that_sns_posts_it_again() {
    let mut rig = Adapter::of_kind("ses").rig().await;
    let (_socket, address) = dead_address();
    let gateway =
        rig.set(&format!("vendors.acme.callback.sns_url = 'http://{address}'")).serve().await;

    assert_eq!(gateway.call_back(&confirmation(json!({}))).await, 503);
}
