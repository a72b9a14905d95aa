//! A ledger and an outbox behind stock PgBouncer, which pools by session.

use crate::rig::*;

struct Pooled {
    _pgbouncer: Server,
    /// Of a new database, through PgBouncer.
    url: String,
    /// The same database, without it.
    direct: Database,
}

async fn pooled() -> Pooled {
    let direct = Server::shared(Kind::Postgres).database().await;
    let parts: url::Url = direct.parse().unwrap();
    let databases = format!("* = host=127.0.0.1 port={}", parts.port().unwrap());
    let pgbouncer = Server::own(Kind::PgBouncer, &databases).await;
    let url = format!("{}{}", pgbouncer.url(), parts.path());
    Pooled { _pgbouncer: pgbouncer, url, direct: Database::at(&direct).await }
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn gateways_and_commands_share_a_ledger_through_pgbouncer() {
    let mut pooled = pooled().await;
    let mut rig = Rig::on_sqlite(Offers::Lookup).await;
    rig.set(&format!("database = '{}'", pooled.url)).mock.script("n00007", [lose_reply()]);
    // Each command leaves its server connections to the next, with whatever it set or locked.
    rig.run("migrate").await.expect(0);
    rig.enqueue(100).await;

    let (gateway, _other) = tokio::join!(rig.serve(), rig.serve());

    gateway.until_count("SENT", 100).await;
    assert_eq!(rig.recipients(), ids(100));
    rig.run("ledger verify").await.expect(0);
    assert_eq!(pooled.direct.count("didsend.notifications").await, 100);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn an_outbox_is_drained_through_pgbouncer_with_the_settings_in_its_url() {
    // The second sets `role` to its default, and then `search_path` to `none, shop`.
    for (schema, query) in
        [("public", ""), ("shop", "?options=-c%20role%3Dnone%20--search-path%3Dnone,%5C%20shop")]
    {
        let mut pooled = pooled().await;
        let mut rig = Rig::new(Offers::Neither).await;
        let table = rig.run("outbox sql").await.expect(0).stdout;
        let setup = format!("CREATE SCHEMA shop; SET search_path = {schema}; {table}");
        pooled.direct.run(&setup).await;
        let row = format!("INSERT INTO didsend_outbox (id, payload) VALUES ('n', '{}')", note("n"));
        pooled.direct.run(&row).await;
        rig.set(&format!("sources.orders = {{ kind = 'outbox', url = '{}{query}' }}", pooled.url));

        let gateway = rig.serve().await;

        gateway.until("n", "SENT").await;
        pooled.direct.until_count("didsend_outbox WHERE marked_at IS NULL", 0).await;
        assert_eq!(rig.recipients(), ["n"]);
    }
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn the_ledger_goes_where_the_url_says_through_pgbouncer() {
    let mut pooled = pooled().await;
    pooled.direct.run("CREATE SCHEMA staging").await;
    let mut rig = Rig::on_sqlite(Offers::Neither).await;

    // The second takes over the server connections of the first, and must not inherit its schema.
    for (id, query) in [("one", "?options=-csearch_path%3Dstaging"), ("other", "")] {
        rig.set(&format!("database = '{}{query}'", pooled.url));
        rig.run(&format!("send --id {id} --to a --body b")).await.expect(0);
    }

    assert_eq!(pooled.direct.texts("SELECT id FROM staging.notifications").await, ["one"]);
    assert_eq!(pooled.direct.texts("SELECT id FROM didsend.notifications").await, ["other"]);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn options_that_cannot_pass_pgbouncer_are_not_dropped_in_silence() {
    let pooled = pooled().await;
    let mut rig = Rig::on_sqlite(Offers::Neither).await;
    rig.set(&format!("database = '{}?options=-e'", pooled.url));

    let outcome = rig.run("migrate").await;

    assert_ne!(outcome.code, Some(0));
    assert_has(outcome.stderr, &["unsupported startup parameter: options", "-c NAME=VALUE"]);
}
