//! The STOMP source, against ActiveMQ. The example JMS producer publishes most of the messages.

use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use crate::rig::*;

async fn consume(rig: &mut Rig, url: &str, settings: &str) -> Gateway {
    rig.set(&format!("[sources.orders]\nkind = 'stomp'\nurl = '{url}'\nqueue = 'orders'"));
    let gateway = rig.set(&format!("[sources.orders]\n{settings}")).serve().await;
    gateway.wait_for_source("up").await;
    gateway
}

async fn publish_by_jms(rig: &Rig, broker: &Server, lines: &[String]) {
    rig.write("lines", lines.join("\n"));
    let producer = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/producers/JmsProducer.java");
    let java = "BROKER_USER=shop BROKER_PASSWORD=secret java -XX:TieredStopAtLevel=1 -cp '/usr/share/activemq/lib/*'";
    rig.run_program(&format!(
        "{java} '{producer}' $(cat {}/jms-url) orders <lines",
        broker.folder.display()
    ))
    .await;
}

/// Writes these frames after logging in, and returns the first frame that the broker then sends.
async fn say_by_stomp(broker: &Server, frames: &str) -> String {
    let mut stream =
        BufReader::new(TcpStream::connect(("127.0.0.1", broker.port())).await.unwrap());
    let mut frame = Vec::new();
    for text in ["CONNECT\naccept-version:1.2\nlogin:shop\npasscode:secret\n\n\0", frames] {
        stream.write_all(text.as_bytes()).await.unwrap();
        frame.clear();
        stream.read_until(0, &mut frame).await.unwrap();
    }
    String::from_utf8(frame).unwrap()
}

fn line(id: &str) -> String {
    notification(id).to_string()
}

#[tokio::test]
#[ignore = "needs ActiveMQ; run scripts/test"]
async fn a_rollback_sends_nothing_and_a_poison_message_is_archived_while_the_queue_flows() {
    let broker = Server::dedicated(ServerKind::ActiveMq, "").await;
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = consume(
        &mut rig,
        &broker.tls_url(),
        &format!("ca_file = '{}/ca.pem'\nprefetch = 2", broker.folder.display()),
    )
    .await;
    let large = notification_with("large", json!({ "body": "é".repeat(100_000) })).to_string();
    let poison = ["not JSON".into(), "x".repeat(15 << 20), String::new()];

    let lines = [
        &[line("undone"), "rollback".into(), line("a")][..],
        &poison,
        &[large, line("a"), line("b")],
    ];
    publish_by_jms(&rig, &broker, &lines.concat()).await;

    gateway.wait_for_count("SENT", 3).await;
    assert_eq!(rig.recipients(), ["a", "b", "large"]);
    let reasons: Value =
        rig.wait_for_archived(3).await.iter().map(|entry| entry["reason"].clone()).collect();
    assert_eq!(reasons, json!(["unparsable", "too_large", "unparsable"]));
    let dead_letter =
        say_by_stomp(&broker, "SUBSCRIBE\nid:0\ndestination:/queue/ActiveMQ.DLQ\n\n\0").await;
    assert_contains(dead_letter, &["MESSAGE", "original-destination:/queue/orders"]);
}

#[tokio::test]
#[ignore = "needs ActiveMQ; run scripts/test"]
async fn a_kill_between_the_commit_and_the_acknowledgement_sends_once_and_a_broker_crash_loses_nothing()
 {
    let broker = Server::dedicated(ServerKind::ActiveMq, "").await;
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let proxy = Proxy::in_front_of(&broker.url()).await;
    let gateway = consume(&mut rig, &proxy.url, "heartbeat = '10m'").await;
    publish_by_jms(&rig, &broker, &[line("first")]).await;
    gateway.wait_for("first", "SENT").await;
    proxy.set(Flow::Muted);
    publish_by_jms(&rig, &broker, &[line("n")]).await;
    gateway.wait_for("n", "SENT").await;

    gateway.kill();

    let (_socket, standby) = dead_address();
    let gateway = consume(
        &mut rig,
        &broker.url(),
        &format!("url = ['stomp://{standby}', '{}']", broker.url()),
    )
    .await;
    let record = gateway
        .wait_for_record("n", "comes again", |record| {
            history_entries(record, "delivery").len() == 2
        })
        .await;
    let deliveries = history_entries(&record, "delivery");
    assert_eq!(
        pick(deliveries[1], ["message_id", "redelivered", "duplicate"]),
        json!([deliveries[0]["message_id"], true, true])
    );
    broker.control("kill").await;
    gateway.wait_for_source("down").await;
    broker.control("start").await;
    publish_by_jms(&rig, &broker, &[line("last")]).await;
    gateway.wait_for("last", "SENT").await;
    assert_eq!(rig.recipients(), ["first", "last", "n"]);
}

