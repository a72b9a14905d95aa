//! The transactional outbox: from the application's commit to the vendor, either directly or
//! through the relay and RabbitMQ.

use lapin::types::AMQPValue;

use crate::rig::*;

/// The outbox rows that have not yet been marked as handed over.
const UNMARKED: &str = "didsend_outbox WHERE marked_at IS NULL";

/// An application's database, with the table that `didsend outbox sql` prints.
struct Shop {
    url: String,
    database: Database,
}

impl Shop {
    async fn open(rig: &Rig) -> Self {
        Self::open_at(rig, Server::shared(ServerKind::Postgres).create_database().await).await
    }

    async fn open_at(rig: &Rig, url: String) -> Self {
        let mut database = Database::connect(&url).await;
        database.run(&rig.run("outbox sql").await.expect_exit(0).stdout).await;
        Self { url, database }
    }

    async fn write(&mut self, id: &str) {
        self.database.run(&insert_sql(id, "NULL", &notification(id))).await;
    }

    /// The config of a source that reads the outbox directly.
    fn source_config(&self) -> String {
        format!("sources.orders = {{ kind = 'outbox', url = '{}' }}", self.url)
    }

    /// The config of a relay that publishes the outbox to this queue.
    fn relay_config(&self, queue: &Queue) -> String {
        format!(
            "[relay]\noutbox.url = '{}'\nurl = '{}'\nqueue = '{}'\n",
            self.url, queue.url, queue.name
        )
    }

    /// The config of a RabbitMQ source whose messages may carry only an ID. The source then reads
    /// the payload from the outbox.
    fn id_source_config(&self, queue: &Queue, retries: &str) -> String {
        queue.source_config() + &format!("outbox = {{ url = '{}', retries = {retries} }}", self.url)
    }
}

fn insert_sql(id: &str, tenant: &str, payload: &Value) -> String {
    format!(
        "INSERT INTO didsend_outbox (id, tenant, payload) VALUES ('{id}', {tenant}, '{payload}')"
    )
}

fn start_relay(rig: &Rig) -> Process {
    rig.spawn(&["relay"], b"")
}

async fn wait_for_log(process: &Process, text: &str) {
    wait_until(text, async || process.stderr().contains(text)).await;
}

