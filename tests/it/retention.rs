//! Retention and erasure leave nothing behind, and hold up no one.

use std::fs;

use crate::{broker::signed, rig::*};

const PERSON: &str = "+447400123456";
const MIB: u64 = 1 << 20;
/// The log is allowed to reach 32 MiB between checkpoints.
const LARGEST_WAL: u64 = 64 * MIB;

fn code_for_person(id: &str) -> Value {
    json!({ "id": id, "to": PERSON, "body": "Your parcel is on its way" })
}

/// SQLite's files, or every row of PostgreSQL's tables.
async fn stored_text(rig: &Rig) -> String {
    if !rig.database().starts_with("postgres") {
        let read = |name| fs::read(rig.path(name)).unwrap_or_default();
        let files = ["didsend.db-wal", "didsend.db"].map(read).concat();
        return String::from_utf8_lossy(&files).into();
    }
    let (mut ledger, mut text) = (rig.ledger().await, String::new());
    let tables = "SELECT CAST(tablename AS TEXT) FROM pg_tables WHERE schemaname = 'didsend'";
    for table in ledger.texts(tables).await {
        text += &ledger.texts(&format!("SELECT CAST(t AS TEXT) FROM {table} AS t")).await.concat();
    }
    text
}

async fn until_stored_nowhere(rig: &Rig, secrets: &[String]) {
    until(&format!("none of {secrets:?} is stored"), async || {
        let text = stored_text(rig).await;
        (!secrets.iter().any(|secret| text.contains(secret))).then_some(())
    })
    .await;
}

/// Reading a SQLite file drops this process's locks on it, so no connection may be open then.
async fn close(ledger: Database) {
    if let Database::Sqlite(connection) = ledger {
        sqlx::Connection::close(connection).await.unwrap();
    }
}

async fn until_erased(rig: &Rig, id: &str) {
    let show = format!("show {id}");
    until("it is erased", async || (rig.json(&show).await["erasure"] == "done").then_some(()))
        .await;
}

async fn payload_hashes(rig: &Rig) -> Vec<String> {
    let hashes = "SELECT DISTINCT payload_hash FROM names WHERE id LIKE 'p%'";
    let mut ledger = rig.ledger().await;
    let hashes = ledger.texts(hashes).await;
    close(ledger).await;
    hashes
}

#[tokio::test]
async fn an_erased_persons_payload_hash_is_gone_and_the_id_still_dedupes() {
    let rig = Rig::new(Offers::Neither).await;
    let gateway = rig.serve().await;
    let rows = ids(300).into_iter().flat_map(|id| [code_for_person(&format!("p{id}")), note(&id)]);
    gateway.batch(rows).await;
    gateway.until_count("SENT", 600).await;
    let hashes = payload_hashes(&rig).await;
    assert_has(stored_text(&rig).await, &[&hashes[0]]);

    rig.run(&format!("erase --to {PERSON} --yes")).await.expect(0);

    assert!(!stored_text(&rig).await.contains(&hashes[0]), "the hash is still stored");
    let again =
        [code_for_person("pn00000"), note("pn00001"), json!({ "id": "pn00002", "to": 1.5 })];
    assert_eq!(gateway.batch(again).await, [200; 3]);
    assert_eq!(gateway.submit(code_for_person("n00000")).await.0, 409);
    assert_eq!(gateway.submit(json!({ "id": "n00000", "to": 1.5 })).await.0, 422);
    assert_eq!((rig.mock.record().calls, gateway.count("PENDING").await), (600, 0));
    rig.run("ledger verify").await.expect(0);
}

