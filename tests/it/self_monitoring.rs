//! didsend alerts when it cannot use its own ledger, or cannot reach a subscriber.

use reqwest::redirect::Policy;

use crate::rig::*;

const FIRING: &str = "didsend ledger_down firing";
const RESOLVED: &str = "didsend ledger_down resolved";

async fn attach_webhook(rig: &mut Rig) -> AlertWebhook {
    let webhook = AlertWebhook::attach(rig).await;
    rig.set("alerts = { failing_after = '500ms', unknown_older_than = '1h' }");
    webhook
}

async fn subscribe(rig: &mut Rig, name: &str) -> Endpoint {
    let endpoint = Endpoint::start().await;
    rig.set(&format!(
        "subscribers.{name} = {{ kind = 'webhook', url = '{}', signing_secrets = ['{SECRET}'] }}",
        endpoint.url
    ));
    endpoint
}

async fn scrape(gateway: &Gateway) -> String {
    let response = gateway.get("/metrics").send().await.unwrap();
    assert_eq!(response.status(), 200);
    response.text().await.unwrap()
}

fn ledger_down_metric(value: u8) -> String {
    format!("didsend_alert_firing{{alert=\"ledger_down\"}} {value}\n")
}

#[track_caller]
fn assert_no_metric_comes_from_the_ledger(metrics: &str) {
    assert_contains(
        metrics,
        &[&ledger_down_metric(1), "didsend_accepted_total ", "\ndidsend_ledger_readable 0\n"],
    );
    let from_the_ledger = ["didsend_notifications{", "didsend_unknown", "didsend_breaker_open"];
    for line in metrics.lines() {
        assert!(!from_the_ledger.iter().any(|name| line.starts_with(name)), "{line}");
        assert!(!line.contains("alert=") || line.contains("ledger_down"), "{line}");
    }
}

#[tokio::test]
async fn a_full_disk_alerts_once_and_resolves_when_there_is_room() {
    let mut rig = Rig::on_sqlite(VendorOffers::Nothing).await;
    let webhook = attach_webhook(&mut rig).await;
    rig.run("migrate").await.expect_exit(0);
    rig.ulimit = Some("-f 4096");
    let gateway = rig.serve().await;
    let mut accepted = Vec::new();
    for id in ids(10_000) {
        if gateway.submit(notification(&id)).await.0 != 202 {
            break;
        }
        accepted.push(id);
    }

    assert_eq!(webhook.wait_for_summaries(1).await, [FIRING]);

    assert_contains(scrape(&gateway).await, &[&ledger_down_metric(1), "didsend_notifications{"]);
    // The limit applies to each file's size, so emptying SQLite's write-ahead log makes room.
    let mut ledger = rig.open_ledger().await;
    wait_until("there is room", async || {
        ledger.run("PRAGMA wal_checkpoint(TRUNCATE)").await;
        gateway.get("/readyz").send().await.unwrap().status() == 200
    })
    .await;
    gateway.wait_for_count("SENT", accepted.len()).await;
    assert_eq!(webhook.wait_for_summaries(2).await, [FIRING, RESOLVED]);
    assert_eq!(rig.recipients(), accepted);
}

#[tokio::test]
async fn each_idle_gateway_alerts_once_for_a_read_only_ledger() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let webhook = attach_webhook(&mut rig).await;
    let gateways = [rig.serve().await, rig.serve().await];
    assert_contains(scrape(&gateways[0]).await, &["didsend_notifications{"]);
    let mut ledger = rig.open_ledger().await;

    ledger.refuse_writes().await;

    let fired = webhook.wait_for_posts(2).await;
    assert_contains(fired[0]["text"].as_str().unwrap(), &["read-only", "ledger-down.md"]);
    for gateway in &gateways {
        assert_contains(scrape(gateway).await, &[&ledger_down_metric(1)]);
    }
    ledger.allow_writes().await;
    webhook.wait_for_posts(4).await;
    for gateway in gateways {
        assert_contains(
            scrape(&gateway).await,
            &[&ledger_down_metric(0), "\ndidsend_ledger_readable 1\n"],
        );
        assert_eq!(gateway.logged("unable to write its ledger").len(), 1);
        assert_eq!(gateway.logged("ledger_down is resolved").len(), 1);
        gateway.stop().await;
    }
    assert_eq!(webhook.wait_for_summaries(4).await, [FIRING, FIRING, RESOLVED, RESOLVED]);
}

