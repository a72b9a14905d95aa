//! What puts a call in doubt, and how each kind of vendor gets it out again.

use crate::rig::*;

#[tokio::test]
async fn a_vendor_that_delivers_and_then_is_silent_or_resets_is_called_once() {
    let mut rig = Rig::new(Offers::Lookup).await;
    let gateway = rig.impatient().serve().await;
    let cases = [
        (Wire::Held, "timeout"),
        (Wire::Reset, "connection_lost"),
        (Wire::Closed, "connection_lost"),
    ];
    for (wire, reason) in cases {
        let id = format!("{wire:?}");
        rig.mock.script(&id, [Act::deliver().over(wire)]);
        gateway.send(&id, &id).await;

        let record = gateway.until(&id, "found_by_lookup").await;

        assert_eq!(states(&record), ["PENDING", "SENDING", "UNKNOWN", "SENT"]);
        assert_eq!(record["history"][2]["reason"], reason);
        assert_eq!(rig.calls_and_deliveries(&id), (1, 1));
        assert_eq!(record["vendor_message_id"], rig.mock.record().delivered.last().unwrap().id);
    }
}

#[tokio::test]
async fn any_reply_but_a_clear_one_is_unknown_and_a_redirect_is_not_followed() {
    let rig = Rig::new(Offers::Neither).await;
    let gateway = rig.serve().await;
    let redirect = |code| Act::deliver().saying(status(code).insert_header("location", "/send"));
    let cases = [
        ("504", Act::deliver().saying(status(504)), "ambiguous_reply"),
        ("408", Act::deliver().saying(status(408)), "ambiguous_reply"),
        ("409", Act::deliver().saying(status(409)), "ambiguous_reply"),
        ("500-with-id", Act::deliver().saying(reply(500, json!({ "id": "m" }))), "ambiguous_reply"),
        (
            "html",
            Act::deliver().saying(status(200).set_body_string("<html>OK</html>")),
            "unreadable_reply",
        ),
        (
            "cut-json",
            Act::deliver().saying(status(200).set_body_string("{\"id\": \"m")),
            "unreadable_reply",
        ),
        ("cut-body", Act::deliver().over(Wire::Cut), "unreadable_reply"),
        (
            "cut-429",
            Act::deliver().saying(reply(429, json!({}))).over(Wire::Cut),
            "unreadable_reply",
        ),
        ("null-id", Act::deliver().saying(reply(200, json!({ "id": null }))), "unreadable_reply"),
        ("zero-id", Act::deliver().saying(reply(200, json!({ "id": 0 }))), "unreadable_reply"),
        ("false-id", Act::deliver().saying(reply(200, json!({ "id": false }))), "unreadable_reply"),
        ("302", redirect(302), "ambiguous_reply"),
        ("307", redirect(307), "ambiguous_reply"),
    ];
    let total = cases.len() as u64;
    for (id, act, reason) in cases {
        rig.mock.script(id, [act]);
        gateway.send(id, id).await;

        let record = gateway.until_at_rest(id).await;

        assert_eq!(
            (&record["state"], &record["reason"]),
            (&json!("UNKNOWN"), &json!(reason)),
            "{id}"
        );
        assert_has(record["what_next"].as_str().unwrap(), &["needs a person", "didsend resolve"]);
    }
    assert_eq!(rig.mock.record().calls, total);
}

#[tokio::test]
async fn no_reply_however_long_or_broken_stops_its_outcome_being_stored() {
    let mut rig = Rig::new(Offers::Neither).await;
    let gateway = rig.set("vendors.acme.timeout = '3s'").serve().await;
    let bytes = |bytes: &[u8]| Act::deliver().saying(status(200).set_body_bytes(bytes));
    let cases = [
        ("flood", Act::deliver().over(Wire::Flood), "unreadable_reply"),
        ("trickle", Act::deliver().over(Wire::Trickle), "timeout"),
        ("nul", bytes(&[0; 9000]), "unreadable_reply"),
        ("not-utf8", bytes(b"{\"id\": \"\xff\xfe\"}"), "unreadable_reply"),
        ("deep", bytes(&[b'['; 100_000]), "unreadable_reply"),
        ("nul-in-id", bytes(b"{\"id\": \"m\\u0000\"}"), "accepted"),
        (
            "huge-id",
            Act::deliver().saying(reply(200, json!({ "id": "é".repeat(100_000) }))),
            "accepted",
        ),
    ];
    for (id, act, reason) in cases {
        rig.mock.script(id, [act]);
        gateway.send(id, id).await;

        let record = gateway.until_at_rest(id).await;

        assert_eq!(record["reason"], reason, "{id}");
        let kept = record["history"][2]["reply"].as_str().unwrap();
        let message_id = record["vendor_message_id"].as_str().unwrap_or_default();
        assert!(kept.len() <= 2048 && message_id.len() <= 255, "{id}");
        assert!(!kept.contains('\0') && !message_id.contains('\0'), "{id}");
        assert_eq!(rig.calls_and_deliveries(id), (1, 1));
    }
}

