//! A refusal that is not about the message never makes a notification FAILED. The unit tests in
//! `src/providers` check each vendor's full table of errors.

use crate::rig::*;

const COUNT: u32 = 20;

/// Makes `acme` give this reply to every call, and checks that the route's backup sends everything.
async fn assert_the_backup_sends_all(kind: &str, refusal: ResponseTemplate) {
    let adapter = Adapter::of_kind(kind);
    let mut rig = adapter.rig().await;
    let backup = MockProvider::start(Behaviour::default()).await.unwrap();
    rig.add_vendor("backup", &backup.url());
    rig.set(
        "default_route = 'mail'
         routes.mail.vendors = ['acme', 'backup']
         vendors.acme.breaker.failures = 5
         vendors.backup.send.json.subject = '{{ subject }}'",
    );
    for number in 0..COUNT {
        rig.mock.script(&adapter.recipient(number), vec![Act::answer(refusal.clone()); 200]);
    }
    let gateway = rig.serve().await;

    gateway
        .submit_batch((0..COUNT).map(|number| adapter.notification(&format!("n{number}"), number)))
        .await;

    for number in 0..COUNT {
        let record = gateway.wait_until_idle(&format!("n{number}")).await;
        assert_eq!(pick(&record, ["state", "vendor"]), json!(["SENT", "backup"]));
    }
    let mut received = recipients_of(&backup);
    let mut expected: Vec<_> = (0..COUNT).map(|number| adapter.recipient(number)).collect();
    received.sort();
    expected.sort();
    assert_eq!((received, rig.recipients()), (expected, Vec::new()));
}

#[tokio::test]
async fn postmarks_refusal_of_our_ip_address_fails_nothing_and_the_backup_sends() {
    let text = "You are not authorized to send emails from your current IP address: '192.0.2.1'.";
    let refusal = json_reply(422, json!({ "ErrorCode": 1480, "Message": text }));
    assert_the_backup_sends_all("postmark", refusal).await;
}

#[tokio::test]
async fn a_400_from_resend_for_an_invalid_key_fails_nothing_and_the_backup_sends() {
    let error =
        json!({ "statusCode": 400, "name": "validation_error", "message": "API key is invalid" });
    assert_the_backup_sends_all("resend", json_reply(400, error)).await;
}

#[tokio::test]
async fn a_webhooks_400_for_a_wrong_secret_fails_nothing_and_the_backup_sends() {
    assert_the_backup_sends_all("webhook", status_reply(400).set_body_string("Invalid signature"))
        .await;
}

#[tokio::test]
async fn twilios_refusal_of_the_configs_sender_fails_nothing_and_the_backup_sends() {
    assert_the_backup_sends_all("twilio", json_reply(400, json!({ "code": 21606 }))).await;
}

#[tokio::test]
async fn a_message_is_sent_once_its_sender_template_or_channel_is_no_longer_refused() {
    let notify = |text| json!({ "errors": [{ "error": "BadRequestError", "message": text }] });
    let cases = [
        ("twilio", 400, json!({ "code": 21408 }), json!({})),
        ("twilio", 400, json!({ "code": 21660 }), json!({ "from": "+15550000009" })),
        ("govuk-notify", 400, notify("Template not found"), json!({})),
        ("govuk-notify", 400, notify("Service is not allowed to send text messages"), json!({})),
        ("aliyun-sms", 200, json!({ "Code": "isv.SMS_TEMPLATE_ILLEGAL" }), json!({})),
    ];
    for (kind, status, error, fields) in cases {
        let adapter = Adapter::of_kind(kind);
        let mut rig = adapter.rig().await;
        rig.set("vendors.acme.retry.attempts = 1\nvendors.acme.breaker.first_probe = '50ms'");
        rig.mock.script(&adapter.recipient(1), [Act::answer(json_reply(status, error.clone()))]);
        let gateway = rig.serve().await;

        gateway.accept(adapter.notification_with("n", fields)).await;

        assert_eq!(gateway.wait_until_idle("n").await["state"], "SENT", "{error}");
        assert_eq!(rig.calls_and_deliveries(&adapter.recipient(1)), (2, 1));
    }
}

#[tokio::test]
async fn an_http_vendors_refusal_of_one_sender_fails_nothing_and_opens_no_breaker() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.set(
        "[vendors.acme]
         breaker = { failures = 1, first_probe = '1h', longest_probe = '1h' }
         send.json.from = '{{ from }}'
         send.replies = [{ status = 400, means = 'access_refused', group = 'from' }]",
    );
    rig.mock.script("news", vec![Act::answer(status_reply(400)); 200]);
    let gateway = rig.serve().await;
    gateway.accept(notification_with("news", json!({ "from": "Nwes" }))).await;
    gateway.wait_for("news", "access_refused").await;

    gateway.accept(notification_with("code", json!({ "from": "Shop" }))).await;

    gateway.wait_for("code", "SENT").await;
    assert_ne!(gateway.fetch_record("news").await["state"], "FAILED");
    assert_eq!(rig.recipients(), ["code"]);
}
