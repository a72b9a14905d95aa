//! What puts a call in doubt, and how the doubt is resolved with a lookup, an idempotency key, both
//! or neither.

use crate::rig::*;

#[tokio::test]
async fn a_vendor_that_delivers_and_then_is_silent_or_resets_is_called_once() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    let gateway = rig.use_short_timeout().serve().await;
    let cases = [
        (Wire::Held, "timeout"),
        (Wire::Reset, "connection_lost"),
        (Wire::Closed, "connection_lost"),
    ];
    for (wire, reason) in cases {
        let id = format!("{wire:?}");
        rig.mock.script(&id, [Act::deliver().over(wire)]);
        gateway.send(&id, &id).await;

        let record = gateway.wait_for(&id, "found_by_lookup").await;

        assert_eq!(state_history(&record), ["PENDING", "SENDING", "UNKNOWN", "SENT"]);
        assert_eq!(record["history"][2]["reason"], reason);
        assert_eq!(rig.calls_and_deliveries(&id), (1, 1));
        assert_eq!(record["vendor_message_id"], rig.mock.record().delivered.last().unwrap().id);
    }
}

#[tokio::test]
async fn any_unclear_reply_is_unknown_and_a_redirect_is_not_followed() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.serve().await;
    let redirect =
        |code| Act::deliver().saying(status_reply(code).insert_header("location", "/send"));
    let cases = [
        ("504", Act::deliver().saying(status_reply(504)), "ambiguous_reply"),
        ("408", Act::deliver().saying(status_reply(408)), "ambiguous_reply"),
        ("409", Act::deliver().saying(status_reply(409)), "ambiguous_reply"),
        (
            "500-with-id",
            Act::deliver().saying(json_reply(500, json!({ "id": "m" }))),
            "ambiguous_reply",
        ),
        (
            "html",
            Act::deliver().saying(status_reply(200).set_body_string("<html>OK</html>")),
            "unreadable_reply",
        ),
        (
            "cut-json",
            Act::deliver().saying(status_reply(200).set_body_string("{\"id\": \"m")),
            "unreadable_reply",
        ),
        ("cut-body", Act::deliver().over(Wire::Cut), "unreadable_reply"),
        (
            "cut-429",
            Act::deliver().saying(json_reply(429, json!({}))).over(Wire::Cut),
            "unreadable_reply",
        ),
        (
            "null-id",
            Act::deliver().saying(json_reply(200, json!({ "id": null }))),
            "unreadable_reply",
        ),
        ("zero-id", Act::deliver().saying(json_reply(200, json!({ "id": 0 }))), "unreadable_reply"),
        (
            "false-id",
            Act::deliver().saying(json_reply(200, json!({ "id": false }))),
            "unreadable_reply",
        ),
        ("302", redirect(302), "ambiguous_reply"),
        ("307", redirect(307), "ambiguous_reply"),
    ];
    let total = cases.len() as u64;
    for (id, act, reason) in cases {
        rig.mock.script(id, [act]);
        gateway.send(id, id).await;

        let record = gateway.wait_until_idle(id).await;

        assert_eq!(
            (&record["state"], &record["reason"]),
            (&json!("UNKNOWN"), &json!(reason)),
            "{id}"
        );
        assert_contains(
            record["what_next"].as_str().unwrap(),
            &["A person must resolve it", "didsend resolve"],
        );
    }
    assert_eq!(rig.mock.record().calls, total);
}

#[tokio::test]
async fn no_reply_however_long_or_broken_stops_its_outcome_being_stored() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.set("vendors.acme.timeout = '3s'").serve().await;
    let bytes = |bytes: &[u8]| Act::deliver().saying(status_reply(200).set_body_bytes(bytes));
    let cases = [
        ("flood", Act::deliver().over(Wire::Flood), "unreadable_reply"),
        ("trickle", Act::deliver().over(Wire::Trickle), "timeout"),
        ("nul", bytes(&[0; 9000]), "unreadable_reply"),
        ("not-utf8", bytes(b"{\"id\": \"\xff\xfe\"}"), "unreadable_reply"),
        ("deep", bytes(&[b'['; 100_000]), "unreadable_reply"),
        ("nul-in-id", bytes(b"{\"id\": \"m\\u0000\"}"), "accepted"),
        (
            "huge-id",
            Act::deliver().saying(json_reply(200, json!({ "id": "é".repeat(100_000) }))),
            "accepted",
        ),
    ];
    for (id, act, reason) in cases {
        rig.mock.script(id, [act]);
        gateway.send(id, id).await;

        let record = gateway.wait_until_idle(id).await;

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
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    let gateway = rig.use_short_timeout().serve_with_unknown([Act::lose_request()]).await;

    let record = gateway.wait_for("n", "accepted").await;

    assert_eq!(
        state_history(&record),
        ["PENDING", "SENDING", "UNKNOWN", "PENDING", "SENDING", "SENT"]
    );
    assert_eq!(rig.calls_and_deliveries(TO), (2, 1));
    let first_began = timestamp(&record["history"][1]["at"]);
    let second = rig.mock.received()[1].at;
    let waited = jiff::Timestamp::try_from(second).unwrap().duration_since(first_began);
    assert!(
        waited.as_millis() >= 1500 + 300,
        "the timeout and `settle_unwitnessed` had not passed"
    );
}

