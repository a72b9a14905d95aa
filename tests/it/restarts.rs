//! PostgreSQL and RabbitMQ stop and start under a running gateway. Each test has dedicated servers.

use crate::rig::*;

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_broker_restart_loses_nothing_and_http_works_meanwhile() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let broker = Server::dedicated(ServerKind::RabbitMq, "").await;
    let queue = Queue::on(&broker);
    let all = ids(600);
    queue.declare_and_flush().await;
    let gateway = rig.set(&queue.source_config()).set("sources.orders.prefetch = 5").serve().await;
    gateway.wait_for_source("up").await;
    queue.publish(all[1..].iter().map(|id| notification(id))).await;

    broker.control("kill").await;

    let down = gateway.wait_for_source("down").await;
    assert!(!down.to_string().contains("guest"), "{down}");
    assert_contains(gateway.metrics().await, &["didsend_source_up{source=\"orders\"} 0"]);
    gateway.fetch("/readyz").await;
    gateway.accept(notification(&all[0])).await;
    gateway.wait_for(&all[0], "SENT").await;

    broker.control("start").await;

    gateway.wait_for_source("up").await;
    gateway.wait_for_count("SENT", all.len()).await;
    assert_eq!(rig.recipients(), all);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_database_crash_under_load_loses_nothing_and_repeats_nothing() {
    let postgres = Server::dedicated(ServerKind::Postgres, "").await;
    let mut rig = Rig::on_server(&postgres, VendorOffers::Lookup).await;
    let queue = Queue::new();
    let all = ids(600);
    rig.set(&queue.source_config())
        .set("sources.orders.prefetch = 5\nvendors.acme = { timeout = '3s', concurrency = 4 }");
    // These held calls fill every slot, so the crash comes with calls in flight and notifications
    // waiting.
    for id in &all[100..108] {
        rig.mock.script(id, [Act::deliver().over(Wire::Held)]);
    }
    queue.declare(&[]).await;
    queue.publish(all.iter().map(|id| notification(id))).await;
    let gateways = [rig.serve().await, rig.serve().await];
    rig.wait_for_calls(101).await;

    postgres.control("kill").await;

    assert_eq!(gateways[0].submit(notification("refused")).await.0, 503);
    assert_eq!(status_and_json(gateways[1].get("/readyz")).await.0, 503);
    assert!(rig.mock.record().calls < 600, "the crash came too late to test anything");
    rig.mock.release();

    postgres.control("start").await;

    for gateway in gateways {
        gateway.wait_for_count("SENT", all.len()).await;
        gateway.fetch("/readyz").await;
    }
    assert_eq!((rig.recipients(), rig.open_ledger().await.count("archive").await), (all, 0));
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_database_down_for_longer_than_the_consumer_timeout_drops_nothing() {
    let short_timeout = "consumer_timeout = 1000\n";
    let (postgres, broker) = tokio::join!(
        Server::dedicated(ServerKind::Postgres, ""),
        Server::dedicated(ServerKind::RabbitMq, short_timeout)
    );
    let mut rig = Rig::on_server(&postgres, VendorOffers::Nothing).await;
    let queue = Queue::on(&broker);
    let limit = ("x-delivery-limit", lapin::types::AMQPValue::LongInt(2));
    queue.declare(&[("x-queue-type", amqp_string("quorum")), limit]).await;
    let gateway = rig.set(&queue.source_config()).serve().await;
    gateway.wait_for_source("up").await;
    postgres.control("stop").await;
    queue.publish(ids(20).iter().map(|id| notification(id))).await;
    gateway.wait_for_source("paused").await;
    // The broker closes the channel, and requeues the deliveries that were not acknowledged.
    wait_until("the messages are requeued", async || queue.messages_left().await == 20).await;

    postgres.control("start").await;

    gateway.wait_for_count("SENT", 20).await;
    let first = gateway
        .wait_for_record("n00000", "comes again", |record| {
            history_entries(record, "delivery").len() == 2
        })
        .await;
    assert_eq!(history_entries(&first, "ack_failed").len(), 1);
    gateway.stop().await;
    assert_eq!(
        (queue.messages_left().await, rig.open_ledger().await.count("archive").await),
        (0, 0)
    );
    assert_eq!(rig.recipients(), ids(20));
}
