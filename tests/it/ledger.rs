//! The ledger: where it is, what it keeps, and how it changes between releases.

use crate::{alerts::Hook, rig::*};

#[tokio::test]
async fn a_file_ledger_is_in_wal_mode() {
    let rig = Rig::on_sqlite(Offers::Neither).await;
    rig.run("migrate").await.expect(0);

    assert_eq!(rig.ledger().await.texts("PRAGMA journal_mode").await, ["wal"]);
}

#[tokio::test]
async fn the_history_cannot_be_rewritten() {
    let rig = Rig::new(Offers::Neither).await;
    rig.run("send --to a --body b").await.expect(0);
    let mut ledger = rig.ledger().await;

    for sql in ["UPDATE history SET reason = 'accepted'", "DELETE FROM history"] {
        assert_has(ledger.attempt(sql).await.unwrap_err().to_string(), &["append-only"]);
    }
}

#[tokio::test]
async fn personal_data_is_stored_apart_from_the_record_and_its_history() {
    let rig = Rig::new(Offers::Lookup).await;
    rig.in_doubt([lose_reply()]).await;
    rig.json("reconcile n").await;
    let sql = "SELECT facts || defaults || purpose || event
               FROM notifications JOIN names USING (seq) JOIN history USING (seq)";

    let kept = rig.ledger().await.texts(sql).await.concat();

    assert_has(&kept, &["msg-1"]);
    assert!(!kept.contains(TO) && !kept.contains("Hello"), "{kept}");
}

#[tokio::test]
async fn a_key_follows_from_the_namespace_which_a_ledger_will_not_change() {
    let mut rig = Rig::on_sqlite(Offers::Neither).await;
    let mut key = async |settings| {
        rig.set(settings).json("send --id n --to a --body b").await["idempotency_key"].clone()
    };
    let random = [key("database = 'sqlite://a.db'").await, key("database = 'sqlite://b.db'").await];
    let named = [
        key("database = 'sqlite://c.db'\nnamespace = 'shop'").await,
        key("database = 'sqlite://d.db'").await,
    ];

    assert_ne!(random[0], random[1]);
    assert_eq!(named[0], named[1]);
    assert_has(
        rig.set("namespace = 'staging'").run("list").await.expect(1).stderr,
        &["\"staging\"", "\"shop\"", "put it back"],
    );
}

#[tokio::test]
async fn the_ledger_is_found_beside_its_config_from_any_folder() {
    let (rig, elsewhere) =
        (Rig::on_sqlite(Offers::Neither).await, Rig::on_sqlite(Offers::Neither).await);
    rig.run("send --id n --to a --body b").await.expect(0);

    let config = rig.path("didsend.toml");
    elsewhere
        .spawn(&["--config", config.to_str().unwrap(), "show", "n"], b"")
        .finish()
        .await
        .expect(0);

    assert_has(
        elsewhere.run("show n").await.expect(1).stderr,
        &["there is no ledger at didsend.db"],
    );
    assert!(!elsewhere.path("didsend.db").exists());
}

#[tokio::test]
async fn a_file_that_is_no_ledger_is_named_and_left_alone() {
    let rig = Rig::on_sqlite(Offers::Neither).await;
    let precious = "not a database\n".repeat(100);
    rig.write("didsend.db", &precious);

    assert_has(
        rig.run("serve").await.expect(1).stderr,
        &["didsend.db cannot be opened", "not a database"],
    );
    assert_eq!(std::fs::read_to_string(rig.path("didsend.db")).unwrap(), precious);
}

#[tokio::test]
async fn nul_is_refused_alone_and_text_that_only_looks_like_it_is_unchanged() {
    let rig = Rig::new(Offers::Neither).await;
    let (gateway, harmless) = (rig.serve().await, r"\u0000 '$1' @set 👩‍🔬");
    let bodies = [("nul", "a\0b"), ("text", harmless)];

    let statuses =
        gateway.batch(bodies.map(|(id, body)| note_with(id, json!({ "body": body })))).await;

    assert_eq!(statuses, [422, 202]);
    gateway.until("text", "SENT").await;
    assert_eq!(rig.mock.record().delivered[0].body, harmless);
}

