//! A prepared message (also called a half message) is sent only after its producer commits it.

use crate::rig::*;

fn prepared(id: &str) -> Value {
    notification_with(id, json!({ "prepare": true }))
}

/// Starts the producer's check-back endpoint, which the gateway asks up to `times` times.
async fn check_back_endpoint(rig: &mut Rig, times: u32) -> Endpoint {
    let producer = Endpoint::start().await;
    rig.set(&format!(
        "[tenants.default]\nsigning_secrets = ['{SECRET}']
         check_back = {{ url = '{}', first_after = '50ms', every = '50ms', times = {times} }}",
        producer.url
    ));
    producer
}

/// Sends a low-priority marker, and returns all recipients so far. Any earlier notification that
/// was free to be sent is sent before the marker.
async fn recipients_after_a_marker(rig: &Rig, gateway: &Gateway) -> Vec<String> {
    gateway.accept(notification_with("marker", json!({ "priority": "low" }))).await;
    gateway.wait_for("marker", "SENT").await;
    gateway.wait_for_count("SENDING", 0).await;
    rig.recipients()
}

#[tokio::test]
async fn a_prepared_message_waits_for_its_commit_and_a_second_commit_sends_nothing_more() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.serve().await;
    assert_eq!(gateway.submit(prepared("n")).await.1["state"], "PREPARED");
    assert_eq!(gateway.submit(notification("n")).await.1["state"], "PREPARED");
    assert_eq!(recipients_after_a_marker(&rig, &gateway).await, ["marker"]);

    let (first, again) =
        tokio::join!(gateway.post_action("n", "commit"), gateway.post_action("n", "commit"));

    assert_eq!([first.0, again.0], [200, 200]);
    let record = gateway.wait_for("n", "SENT").await;
    assert_eq!(
        [gateway.post_action("n", "commit").await.0, gateway.post_action("n", "rollback").await.0],
        [200, 409]
    );
    assert_eq!(state_history(&record), ["PREPARED", "PENDING", "SENDING", "SENT"]);
    assert_eq!(rig.calls_and_deliveries("n"), (1, 1));
}

#[tokio::test]
async fn a_rollback_before_commit_sends_nothing_and_cannot_be_reversed() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.serve().await;
    gateway.accept(prepared("n")).await;

    for _ in 0..2 {
        let (status, record) = gateway.post_action("n", "rollback").await;
        assert_eq!(
            (status, pick(&record, ["state", "reason"])),
            (200, json!(["SKIPPED", "rolled_back"]))
        );
    }

    assert_eq!(gateway.post_action("n", "commit").await.0, 409);
    assert_eq!(gateway.post_action("other", "commit").await.0, 404);
    assert_eq!(recipients_after_a_marker(&rig, &gateway).await, ["marker"]);
}

#[tokio::test]
async fn a_commit_does_not_revive_a_prepared_message_that_expired_or_was_cancelled() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.serve().await;
    let soon = (jiff::Timestamp::now() + jiff::SignedDuration::from_millis(500)).to_string();
    gateway
        .accept(notification_with("expired", json!({ "prepare": true, "expires_at": soon })))
        .await;
    gateway.accept(prepared("cancelled")).await;
    gateway.cancel("cancelled").await;

    for id in ["expired", "cancelled"] {
        gateway.wait_for(id, "SKIPPED").await;
        assert_eq!(gateway.post_action(id, "commit").await.1["reason"], id);
    }

    assert_eq!(recipients_after_a_marker(&rig, &gateway).await, ["marker"]);
}

#[tokio::test]
async fn a_check_back_that_answers_unknown_and_then_commit_sends_once() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let producer = check_back_endpoint(&mut rig, 15).await;
    producer.respond_with(|asked| (200, if asked["attempt"] == 1 { "UNKNOWN" } else { "COMMIT" }));
    let gateway = rig.serve().await;
    let _other = rig.serve().await;

    gateway
        .accept(notification_with("n", json!({ "prepare": true, "order": { "id": "7" } })))
        .await;

    let record = gateway.wait_for("n", "SENT").await;
    assert_eq!(history_entries(&record, "checked_back").len(), 2);
    let asked = producer.posts();
    assert!(asked.len() == 2 && asked.iter().all(|post| post.is_signed));
    assert_eq!(
        pick(&asked[0].json, ["id", "tenant", "order"]),
        json!(["n", "default", { "id": "7" }])
    );
    assert_eq!(rig.calls_and_deliveries("n"), (1, 1));
}

#[tokio::test]
async fn only_a_2xx_with_commit_rollback_or_unknown_counts_as_an_answer_to_a_check_back() {
    const ANSWERS: [(u16, &str, &str); 7] = [
        (200, "commit\n", "accepted"),
        (200, r#""COMMIT""#, "accepted"),
        (200, r#"{"decision": "ROLLBACK"}"#, "rolled_back"),
        (500, "COMMIT", "undecided"),
        (404, "ROLLBACK", "undecided"),
        (200, "<html>DO NOT COMMIT</html>\0", "undecided"),
        (200, "", "undecided"),
    ];
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    check_back_endpoint(&mut rig, 1).await.respond_with(|asked| {
        let (status, body, _) = ANSWERS[asked["id"].as_str().unwrap().parse::<usize>().unwrap()];
        (status, body)
    });
    let gateway = rig.serve().await;

    gateway.submit_batch((0..ANSWERS.len()).map(|index| prepared(&index.to_string()))).await;

    for (index, (.., reason)) in ANSWERS.iter().enumerate() {
        assert_eq!(gateway.wait_until_idle(&index.to_string()).await["reason"], *reason, "{index}");
    }
    assert_eq!(rig.recipients(), ["0", "1"]);
}

#[tokio::test]
async fn after_its_last_check_back_a_message_stays_prepared_and_alerts_until_someone_decides() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let webhook = AlertWebhook::attach(&mut rig).await;
    let producer = check_back_endpoint(&mut rig, 3).await;
    producer.respond_with(|_| (200, "UNKNOWN"));
    let gateway = rig.set("alerts.undecided_after = '1h'").serve().await;

    gateway.accept(prepared("n")).await;

    assert_eq!(webhook.wait_for_summaries(1).await, ["acme undecided firing"]);
    assert_eq!(gateway.fetch_record("n").await["state"], "PREPARED");
    assert_contains(
        rig.run("check").await.expect_exit(2).stdout,
        &["neither committed nor rolled back"],
    );
    assert_eq!((producer.posts().len(), rig.mock.record().calls), (3, 0));
    rig.run("commit n").await.expect_exit(0);
    assert_eq!(webhook.wait_for_summaries(2).await[1], "acme undecided resolved");
    gateway.wait_for("n", "SENT").await;
    assert_eq!(rig.recipients(), ["n"]);
}

#[tokio::test]
async fn without_a_check_back_url_a_prepared_message_alerts_and_is_checked_once_there_is_a_url() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let webhook = AlertWebhook::attach(&mut rig).await;
    let gateway = rig.serve().await;
    gateway.accept(prepared("n")).await;
    assert_eq!(webhook.wait_for_summaries(1).await, ["acme undecided firing"]);
    gateway.stop().await;

    check_back_endpoint(&mut rig, 1).await.respond_with(|_| (200, "ROLLBACK"));

    rig.serve().await.wait_for("n", "rolled_back").await;
    assert_eq!(rig.mock.record().calls, 0);
}