#[tokio::test]
#[ignore = "needs ActiveMQ; run scripts/test"]
async fn heartbeats_notice_a_stalled_broker_and_keep_the_connection_while_the_ledger_is_down() {
    let broker = Server::dedicated(ServerKind::ActiveMq, "").await;
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let proxy = Proxy::in_front_of(&broker.url()).await;
    let gateway = consume(&mut rig, &proxy.url, "heartbeat = '2s'").await;
    proxy.set(Flow::Stalled);
    gateway.wait_for_source("down").await;
    proxy.set(Flow::Open);
    gateway.wait_for_source("up").await;
    let mut ledger = rig.open_ledger().await;
    ledger.refuse_writes().await;
    say_by_stomp(
        &broker,
        &format!("SEND\ndestination:/queue/orders\nreceipt:1\n\n{}\0", line("n")),
    )
    .await;
    let since = timestamp(&gateway.wait_for_source("paused").await["since"]);
    wait_until("three heartbeats are due", async || {
        jiff::Timestamp::now().duration_since(since).as_secs() >= 6
    })
    .await;

    ledger.allow_writes().await;

    gateway.wait_for("n", "SENT").await;
    gateway.stop().await;
    let gateway = consume(&mut rig, &broker.url(), "").await;
    say_by_stomp(
        &broker,
        &format!("SEND\ndestination:/queue/orders\nreceipt:1\n\n{}\0", line("next")),
    )
    .await;
    gateway.wait_for("next", "SENT").await;
    assert_eq!(history_entries(&gateway.fetch_record("n").await, "delivery").len(), 1);

    let gateway = rig
        .set(&format!("sources.orders.url = '{}'", broker.url().replace("secret", "wr0ng")))
        .serve()
        .await;
    let error = gateway.wait_for_source("down").await["error"].to_string();
    assert!(error.contains("password is invalid") && !error.contains("wr0ng"), "{error}");
}

#[tokio::test]
#[ignore = "needs ActiveMQ; run scripts/test"]
async fn only_a_signed_message_counts_and_one_that_holds_only_an_id_gets_its_content_from_the_outbox()
 {
    let broker = Server::dedicated(ServerKind::ActiveMq, "").await;
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let shop_url = Server::shared(ServerKind::Postgres).create_database().await;
    let mut shop = Database::connect(&shop_url).await;
    shop.run(&rig.run("outbox sql").await.stdout).await;
    shop.run(&format!(
        "INSERT INTO didsend_outbox (id, payload) VALUES ('by-id', '{}')",
        line("by-id")
    ))
    .await;
    rig.set(&format!("tenants.default.signing_secrets = ['{SECRET}']"));
    let gateway = consume(
        &mut rig,
        &broker.url(),
        &format!("require_signature = true\noutbox.url = '{shop_url}'"),
    )
    .await;

    for (body, secret) in [
        (line("forged"), OTHER_SECRET),
        (line("signed"), SECRET),
        (r#"{"id": "by-id"}"#.into(), SECRET),
    ] {
        let signature =
            standardwebhooks::Webhook::new(secret).unwrap().sign("m", 1, body.as_bytes()).unwrap();
        let headers = format!(
            "webhook_id:m\nwebhook_timestamp:1\nwebhook_signature:{signature}\ncontent-length:{}",
            body.len()
        );
        say_by_stomp(
            &broker,
            &format!("SEND\ndestination:/queue/orders\nreceipt:1\n{headers}\n\n{body}\0"),
        )
        .await;
    }

    gateway.wait_for_count("SENT", 2).await;
    assert_eq!(rig.recipients(), ["by-id", "signed"]);
    assert_eq!(rig.wait_for_archived(1).await[0]["reason"], "bad_signature");
}
