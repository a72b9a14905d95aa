//! Rechecks. When an absence has allowed a retry, didsend later makes another lookup, in case the
//! first call was delivered after all.

use crate::rig::*;

/// Makes a duplicate: the first call is delivered, but the lookup does not show it, so a second
/// call is made.
async fn sent_twice(adapter: Adapter, rig: &mut Rig) -> Gateway {
    rig.use_short_timeout().mock.set_lookup(Lookup::Stalled);
    let gateway = adapter.serve_and_submit(rig, [lose_reply()]).await;
    gateway.wait_for("n", "SENT").await;
    assert_eq!(rig.calls_and_deliveries(&adapter.recipient(1)), (2, 2));
    gateway
}

#[tokio::test]
async fn a_duplicate_that_the_lookup_shows_late_raises_the_alert_automatically() {
    for adapter in adapters_with(&[Capability::Lookup]) {
        let mut rig = adapter.rig().await;
        let webhook = AlertWebhook::attach(&mut rig).await;
        rig.set("alerts.unknown_older_than = '1h'");
        let gateway = sent_twice(adapter, &mut rig).await;

        rig.mock.set_lookup(Lookup::Working);

        assert_eq!(webhook.wait_for_summaries(1).await, ["acme contradiction firing"]);
        assert_eq!(gateway.wait_until_idle("n").await["contradiction"], "second_message");
        rig.run("ledger verify").await.expect_exit(0);
    }
}

#[tokio::test]
async fn a_first_call_that_arrives_after_the_second_raises_the_alert() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    let proxy = Proxy::in_front_of(&rig.mock.url()).await;
    proxy.set(Flow::Stalled);
    rig.use_short_timeout().set(&format!("vendors.acme.send.url = '{}send'", proxy.url));
    let gateway = rig.serve().await;
    gateway.accept(notification("n")).await;
    gateway
        .wait_for_record("n", "is called again", |record| {
            history_entries(record, "call_started").len() > 1
        })
        .await;

    proxy.set(Flow::Open);

    gateway
        .wait_for_record("n", "is contradicted", |record| {
            record["contradiction"] == "second_message"
        })
        .await;
    assert!(rig.calls_and_deliveries("n").1 >= 2);
}

#[tokio::test]
async fn a_recheck_survives_a_restart_a_failing_lookup_and_retention() {
    let http = Adapter::of_kind("http");
    let mut rig = http.rig().await;
    rig.set("retention.personal_data = '1s'");
    sent_twice(http, &mut rig).await.kill();
    rig.mock.set_lookup(answering(status_reply(500)));
    let gateway = rig.serve().await;
    rig.wait_for_more_lookups().await;
    assert_contains(
        gateway.fetch_record("n").await["what_next"].as_str().unwrap(),
        &["rule out a duplicate"],
    );

    rig.mock.set_lookup(Lookup::Working);

    gateway
        .wait_for_record("n", "is contradicted", |record| {
            record["contradiction"] == "second_message"
        })
        .await;
}

#[tokio::test]
async fn a_true_absence_is_checked_once_more_and_raises_nothing() {
    for adapter in adapters_with(&[Capability::Lookup]) {
        let mut rig = adapter.rig().await;
        let gateway =
            adapter.serve_and_submit(rig.use_short_timeout(), [Act::lose_request()]).await;

        gateway.wait_for("n", "SENT").await;
        let record = gateway.wait_until_idle("n").await;

        let history = record["history"].as_array().unwrap();
        let [.., ended, lookup] = history.as_slice() else { panic!("{record}") };
        assert_eq!([&ended["event"], &lookup["event"]], ["call_ended", "looked"]);
        assert!(
            timestamp(&ended["at"]).duration_until(timestamp(&lookup["at"])).as_millis() >= 300
        );
        assert_eq!(pick(&record, ["reason", "contradiction"]), json!(["accepted", null]));
        assert_eq!(rig.calls_and_deliveries(&adapter.recipient(1)), (2, 1));
    }
}

#[tokio::test]
async fn a_first_call_that_shows_up_after_its_retry_was_refused_turns_failed_into_sent() {
    let http = Adapter::of_kind("http");
    let mut rig = http.rig().await;
    rig.use_short_timeout().mock.set_lookup(Lookup::Stalled);
    let gateway = http
        .serve_and_submit(&rig, [lose_reply(), Act::answer(status_reply(422)).over(Wire::Held)])
        .await;
    rig.wait_for_calls(2).await;

    rig.mock.set_lookup(answering(status_reply(500)));
    rig.mock.release();
    gateway.wait_for("n", "FAILED").await;
    rig.mock.set_lookup(Lookup::Working);

    assert_eq!(gateway.wait_for("n", "SENT").await["contradiction"], "sent_after_all");
    assert_eq!(rig.calls_and_deliveries(&http.recipient(1)), (2, 1));
}
