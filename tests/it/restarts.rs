//! Servers that stop and start under a running gateway. Each test has its own.

use crate::rig::*;

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_broker_restart_loses_nothing_and_http_works_meanwhile() {
    let (mut rig, broker) =
        (Rig::new(Offers::Neither).await, Server::own(Kind::RabbitMq, "").await);
    let (queue, all) = (Queue::on(&broker), ids(600));
    queue.declare_for_a_crash().await;
    let gateway = rig.set(&queue.source()).set("sources.orders.prefetch = 5").serve().await;
    gateway.until_source("up").await;
    queue.publish(all[1..].iter().map(|id| note(id))).await;

    broker.act("kill").await;

    let down = gateway.until_source("down").await;
    assert!(!down.to_string().contains("guest"), "{down}");
    assert_has(gateway.metrics().await, &["didsend_source_up{source=\"orders\"} 0"]);
    gateway.fetch("/readyz").await;
    gateway.accept(note(&all[0])).await;
    gateway.until(&all[0], "SENT").await;

    broker.act("start").await;

    gateway.until_source("up").await;
    gateway.until_count("SENT", all.len()).await;
    assert_eq!(rig.recipients(), all);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_database_crash_under_load_loses_nothing_and_repeats_nothing() {
    let postgres = Server::own(Kind::Postgres, "").await;
    let (mut rig, queue, all) = (Rig::on(&postgres, Offers::Lookup).await, Queue::new(), ids(600));
    rig.set(&queue.source())
        .set("sources.orders.prefetch = 5\nvendors.acme = { timeout = '3s', concurrency = 4 }");
    // These fill every slot in the end, so the crash comes with calls in flight and rows waiting.
    for id in &all[100..108] {
        rig.mock.script(id, [Act::deliver().over(Wire::Held)]);
    }
    queue.declare(&[]).await;
    queue.publish(all.iter().map(|id| note(id))).await;
    let gateways = [rig.serve().await, rig.serve().await];
    rig.until_calls(101).await;

    postgres.act("kill").await;

    assert_eq!(gateways[0].submit(note("refused")).await.0, 503);
    assert_eq!(Gateway::answer(gateways[1].get("/readyz")).await.0, 503);
    assert!(rig.mock.record().calls < 600, "the crash came too late to test anything");
    rig.mock.release();

    postgres.act("start").await;

    for gateway in gateways {
        gateway.until_count("SENT", all.len()).await;
        gateway.fetch("/readyz").await;
    }
    assert_eq!((rig.recipients(), rig.ledger().await.count("archive").await), (all, 0));
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_database_down_for_longer_than_the_consumer_timeout_drops_nothing() {
    let impatient = "consumer_timeout = 1000\n";
    let (postgres, broker) =
        tokio::join!(Server::own(Kind::Postgres, ""), Server::own(Kind::RabbitMq, impatient));
    let (mut rig, queue) = (Rig::on(&postgres, Offers::Neither).await, Queue::on(&broker));
    let limit = ("x-delivery-limit", lapin::types::AMQPValue::LongInt(2));
    queue.declare(&[("x-queue-type", queue::text("quorum")), limit]).await;
    let gateway = rig.set(&queue.source()).serve().await;
    gateway.until_source("up").await;
    postgres.act("stop").await;
    queue.publish(ids(20).iter().map(|id| note(id))).await;
    gateway.until_source("paused").await;
    // The broker has closed the channel, and taken its deliveries back.
    until("they are requeued", async || (queue.left().await == 20).then_some(())).await;

    postgres.act("start").await;

    gateway.until_count("SENT", 20).await;
    let first = gateway
        .until_record("n00000", "comes again", |it| entries(it, "delivery").len() == 2)
        .await;
    assert_eq!(entries(&first, "ack_failed").len(), 1);
    gateway.stop().await;
    assert_eq!((queue.left().await, rig.ledger().await.count("archive").await), (0, 0));
    assert_eq!(rig.recipients(), ids(20));
}
