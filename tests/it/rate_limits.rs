//! A vendor's `rate` and its 429s apply across all gateways, and priorities still apply within the
//! limit.
//!
//! A slow machine can only make requests later, so these tests check only that none is too early.

use std::time::{Duration, Instant};

use crate::rig::*;

#[tokio::test]
async fn three_gateways_together_keep_sends_and_lookups_within_the_rate() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    rig.set("vendors.acme.rate = '50/s'").enqueue(100).await;
    rig.mock.set_faults(Faults { reply_lost: 0.5, ..Faults::NONE });
    let began = Instant::now();

    let gateways = [rig.serve().await, rig.serve().await, rig.serve().await];

    gateways[0].wait_for_count("SENT", 100).await;
    let times = rig.mock.request_times();
    assert!(times.len() > 120);
    for (earlier, at) in (0_u32..).zip(times) {
        let due = Duration::from_millis(20) * earlier.saturating_sub(2);
        assert!(at - began >= due, "request {earlier} came after {:?}", at - began);
    }
    assert_eq!(rig.recipients(), ids(100));
}

#[tokio::test]
async fn a_high_priority_notification_and_its_lookup_both_overtake_a_backlog() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    rig.set("vendors.acme.rate = '20/s'").enqueue(5000).await;
    rig.mock.script("code", [lose_reply()]);
    let gateway = rig.serve().await;
    rig.wait_for_calls(1).await;

    gateway.accept(notification_with("code", json!({ "priority": "high" }))).await;
    let claimed = 5001 - gateway.count("PENDING").await;

    gateway.wait_for("code", "found_by_lookup").await;
    let position = rig.mock.received().iter().position(|call| call.to == "code").unwrap();
    assert!(position <= claimed + 3, "it was call {position}, and {claimed} had been claimed");
    assert!(gateway.count("PENDING").await > 4000);
}

#[tokio::test]
async fn a_429_about_the_account_delays_every_notification_on_every_gateway() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let gateways = [rig.serve().await, rig.serve().await];
    rig.mock.script("first", [Act::answer(status_reply(429).insert_header("retry-after", "2"))]);
    gateways[0].send("first", "first").await;
    gateways[0]
        .wait_for_record("first", "is throttled", |record| {
            !history_entries(record, "call_ended").is_empty()
        })
        .await;

    gateways[1].send("second", "second").await;

    gateways[1].wait_for_count("SENT", 2).await;
    let times = rig.mock.request_times();
    assert!(times[1] - times[0] >= Duration::from_millis(1999));
}

#[tokio::test]
async fn a_429_about_one_recipient_or_the_lookup_delays_no_other_send() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    rig.set("vendors.acme.send.replies = [{ status = 429, means = 'recipient_throttled' }]");
    let for_an_hour = status_reply(429).insert_header("retry-after", "3600");
    rig.mock.set_lookup(answering(for_an_hour.clone()));
    rig.mock.script("busy", [Act::answer(for_an_hour)]);
    let gateway = rig.serve_with_unknown([lose_reply()]).await;
    gateway.wait_for_why("n", "the lookup returned an error").await;
    gateway.send("busy", "busy").await;
    gateway.wait_for("busy", "throttled").await;

    assert_eq!(rig.run_json("vendor list").await["items"][0]["throttled_until"], Value::Null);
    gateway.send("other", "other").await;
    gateway.wait_for("other", "SENT").await;
    assert_eq!(rig.calls_and_deliveries("busy"), (1, 0));
}