/// Archives a signed message to the person, and replays its correction as `p`. A subscriber that
/// is down keeps its event queued. Returns every hash of the two messages.
async fn archive_and_correct(rig: &mut Rig) -> (Gateway, Vec<String>) {
    let (queue, (_socket, dead)) = (Queue::new(), dead_address());
    rig.set(&queue.source()).set(&format!(
        "[subscribers.down]\nkind = 'webhook'\nurl = 'http://{dead}/'\nsigning_secrets = ['{SECRET}']\nevents = ['message.archived']"
    ));
    let gateway = rig.serve().await;
    gateway.until_source("up").await;
    queue.publish_raw([signed(json!({ "id": "p", "to": PERSON }), SECRET)]).await;
    rig.until_archived(1).await;
    rig.write("fixed.json", code_for_person("p").to_string());
    rig.run("archive replay 1 --note fixed --file fixed.json").await.expect(0);
    let correction = gateway.until("p", "SENT").await["correction"].clone();

    let mut ledger = rig.ledger().await;
    assert_eq!(ledger.count("events").await, 1);
    let headers: Value = ledger.texts("SELECT signature FROM archive").await[0].parse().unwrap();
    close(ledger).await;
    let hashes = [&correction["original_sha256"], &correction["sha256"], &headers[2]];
    let mut hashes = hashes.map(|it| it.as_str().unwrap().to_owned()).to_vec();
    hashes.extend(payload_hashes(rig).await);
    assert!(hashes.iter().all(|hash| hash.len() > 30), "{hashes:?}");
    (gateway, hashes)
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn erase_leaves_no_hash_in_the_archive_a_correction_or_a_queued_event() {
    let mut rig = Rig::new(Offers::Neither).await;
    let (gateway, hashes) = archive_and_correct(&mut rig).await;

    rig.run(&format!("erase --to {PERSON} --yes")).await.expect(0);

    let text = stored_text(&rig).await;
    let left: Vec<_> = hashes.iter().filter(|hash| text.contains(*hash)).collect();
    assert!(left.is_empty(), "{left:?} are left of {hashes:?}");
    assert_eq!(pick(&rig.json("archive show 1").await, ["erased", "sha256"]), json!([true, ""]));
    let record = gateway.record("p").await;
    let correction = pick(&record["correction"], ["archive_entry", "original_sha256", "sha256"]);
    assert_eq!(correction, json!([1, "", "corrected"]));
    assert_has(record["history"].to_string(), &["archive entry 1, corrected"]);
    rig.run("ledger verify").await.expect(0);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn retention_leaves_no_hash_either() {
    for period in ["personal_data", "records"] {
        let mut rig = Rig::new(Offers::Neither).await;
        let (gateway, hashes) = archive_and_correct(&mut rig).await;
        gateway.stop().await;

        let _gateway = rig.set(&format!("retention.{period} = '1ms'")).serve().await;

        until_stored_nowhere(&rig, &hashes).await;
    }
}

#[tokio::test]
async fn the_hash_that_an_earlier_release_kept_goes_when_a_gateway_starts() {
    let rig = Rig::new(Offers::Neither).await;
    rig.run(&format!("send --id p --to {PERSON} --body x")).await.expect(0);
    rig.run("send --id kept --to kept --body x").await.expect(0);
    let hashes = payload_hashes(&rig).await;
    rig.run(&format!("erase --to {PERSON} --yes")).await.expect(0);
    let mut ledger = rig.ledger().await;
    ledger.run(&format!("UPDATE names SET payload_hash = '{}' WHERE id = 'p'", hashes[0])).await;
    close(ledger).await;

    let gateway = rig.serve().await;

    until_stored_nowhere(&rig, &hashes).await;
    assert_eq!(gateway.batch([note("p"), note("kept")]).await, [200, 409]);
}

#[tokio::test]
async fn what_retention_erases_on_an_idle_ledger_is_soon_in_no_file() {
    let mut rig = Rig::on_sqlite(Offers::Neither).await;
    let gateway = rig.set("retention.personal_data = '100ms'").serve().await;

    gateway.accept(code_for_person("p")).await;

    until_erased(&rig, "p").await;
    until_stored_nowhere(&rig, &[PERSON[1..].into()]).await;
}

#[tokio::test]
async fn an_erasure_that_waited_for_a_call_is_soon_in_no_file_of_a_busy_ledger() {
    let rig = Rig::on_sqlite(Offers::Neither).await;
    rig.mock.script(PERSON, [Act::deliver().over(Wire::Held)]);
    let gateway = rig.serve().await;
    gateway.accept(code_for_person("p")).await;
    rig.until_calls(1).await;
    rig.run(&format!("erase --to {PERSON} --yes")).await.expect(0);
    let traffic = async {
        for number in 0.. {
            gateway.accept(note(&format!("n{number}"))).await;
        }
    };

    let erasure = async {
        rig.until_calls(20).await;
        rig.mock.release();
        until_erased(&rig, "p").await;
        until_stored_nowhere(&rig, &[PERSON[1..].into()]).await;
    };

    tokio::select! {
        () = traffic => unreachable!(),
        () = erasure => {}
    }
}

#[tokio::test]
async fn a_long_reader_delays_only_the_emptying_of_the_log() {
    let rig = Rig::on_sqlite(Offers::Neither).await;
    let gateway = rig.serve().await;
    gateway.accept(code_for_person("p")).await;
    gateway.until("p", "SENT").await;
    let mut reader = rig.ledger().await;
    reader.run("BEGIN; SELECT count(*) FROM contents").await;

    let erased = rig.json(&format!("erase --to {PERSON} --yes")).await;

    assert_has(erased["out_of_reach"].to_string(), &["write-ahead log"]);
    let mut numbers = 0..;
    until("the gateway warns of the reader", async || {
        let id = format!("n{}", numbers.next().unwrap());
        gateway.accept(note(&id)).await;
        gateway.until(&id, "SENT").await;
        gateway.logged("erased data is still in").pop()
    })
    .await;
    close(reader).await;
    until_stored_nowhere(&rig, &[PERSON[1..].into()]).await;
}

/// Stores e-mails of 1 MiB to the person. They have expired, so none is sent.
async fn with_large_mail(count: usize) -> Rig {
    let rig = Rig::on_sqlite(Offers::Neither).await;
    let body = "x".repeat(MIB as usize);
    for some in ids(count).chunks(25) {
        let line = |id| {
            let rest = r#""expires_at":"2001-01-01T00:00:00Z""#;
            format!("{{\"id\":\"{id}\",\"to\":\"{PERSON}\",\"body\":\"{body}\",{rest}}}\n")
        };
        rig.write("mail.jsonl", some.iter().map(line).collect::<String>());
        rig.run("send --file mail.jsonl").await.expect(0);
    }
    rig
}

/// The size that the write-ahead log reaches during `work`. It holds each transaction whole.
async fn largest_wal(rig: &Rig, work: impl Future<Output = ()>) -> u64 {
    let mut largest = 0;
    let watch = async {
        loop {
            largest =
                largest.max(fs::metadata(rig.path("didsend.db-wal")).map_or(0, |it| it.len()));
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
    };
    tokio::select! {
        () = watch => {}
        () = work => {}
    }
    println!("the log reached {} MiB", largest / MIB);
    largest
}

#[tokio::test]
async fn retention_takes_large_mail_in_small_transactions() {
    let cases = [("personal_data", "contents", 300), ("records", "notifications", 75)];
    for (period, table, count) in cases {
        let mut rig = with_large_mail(count).await;
        rig.set(&format!("retention.{period} = '1ms'"));

        let retention = async {
            let _gateway = rig.serve().await;
            rig.ledger().await.until_count(table, 0).await;
        };

        assert!(largest_wal(&rig, retention).await < LARGEST_WAL);
    }
}

#[tokio::test]
async fn erase_takes_large_mail_in_small_transactions() {
    let rig = with_large_mail(75).await;

    let erase = async {
        assert_eq!(rig.json(&format!("erase --to {PERSON} --yes")).await["erased"], 75);
    };

    assert!(largest_wal(&rig, erase).await < LARGEST_WAL);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn large_poison_is_archived_and_erased_in_small_transactions() {
    let (mut rig, queue) = (Rig::on_sqlite(Offers::Neither).await, Queue::new());
    queue.declare(&[]).await;
    let poison = |id: String| ((id + &"x".repeat(MIB as usize)).into_bytes(), Default::default());
    queue.publish_raw(ids(75).into_iter().map(poison)).await;
    rig.set(&queue.source());
    let until_there_are = async |rig: &Rig, entries: &str| {
        let gateway = rig.serve().await;
        rig.ledger().await.until_count(entries, 75).await;
        gateway.stop().await;
    };

    assert!(largest_wal(&rig, until_there_are(&rig, "archive")).await < LARGEST_WAL);
    rig.set("retention.personal_data = '1ms'");
    assert!(
        largest_wal(&rig, until_there_are(&rig, "archive WHERE raw IS NULL")).await < LARGEST_WAL
    );
}

#[tokio::test]
async fn retention_and_erase_pass_over_a_row_that_cannot_be_read() {
    let mut rig = Rig::new(Offers::Neither).await;
    let gateway = rig.serve().await;
    gateway.batch([code_for_person("bad"), code_for_person("p"), note("a"), note("b")]).await;
    gateway.until_count("SENT", 4).await;
    gateway.stop().await;
    let mut ledger = rig.ledger().await;
    ledger.run("UPDATE notifications SET facts = '[' WHERE id = 'bad'").await;
    ledger.run("UPDATE contents SET labels = '[' WHERE recipient = 'a'").await;

    let erased = rig.json(&format!("erase --to {PERSON} --yes")).await;
    assert_eq!(pick(&erased, ["erased", "unreadable"]), json!([1, ["bad"]]));

    for (period, table) in [("personal_data", "contents"), ("records", "notifications")] {
        let gateway = rig.set(&format!("retention.{period} = '1ms'")).serve().await;
        ledger.until_count(table, 1).await;
        gateway.stop().await;
    }
    assert_eq!(ledger.texts("SELECT id FROM notifications").await, ["bad"]);
}
