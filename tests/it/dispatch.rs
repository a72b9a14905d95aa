//! The dispatcher, with calls that leave no doubt: retries, retry budgets, schedules and
//! concurrency.

use std::time::{Duration, SystemTime};

use jiff::{SignedDuration, Timestamp};

use crate::rig::*;

/// Makes a 429 apply to one recipient, so that a notification's long wait delays no other.
const THROTTLES_RECIPIENTS: &str =
    "vendors.acme.send.replies = [{ status = 429, means = 'recipient_throttled' }]";

#[tokio::test]
async fn a_refused_connection_is_retried_and_never_unknown() {
    let (socket, address) = dead_address();
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.set(&format!("[vendors.acme]\nsend.url = 'http://{address}/send'\nretry.attempts = 1"));
    let gateway = rig.serve().await;
    gateway.send("n", TO).await;
    gateway
        .wait_for_record("n", "is tried three times", |record| {
            record["attempts"].as_u64() >= Some(3)
        })
        .await;

    drop(socket);
    let vendor = MockProvider::start_at(address, Behaviour::default()).await.unwrap();

    let record = gateway.wait_for("n", "SENT").await;
    assert!(!state_history(&record).contains(&"UNKNOWN"));
    assert_contains(record.to_string(), &["could not connect", "refused"]);
    assert_eq!(vendor.record().delivered.len(), 1);
}

#[tokio::test]
async fn a_refusal_about_us_is_retried_and_one_about_the_message_is_final() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.set("vendors.acme.retry.attempts = 1").serve().await;
    let about_us = [401, 402, 403, 404, 405, 429].map(|code| (code, "accepted", (2, 1)));
    let about_the_message = [400, 413, 422].map(|code| (code, "refused", (1, 0)));
    for (code, reason, calls_and_deliveries) in about_us.into_iter().chain(about_the_message) {
        let id = code.to_string();
        rig.mock.script(&id, [Act::answer(status_reply(code))]);
        gateway.send(&id, &id).await;
        assert_eq!(gateway.wait_until_idle(&id).await["reason"], reason, "{code}");
        assert_eq!(rig.calls_and_deliveries(&id), calls_and_deliveries, "{code}");
    }
}

#[tokio::test]
async fn errors_inside_a_200_are_read_as_the_config_describes_them() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.set(
        r#"vendors.acme.send.replies = [
            { status = 200, path = "$.code", equals = ["BAD_NUMBER", 21610], means = "refused" },
            { status = 200, path = "$.code", equals = "BUSY", means = "throttled" },
            { status = 200, path = "$.code", means = "doubt" },
            { status = 204, means = "sent" },
        ]"#,
    );
    let gateway = rig.serve().await;
    let reply_with_code =
        |code| Act::answer(json_reply(200, json!({ "id": "request-1", "code": code })));
    let cases = [
        ("word", reply_with_code(json!("BAD_NUMBER")), json!(["FAILED", "BAD_NUMBER", 1])),
        ("number", reply_with_code(json!(21610)), json!(["FAILED", "21610", 1])),
        ("busy", reply_with_code(json!("BUSY")), json!(["SENT", null, 2])),
        ("unlisted", reply_with_code(json!("NEW_ERROR")), json!(["UNKNOWN", null, 1])),
        ("empty", Act::deliver().saying(status_reply(204)), json!(["SENT", null, 1])),
    ];
    for (id, act, expected) in cases {
        rig.mock.script(id, [act]);
        gateway.send(id, id).await;
        let record = gateway.wait_until_idle(id).await;
        assert_eq!(
            json!([record["state"], record["vendor_code"], rig.calls_and_deliveries(id).0]),
            expected
        );
    }
}

#[tokio::test]
async fn a_503_that_means_not_processed_is_retried_until_the_attempts_are_spent() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.set("[vendors.acme]\nretry.attempts = 3\nsend.replies = [{ status = 503, means = 'not_processed' }]");
    rig.mock.script(TO, vec![Act::answer(status_reply(503)); 9]);
    let gateway = rig.serve().await;

    gateway.send("n", TO).await;

    assert!(!state_history(&gateway.wait_for("n", "attempts_spent").await).contains(&"UNKNOWN"));
    assert_eq!(rig.calls_and_deliveries(TO), (3, 0));
}

#[tokio::test]
async fn a_vendor_that_throttles_for_longer_than_max_age_fails_the_message() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.set("vendors.acme.retry.max_age = '300ms'")
        .mock
        .set_faults(Faults { throttle: 1.0, ..Faults::default() });
    let gateway = rig.serve().await;

    gateway.send("n", TO).await;

    gateway.wait_for("n", "max_age_reached").await;
    assert_eq!((rig.mock.record().calls > 0, rig.recipients().len()), (true, 0));
}

