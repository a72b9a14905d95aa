//! The compatibility promise. `tests/ledgers/N` has a ledger of format N, made by the code of its
//! day, and what that code said of it. `scripts/test --freeze` adds the current format's.

use std::{fs, path::PathBuf, process::Command};

use crate::rig::*;

/// The vendor's URL is part of a call's terms, so it stays the same and the mock is its proxy.
const CONFIG: &str = "
    namespace = 'frozen'
    default_route = 'any'
    routes.any.vendors = ['acme']
    operators.ada = { token = 'ada-0123456789abcdef0123456789', role = 'operator' }
    operators.bob = { token = 'bob-0123456789abcdef0123456789', role = 'operator' }
    [vendors.acme]
    proxy = 'MOCK'
    timeout = '3s'
    retry.max_age = '3650d'
    send.url = 'http://acme.test/send'
    lookup = { url = 'http://acme.test/messages?reference={{ idempotency_key }}', retention = '3650d' }";

/// These are for people, and may be reworded.
const PROSE: [&str; 5] = ["why", "what_next", "text", "would", "status"];

fn folder(format: usize) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(format!("tests/ledgers/{format}"))
}

fn latest_format() -> usize {
    fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/migrations/sqlite")).unwrap().count()
}

fn postgres_tool(name: &str, args: &[&str]) -> String {
    let run = |command: &mut Command| {
        let output = command.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let mut find = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/server"));
    run(Command::new(format!("{}/{name}", run(find.args(["postgres", "find"])).trim())).args(args))
}

/// A later release may say more, and nothing else.
#[track_caller]
fn assert_still_says(then: &Value, now: &Value, place: &str) {
    match (then, now) {
        (Value::Object(then), _) => {
            let facts = then
                .iter()
                .filter(|(name, it)| !(it.is_string() && PROSE.contains(&name.as_str())));
            facts.for_each(|(name, it)| {
                assert_still_says(it, &now[name], &format!("{place}.{name}"))
            });
        }
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            then.iter().zip(now).for_each(|(then, now)| assert_still_says(then, now, place));
        }
        _ => assert_eq!(then, now, "{place}"),
    }
}

#[tokio::test]
async fn a_ledger_of_every_format_opens_whole_and_carries_on() {
    for format in 1..=latest_format() {
        let mut rig = Rig::new(Offers::Lookup).await;
        let (database, folder) = (rig.set(CONFIG).database(), folder(format));
        let kind = if database.starts_with("postgres") { "postgres" } else { "sqlite" };
        let said = fs::read(folder.join(format!("{kind}.json")));
        let said: Value =
            serde_json::from_slice(&said.expect("run `scripts/test --freeze`")).unwrap();
        if kind == "sqlite" {
            fs::copy(folder.join("sqlite.db"), &database).unwrap();
        } else {
            let dump = folder.join("postgres.sql");
            postgres_tool(
                "psql",
                &["-Xq", "-v", "ON_ERROR_STOP=1", "-f", dump.to_str().unwrap(), &database],
            );
        }
        let checksums = "SELECT CAST(version AS TEXT) || ' ' || ";
        let hex = if kind == "sqlite" { "lower(hex(checksum))" } else { "encode(checksum, 'hex')" };
        let checksums = format!(
            "{checksums}{hex} FROM _sqlx_migrations WHERE version <= {format} ORDER BY version"
        );
        let mut fresh = Rig::new(Offers::Lookup).await;
        fresh.set(CONFIG).run("migrate").await.expect(0);
        let (then, now) = (
            rig.ledger().await.texts(&checksums).await,
            fresh.ledger().await.texts(&checksums).await,
        );
        assert_eq!(then, now, "a released migration has been edited");

        rig.run("migrate").await.expect(0);

        rig.run("ledger verify").await.expect(0);
        for (command, then) in said.as_object().unwrap() {
            assert_still_says(then, &rig.json(command).await, command);
        }
        rig.run("vendor resume acme").await.expect(0);
        let gateway = rig.serve().await;
        assert_eq!(gateway.submit(note("sent")).await.0, 200);
        assert_eq!(gateway.act("prepared", "commit").await.0, 200);
        gateway.accept(note_with("late", json!({ "order": { "id": "2", "version": 1 } }))).await;
        gateway.until("late", "order_cancelled").await;
        gateway.until("prepared", "SENT").await;
        gateway.until("queued", "SENT").await;
        // The old witnesses are unknown to this mock, so absence waits for a new one.
        let witnesses = &mut (0..).map(|number| format!("witness-{number}"));
        until("the doubt is settled", async || {
            gateway.accept(note(&witnesses.next().unwrap())).await;
            rig.run("reconcile unknown").await.expect(0);
            (gateway.record("unknown").await["state"] == "SENT").then_some(())
        })
        .await;
        let sent =
            rig.mock.record().delivered.into_iter().filter(|it| !it.to.starts_with("witness"));
        let mut sent: Vec<_> = sent.map(|it| json!([it.to, it.reference])).collect();
        sent.sort_by_key(Value::to_string);
        let expected = ["prepared", "queued", "unknown"]
            .map(|id| json!([id, said[format!("show {id}")]["idempotency_key"]]));
        assert_eq!(sent, expected);
    }
}

