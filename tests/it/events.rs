//! Events tell subscribers what happened, at least once.

use crate::rig::*;

async fn subscribe(rig: &mut Rig, name: &str, settings: &str) -> Endpoint {
    let endpoint = Endpoint::start().await;
    rig.set(&format!(
        "[subscribers.{name}]\nkind = 'webhook'\nurl = '{}'
         signing_secrets = ['{OTHER_SECRET}', '{SECRET}']\n{settings}",
        endpoint.url
    ));
    endpoint
}

/// The types of a notification's events, in order of sequence number.
fn event_types(events: &[Value], id: &str) -> Vec<String> {
    let mut own: Vec<_> = events.iter().filter(|event| event["data"]["id"] == id).collect();
    own.sort_by_key(|event| event["sequence"].as_u64().unwrap());
    own.iter().map(|event| event["type"].as_str().unwrap().replace("notification.", "")).collect()
}

#[tokio::test]
async fn each_outcome_and_delivery_status_is_posted_once_signed_and_without_personal_data() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    let endpoint = subscribe(&mut rig, "crm", "").await;
    rig.mock.script(TO, [lose_reply()]);
    rig.mock.script("refused", [Act::answer(status_reply(422))]);
    let gateway = rig.serve().await;
    let _other = rig.serve().await;

    let expired = notification_with("expired", json!({ "expires_at": "2001-01-01T00:00:00Z" }));
    gateway
        .submit_batch([
            notification("sent"),
            notification("refused"),
            expired,
            notification_with("lost", json!({ "to": TO })),
        ])
        .await;

    endpoint.wait_for_accepted(6).await;
    rig.open_ledger().await.wait_for_count("events", 0).await;
    let events = endpoint.wait_for_accepted(6).await;
    assert_eq!(event_types(&events, "lost"), ["unknown", "sent", "delivered"]);
    assert_eq!(
        ["sent", "refused", "expired"].map(|id| event_types(&events, id)),
        [["sent"], ["failed"], ["skipped"]]
    );
    let ids: std::collections::BTreeSet<_> =
        events.iter().map(|event| event["id"].as_str().unwrap()).collect();
    assert_eq!(ids.len(), 6);
    assert!(endpoint.posts().iter().all(|post| post.is_signed));
    assert!(![TO, "Hello"].iter().any(|private| json!(events).to_string().contains(private)));
}

#[tokio::test]
async fn an_event_survives_a_kill_and_comes_again_with_the_same_id_and_sequence() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let endpoint = subscribe(&mut rig, "crm", "").await;
    endpoint.respond_with(|_| (503, ""));
    let gateway = rig.serve().await;
    gateway.accept(notification("n")).await;
    let refused = wait_for_some("the event is refused", async || endpoint.posts().pop()).await;
    assert_contains(gateway.metrics().await, &["didsend_events_waiting{subscriber=\"crm\"} 1"]);
    gateway.kill();

    endpoint.respond_with(|_| (200, ""));
    let _gateway = rig.serve().await;

    assert_eq!(endpoint.wait_for_accepted(1).await[0], refused.json);
}

#[tokio::test]
async fn events_that_are_always_refused_hold_up_no_other_event_or_subscriber() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let picky = subscribe(&mut rig, "picky", "").await;
    let other = subscribe(&mut rig, "other", "").await;
    picky.respond_with(|event| (if event["data"]["id"] == "good" { 200 } else { 400 }, ""));
    let gateway = rig.serve().await;
    gateway.submit_batch(ids(200).iter().map(|id| notification(id))).await;
    wait_for_some("some are refused", async || picky.posts().pop()).await;

    gateway.accept(notification("good")).await;

    assert_eq!(picky.wait_for_accepted(1).await[0]["data"]["id"], "good");
    other.wait_for_accepted(201).await;
    assert_eq!(gateway.logged("is interrupted"), [] as [Value; 0]);
}

#[tokio::test]
async fn only_events_that_a_subscriber_wants_are_stored_and_in_the_same_commit_as_the_change() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.set("tenants = { a = {}, b = {} }");
    // Adds the subscriber, if any, submits an expired notification, and counts the queued events.
    let mut skip = async |subscriber, tenant: &str| {
        if let Some((name, wants)) = subscriber {
            subscribe(&mut rig, name, wants).await;
        }
        let send = "send --to a --body b --expires-at 2001-01-01T00:00:00Z --tenant";
        rig.run(&format!("{send} {tenant}")).await.expect_exit(0);
        rig.open_ledger().await.count("events").await
    };

    assert_eq!(skip(None, "a").await, 0);
    assert_eq!(skip(Some(("failures", "events = ['notification.failed']")), "a").await, 0);
    assert_eq!(skip(Some(("of_b", "tenant = 'b'")), "a").await, 0);
    assert_eq!(skip(None, "b").await, 1);
}

/// The config of a subscriber that publishes failures and archived messages to this queue.
fn dead_letter_config(queue: &Queue) -> String {
    format!(
        "[subscribers.dead]\nkind = 'amqp'\nurl = '{}'\nexchange = '{}'\nqueue = '{}'
         events = ['notification.failed', 'message.archived']",
        queue.url,
        unique("events"),
        queue.name
    )
}

async fn next_dead_letter(queue: &Queue) -> Value {
    let letter = queue.next_message().await;
    assert_eq!(*letter.properties.delivery_mode(), Some(2), "it is not persistent");
    serde_json::from_slice(&letter.data).unwrap()
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn two_retries_of_not_processed_make_three_calls_and_one_dead_letter() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let source = Queue::new();
    let dead = Queue::new();
    rig.set(&source.source_config()).set(&dead_letter_config(&dead)).set(
        "[vendors.acme]\nretry = { attempts = 3, delays = ['1s'] }
         send.replies = [{ status = 503, means = 'not_processed' }]",
    );
    rig.mock.script("n", vec![Act::answer(status_reply(503)); 10]);
    let gateway = rig.serve().await;
    gateway.wait_for_source("up").await;

    source.publish([notification("n"), notification("fine")]).await;

    let letter = next_dead_letter(&dead).await;
    assert_eq!(letter["type"], "notification.failed");
    assert_eq!(
        pick(&letter["data"], ["id", "reason", "attempts"]),
        json!(["n", "attempts_spent", 3])
    );
    gateway.stop().await;
    assert_eq!([source.messages_left().await, dead.messages_left().await], [0, 0]);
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
async fn an_archived_message_is_a_dead_letter_even_after_the_dead_letter_queue_was_deleted() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let source = Queue::new();
    let dead = Queue::new();
    let gateway = rig.set(&source.source_config()).set(&dead_letter_config(&dead)).serve().await;
    gateway.wait_for_source("up").await;

    for id in ["first", "second"] {
        source.publish([json!({ "id": id, "body": "for no one" })]).await;

        let letter = next_dead_letter(&dead).await;
        assert_eq!(letter["type"], "message.archived");
        assert_eq!(pick(&letter["data"], ["event_id", "reason"]), json!([id, "missing_field"]));
        dead.delete().await;
    }
}
