//! The ledger as a file.

use sqlx::Executor;

use crate::rig::*;

#[tokio::test]
async fn the_ledger_is_in_wal_mode_and_its_history_cannot_be_rewritten() {
    let rig = Rig::new(Offers::Neither).await;
    rig.run("send --to a --body b").await.expect(0);
    let mut ledger = rig.ledger().await;

    let mode: String =
        sqlx::query_scalar("PRAGMA journal_mode").fetch_one(&mut ledger).await.unwrap();

    assert_eq!(mode, "wal");
    for sql in ["UPDATE history SET reason = 'accepted'", "DELETE FROM history"] {
        assert_has(ledger.execute(sql).await.unwrap_err().to_string(), &["append-only"]);
    }
}

#[tokio::test]
async fn personal_data_is_stored_apart_from_the_record_and_its_history() {
    let rig = Rig::new(Offers::Lookup).await;
    rig.in_doubt([lose_reply()]).await;
    rig.json("reconcile n").await;
    let sql = "SELECT group_concat(facts || defaults || event) FROM notifications JOIN history USING (seq)";

    let kept: String = sqlx::query_scalar(sql).fetch_one(&mut rig.ledger().await).await.unwrap();

    assert_has(&kept, &["msg-1"]);
    assert!(!kept.contains(TO) && !kept.contains("Hello"), "{kept}");
}

#[tokio::test]
async fn a_key_follows_from_the_namespace_which_a_ledger_will_not_change() {
    let mut rig = Rig::new(Offers::Neither).await;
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
    let (rig, elsewhere) = (Rig::new(Offers::Neither).await, Rig::new(Offers::Neither).await);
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
    let rig = Rig::new(Offers::Neither).await;
    let precious = "not a database\n".repeat(100);
    rig.write("didsend.db", &precious);

    assert_has(
        rig.run("serve").await.expect(1).stderr,
        &["didsend.db cannot be opened", "not a database"],
    );
    assert_eq!(std::fs::read_to_string(rig.path("didsend.db")).unwrap(), precious);
}
