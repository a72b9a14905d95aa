//! Events tell others what happened, at least once.

use crate::rig::*;

async fn subscribe(rig: &mut Rig, name: &str, more: &str) -> Endpoint {
    let hook = Endpoint::start().await;
    rig.set(&format!(
        "[subscribers.{name}]\nkind = 'webhook'\nurl = '{}'
         signing_secrets = ['{OTHER_SECRET}', '{SECRET}']\n{more}",
        hook.url
    ));
    hook
}

/// The types of a notification's events, by their sequence numbers.
fn told_of(events: &[Value], id: &str) -> Vec<String> {
    let mut own: Vec<_> = events.iter().filter(|event| event["data"]["id"] == id).collect();
    own.sort_by_key(|event| event["sequence"].as_u64().unwrap());
    own.iter().map(|event| event["type"].as_str().unwrap().replace("notification.", "")).collect()
}

#[tokio::test]
async fn each_outcome_and_delivery_status_is_posted_once_signed_and_without_personal_data() {
    let mut rig = Rig::new(Offers::Lookup).await;
    let hook = subscribe(&mut rig, "crm", "").await;
    rig.mock.script(TO, [lose_reply()]);
    rig.mock.script("refused", [Act::answer(status(422))]);
    let (gateway, _other) = (rig.serve().await, rig.serve().await);

    let expired = note_with("expired", json!({ "expires_at": "2001-01-01T00:00:00Z" }));
    gateway
        .batch([note("sent"), note("refused"), expired, note_with("lost", json!({ "to": TO }))])
        .await;

    hook.until_taken(6).await;
    rig.ledger().await.until_count("events", 0).await;
    let events = hook.until_taken(6).await;
    assert_eq!(told_of(&events, "lost"), ["unknown", "sent", "delivered"]);
    assert_eq!(
        ["sent", "refused", "expired"].map(|id| told_of(&events, id)),
        [["sent"], ["failed"], ["skipped"]]
    );
    let ids: std::collections::BTreeSet<_> =
        events.iter().map(|it| it["id"].as_str().unwrap()).collect();
    assert_eq!(ids.len(), 6);
    assert!(hook.posts().iter().all(|post| post.is_signed));
    assert!(![TO, "Hello"].iter().any(|private| json!(events).to_string().contains(private)));
}

#[tokio::test]
async fn an_event_outlives_a_kill_and_comes_again_with_the_same_id_and_sequence() {
    let mut rig = Rig::new(Offers::Neither).await;
    let hook = subscribe(&mut rig, "crm", "").await;
    hook.answer(|_| (503, ""));
    let gateway = rig.serve().await;
    gateway.accept(note("n")).await;
    let refused = until("it is refused", async || hook.posts().pop()).await;
    assert_has(gateway.metrics().await, &["didsend_events_waiting{subscriber=\"crm\"} 1"]);
    gateway.kill();

    hook.answer(|_| (200, ""));
    let _gateway = rig.serve().await;

    assert_eq!(hook.until_taken(1).await[0], refused.json);
}

#[tokio::test]
async fn events_that_are_always_refused_hold_up_no_other_event_or_subscriber() {
    let mut rig = Rig::new(Offers::Neither).await;
    let (picky, other) =
        (subscribe(&mut rig, "picky", "").await, subscribe(&mut rig, "other", "").await);
    picky.answer(|event| (if event["data"]["id"] == "good" { 200 } else { 400 }, ""));
    let gateway = rig.serve().await;
    gateway.batch(ids(200).iter().map(|id| note(id))).await;
    until("some are refused", async || picky.posts().pop()).await;

    gateway.accept(note("good")).await;

    assert_eq!(picky.until_taken(1).await[0]["data"]["id"], "good");
    other.until_taken(201).await;
    assert_eq!(gateway.logged("is interrupted"), [] as [Value; 0]);
}

#[tokio::test]
async fn only_what_a_subscriber_wants_is_written_and_that_in_the_commit_of_the_change() {
    let mut rig = Rig::new(Offers::Neither).await;
    rig.set("tenants = { a = {}, b = {} }");
    let mut skip = async |subscriber, tenant: &str| {
        if let Some((name, wants)) = subscriber {
            subscribe(&mut rig, name, wants).await;
        }
        let send = "send --to a --body b --expires-at 2001-01-01T00:00:00Z --tenant";
        rig.run(&format!("{send} {tenant}")).await.expect(0);
        rig.ledger().await.count("events").await
    };

    assert_eq!(skip(None, "a").await, 0);
    assert_eq!(skip(Some(("failures", "events = ['notification.failed']")), "a").await, 0);
    assert_eq!(skip(Some(("of_b", "tenant = 'b'")), "a").await, 0);
    assert_eq!(skip(None, "b").await, 1);
}

fn dead_letters(queue: &Queue) -> String {
    format!(
        "[subscribers.dead]\nkind = 'amqp'\nurl = '{}'\nexchange = '{}'\nqueue = '{}'
         events = ['notification.failed', 'message.archived']",
        queue.url,
        unique("events"),
        queue.name
    )
}

async fn next_letter(queue: &Queue) -> Value {
    let letter = queue.take().await;
    assert_eq!(*letter.properties.delivery_mode(), Some(2), "it is not persistent");
    serde_json::from_slice(&letter.data).unwrap()
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn two_retries_of_not_processed_make_three_calls_and_one_dead_letter() {
    let (mut rig, source, dead) = (Rig::new(Offers::Neither).await, Queue::new(), Queue::new());
    rig.set(&source.source()).set(&dead_letters(&dead)).set(
        "[vendors.acme]\nretry = { attempts = 3, delays = ['1s'] }
         send.replies = [{ status = 503, means = 'not_processed' }]",
    );
    rig.mock.script("n", vec![Act::answer(status(503)); 10]);
    let gateway = rig.serve().await;
    gateway.until_source("up").await;

    source.publish([note("n"), note("fine")]).await;

    let letter = next_letter(&dead).await;
    assert_eq!(letter["type"], "notification.failed");
    assert_eq!(
        pick(&letter["data"], ["id", "reason", "attempts"]),
        json!(["n", "attempts_spent", 3])
    );
    gateway.stop().await;
    assert_eq!([source.left().await, dead.left().await], [0, 0]);
    assert_eq!(rig.calls_and_deliveries("n"), (3, 0));
    let calls: Vec<_> = rig.mock.received().into_iter().filter(|call| call.to == "n").collect();
    assert!(
        calls
            .windows(2)
            .all(|pair| pair[1].at.duration_since(pair[0].at).unwrap().as_millis() >= 990)
    );
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn an_archived_message_is_a_dead_letter_even_after_that_queue_was_deleted() {
    let (mut rig, source, dead) = (Rig::new(Offers::Neither).await, Queue::new(), Queue::new());
    let gateway = rig.set(&source.source()).set(&dead_letters(&dead)).serve().await;
    gateway.until_source("up").await;

    for id in ["first", "second"] {
        source.publish([json!({ "id": id, "body": "for no one" })]).await;

        let letter = next_letter(&dead).await;
        assert_eq!(letter["type"], "message.archived");
        assert_eq!(pick(&letter["data"], ["event_id", "reason"]), json!([id, "missing_field"]));
        dead.delete().await;
    }
}
