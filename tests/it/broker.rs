//! The RabbitMQ source: what is acked is committed, and poison blocks nothing.

use lapin::{BasicProperties, types::AMQPValue};

use crate::rig::{
    queue::{table, text},
    *,
};

async fn consuming(rig: &mut Rig, queue: &Queue, more: &str) -> Gateway {
    let gateway = rig.set(&queue.source()).set(&format!("[sources.orders]\n{more}")).serve().await;
    gateway.until_source("up").await;
    gateway
}

fn identified(note: Value, message_id: &str) -> (Vec<u8>, BasicProperties) {
    (note.to_string().into(), BasicProperties::default().with_message_id(message_id.into()))
}

async fn until_deliveries(gateway: &Gateway, id: &str, count: usize) -> Vec<Value> {
    let has_all = |record: &Value| entries(record, "delivery").len() >= count;
    let record = gateway.until_record(id, "has its deliveries", has_all).await;
    let facts = ["message_id", "redelivered", "delivery_count", "duplicate"];
    entries(&record, "delivery").into_iter().map(|entry| pick(entry, facts)).collect()
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_missing_queue_is_declared_durable_and_of_its_type_and_is_drained_in_order() {
    for kind in ["classic", "quorum"] {
        let (mut rig, queue) = (Rig::new(Offers::Neither).await, Queue::new());
        let gateway =
            consuming(&mut rig, &queue, &format!("queue_type = '{kind}'\nprefetch = 7")).await;
        // The broker refuses this if the queue is any different.
        queue.declare(&[("x-queue-type", text(kind))]).await;

        queue.publish(ids(100).iter().map(|id| note(id))).await;

        gateway.until_count("SENT", 100).await;
        assert_eq!(
            rig.ledger().await.texts("SELECT id FROM notifications ORDER BY seq").await,
            ids(100)
        );
        gateway.stop().await;
        assert_eq!((rig.recipients(), queue.left().await), (ids(100), 0));
    }
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_queue_that_exists_is_used_as_it_is_and_over_tls_only_from_a_trusted_broker() {
    let (mut rig, queue, server) =
        (Rig::new(Offers::Neither).await, Queue::new(), Server::shared(Kind::RabbitMq));
    queue
        .declare(&[("x-queue-type", text("quorum")), ("x-max-length", AMQPValue::LongInt(9))])
        .await;
    queue.publish([note("n")]).await;
    rig.set(&queue.source()).set(&format!("sources.orders.url = '{}'", server.tls_url()));
    let refused = rig.serve().await.until_source("down").await;
    assert_has(refused["error"].as_str().unwrap(), &["certificate"]);

    rig.set(&format!("sources.orders.ca_file = {:?}", server.folder.join("ca.pem")));

    rig.serve().await.until("n", "SENT").await;
    assert_eq!(rig.recipients(), ["n"]);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn an_error_before_the_receipt_acks_nothing_and_the_message_is_then_sent_once() {
    let (mut rig, queue) = (Rig::new(Offers::Neither).await, Queue::new());
    let gateway = consuming(&mut rig, &queue, "").await;
    let mut ledger = rig.ledger().await;
    ledger.refuse_writes().await;

    queue.publish([note("n")]).await;

    assert_has(gateway.until_source("paused").await["error"].as_str().unwrap(), &["read-only"]);
    gateway.stop().await;
    until("it is back in the queue", async || (queue.left().await == 1).then_some(())).await;
    assert_eq!((rig.mock.record().calls, ledger.count("archive").await), (0, 0));
    ledger.allow_writes().await;
    let gateway = rig.serve().await;
    gateway.until("n", "SENT").await;
    assert_eq!(until_deliveries(&gateway, "n", 1).await, [json!([null, true, null, false])]);
    assert_eq!(rig.calls_and_deliveries("n"), (1, 1));
}

/// Returns the gateway that is started after the kill.
async fn killed_between_commit_and_ack(rig: &mut Rig, queue: &Queue) -> Gateway {
    let proxy = Proxy::before(&queue.url).await;
    let gateway =
        consuming(rig, queue, &format!("url = '{}'\nqueue_type = 'quorum'", proxy.url)).await;
    proxy.set(Flow::Muted);
    queue.publish_raw([identified(note("n"), "m-1")]).await;
    gateway.until("n", "SENT").await;
    gateway.kill();
    consuming(rig, queue, "").await
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_kill_after_commit_and_before_ack_sends_once() {
    let (mut rig, queue) = (Rig::new(Offers::Neither).await, Queue::new());

    let gateway = killed_between_commit_and_ack(&mut rig, &queue).await;

    until_deliveries(&gateway, "n", 2).await;
    assert_has(gateway.metrics().await, &["didsend_duplicates_skipped_total 1"]);
    gateway.stop().await;
    assert_eq!((rig.calls_and_deliveries("n"), queue.left().await), ((1, 1), 0));
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_physical_redelivery_is_told_apart_from_an_independent_duplicate() {
    let (mut rig, queue) = (Rig::new(Offers::Neither).await, Queue::new());
    let gateway = killed_between_commit_and_ack(&mut rig, &queue).await;
    until_deliveries(&gateway, "n", 2).await;

    queue.publish_raw([identified(note("n"), "m-2")]).await;

    let deliveries = until_deliveries(&gateway, "n", 3).await;
    assert_eq!(deliveries[1], json!(["m-1", true, 1, true]));
    let flags = |delivery: &Value| json!([delivery[0], delivery[1], delivery[3]]);
    assert_eq!(
        [flags(&deliveries[0]), flags(&deliveries[2])],
        [json!(["m-1", false, false]), json!(["m-2", false, true])]
    );
    let first = entries(&gateway.record("n").await, "delivery")[0].clone();
    assert!(time(&first["received_at"]) <= time(&first["committed_at"]));
    assert_has(rig.run("show n").await.stdout, &["is a redelivery", "is a separate message"]);
    assert_eq!(rig.calls_and_deliveries("n"), (1, 1));
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn two_events_under_one_broker_message_id_are_both_sent() {
    let (mut rig, queue) = (Rig::new(Offers::Neither).await, Queue::new());
    let gateway = consuming(&mut rig, &queue, "").await;

    queue.publish_raw(["a", "b"].map(|id| identified(note(id), "same"))).await;

    gateway.until_count("SENT", 2).await;
    assert_eq!(rig.recipients(), ["a", "b"]);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn poison_among_good_messages_is_archived_once_with_its_bytes_and_the_queue_drains() {
    let (mut rig, queue) = (Rig::new(Offers::Neither).await, Queue::new());
    let gateway = consuming(&mut rig, &queue, "").await;
    let json = |fields| note_with("bad", fields).to_string().into_bytes();
    let poisons = [
        (br#"{"id": "cut"#.to_vec(), "unparsable"),
        (Vec::new(), "unparsable"),
        (vec![0xff, 0, 0x1b, 0xfe], "unparsable"),
        (json(json!({ "body": "x".repeat(6 << 20) })), "too_large"),
        (json(json!({ "schema_version": 2, "novel": 1 })), "unsupported_schema"),
        (json(json!({ "to": null, "order": { "id": 1042 } })), "missing_field"),
        (json(json!({ "body": "a\0b" })), "invalid_field"),
        (json(json!({ "id": "\0", "na\0me": 1 })), "invalid_field"),
        (json(json!({ "tenant": "other" })), "wrong_tenant"),
        (json(json!({ "id": "a", "body": "Another" })), "conflict"),
    ];
    let good = |id| note(id).to_string().into_bytes();
    let twice = poisons.iter().chain(&poisons).map(|(bytes, _)| bytes.clone());
    let bodies = [good("a")].into_iter().chain(twice).chain([good("z")]);

    queue.publish_raw(bodies.map(|body| (body, BasicProperties::default()))).await;

    gateway.until_count("SENT", 2).await;
    let log = gateway.stop().await.stderr;
    assert_eq!((rig.recipients(), queue.left().await), (vec!["a".into(), "z".into()], 0));
    let archive = rig.until_archived(poisons.len()).await;
    assert_eq!(archive.len(), poisons.len());
    for (bytes, reason) in &poisons {
        use base64::Engine;
        use sha2::Digest;
        let hash = hex::encode(sha2::Sha256::digest(bytes));
        let entry = archive.iter().find(|entry| entry["sha256"] == hash).unwrap();
        assert_eq!(
            pick(entry, ["reason", "count", "source", "size"]),
            json!([reason, 2, "orders", bytes.len()])
        );
        let shown = rig.json(&format!("archive show {}", entry["number"])).await;
        assert!(shown["raw_base64"] == base64::prelude::BASE64_STANDARD.encode(bytes));
        assert!(
            !rig.run(&format!("archive show {}", entry["number"]))
                .await
                .stdout
                .contains(['\0', '\x1b'])
        );
    }
    let entry = &rig.json("archive list --reason missing_field --id bad").await["items"][0];
    assert_eq!(
        pick(
            entry,
            ["event_id", "order", "tenant", "first_error", "last_error", "gateway_version"]
        ),
        json!([
            "bad",
            "1042",
            "default",
            "`to` is required",
            "`to` is required",
            env!("CARGO_PKG_VERSION")
        ])
    );
    assert_eq!(
        rig.run(&format!("archive show {} --raw", entry["number"])).await.stdout.as_bytes(),
        poisons[5].0
    );
    assert!(log.contains("a message was archived") && !log.contains("Hello"), "{log}");
}

pub fn signed(note: Value, secret: &str) -> (Vec<u8>, BasicProperties) {
    let (body, long_ago) = (note.to_string().into_bytes(), 1_600_000_000);
    let signature =
        standardwebhooks::Webhook::new(secret).unwrap().sign("m", long_ago, &body).unwrap();
    let headers = table(&[
        ("webhook-id", text("m")),
        ("webhook-timestamp", AMQPValue::LongLongInt(long_ago)),
        ("webhook-signature", text(&format!("v1,AAAA {signature}"))),
    ]);
    (body, BasicProperties::default().with_headers(headers))
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_source_that_requires_a_signature_sends_only_what_its_tenant_signed() {
    let (mut rig, queue) = (Rig::new(Offers::Neither).await, Queue::new());
    rig.set(&format!("tenants.default.signing_secrets = ['{SECRET}']"));
    let gateway = consuming(&mut rig, &queue, "require_signature = true").await;
    let altered = (note("altered").to_string().into(), signed(note("original"), SECRET).1);
    let unsigned = (note("unsigned").to_string().into(), BasicProperties::default());

    queue
        .publish_raw([
            unsigned,
            altered,
            signed(note("foreign"), OTHER_SECRET),
            signed(note("n"), SECRET),
        ])
        .await;

    gateway.until("n", "SENT").await;
    gateway.stop().await;
    // After the secret has changed, a redelivery is still only a duplicate.
    let gateway =
        rig.set(&format!("tenants.default.signing_secrets = ['{OTHER_SECRET}']")).serve().await;
    queue.publish_raw([signed(note("n"), SECRET)]).await;
    until_deliveries(&gateway, "n", 2).await;
    let reasons: Vec<_> =
        rig.until_archived(3).await.iter().map(|entry| entry["reason"].clone()).collect();
    assert_eq!(reasons, ["bad_signature"; 3]);
    assert_eq!(rig.recipients(), ["n"]);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_deleted_queue_is_made_again_and_consumed() {
    let (mut rig, queue) = (Rig::new(Offers::Neither).await, Queue::new());
    let gateway = consuming(&mut rig, &queue, "").await;

    queue.delete().await;

    until("it resumes", async || gateway.logged("has resumed").pop()).await;
    assert_has(
        gateway.metrics().await,
        &["didsend_source_interruptions_total{source=\"orders\"} 1"],
    );
    queue.publish([note("n")]).await;
    gateway.until("n", "SENT").await;
    assert_eq!(rig.recipients(), ["n"]);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn stalled_traffic_shows_in_readyz_and_a_metric_and_consumption_resumes() {
    let (mut rig, queue) = (Rig::new(Offers::Neither).await, Queue::new());
    let proxy = Proxy::before(&queue.url).await;
    let gateway = consuming(&mut rig, &queue, &format!("url = '{}?heartbeat=1'", proxy.url)).await;

    proxy.set(Flow::Stalled);
    queue.publish([note("n")]).await;

    gateway.until_source("down").await;
    assert_has(gateway.metrics().await, &["didsend_source_up{source=\"orders\"} 0"]);
    proxy.set(Flow::Open);
    gateway.until("n", "SENT").await;
    assert_eq!(rig.recipients(), ["n"]);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn binary_bytes_in_a_property_or_a_routing_key_block_nothing() {
    let (mut rig, queue) = (Rig::new(Offers::Neither).await, Queue::new());
    let gateway = consuming(&mut rig, &queue, "").await;
    let proxy = Proxy::before(&queue.url).await;
    proxy.set(Flow::Garbled);
    let garbling = Queue { url: proxy.url.clone(), name: queue.name.clone() };
    let header = BasicProperties::default().with_headers(table(&[("~~~~", text("x"))]));
    let (channel, exchange) = (garbling.channel().await, unique("fanout"));
    let fanout = lapin::ExchangeKind::Fanout;
    channel
        .exchange_declare((*exchange).into(), fanout, Default::default(), table(&[]))
        .await
        .unwrap();
    let (name, key) = (queue.name.as_str().into(), "".into());
    channel
        .queue_bind(name, (*exchange).into(), key, Default::default(), table(&[]))
        .await
        .unwrap();

    garbling.publish_raw([identified(note("id"), "~~~~")]).await;
    garbling.publish_raw([(note("header").to_string().into(), header)]).await;
    let (body, plain) = identified(note("key"), "m");
    channel
        .basic_publish(exchange.into(), "~~~~".into(), Default::default(), &body, plain)
        .await
        .unwrap();
    queue.publish([note("last")]).await;

    gateway.until_count("SENT", 2).await;
    assert_has(gateway.metrics().await, &["interruptions_total{source=\"orders\"} 0"]);
    gateway.stop().await;
    let archive = rig.until_archived(2).await;
    assert!(archive.iter().all(|it| it["last_error"].as_str().unwrap().contains("UTF-8")));
    assert_eq!((rig.recipients(), queue.left().await), (vec!["key".into(), "last".into()], 0));
}
