//! The RocketMQ source, against RocketMQ-Rust's broker. `scripts/test-rocketmq` runs these.

use std::io::Write;

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::rig::*;

/// Sends one message to one of the topic's four queues. A body over 4 KiB is compressed, as
/// RocketMQ's clients do.
async fn publish(server: &Server, queue: usize, body: &str, properties: &str) {
    let mut compressed = flate2::write::ZlibEncoder::new(Vec::new(), Default::default());
    compressed.write_all(body.as_bytes()).unwrap();
    let (body, flags) =
        if body.len() > 4096 { (compressed.finish().unwrap(), "769") } else { (body.into(), "0") };
    let fields = json!({
        "producerGroup": "shop", "topic": "orders", "defaultTopic": "TBW102", "defaultTopicQueueNums": "4",
        "queueId": (queue % 4).to_string(), "sysFlag": flags, "bornTimestamp": "1", "flag": "0",
        "properties": format!("UNIQ_KEY\u{1}{}\u{2}{properties}", unique("m")),
    });
    let header = json!({ "code": 10, "language": "JAVA", "version": 441, "opaque": 1, "flag": 0, "extFields": fields, "serializeTypeCurrentRPC": "JSON" }).to_string();
    let lengths =
        [4 + header.len() + body.len(), header.len()].map(|length| (length as u32).to_be_bytes());
    let address = std::fs::read_to_string(server.folder.join("broker-url")).unwrap();
    let mut stream = TcpStream::connect(address.trim().trim_start_matches("tcp://")).await.unwrap();
    stream.write_all(&[lengths.as_flattened(), header.as_bytes(), &body].concat()).await.unwrap();
    let mut answer = vec![0; stream.read_u32().await.unwrap() as usize];
    stream.read_exact(&mut answer).await.unwrap();
    assert_contains(String::from_utf8_lossy(&answer), &["\"code\":0"]);
}

async fn start(rig: &mut Rig) -> Server {
    let server = Server::dedicated(ServerKind::RocketMq, "").await;
    rig.set(&format!("sources.orders = {{ kind = 'rocketmq', topic = 'orders', name_servers = ['127.0.0.1:{}'] }}", server.port()));
    server
}

#[tokio::test]
#[ignore = "needs a broker; run scripts/test-rocketmq"]
async fn two_gateways_share_a_topic_and_a_kill_or_a_poison_message_loses_and_doubles_nothing() {
    let mut rig = Rig::new(VendorOffers::Key).await;
    let server = start(rig.use_short_timeout()).await;
    publish(&server, 0, "not JSON", "").await;
    let [first, second] = [rig.serve().await, rig.serve().await];
    let mut first = Some(first);

    for (number, id) in ids(200).iter().enumerate() {
        let body = json!({ "body": "x".repeat(1 + number * 40) });
        publish(&server, number, &notification_with(id, body).to_string(), "").await;
        if number == 100 {
            rig.wait_for_calls(50).await;
            first.take().unwrap().kill();
        }
    }

    second.wait_for_count("SENT", 200).await;
    assert_eq!(rig.recipients(), ids(200));
    assert_eq!(rig.wait_for_archived(1).await[0]["reason"], "unparsable");
}

#[tokio::test]
#[ignore = "needs a broker; run scripts/test-rocketmq"]
async fn an_offset_is_committed_only_after_the_ledger_has_the_message() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let server = start(&mut rig).await;
    publish(&server, 0, &notification("a").to_string(), "").await;
    let gateway = rig.serve().await;
    gateway.wait_for("a", "SENT").await;
    let mut ledger = rig.open_ledger().await;
    ledger.refuse_writes().await;
    publish(&server, 0, &notification("b").to_string(), "").await;
    gateway.wait_for_source("paused").await;

    gateway.kill();
    ledger.allow_writes().await;

    let gateway = rig.serve().await;
    gateway.wait_for("b", "SENT").await;
    assert_eq!(history_entries(&gateway.fetch_record("a").await, "delivery").len(), 1);
    server.control("stop").await;
    gateway.wait_for_source("down").await;
    server.control("start").await;
    publish(&server, 0, &notification("c").to_string(), "").await;
    gateway.wait_for("c", "SENT").await;
    assert_eq!(rig.recipients(), ["a", "b", "c"]);
}

#[tokio::test]
#[ignore = "needs a broker; run scripts/test-rocketmq"]
async fn a_signature_is_read_from_the_messages_properties() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let server = start(&mut rig).await;
    rig.set(&format!(
        "tenants.default.signing_secrets = ['{SECRET}']\nsources.orders.require_signature = true"
    ));
    for (id, secret) in [("forged", OTHER_SECRET), ("signed", SECRET)] {
        let body = notification(id).to_string();
        let signature =
            standardwebhooks::Webhook::new(secret).unwrap().sign("m", 1, body.as_bytes()).unwrap();
        publish(&server, 0, &body, &format!("webhook-id\u{1}m\u{2}webhook-timestamp\u{1}1\u{2}webhook-signature\u{1}{signature}\u{2}")).await;
    }

    let gateway = rig.serve().await;

    gateway.wait_for("signed", "SENT").await;
    assert_eq!(rig.wait_for_archived(1).await[0]["reason"], "bad_signature");
    assert_eq!(rig.recipients(), ["signed"]);
}
