//! Maintaining a ledger: backup, restore and recovery, the move to PostgreSQL, and `ledger verify`.

use crate::rig::*;

/// Sends 30 notifications, and then overwrites the ledger with a backup. In the backup, the first
/// 20 are PENDING and the last 10 are missing.
async fn after_a_restore(offers: VendorOffers) -> Rig {
    let mut rig = Rig::on_sqlite(offers).await;
    rig.use_short_timeout().enqueue(20).await;
    rig.run("vendor pause acme").await.expect_exit(0);
    let gateway = rig.serve().await;
    rig.run("ledger backup backup.db").await.expect_exit(0);
    rig.run("vendor resume acme").await.expect_exit(0);
    rig.enqueue(30).await;
    gateway.wait_for_count("SENT", 30).await;
    gateway.stop().await;
    rig.put_backup_in_place();
    rig
}

#[tokio::test]
async fn a_restored_backup_sends_no_duplicate_when_everything_is_submitted_again() {
    for offers in [VendorOffers::Lookup, VendorOffers::Key] {
        let rig = after_a_restore(offers).await;
        for refused in ["serve", "send --to a --body b", "cancel n00001"] {
            assert_contains(
                rig.run(refused).await.expect_exit(1).stderr,
                &["the ledger is a backup", "ledger restored"],
            );
        }

        assert_eq!(rig.run_json("ledger restored").await["doubted"], 20);
        rig.run("vendor resume acme").await.expect_exit(0);
        let gateway = rig.serve().await;
        rig.enqueue(40).await;

        gateway.wait_for_count("SENT", 40).await;
        assert_eq!(rig.recipients(), ids(40), "{offers:?}");
        rig.run("ledger verify").await.expect_exit(0);
    }
}

#[tokio::test]
async fn without_a_lookup_or_a_key_a_recovery_sends_nothing_and_alerts_until_it_is_ended() {
    let mut rig = after_a_restore(VendorOffers::Nothing).await;
    let webhook = AlertWebhook::attach(&mut rig).await;
    rig.set("alerts.unknown_older_than = '1h'").run("ledger restored").await.expect_exit(0);
    rig.run("vendor resume acme").await.expect_exit(0);
    let gateway = rig.serve().await;

    assert_eq!(
        pick(&gateway.submit(notification("n00029")).await.1, ["state", "reason", "attempts"]),
        json!(["UNKNOWN", "forgotten", 0])
    );
    webhook.wait_for_posts(1).await;
    rig.run("ledger recovered --note done").await.expect_exit(0);
    gateway.accept(notification("new")).await;

    gateway.wait_for("new", "SENT").await;
    assert_eq!((gateway.count("UNKNOWN").await, rig.mock.record().calls), (21, 31));
    assert_eq!(
        webhook.wait_for_summaries(2).await,
        ["didsend recovering firing", "didsend recovering resolved"]
    );
    assert_contains(
        rig.run("ledger recovered --note again").await.expect_exit(1).stderr,
        &["no recovery to end"],
    );
}

#[tokio::test]
async fn a_recovery_finds_what_went_out_through_any_vendor_of_the_route() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    let spare =
        MockProvider::start(Behaviour { key: false, ..Behaviour::default() }).await.unwrap();
    let spare_config =
        include_str!("rig/base.toml").replace("acme", "spare").replace("MOCK", &spare.url());
    rig.set(&spare_config).unset("vendors.spare.idempotency").use_short_timeout().add_operators();
    rig.set("vendors.spare.timeout = '1500ms'\ndefault_route = 'both'\nroutes.both.vendors = ['acme', 'spare']");
    rig.enqueue(2).await;
    let key = &rig.run_json("show n00000").await["idempotency_key"];
    let forgotten = json!({ "reference": key, "to": "n00000", "body": "Hello" });
    client().post(format!("{}/send", spare.url())).json(&forgotten).send().await.unwrap();

    rig.run("ledger restored --since 1h").await.expect_exit(0);
    let gateway = rig.serve().await;

    gateway.wait_for_count("SENT", 2).await;
    assert_eq!(
        (recipients_of(&spare), rig.recipients()),
        (vec!["n00000".into()], vec!["n00001".into()])
    );
    gateway.run_as("ada", "ledger recovered --note done").await.expect_exit(0);
}

#[tokio::test]
async fn a_backup_overwrites_nothing_and_can_be_taken_through_the_api() {
    let mut rig = Rig::on_sqlite(VendorOffers::Nothing).await;
    let gateway = rig.add_operators().serve_with_unknown([lose_reply()]).await;
    let backup = format!("ledger backup {}", rig.path("b.db").display());

    gateway.run_as("ada", &backup).await.expect_exit(0);

    assert_contains(
        gateway.run_as("ada", &backup).await.expect_exit(1).stderr,
        &["name a new file"],
    );
    assert_contains(rig.run(&backup).await.expect_exit(1).stderr, &["name a new file"]);
    rig.set("database = 'sqlite://b.db'");
    assert_eq!(rig.run_json("ledger status").await["standing"], "backup");
    assert_eq!(rig.run_json("ledger verify").await["checked"], 1);
}

