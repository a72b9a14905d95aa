//! After a retry that a lookup's absence allowed, didsend looks for its own duplicate.

use crate::{
    alerts::Hook,
    rig::{adapter::*, *},
};

/// The first call is delivered, and stays hidden from the lookup until the second has been made.
async fn sent_twice(adapter: Adapter, rig: &mut Rig) -> Gateway {
    rig.impatient().mock.set_lookup(Lookup::Stalled);
    let gateway = adapter.send(rig, [lose_reply()]).await;
    gateway.until("n", "SENT").await;
    assert_eq!(rig.calls_and_deliveries(&adapter.to(1)), (2, 2));
    gateway
}

#[tokio::test]
async fn a_duplicate_that_the_lookup_shows_late_raises_the_alert_with_nobody_asking() {
    for adapter in adapters(&[Has::Lookup]) {
        let mut rig = adapter.rig().await;
        let hook = Hook::attach(&mut rig).await;
        rig.set("alerts.unknown_older_than = '1h'");
        let gateway = sent_twice(adapter, &mut rig).await;

        rig.mock.set_lookup(Lookup::Working);

        assert_eq!(hook.story(1).await, ["acme contradiction firing"]);
        assert_eq!(gateway.until_at_rest("n").await["contradiction"], "second_message");
        rig.run("ledger verify").await.expect(0);
    }
}

#[tokio::test]
async fn a_first_call_that_arrives_after_the_second_raises_the_alert() {
    let mut rig = Rig::new(Offers::Lookup).await;
    let proxy = Proxy::before(&rig.mock.url()).await;
    proxy.set(Flow::Stalled);
    rig.impatient().set(&format!("vendors.acme.send.url = '{}send'", proxy.url));
    let gateway = rig.serve().await;
    gateway.accept(note("n")).await;
    gateway.until_record("n", "is called again", |it| entries(it, "call_started").len() > 1).await;

    proxy.set(Flow::Open);

    gateway
        .until_record("n", "is contradicted", |it| it["contradiction"] == "second_message")
        .await;
    assert!(rig.calls_and_deliveries("n").1 >= 2);
}

#[tokio::test]
async fn the_search_outlives_a_restart_a_failing_lookup_and_retention() {
    let http = Adapter::of("http");
    let mut rig = http.rig().await;
    rig.set("retention.personal_data = '1s'");
    sent_twice(http, &mut rig).await.kill();
    rig.mock.set_lookup(answering(status(500)));
    let gateway = rig.serve().await;
    rig.until_more_lookups().await;
    assert_has(gateway.record("n").await["what_next"].as_str().unwrap(), &["rule out a duplicate"]);

    rig.mock.set_lookup(Lookup::Working);

    gateway
        .until_record("n", "is contradicted", |it| it["contradiction"] == "second_message")
        .await;
}

#[tokio::test]
async fn a_true_absence_is_checked_once_more_and_raises_nothing() {
    for adapter in adapters(&[Has::Lookup]) {
        let mut rig = adapter.rig().await;
        let gateway = adapter.send(rig.impatient(), [Act::lose_request()]).await;

        gateway.until("n", "SENT").await;
        let record = gateway.until_at_rest("n").await;

        let history = record["history"].as_array().unwrap();
        let [.., ended, looked] = history.as_slice() else { panic!("{record}") };
        assert_eq!([&ended["event"], &looked["event"]], ["call_ended", "looked"]);
        assert!(time(&ended["at"]).duration_until(time(&looked["at"])).as_millis() >= 300);
        assert_eq!(pick(&record, ["reason", "contradiction"]), json!(["accepted", null]));
        assert_eq!(rig.calls_and_deliveries(&adapter.to(1)), (2, 1));
    }
}

#[tokio::test]
async fn a_first_call_that_shows_up_after_its_retry_was_refused_turns_failed_into_sent() {
    let http = Adapter::of("http");
    let mut rig = http.rig().await;
    rig.impatient().mock.set_lookup(Lookup::Stalled);
    let gateway = http.send(&rig, [lose_reply(), Act::answer(status(422)).over(Wire::Held)]).await;
    rig.until_calls(2).await;

    rig.mock.set_lookup(answering(status(500)));
    rig.mock.release();
    gateway.until("n", "FAILED").await;
    rig.mock.set_lookup(Lookup::Working);

    assert_eq!(gateway.until("n", "SENT").await["contradiction"], "sent_after_all");
    assert_eq!(rig.calls_and_deliveries(&http.to(1)), (2, 1));
}