#[tokio::test]
async fn a_valid_retry_after_is_honoured_up_to_an_hour_and_any_other_is_ordinary_backoff() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway =
        rig.set(THROTTLES_RECIPIENTS).set("vendors.acme.retry.delays = ['30s']").serve().await;
    let in_ten_minutes = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(600));
    let cases = [
        ("60", 60..=60),
        (&in_ten_minutes, 500..=600),
        ("86400", 3600..=3600),
        ("Fri, 31 Dec 9999 23:59:59 GMT", 3600..=3600),
        ("Sun, 06 Nov 1994 08:49:37 GMT", 30..=30),
        ("-1", 30..=30),
        ("abc", 30..=30),
        ("99999999999999999999", 30..=30),
    ];
    for (number, (header, seconds)) in cases.into_iter().enumerate() {
        let id = format!("n{number}");
        rig.mock.script(&id, [Act::answer(status_reply(429).insert_header("retry-after", header))]);
        gateway.send(&id, &id).await;

        let record = gateway.wait_for(&id, "throttled").await;

        let wait = timestamp(&record["next_action_at"])
            .duration_since(timestamp(&record["history"][2]["at"]));
        assert!(seconds.contains(&wait.as_secs()), "{header} gave {wait}");
        assert_eq!(rig.calls_and_deliveries(&id), (1, 0));
    }
}

#[tokio::test]
async fn the_vendor_sees_no_call_before_its_retry_after() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    rig.mock.script(TO, [Act::answer(status_reply(429).insert_header("retry-after", "1"))]);
    let gateway = rig.serve().await;
    gateway.send("n", TO).await;

    gateway.wait_for("n", "SENT").await;

    let calls = rig.mock.received();
    assert!(calls[1].at.duration_since(calls[0].at).unwrap() >= Duration::from_millis(999));
}

#[tokio::test]
async fn nothing_is_sent_before_send_at_or_after_expires_at() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.set(THROTTLES_RECIPIENTS).serve().await;
    let soon = Timestamp::from_second(Timestamp::now().as_second() + 2).unwrap();
    rig.mock
        .script("expiring", [Act::answer(status_reply(429).insert_header("retry-after", "3600"))]);
    let past = soon - SignedDuration::from_hours(1);
    for (id, field, at) in [
        ("expiring", "expires_at", soon),
        ("later", "send_at", soon),
        ("stale", "expires_at", past),
    ] {
        gateway.accept(json!({ "id": id, "to": id, "body": "Hello", field: at.to_string() })).await;
    }

    for (id, reason, delivered) in
        [("later", "accepted", 1), ("expiring", "expired", 0), ("stale", "expired", 0)]
    {
        gateway.wait_for(id, reason).await;
        assert_eq!(rig.calls_and_deliveries(id).1, delivered);
    }
    let call = rig.mock.received().into_iter().find(|call| call.to == "later").unwrap();
    assert!(Timestamp::try_from(call.at).unwrap() >= soon);
}

#[tokio::test]
async fn a_cancel_during_a_call_that_then_gets_a_429_skips_the_message() {
    let rig = Rig::new(VendorOffers::KeyAndLookup).await;
    rig.mock.script(TO, [Act::answer(status_reply(429)).over(Wire::Held)]);
    let gateway = rig.serve().await;
    gateway.send("n", TO).await;
    rig.wait_for_calls(1).await;

    let (code, record) = gateway.cancel("n").await;
    rig.mock.release();

    assert_eq!((code, &record["state"]), (200, &json!("SENDING")));
    assert_eq!(gateway.wait_until_idle("n").await["state"], "SKIPPED");
    assert_eq!(rig.calls_and_deliveries(TO), (1, 0));
}

#[tokio::test]
async fn a_slow_vendor_fills_only_its_own_slots() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let quick = MockProvider::start(Behaviour::default()).await.unwrap();
    rig.add_vendor("quick", &quick.url())
        .set("default_route = 'acme'\nvendors.acme.concurrency = 3");
    rig.mock.script(TO, vec![Act::deliver().over(Wire::Held); 3]);
    let gateway = rig.serve().await;
    for number in 0..10 {
        gateway.send(&format!("slow-{number}"), TO).await;
    }
    rig.wait_for_calls(3).await;

    gateway.accept(json!({ "id": "urgent", "to": TO, "body": "Hello", "route": "quick" })).await;

    gateway.wait_for("urgent", "SENT").await;
    assert_eq!((quick.record().calls, rig.mock.record().calls), (1, 3));
    assert_eq!(gateway.fetch("/v1/stats").await["states"]["SENDING"], 3);
    rig.mock.release();
    rig.wait_for_calls(10).await;
}

#[tokio::test]
async fn a_backlog_goes_out_by_priority_and_then_in_order() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.write(
        "rows.csv",
        "id,to,body,priority\n1,low,x,low\n2,first,x,\n3,high,x,high\n4,second,x,normal\n",
    );
    rig.set("vendors.acme.concurrency = 1").run("send --file rows.csv").await.expect_exit(0);

    let _gateway = rig.serve().await;

    rig.wait_for_calls(4).await;
    let order: Vec<_> = rig.mock.received().into_iter().map(|call| call.to).collect();
    assert_eq!(order, ["high", "first", "second", "low"]);
}
