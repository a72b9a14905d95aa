//! The RabbitMQ source. A message is acknowledged only after it is committed, and a poison message
//! blocks no other.

use lapin::{BasicProperties, types::AMQPValue};

use crate::rig::*;

/// Starts a gateway whose source consumes this queue, and waits until the source is up.
async fn serve_consuming(rig: &mut Rig, queue: &Queue, source_settings: &str) -> Gateway {
    let gateway = rig
        .set(&queue.source_config())
        .set(&format!("[sources.orders]\n{source_settings}"))
        .serve()
        .await;
    gateway.wait_for_source("up").await;
    gateway
}

/// A message with this AMQP `message_id` property.
fn with_broker_id(notification: Value, message_id: &str) -> (Vec<u8>, BasicProperties) {
    (notification.to_string().into(), BasicProperties::default().with_message_id(message_id.into()))
}

/// Waits until the broker has delivered a notification `count` times, and describes each delivery.
async fn wait_for_deliveries(gateway: &Gateway, id: &str, count: usize) -> Vec<Value> {
    let has_all = |record: &Value| history_entries(record, "delivery").len() >= count;
    let record = gateway.wait_for_record(id, "has its deliveries", has_all).await;
    let fields = ["message_id", "redelivered", "delivery_count", "duplicate"];
    history_entries(&record, "delivery").into_iter().map(|entry| pick(entry, fields)).collect()
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_missing_queue_is_declared_durable_and_of_its_type_and_is_drained_in_order() {
    for kind in ["classic", "quorum"] {
        let mut rig = Rig::new(VendorOffers::Nothing).await;
        let queue = Queue::new();
        let gateway =
            serve_consuming(&mut rig, &queue, &format!("queue_type = '{kind}'\nprefetch = 7"))
                .await;
        // The broker refuses this declaration if the existing queue has other properties.
        queue.declare(&[("x-queue-type", amqp_string(kind))]).await;

        queue.publish(ids(100).iter().map(|id| notification(id))).await;

        gateway.wait_for_count("SENT", 100).await;
        assert_eq!(
            rig.open_ledger().await.select_texts("SELECT id FROM notifications ORDER BY seq").await,
            ids(100)
        );
        gateway.stop().await;
        assert_eq!((rig.recipients(), queue.messages_left().await), (ids(100), 0));
    }
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_queue_that_exists_is_used_as_it_is_and_over_tls_only_from_a_trusted_broker() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let queue = Queue::new();
    let server = Server::shared(ServerKind::RabbitMq);
    queue
        .declare(&[
            ("x-queue-type", amqp_string("quorum")),
            ("x-max-length", AMQPValue::LongInt(9)),
        ])
        .await;
    queue.publish([notification("n")]).await;
    rig.set(&queue.source_config()).set(&format!("sources.orders.url = '{}'", server.tls_url()));
    let refused = rig.serve().await.wait_for_source("down").await;
    assert_contains(refused["error"].as_str().unwrap(), &["certificate"]);

    rig.set(&format!("sources.orders.ca_file = {:?}", server.folder.join("ca.pem")));

    rig.serve().await.wait_for("n", "SENT").await;
    assert_eq!(rig.recipients(), ["n"]);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn an_error_before_the_commit_acks_nothing_and_the_message_is_later_sent_once() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let queue = Queue::new();
    let gateway = serve_consuming(&mut rig, &queue, "").await;
    let mut ledger = rig.open_ledger().await;
    ledger.refuse_writes().await;

    queue.publish([notification("n")]).await;

    assert_contains(
        gateway.wait_for_source("paused").await["error"].as_str().unwrap(),
        &["read-only"],
    );
    gateway.stop().await;
    wait_until("the message is back in the queue", async || queue.messages_left().await == 1).await;
    assert_eq!((rig.mock.record().calls, ledger.count("archive").await), (0, 0));
    ledger.allow_writes().await;
    let gateway = rig.serve().await;
    gateway.wait_for("n", "SENT").await;
    assert_eq!(wait_for_deliveries(&gateway, "n", 1).await, [json!([null, true, null, false])]);
    assert_eq!(rig.calls_and_deliveries("n"), (1, 1));
}

/// Kills a gateway that has committed `n` but whose ack never reached the broker. Returns a new
/// gateway.
async fn killed_between_commit_and_ack(rig: &mut Rig, queue: &Queue) -> Gateway {
    let proxy = Proxy::in_front_of(&queue.url).await;
    let gateway =
        serve_consuming(rig, queue, &format!("url = '{}'\nqueue_type = 'quorum'", proxy.url)).await;
    proxy.set(Flow::Muted);
    queue.publish_raw([with_broker_id(notification("n"), "m-1")]).await;
    gateway.wait_for("n", "SENT").await;
    gateway.kill();
    serve_consuming(rig, queue, "").await
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_kill_after_commit_and_before_ack_sends_once() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let queue = Queue::new();

    let gateway = killed_between_commit_and_ack(&mut rig, &queue).await;

    wait_for_deliveries(&gateway, "n", 2).await;
    assert_contains(gateway.metrics().await, &["didsend_duplicates_skipped_total 1"]);
    gateway.stop().await;
    assert_eq!((rig.calls_and_deliveries("n"), queue.messages_left().await), ((1, 1), 0));
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_broker_redelivery_is_told_apart_from_a_duplicate_that_was_published_again() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let queue = Queue::new();
    let gateway = killed_between_commit_and_ack(&mut rig, &queue).await;
    wait_for_deliveries(&gateway, "n", 2).await;

    queue.publish_raw([with_broker_id(notification("n"), "m-2")]).await;

    let deliveries = wait_for_deliveries(&gateway, "n", 3).await;
    assert_eq!(deliveries[1], json!(["m-1", true, 1, true]));
    let flags = |delivery: &Value| json!([delivery[0], delivery[1], delivery[3]]);
    assert_eq!(
        [flags(&deliveries[0]), flags(&deliveries[2])],
        [json!(["m-1", false, false]), json!(["m-2", false, true])]
    );
    let first = history_entries(&gateway.fetch_record("n").await, "delivery")[0].clone();
    assert!(timestamp(&first["received_at"]) <= timestamp(&first["committed_at"]));
    assert_contains(
        rig.run("show n").await.stdout,
        &["is a redelivery", "submitted the same ID again"],
    );
    assert_eq!(rig.calls_and_deliveries("n"), (1, 1));
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn two_notifications_under_one_broker_message_id_are_both_sent() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let queue = Queue::new();
    let gateway = serve_consuming(&mut rig, &queue, "").await;

    queue.publish_raw(["a", "b"].map(|id| with_broker_id(notification(id), "same"))).await;

    gateway.wait_for_count("SENT", 2).await;
    assert_eq!(rig.recipients(), ["a", "b"]);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn poison_among_good_messages_is_archived_once_with_its_bytes_and_the_queue_drains() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let queue = Queue::new();
    let gateway = serve_consuming(&mut rig, &queue, "").await;
    let json = |fields| notification_with("bad", fields).to_string().into_bytes();
    let poisons = [
        (br#"{"id": "cut"#.to_vec(), "unparsable"),
        (Vec::new(), "unparsable"),
        (vec![0xff, 0, 0x1b, 0xfe], "unparsable"),
        (json(json!({ "body": "x".repeat(15 << 20) })), "too_large"),
        (json(json!({ "schema_version": 2, "novel": 1 })), "unsupported_schema"),
        (json(json!({ "to": null, "order": { "id": 1042 } })), "missing_field"),
        (json(json!({ "body": "a\0b" })), "invalid_field"),
        (json(json!({ "id": "\0", "na\0me": 1 })), "invalid_field"),
        (json(json!({ "tenant": "other" })), "wrong_tenant"),
        (json(json!({ "id": "a", "body": "Another" })), "conflict"),
    ];
    let good = |id| notification(id).to_string().into_bytes();
    let twice = poisons.iter().chain(&poisons).map(|(bytes, _)| bytes.clone());
    let bodies = [good("a")].into_iter().chain(twice).chain([good("z")]);

    queue.publish_raw(bodies.map(|body| (body, BasicProperties::default()))).await;

    gateway.wait_for_count("SENT", 2).await;
    let log = gateway.stop().await.stderr;
    assert_eq!((rig.recipients(), queue.messages_left().await), (vec!["a".into(), "z".into()], 0));
    let archive = rig.wait_for_archived(poisons.len()).await;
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
        let shown = rig.run_json(&format!("archive show {}", entry["number"])).await;
        assert!(shown["raw_base64"] == base64::prelude::BASE64_STANDARD.encode(bytes));
        assert!(
            !rig.run(&format!("archive show {}", entry["number"]))
                .await
                .stdout
                .contains(['\0', '\x1b'])
        );
    }
    let entry = &rig.run_json("archive list --reason missing_field --id bad").await["items"][0];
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

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_source_that_requires_a_signature_sends_only_what_its_tenant_signed() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let queue = Queue::new();
    rig.set(&format!("tenants.default.signing_secrets = ['{SECRET}']"));
    let gateway = serve_consuming(&mut rig, &queue, "require_signature = true").await;
    let altered = (
        notification("altered").to_string().into(),
        signed_message(notification("original"), SECRET).1,
    );
    let unsigned = (notification("unsigned").to_string().into(), BasicProperties::default());

    queue
        .publish_raw([
            unsigned,
            altered,
            signed_message(notification("foreign"), OTHER_SECRET),
            signed_message(notification("n"), SECRET),
        ])
        .await;

    gateway.wait_for("n", "SENT").await;
    gateway.stop().await;
    // After the secret has changed, a redelivery still counts as a duplicate and is not archived.
    let gateway =
        rig.set(&format!("tenants.default.signing_secrets = ['{OTHER_SECRET}']")).serve().await;
    queue.publish_raw([signed_message(notification("n"), SECRET)]).await;
    wait_for_deliveries(&gateway, "n", 2).await;
    let reasons: Vec<_> =
        rig.wait_for_archived(3).await.iter().map(|entry| entry["reason"].clone()).collect();
    assert_eq!(reasons, ["bad_signature"; 3]);
    assert_eq!(rig.recipients(), ["n"]);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_deleted_queue_is_declared_again_and_consumed() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let queue = Queue::new();
    let gateway = serve_consuming(&mut rig, &queue, "").await;

    queue.delete().await;

    wait_for_some("the source resumes", async || gateway.logged("has resumed").pop()).await;
    assert_contains(
        gateway.metrics().await,
        &["didsend_source_interruptions_total{source=\"orders\"} 1"],
    );
    queue.publish([notification("n")]).await;
    gateway.wait_for("n", "SENT").await;
    assert_eq!(rig.recipients(), ["n"]);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn stalled_traffic_shows_in_readyz_and_a_metric_and_consumption_resumes() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let queue = Queue::new();
    let proxy = Proxy::in_front_of(&queue.url).await;
    let gateway =
        serve_consuming(&mut rig, &queue, &format!("url = '{}?heartbeat=1'", proxy.url)).await;

    proxy.set(Flow::Stalled);
    queue.publish([notification("n")]).await;

    gateway.wait_for_source("down").await;
    assert_contains(gateway.metrics().await, &["didsend_source_up{source=\"orders\"} 0"]);
    proxy.set(Flow::Open);
    gateway.wait_for("n", "SENT").await;
    assert_eq!(rig.recipients(), ["n"]);
}

const MIB: u64 = 1 << 20;

/// Publishes a message of just over 1 MiB for each ID. The padding is not stored or sent.
async fn publish_large(queue: &Queue, ids: &[String]) {
    let padding = " ".repeat(MIB as usize);
    let bodies = ids.iter().map(|id| (notification(id).to_string() + &padding).into_bytes());
    queue.publish_raw(bodies.map(|body| (body, BasicProperties::default()))).await;
}

/// The size of the gateway's open files that have no name, as its spool's have none.
fn spooled_bytes(gateway: &Gateway) -> u64 {
    use std::os::unix::fs::MetadataExt;
    let open = std::fs::read_dir(format!("/proc/{}/fd", gateway.process.id())).unwrap();
    let files = open.filter_map(|entry| std::fs::metadata(entry.ok()?.path()).ok());
    files.filter(|file| file.is_file() && file.nlink() == 0).map(|file| file.len()).sum()
}

/// Waits until so much of 30 large messages is on disk that at most 24 MiB can be in memory.
async fn wait_until_spooled(gateway: &Gateway) {
    wait_until("the excess is on disk", async || spooled_bytes(gateway) >= 6 * MIB).await;
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn large_messages_after_small_ones_wait_outside_memory_and_keep_their_connection_and_order() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let queue = Queue::new();
    // The spool is used after 5 s, and lapin would give up after 2 s without a heartbeat.
    let settings = format!("url = '{}?heartbeat=1'\nqueue_type = 'quorum'", queue.url);
    let gateway = serve_consuming(&mut rig, &queue, &settings).await;
    let ids = ids(1040);
    queue.publish(ids[..1000].iter().map(|id| notification(id))).await;
    gateway.wait_for_count("SENT", 1000).await;
    let mut ledger = rig.open_ledger().await;
    ledger.refuse_writes().await;

    publish_large(&queue, &ids[1000..1030]).await;
    queue.publish(ids[1030..].iter().map(|id| notification(id))).await;

    wait_until_spooled(&gateway).await;
    ledger.allow_writes().await;
    gateway.wait_for_count("SENT", ids.len()).await;
    assert_eq!(ledger.select_texts("SELECT id FROM notifications ORDER BY seq").await, ids);
    let deliveries = wait_for_deliveries(&gateway, &ids[1039], 1).await;
    assert_eq!((deliveries.len(), &deliveries[0][1]), (1, &json!(false)));
    wait_until("the spool is given back", async || spooled_bytes(&gateway) == 0).await;
    gateway.stop().await;
    assert_eq!((rig.recipients(), queue.messages_left().await), (ids, 0));
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_source_that_is_stuck_with_the_whole_budget_starves_no_other_and_gives_all_back() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let (stuck, other) = (Queue::new(), Queue::new());
    other.declare(&[]).await;
    rig.set("tenants = { full = { max_backlog = 1 }, free = {} }")
        .set(&(other.source_config().replace("orders", "other") + "tenant = 'free'"));
    let gateway = serve_consuming(&mut rig, &stuck, "tenant = 'full'").await;
    rig.run("vendor pause acme").await.expect_exit(0);
    let mut ledger = rig.open_ledger().await;
    stuck.publish([notification("first")]).await;
    ledger.wait_for_count("notifications", 1).await;
    publish_large(&stuck, &ids(30)).await;
    wait_until_spooled(&gateway).await;

    publish_large(&other, &["a".into(), "b".into()]).await;

    ledger.wait_for_count("notifications", 3).await;
    gateway.stop().await;
    assert_eq!((stuck.messages_left().await, other.messages_left().await), (30, 0));
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn without_a_temporary_folder_large_messages_wait_in_the_broker_and_none_is_lost() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let queue = Queue::new();
    let missing = rig.path("missing").display().to_string();
    rig.env.push(("TMPDIR", missing));
    let gateway = serve_consuming(&mut rig, &queue, "").await;
    let mut ledger = rig.open_ledger().await;
    ledger.refuse_writes().await;

    publish_large(&queue, &ids(26)).await;

    wait_for_some("the log names the fix", async || gateway.logged("set TMPDIR").pop()).await;
    ledger.allow_writes().await;
    gateway.wait_for_count("SENT", 26).await;
    assert_eq!((rig.recipients(), ledger.count("archive").await), (ids(26), 0));
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn binary_bytes_in_a_property_or_a_routing_key_block_nothing() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let queue = Queue::new();
    let gateway = serve_consuming(&mut rig, &queue, "").await;
    let proxy = Proxy::in_front_of(&queue.url).await;
    proxy.set(Flow::Garbled);
    let garbling = Queue { url: proxy.url.clone(), name: queue.name.clone() };
    let header =
        BasicProperties::default().with_headers(field_table(&[("~~~~", amqp_string("x"))]));
    let channel = garbling.channel().await;
    let exchange = unique("fanout");
    let fanout = lapin::ExchangeKind::Fanout;
    channel
        .exchange_declare((*exchange).into(), fanout, Default::default(), field_table(&[]))
        .await
        .unwrap();
    let name = queue.name.as_str().into();
    let key = "".into();
    channel
        .queue_bind(name, (*exchange).into(), key, Default::default(), field_table(&[]))
        .await
        .unwrap();

    garbling.publish_raw([with_broker_id(notification("id"), "~~~~")]).await;
    garbling.publish_raw([(notification("header").to_string().into(), header)]).await;
    let (body, plain) = with_broker_id(notification("key"), "m");
    channel
        .basic_publish(exchange.into(), "~~~~".into(), Default::default(), &body, plain)
        .await
        .unwrap();
    queue.publish([notification("last")]).await;

    gateway.wait_for_count("SENT", 2).await;
    assert_contains(gateway.metrics().await, &["interruptions_total{source=\"orders\"} 0"]);
    gateway.stop().await;
    let archive = rig.wait_for_archived(2).await;
    assert!(archive.iter().all(|entry| entry["last_error"].as_str().unwrap().contains("UTF-8")));
    assert_eq!(
        (rig.recipients(), queue.messages_left().await),
        (vec!["key".into(), "last".into()], 0)
    );
}
