//! Refusal groups. When a vendor refuses one sender, template or quota, only the notifications in
//! that group wait, and a corrected config reaches them.

use crate::rig::*;

const MISTYPED: &str = "news@shpo.example";

fn domain_not_verified() -> Act {
    let message = "The shpo.example domain is not verified. Please, add and verify your domain.";
    Act::answer(json_reply(403, json!({ "name": "validation_error", "message": message })))
}

/// A rig with the default breaker threshold, in which no retry or probe is made for an hour.
async fn rig_with_slow_retries(adapter: Adapter) -> Rig {
    let mut rig = adapter.rig().await;
    rig.set(
        "[vendors.acme]
        retry.delays = ['1h']
        breaker = { failures = 8, first_probe = '1h', longest_probe = '1h' }",
    );
    rig
}

/// Notifications from the mistyped sender, each of which the vendor refuses once.
fn mistyped_notifications(rig: &Rig, count: u32) -> Vec<Value> {
    let resend = Adapter::of_kind("resend");
    let notification = |number| {
        rig.mock.script(&resend.recipient(number), [domain_not_verified()]);
        let mut notification = resend.notification(&format!("bad-{number}"), number);
        notification["from"] = MISTYPED.into();
        notification
    };
    (100..100 + count).map(notification).collect()
}

async fn vendor_status(rig: &Rig) -> Value {
    rig.run_json("vendor list").await["items"][0].clone()
}

