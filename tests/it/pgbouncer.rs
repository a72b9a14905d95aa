//! A ledger and an outbox behind stock PgBouncer, in session pooling mode.

use crate::rig::*;

struct PooledDatabase {
    _pgbouncer: Server,
    /// The URL of a new database, through PgBouncer.
    url: String,
    /// A connection to the same database that bypasses PgBouncer.
    direct: Database,
}

async fn pooled_database() -> PooledDatabase {
    let direct = Server::shared(ServerKind::Postgres).create_database().await;
    let parts: url::Url = direct.parse().unwrap();
    let databases = format!("* = host=127.0.0.1 port={}", parts.port().unwrap());
    let pgbouncer = Server::dedicated(ServerKind::PgBouncer, &databases).await;
    let url = format!("{}{}", pgbouncer.url(), parts.path());
    PooledDatabase { _pgbouncer: pgbouncer, url, direct: Database::connect(&direct).await }
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn gateways_and_commands_share_a_ledger_through_pgbouncer() {
    let mut pooled = pooled_database().await;
    let mut rig = Rig::on_sqlite(VendorOffers::Lookup).await;
    rig.set(&format!("database = '{}'", pooled.url)).mock.script("n00007", [lose_reply()]);
    // PgBouncer hands each command's server connections to the next command, with any settings and
    // locks that were left on them.
    rig.run("migrate").await.expect_exit(0);
    rig.enqueue(100).await;

    let (gateway, _other) = tokio::join!(rig.serve(), rig.serve());

    gateway.wait_for_count("SENT", 100).await;
    assert_eq!(rig.recipients(), ids(100));
    rig.run("ledger verify").await.expect_exit(0);
    assert_eq!(pooled.direct.count("didsend.notifications").await, 100);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn an_outbox_is_drained_through_pgbouncer_with_the_settings_in_its_url() {
    // The second URL sets `role` to its default, and then `search_path` to `none, shop`.
    for (schema, query) in
        [("public", ""), ("shop", "?options=-c%20role%3Dnone%20--search-path%3Dnone,%5C%20shop")]
    {
        let mut pooled = pooled_database().await;
        let mut rig = Rig::new(VendorOffers::Nothing).await;
        let table = rig.run("outbox sql").await.expect_exit(0).stdout;
        let setup = format!("CREATE SCHEMA shop; SET search_path = {schema}; {table}");
        pooled.direct.run(&setup).await;
        let row = format!(
            "INSERT INTO didsend_outbox (id, payload) VALUES ('n', '{}')",
            notification("n")
        );
        pooled.direct.run(&row).await;
        rig.set(&format!("sources.orders = {{ kind = 'outbox', url = '{}{query}' }}", pooled.url));

        let gateway = rig.serve().await;

        gateway.wait_for("n", "SENT").await;
        pooled.direct.wait_for_count("didsend_outbox WHERE marked_at IS NULL", 0).await;
        assert_eq!(rig.recipients(), ["n"]);
    }
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn the_ledger_uses_the_schema_that_the_url_names_through_pgbouncer() {
    let mut pooled = pooled_database().await;
    pooled.direct.run("CREATE SCHEMA staging").await;
    let mut rig = Rig::on_sqlite(VendorOffers::Nothing).await;

    // The second command reuses the first's server connections, and must not inherit its schema.
    for (id, query) in [("one", "?options=-csearch_path%3Dstaging"), ("other", "")] {
        rig.set(&format!("database = '{}{query}'", pooled.url));
        rig.run(&format!("send --id {id} --to a --body b")).await.expect_exit(0);
    }

    assert_eq!(pooled.direct.select_texts("SELECT id FROM staging.notifications").await, ["one"]);
    assert_eq!(pooled.direct.select_texts("SELECT id FROM didsend.notifications").await, ["other"]);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn options_that_cannot_pass_pgbouncer_cause_an_error() {
    let pooled = pooled_database().await;
    let mut rig = Rig::on_sqlite(VendorOffers::Nothing).await;
    rig.set(&format!("database = '{}?options=-e'", pooled.url));

    let output = rig.run("migrate").await;

    assert_ne!(output.exit_code, Some(0));
    assert_contains(output.stderr, &["unsupported startup parameter: options", "-c NAME=VALUE"]);
}
