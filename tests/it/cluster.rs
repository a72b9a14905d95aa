//! Several gateways that share one PostgreSQL ledger.

use futures_util::future::join_all;

use crate::rig::*;

async fn two_gateways(rig: &Rig) -> [Gateway; 2] {
    tokio::join!(rig.serve(), rig.serve()).into()
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn gateways_that_start_at_once_on_an_empty_database_share_the_work() {
    let mut rig = Rig::on_postgres(VendorOffers::Nothing).await;
    for id in ids(4) {
        rig.mock.script(&id, [Act::deliver().over(Wire::Held)]);
    }
    rig.set("vendors.acme.concurrency = 1");
    let gateways = join_all((0..4).map(|_| rig.serve())).await;

    gateways[0].submit_batch(ids(200).iter().map(|id| notification(id))).await;

    // Each gateway has one slot, so four calls in flight show that all four gateways are working.
    rig.wait_for_calls(4).await;
    rig.mock.release();
    gateways[3].wait_for_count("SENT", 200).await;
    assert_eq!(rig.recipients(), ids(200));
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn two_gateways_racing_on_one_id_make_one_row_and_one_send() {
    let rig = Rig::on_postgres(VendorOffers::Nothing).await;
    let gateways = two_gateways(&rig).await;

    for id in ids(50) {
        let answers =
            join_all((0..4).map(|turn| gateways[turn % 2].submit(notification(&id)))).await;

        let mut statuses: Vec<_> = answers.iter().map(|(status, _)| *status).collect();
        statuses.sort_unstable();
        assert_eq!(statuses, [200, 200, 200, 202]);
    }

    gateways[0].wait_for_count("SENT", 50).await;
    assert_eq!(rig.recipients(), ids(50));
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn overlapping_batches_in_opposite_order_never_deadlock() {
    let rig = Rig::on_postgres(VendorOffers::Nothing).await;
    let [one, other] = two_gateways(&rig).await;
    let all = ids(1200);

    for (round, ids) in all.chunks(200).enumerate() {
        let notifications = ids.iter().map(|id| {
            if round % 2 == 0 {
                notification(id)
            } else {
                notification_with(id, json!({ "order": { "id": id }, "effect": "sms" }))
            }
        });
        let (forward, backward) = tokio::join!(
            one.submit_batch(notifications.clone()),
            other.submit_batch(notifications.rev())
        );

        let mut pairs = forward.into_iter().zip(backward.into_iter().rev());
        assert!(pairs.all(|pair| pair == (202, 200) || pair == (200, 202)));
    }

    one.wait_for_count("SENT", all.len()).await;
    assert_eq!(rig.recipients(), all);
    tokio::join!(one.stop(), other.stop());
    let mut ledger = rig.open_ledger().await;
    // PostgreSQL updates its statistics when a connection ends, so wait for that.
    ledger
        .wait_for_count(
            "pg_stat_activity WHERE datname = current_database() AND application_name = 'didsend'",
            0,
        )
        .await;
    assert_eq!(
        ledger.count("pg_stat_database WHERE datname = current_database() AND deadlocks > 0").await,
        0
    );
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_gateway_frozen_mid_call_past_its_lease_sends_once_and_undoes_nothing() {
    let mut rig = Rig::on_postgres(VendorOffers::Lookup).await;
    rig.mock.script("n", [Act::deliver().over(Wire::Held)]);
    let frozen = rig.set("vendors.acme.timeout = '3s'").serve().await;
    frozen.accept(notification("n")).await;
    rig.wait_for_calls(1).await;
    frozen.process.signal("STOP");
    let other = rig.serve().await;
    other.wait_for("n", "found_by_lookup").await;

    rig.mock.release();
    frozen.process.signal("CONT");

    let record = other
        .wait_for_record("n", "has the late reply", |record| {
            !history_entries(record, "call_ended").is_empty()
        })
        .await;
    assert_eq!(state_history(&record), ["PENDING", "SENDING", "UNKNOWN", "SENT"]);
    assert_eq!(pick(&record, ["vendor_message_id", "contradiction"]), json!(["msg-1", null]));
    assert_eq!(rig.calls_and_deliveries("n"), (1, 1));
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_gateway_frozen_inside_a_transaction_does_not_keep_its_locks() {
    let rig = Rig::on_postgres(VendorOffers::Nothing).await;
    let [frozen, other] = two_gateways(&rig).await;
    let mut ledger = rig.open_ledger().await;
    // The trigger stops the gateway's write after it has taken the notification's key.
    let stop_writes = "CREATE FUNCTION wait() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NEW; END $$;
        CREATE TRIGGER wait BEFORE INSERT ON contents FOR EACH ROW EXECUTE FUNCTION wait()";
    ledger.run(stop_writes).await;
    ledger.run("BEGIN; SELECT pg_advisory_xact_lock(1)").await;
    let unanswered = tokio::spawn(frozen.post("/v1/notifications").json(&notification("n")).send());
    ledger
        .wait_for_count(
            "pg_locks JOIN pg_database AS d ON d.oid = database
        WHERE NOT granted AND locktype = 'advisory' AND datname = current_database()",
            1,
        )
        .await;
    frozen.process.signal("STOP");
    ledger.run("COMMIT").await;

    other.accept(notification("n")).await;

    other.wait_for("n", "SENT").await;
    frozen.process.signal("CONT");
    assert_eq!(unanswered.await.unwrap().unwrap().status(), 503);
    assert_eq!(frozen.submit(notification("n")).await.0, 200);
    assert_eq!(rig.calls_and_deliveries("n"), (1, 1));
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn intake_goes_on_while_another_gateway_has_locked_a_vendors_rate_limit() {
    let mut rig = Rig::on_postgres(VendorOffers::Nothing).await;
    let gateway = rig.set("vendors.acme.rate = '1000/s'").serve().await;
    gateway.accept(notification("first")).await;
    gateway.wait_for("first", "SENT").await;
    let mut other_gateway = rig.open_ledger().await;
    let mut observer = rig.open_ledger().await;
    other_gateway.run("BEGIN; SELECT FROM gates WHERE kind = 'vendor' FOR UPDATE").await;
    gateway.accept(notification("second")).await;
    let waiting = "SELECT CAST(xact_start AS TEXT) FROM pg_stat_activity
                   WHERE datname = current_database() AND wait_event_type = 'Lock'";
    let claim =
        wait_for_some("the claim waits", async || observer.select_texts(waiting).await.pop()).await;

    gateway.accept(notification("third")).await;
    gateway.fetch("/readyz").await;

    assert_eq!(observer.select_texts(waiting).await, [claim], "intake waited for the claim");
    other_gateway.run("COMMIT").await;
    gateway.wait_for_count("SENT", 3).await;
    assert_eq!(rig.recipients(), ["first", "second", "third"]);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_change_that_waits_while_its_notification_moves_to_the_other_table_still_applies() {
    let rig = Rig::on_postgres(VendorOffers::Nothing).await;
    rig.run("send --id n --to n --body b").await.expect_exit(0);
    let mut other_gateway = rig.open_ledger().await;
    other_gateway
        .run("INSERT INTO finished_notifications SELECT * FROM open_notifications; DELETE FROM open_notifications")
        .await;
    other_gateway
        .run("BEGIN; INSERT INTO open_notifications SELECT * FROM finished_notifications; DELETE FROM finished_notifications")
        .await;
    let cancel = rig.spawn(&["cancel", "n"], b"");
    let waiting =
        "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
    rig.open_ledger().await.wait_for_count(waiting, 1).await;

    other_gateway.run("COMMIT").await;

    cancel.finish().await.expect_exit(0);
    assert_eq!(rig.run_json("show n").await["state"], "SKIPPED");
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn one_gateway_alerts_for_all_and_another_takes_over_when_it_freezes() {
    let mut rig = Rig::on_postgres(VendorOffers::Nothing).await;
    let webhook = AlertWebhook::attach(&mut rig).await;
    let gateways =
        [rig.serve_with_unknown([lose_reply()]).await, rig.serve().await, rig.serve().await];
    webhook.wait_for_posts(1).await;
    rig.open_ledger().await.wait_for_count("alert_posts", 0).await;
    let alerting: Vec<_> =
        gateways.iter().filter(|gateway| !gateway.logged("been UNKNOWN").is_empty()).collect();
    assert_eq!(alerting.len(), 1);

    alerting[0].process.signal("STOP");
    rig.run("resolve n --as sent --note seen").await.expect_exit(0);

    assert_eq!(
        webhook.wait_for_summaries(2).await,
        ["acme aged_unknown firing", "acme aged_unknown resolved"]
    );
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn tls_is_used_only_with_a_trusted_server_and_no_error_shows_the_password() {
    let mut rig = Rig::on_postgres(VendorOffers::Nothing).await;
    let server = Server::shared(ServerKind::Postgres);
    let mut ledger = rig.open_ledger().await;
    let url = rig.ledger_url().replace(&server.url(), &server.tls_url()).replace('@', ":s3cret@");
    let refusal = rig
        .set(&format!("database = '{url}?sslmode=verify-full'"))
        .run("serve")
        .await
        .expect_exit(1);
    assert!(
        refusal.stderr.contains("certificate") && !refusal.stderr.contains("s3cret"),
        "{refusal:?}"
    );

    let authority = server.folder.join("ca.pem");
    rig.set(&format!("database = '{url}?sslmode=verify-full&sslrootcert={}'", authority.display()));
    let gateway = rig.serve().await;

    gateway.accept(notification("n")).await;
    gateway.wait_for("n", "SENT").await;
    let our_connections = "pg_stat_ssl JOIN pg_stat_activity USING (pid)
                WHERE datname = current_database() AND application_name = 'didsend'";
    assert_eq!(
        ledger.select_texts(&format!("SELECT DISTINCT ssl::text FROM {our_connections}")).await,
        ["true"]
    );
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn the_ledger_uses_its_own_schema_or_the_schema_that_the_url_names() {
    let mut rig = Rig::on_postgres(VendorOffers::Nothing).await;
    let url = rig.ledger_url();
    let mut application = Database::connect(&rig.ledger_url()).await;
    application
        .run("CREATE TABLE orders (); CREATE TABLE _sqlx_migrations (); CREATE SCHEMA staging")
        .await;

    rig.run("send --id one --to a --body b").await.expect_exit(0);
    rig.set(&format!("database = '{url}?options=-csearch_path%3Dstaging'"));
    rig.run("send --id other --to a --body b").await.expect_exit(0);

    assert_eq!(application.select_texts("SELECT id FROM didsend.notifications").await, ["one"]);
    assert_eq!(application.select_texts("SELECT id FROM staging.notifications").await, ["other"]);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn commits_are_durable_even_where_the_servers_default_is_not() {
    let rig = Rig::on_postgres(VendorOffers::Nothing).await;
    rig.run("migrate").await.expect_exit(0);
    let url = rig.ledger_url();
    let mut ledger = rig.open_ledger().await;
    let name = url.rsplit('/').next().unwrap();
    ledger.run(&format!("ALTER DATABASE {name} SET synchronous_commit = off")).await;
    ledger
        .run("ALTER TABLE contents ADD mode text DEFAULT current_setting('synchronous_commit')")
        .await;

    rig.run("send --to a --body b").await.expect_exit(0);

    assert_eq!(ledger.select_texts("SELECT mode FROM contents").await, ["on"]);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn the_health_queries_in_the_docs_pass_a_healthy_ledger_and_catch_a_damaged_one() {
    let rig = Rig::on_postgres(VendorOffers::Lookup).await;
    let gateway = rig.serve_with_unknown([lose_reply()]).await;
    gateway
        .submit_batch([notification("sent"), notification_with("half", json!({ "prepare": true }))])
        .await;
    gateway.wait_for_count("SENT", 2).await;
    gateway.stop().await;
    let page = include_str!("../../docs/reference/deployment.md");
    let blocks = page.split("```sql\n").skip(1).map(|block| block.split(';').next().unwrap());
    let queries: Vec<_> = blocks.map(|query| format!("({query}\n) AS found")).collect();
    let mut reader = Database::connect(&rig.ledger_url()).await;
    let faults = queries.last().unwrap();
    reader.run("SET default_transaction_read_only = on").await;
    for query in &queries {
        reader.count(query).await;
    }
    assert_eq!(reader.count(faults).await, 0);

    rig.open_ledger()
        .await
        .run(
            r#"UPDATE finished_notifications SET state = 'PENDING', due_at = NULL WHERE id = 'n';
               UPDATE open_notifications SET state = 'SENT', contradicted = 1 WHERE id = 'half';
               UPDATE finished_notifications SET due_at = 1, delivery_state = '{"full": {"entries": 9}}'
               WHERE id = 'sent'"#,
        )
        .await;

    assert_eq!(reader.select_texts(&format!("SELECT DISTINCT fault FROM {faults}")).await.len(), 6);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_gateway_is_ready_only_with_the_privileges_that_the_docs_list() {
    let mut rig = Rig::on_postgres(VendorOffers::Nothing).await;
    let role = unique("role");
    rig.run("migrate").await.expect_exit(0);
    let url = rig.ledger_url();
    let mut ledger = rig.open_ledger().await;
    ledger
        .run(&format!(
            "CREATE ROLE {role} LOGIN; GRANT USAGE ON SCHEMA didsend TO {role};
             GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA didsend TO {role}"
        ))
        .await;
    let gateway = rig.set(&format!("database = '{url}?user={role}'")).serve().await;
    assert_eq!(status_and_json(gateway.get("/readyz")).await.0, 503);

    ledger.run(&format!("GRANT USAGE ON ALL SEQUENCES IN SCHEMA didsend TO {role}")).await;

    gateway.fetch("/readyz").await;
    gateway.accept(notification("n")).await;
    gateway.wait_for("n", "SENT").await;
    assert_eq!(rig.recipients(), ["n"]);
}
