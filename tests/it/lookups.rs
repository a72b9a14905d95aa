//! Absent is the dangerous answer.

use crate::rig::*;

#[tokio::test]
async fn a_lookup_that_is_empty_for_a_while_causes_no_second_call() {
    let mut rig = Rig::new(Offers::Lookup).await;
    rig.impatient()
        .set("vendors.acme.lookup.settle_unwitnessed = '1h'")
        .mock
        .set_lookup(Lookup::Stalled);
    let gateway = rig.in_doubt([lose_reply()]).await;
    gateway.until_why("n", "`settle_unwitnessed` has not passed").await;

    rig.mock.set_lookup(Lookup::Working);

    gateway.until("n", "found_by_lookup").await;
    assert_eq!(rig.calls_and_deliveries(TO), (1, 1));
}

#[tokio::test]
async fn a_lookup_that_cannot_show_a_later_message_is_not_believed() {
    let mut rig = Rig::new(Offers::Lookup).await;
    rig.impatient()
        .set("vendors.acme.lookup.settle_unwitnessed = '1h'")
        .mock
        .set_lookup(Lookup::Stalled);
    let gateway = rig.in_doubt([lose_reply()]).await;
    gateway.until_why("n", "`settle_unwitnessed` has not passed").await;

    gateway.send("witness", "+15550199").await;

    gateway.until_why("n", "the lookup is behind").await;
    rig.until_more_lookups().await;
    rig.mock.set_lookup(Lookup::Working);
    gateway.until("n", "found_by_lookup").await;
    assert_eq!(rig.calls_and_deliveries(TO), (1, 1));
}

#[tokio::test]
async fn a_witness_lets_absence_be_believed_without_the_long_wait() {
    let mut rig = Rig::new(Offers::Lookup).await;
    rig.impatient().set("vendors.acme.lookup.settle_unwitnessed = '1h'");
    let gateway = rig.in_doubt([Act::lose_request()]).await;
    gateway.until_why("n", "`settle_unwitnessed` has not passed").await;

    gateway.send("witness", "+15550199").await;

    assert_has(gateway.until("n", "accepted").await.to_string(), &["it shows a message of"]);
    assert_eq!(rig.calls_and_deliveries(TO), (2, 1));
}

#[tokio::test]
async fn a_lookup_that_never_finds_anything_is_exposed_by_an_earlier_success() {
    let mut rig = Rig::new(Offers::Lookup).await;
    rig.impatient()
        .set("vendors.acme.lookup.url = 'MOCK/messages?reference=typo-{{ idempotency_key }}'");
    rig.mock.script(TO, [lose_reply()]);
    let gateway = rig.serve().await;
    gateway.send("earlier", "+15550199").await;
    gateway.until("earlier", "SENT").await;

    gateway.send("n", TO).await;

    gateway.until_why("n", "wrongly configured").await;
    rig.until_more_lookups().await;
    assert_eq!(rig.calls_and_deliveries(TO), (1, 1));
}

#[tokio::test]
async fn an_error_a_web_page_or_an_unknown_word_is_not_absence_and_alerts() {
    let mut rig = Rig::new(Offers::Lookup).await;
    rig.impatient().set("alerts = { unknown_older_than = '2s', interval = '50ms' }");
    rig.set("vendors.acme.lookup = { reference = '$.reference', to = '$.to' }");
    rig.mock.set_lookup(answering(status(500)));
    let gateway = rig.in_doubt([lose_reply()]).await;
    // By then an absence would be believed.
    until("the alert fires", async || gateway.logged("been UNKNOWN for over 2s").pop()).await;
    let key = gateway.record("n").await["idempotency_key"].clone();
    let listing = |record| reply(200, json!({ "messages": [record] }));
    let answers = [
        (status(401), "which is not absence"),
        (status(200).set_body_string("<html>No results</html>"), "not a whole list"),
        (status(404).set_body_string("<html>nginx</html>"), "which is not absence"),
        (reply(200, json!({ "messages": null })), "not a whole list"),
        (reply(500, json!({ "messages": [] })), "which is not absence"),
        (reply(200, json!({ "error": "try later" })), "not a whole list"),
        (reply(202, json!({ "messages": [] })), "which is not absence"),
        (listing(json!({ "reference": key, "status": "pondering" })), "not known to mean"),
        (listing(json!({ "reference": "another", "status": "delivered" })), "not under our key"),
        (
            listing(json!({ "reference": key, "to": "+1999", "status": "delivered" })),
            "another recipient",
        ),
        (Wire::Cut.mark(reply(200, json!({ "messages": [] }))), "no whole reply"),
    ];
    for (answer, why) in answers {
        rig.mock.set_lookup(answering(answer));
        assert_eq!(gateway.until_why("n", why).await["state"], "UNKNOWN");
    }

    rig.mock.set_lookup(Lookup::Working);

    gateway.until("n", "found_by_lookup").await;
    assert_eq!(rig.calls_and_deliveries(TO), (1, 1));
}

