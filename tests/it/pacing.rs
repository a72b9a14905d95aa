//! A vendor's `rate` and its 429s hold for all gateways, and priority holds within them.
//!
//! A slow machine can only make requests later, so these tests bound them from one side.

use std::time::{Duration, Instant};

use crate::rig::*;

#[tokio::test]
async fn three_gateways_together_keep_sends_and_lookups_within_the_rate() {
    let mut rig = Rig::new(Offers::Lookup).await;
    rig.set("vendors.acme.rate = '50/s'").enqueue(100).await;
    rig.mock.set_faults(Faults { reply_lost: 0.5, ..Faults::NONE });
    let began = Instant::now();

    let gateways = [rig.serve().await, rig.serve().await, rig.serve().await];

    gateways[0].until_count("SENT", 100).await;
    let times = rig.mock.request_times();
    assert!(times.len() > 120);
    for (earlier, at) in (0_u32..).zip(times) {
        let due = Duration::from_millis(20) * earlier.saturating_sub(2);
        assert!(at - began >= due, "request {earlier} came after {:?}", at - began);
    }
    assert_eq!(rig.recipients(), ids(100));
}

#[tokio::test]
async fn a_high_notification_and_the_reconciler_both_pass_a_backlog() {
    let mut rig = Rig::new(Offers::Lookup).await;
    rig.set("vendors.acme.rate = '20/s'").enqueue(5000).await;
    rig.mock.script("code", [lose_reply()]);
    let gateway = rig.serve().await;
    rig.until_calls(1).await;

    gateway.accept(note_with("code", json!({ "priority": "high" }))).await;
    let claimed = 5001 - gateway.count("PENDING").await;

    gateway.until("code", "found_by_lookup").await;
    let place = rig.mock.received().iter().position(|call| call.to == "code").unwrap();
    assert!(place <= claimed + 3, "it was call {place}, and {claimed} had been claimed");
    assert!(gateway.count("PENDING").await > 4000);
}

#[tokio::test]
async fn a_429_about_the_account_holds_every_notification_on_every_gateway() {
    let rig = Rig::new(Offers::Neither).await;
    let gateways = [rig.serve().await, rig.serve().await];
    rig.mock.script("first", [Act::answer(status(429).insert_header("retry-after", "2"))]);
    gateways[0].send("first", "first").await;
    gateways[0]
        .until_record("first", "is throttled", |it| !entries(it, "call_ended").is_empty())
        .await;

    gateways[1].send("second", "second").await;

    gateways[1].until_count("SENT", 2).await;
    let times = rig.mock.request_times();
    assert!(times[1] - times[0] >= Duration::from_millis(1999));
}

#[tokio::test]
async fn a_429_about_one_recipient_or_the_lookup_holds_no_other_send() {
    let mut rig = Rig::new(Offers::Lookup).await;
    rig.set("vendors.acme.send.replies = [{ status = 429, means = 'recipient_throttled' }]");
    let for_an_hour = status(429).insert_header("retry-after", "3600");
    rig.mock.set_lookup(answering(for_an_hour.clone()));
    rig.mock.script("busy", [Act::answer(for_an_hour)]);
    let gateway = rig.in_doubt([lose_reply()]).await;
    gateway.until_why("n", "the lookup gave an error").await;
    gateway.send("busy", "busy").await;
    gateway.until("busy", "throttled").await;

    assert_eq!(rig.json("vendor list").await["items"][0]["throttled_until"], Value::Null);
    gateway.send("other", "other").await;
    gateway.until("other", "SENT").await;
    assert_eq!(rig.calls_and_deliveries("busy"), (1, 0));
}
