//! The upgrade from format 1 loses nothing, can be killed, and shuts out gateways of format 1.

use uuid::Uuid;

use crate::rig::*;

/// The frozen ledger's notifications are numbered below this.
const FIRST_COPY: usize = 100;

fn key_of(id: &str) -> Uuid {
    let derive = |parent, name: &str| Uuid::new_v5(&parent, name.as_bytes());
    ["frozen", "default", id].into_iter().fold(Uuid::NAMESPACE_OID, derive)
}

/// Adds copies of the frozen notification `original` to a ledger of format 1. Each is sent to its
/// own ID.
async fn add_copies(ledger: &mut Database, original: &str, ids: &[String], first_seq: usize) {
    let row = |(seq, id): (usize, &String)| format!("({seq}, '{id}', '{}')", key_of(id));
    let rows: Vec<_> = (first_seq..).zip(ids).map(row).collect();
    let of = |table| {
        format!(
            "FROM copies AS c, {table} WHERE {table}.seq = (SELECT seq FROM names WHERE id = '{original}')"
        )
    };
    let [notifications, history, contents, names] =
        ["notifications", "history", "contents", "names"].map(of);
    let sql = format!(
        r#"BEGIN;
        CREATE TEMPORARY TABLE copies (copy_seq BIGINT, copy_id TEXT, copy_key TEXT);
        INSERT INTO copies VALUES {rows};
        INSERT INTO notifications (seq, tenant, id, idempotency_key, route, size, created_at, priority,
            purpose, vendor, state, reason, queue, due_at, movable_on, vendor_message_id, contradicted,
            witness_terms, witness_at, facts)
        SELECT copy_seq, tenant, copy_id, copy_key, route, size, created_at, priority, purpose, vendor,
            state, reason, queue, due_at, movable_on, vendor_message_id, contradicted, witness_terms,
            witness_at, facts {notifications};
        INSERT INTO history SELECT copy_seq, position, at, reason, event {history};
        INSERT INTO contents
        SELECT copy_seq, copy_id, copy_id, labels, '{{"to":"' || copy_id || '","body":"Hello"}}' {contents};
        INSERT INTO names SELECT copy_seq, tenant, copy_id, copy_key, payload_hash, defaults {names};
        UPDATE counts SET total = total + {count}
        WHERE (state, shard) = (SELECT state, min(shard) FROM counts
            WHERE state = (SELECT state FROM notifications WHERE id = '{original}') GROUP BY state);
        DROP TABLE copies;
        COMMIT"#,
        rows = rows.join(", "),
        count = ids.len(),
    );
    ledger.run(&sql).await;
}

async fn copied_up_to(ledger: &mut Database) -> Option<usize> {
    ledger.try_run("SELECT 1 FROM upgrade_progress").await.ok()?;
    let select = "SELECT CAST(copied_up_to AS TEXT) FROM upgrade_progress";
    ledger.select_texts(select).await[0].parse().ok()
}

#[tokio::test]
async fn an_upgrade_that_is_killed_again_and_again_loses_nothing_and_no_gateway_runs_meanwhile() {
    const FINISHED: usize = 10_000;
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    let outputs = rig.restore_frozen(1);
    let mut ledger = rig.open_ledger().await;
    let finished: Vec<_> = ids(FINISHED).iter().map(|id| format!("old-{id}")).collect();
    add_copies(&mut ledger, "sent", &finished, FIRST_COPY).await;
    add_copies(&mut ledger, "queued", &ids(20), FIRST_COPY + FINISHED).await;

    let mut progress = None;
    for _ in 0..3 {
        let migrate = rig.spawn(&["migrate"], b"");
        wait_until("the upgrade goes on", async || copied_up_to(&mut ledger).await > progress)
            .await;
        drop(migrate);
        progress = copied_up_to(&mut ledger).await;

        // These are the first things that a gateway of format 1 needs to admit or to claim.
        for sql in [
            "SELECT standing FROM ledger",
            "SELECT 1 FROM names",
            "SELECT facts FROM notifications",
        ] {
            assert!(ledger.try_run(sql).await.is_err(), "{sql}");
        }
        for command in ["serve --no-migrate", "send --to a --body b"] {
            assert_contains(rig.run(command).await.expect_exit(1).stderr, &["didsend migrate"]);
        }
    }
    let racing = [rig.spawn(&["migrate"], b""), rig.spawn(&["migrate"], b"")];
    for migrate in racing {
        migrate.finish().await.expect_exit(0);
    }

    assert_eq!(rig.run_json("ledger verify").await["checked"], 15 + FINISHED + 20);
    let history = &rig.run_json("show old-n09999").await["history"];
    assert_compatible(&outputs["show sent"]["history"][0], &history[0], "history");
    rig.run("vendor resume acme").await.expect_exit(0);
    let gateway = rig.serve().await;
    gateway.wait_for_count("PENDING", 1).await;
    gateway.wait_for_count("SENDING", 0).await;
    let mut recipients = rig.recipients();
    // The frozen doubt may have been proved absent by now, and then sent once.
    recipients.pop_if(|last| last == "unknown");
    assert_eq!(recipients, [ids(20), vec!["queued".into()]].concat());
}