#[tokio::test]
async fn a_locked_ledger_alerts_and_posts_that_were_refused_arrive_in_order() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let webhook = attach_webhook(&mut rig).await;
    webhook.endpoint.respond_with(|_| (502, ""));
    let gateway = rig.serve().await;
    let mut ledger = rig.open_ledger().await;

    ledger.run(ledger.sqlite_or_postgres("BEGIN IMMEDIATE", "BEGIN; LOCK TABLE ledger")).await;

    wait_for_some("a post is refused", async || webhook.endpoint.posts().pop()).await;
    assert_contains(scrape(&gateway).await, &[&ledger_down_metric(1)]);
    ledger.run("ROLLBACK").await;
    wait_for_some("the alert resolves", async || gateway.logged("ledger_down is resolved").pop())
        .await;
    webhook.endpoint.respond_with(|_| (200, ""));
    assert_eq!(webhook.wait_for_summaries(2).await, [FIRING, RESOLVED]);
    let posts = webhook.wait_for_posts(2).await;
    assert_eq!(posts[0]["since"], posts[1]["since"]);
}

#[tokio::test]
async fn failing_writes_alert_even_though_the_health_checks_own_write_succeeds() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let webhook = attach_webhook(&mut rig).await;
    rig.mock.script("n", [Act::deliver().over(Wire::Held)]);
    let gateway = rig.serve().await;
    gateway.accept(notification("n")).await;
    rig.wait_for_calls(1).await;
    let mut ledger = rig.open_ledger().await;
    ledger.refuse_writes().await;
    ledger
        .run(ledger.sqlite_or_postgres("DROP TRIGGER no_probe", "DROP TRIGGER no_probe ON ledger"))
        .await;

    rig.mock.release();

    assert_eq!(webhook.wait_for_summaries(1).await, [FIRING]);
    let probes = "SELECT CAST(probes AS TEXT) FROM ledger";
    let enough = ledger.select_texts(probes).await[0].parse::<u32>().unwrap() + 12;
    ledger.wait_for_count(&format!("ledger WHERE probes >= {enough}"), 1).await;
    assert_eq!(webhook.wait_for_summaries(1).await, [FIRING]);
    ledger.allow_writes().await;
    gateway.wait_for("n", "SENT").await;
    assert_eq!(webhook.wait_for_summaries(2).await, [FIRING, RESOLVED]);
    assert_eq!(rig.calls_and_deliveries("n"), (1, 1));
}

#[tokio::test]
async fn the_console_shows_a_ledger_that_can_be_read_but_not_written() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let webhook = attach_webhook(&mut rig).await;
    let gateway = rig.add_operators().serve().await;

    rig.open_ledger().await.refuse_writes().await;

    webhook.wait_for_posts(1).await;
    assert_contains(console_overview(&gateway).await, &["1 alert is firing", "ledger_down"]);
}

async fn console_overview(gateway: &Gateway) -> String {
    let client = reqwest::Client::builder().no_proxy().redirect(Policy::none()).build().unwrap();
    let sign_in = client.post(format!("{}/console/sign-in", gateway.url)).body("token=vic");
    let signed_in = sign_in.send().await.unwrap();
    let cookie = signed_in.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap();
    gateway.get("/console").header("cookie", cookie).send().await.unwrap().text().await.unwrap()
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_postgres_that_hangs_alerts_and_the_metrics_show_no_false_zero() {
    let mut rig = Rig::on_postgres(VendorOffers::Nothing).await;
    let webhook = attach_webhook(&mut rig).await;
    let proxy = Proxy::in_front_of(&rig.ledger_url()).await;
    let gateway = rig.set(&format!("database = '{}'", proxy.url)).serve().await;
    gateway.accept(notification("n")).await;
    gateway.wait_for("n", "SENT").await;

    proxy.set(Flow::Stalled);

    assert_eq!(webhook.wait_for_summaries(1).await, [FIRING]);
    assert_no_metric_comes_from_the_ledger(&scrape(&gateway).await);
    proxy.set(Flow::Open);
    assert_eq!(webhook.wait_for_summaries(2).await, [FIRING, RESOLVED]);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_postgres_that_is_stopped_alerts_until_it_is_back() {
    let server = Server::dedicated(ServerKind::Postgres, "").await;
    let mut rig = Rig::on_server(&server, VendorOffers::Nothing).await;
    let webhook = attach_webhook(&mut rig).await;
    let gateway = rig.serve().await;

    server.control("stop").await;

    assert_eq!(webhook.wait_for_summaries(1).await, [FIRING]);
    assert_no_metric_comes_from_the_ledger(&scrape(&gateway).await);
    server.control("start").await;
    assert_eq!(webhook.wait_for_summaries(2).await, [FIRING, RESOLVED]);
}

#[tokio::test]
async fn a_failing_subscriber_alerts_once_across_a_restart_until_it_catches_up() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let webhook = attach_webhook(&mut rig).await;
    let crm = subscribe(&mut rig, "crm").await;
    let _healthy = subscribe(&mut rig, "other").await;
    crm.respond_with(|_| (503, ""));
    let gateway = rig.set("alerts.failing_after = '3s'").add_operators().serve().await;

    gateway.accept(notification("n")).await;

    assert_eq!(webhook.wait_for_summaries(1).await, ["crm subscriber_failing firing"]);
    let series = |name| format!("{{subscriber=\"{name}\",alert=\"subscriber_failing\"}}");
    assert_contains(scrape(&gateway).await, &[&(series("crm") + " 1"), &(series("other") + " 0")]);
    assert_contains(
        console_overview(&gateway).await,
        &["subscriber_failing", "crm: 1 event is waiting"],
    );
    gateway.stop().await;
    assert_contains(
        rig.run("check --all").await.expect_exit(2).stdout,
        &["crm: ", "subscriber-failing.md"],
    );
    let _gateway = rig.serve().await;
    crm.respond_with(|_| (200, ""));
    assert_eq!(
        webhook.wait_for_summaries(2).await,
        ["crm subscriber_failing firing", "crm subscriber_failing resolved"]
    );
    assert_eq!(crm.wait_for_accepted(1).await[0]["data"]["id"], "n");
}

#[tokio::test]
async fn a_subscriber_whose_broker_cannot_be_reached_alerts_until_it_leaves_the_config() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let (_socket, dead) = dead_address();
    let webhook = attach_webhook(&mut rig).await;
    rig.set(&format!(
        "subscribers.bus = {{ kind = 'amqp', url = 'amqp://{dead}/%2f', exchange = 'events' }}"
    ));
    let gateway = rig.serve().await;

    gateway.accept(notification("n")).await;

    assert_eq!(webhook.wait_for_summaries(1).await, ["bus subscriber_failing firing"]);
    gateway.stop().await;
    let _gateway = rig.unset("subscribers").serve().await;
    assert_eq!(webhook.wait_for_summaries(2).await[1], "bus subscriber_failing resolved");
}

