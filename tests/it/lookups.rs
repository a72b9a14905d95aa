//! When a lookup's "not found" is believed. A wrong absence causes a duplicate, so an error, a
//! lookup that lags or an unclear reply must never count as one.

use crate::rig::*;

#[tokio::test]
async fn a_lookup_that_is_empty_for_a_while_causes_no_second_call() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    rig.use_short_timeout()
        .set("vendors.acme.lookup.settle_unwitnessed = '1h'")
        .mock
        .set_lookup(Lookup::Stalled);
    let gateway = rig.serve_with_unknown([lose_reply()]).await;
    gateway.wait_for_why("n", "until the lookup lists a later message").await;

    rig.mock.set_lookup(Lookup::Working);

    gateway.wait_for("n", "found_by_lookup").await;
    assert_eq!(rig.calls_and_deliveries(TO), (1, 1));
}

#[tokio::test]
async fn a_lookup_that_cannot_show_a_later_message_is_not_believed() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    rig.use_short_timeout()
        .set("vendors.acme.lookup.settle_unwitnessed = '1h'")
        .mock
        .set_lookup(Lookup::Stalled);
    let gateway = rig.serve_with_unknown([lose_reply()]).await;
    gateway.wait_for_why("n", "until the lookup lists a later message").await;

    gateway.send("canary", "+15550199").await;

    gateway.wait_for_why("n", "the lookup is behind").await;
    rig.wait_for_more_lookups().await;
    rig.mock.set_lookup(Lookup::Working);
    gateway.wait_for("n", "found_by_lookup").await;
    assert_eq!(rig.calls_and_deliveries(TO), (1, 1));
}

#[tokio::test]
async fn a_canary_lets_absence_be_believed_without_the_long_wait() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    rig.use_short_timeout().set("vendors.acme.lookup.settle_unwitnessed = '1h'");
    let gateway = rig.serve_with_unknown([Act::lose_request()]).await;
    gateway.wait_for_why("n", "until the lookup lists a later message").await;

    gateway.send("canary", "+15550199").await;

    assert_contains(
        gateway.wait_for("n", "accepted").await.to_string(),
        &["does list another message"],
    );
    assert_eq!(rig.calls_and_deliveries(TO), (2, 1));
}

#[tokio::test]
async fn a_lookup_that_never_finds_anything_is_exposed_by_an_earlier_success() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    rig.use_short_timeout()
        .set("vendors.acme.lookup.url = 'MOCK/messages?reference=typo-{{ idempotency_key }}'");
    rig.mock.script(TO, [lose_reply()]);
    let gateway = rig.serve().await;
    gateway.send("earlier", "+15550199").await;
    gateway.wait_for("earlier", "SENT").await;

    gateway.send("n", TO).await;

    gateway.wait_for_why("n", "wrongly configured").await;
    rig.wait_for_more_lookups().await;
    assert_eq!(rig.calls_and_deliveries(TO), (1, 1));
}

#[tokio::test]
async fn an_error_a_web_page_or_an_unknown_word_is_not_absence_and_alerts() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    rig.use_short_timeout().set("alerts = { unknown_older_than = '2s', interval = '50ms' }");
    rig.set("vendors.acme.lookup = { reference = '$.reference', to = '$.to' }");
    rig.mock.set_lookup(answering(status_reply(500)));
    let gateway = rig.serve_with_unknown([lose_reply()]).await;
    // Once the alert fires, enough time has passed for a real absence to be believed.
    wait_for_some("the alert fires", async || gateway.logged("been UNKNOWN for over 2s").pop())
        .await;
    let key = gateway.fetch_record("n").await["idempotency_key"].clone();
    let listing = |record| json_reply(200, json!({ "messages": [record] }));
    let answers = [
        (status_reply(401), "returned an error"),
        (status_reply(200).set_body_string("<html>No results</html>"), "not a complete list"),
        (status_reply(404).set_body_string("<html>nginx</html>"), "returned an error"),
        (json_reply(200, json!({ "messages": null })), "not a complete list"),
        (json_reply(500, json!({ "messages": [] })), "returned an error"),
        (json_reply(200, json!({ "error": "try later" })), "not a complete list"),
        (json_reply(202, json!({ "messages": [] })), "returned an error"),
        (listing(json!({ "reference": key, "status": "pondering" })), "does not know to mean"),
        (
            listing(json!({ "reference": "another", "status": "delivered" })),
            "do not have this notification's",
        ),
        (
            listing(json!({ "reference": key, "to": "+1999", "status": "delivered" })),
            "another recipient",
        ),
        (
            Wire::Cut.mark(json_reply(200, json!({ "messages": [] }))),
            "did not get a complete reply",
        ),
    ];
    for (answer, why) in answers {
        rig.mock.set_lookup(answering(answer));
        assert_eq!(gateway.wait_for_why("n", why).await["state"], "UNKNOWN");
    }

    rig.mock.set_lookup(Lookup::Working);

    gateway.wait_for("n", "found_by_lookup").await;
    assert_eq!(rig.calls_and_deliveries(TO), (1, 1));
}