#[tokio::test]
async fn a_dry_run_says_what_the_upgrade_needs_and_changes_nothing() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    rig.restore_frozen(1);

    let text = rig.run("migrate --dry-run").await.expect_exit(0).stdout;

    assert_contains(text, &["copies 15 notifications", "KiB of free disk space"]);
    assert_eq!(rig.open_ledger().await.count("format WHERE oldest_reader = 1").await, 1);
    assert_contains(rig.run("migrate").await.expect_exit(0).stderr, &["free disk space"]);
    assert_eq!(rig.run_json("migrate --dry-run").await, json!({ "up_to_date": true }));
}

#[tokio::test]
async fn an_upgrade_keeps_each_dedupe_record_and_drops_the_hashes_of_erased_notifications() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    rig.restore_frozen(1);

    let gateway = rig.serve().await;

    let other_content = |id| notification_with(id, json!({ "body": "Other" }));
    let again = [
        notification("first"),
        notification("found"),
        other_content("found"),
        other_content("erased"),
    ];
    assert_eq!(gateway.submit_batch(again).await, [409, 200, 409, 200]);
    let erased = "contents WHERE seq = (SELECT seq FROM notifications WHERE id = 'erased')";
    assert_eq!(rig.open_ledger().await.count(erased).await, 0);
}

#[tokio::test]
async fn an_upgrade_keeps_fixed_requests_attachments_and_a_damaged_notification() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    rig.restore_frozen(1);
    let mut ledger = rig.open_ledger().await;
    let of = |id| format!("seq = (SELECT seq FROM notifications WHERE id = '{id}')");
    let message =
        r#"{"to":"queued","body":"Hello","attachments":[{"filename":"a","content":"SGk="}]}"#;
    ledger.run(&format!("UPDATE contents SET message = '{message}' WHERE {}", of("queued"))).await;
    ledger.run("UPDATE notifications SET facts = '!' || facts WHERE id = 'prepared'").await;
    let fixed = format!(
        "SELECT request FROM requests WHERE {} OR {} ORDER BY seq",
        of("unknown"),
        of("resolved")
    );
    let before = ledger.select_texts(&fixed).await;

    rig.run("migrate").await.expect_exit(0);

    let mut ledger = rig.open_ledger().await;
    assert_eq!((before.len(), &before), (2, &ledger.select_texts(&fixed).await));
    assert_contains(rig.run("show prepared").await.expect_exit(1).stderr, &["unreadable-row.md"]);
    ledger
        .update_notifications(
            "delivery_state = replace(delivery_state, '!', '') WHERE id = 'prepared'",
        )
        .await;
    rig.run("ledger verify").await.expect_exit(0);
    rig.set("vendors.acme.send.json.files = '{{ attachments }}'");
    rig.run("vendor resume acme").await.expect_exit(0);
    rig.serve().await.wait_for("queued", "SENT").await;
    assert_contains(&rig.mock.received()[0].body, &[r#""content":"SGk=""#]);
}

#[tokio::test]
async fn an_upgrade_drops_a_request_that_was_never_in_doubt_and_the_hashes_in_an_erased_history() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    rig.restore_frozen(1);
    let hashes =
        json!({ "archive_entry": 1, "original_sha256": "guessable", "sha256": "guessable" });
    let event = json!({ "event": "replay_of", "original": { "archived": hashes }, "warrant": { "by": "root", "note": "fixed" } });
    let sql = format!(
        "INSERT INTO requests SELECT seq, 1, 'outdated' FROM notifications WHERE id = 'queued';
         INSERT INTO history SELECT seq, 99, 0, 'queued', '{event}' FROM notifications
         WHERE id = 'erased'"
    );
    rig.open_ledger().await.run(&sql).await;

    rig.run("migrate").await.expect_exit(0);

    let mut ledger = rig.open_ledger().await;
    assert_eq!(ledger.count("requests WHERE request = 'outdated'").await, 0);
    let stored = "SELECT history FROM notifications UNION ALL SELECT event FROM history_overflow";
    let stored = ledger.select_texts(stored).await.concat();
    assert!(stored.contains("archive_entry") && !stored.contains("guessable"), "{stored}");
}

#[tokio::test]
async fn a_backup_is_still_a_backup_after_an_upgrade_and_a_recovery_goes_on() {
    let since = "2026-01-01T00:00:00.000Z";
    let modes = [
        json!({ "standing": "backup", "since": since }),
        json!({ "standing": "recovering", "since": since, "until": since }),
    ];
    for mode in modes {
        let mut rig = Rig::new(VendorOffers::Lookup).await;
        rig.restore_frozen(1);
        rig.open_ledger().await.run(&format!("UPDATE ledger SET standing = '{mode}'")).await;

        rig.run("migrate").await.expect_exit(0);

        assert_compatible(&mode, &rig.run_json("ledger status").await, "status");
    }
}
