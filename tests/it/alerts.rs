//! Each alert fires once and resolves once. `self_monitoring` has the alerts about didsend itself.

use crate::rig::*;

#[tokio::test]
async fn the_alert_for_an_old_unknown_fires_once_and_resolves_once_across_restarts() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let webhook = AlertWebhook::attach(&mut rig).await;
    let gateway = rig.serve_with_unknown([lose_reply()]).await;

    let fired = webhook.wait_for_posts(1).await.remove(0);

    assert_eq!(json!([fired["count"], fired["oldest_id"]]), json!([1, "n"]));
    assert!(
        std::path::Path::new(env!("CARGO_MANIFEST_DIR"))
            .join(fired["runbook"].as_str().unwrap())
            .is_file()
    );
    assert_contains(
        fired["text"].as_str().unwrap(),
        &["acme: 1 notification has been UNKNOWN", "aged-unknown.md"],
    );
    wait_until("the metrics show it", async || {
        gateway.metrics().await.contains("oldest_age_seconds{vendor=\"acme\"} 1")
    })
    .await;
    assert_contains(
        gateway.metrics().await,
        &["didsend_unknown{vendor=\"acme\"} 1\n", "alert=\"aged_unknown\"} 1\n"],
    );
    assert_eq!(gateway.logged("been UNKNOWN").len(), 1);
    gateway.stop().await;
    rig.serve().await.stop().await;
    rig.run("resolve n --as sent --note seen").await.expect_exit(0);
    let gateway = rig.serve().await;
    assert_eq!(webhook.wait_for_posts(2).await[1]["since"], fired["since"]);
    gateway.stop().await;
    rig.serve().await.stop().await;
    assert_eq!(
        webhook.wait_for_summaries(2).await,
        ["acme aged_unknown firing", "acme aged_unknown resolved"]
    );
}

#[tokio::test]
async fn posts_that_the_webhook_missed_arrive_later_and_in_order() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let webhook = AlertWebhook::attach(&mut rig).await;
    webhook.endpoint.respond_with(|_| (502, ""));
    let gateway = rig.serve_with_unknown([lose_reply()]).await;
    wait_for_some("the post fails", async || gateway.logged("could not be posted").pop()).await;
    rig.run("resolve n --as sent --note seen").await.expect_exit(0);
    wait_for_some("the alert resolves", async || gateway.logged("is resolved").pop()).await;
    gateway.kill();

    webhook.endpoint.respond_with(|_| (200, ""));
    let _gateway = rig.serve().await;

    // A post that was in flight at the kill may arrive twice.
    let summaries = wait_for_some("both are posted", async || {
        let mut summaries = webhook.wait_for_summaries(2).await;
        summaries.dedup();
        if summaries.len() > 1 { Some(summaries) } else { None }
    })
    .await;
    assert_eq!(summaries, ["acme aged_unknown firing", "acme aged_unknown resolved"]);
}

#[tokio::test]
async fn an_acknowledged_notification_is_left_out_of_the_alert_until_the_ack_expires() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let webhook = AlertWebhook::attach(&mut rig).await;
    let _gateway = rig.serve_with_unknown([lose_reply()]).await;
    webhook.wait_for_posts(1).await;

    assert_eq!(rig.run_json("ack n --note asked --for 3s").await["state"], "UNKNOWN");

    assert_eq!(
        webhook.wait_for_summaries(3).await,
        ["acme aged_unknown firing", "acme aged_unknown resolved", "acme aged_unknown firing"]
    );
}

#[tokio::test]
async fn each_vendor_has_its_own_alert_and_threshold_and_an_id_cannot_ping_a_chat_channel() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let webhook = AlertWebhook::attach(&mut rig).await;
    rig.add_vendor("hasty", "MOCK")
        .set("default_route = 'acme'\nvendors.acme.unknown_older_than = '1h'");
    let gateway = rig.serve_with_unknown([lose_reply(), lose_reply()]).await;

    gateway
        .accept(json!({ "id": "<!channel>", "to": TO, "body": "Hello", "route": "hasty" }))
        .await;

    let post = webhook.wait_for_posts(1).await.remove(0);
    gateway.stop().await;
    assert_eq!(webhook.wait_for_summaries(1).await, ["hasty aged_unknown firing"]);
    assert_eq!(post["oldest_id"], "<!channel>");
    assert!(!post["text"].as_str().unwrap().contains('<'));
}

#[tokio::test]
async fn a_second_message_at_the_vendor_alerts_until_someone_acknowledges_it() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    let webhook = AlertWebhook::attach(&mut rig).await;
    let gateway = rig.serve().await;
    gateway.send("n", TO).await;
    let key = gateway.wait_for("n", "SENT").await["idempotency_key"].clone();
    let duplicate = json!({ "reference": key, "to": TO, "body": "Hello" });
    client().post(format!("{}/send", rig.mock.url())).json(&duplicate).send().await.unwrap();

    assert_eq!(rig.run_json("reconcile n").await["contradiction"], "second_message");

    webhook.wait_for_posts(1).await;
    rig.run("check").await.expect_exit(2);
    rig.run("ack n --note apologised").await.expect_exit(0);
    assert_eq!(rig.run_json("reconcile n").await["contradiction"], Value::Null);
    assert_eq!(
        webhook.wait_for_summaries(2).await,
        ["acme contradiction firing", "acme contradiction resolved"]
    );
}