#[tokio::test]
async fn a_repeat_spells_every_number_as_the_first_call_did() {
    let mut rig = Rig::new(Offers::Key).await;
    rig.set("vendors.acme.send.json.data = '{{ data }}'").mock.script("n", [lose_reply()]);
    let gateway = rig.serve().await;

    gateway.accept(note_with("n", json!({ "data": { "long": 1e16, "a": -0.0, "bb": 1.0 } }))).await;

    gateway.until("n", "SENT").await;
    assert_eq!(rig.mock.received()[0].body, rig.mock.received()[1].body);
}

#[tokio::test]
async fn only_migrate_and_serve_change_a_schema_and_serve_can_be_told_not_to() {
    let rig = Rig::new(Offers::Neither).await;
    for command in ["serve --no-migrate", "list"] {
        assert_has(rig.run(command).await.expect(1).stderr, &["no ledger", "didsend migrate"]);
    }
    rig.run("migrate").await.expect(0);
    Gateway::start_with(&rig, &["--no-migrate"]).await.stop().await;
    let mut ledger = rig.ledger().await;
    ledger.run("UPDATE _sqlx_migrations SET version = -version").await;

    for command in
        ["serve --no-migrate", "list", "send --to a --body b", "reconcile", "archive list"]
    {
        assert_has(rig.run(command).await.expect(1).stderr, &["older schema", "didsend migrate"]);
    }

    assert_eq!(ledger.count("_sqlx_migrations WHERE version > 0").await, 0);
}

#[tokio::test]
async fn a_gateway_runs_on_a_newer_schema_unless_that_forbids_it() {
    let rig = Rig::new(Offers::Neither).await;
    rig.run("send --id early --to early --body b").await.expect(0);
    let mut ledger = rig.ledger().await;
    ledger
        .run(
            r#"ALTER TABLE notifications ADD COLUMN novelty TEXT;
               CREATE TABLE novelties (name TEXT);
               INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
               SELECT 9999, 'later', success, checksum, 0 FROM _sqlx_migrations;
               INSERT INTO history SELECT seq, 0, at, reason, '{"event":"novel","x":1}' FROM history"#,
        )
        .await;

    let gateway = rig.serve().await;
    gateway.accept(note("late")).await;

    gateway.until_count("SENT", 2).await;
    assert_eq!(rig.recipients(), ["early", "late"]);
    assert_has(rig.run("show early").await.expect(0).stdout, &["only a later version"]);
    ledger.run("UPDATE format SET oldest_reader = 9999").await;
    assert_has(rig.run("serve").await.expect(1).stderr, &["newer format", "upgrade didsend"]);
}

#[tokio::test]
async fn rows_for_a_vendor_that_a_gateway_does_not_know_wait_and_alert() {
    let mut rig = Rig::new(Offers::Neither).await;
    let hook = Hook::attach(&mut rig).await;
    rig.add_vendor("new", "MOCK").run("send --id n --to n --body b --route new").await.expect(0);
    let old = rig.unset("vendors.new").serve().await;

    assert_eq!(hook.story(1).await, ["new unknown_vendor firing"]);
    assert_has(old.record("n").await["what_next"].as_str().unwrap(), &["back in the config"]);
    assert_eq!(rig.mock.record().calls, 0);

    let _new = rig.add_vendor("new", "MOCK").serve().await;

    assert_eq!(hook.story(2).await[1], "new unknown_vendor resolved");
    old.until("n", "SENT").await;
    assert_eq!(rig.recipients(), ["n"]);
}

#[tokio::test]
async fn a_doubt_touched_under_a_config_without_its_vendor_is_still_settled() {
    let mut rig = Rig::new(Offers::Lookup).await;
    rig.mock.set_lookup(answering(status(500)));
    let gateway = rig.in_doubt([lose_reply()]).await;
    rig.unset("vendors.acme").add_vendor("other", "MOCK");

    rig.run("ack n --note later").await.expect(0);
    rig.mock.set_lookup(Lookup::Working);

    gateway.until("n", "found_by_lookup").await;
    assert_eq!(rig.calls_and_deliveries(TO), (1, 1));
}
