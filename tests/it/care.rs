//! Backups, restores, the move to PostgreSQL, and `ledger verify`.

use std::fs;

use crate::{alerts::Hook, rig::*};

/// Sends 30 notifications. A backup, which has the first 20 as PENDING, then takes the ledger's place.
async fn after_a_restore(offers: Offers) -> Rig {
    let mut rig = Rig::on_sqlite(offers).await;
    rig.impatient().enqueue(20).await;
    rig.run("vendor pause acme").await.expect(0);
    let gateway = rig.serve().await;
    rig.run("ledger backup backup.db").await.expect(0);
    rig.run("vendor resume acme").await.expect(0);
    rig.enqueue(30).await;
    gateway.until_count("SENT", 30).await;
    gateway.stop().await;
    put_backup_in_place(&rig);
    rig
}

pub fn put_backup_in_place(rig: &Rig) {
    for file in ["didsend.db-wal", "didsend.db-shm"] {
        drop(fs::remove_file(rig.path(file)));
    }
    fs::copy(rig.path("backup.db"), rig.path("didsend.db")).unwrap();
}

#[tokio::test]
async fn a_restored_backup_sends_no_duplicate_when_everything_is_submitted_again() {
    for offers in [Offers::Lookup, Offers::Key] {
        let rig = after_a_restore(offers).await;
        for refused in ["serve", "send --to a --body b", "cancel n00001"] {
            assert_has(
                rig.run(refused).await.expect(1).stderr,
                &["the ledger is a backup", "ledger restored"],
            );
        }

        assert_eq!(rig.json("ledger restored").await["doubted"], 20);
        rig.run("vendor resume acme").await.expect(0);
        let gateway = rig.serve().await;
        rig.enqueue(40).await;

        gateway.until_count("SENT", 40).await;
        assert_eq!(rig.recipients(), ids(40), "{offers:?}");
        rig.run("ledger verify").await.expect(0);
    }
}

#[tokio::test]
async fn with_no_way_to_ask_a_recovery_sends_nothing_and_alerts_until_it_is_ended() {
    let mut rig = after_a_restore(Offers::Neither).await;
    let hook = Hook::attach(&mut rig).await;
    rig.set("alerts.unknown_older_than = '1h'").run("ledger restored").await.expect(0);
    rig.run("vendor resume acme").await.expect(0);
    let gateway = rig.serve().await;

    assert_eq!(
        pick(&gateway.submit(note("n00029")).await.1, ["state", "reason", "attempts"]),
        json!(["UNKNOWN", "forgotten", 0])
    );
    hook.until_posts(1).await;
    rig.run("ledger recovered --note done").await.expect(0);
    gateway.accept(note("new")).await;

    gateway.until("new", "SENT").await;
    assert_eq!((gateway.count("UNKNOWN").await, rig.mock.record().calls), (21, 31));
    assert_eq!(hook.story(2).await, ["didsend recovering firing", "didsend recovering resolved"]);
    assert_has(
        rig.run("ledger recovered --note again").await.expect(1).stderr,
        &["no recovery to end"],
    );
}

#[tokio::test]
async fn a_recovery_finds_what_went_out_through_any_vendor_of_the_route() {
    let mut rig = Rig::new(Offers::Lookup).await;
    let spare =
        MockProvider::start(Behaviour { key: false, ..Behaviour::default() }).await.unwrap();
    let acme = include_str!("rig/base.toml").replace("acme", "spare").replace("MOCK", &spare.url());
    rig.set(&acme).unset("vendors.spare.idempotency").impatient().add_staff();
    rig.set("vendors.spare.timeout = '1500ms'\ndefault_route = 'both'\nroutes.both.vendors = ['acme', 'spare']");
    rig.enqueue(2).await;
    let key = &rig.json("show n00000").await["idempotency_key"];
    let forgotten = json!({ "reference": key, "to": "n00000", "body": "Hello" });
    client().post(format!("{}/send", spare.url())).json(&forgotten).send().await.unwrap();

    rig.run("ledger restored --since 1h").await.expect(0);
    let gateway = rig.serve().await;

    gateway.until_count("SENT", 2).await;
    assert_eq!(
        (delivered(&spare), rig.recipients()),
        (vec!["n00000".into()], vec!["n00001".into()])
    );
    gateway.run_as("ada", "ledger recovered --note done").await.expect(0);
}

#[tokio::test]
async fn a_backup_overwrites_nothing_and_can_be_taken_through_the_api() {
    let mut rig = Rig::on_sqlite(Offers::Neither).await;
    let gateway = rig.add_staff().in_doubt([lose_reply()]).await;
    let backup = format!("ledger backup {}", rig.path("b.db").display());

    gateway.run_as("ada", &backup).await.expect(0);

    assert_has(gateway.run_as("ada", &backup).await.expect(1).stderr, &["name a new file"]);
    assert_has(rig.run(&backup).await.expect(1).stderr, &["name a new file"]);
    rig.set("database = 'sqlite://b.db'");
    assert_eq!(rig.json("ledger status").await["standing"], "backup");
    assert_eq!(rig.json("ledger verify").await["checked"], 1);
}

