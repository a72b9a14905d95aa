//! A half message goes out only once its producer commits.

use crate::{alerts::Hook, rig::*};

fn half(id: &str) -> Value {
    note_with(id, json!({ "prepare": true }))
}

async fn producer(rig: &mut Rig, times: u32) -> Endpoint {
    let producer = Endpoint::start().await;
    rig.set(&format!(
        "[tenants.default]\nsigning_secrets = ['{SECRET}']
         check_back = {{ url = '{}', first_after = '50ms', every = '50ms', times = {times} }}",
        producer.url
    ));
    producer
}

/// Once a later message has gone out, an earlier one that was free to go has gone too.
async fn recipients_after_a_marker(rig: &Rig, gateway: &Gateway) -> Vec<String> {
    gateway.accept(note_with("marker", json!({ "priority": "low" }))).await;
    gateway.until("marker", "SENT").await;
    gateway.until_count("SENDING", 0).await;
    rig.recipients()
}

#[tokio::test]
async fn it_waits_for_its_commit_and_a_repeated_commit_sends_once() {
    let rig = Rig::new(Offers::Neither).await;
    let gateway = rig.serve().await;
    assert_eq!(gateway.submit(half("n")).await.1["state"], "PREPARED");
    assert_eq!(gateway.submit(note("n")).await.1["state"], "PREPARED");
    assert_eq!(recipients_after_a_marker(&rig, &gateway).await, ["marker"]);

    let (first, again) = tokio::join!(gateway.act("n", "commit"), gateway.act("n", "commit"));

    assert_eq!([first.0, again.0], [200, 200]);
    let record = gateway.until("n", "SENT").await;
    assert_eq!(
        [gateway.act("n", "commit").await.0, gateway.act("n", "rollback").await.0],
        [200, 409]
    );
    assert_eq!(states(&record), ["PREPARED", "PENDING", "SENDING", "SENT"]);
    assert_eq!(rig.calls_and_deliveries("n"), (1, 1));
}

#[tokio::test]
async fn a_rollback_before_commit_sends_nothing_and_cannot_be_reversed() {
    let rig = Rig::new(Offers::Neither).await;
    let gateway = rig.serve().await;
    gateway.accept(half("n")).await;

    for _ in 0..2 {
        let (status, record) = gateway.act("n", "rollback").await;
        assert_eq!(
            (status, pick(&record, ["state", "reason"])),
            (200, json!(["SKIPPED", "rolled_back"]))
        );
    }

    assert_eq!(gateway.act("n", "commit").await.0, 409);
    assert_eq!(gateway.act("other", "commit").await.0, 404);
    assert_eq!(recipients_after_a_marker(&rig, &gateway).await, ["marker"]);
}

#[tokio::test]
async fn a_commit_does_not_revive_one_that_expired_or_was_cancelled() {
    let rig = Rig::new(Offers::Neither).await;
    let gateway = rig.serve().await;
    let soon = (jiff::Timestamp::now() + jiff::SignedDuration::from_millis(500)).to_string();
    gateway.accept(note_with("expired", json!({ "prepare": true, "expires_at": soon }))).await;
    gateway.accept(half("cancelled")).await;
    gateway.cancel("cancelled").await;

    for id in ["expired", "cancelled"] {
        gateway.until(id, "SKIPPED").await;
        assert_eq!(gateway.act(id, "commit").await.1["reason"], id);
    }

    assert_eq!(recipients_after_a_marker(&rig, &gateway).await, ["marker"]);
}

#[tokio::test]
async fn a_check_back_that_answers_unknown_and_then_commit_sends_once() {
    let mut rig = Rig::new(Offers::Neither).await;
    let producer = producer(&mut rig, 15).await;
    producer.answer(|asked| (200, if asked["attempt"] == 1 { "UNKNOWN" } else { "COMMIT" }));
    let (gateway, _other) = (rig.serve().await, rig.serve().await);

    gateway.accept(note_with("n", json!({ "prepare": true, "order": { "id": "7" } }))).await;

    let record = gateway.until("n", "SENT").await;
    assert_eq!(entries(&record, "checked_back").len(), 2);
    let asked = producer.posts();
    assert!(asked.len() == 2 && asked.iter().all(|post| post.is_signed));
    assert_eq!(
        pick(&asked[0].json, ["id", "tenant", "order"]),
        json!(["n", "default", { "id": "7" }])
    );
    assert_eq!(rig.calls_and_deliveries("n"), (1, 1));
}

#[tokio::test]
async fn only_a_2xx_with_one_of_the_three_words_is_an_answer() {
    const ANSWERS: [(u16, &str, &str); 7] = [
        (200, "commit\n", "accepted"),
        (200, r#""COMMIT""#, "accepted"),
        (200, r#"{"decision": "ROLLBACK"}"#, "rolled_back"),
        (500, "COMMIT", "undecided"),
        (404, "ROLLBACK", "undecided"),
        (200, "<html>DO NOT COMMIT</html>\0", "undecided"),
        (200, "", "undecided"),
    ];
    let mut rig = Rig::new(Offers::Neither).await;
    producer(&mut rig, 1).await.answer(|asked| {
        let (status, body, _) = ANSWERS[asked["id"].as_str().unwrap().parse::<usize>().unwrap()];
        (status, body)
    });
    let gateway = rig.serve().await;

    gateway.batch((0..ANSWERS.len()).map(|index| half(&index.to_string()))).await;

    for (index, (.., reason)) in ANSWERS.iter().enumerate() {
        assert_eq!(gateway.until_at_rest(&index.to_string()).await["reason"], *reason, "{index}");
    }
    assert_eq!(rig.recipients(), ["0", "1"]);
}

#[tokio::test]
async fn after_its_last_check_back_it_stays_prepared_and_alerts_until_someone_decides() {
    let mut rig = Rig::new(Offers::Neither).await;
    let (hook, producer) = (Hook::attach(&mut rig).await, producer(&mut rig, 3).await);
    producer.answer(|_| (200, "UNKNOWN"));
    let gateway = rig.set("alerts.undecided_after = '1h'").serve().await;

    gateway.accept(half("n")).await;

    assert_eq!(hook.story(1).await, ["acme undecided firing"]);
    assert_eq!(gateway.record("n").await["state"], "PREPARED");
    assert_has(rig.run("check").await.expect(2).stdout, &["neither committed nor rolled back"]);
    assert_eq!((producer.posts().len(), rig.mock.record().calls), (3, 0));
    rig.run("commit n").await.expect(0);
    assert_eq!(hook.story(2).await[1], "acme undecided resolved");
    gateway.until("n", "SENT").await;
    assert_eq!(rig.recipients(), ["n"]);
}

#[tokio::test]
async fn with_no_url_it_alerts_and_is_asked_about_once_there_is_one() {
    let mut rig = Rig::new(Offers::Neither).await;
    let hook = Hook::attach(&mut rig).await;
    let gateway = rig.serve().await;
    gateway.accept(half("n")).await;
    assert_eq!(hook.story(1).await, ["acme undecided firing"]);
    gateway.stop().await;

    producer(&mut rig, 1).await.answer(|_| (200, "ROLLBACK"));

    rig.serve().await.until("n", "rolled_back").await;
    assert_eq!(rig.mock.record().calls, 0);
}
