//! A refusal that is not about the message fails no message. Each vendor's whole table of errors
//! is in the unit tests of `src/vendor`.

use crate::rig::{adapter::*, *};

const COUNT: u32 = 20;

/// The vendor gives every call this reply, and the route's second vendor is healthy.
async fn assert_the_backup_sends_all(kind: &str, refusal: ResponseTemplate) {
    let adapter = Adapter::of(kind);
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
        rig.mock.script(&adapter.to(number), vec![Act::answer(refusal.clone()); 200]);
    }
    let gateway = rig.serve().await;

    gateway.batch((0..COUNT).map(|number| adapter.note(&format!("n{number}"), number))).await;

    for number in 0..COUNT {
        let record = gateway.until_at_rest(&format!("n{number}")).await;
        assert_eq!(pick(&record, ["state", "vendor"]), json!(["SENT", "backup"]));
    }
    let mut received = delivered(&backup);
    let mut expected: Vec<_> = (0..COUNT).map(|number| adapter.to(number)).collect();
    received.sort();
    expected.sort();
    assert_eq!((received, rig.recipients()), (expected, Vec::new()));
}

#[tokio::test]
async fn postmarks_refusal_of_our_ip_address_fails_nothing_and_the_backup_sends() {
    let text = "You are not authorized to send emails from your current IP address: '192.0.2.1'.";
    let refusal = reply(422, json!({ "ErrorCode": 1480, "Message": text }));
    assert_the_backup_sends_all("postmark", refusal).await;
}

#[tokio::test]
async fn resends_400_for_an_invalid_key_fails_nothing_and_the_backup_sends() {
    let error =
        json!({ "statusCode": 400, "name": "validation_error", "message": "API key is invalid" });
    assert_the_backup_sends_all("resend", reply(400, error)).await;
}

#[tokio::test]
async fn a_webhooks_400_for_a_wrong_secret_fails_nothing_and_the_backup_sends() {
    assert_the_backup_sends_all("webhook", status(400).set_body_string("Invalid signature")).await;
}

#[tokio::test]
async fn twilios_refusal_of_the_configs_sender_fails_nothing_and_the_backup_sends() {
    assert_the_backup_sends_all("twilio", reply(400, json!({ "code": 21606 }))).await;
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
        let adapter = Adapter::of(kind);
        let mut rig = adapter.rig().await;
        rig.set("vendors.acme.retry.attempts = 1\nvendors.acme.breaker.first_probe = '50ms'");
        rig.mock.script(&adapter.to(1), [Act::answer(reply(status, error.clone()))]);
        let gateway = rig.serve().await;

        gateway.accept(adapter.note_with("n", fields)).await;

        assert_eq!(gateway.until_at_rest("n").await["state"], "SENT", "{error}");
        assert_eq!(rig.calls_and_deliveries(&adapter.to(1)), (2, 1));
    }
}

#[tokio::test]
async fn an_http_vendors_refusal_of_one_sender_fails_nothing_and_opens_no_breaker() {
    let mut rig = Rig::new(Offers::Neither).await;
    rig.set(
        "[vendors.acme]
         breaker = { failures = 1, first_probe = '1h', longest_probe = '1h' }
         send.json.from = '{{ from }}'
         send.replies = [{ status = 400, means = 'access_refused', group = 'from' }]",
    );
    rig.mock.script("news", vec![Act::answer(status(400)); 200]);
    let gateway = rig.serve().await;
    gateway.accept(note_with("news", json!({ "from": "Nwes" }))).await;
    gateway.until("news", "access_refused").await;

    gateway.accept(note_with("code", json!({ "from": "Shop" }))).await;

    gateway.until("code", "SENT").await;
    assert_ne!(gateway.record("news").await["state"], "FAILED");
    assert_eq!(rig.recipients(), ["code"]);
}
