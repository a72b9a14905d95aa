//! A row that cannot be read is set aside and reported, and affects no other notification.

use crate::rig::*;

const BAD_ROW: &str = "seq = (SELECT seq FROM notifications WHERE id = 'bad')";

/// Stores the notification `bad` without a gateway, and then runs this SQL on its row.
async fn damage(rig: &Rig, change: &str) -> Database {
    rig.run("send --id bad --to bad --body Hello").await.expect_exit(0);
    let mut ledger = rig.open_ledger().await;
    ledger.run(&format!("{change} WHERE {BAD_ROW}")).await;
    ledger
}

/// The ID and the kind of each flaw that `ledger verify` finds.
async fn verify_flaws(rig: &Rig) -> Value {
    let report = rig.run("ledger verify --json").await.expect_exit(2).json();
    report["flaws"].as_array().unwrap().iter().map(|flaw| pick(flaw, ["id", "breach"])).collect()
}

#[tokio::test]
async fn an_unreadable_row_that_comes_due_does_not_lose_the_outcomes_of_other_calls() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let webhook = AlertWebhook::attach(&mut rig).await;
    let gateway = rig.set("vendors.acme.concurrency = 5").serve_with_five_calls_in_flight().await;
    damage(&rig, "UPDATE open_notifications SET delivery_state = 'not JSON'").await;
    gateway.accept(notification("next")).await;

    rig.mock.release();

    gateway.wait_for_count("SENT", 6).await;
    assert_eq!(rig.recipients(), [ids(5), vec!["next".into()]].concat());
    let alert = webhook.wait_for_posts(1).await.remove(0);
    assert_eq!(
        pick(&alert, ["alert", "vendor", "count", "oldest_id"]),
        json!(["unreadable_row", "acme", 1, "bad"])
    );
    assert_contains(gateway.metrics().await, &[r#"{vendor="acme",alert="unreadable_row"} 1"#]);
}

#[tokio::test]
async fn whichever_part_of_a_row_is_damaged_the_others_are_sent_and_verify_names_it() {
    let damages = [
        r#"UPDATE open_notifications SET delivery_state = '{"full": {"calls": 7}}'"#,
        r#"UPDATE open_notifications SET delivery_state = '{"full": {}}'"#,
        r#"UPDATE open_notifications SET delivery_state = '{"queued": [1]}'"#,
        "UPDATE open_notifications SET ordering_key = '['",
        "UPDATE open_notifications SET priority = 'soon'",
        "UPDATE open_notifications SET idempotency_key = substr(idempotency_key, 2)",
        "UPDATE contents SET message = '{\"to\": 7}'",
        "DELETE FROM contents",
        "UPDATE open_notifications SET history = history || history",
    ];
    for change in damages {
        println!("{change}");
        let rig = Rig::new(VendorOffers::Nothing).await;
        damage(&rig, change).await;
        rig.enqueue(3).await;

        rig.serve().await.wait_for_count("SENT", 3).await;

        assert_eq!(rig.recipients(), ids(3));
        assert_eq!(verify_flaws(&rig).await, json!([["bad", "unreadable"]]));
        assert_contains(
            rig.run("check").await.expect_exit(2).stdout,
            &["bad", "unreadable-row.md"],
        );
    }
}

#[tokio::test]
async fn a_large_message_or_an_attachment_that_is_damaged_is_set_aside_and_never_sent_in_part() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.set("vendors.acme.send.json.files = '{{ attachments }}'");
    let large = notification_with("large", json!({ "body": "x".repeat(100_000) }));
    let attachments = json!({ "attachments": [{ "filename": "a", "content": "SGk=" }] });
    rig.write("mail.jsonl", format!("{large}\n{}", notification_with("attached", attachments)));
    rig.run("send --file mail.jsonl").await.expect_exit(0);
    let mut ledger = rig.open_ledger().await;
    ledger.run("DELETE FROM attachments; UPDATE contents SET message = '[' WHERE seq = 1").await;
    rig.enqueue(3).await;

    let gateway = rig.serve().await;

    ledger.wait_for_count("open_notifications WHERE queue = 7", 2).await;
    gateway.wait_for_count("SENT", 3).await;
    assert_eq!((rig.recipients(), rig.mock.record().calls), (ids(3), 3));
    assert_eq!(
        verify_flaws(&rig).await,
        json!([["large", "unreadable"], ["attached", "unreadable"]])
    );
}

#[tokio::test]
async fn text_that_is_not_utf8_fails_only_its_own_row() {
    let rig = Rig::on_sqlite(VendorOffers::Nothing).await;
    damage(&rig, "UPDATE open_notifications SET delivery_state = CAST(x'7bff7d' AS TEXT)").await;
    rig.enqueue(3).await;

    rig.serve().await.wait_for_count("SENT", 3).await;

    assert_eq!(verify_flaws(&rig).await, json!([["bad", "unreadable"]]));
}