#[tokio::test]
async fn not_found_can_be_a_status_and_a_body_but_never_the_status_alone() {
    let mut rig = Rig::new(Offers::Lookup).await;
    rig.impatient().set(
        "[vendors.acme.lookup]\nrecords = '$'\nabsent = { status = 404, path = '$.error.code', equals = 'no_such_message' }",
    );
    rig.set("alerts = { unknown_older_than = '2s', interval = '50ms' }");
    rig.mock.set_lookup(answering(reply(404, json!({ "error": { "code": "no_such_route" } }))));
    let gateway = rig.in_doubt([Act::lose_request(), lose_reply()]).await;
    until("the alert fires", async || gateway.logged("been UNKNOWN").pop()).await;
    rig.until_more_lookups().await;
    assert_eq!(rig.calls_and_deliveries(TO), (1, 0));

    rig.mock.set_lookup(answering(reply(404, json!({ "error": { "code": "no_such_message" } }))));
    rig.until_calls(2).await;
    rig.mock.set_lookup(answering(reply(200, json!({ "id": "msg-1", "status": "queued" }))));

    assert_eq!(gateway.until("n", "found_by_lookup").await["vendor_message_id"], "msg-1");
    assert_eq!(rig.calls_and_deliveries(TO), (2, 1));
}

#[tokio::test]
async fn a_listed_bounce_is_sent_and_a_listed_rejection_is_failed() {
    let rig = Rig::new(Offers::Lookup).await;
    let gateway = rig.serve().await;
    let cases = [
        ("Bounced", lose_reply(), json!(["SENT", "undelivered", null])),
        ("rejected", Act::lose_request(), json!(["FAILED", null, "rejected"])),
    ];
    for (word, act, expected) in cases {
        rig.mock.set_lookup(answering(reply(200, json!({ "messages": [{ "status": word }] }))));
        rig.mock.script(word, [act]);
        gateway.send(word, word).await;

        let record = gateway.until_at_rest(word).await;

        assert_eq!(json!([record["state"], record["delivery"], record["vendor_code"]]), expected);
        assert_eq!(rig.calls_and_deliveries(word).0, 1);
    }
}

#[tokio::test]
async fn hold_leaves_an_absent_message_to_a_person() {
    let mut rig = Rig::new(Offers::Lookup).await;
    let gateway = rig
        .impatient()
        .set("vendors.acme.lookup.on_absent = 'hold'")
        .in_doubt([Act::lose_request()])
        .await;

    gateway.until_why("n", "leaves that to a person").await;

    rig.until_more_lookups().await;
    assert_eq!(rig.calls_and_deliveries(TO), (1, 0));
}

#[tokio::test]
async fn a_lookups_retry_after_delays_the_next_look() {
    let rig = Rig::new(Offers::Lookup).await;
    rig.mock.set_lookup(answering(status(429).insert_header("retry-after", "600")));
    let gateway = rig.in_doubt([lose_reply()]).await;

    let record = gateway.until_why("n", "which is not absence").await;

    let wait = time(&record["next_action_at"]).duration_since(time(&record["history"][3]["at"]));
    assert_eq!((wait.as_secs(), rig.mock.record().lookups), (600, 1));
}

#[tokio::test]
async fn a_lookup_that_ignores_its_filter_makes_no_false_sent() {
    let rig = Rig::new(Offers::Lookup).await;
    let gateway = rig.serve().await;
    gateway.send("other", "+15550199").await;
    let key = gateway.until("other", "SENT").await["idempotency_key"].clone();
    let everything = json!({ "messages": [{ "ref": key, "status": "delivered" }] });
    rig.mock.set_lookup(answering(reply(200, everything)));
    rig.mock.script(TO, [Act::lose_request()]);

    gateway.send("n", TO).await;

    assert_eq!(gateway.until_why("n", "not under our key").await["state"], "UNKNOWN");
    assert_eq!(rig.calls_and_deliveries(TO), (1, 0));
}
