//! Callbacks come early, twice and in any order, from anyone who can reach the listener.

use base64::{Engine, engine::general_purpose::STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use mock_provider::{Delivered, Post};

use crate::rig::{adapter::*, *};

/// With nothing but a callback or the reply to settle a doubt.
async fn quiet(adapter: Adapter) -> Rig {
    let mut rig = adapter.rig().await;
    rig.set("reconcile.delays = ['1h']");
    rig
}

fn without_key(message: &mut Delivered) {
    message.reference.clear();
}

#[tokio::test]
async fn a_callback_that_overtakes_a_late_reply_is_applied_and_not_overwritten() {
    for adapter in adapters(&[Has::Callbacks]) {
        for (change, meanwhile) in
            [((|_| {}) as fn(&mut Delivered), "SENT"), (without_key, "SENDING")]
        {
            let rig = quiet(adapter).await;
            let gateway = adapter.send(&rig, [Act::deliver().over(Wire::Held)]).await;
            rig.until_calls(1).await;

            let early = rig.mock.callback(&adapter.to(1), Stage::Delivered, change).unwrap();
            assert_eq!(gateway.call_back(&early).await, 200);
            assert_eq!(gateway.record("n").await["state"], meanwhile);
            rig.mock.release();

            let record = gateway.until("n", "accepted").await;
            assert_eq!(pick(&record, ["delivery", "contradiction"]), json!(["delivered", null]));
            assert_eq!(rig.calls_and_deliveries(&adapter.to(1)), (1, 1));
        }
    }
}

#[tokio::test]
async fn a_callback_with_our_key_that_overtakes_a_lost_reply_leaves_no_doubt() {
    for adapter in adapters(&[Has::Callbacks]) {
        let mut rig = adapter.rig().await;
        rig.set("vendors.acme.timeout = '3s'");
        let gateway = adapter.send(&rig, [Act::deliver().over(Wire::Held)]).await;
        rig.until_calls(1).await;
        gateway
            .call_back(&rig.mock.callback(&adapter.to(1), Stage::Delivered, |_| {}).unwrap())
            .await;

        let record = gateway
            .until_record("n", "times out", |it| !entries(it, "call_ended").is_empty())
            .await;

        assert_eq!(
            pick(&record, ["reason", "delivery", "next_action"]),
            json!(["found_by_callback", "delivered", null])
        );
        assert_eq!(rig.calls_and_deliveries(&adapter.to(1)), (1, 1));
    }
}

#[tokio::test]
async fn a_callback_with_only_the_vendors_id_outlasts_a_crash_and_counts_once_that_id_is_known() {
    for adapter in adapters(&[Has::Callbacks]) {
        let rig = quiet(adapter).await;
        let gateway = adapter.send(&rig, [lose_reply()]).await;
        gateway.until("n", "UNKNOWN").await;
        let post = |stage, change: fn(&mut Delivered)| {
            rig.mock.callback(&adapter.to(1), stage, change).unwrap()
        };
        assert_eq!(gateway.call_back(&post(Stage::Bounced, without_key)).await, 200);
        assert_eq!(gateway.record("n").await["state"], "UNKNOWN");
        gateway.kill();

        let gateway = rig.serve().await;
        match adapter.dialect {
            Dialect::Twilio => assert_eq!(gateway.call_back(&post(Stage::Sent, |_| {})).await, 200),
            _ => drop(rig.json("reconcile n").await),
        }

        assert_eq!(
            pick(&gateway.record("n").await, ["state", "delivery"]),
            json!(["SENT", "undelivered"])
        );
        assert_eq!(rig.ledger().await.count("callbacks").await, 0);
    }
}

#[tokio::test]
async fn callbacks_in_every_order_and_each_twice_have_one_end_result() {
    let stages = [Stage::Queued, Stage::Sent, Stage::Delivered, Stage::Bounced];
    let orders = (0..256_usize).map(|code| [0, 2, 4, 6].map(|shift| stages[code >> shift & 3]));
    let orders: Vec<_> =
        orders.filter(|order| stages.iter().all(|it| order.contains(it))).collect();
    for adapter in adapters(&[Has::Callbacks]) {
        let rig = quiet(adapter).await;
        let gateway = rig.serve().await;
        let numbers = 30..30 + u32::try_from(orders.len()).unwrap();
        numbers.clone().step_by(2).for_each(|it| rig.mock.script(&adapter.to(it), [lose_reply()]));
        gateway.batch(numbers.clone().map(|it| adapter.note(&it.to_string(), it))).await;
        gateway.until_count("SENT", 12).await;
        gateway.until_count("UNKNOWN", 12).await;

        for (number, order) in numbers.zip(&orders) {
            let posts =
                order.iter().filter_map(|&it| rig.mock.callback(&adapter.to(number), it, |_| {}));
            for post in posts.clone().chain(posts) {
                assert_eq!(gateway.call_back(&post).await, 200);
            }
            let record = gateway.record(&number.to_string()).await;
            assert_eq!(
                pick(&record, ["state", "delivery", "contradiction"]),
                json!(["SENT", "undelivered", null]),
                "{order:?}"
            );
            assert!(entries(&record, "called_back").len() <= 3, "{order:?}");
        }
        assert_eq!(rig.mock.record().calls, 24);
    }
}

#[tokio::test]
async fn a_callback_about_a_second_message_or_a_failed_one_raises_a_contradiction() {
    let twilio = Adapter::of("twilio");
    let rig = twilio.rig().await;
    let gateway = twilio.send(&rig, [Act::deliver().saying(status(400))]).await;
    gateway.until("n", "FAILED").await;
    let told = async |id: &str| {
        let post = rig.mock.callback(&twilio.to(1), Stage::Sent, |it| it.id = id.into());
        gateway.call_back(&post.unwrap()).await;
        pick(&gateway.record("n").await, ["state", "contradiction"])
    };

    assert_eq!(told("SM1").await, json!(["SENT", "sent_after_all"]));
    assert_eq!(told("SM2").await, json!(["SENT", "second_message"]));
}

#[tokio::test]
async fn one_vendors_callback_cannot_settle_anothers_notification() {
    let http = Adapter::of("http");
    let mut rig = quiet(http).await;
    let url = rig.mock.url();
    rig.add_vendor("other", &url).set("default_route = 'other'");
    let gateway = http.send(&rig, [lose_reply()]).await;
    let key = gateway.until("n", "UNKNOWN").await["idempotency_key"].as_str().unwrap().to_owned();
    let post = rig.mock.callback(&http.to(1), Stage::Delivered, |it| it.reference = key).unwrap();

    assert_eq!(gateway.call_back(&post).await, 200);
    let to_other = post.request(client(), &format!("{}/v1/callbacks/other", gateway.url));
    assert_eq!(Gateway::answer(to_other).await.0, 404);
    assert_eq!(gateway.record("n").await["state"], "UNKNOWN");
}

#[tokio::test]
async fn twilios_signature_counts_only_for_the_key_and_the_public_url_that_it_was_made_for() {
    let twilio = Adapter::of("twilio");
    let mut rig = quiet(twilio).await;
    let gateway = twilio.send(&rig, [lose_reply()]).await;
    gateway.until("n", "UNKNOWN").await;
    let good = rig.mock.callback(&twilio.to(1), Stage::Sent, |_| {}).unwrap();
    let moved = Post { query: format!("?key={}", uuid::Uuid::nil()), ..good.clone() };
    assert_eq!(gateway.call_back(&moved).await, 401);
    gateway.stop().await;

    let gateway = rig.set("public_url = 'https://elsewhere.example/gateway'").serve().await;

    assert_eq!(gateway.call_back(&good).await, 401);
    assert_eq!(gateway.logged("check its secret and `public_url`").len(), 1);
    assert_has(gateway.metrics().await, &[r#"callbacks_total{vendor="acme",outcome="forged"} 1"#]);
}

#[tokio::test]
async fn callbacks_need_no_api_key_or_host_and_their_own_listener_serves_nothing_else() {
    let http = Adapter::of("http");
    let mut rig = quiet(http).await;
    let gateway = http.send(&rig, []).await;
    gateway.until("n", "SENT").await;
    let post = rig.mock.callback(&http.to(1), Stage::Delivered, |_| {}).unwrap();
    let from_outside = async |url: &str| {
        let request = post.request(client(), &format!("{url}/v1/callbacks/acme"));
        request.header("host", "notify.shop.example").send().await.unwrap().status()
    };
    assert_eq!(from_outside(&gateway.url).await, 200);
    gateway.stop().await;

    rig.set("callbacks_listen = '127.0.0.1:0'\ntenants.default.api_keys = ['k']");
    let gateway = rig.serve().await;
    let own = format!("http://{}", gateway.logged("listening")[0]["callbacks"].as_str().unwrap());

    assert_eq!(from_outside(&own).await, 200);
    assert_eq!(from_outside(&gateway.url).await, 404);
    for path in ["/v1/notifications/n", "/metrics", "/readyz"] {
        assert_eq!(
            Gateway::answer(client().get(format!("{own}{path}")).bearer_auth("k")).await.0,
            404
        );
    }
}

#[tokio::test]
async fn a_callback_is_answered_200_only_once_it_is_stored() {
    let http = Adapter::of("http");
    let rig = quiet(http).await;
    let gateway = http.send(&rig, [lose_reply()]).await;
    gateway.until("n", "UNKNOWN").await;
    let (post, mut ledger) =
        (rig.mock.callback(&http.to(1), Stage::Sent, |_| {}).unwrap(), rig.ledger().await);

    ledger.refuse_writes().await;
    assert_eq!(gateway.call_back(&post).await, 503);
    ledger.allow_writes().await;
    assert_eq!(gateway.call_back(&post).await, 200);

    assert_eq!(gateway.record("n").await["state"], "SENT");
}

#[tokio::test]
async fn a_callback_that_matches_nothing_is_kept_for_a_day_and_then_dropped() {
    let rig = Adapter::of("http").rig().await;
    let gateway = rig.serve().await;
    for id in ["young", "old"] {
        let request = gateway.post("/v1/callbacks/acme").bearer_auth("mock-callback-token");
        request.json(&json!({ "id": id, "status": "sent" })).send().await.unwrap();
    }
    let mut ledger = rig.ledger().await;

    let hours = "CASE message_id WHEN 'old' THEN 25 ELSE 23 END";
    ledger
        .run(&format!("UPDATE callbacks SET received_at = received_at - 3600000 * {hours}"))
        .await;

    ledger.until_count("callbacks", 1).await;
    assert_eq!(ledger.texts("SELECT message_id FROM callbacks").await, ["young"]);
}

#[tokio::test]
async fn an_http_vendors_callbacks_can_be_locked_in_five_ways() {
    let body = json!({ "events": [{ "id": "msg-1", "status": "Bounced" }, { "id": "x", "status": "spam" }] }).to_string();
    let mac = Hmac::<sha2::Sha256>::new_from_slice(b"s3cret").unwrap().chain_update(&body);
    let signed = |secret, age| {
        let at = jiff::Timestamp::now().as_second() - age;
        let signature =
            standardwebhooks::Webhook::new(secret).unwrap().sign("e", at, body.as_bytes());
        vec![
            ("webhook-id", "e".into()),
            ("webhook-timestamp", at.to_string()),
            ("webhook-signature", signature.unwrap()),
        ]
    };
    let one = |name, value: &str| vec![(name, value.to_owned())];
    let secrets = format!("signing_secrets = ['{SECRET}']");
    let cases = [
        (
            "bearer_token = 's3cret'",
            one("authorization", "bearer s3cret"),
            one("authorization", "Bearer s3cre"),
        ),
        (
            "username = 'a'\npassword = 'b'",
            one("authorization", "Basic YTpi"),
            one("authorization", "Bearer YTpi"),
        ),
        ("header = 'X-Key'\ntoken = 's3cret'", one("x-key", "s3cret"), one("x-key", "")),
        (
            "header = 'X-Mac'\nhmac_secret = 's3cret'",
            one("x-mac", &hex::encode(mac.finalize().into_bytes())),
            one("x-mac", ""),
        ),
        (&secrets, signed(SECRET, 0), signed(OTHER_SECRET, 0)),
        (&secrets, signed(SECRET, 60), signed(SECRET, 600)),
    ];
    for (lock, good, forged) in cases {
        let mut rig = Rig::new(Offers::Neither).await;
        rig.set(&format!(
            "[vendors.acme.callback]\n{lock}\nrecords = '$.events'\nstatus = '$.status'\nmessage_id = '$.id'\nsent = ['bounced']"
        ));
        let gateway = rig.serve().await;
        gateway.send("n", TO).await;
        gateway.until("n", "SENT").await;

        for (headers, expected) in
            [(forged, json!([401, null])), (good, json!([200, "undelivered"]))]
        {
            let status =
                gateway.call_back(&Post { headers, body: body.clone(), ..Post::default() }).await;
            assert_eq!(json!([status, gateway.record("n").await["delivery"]]), expected, "{lock}");
        }
    }
}

#[tokio::test]
async fn a_named_vendors_callback_may_have_either_of_two_credentials_and_no_other() {
    let keys = [
        ("postmark", "password", "another"),
        ("govuk-notify", "bearer_token", "another"),
        ("resend", "signing_secrets", OTHER_SECRET),
    ];
    for (kind, key, other) in keys {
        let adapter = Adapter::of(kind);
        let mut rig = quiet(adapter).await;
        let mut settings = adapter.dialect.settings().iter();
        let is_for_callbacks = |name: &str| name.contains("CALLBACK") || name.contains("SIGNING");
        let (_, real) = settings.find(|(name, _)| is_for_callbacks(name)).unwrap();
        adapter.send(&rig, []).await.until("n", "SENT").await;
        let post = rig.mock.callback(&adapter.to(1), Stage::Delivered, |_| {}).unwrap();

        for (list, status) in [([other, other], 401), ([real, other], 200), ([other, real], 200)] {
            let gateway = rig.set(&format!("vendors.acme.callback.{key} = {list:?}")).serve().await;
            assert_eq!(gateway.call_back(&post).await, status, "{kind}: {list:?}");
        }
    }
}

#[tokio::test]
async fn an_http_vendors_callback_may_have_the_old_or_the_new_credential_and_no_other() {
    let body = json!({ "id": "m", "status": "sent" }).to_string();
    let mac = |secret: &str| {
        let mac = Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes()).unwrap();
        hex::encode(mac.chain_update(&body).finalize().into_bytes())
    };
    let basic = |pair: &str| format!("Basic {}", STANDARD.encode(pair));
    let words = ["old", "new", "other"];
    let cases = [
        ("bearer_token = ['old', 'new']", "authorization", words.map(|it| format!("Bearer {it}"))),
        ("header = 'X-Key'\ntoken = ['old', 'new']", "x-key", words.map(String::from)),
        ("header = 'X-Mac'\nhmac_secret = ['old', 'new']", "x-mac", words.map(mac)),
        (
            "username = 'a'\npassword = ['old', 'new']",
            "authorization",
            ["a:old", "a:new", "b:new"].map(basic),
        ),
        (
            "username = ['a', 'b']\npassword = ['old', 'new']",
            "authorization",
            ["a:old", "b:new", "a:new"].map(basic),
        ),
    ];
    for (lock, header, values) in cases {
        let mut rig = Rig::new(Offers::Neither).await;
        rig.set(&format!(
            "[vendors.acme.callback]\n{lock}\nstatus = '$.status'\nmessage_id = '$.id'\nsent = ['sent']"
        ));
        let gateway = rig.serve().await;

        for (value, status) in values.into_iter().zip([200, 200, 401]) {
            let post =
                Post { headers: vec![(header, value)], body: body.clone(), ..Post::default() };
            assert_eq!(gateway.call_back(&post).await, status, "{lock}");
        }
    }
}

#[tokio::test]
async fn a_callback_in_which_the_configs_paths_find_nothing_is_refused_and_logged() {
    let rig = Adapter::of("http").rig().await;
    let gateway = rig.serve().await;

    for body in [json!({ "id": "m", "state": "sent" }), json!({ "sid": "m", "status": "sent" })] {
        let request = gateway.post("/v1/callbacks/acme").bearer_auth("mock-callback-token");
        assert_eq!(Gateway::answer(request.json(&body)).await.0, 400);
    }
    assert_eq!(gateway.logged("the paths in `callback`").len(), 1);
}