#[tokio::test]
async fn a_lost_request_is_sent_again_once_it_is_proved_absent() {
    let mut rig = Rig::new(Offers::Lookup).await;
    let gateway = rig.impatient().in_doubt([Act::lose_request()]).await;

    let record = gateway.until("n", "accepted").await;

    assert_eq!(states(&record), ["PENDING", "SENDING", "UNKNOWN", "PENDING", "SENDING", "SENT"]);
    assert_eq!(rig.calls_and_deliveries(TO), (2, 1));
    let (first_began, second) = (time(&record["history"][1]["at"]), rig.mock.received()[1].at);
    let waited = jiff::Timestamp::try_from(second).unwrap().duration_since(first_began);
    assert!(
        waited.as_millis() >= 1500 + 300,
        "the timeout and `settle_unwitnessed` had not passed"
    );
}

#[tokio::test]
async fn a_vendor_with_only_a_key_gets_the_same_bytes_under_the_same_key() {
    let rig = Rig::new(Offers::Key).await;
    rig.mock.script(TO, [lose_reply(), Act::lose_request(), Act::answer(status(429))]);
    let gateway = rig.serve().await;
    gateway.send("n", TO).await;

    let record = gateway.until("n", "SENT").await;

    assert_eq!(states(&record), ["PENDING", "SENDING", "UNKNOWN", "SENT"]);
    assert_eq!(rig.calls_and_deliveries(TO), (4, 1));
    let calls = rig.mock.received();
    assert!(calls.iter().all(|call| call.body == calls[0].body));
    assert!(calls.iter().all(|call| call.headers["idempotency-key"] == record["idempotency_key"]));
}

#[tokio::test]
async fn a_vendor_with_both_is_asked_first_and_repeated_only_if_that_finds_nothing() {
    let rig = Rig::new(Offers::Both).await;
    rig.mock.script("reply-lost", [lose_reply()]);
    rig.mock.script("request-lost", [Act::lose_request()]);
    let gateway = rig.serve().await;
    for (id, reason, calls) in
        [("reply-lost", "found_by_lookup", 1), ("request-lost", "accepted", 2)]
    {
        gateway.send(id, id).await;
        gateway.until(id, reason).await;
        assert_eq!(rig.calls_and_deliveries(id), (calls, 1));
    }
}

#[tokio::test]
async fn a_refusal_of_a_repeat_does_not_end_the_doubt() {
    let rig = Rig::new(Offers::Key).await;
    let gateway = rig.in_doubt([lose_reply(), Act::answer(status(422))]).await;

    assert_eq!(gateway.until_at_rest("n").await["state"], "UNKNOWN");
    assert_eq!(rig.calls_and_deliveries(TO), (2, 1));
}

#[tokio::test]
async fn no_repeat_is_made_that_the_keys_window_would_not_cover() {
    let mut rig = Rig::new(Offers::Key).await;
    let gateway = rig.set("vendors.acme.idempotency.window = '66s'").in_doubt([lose_reply()]).await;

    assert_has(gateway.until_at_rest("n").await["what_next"].to_string(), &["window has closed"]);
    assert_eq!(rig.calls_and_deliveries(TO), (1, 1));
}

#[tokio::test]
async fn an_absence_from_before_a_repeat_leaves_the_repeat_in_doubt() {
    let mut rig = Rig::new(Offers::Both).await;
    rig.set("reconcile.delays = ['1h']");
    rig.in_doubt([Act::lose_request(), lose_reply()]).await.stop().await;
    // This absence is true when it is given, and arrives only after the repeat.
    let late_absence = Wire::Held.mark(reply(200, json!({ "messages": [] })));
    rig.mock.set_lookup(answering(late_absence));
    let slow_look = rig.spawn(&["reconcile", "n"], b"");
    until("the look begins", async || (rig.mock.record().lookups > 0).then_some(())).await;
    rig.unset("vendors.acme.lookup").run("reconcile n").await.expect(0);

    rig.mock.release();

    assert_has(slow_look.finish().await.expect(0).stdout, &["no accepted message is listed"]);

    assert_eq!(rig.calls_and_deliveries(TO), (2, 1));
    assert_eq!(rig.json("show n").await["state"], "UNKNOWN");
}

#[tokio::test]
async fn a_row_in_doubt_is_left_alone_once_its_vendors_terms_change() {
    let changes = [
        "vendors.acme.idempotency = { header = 'Idempotency-Key', window = '24h' }",
        "vendors.acme.account = 'another'",
        "vendors.acme.send.url = 'MOCK/send?region=eu'",
        "vendors.acme.send.json.tag = '{{ idempotency_key }}'",
    ];
    let cases = changes.map(async |change| {
        let mut rig = Rig::new(Offers::Lookup).await;
        rig.mock.set_lookup(answering(status(500)));
        rig.impatient().in_doubt([lose_reply()]).await.stop().await;
        rig.mock.set_lookup(answering(reply(200, json!({ "messages": [] }))));

        let gateway = rig.set(change).serve().await;

        gateway.until_why("n", "config has changed").await;
        rig.until_more_lookups().await;
        assert_eq!(gateway.record("n").await["state"], "UNKNOWN", "{change}");
        assert_eq!(rig.calls_and_deliveries(TO), (1, 1), "{change}");
    });
    futures_util::future::join_all(cases).await;
}

#[tokio::test]
async fn a_lookup_added_later_settles_rows_that_were_waiting_for_a_person() {
    let mut rig = Rig::new(Offers::Lookup).await;
    rig.unset("vendors.acme.lookup").in_doubt([lose_reply()]).await.stop().await;

    let gateway = rig.set(include_str!("rig/base.toml")).serve().await;

    gateway.until("n", "found_by_lookup").await;
    assert_eq!(rig.calls_and_deliveries(TO), (1, 1));
}