#[tokio::test]
async fn verify_names_each_row_that_breaks_an_invariant() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    rig.enqueue(600).await;
    rig.serve().await.wait_for_count("SENT", 600).await;
    assert_eq!(rig.run_json("ledger verify").await["checked"], 600);

    let damage = r#"UPDATE finished_notifications SET state = 'FAILED' WHERE id = 'n00001';
        UPDATE finished_notifications SET delivery_state = replace(delivery_state, '"sent":[3', '"sent":[2')
        WHERE id = 'n00002';
        UPDATE finished_notifications SET id = 'renamed' WHERE id = 'n00003';
        DELETE FROM notification_keys WHERE seq = (SELECT seq FROM notifications WHERE id = 'n00004');
        DELETE FROM contents WHERE recipient = 'n00599'"#;
    rig.open_ledger().await.run(damage).await;

    let flaws =
        json!({ "items": rig.run("ledger verify --json").await.expect_exit(2).json()["flaws"] });
    let expected = [
        ["n00001", "wrong_index"],
        ["n00002", "broken_history"],
        ["renamed", "wrong_key"],
        ["n00004", "wrong_key"],
        ["n00599", "wrong_content"],
        ["acme FAILED", "wrong_count"],
        ["acme SENT", "wrong_count"],
    ];
    assert_eq!(pick_each(&flaws, ["id", "breach"]), json!(expected));
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_ledger_moves_whole_into_postgres_and_the_old_one_sends_no_more() {
    let mut rig = Rig::on_sqlite(VendorOffers::Nothing).await;
    let queue = Queue::new();
    let old = rig.set(&queue.source_config()).serve_with_unknown([lose_reply()]).await;
    old.wait_for_source("up").await;
    queue.publish_raw([(vec![0xff, 0, 1], Default::default())]).await;
    rig.wait_for_archived(1).await;
    rig.run("vendor pause acme").await.expect_exit(0);
    old.accept(notification_with(
        "odd",
        json!({ "body": "\\u0000 é \"😀\"", "labels": { "a": "b" }, "order": { "id": "1" } }),
    ))
    .await;
    rig.enqueue(300).await;
    let read_commands = ["list --reveal", "list --label a=b", "show n", "archive show 1"];
    let read = async |rig: &Rig| {
        futures_util::future::join_all(read_commands.map(|command| rig.run_json(command))).await
    };
    let before = read(&rig).await;
    let url = Server::shared(ServerKind::Postgres).create_database().await;

    rig.run(&format!("ledger copy --to {url}")).await.expect_exit(0);

    rig.run("vendor resume acme").await.expect_exit(0);
    wait_for_some("the old gateway gives up", async || old.logged("no call starts").pop()).await;
    assert_eq!((old.submit(notification("late")).await.0, rig.mock.record().calls), (503, 1));
    old.kill();
    assert_contains(rig.run("serve").await.expect_exit(1).stderr, &["has been copied to"]);
    assert_contains(
        rig.run(&format!("ledger copy --to {url}")).await.expect_exit(1).stderr,
        &["holds a ledger already"],
    );

    rig.set(&format!("database = '{url}'"));
    assert_eq!(read(&rig).await, before);
    rig.run("vendor resume acme").await.expect_exit(0);
    let new = rig.serve().await;
    rig.enqueue(301).await;
    queue.publish([json!("junk")]).await;
    rig.wait_for_archived(2).await;
    new.wait_for_count("SENT", 302).await;
    assert_eq!(rig.mock.record().calls, 303);
    assert!(rig.mock.record().delivered.iter().any(|message| message.body == "\\u0000 é \"😀\""));
    rig.run("ledger verify").await.expect_exit(0);
}

#[tokio::test]
async fn a_recovery_finds_a_forgotten_replay_and_a_forgotten_notification_for_the_same_order_and_effect()
 {
    let mut rig = Rig::on_sqlite(VendorOffers::Lookup).await;
    rig.use_short_timeout().run("migrate").await.expect_exit(0);
    rig.run("ledger backup backup.db").await.expect_exit(0);
    let same_effect =
        |id| notification_with(id, json!({ "order": { "id": "1" }, "effect": "status" }));
    let gateway = rig.serve_with_failed([notification("replayed")]).await;
    rig.run("replay replayed --note fixed").await.expect_exit(0);
    gateway.submit_batch([same_effect("first"), same_effect("second")]).await;
    gateway.wait_for_count("SENT", 2).await;
    gateway.stop().await;
    rig.put_backup_in_place();

    rig.run("ledger restored").await.expect_exit(0);
    let gateway = rig.serve().await;
    gateway
        .submit_batch([notification("replayed"), same_effect("second"), same_effect("first")])
        .await;

    gateway.wait_for("second", "same_effect").await;
    gateway.wait_for_count("SENT", 2).await;
    assert_eq!(rig.recipients(), ["first", "replayed"]);
}

#[tokio::test]
async fn a_replay_made_during_a_slow_lookup_is_not_mistaken_for_a_forgotten_replay() {
    let mut rig = restored_after(VendorOffers::Lookup, Rig::serve).await;
    rig.run("send --id n --to n --body Hello").await.expect_exit(0);
    rig.run("ledger recovered --note done").await.expect_exit(0);
    rig.mock.set_lookup(answering(Wire::Held.mark(json_reply(200, json!({ "messages": [] })))));
    let slow = rig.set("vendors.acme.timeout = '60s'").spawn(&["reconcile", "n"], b"");
    wait_until("the lookup begins", async || rig.mock.record().lookups > 0).await;
    rig.mock.set_lookup(Lookup::Working);
    rig.set("vendors.acme.lookup.on_absent = 'hold'");
    rig.run_until_allowed("resolve n --as failed --note checked").await;
    rig.run("replay n --note again").await.expect_exit(0);
    let gateway = rig.serve().await;
    gateway.wait_for_count("SENT", 1).await;

    rig.mock.release();

    slow.finish().await.expect_exit(0);
    assert_eq!(
        pick(&gateway.fetch_record("n").await, ["state", "contradiction"]),
        json!(["FAILED", null])
    );
    assert_eq!(rig.recipients(), ["n"]);
}