#[tokio::test]
async fn a_vendor_with_only_a_key_gets_the_same_bytes_under_the_same_key() {
    let rig = Rig::new(VendorOffers::Key).await;
    rig.mock.script(TO, [lose_reply(), Act::lose_request(), Act::answer(status_reply(429))]);
    let gateway = rig.serve().await;
    gateway.send("n", TO).await;

    let record = gateway.wait_for("n", "SENT").await;

    assert_eq!(state_history(&record), ["PENDING", "SENDING", "UNKNOWN", "SENT"]);
    assert_eq!(rig.calls_and_deliveries(TO), (4, 1));
    let calls = rig.mock.received();
    assert!(calls.iter().all(|call| call.body == calls[0].body));
    assert!(calls.iter().all(|call| call.headers["idempotency-key"] == record["idempotency_key"]));
}

#[tokio::test]
async fn a_vendor_with_a_lookup_and_a_key_is_asked_first_and_gets_a_repeat_only_if_nothing_is_found()
 {
    let rig = Rig::new(VendorOffers::KeyAndLookup).await;
    rig.mock.script("reply-lost", [lose_reply()]);
    rig.mock.script("request-lost", [Act::lose_request()]);
    let gateway = rig.serve().await;
    for (id, reason, calls) in
        [("reply-lost", "found_by_lookup", 1), ("request-lost", "accepted", 2)]
    {
        gateway.send(id, id).await;
        gateway.wait_for(id, reason).await;
        assert_eq!(rig.calls_and_deliveries(id), (calls, 1));
    }
}

#[tokio::test]
async fn a_refusal_of_a_repeat_does_not_end_the_doubt() {
    let rig = Rig::new(VendorOffers::Key).await;
    let gateway = rig.serve_with_unknown([lose_reply(), Act::answer(status_reply(422))]).await;

    assert_eq!(gateway.wait_until_idle("n").await["state"], "UNKNOWN");
    assert_eq!(rig.calls_and_deliveries(TO), (2, 1));
}

#[tokio::test]
async fn no_repeat_is_made_that_the_keys_window_would_not_cover() {
    let mut rig = Rig::new(VendorOffers::Key).await;
    let gateway =
        rig.set("vendors.acme.idempotency.window = '66s'").serve_with_unknown([lose_reply()]).await;

    assert_contains(
        gateway.wait_until_idle("n").await["what_next"].to_string(),
        &["may no longer remember"],
    );
    assert_eq!(rig.calls_and_deliveries(TO), (1, 1));
}

#[tokio::test]
async fn an_absence_from_before_a_repeat_leaves_the_repeat_in_doubt() {
    let mut rig = Rig::new(VendorOffers::KeyAndLookup).await;
    rig.set("reconcile.delays = ['1h']");
    rig.serve_with_unknown([Act::lose_request(), lose_reply()]).await.stop().await;
    // The lookup's answer is true when the vendor gives it, but it arrives only after the repeat.
    let late_absence = Wire::Held.mark(json_reply(200, json!({ "messages": [] })));
    rig.mock.set_lookup(answering(late_absence));
    let slow_lookup = rig.spawn(&["reconcile", "n"], b"");
    wait_until("the lookup begins", async || rig.mock.record().lookups > 0).await;
    rig.unset("vendors.acme.lookup").run("reconcile n").await.expect_exit(0);

    rig.mock.release();

    assert_contains(
        slow_lookup.finish().await.expect_exit(0).stdout,
        &["does not list the message as accepted"],
    );

    assert_eq!(rig.calls_and_deliveries(TO), (2, 1));
    assert_eq!(rig.run_json("show n").await["state"], "UNKNOWN");
}

#[tokio::test]
async fn a_notification_in_doubt_is_left_alone_once_its_vendor_identity_changes() {
    let changes = [
        "vendors.acme.idempotency = { header = 'Idempotency-Key', window = '24h' }",
        "vendors.acme.account = 'another'",
        "vendors.acme.send.url = 'MOCK/send?region=eu'",
        "vendors.acme.send.json.tag = '{{ idempotency_key }}'",
    ];
    let cases = changes.map(async |change| {
        let mut rig = Rig::new(VendorOffers::Lookup).await;
        rig.mock.set_lookup(answering(status_reply(500)));
        rig.use_short_timeout().serve_with_unknown([lose_reply()]).await.stop().await;
        rig.mock.set_lookup(answering(json_reply(200, json!({ "messages": [] }))));

        let gateway = rig.set(change).serve().await;

        gateway.wait_for_why("n", "config has changed").await;
        rig.wait_for_more_lookups().await;
        assert_eq!(gateway.fetch_record("n").await["state"], "UNKNOWN", "{change}");
        assert_eq!(rig.calls_and_deliveries(TO), (1, 1), "{change}");
    });
    futures_util::future::join_all(cases).await;
}

#[tokio::test]
async fn a_lookup_added_later_resolves_notifications_that_were_waiting_for_an_operator() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    rig.unset("vendors.acme.lookup").serve_with_unknown([lose_reply()]).await.stop().await;

    let gateway = rig.set(include_str!("rig/base.toml")).serve().await;

    gateway.wait_for("n", "found_by_lookup").await;
    assert_eq!(rig.calls_and_deliveries(TO), (1, 1));
}