#[tokio::test]
async fn a_wrong_password_alerts_long_before_anything_fails() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let webhook = AlertWebhook::attach(&mut rig).await;
    rig.mock.script(TO, [Act::answer(status_reply(401)), Act::deliver().over(Wire::Held)]);
    let gateway = rig.set("alerts.stalled_after = '100ms'").serve().await;
    gateway.send("n", TO).await;
    assert_eq!(webhook.wait_for_summaries(1).await, ["acme stalled firing"]);
    rig.wait_for_calls(2).await;

    rig.mock.release();

    assert_eq!(
        webhook.wait_for_summaries(2).await,
        ["acme stalled firing", "acme stalled resolved"]
    );
}

#[tokio::test]
async fn a_notification_that_waits_too_long_for_a_slot_is_overdue() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let webhook = AlertWebhook::attach(&mut rig).await;
    rig.mock.script("slow", [Act::deliver().over(Wire::Held)]);
    let gateway =
        rig.set("alerts.overdue_after = '200ms'\nvendors.acme.concurrency = 1").serve().await;
    gateway.accept(notification("slow")).await;
    rig.wait_for_calls(1).await;

    gateway.accept(notification("waiting")).await;

    assert_eq!(webhook.wait_for_summaries(1).await[0], "acme overdue firing");
}

#[tokio::test]
async fn failed_and_expired_notifications_alert_until_they_are_replayed_or_acknowledged() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let webhook = AlertWebhook::attach(&mut rig).await;
    let gateway = rig.serve_with_failed([notification("n")]).await;
    gateway
        .accept(notification_with("late", json!({ "expires_at": "2020-01-01T00:00:00Z" })))
        .await;
    webhook.wait_for_posts(1).await;
    assert_eq!(rig.run_json("check").await["alerts"][0]["count"], 2);

    rig.run("replay n --note fixed").await.expect_exit(0);
    assert_eq!(rig.run_json("check").await["alerts"][0]["oldest_id"], "late");
    rig.run("ack late --note unwanted").await.expect_exit(0);

    assert_eq!(webhook.wait_for_summaries(2).await, ["acme failed firing", "acme failed resolved"]);
}

#[tokio::test]
async fn a_failure_stops_alerting_once_it_is_older_than_failed_within() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let webhook = AlertWebhook::attach(&mut rig).await;
    let _gateway =
        rig.set("alerts.failed_within = '5s'").serve_with_failed([notification("n")]).await;
    assert_eq!(webhook.wait_for_summaries(2).await, ["acme failed firing", "acme failed resolved"]);
}

#[tokio::test]
async fn a_failing_vendor_and_a_failing_lookup_each_alert_until_they_recover() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    let webhook = AlertWebhook::attach(&mut rig).await;
    rig.set("alerts = { failing_after = '1ms', unknown_older_than = '1h' }\nvendors.acme.breaker.failures = 1");
    rig.mock.set_lookup(answering(status_reply(500)));
    let _gateway = rig.serve_with_unknown([lose_reply()]).await;
    webhook.wait_for_posts(2).await;

    rig.mock.set_lookup(Lookup::Working);

    let mut summaries = webhook.wait_for_summaries(4).await;
    summaries.sort();
    assert_eq!(
        summaries,
        [
            "acme lookup_failing firing",
            "acme lookup_failing resolved",
            "acme vendor_failing firing",
            "acme vendor_failing resolved"
        ]
    );
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_source_that_is_down_alerts_once_across_a_restart() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let queue = Queue::new();
    let webhook = AlertWebhook::attach(&mut rig).await;
    let (_socket, dead) = dead_address();
    rig.set(&queue.source_config())
        .set(&format!("alerts.failing_after = '100ms'\nsources.orders.url = 'amqp://{dead}/%2f'"));
    let gateway = rig.serve().await;
    webhook.wait_for_posts(1).await;
    assert_contains(gateway.metrics().await, &["{source=\"orders\",alert=\"source_down\"} 1\n"]);
    gateway.stop().await;
    let gateway = rig.set("alerts.failing_after = '1h'").serve().await;
    gateway.wait_for_source("down").await;
    assert_contains(rig.run("check --all").await.expect_exit(2).stdout, &["source-down.md"]);
    gateway.stop().await;

    let _gateway = rig.set(&queue.source_config()).serve().await;

    assert_eq!(
        webhook.wait_for_summaries(2).await,
        ["orders source_down firing", "orders source_down resolved"]
    );
}