#[tokio::test]
#[ignore = "run by scripts/test --freeze"]
async fn freeze() {
    let (mut rig, queue, folder) =
        (Rig::new(Offers::Lookup).await, Queue::new(), folder(latest_format()));
    rig.set(CONFIG).set(&queue.source()).set("reconcile.delays = ['1h']");
    rig.mock.script("unknown", [Act::lose_request()]);
    rig.mock.script("found", [lose_reply()]);
    rig.mock.script("resolved", [lose_reply()]);
    let gateway = rig.with_failed([note("failed"), note("replayed")]).await;
    let order = |id, order| note_with(id, json!({ "order": order, "effect": "status" }));
    gateway.until_source("up").await;
    queue.publish([note("sent"), note("sent"), json!("junk")]).await;
    gateway
        .batch(["unknown", "found", "resolved", "erased"].map(note).into_iter().chain([
            order("first", json!({ "id": "1", "version": 2 })),
            order("stale", json!({ "id": "1", "version": 1 })),
            json!({ "id": "bare", "order": { "id": "2", "cancelled": true } }),
            note_with("prepared", json!({ "prepare": true, "labels": { "team": "é 😀" } })),
            note_with("scheduled", json!({ "send_at": "2100-01-01T00:00:00Z", "priority": "low" })),
            note_with("expired", json!({ "expires_at": "2001-01-01T00:00:00Z" })),
        ]))
        .await;
    gateway.until_count("UNKNOWN", 3).await;
    rig.until_archived(1).await;
    for command in [
        "reconcile found",
        "resolve resolved --as sent --note checked",
        "assign unknown --assignee ada",
        "replay failed --note fixed",
        "replay replayed --note fixed",
        "approval approve 2 --token bob-0123456789abcdef0123456789",
    ] {
        rig.run(command).await.expect(0);
    }
    gateway.until_count("SENT", 6).await;
    for command in [
        "erase --to erased --yes",
        "vendor pause acme --note frozen",
        "send --id queued --to queued --body Hello",
    ] {
        rig.run(command).await.expect(0);
    }
    gateway.stop().await;

    let rows = rig.json("list").await["items"].as_array().unwrap().clone();
    let shows = rows.iter().map(|row| format!("show {}", row["id"].as_str().unwrap()));
    let lists = ["list --reveal", "archive show 1", "approval list", "log", "vendor list"];
    let mut said = json!({});
    for command in shows.chain(lists.map(String::from)) {
        said[&command] = rig.json(&command).await;
    }
    let (database, mut ledger) = (rig.database(), rig.ledger().await);
    let kind = ledger.either("sqlite", "postgres");
    fs::create_dir_all(&folder).unwrap();
    let answers = fs::File::create_new(folder.join(format!("{kind}.json")));
    serde_json::to_writer(answers.expect("a frozen ledger is never replaced"), &said).unwrap();
    if kind == "sqlite" {
        ledger.run("PRAGMA wal_checkpoint(TRUNCATE)").await;
        fs::copy(database, folder.join("sqlite.db")).unwrap();
    } else {
        let dump = postgres_tool("pg_dump", &["--no-owner", "--schema", "didsend", &database]);
        // Only the latest minor releases of psql know these two commands.
        let is_guard =
            |line: &&str| line.starts_with("\\restrict") || line.starts_with("\\unrestrict");
        let lines: Vec<_> = dump.lines().filter(|line| !is_guard(line)).collect();
        fs::write(folder.join("postgres.sql"), lines.join("\n")).unwrap();
    }
}
