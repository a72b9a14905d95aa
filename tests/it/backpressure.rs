//! Past a tenant's limits, new notifications wait outside the ledger, and none is dropped.

use crate::rig::*;

/// A rig with this limit on the default tenant. Its vendor is paused, so that a backlog builds up.
async fn paused_rig_with(limit: &str) -> Rig {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.set(&format!("tenants.default.{limit}")).run("migrate").await.expect_exit(0);
    rig.run("vendor pause acme").await.expect_exit(0);
    rig
}

#[tokio::test]
async fn a_full_backlog_answers_429_except_to_duplicates_and_high_priority_notifications() {
    let rig = paused_rig_with("max_backlog = 2").await;
    let gateway = rig.serve().await;
    let urgent = notification_with("code", json!({ "priority": "high" }));

    assert_eq!(
        gateway
            .submit_batch([
                notification("a"),
                notification("b"),
                notification("c"),
                notification("a"),
                urgent
            ])
            .await,
        [202, 202, 429, 200, 202]
    );
    for (path, body, code) in [
        ("/v1/notifications", notification("c"), 429),
        ("/v1/batches", json!([notification("c")]), 200),
    ] {
        let response = gateway.post(path).json(&body).send().await.unwrap();
        assert_eq!(
            (response.status().as_u16(), response.headers()["retry-after"].as_bytes()),
            (code, &b"1"[..])
        );
        assert_contains(response.text().await.unwrap(), &["`max_backlog`", "not stored"]);
    }

    rig.run("vendor resume acme").await.expect_exit(0);
    gateway.wait_for_count("SENT", 3).await;
    gateway.accept(notification("c")).await;
    gateway.wait_for_count("SENT", 4).await;
    assert_eq!(rig.recipients(), ["a", "b", "c", "code"]);
}

#[tokio::test]
async fn an_intake_rate_is_shared_by_all_gateways_and_applies_to_each_tenant_separately() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.set(
        "tenants.slow = { api_keys = ['s'], intake_rate = '2/h' }\ntenants.free.api_keys = ['f']",
    );
    let gateways = [rig.serve().await, rig.serve().await];
    let submit = async |gateway: usize, key, id| {
        status_and_json(
            gateways[gateway].post("/v1/notifications").bearer_auth(key).json(&notification(id)),
        )
        .await
    };

    assert_eq!([submit(0, "s", "a").await.0, submit(1, "s", "b").await.0], [202, 202]);
    let (status, problem) = submit(0, "s", "c").await;

    assert_eq!((status, submit(0, "f", "c").await.0), (429, 202));
    assert!((1500..=1800).contains(&problem["retry_after"].as_u64().unwrap()), "{problem}");
}

#[tokio::test]
async fn a_file_waits_for_room_and_is_then_accepted_in_full() {
    let rig = paused_rig_with("max_backlog = 10").await;
    rig.write(
        "rows.jsonl",
        ids(35).iter().map(|id| format!("{}\n", notification(id))).collect::<String>(),
    );
    let gateway = rig.serve().await;
    let sending = rig.spawn(&["send", "--file", "rows.jsonl", "--wait"], b"");
    wait_until("the command waits", async || sending.stderr().contains("`max_backlog`")).await;
    assert_eq!(gateway.count("PENDING").await, 10);

    rig.run("vendor resume acme").await.expect_exit(0);

    assert_contains(sending.finish().await.expect_exit(0).stdout, &["35 stored, 0 already stored"]);
    assert_eq!(rig.recipients(), ids(35));
}

#[tokio::test]
#[ignore = "needs RabbitMQ; run scripts/test"]
async fn a_source_pauses_and_drops_nothing() {
    let mut rig = paused_rig_with("max_backlog = 10").await;
    let queue = Queue::new();
    queue.declare(&[]).await;
    queue.publish(ids(60).iter().map(|id| notification(id))).await;
    let gateway = rig.set(&(queue.source_config() + "prefetch = 25")).serve().await;

    assert_contains(gateway.wait_for_source("paused").await["error"].to_string(), &["max_backlog"]);
    assert_eq!(gateway.count("PENDING").await, 10);
    rig.run("vendor resume acme").await.expect_exit(0);

    gateway.wait_for_count("SENT", 60).await;
    gateway.wait_for_source("up").await;
    gateway.stop().await;
    assert_eq!((rig.recipients(), queue.messages_left().await), (ids(60), 0));
    assert_eq!(rig.run_json("archive list").await["items"], json!([]));
}