#[tokio::test]
async fn a_refused_sender_holds_up_no_other_sender_and_never_opens_the_breaker() {
    let resend = Adapter::of_kind("resend");
    let mut rig = rig_with_slow_retries(resend).await;
    rig.set("vendors.acme.concurrency = 16");
    let webhook = AlertWebhook::attach(&mut rig).await;
    let gateway = rig.serve().await;
    gateway.submit_batch(mistyped_notifications(&rig, 200)).await;
    rig.wait_for_calls(16).await;

    gateway.accept(resend.notification_with("urgent", json!({ "priority": "high" }))).await;
    gateway.accept(resend.notification("behind-them-all", 2)).await;

    gateway.wait_for_count("SENT", 2).await;
    assert_eq!(rig.recipients(), [resend.recipient(1), resend.recipient(2)]);
    let waiting =
        gateway.wait_for_why("bad-299", "refusing every notification with this sender").await;
    assert_eq!(pick(&waiting, ["state", "attempts"]), json!(["PENDING", 0]));
    assert_eq!(history_entries(&waiting, "held_back").len(), 1);
    assert_eq!(rig.mock.record().calls, 16 + 2, "only the first calls in flight are refused");

    let group = json!({ "kind": "sender", "name": "shpo.example" });
    let vendor = vendor_status(&rig).await;
    assert_eq!(pick(&vendor, ["breaker", "refused_groups"]), json!(["closed", [group]]));
    let alert = webhook.wait_for_posts(1).await.remove(0);
    assert_eq!(pick(&alert, ["alert", "vendor", "group"]), json!(["group_refused", "acme", group]));
    assert_contains(alert["text"].as_str().unwrap(), &["shpo.example", "group-refused.md"]);
    assert_contains(gateway.metrics().await, &[r#"{vendor="acme",alert="group_refused"} 1"#]);
}

#[tokio::test]
async fn a_refused_group_spends_none_of_the_vendors_rate_limit() {
    let resend = Adapter::of_kind("resend");
    let mut rig = rig_with_slow_retries(resend).await;
    rig.set("vendors.acme = { rate = '1/s', concurrency = 1 }");
    let gateway = rig.serve().await;

    gateway.submit_batch(mistyped_notifications(&rig, 900)).await;
    gateway.accept(resend.notification("good", 1)).await;

    gateway.wait_for("good", "SENT").await;
    assert_eq!(rig.mock.record().calls, 2);
}

#[tokio::test]
async fn the_daily_limit_on_international_sms_holds_up_neither_email_nor_domestic_sms() {
    let notify = Adapter::of_kind("govuk-notify");
    let rig = rig_with_slow_retries(notify).await;
    let gateway = rig.serve().await;
    let to = |id: String, to: String| notify.notification_with(&id, json!({ "to": to }));
    let message = "Exceeded send limits (international_sms: 100) for today";
    let limit = json!({ "errors": [{ "error": "TooManyRequestsError", "message": message }] });
    let abroad = (0..40).map(|number| {
        let recipient = format!("+1415555{number:04}");
        let refusal = json_reply(429, limit.clone()).insert_header("retry-after", "3600");
        rig.mock.script(&recipient, [Act::answer(refusal)]);
        to(format!("abroad-{number}"), recipient)
    });
    gateway.submit_batch(abroad).await;
    gateway.wait_for("abroad-0", "throttled").await;

    let mails =
        (0..20).map(|number| to(format!("mail-{number}"), format!("ada-{number}@shop.example")));
    gateway.submit_batch(mails.chain([notify.notification("home", 1)])).await;

    gateway.wait_for_count("SENT", 21).await;
    assert_eq!((rig.recipients().len(), gateway.count("PENDING").await), (21, 40));
    let vendor = vendor_status(&rig).await;
    assert_eq!(vendor["throttled_until"], Value::Null);
    assert_contains(vendor["status"].as_str().unwrap(), &["is taking calls", "international SMS"]);
}

#[tokio::test]
async fn a_group_goes_out_once_its_probe_is_accepted_and_its_alert_resolves() {
    let resend = Adapter::of_kind("resend");
    let mut rig = resend.rig().await;
    rig.set("vendors.acme.breaker = { first_probe = '200ms', longest_probe = '200ms' }");
    let webhook = AlertWebhook::attach(&mut rig).await;
    rig.set("vendors.acme.retry.delays = ['300ms']");
    rig.mock.script(&resend.recipient(1), vec![domain_not_verified(); 100_000]);
    let gateway = rig.serve().await;
    let from_mistyped = |id: &str, number| {
        let mut notification = resend.notification(id, number);
        notification["from"] = MISTYPED.into();
        notification
    };
    gateway.accept(from_mistyped("refused", 1)).await;
    webhook.wait_for_posts(1).await;
    gateway.cancel("refused").await;
    gateway.wait_for("refused", "SKIPPED").await;

    gateway.submit_batch((2..32).map(|number| from_mistyped(&format!("n{number}"), number))).await;

    gateway.wait_for_count("SENT", 30).await;
    assert_eq!(rig.recipients().len(), 30);
    let expected = ["acme group_refused firing", "acme group_refused resolved"];
    assert_eq!(webhook.wait_for_summaries(2).await, expected);
}

#[tokio::test]
async fn a_refused_group_fails_over_and_the_rest_stays_with_its_vendor() {
    let resend = Adapter::of_kind("resend");
    let mut rig = rig_with_slow_retries(resend).await;
    let backup = rig.add_backup().await;
    rig.set("vendors.acme.concurrency = 4");
    rig.set("vendors.backup.send.json = { from = '{{ from }}', subject = '{{ subject }}' }");
    let gateway = rig.serve().await;

    gateway.submit_batch(mistyped_notifications(&rig, 30)).await;
    gateway.accept(resend.notification("good", 1)).await;

    gateway.wait_for_count("SENT", 31).await;
    assert_eq!((rig.recipients(), recipients_of(&backup).len()), (vec![resend.recipient(1)], 30));
    assert_eq!(rig.mock.record().calls, 4 + 1);
}

/// The `From` field of each call that the mock received.
fn senders(rig: &Rig) -> Vec<Value> {
    let sender = |body: &str| serde_json::from_str::<Value>(body).unwrap()["From"].take();
    rig.mock.received().iter().map(|call| sender(&call.body)).collect()
}

#[tokio::test]
async fn a_corrected_sender_reaches_the_notifications_that_are_waiting() {
    let postmark = Adapter::of_kind("postmark");
    let mut rig = postmark.rig().await;
    rig.set("vendors.acme = { from = 'shop@shpo.example', retry.delays = ['1h'] }");
    let refusal = json!({ "ErrorCode": 400, "Message": "Sender signature not defined" });
    let gateway = postmark.serve_and_submit(&rig, [Act::answer(json_reply(422, refusal))]).await;
    gateway.wait_for("n", "access_refused").await;
    gateway.stop().await;

    rig.set("vendors.acme = { from = 'shop@shop.example', retry.delays = ['50ms'] }");

    rig.serve().await.wait_for("n", "SENT").await;
    assert_eq!(senders(&rig), ["shop@shpo.example", "shop@shop.example"]);
}

#[tokio::test]
async fn the_request_that_ended_in_doubt_is_repeated_whatever_the_config_says_now() {
    let mut rig = Rig::new(VendorOffers::Key).await;
    rig.set("reconcile.delays = ['1h']\nvendors.acme.send.json.From = '{{ from }}'");
    rig.mock.script(TO, [Act::answer(status_reply(401)), lose_reply()]);
    rig.run(&format!("send --id n --to {TO} --body Hello")).await.expect_exit(0);

    for (from, delay, state) in [("first", "1h", "access_refused"), ("second", "50ms", "UNKNOWN")] {
        rig.set(&format!("vendors.acme = {{ from = '{from}', retry.delays = ['{delay}'] }}"));
        let gateway = rig.serve().await;
        gateway.wait_for("n", state).await;
        gateway.stop().await;
    }
    rig.set("vendors.acme.from = 'third'").run("reconcile n").await.expect_exit(0);

    assert_eq!(senders(&rig), ["first", "second", "second"]);
    assert_eq!(rig.calls_and_deliveries(TO), (3, 1));
}