#[tokio::test]
async fn not_found_can_be_a_status_and_a_body_but_never_the_status_alone() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    rig.use_short_timeout().set(
        "[vendors.acme.lookup]\nrecords = '$'\nabsent = { status = 404, path = '$.error.code', equals = 'no_such_message' }",
    );
    rig.set("alerts = { unknown_older_than = '2s', interval = '50ms' }");
    rig.mock
        .set_lookup(answering(json_reply(404, json!({ "error": { "code": "no_such_route" } }))));
    let gateway = rig.serve_with_unknown([Act::lose_request(), lose_reply()]).await;
    wait_for_some("the alert fires", async || gateway.logged("been UNKNOWN").pop()).await;
    rig.wait_for_more_lookups().await;
    assert_eq!(rig.calls_and_deliveries(TO), (1, 0));

    rig.mock
        .set_lookup(answering(json_reply(404, json!({ "error": { "code": "no_such_message" } }))));
    rig.wait_for_calls(2).await;
    rig.mock.set_lookup(answering(json_reply(200, json!({ "id": "msg-1", "status": "queued" }))));

    assert_eq!(gateway.wait_for("n", "found_by_lookup").await["vendor_message_id"], "msg-1");
    assert_eq!(rig.calls_and_deliveries(TO), (2, 1));
}

#[tokio::test]
async fn a_listed_bounce_is_sent_and_a_listed_rejection_is_failed() {
    let rig = Rig::new(VendorOffers::Lookup).await;
    let gateway = rig.serve().await;
    let cases = [
        ("Bounced", lose_reply(), json!(["SENT", "undelivered", null])),
        ("rejected", Act::lose_request(), json!(["FAILED", null, "rejected"])),
    ];
    for (word, act, expected) in cases {
        rig.mock
            .set_lookup(answering(json_reply(200, json!({ "messages": [{ "status": word }] }))));
        rig.mock.script(word, [act]);
        gateway.send(word, word).await;

        let record = gateway.wait_until_idle(word).await;

        assert_eq!(json!([record["state"], record["delivery"], record["vendor_code"]]), expected);
        assert_eq!(rig.calls_and_deliveries(word).0, 1);
    }
}

#[tokio::test]
async fn on_absent_hold_leaves_an_absent_message_to_an_operator() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    let gateway = rig
        .use_short_timeout()
        .set("vendors.acme.lookup.on_absent = 'hold'")
        .serve_with_unknown([Act::lose_request()])
        .await;

    gateway.wait_for_why("n", "a person must decide").await;

    rig.wait_for_more_lookups().await;
    assert_eq!(rig.calls_and_deliveries(TO), (1, 0));
}

#[tokio::test]
async fn a_lookups_retry_after_delays_the_next_lookup() {
    let rig = Rig::new(VendorOffers::Lookup).await;
    rig.mock.set_lookup(answering(status_reply(429).insert_header("retry-after", "600")));
    let gateway = rig.serve_with_unknown([lose_reply()]).await;

    let record = gateway.wait_for_why("n", "returned an error").await;

    let wait =
        timestamp(&record["next_action_at"]).duration_since(timestamp(&record["history"][3]["at"]));
    assert_eq!((wait.as_secs(), rig.mock.record().lookups), (600, 1));
}

#[tokio::test]
async fn a_lookup_that_ignores_its_filter_makes_no_false_sent() {
    let rig = Rig::new(VendorOffers::Lookup).await;
    let gateway = rig.serve().await;
    gateway.send("other", "+15550199").await;
    let key = gateway.wait_for("other", "SENT").await["idempotency_key"].clone();
    let everything = json!({ "messages": [{ "ref": key, "status": "delivered" }] });
    rig.mock.set_lookup(answering(json_reply(200, everything)));
    rig.mock.script(TO, [Act::lose_request()]);

    gateway.send("n", TO).await;

    assert_eq!(
        gateway.wait_for_why("n", "do not have this notification's").await["state"],
        "UNKNOWN"
    );
    assert_eq!(rig.calls_and_deliveries(TO), (1, 0));
}