#[tokio::test]
async fn events_that_cannot_be_read_hold_up_no_other_and_the_alert_names_them() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let webhook = attach_webhook(&mut rig).await;
    let crm = subscribe(&mut rig, "crm").await;
    rig.run("migrate").await.expect_exit(0);
    let mut ledger = rig.open_ledger().await;
    let not_text = ledger.sqlite_or_postgres("CAST(x'ff' AS TEXT)", "''");
    // Insert more unreadable events than the gateway takes in one batch.
    for body in [not_text, "'{\"cut'", "'[1]'", "'{}'"].repeat(20) {
        let columns = "events (subscriber, due_at, attempts, body)";
        ledger.run(&format!("INSERT INTO {columns} VALUES ('crm', 0, 0, {body})")).await;
    }
    let gateway = rig.serve().await;

    gateway.accept(notification("n")).await;

    assert_eq!(crm.wait_for_accepted(1).await[0]["data"]["id"], "n");
    assert_contains(
        webhook.wait_for_posts(1).await[0]["text"].as_str().unwrap(),
        &["event 1 cannot be read"],
    );
    ledger.wait_for_count("events", 80).await;
    assert_eq!(crm.posts().len(), 1);
    ledger.run("DELETE FROM events").await;
    assert_eq!(webhook.wait_for_summaries(2).await[1], "crm subscriber_failing resolved");
}

#[tokio::test]
async fn an_alert_that_cannot_be_checked_stays_firing_and_stops_no_other() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let webhook = AlertWebhook::attach(&mut rig).await;
    rig.add_vendor("other", "MOCK").set("default_route = 'acme'");
    let gateway = rig.serve_with_unknown([lose_reply(), lose_reply()]).await;
    webhook.wait_for_posts(1).await;
    let mut ledger = rig.open_ledger().await;

    // Break the alert's query. It reads the oldest notification's ID, and an empty ID is invalid.
    ledger.update_notifications("id = '' WHERE id = 'n'").await;
    wait_for_some("its query fails", async || gateway.logged("cannot be checked").pop()).await;
    assert_contains(
        rig.run("check").await.expect_exit(3).stdout,
        &["acme: aged_unknown could not be"],
    );
    gateway.accept(json!({ "id": "m", "to": TO, "body": "Hello", "route": "other" })).await;

    let both = ["acme aged_unknown firing", "other aged_unknown firing"];
    assert_eq!(webhook.wait_for_summaries(2).await, both);
    assert_contains(
        rig.run("check").await.expect_exit(2).stdout,
        &["other: 1 notification has been"],
    );
    let metrics = scrape(&gateway).await;
    assert_contains(
        &metrics,
        &["oldest_age_seconds{vendor=\"other\"}", "\ndidsend_ledger_readable 0\n"],
    );
    assert!(!metrics.contains("oldest_age_seconds{vendor=\"acme\"}"), "{metrics}");
    gateway.stop().await;
    assert_eq!(webhook.wait_for_summaries(2).await, both);
}
