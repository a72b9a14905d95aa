//! Status callbacks from vendors. They can arrive early, twice and in any order, and anyone who can
//! reach the listener can post one.

use base64::{Engine, engine::general_purpose::STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use mock_provider::{Delivered, Post};

use crate::rig::*;

/// A rig whose reconciler waits an hour, so only a callback or a late reply can resolve a doubt.
async fn rig_without_reconciler(adapter: Adapter) -> Rig {
    let mut rig = adapter.rig().await;
    rig.set("reconcile.delays = ['1h']");
    rig
}

fn unchanged(_: &mut Delivered) {}

fn without_key(message: &mut Delivered) {
    message.reference.clear();
}

#[tokio::test]
async fn a_callback_that_overtakes_a_late_reply_is_applied_and_not_overwritten() {
    for adapter in adapters_with(&[Capability::Callbacks]) {
        let cases: [(fn(&mut Delivered), _); 2] = [(unchanged, "SENT"), (without_key, "SENDING")];
        let applicable = if adapter.has(Capability::KeyAsMessageId) { 1 } else { 2 };
        for (change, state_before_reply) in cases.into_iter().take(applicable) {
            let rig = rig_without_reconciler(adapter).await;
            let gateway = adapter.serve_and_submit(&rig, [Act::deliver().over(Wire::Held)]).await;
            rig.wait_for_calls(1).await;

            let early = rig.mock.callback(&adapter.recipient(1), Stage::Delivered, change).unwrap();
            assert_eq!(gateway.call_back(&early).await, 200);
            assert_eq!(gateway.fetch_record("n").await["state"], state_before_reply);
            rig.mock.release();

            let record = gateway.wait_for("n", "accepted").await;
            assert_eq!(pick(&record, ["delivery", "contradiction"]), json!(["delivered", null]));
            assert_eq!(rig.calls_and_deliveries(&adapter.recipient(1)), (1, 1));
        }
    }
}

#[tokio::test]
async fn a_callback_with_our_key_that_overtakes_a_lost_reply_leaves_no_doubt() {
    for adapter in adapters_with(&[Capability::Callbacks]) {
        let mut rig = adapter.rig().await;
        rig.set("vendors.acme.timeout = '3s'");
        let gateway = adapter.serve_and_submit(&rig, [Act::deliver().over(Wire::Held)]).await;
        rig.wait_for_calls(1).await;
        gateway
            .call_back(
                &rig.mock.callback(&adapter.recipient(1), Stage::Delivered, unchanged).unwrap(),
            )
            .await;

        let record = gateway
            .wait_for_record("n", "times out", |record| {
                !history_entries(record, "call_ended").is_empty()
            })
            .await;

        assert_eq!(
            pick(&record, ["reason", "delivery", "next_action"]),
            json!(["found_by_callback", "delivered", null])
        );
        assert_eq!(rig.calls_and_deliveries(&adapter.recipient(1)), (1, 1));
    }
}

#[tokio::test]
async fn a_callback_with_only_the_vendors_id_survives_a_crash_and_counts_once_that_id_is_known() {
    let adapters = adapters_with(&[Capability::Callbacks]);
    for adapter in adapters.filter(|adapter| !adapter.has(Capability::KeyAsMessageId)) {
        let rig = rig_without_reconciler(adapter).await;
        let gateway = adapter.serve_and_submit(&rig, [lose_reply()]).await;
        gateway.wait_for("n", "UNKNOWN").await;
        let post = |stage, change: fn(&mut Delivered)| {
            rig.mock.callback(&adapter.recipient(1), stage, change).unwrap()
        };
        assert_eq!(gateway.call_back(&post(Stage::Bounced, without_key)).await, 200);
        assert_eq!(gateway.fetch_record("n").await["state"], "UNKNOWN");
        gateway.kill();

        let gateway = rig.serve().await;
        // Either step tells the gateway the vendor's message ID.
        if adapter.can_resolve_doubt() {
            rig.run_json("reconcile n").await;
        } else {
            assert_eq!(gateway.call_back(&post(Stage::Sent, unchanged)).await, 200);
        }

        assert_eq!(
            pick(&gateway.fetch_record("n").await, ["state", "delivery"]),
            json!(["SENT", "undelivered"])
        );
        assert_eq!(rig.open_ledger().await.count("callbacks").await, 0);
    }
}

#[tokio::test]
async fn callbacks_in_every_order_and_each_twice_give_the_same_result() {
    let stages = [Stage::Queued, Stage::Sent, Stage::Delivered, Stage::Bounced];
    // Make all 256 sequences of four stages, and keep the 24 that have each stage once.
    let orders = (0..256_usize).map(|code| [0, 2, 4, 6].map(|shift| stages[code >> shift & 3]));
    let orders: Vec<_> =
        orders.filter(|order| stages.iter().all(|stage| order.contains(stage))).collect();
    for adapter in adapters_with(&[Capability::Callbacks]) {
        let rig = rig_without_reconciler(adapter).await;
        let gateway = rig.serve().await;
        let numbers = 30..30 + u32::try_from(orders.len()).unwrap();
        for number in numbers.clone().step_by(2) {
            rig.mock.script(&adapter.recipient(number), [lose_reply()]);
        }
        gateway
            .submit_batch(
                numbers.clone().map(|number| adapter.notification(&number.to_string(), number)),
            )
            .await;
        gateway.wait_for_count("SENT", 12).await;
        gateway.wait_for_count("UNKNOWN", 12).await;

        for (number, order) in numbers.zip(&orders) {
            let posts = order.iter().filter_map(|&stage| {
                rig.mock.callback(&adapter.recipient(number), stage, unchanged)
            });
            for post in posts.clone().chain(posts) {
                assert_eq!(gateway.call_back(&post).await, 200);
            }
            let record = gateway.fetch_record(&number.to_string()).await;
            assert_eq!(
                pick(&record, ["state", "delivery", "contradiction"]),
                json!(["SENT", "undelivered", null]),
                "{order:?}"
            );
            assert!(history_entries(&record, "called_back").len() <= 3, "{order:?}");
        }
        assert_eq!(rig.mock.record().calls, 24);
    }
}

#[tokio::test]
async fn a_callback_about_a_second_message_or_a_failed_one_raises_a_contradiction() {
    let twilio = Adapter::of_kind("twilio");
    let rig = twilio.rig().await;
    let gateway = twilio.serve_and_submit(&rig, [Act::deliver().saying(status_reply(400))]).await;
    gateway.wait_for("n", "FAILED").await;
    let report_sent = async |id: &str| {
        let post =
            rig.mock.callback(&twilio.recipient(1), Stage::Sent, |message| message.id = id.into());
        gateway.call_back(&post.unwrap()).await;
        pick(&gateway.fetch_record("n").await, ["state", "contradiction"])
    };

    assert_eq!(report_sent("SM1").await, json!(["SENT", "sent_after_all"]));
    assert_eq!(report_sent("SM2").await, json!(["SENT", "second_message"]));
}

#[tokio::test]
async fn a_callback_from_one_vendor_cannot_resolve_a_notification_of_another() {
    let http = Adapter::of_kind("http");
    let mut rig = rig_without_reconciler(http).await;
    let url = rig.mock.url();
    rig.add_vendor("other", &url).set("default_route = 'other'");
    let gateway = http.serve_and_submit(&rig, [lose_reply()]).await;
    let key =
        gateway.wait_for("n", "UNKNOWN").await["idempotency_key"].as_str().unwrap().to_owned();
    let post = rig
        .mock
        .callback(&http.recipient(1), Stage::Delivered, |message| message.reference = key)
        .unwrap();

    assert_eq!(gateway.call_back(&post).await, 200);
    let to_other = post.request(client(), &format!("{}/v1/callbacks/other", gateway.url));
    assert_eq!(status_and_json(to_other).await.0, 404);
    assert_eq!(gateway.fetch_record("n").await["state"], "UNKNOWN");
}

#[tokio::test]
async fn twilios_signature_counts_only_for_the_key_and_the_public_url_that_it_was_made_for() {
    let twilio = Adapter::of_kind("twilio");
    let mut rig = rig_without_reconciler(twilio).await;
    let gateway = twilio.serve_and_submit(&rig, [lose_reply()]).await;
    gateway.wait_for("n", "UNKNOWN").await;
    let good = rig.mock.callback(&twilio.recipient(1), Stage::Sent, unchanged).unwrap();
    let moved = Post { query: format!("?key={}", uuid::Uuid::nil()), ..good.clone() };
    assert_eq!(gateway.call_back(&moved).await, 401);
    gateway.stop().await;

    let gateway = rig.set("public_url = 'https://elsewhere.example/gateway'").serve().await;

    assert_eq!(gateway.call_back(&good).await, 401);
    assert_eq!(gateway.logged("check its secret and `public_url`").len(), 1);
    assert_contains(
        gateway.metrics().await,
        &[r#"callbacks_total{vendor="acme",outcome="forged"} 1"#],
    );
}

#[tokio::test]
async fn callbacks_need_no_api_key_or_host_and_their_own_listener_serves_nothing_else() {
    let http = Adapter::of_kind("http");
    let mut rig = rig_without_reconciler(http).await;
    let gateway = http.serve_and_submit(&rig, []).await;
    gateway.wait_for("n", "SENT").await;
    let post = rig.mock.callback(&http.recipient(1), Stage::Delivered, unchanged).unwrap();
    let from_outside = async |url: &str| {
        let request = post.request(client(), &format!("{url}/v1/callbacks/acme"));
        request.header("host", "notify.shop.example").send().await.unwrap().status()
    };
    assert_eq!(from_outside(&gateway.url).await, 200);
    gateway.stop().await;

    rig.set("callbacks_listen = '127.0.0.1:0'\ntenants.default.api_keys = ['k']");
    let gateway = rig.serve().await;
    let callbacks_url =
        format!("http://{}", gateway.logged("listening")[0]["callbacks"].as_str().unwrap());

    assert_eq!(from_outside(&callbacks_url).await, 200);
    assert_eq!(from_outside(&gateway.url).await, 404);
    for path in ["/v1/notifications/n", "/metrics", "/readyz"] {
        assert_eq!(
            status_and_json(client().get(format!("{callbacks_url}{path}")).bearer_auth("k"))
                .await
                .0,
            404
        );
    }
}

#[tokio::test]
async fn a_callback_is_answered_200_only_once_it_is_stored() {
    let http = Adapter::of_kind("http");
    let rig = rig_without_reconciler(http).await;
    let gateway = http.serve_and_submit(&rig, [lose_reply()]).await;
    gateway.wait_for("n", "UNKNOWN").await;
    let post = rig.mock.callback(&http.recipient(1), Stage::Sent, unchanged).unwrap();
    let mut ledger = rig.open_ledger().await;

    ledger.refuse_writes().await;
    assert_eq!(gateway.call_back(&post).await, 503);
    ledger.allow_writes().await;
    assert_eq!(gateway.call_back(&post).await, 200);

    assert_eq!(gateway.fetch_record("n").await["state"], "SENT");
}

#[tokio::test]
async fn a_callback_that_matches_nothing_is_kept_for_a_day_and_then_dropped() {
    let rig = Adapter::of_kind("http").rig().await;
    let gateway = rig.serve().await;
    for id in ["young", "old"] {
        let request = gateway.post("/v1/callbacks/acme").bearer_auth("mock-callback-token");
        request.json(&json!({ "id": id, "status": "sent" })).send().await.unwrap();
    }
    let mut ledger = rig.open_ledger().await;

    let hours = "CASE message_id WHEN 'old' THEN 25 ELSE 23 END";
    ledger
        .run(&format!("UPDATE callbacks SET received_at = received_at - 3600000 * {hours}"))
        .await;

    ledger.wait_for_count("callbacks", 1).await;
    assert_eq!(ledger.select_texts("SELECT message_id FROM callbacks").await, ["young"]);
}

#[tokio::test]
async fn an_http_vendors_callbacks_can_be_authenticated_in_five_ways() {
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
    let one_header = |name, value: &str| vec![(name, value.to_owned())];
    let secrets = format!("signing_secrets = ['{SECRET}']");
    let cases = [
        (
            "bearer_token = 's3cret'",
            one_header("authorization", "bearer s3cret"),
            one_header("authorization", "Bearer s3cre"),
        ),
        (
            "username = 'a'\npassword = 'b'",
            one_header("authorization", "Basic YTpi"),
            one_header("authorization", "Bearer YTpi"),
        ),
        (
            "header = 'X-Key'\ntoken = 's3cret'",
            one_header("x-key", "s3cret"),
            one_header("x-key", ""),
        ),
        (
            "header = 'X-Mac'\nhmac_secret = 's3cret'",
            one_header("x-mac", &hex::encode(mac.finalize().into_bytes())),
            one_header("x-mac", ""),
        ),
        (&secrets, signed(SECRET, 0), signed(OTHER_SECRET, 0)),
        (&secrets, signed(SECRET, 60), signed(SECRET, 600)),
    ];
    for (authentication, good, forged) in cases {
        let mut rig = Rig::new(VendorOffers::Nothing).await;
        rig.set(&format!(
            "[vendors.acme.callback]\n{authentication}\nrecords = '$.events'\nstatus = '$.status'\nmessage_id = '$.id'\nsent = ['bounced']"
        ));
        let gateway = rig.serve().await;
        gateway.send("n", TO).await;
        gateway.wait_for("n", "SENT").await;

        for (headers, expected) in
            [(forged, json!([401, null])), (good, json!([200, "undelivered"]))]
        {
            let status =
                gateway.call_back(&Post { headers, body: body.clone(), ..Post::default() }).await;
            assert_eq!(
                json!([status, gateway.fetch_record("n").await["delivery"]]),
                expected,
                "{authentication}"
            );
        }
    }
}

#[tokio::test]
async fn a_built_in_vendors_callback_may_have_either_of_two_credentials_and_no_other() {
    for adapter in adapters_with(&[Capability::Callbacks]) {
        let Some(credential) = adapter.callback_credential else { continue };
        let kind = adapter.kind;
        let key = credential.config_key;
        let other = credential.wrong_value;
        let mut rig = rig_without_reconciler(adapter).await;
        let mut settings = adapter.dialect.settings().iter();
        let (_, real) = settings.find(|(name, _)| *name == credential.variable).unwrap();
        adapter.serve_and_submit(&rig, []).await.wait_for("n", "SENT").await;
        let post = rig.mock.callback(&adapter.recipient(1), Stage::Delivered, unchanged).unwrap();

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
    let secrets = ["old", "new", "other"];
    let cases = [
        (
            "bearer_token = ['old', 'new']",
            "authorization",
            secrets.map(|token| format!("Bearer {token}")),
        ),
        ("header = 'X-Key'\ntoken = ['old', 'new']", "x-key", secrets.map(String::from)),
        ("header = 'X-Mac'\nhmac_secret = ['old', 'new']", "x-mac", secrets.map(mac)),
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
    for (authentication, header, values) in cases {
        let mut rig = Rig::new(VendorOffers::Nothing).await;
        rig.set(&format!(
            "[vendors.acme.callback]\n{authentication}\nstatus = '$.status'\nmessage_id = '$.id'\nsent = ['sent']"
        ));
        let gateway = rig.serve().await;

        for (value, status) in values.into_iter().zip([200, 200, 401]) {
            let post =
                Post { headers: vec![(header, value)], body: body.clone(), ..Post::default() };
            assert_eq!(gateway.call_back(&post).await, status, "{authentication}");
        }
    }
}

#[tokio::test]
async fn a_callback_in_which_the_configs_paths_find_nothing_is_refused_and_logged() {
    let rig = Adapter::of_kind("http").rig().await;
    let gateway = rig.serve().await;

    for body in [json!({ "id": "m", "state": "sent" }), json!({ "sid": "m", "status": "sent" })] {
        let request = gateway.post("/v1/callbacks/acme").bearer_auth("mock-callback-token");
        assert_eq!(status_and_json(request.json(&body)).await.0, 400);
    }
    assert_eq!(gateway.logged("the paths in `callback`").len(), 1);
}