#[tokio::test]
async fn commands_name_an_unreadable_row_and_carry_on_past_it() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    rig.enqueue(2).await;
    damage(&rig, "UPDATE open_notifications SET delivery_state = 'not JSON'").await;
    rig.enqueue(4).await;

    for command in ["show bad", "cancel bad"] {
        assert_contains(
            rig.run(command).await.expect_exit(1).stderr,
            &["\"bad\"", "unreadable-row.md"],
        );
    }
    assert_eq!(rig.run("ledger verify --json").await.expect_exit(2).json()["checked"], 5);
    assert_eq!(rig.run_json("list").await["items"].as_array().unwrap().len(), 4);
    let cancel = rig.run("cancel --state pending --yes").await.expect_exit(1);
    assert_contains(
        cancel.stdout + &cancel.stderr,
        &["1 could not be cancelled, and may still be"],
    );
    assert_eq!(rig.run_json("list --state skipped").await["items"].as_array().unwrap().len(), 4);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn the_id_of_an_unreadable_row_is_still_a_duplicate_and_blocks_no_queue() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let queue = Queue::new();
    damage(&rig, "UPDATE open_notifications SET delivery_state = 'not JSON'").await;
    queue.declare(&[]).await;
    queue.publish([notification("bad"), notification("good")]).await;

    let gateway = rig.set(&queue.source_config()).serve().await;

    gateway.wait_for("good", "SENT").await;
    gateway.stop().await;
    assert_eq!((rig.recipients(), queue.messages_left().await), (vec!["good".into()], 0));
}

#[tokio::test]
async fn a_row_that_is_corrected_is_requeued_and_sent_once() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let webhook = AlertWebhook::attach(&mut rig).await;
    let mut ledger =
        damage(&rig, "UPDATE open_notifications SET delivery_state = '!' || delivery_state").await;
    let gateway = rig.serve().await;
    webhook.wait_for_posts(1).await;

    ledger.run(&format!("UPDATE open_notifications SET delivery_state = substr(delivery_state, 2) WHERE {BAD_ROW}")).await;

    gateway.wait_for("bad", "SENT").await;
    assert_eq!(
        webhook.wait_for_summaries(2).await,
        ["acme unreadable_row firing", "acme unreadable_row resolved"]
    );
    assert_eq!(rig.recipients(), ["bad"]);
    rig.run("ledger verify").await.expect_exit(0);
}

const DAMAGE: &str = "delivery_state = '!' || delivery_state";
const UNDO_DAMAGE: &str = "delivery_state = substr(delivery_state, 2)";

/// Sends `bad`, and restores a backup in which it is still PENDING and has this change to its row.
/// Also returns what `ledger restored` printed.
async fn restored_with(change: &str) -> (Rig, Database, String) {
    let mut rig = Rig::on_sqlite(VendorOffers::Nothing).await;
    rig.use_short_timeout().run("send --id bad --to bad --body Hello").await.expect_exit(0);
    rig.run("ledger backup backup.db").await.expect_exit(0);
    let gateway = rig.serve().await;
    gateway.wait_for("bad", "SENT").await;
    gateway.stop().await;
    rig.put_backup_in_place();
    let mut ledger = rig.open_ledger().await;
    ledger.update_notifications(change).await;
    let printed = rig.run("ledger restored").await.expect_exit(0).stdout;
    (rig, ledger, printed)
}

async fn assert_stays_in_doubt(rig: &Rig, ledger: &mut Database) {
    let gateway = rig.serve().await;
    ledger.wait_for_count("open_notifications WHERE queue = 7", 0).await;
    assert_eq!(gateway.wait_until_idle("bad").await["reason"], "forgotten");
    assert_eq!(rig.recipients(), ["bad"]);
}

#[tokio::test]
async fn a_row_that_was_unreadable_at_a_restore_is_not_sent_again_even_if_it_is_changed_first() {
    let (rig, mut ledger, printed) = restored_with(DAMAGE).await;
    assert_contains(printed, &["could not read 1"]);
    ledger.update_notifications(UNDO_DAMAGE).await;

    rig.run("note bad --note corrected").await.expect_exit(0);

    assert_eq!(ledger.count("open_notifications WHERE queue = 7").await, 1);
    rig.run("ledger verify").await.expect_exit(0);
    assert_stays_in_doubt(&rig, &mut ledger).await;
}

#[tokio::test]
async fn a_recovery_ends_only_once_its_unreadable_rows_are_in_doubt() {
    let (rig, mut ledger, _) = restored_with(DAMAGE).await;
    let refused = rig.run("ledger recovered --note done").await.expect_exit(1);
    assert_contains(refused.stderr, &["unreadable-row.md"]);
    ledger.update_notifications(UNDO_DAMAGE).await;

    rig.run("ledger recovered --note done").await.expect_exit(0);

    assert_stays_in_doubt(&rig, &mut ledger).await;
}