#[tokio::test]
async fn verify_names_each_row_that_breaks_a_promise() {
    let rig = Rig::new(Offers::Neither).await;
    rig.enqueue(600).await;
    rig.serve().await.until_count("SENT", 600).await;
    assert_eq!(rig.json("ledger verify").await["checked"], 600);

    let damage = r#"UPDATE notifications SET state = 'FAILED' WHERE id = 'n00001';
        UPDATE notifications SET facts = replace(facts, '"entries":3', '"entries":2') WHERE id = 'n00002';
        UPDATE notifications SET id = 'renamed' WHERE id = 'n00003';
        DELETE FROM names WHERE id = 'n00004';
        DELETE FROM contents WHERE recipient = 'n00599'"#;
    rig.ledger().await.run(damage).await;

    let flaws = json!({ "items": rig.run("ledger verify --json").await.expect(2).json()["flaws"] });
    let expected = [
        ["n00001", "wrong_index"],
        ["n00002", "broken_history"],
        ["n00002", "sent_without_evidence"],
        ["renamed", "wrong_key"],
        ["n00004", "wrong_key"],
        ["n00599", "wrong_content"],
        ["acme FAILED", "wrong_count"],
        ["acme SENT", "wrong_count"],
    ];
    assert_eq!(each(&flaws, ["id", "breach"]), json!(expected));
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_ledger_moves_whole_into_postgres_and_the_old_one_sends_no_more() {
    let (mut rig, queue) = (Rig::on_sqlite(Offers::Neither).await, Queue::new());
    let old = rig.set(&queue.source()).in_doubt([lose_reply()]).await;
    old.until_source("up").await;
    queue.publish_raw([(vec![0xff, 0, 1], Default::default())]).await;
    rig.until_archived(1).await;
    rig.run("vendor pause acme").await.expect(0);
    old.accept(note_with(
        "odd",
        json!({ "body": "\\u0000 é \"😀\"", "labels": { "a": "b" }, "order": { "id": "1" } }),
    ))
    .await;
    rig.enqueue(300).await;
    let reads = ["list --reveal", "list --label a=b", "show n", "archive show 1"];
    let read =
        async |rig: &Rig| futures_util::future::join_all(reads.map(|words| rig.json(words))).await;
    let (before, url) = (read(&rig).await, Server::shared(Kind::Postgres).database().await);

    rig.run(&format!("ledger copy --to {url}")).await.expect(0);

    rig.run("vendor resume acme").await.expect(0);
    until("the old gateway gives up", async || old.logged("no call starts").pop()).await;
    assert_eq!((old.submit(note("late")).await.0, rig.mock.record().calls), (503, 1));
    old.kill();
    assert_has(rig.run("serve").await.expect(1).stderr, &["has been copied to"]);
    assert_has(
        rig.run(&format!("ledger copy --to {url}")).await.expect(1).stderr,
        &["holds a ledger already"],
    );

    rig.set(&format!("database = '{url}'"));
    assert_eq!(read(&rig).await, before);
    rig.run("vendor resume acme").await.expect(0);
    let new = rig.serve().await;
    rig.enqueue(301).await;
    queue.publish([json!("junk")]).await;
    rig.until_archived(2).await;
    new.until_count("SENT", 302).await;
    assert_eq!(rig.mock.record().calls, 303);
    assert!(rig.mock.record().delivered.iter().any(|it| it.body == "\\u0000 é \"😀\""));
    rig.run("ledger verify").await.expect(0);
}

#[tokio::test]
async fn a_recovery_finds_a_forgotten_replay_and_a_forgotten_holder_of_an_effect() {
    let mut rig = Rig::on_sqlite(Offers::Lookup).await;
    rig.impatient().run("migrate").await.expect(0);
    rig.run("ledger backup backup.db").await.expect(0);
    let rival = |id| note_with(id, json!({ "order": { "id": "1" }, "effect": "status" }));
    let gateway = rig.with_failed([note("replayed")]).await;
    rig.run("replay replayed --note fixed").await.expect(0);
    gateway.batch([rival("first"), rival("second")]).await;
    gateway.until_count("SENT", 2).await;
    gateway.stop().await;
    put_backup_in_place(&rig);

    rig.run("ledger restored").await.expect(0);
    let gateway = rig.serve().await;
    gateway.batch([note("replayed"), rival("second"), rival("first")]).await;

    gateway.until("second", "same_effect").await;
    gateway.until_count("SENT", 2).await;
    assert_eq!(rig.recipients(), ["first", "replayed"]);
}

#[tokio::test]
async fn a_replay_made_during_a_slow_look_is_not_taken_for_a_forgotten_one() {
    let mut rig = crate::duplicates::restored_after(Offers::Lookup, Rig::serve).await;
    rig.run("send --id n --to n --body Hello").await.expect(0);
    rig.run("ledger recovered --note done").await.expect(0);
    rig.mock.set_lookup(answering(Wire::Held.mark(reply(200, json!({ "messages": [] })))));
    let slow = rig.set("vendors.acme.timeout = '60s'").spawn(&["reconcile", "n"], b"");
    until("it asks", async || (rig.mock.record().lookups > 0).then_some(())).await;
    rig.mock.set_lookup(Lookup::Working);
    rig.set("vendors.acme.lookup.on_absent = 'hold'");
    rig.once_allowed("resolve n --as failed --note checked").await;
    rig.run("replay n --note again").await.expect(0);
    let gateway = rig.serve().await;
    gateway.until_count("SENT", 1).await;

    rig.mock.release();

    slow.finish().await.expect(0);
    assert_eq!(
        pick(&gateway.record("n").await, ["state", "contradiction"]),
        json!(["FAILED", null])
    );
    assert_eq!(rig.recipients(), ["n"]);
}
