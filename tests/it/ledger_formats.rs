//! Every ledger format that was ever released can still be opened.
//!
//! `tests/ledgers/N` holds a ledger of format N, made by the release that introduced the format,
//! and what that release's commands printed about it. `scripts/test --freeze` adds the current
//! format, when that is released.

use std::fs;

use crate::rig::*;

#[tokio::test]
async fn a_ledger_of_every_format_opens_unchanged_and_its_open_work_is_finished() {
    let frozen = fs::read_dir(frozen_folder(1).with_file_name("")).unwrap().count();
    for format in 1..=frozen {
        let mut rig = Rig::new(VendorOffers::Lookup).await;
        let outputs = rig.restore_frozen(format);
        let mut ledger = rig.open_ledger().await;
        let hex = ledger.sqlite_or_postgres("lower(hex(checksum))", "encode(checksum, 'hex')");
        let checksums = format!(
            "SELECT CAST(version AS TEXT) || ' ' || {hex} FROM _sqlx_migrations ORDER BY version"
        );
        let mut fresh = Rig::new(VendorOffers::Lookup).await;
        fresh.set(FROZEN_CONFIG).run("migrate").await.expect_exit(0);
        let then = ledger.select_texts(&checksums).await;
        let now = fresh.open_ledger().await.select_texts(&checksums).await;
        assert_eq!(then, now[..then.len()], "a released migration has been edited");

        rig.run("migrate").await.expect_exit(0);

        rig.run("ledger verify").await.expect_exit(0);
        for (command, then) in outputs.as_object().unwrap() {
            assert_compatible(then, &rig.run_json(command).await, command);
        }
        rig.run("vendor resume acme").await.expect_exit(0);
        let gateway = rig.serve().await;
        assert_eq!(gateway.submit(notification("sent")).await.0, 200);
        assert_eq!(gateway.post_action("prepared", "commit").await.0, 200);
        gateway
            .accept(notification_with("late", json!({ "order": { "id": "2", "version": 1 } })))
            .await;
        gateway.wait_for("late", "order_cancelled").await;
        gateway.wait_for("prepared", "SENT").await;
        gateway.wait_for("queued", "SENT").await;
        // This mock does not have the canaries in the frozen ledger, so an absence is believed only
        // after a new canary has been sent.
        let canaries = &mut (0..).map(|number| format!("canary-{number}"));
        wait_until("the doubt is resolved", async || {
            gateway.accept(notification(&canaries.next().unwrap())).await;
            rig.run("reconcile unknown").await.expect_exit(0);
            gateway.fetch_record("unknown").await["state"] == "SENT"
        })
        .await;
        let sent = rig
            .mock
            .record()
            .delivered
            .into_iter()
            .filter(|message| !message.to.starts_with("canary"));
        let mut sent: Vec<_> = sent.map(|message| json!([message.to, message.reference])).collect();
        sent.sort_by_key(Value::to_string);
        let expected = ["prepared", "queued", "unknown"]
            .map(|id| json!([id, outputs[format!("show {id}")]["idempotency_key"]]));
        assert_eq!(sent, expected);
    }
}

/// Writes the current format's ledger into `tests/ledgers`, with notifications in many states.
#[tokio::test]
#[ignore = "run by scripts/test --freeze"]
async fn freeze() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    let queue = Queue::new();
    rig.set(FROZEN_CONFIG).set(&queue.source_config()).set("reconcile.delays = ['1h']");
    rig.mock.script("unknown", [Act::lose_request()]);
    rig.mock.script("found", [lose_reply()]);
    rig.mock.script("resolved", [lose_reply()]);
    let gateway = rig.serve_with_failed([notification("failed"), notification("replayed")]).await;
    let order = |id, order| notification_with(id, json!({ "order": order, "effect": "status" }));
    gateway.wait_for_source("up").await;
    queue.publish([notification("sent"), notification("sent"), json!("junk")]).await;
    gateway
        .submit_batch(["found", "resolved", "erased"].map(notification).into_iter().chain([
            order("first", json!({ "id": "1", "version": 2 })),
            order("stale", json!({ "id": "1", "version": 1 })),
            json!({ "id": "bare", "order": { "id": "2", "cancelled": true } }),
            notification_with("prepared", json!({ "prepare": true, "labels": { "team": "é 😀" } })),
            notification_with(
                "scheduled",
                json!({ "send_at": "2100-01-01T00:00:00Z", "priority": "low" }),
            ),
            notification_with("expired", json!({ "expires_at": "2001-01-01T00:00:00Z" })),
        ]))
        .await;
    gateway.wait_for_count("UNKNOWN", 2).await;
    rig.wait_for_archived(1).await;
    for command in [
        "reconcile found",
        "resolve resolved --as sent --note checked",
        "replay failed --note fixed",
        "replay replayed --note fixed",
        "approval approve 2 --token bob-0123456789abcdef0123456789",
    ] {
        rig.run(command).await.expect_exit(0);
    }
    gateway.wait_for_count("SENT", 6).await;
    // Send this last. A later message would become its canary, and the mock of the test that opens
    // this ledger has no record of that message.
    gateway.accept(notification("unknown")).await;
    gateway.wait_for("unknown", "UNKNOWN").await;
    for command in [
        "assign unknown --assignee ada",
        "erase --to erased --yes",
        "vendor pause acme --note frozen",
        "send --id queued --to queued --body Hello",
    ] {
        rig.run(command).await.expect_exit(0);
    }
    gateway.stop().await;

    let rows = rig.run_json("list").await["items"].as_array().unwrap().clone();
    let shows = rows.iter().map(|row| format!("show {}", row["id"].as_str().unwrap()));
    let lists = ["list --reveal", "archive show 1", "approval list", "log", "vendor list"];
    let mut outputs = json!({});
    for command in shows.chain(lists.map(String::from)) {
        outputs[&command] = rig.run_json(&command).await;
    }
    let database = rig.ledger_url();
    let mut ledger = rig.open_ledger().await;
    let kind = ledger.sqlite_or_postgres("sqlite", "postgres");
    let format = ledger.select_texts("SELECT CAST(oldest_reader AS TEXT) FROM format").await;
    let folder = frozen_folder(format[0].parse().unwrap());
    fs::create_dir_all(&folder).unwrap();
    let answers = fs::File::create_new(folder.join(format!("{kind}.json")));
    serde_json::to_writer(answers.expect("a frozen ledger is never replaced"), &outputs).unwrap();
    if kind == "sqlite" {
        ledger.run("PRAGMA wal_checkpoint(TRUNCATE)").await;
        fs::copy(database, folder.join("sqlite.db")).unwrap();
    } else {
        let dump = postgres_tool("pg_dump", &["--no-owner", "--schema", "didsend", &database]);
        // Only the latest minor releases of psql know these two commands.
        let is_restrict_command =
            |line: &&str| line.starts_with("\\restrict") || line.starts_with("\\unrestrict");
        let lines: Vec<_> = dump.lines().filter(|line| !is_restrict_command(line)).collect();
        fs::write(folder.join("postgres.sql"), lines.join("\n")).unwrap();
    }
}