#[tokio::test]
async fn a_restore_finds_a_row_whose_indexed_state_is_damaged() {
    let (rig, mut ledger, _) = restored_with("state = 'PENDINX'").await;

    assert_stays_in_doubt(&rig, &mut ledger).await;
}

#[tokio::test]
async fn a_repair_during_a_recovery_never_says_that_the_message_was_not_sent() {
    for damage in [DAMAGE, "id = CAST(x'62ff64' AS TEXT)"] {
        let (rig, ..) = restored_with(damage).await;

        assert_eq!(rig.run_json("ledger repair bad --note disk").await["state"], "UNKNOWN");

        rig.run("ledger recovered --note done").await.expect_exit(0);
    }
}

#[tokio::test]
async fn a_reply_that_comes_while_its_row_is_unreadable_is_recorded_once_the_row_is_readable() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let webhook = AlertWebhook::attach(&mut rig).await;
    let gateway = rig.set("vendors.acme.timeout = '4s'").serve_with_five_calls_in_flight().await;
    let mut ledger = rig.open_ledger().await;
    ledger.run("UPDATE open_notifications SET delivery_state = '!' || delivery_state").await;
    rig.mock.release();
    webhook.wait_for_posts(1).await;

    ledger.run("UPDATE open_notifications SET delivery_state = substr(delivery_state, 2)").await;

    gateway.wait_for_count("SENT", 5).await;
    assert_eq!((rig.recipients(), rig.mock.record().calls), (ids(5), 5));
    rig.run("ledger verify").await.expect_exit(0);
}

#[tokio::test]
async fn an_unreadable_canary_keeps_no_other_notification_in_doubt() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    let gateway = rig.use_short_timeout().serve().await;
    gateway.accept(notification("bad")).await;
    gateway.wait_for("bad", "SENT").await;
    rig.open_ledger()
        .await
        .run(&format!("UPDATE contents SET message = '[' WHERE {BAD_ROW}"))
        .await;
    rig.mock.script("n", [Act::lose_request()]);

    gateway.accept(notification("n")).await;

    gateway.wait_for("n", "SENT").await;
    assert_eq!(rig.calls_and_deliveries("n"), (2, 1));
}

#[tokio::test]
async fn a_vendor_whose_stored_breaker_is_unreadable_is_paused_alone_until_it_is_resumed() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let backup = rig.add_backup().await;
    rig.run("migrate").await.expect_exit(0);
    rig.open_ledger().await.run("INSERT INTO gates VALUES ('vendor', 'acme', 'not JSON')").await;
    let gateway = rig.serve().await;

    gateway
        .submit_batch([
            notification("anywhere"),
            notification_with("only-acme", json!({ "route": "acme" })),
        ])
        .await;

    gateway.wait_for("anywhere", "SENT").await;
    assert_eq!((recipients_of(&backup), rig.mock.record().calls), (vec!["anywhere".into()], 0));
    assert_contains(rig.run("vendor list").await.stdout, &["cannot be read", "vendor resume"]);
    rig.run("vendor resume acme").await.expect_exit(0);
    gateway.wait_for("only-acme", "SENT").await;
}

#[tokio::test]
async fn a_repair_rebuilds_the_state_from_the_history_and_sends_nothing() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let webhook = AlertWebhook::attach(&mut rig).await;
    rig.set("alerts.unknown_older_than = '1h'");
    let gateway = rig.serve_with_unknown([lose_reply()]).await;
    gateway.accept(notification("sent")).await;
    gateway.wait_for("sent", "SENT").await;
    gateway.stop().await;
    assert_contains(
        rig.run("ledger repair sent --note x").await.expect_exit(1).stderr,
        &["can be read"],
    );
    let mut ledger = damage(&rig, "UPDATE contents SET message = '['").await;
    ledger.update_notifications("delivery_state = '[', priority = 'soon'").await;
    let gateway = rig.serve().await;
    webhook.wait_for_posts(1).await;

    for (id, state) in [("n", "UNKNOWN"), ("sent", "SENT"), ("bad", "SKIPPED")] {
        assert_eq!(rig.run_json(&format!("ledger repair {id} --note disk")).await["state"], state);
        assert_eq!(gateway.wait_until_idle(id).await["state"], state);
    }

    assert_eq!(
        webhook.wait_for_summaries(2).await,
        ["acme unreadable_row firing", "acme unreadable_row resolved"]
    );
    rig.run("ledger verify").await.expect_exit(0);
    assert_eq!(rig.mock.record().calls, 2);
}