async fn check_a_late_commit_is_not_skipped(rig: &Rig, shop: &mut Shop, gateway: &Gateway) {
    let mut slow = Database::connect(&shop.url).await;
    let mut failing = Database::connect(&shop.url).await;
    slow.run(&format!("BEGIN; {}", insert_sql("1", "NULL", &notification("1")))).await;
    shop.write("2").await;
    failing.run(&format!("BEGIN; {}; ROLLBACK", insert_sql("3", "NULL", &notification("3")))).await;
    shop.write("4").await;
    gateway.wait_for_count("SENT", 2).await;
    shop.database.wait_for_count(UNMARKED, 0).await;

    slow.run("COMMIT").await;

    gateway.wait_for_count("SENT", 3).await;
    shop.database.wait_for_count(UNMARKED, 0).await;
    assert_eq!(rig.recipients(), ["1", "2", "4"]);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_source_sends_a_row_that_commits_late_and_never_one_that_rolls_back() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let mut shop = Shop::open(&rig).await;
    let gateway = rig.set(&shop.source_config()).serve().await;
    let _other = rig.serve().await;

    check_a_late_commit_is_not_skipped(&rig, &mut shop, &gateway).await;
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn relays_send_a_row_that_commits_late_as_a_signed_payload_or_as_an_id() {
    for carries in ["payload", "id"] {
        let mut rig = Rig::new(VendorOffers::Nothing).await;
        let queue = Queue::new();
        let mut shop = Shop::open(&rig).await;
        rig.set(&shop.id_source_config(&queue, "[]")).set(&shop.relay_config(&queue)).set(
            &format!(
                "relay.carries = '{carries}'\nsources.orders.require_signature = true
             tenants.default.signing_secrets = ['{SECRET}']"
            ),
        );
        let gateway = rig.serve().await;
        gateway.wait_for_source("up").await;
        let _relays = [start_relay(&rig), start_relay(&rig)];

        check_a_late_commit_is_not_skipped(&rig, &mut shop, &gateway).await;
    }
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_row_is_marked_only_after_the_ledger_has_it() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let mut shop = Shop::open(&rig).await;
    let gateway = rig.set(&shop.source_config()).serve().await;
    let mut ledger = rig.open_ledger().await;
    ledger.refuse_writes().await;
    shop.write("n").await;
    gateway.wait_for_source("paused").await;

    gateway.kill();

    assert_eq!(shop.database.count(UNMARKED).await, 1);
    ledger.allow_writes().await;
    rig.serve().await.wait_for("n", "SENT").await;
    assert_eq!((rig.calls_and_deliveries("n"), ledger.count("archive").await), ((1, 1), 0));
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn bad_rows_are_archived_and_marked_and_the_rest_are_sent() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let mut shop = Shop::open(&rig).await;
    let rows = [
        ("junk", "NULL", json!("junk")),
        ("same-junk", "NULL", json!("junk")),
        ("theirs", "'other'", notification("theirs")),
        ("listed", "NULL", notification("named")),
        ("nul", "NULL", notification_with("nul", json!({ "body": "a\0b" }))),
        ("ours", "'default'", notification("ours")),
    ];
    for (id, tenant, payload) in &rows {
        shop.database.run(&insert_sql(id, tenant, payload)).await;
    }

    rig.set(&shop.source_config()).serve().await.wait_for("ours", "SENT").await;

    let archive = rig.wait_for_archived(5).await;
    let mut found: Vec<_> =
        archive.iter().map(|entry| pick(entry, ["event_id", "reason"]).to_string()).collect();
    found.sort();
    assert_eq!(
        found.concat(),
        r#"["junk","unparsable"]["named","invalid_field"]["nul","invalid_field"]["same-junk","unparsable"]["theirs","wrong_tenant"]"#
    );
    shop.database.wait_for_count(UNMARKED, 0).await;
    assert_eq!(rig.recipients(), ["ours"]);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_missing_table_is_named_with_its_fix_and_is_drained_once_it_exists() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let mut shop = Shop::open(&rig).await;
    let gateway =
        rig.set(&shop.source_config()).set("sources.orders.table = 'public.order'").serve().await;
    assert_contains(
        gateway.wait_for_source("down").await["error"].as_str().unwrap(),
        &["didsend outbox sql"],
    );

    shop.database.run(&rig.run("outbox sql --table public.order").await.stdout).await;
    shop.database
        .run(&insert_sql("n", "NULL", &notification("n")).replace("didsend_outbox", "\"order\""))
        .await;

    gateway.wait_for("n", "SENT").await;
    assert_eq!(rig.recipients(), ["n"]);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn an_unroutable_or_refused_publish_is_not_marked_and_is_retried() {
    let mut rig = Rig::on_sqlite(VendorOffers::Nothing).await;
    let queue = Queue::new();
    let mut shop = Shop::open(&rig).await;
    shop.write("a").await;
    shop.write("b").await;
    let relay = start_relay(rig.replace_config(&shop.relay_config(&queue)));
    wait_for_log(&relay, "no queue takes the routing key").await;
    assert_eq!(shop.database.count(UNMARKED).await, 2);

    queue
        .declare(&[
            ("x-max-length", AMQPValue::LongInt(1)),
            ("x-overflow", amqp_string("reject-publish")),
        ])
        .await;

    wait_for_log(&relay, "is the queue full?").await;
    assert_eq!(shop.database.count(UNMARKED).await, 1);
    for id in ["a", "b"] {
        let message = queue.next_message().await;
        assert_eq!(
            (message.data, *message.properties.delivery_mode()),
            (notification(id).to_string().into(), Some(2))
        );
    }
    shop.database.wait_for_count(UNMARKED, 0).await;
    relay.signal("TERM");
    relay.finish().await.expect_exit(0);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn among_rows_for_two_tenants_exactly_the_unroutable_ones_stay_unmarked() {
    let mut rig = Rig::on_sqlite(VendorOffers::Nothing).await;
    let queue = Queue::new();
    let mut shop = Shop::open(&rig).await;
    queue.declare(&[]).await;
    let name = queue.name.as_str().into();
    let exchange = "amq.direct".into();
    queue
        .channel()
        .await
        .queue_bind(
            name,
            exchange,
            queue.name.as_str().into(),
            Default::default(),
            Default::default(),
        )
        .await
        .unwrap();
    shop.database
        .run(&format!(
            "INSERT INTO didsend_outbox (id, payload, tenant)
             SELECT n, n, CASE WHEN n % 3 = 0 THEN 'unbound' ELSE '{}' END FROM generate_series(1, 1800) AS n",
            queue.name
        ))
        .await;

    let _relay = start_relay(
        rig.replace_config(&shop.relay_config(&queue))
            .unset("relay.queue")
            .set("relay.exchange = 'amq.direct'"),
    );

    shop.database.wait_for_count(&format!("{UNMARKED} AND tenant <> 'unbound'"), 0).await;
    assert_eq!((shop.database.count(UNMARKED).await, queue.messages_left().await), (600, 1200));
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_publish_that_is_never_confirmed_is_retried_after_a_kill_and_sent_once() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let queue = Queue::new();
    let mut shop = Shop::open(&rig).await;
    let proxy = Proxy::in_front_of(&queue.url).await;
    let gateway = rig.set(&queue.source_config()).set(&shop.relay_config(&queue)).serve().await;
    let doomed = start_relay(rig.set(&format!("relay.url = '{}'", proxy.url)));
    wait_for_log(&doomed, "connected").await;
    proxy.set(Flow::Muted);
    shop.write("n").await;
    shop.database.wait_for_count(&format!("{UNMARKED} AND attempts = 1"), 1).await;

    drop(doomed);
    let _relay = start_relay(rig.set(&shop.relay_config(&queue)));

    gateway.wait_for("n", "SENT").await;
    shop.database.wait_for_count(UNMARKED, 0).await;
    assert_eq!(rig.recipients(), ["n"]);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn marked_rows_can_be_rewound_without_a_second_send_until_they_are_pruned() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let mut shop = Shop::open(&rig).await;
    shop.write("old").await;
    shop.write("new").await;
    let gateway = rig.set(&shop.source_config()).serve().await;
    gateway.wait_for_count("SENT", 2).await;
    gateway.stop().await;
    shop.database
        .run("UPDATE didsend_outbox SET marked_at = now() - interval '8 days' WHERE id = 'old'")
        .await;

    assert_eq!(rig.run_json("outbox rewind --since 1h").await["rewound"], 1);

    let gateway = rig.serve().await;
    gateway
        .wait_for_record("new", "comes again", |record| {
            history_entries(record, "delivery").len() == 2
        })
        .await;
    shop.database.wait_for_count("didsend_outbox", 1).await;
    shop.database.wait_for_count(UNMARKED, 0).await;
    assert_eq!(rig.run_json("outbox rewind --id old").await["rewound"], 0);
    assert_eq!(rig.run_json("outbox rewind --id new").await["rewound"], 1);
    assert_eq!(rig.recipients(), ["new", "old"]);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn an_id_whose_row_commits_late_is_sent_and_holds_up_no_other() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let queue = Queue::new();
    let mut shop = Shop::open(&rig).await;
    let gateway =
        rig.set(&shop.id_source_config(&queue, &format!("{:?}", ["500ms"; 200]))).serve().await;
    gateway.wait_for_source("up").await;

    queue.publish([json!({ "id": "late" }), notification("whole")]).await;

    gateway.wait_for("whole", "SENT").await;
    assert_eq!(status_and_json(gateway.get("/v1/notifications/late")).await.0, 404);
    shop.write("late").await;
    gateway.wait_for("late", "SENT").await;
    assert_eq!(rig.recipients(), ["late", "whole"]);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn an_id_with_no_row_or_with_another_tenants_row_is_archived_and_stores_no_notification() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let queue = Queue::new();
    let mut shop = Shop::open(&rig).await;
    shop.database.run(&insert_sql("theirs", "'other'", &notification("theirs"))).await;
    shop.database
        .run(&insert_sql("both", "'other'", &notification_with("both", json!({ "to": "wrong" }))))
        .await;
    shop.database.run(&insert_sql("both", "'default'", &notification("both"))).await;
    let gateway = rig.set(&shop.id_source_config(&queue, "['50ms', '50ms']")).serve().await;
    gateway.wait_for_source("up").await;
    gateway.accept(notification("pruned")).await;

    queue.publish(["theirs", "none", "both", "pruned"].map(|id| json!({ "id": id }))).await;

    let archive = rig.wait_for_archived(2).await;
    gateway.wait_for_count("SENT", 2).await;
    gateway.stop().await;
    assert_eq!(
        archive
            .iter()
            .map(|entry| pick(entry, ["event_id", "reason", "claimed_tenant"]))
            .collect::<Vec<_>>(),
        [json!(["theirs", "wrong_tenant", "other"]), json!(["none", "unknown_event", null])]
    );
    assert_eq!(
        (rig.open_ledger().await.count("notifications").await, queue.messages_left().await),
        (2, 0)
    );
    assert_eq!(rig.recipients(), ["both", "pruned"]);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn while_the_outbox_is_unavailable_an_id_waits_and_is_not_archived() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let queue = Queue::new();
    let mut shop = Shop::open(&rig).await;
    shop.write("n").await;
    shop.database.run("ALTER TABLE didsend_outbox RENAME TO away").await;
    let gateway = rig.set(&shop.id_source_config(&queue, "[]")).serve().await;
    gateway.wait_for_source("up").await;
    queue.publish([json!({ "id": "n" })]).await;
    gateway.wait_for_source("paused").await;

    shop.database.run("ALTER TABLE away RENAME TO didsend_outbox").await;

    gateway.wait_for("n", "SENT").await;
    assert_eq!(
        (rig.recipients(), rig.open_ledger().await.count("archive").await),
        (vec!["n".into()], 0)
    );
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn sources_that_share_a_table_each_take_their_own_tenants_rows() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let mut shop = Shop::open(&rig).await;
    for (id, tenant) in [("a", "'a'"), ("b", "'b'"), ("anyones", "NULL")] {
        shop.database.run(&insert_sql(id, tenant, &notification(id))).await;
    }
    for tenant in ["a", "b"] {
        rig.set(&shop.source_config().replace("orders", tenant));
        rig.set(&format!("tenants.{tenant} = {{}}\nsources.{tenant}.tenant = '{tenant}'"));
    }

    let _gateway = rig.serve().await;

    shop.database.wait_for_count(UNMARKED, 0).await;
    let archive = rig.wait_for_archived(1).await;
    assert_eq!(
        (archive.len(), pick(&archive[0], ["outbox_id", "reason"])),
        (1, json!(["anyones", "wrong_tenant"]))
    );
    assert_eq!(rig.open_ledger().await.count("notifications WHERE tenant = id").await, 2);
    rig.wait_for_calls(2).await;
    assert_eq!(rig.recipients(), ["a", "b"]);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn rows_too_large_in_total_for_one_batch_are_all_sent() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let queue = Queue::new();
    let mut shop = Shop::open(&rig).await;
    for id in ids(6) {
        let large = notification(&id).to_string() + &" ".repeat(4 << 20);
        shop.database
            .run(&format!("INSERT INTO didsend_outbox (id, payload) VALUES ('{id}', '{large}')"))
            .await;
    }
    queue.declare(&[]).await;
    let _relay = start_relay(
        rig.set(&shop.id_source_config(&queue, "[]"))
            .set(&shop.relay_config(&queue))
            .set("relay.carries = 'id'"),
    );
    shop.database.wait_for_count(UNMARKED, 0).await;

    rig.serve().await.wait_for_count("SENT", 6).await;

    assert_eq!(rig.recipients(), ids(6));
    let mut ledger = rig.open_ledger().await;
    assert_eq!(ledger.select_texts("SELECT id FROM notifications ORDER BY seq").await, ids(6));
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn sources_lease_no_more_bytes_than_their_shared_budget_and_each_gets_a_row() {
    const LEASED: &str = "didsend_outbox WHERE attempts > 0";
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let ids = ids(20);
    let mut shops = Vec::new();
    for number in 0..5 {
        let shop = Shop::open(&rig).await;
        rig.set(&shop.source_config().replace("orders", &format!("shop{number}")));
        shops.push(shop);
    }
    let gateway = rig.serve().await;
    let mut ledger = rig.open_ledger().await;
    ledger.refuse_writes().await;

    // Each row is just under 2 MiB, so four fill a batch and twelve fill the budget.
    let mut leased = Vec::new();
    for (shop, ids) in shops.iter_mut().zip(ids.chunks(4)) {
        let row = |id: &String| format!("('{id}', '{}' || repeat(' ', 2097000))", notification(id));
        let rows: Vec<_> = ids.iter().map(row).collect();
        let insert = format!("INSERT INTO didsend_outbox (id, payload) VALUES {}", rows.join(", "));
        shop.database.run(&insert).await;
        wait_until("a row is leased", async || shop.database.count(LEASED).await > 0).await;
        leased.push(shop.database.count(LEASED).await);
    }

    // Two of the sources may each take one row beyond the budget.
    assert!(leased.iter().sum::<usize>() <= 12 + 2, "{leased:?}");
    ledger.allow_writes().await;
    gateway.wait_for_count("SENT", ids.len()).await;
    assert_eq!(rig.recipients(), ids);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_row_that_is_too_large_for_the_broker_is_archived_and_blocks_no_other() {
    let broker = Server::dedicated(ServerKind::RabbitMq, "max_message_size = 10000\n").await;
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let queue = Queue::on(&broker);
    let mut shop = Shop::open(&rig).await;
    shop.write("a").await;
    let large = notification_with("large", json!({ "body": "x".repeat(20_000) }));
    shop.database.run(&insert_sql("large", "NULL", &large)).await;
    shop.write("z").await;
    let gateway = rig.set(&queue.source_config()).set(&shop.relay_config(&queue)).serve().await;
    gateway.wait_for_source("up").await;

    let _relay = start_relay(&rig);

    assert_eq!(
        pick(&rig.wait_for_archived(1).await[0], ["event_id", "reason"]),
        json!(["large", "too_large"])
    );
    gateway.wait_for_count("SENT", 2).await;
    assert_eq!(rig.recipients(), ["a", "z"]);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn text_in_another_encoding_is_converted_or_else_archived_alone() {
    for (encoding, sent) in [("LATIN1", vec!["café", "plain"]), ("SQL_ASCII", vec!["plain"])] {
        let mut rig = Rig::new(VendorOffers::Nothing).await;
        let server = Server::shared(ServerKind::Postgres).url();
        let name = unique("shop");
        let create = format!("CREATE DATABASE {name} ENCODING '{encoding}' TEMPLATE template0");
        Database::connect(&format!("{server}/postgres")).await.run(&create).await;
        let mut shop = Shop::open_at(&rig, format!("{server}/{name}")).await;
        let latin = r"convert_from('\xe9', getdatabaseencoding())";
        let payload = format!(r#"'{{"id": "1", "body": "b", "to": "caf' || {latin} || '"}}'"#);
        shop.database
            .run(&format!("INSERT INTO didsend_outbox (id, payload) VALUES ('1', {payload})"))
            .await;
        shop.write("plain").await;

        rig.set(&shop.source_config()).serve().await.wait_for_count("SENT", sent.len()).await;

        assert_eq!(rig.wait_for_archived(2 - sent.len()).await.len(), 2 - sent.len());
        assert_eq!(rig.recipients(), sent);
    }
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_sensitive_payload_leaves_the_outbox_however_it_is_carried_and_is_not_rewound() {
    for carrier in ["source", "payload", "id"] {
        let mut rig = Rig::new(VendorOffers::Nothing).await;
        let mut shop = Shop::open(&rig).await;
        let queue = Queue::new();
        rig.set("default_route = 'acme'\nroutes.codes = { vendors = ['acme'], sensitive = true }");
        let _relay = if carrier == "source" {
            rig.set(&shop.source_config());
            None
        } else {
            rig.set(&shop.id_source_config(&queue, "[]"));
            Some(start_relay(
                rig.set(&format!("{}carries = '{carrier}'", shop.relay_config(&queue))),
            ))
        };
        let gateway = rig.add_operators().serve().await;
        let code = notification_with("code", json!({ "route": "codes", "body": "908172" }));
        shop.database.run(&insert_sql("code", "NULL", &code)).await;
        shop.write("receipt").await;

        gateway.wait_for_count("SENT", 2).await;

        shop.database.wait_for_count("didsend_outbox WHERE payload LIKE '%908172%'", 0).await;
        shop.database.wait_for_count(UNMARKED, 0).await;
        assert!(rig.mock.received().iter().any(|call| call.body.contains("908172")), "{carrier}");
        assert_eq!(gateway.run_json_as("ada", "outbox rewind --since 1h").await["rewound"], 1);
    }
}
