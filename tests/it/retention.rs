//! Retention and erasure leave no trace of personal data, not even a hash, and work in transactions
//! small enough not to block other writes.

use std::fs;

use crate::rig::*;

/// The recipient whose data is erased.
const RECIPIENT: &str = "+447400123456";
const MIB: u64 = 1 << 20;
/// Twice the 32 MiB that the write-ahead log may reach between checkpoints.
const LARGEST_WAL: u64 = 64 * MIB;

fn to_recipient(id: &str) -> Value {
    json!({ "id": id, "to": RECIPIENT, "body": "Your parcel is on its way" })
}

/// Closes a connection now. Reading a SQLite file directly drops this process's locks on the file,
/// so no connection may be open when [`stored_text`] runs.
async fn close(ledger: Database) {
    if let Database::Sqlite(connection) = ledger {
        sqlx::Connection::close(connection).await.unwrap();
    }
}

async fn wait_until_erased(rig: &Rig, id: &str) {
    let show = format!("show {id}");
    wait_until("the notification is erased", async || {
        rig.run_json(&show).await["erasure"] == "done"
    })
    .await;
}

async fn payload_hashes(rig: &Rig) -> Vec<String> {
    let mut ledger = rig.open_ledger().await;
    let hex = ledger.sqlite_or_postgres("lower(hex(payload_hash))", "encode(payload_hash, 'hex')");
    let hashes = format!("SELECT DISTINCT {hex} FROM contents WHERE recipient = '{RECIPIENT}'");
    let hashes = ledger.select_texts(&hashes).await;
    close(ledger).await;
    hashes
}

#[tokio::test]
async fn an_erased_recipients_payload_hash_is_gone_and_the_id_still_dedupes() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.serve().await;
    let rows =
        ids(300).into_iter().flat_map(|id| [to_recipient(&format!("p{id}")), notification(&id)]);
    gateway.submit_batch(rows).await;
    gateway.wait_for_count("SENT", 600).await;
    let hashes = payload_hashes(&rig).await;
    assert_contains(stored_text(&rig).await, &[&hashes[0]]);

    rig.run(&format!("erase --to {RECIPIENT} --yes")).await.expect_exit(0);

    assert!(!stored_text(&rig).await.contains(&hashes[0]), "the hash is still stored");
    let again =
        [to_recipient("pn00000"), notification("pn00001"), json!({ "id": "pn00002", "to": 1.5 })];
    assert_eq!(gateway.submit_batch(again).await, [200; 3]);
    assert_eq!(gateway.submit(to_recipient("n00000")).await.0, 409);
    assert_eq!(gateway.submit(json!({ "id": "n00000", "to": 1.5 })).await.0, 422);
    assert_eq!((rig.mock.record().calls, gateway.count("PENDING").await), (600, 0));
    rig.run("ledger verify").await.expect_exit(0);
}

/// Archives a signed message to [`RECIPIENT`], and redrives its correction as `p`. A subscriber is
/// down, so the event about the archived message stays queued. Returns every hash of the two
/// messages.
async fn archive_and_correct(rig: &mut Rig) -> (Gateway, Vec<String>) {
    let queue = Queue::new();
    let (_socket, dead) = dead_address();
    rig.set(&queue.source_config()).set(&format!(
        "[subscribers.down]\nkind = 'webhook'\nurl = 'http://{dead}/'\nsigning_secrets = ['{SECRET}']\nevents = ['message.archived']"
    ));
    let gateway = rig.serve().await;
    gateway.wait_for_source("up").await;
    queue.publish_raw([signed_message(json!({ "id": "p", "to": RECIPIENT }), SECRET)]).await;
    rig.wait_for_archived(1).await;
    rig.write("fixed.json", to_recipient("p").to_string());
    rig.run("archive replay 1 --note fixed --file fixed.json").await.expect_exit(0);
    let correction = gateway.wait_for("p", "SENT").await["correction"].clone();

    let mut ledger = rig.open_ledger().await;
    assert_eq!(ledger.count("events").await, 1);
    let headers: Value =
        ledger.select_texts("SELECT signature FROM archive").await[0].parse().unwrap();
    close(ledger).await;
    let hashes = [&correction["original_sha256"], &correction["sha256"], &headers[2]];
    let mut hashes = hashes.map(|hash| hash.as_str().unwrap().to_owned()).to_vec();
    hashes.extend(payload_hashes(rig).await);
    assert!(hashes.iter().all(|hash| hash.len() > 30), "{hashes:?}");
    (gateway, hashes)
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn erase_leaves_no_hash_in_the_archive_a_correction_or_a_queued_event() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let (gateway, hashes) = archive_and_correct(&mut rig).await;

    rig.run(&format!("erase --to {RECIPIENT} --yes")).await.expect_exit(0);

    let text = stored_text(&rig).await;
    let left: Vec<_> = hashes.iter().filter(|hash| text.contains(*hash)).collect();
    assert!(left.is_empty(), "{left:?} are left of {hashes:?}");
    assert_eq!(
        pick(&rig.run_json("archive show 1").await, ["erased", "sha256"]),
        json!([true, ""])
    );
    let record = gateway.fetch_record("p").await;
    let correction = pick(&record["correction"], ["archive_entry", "original_sha256", "sha256"]);
    assert_eq!(correction, json!([1, "", "corrected"]));
    assert_contains(record["history"].to_string(), &["archive entry 1, corrected"]);
    rig.run("ledger verify").await.expect_exit(0);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn retention_leaves_no_hash_in_the_archive_a_correction_or_a_queued_event() {
    for period in ["personal_data", "records"] {
        let mut rig = Rig::new(VendorOffers::Nothing).await;
        let (gateway, hashes) = archive_and_correct(&mut rig).await;
        gateway.stop().await;

        let _gateway = rig.set(&format!("retention.{period} = '1ms'")).serve().await;

        wait_until_stored_nowhere(&rig, &hashes).await;
    }
}

#[tokio::test]
async fn what_retention_erases_on_an_idle_ledger_is_soon_in_no_file() {
    let mut rig = Rig::on_sqlite(VendorOffers::Nothing).await;
    let gateway = rig.set("retention.personal_data = '100ms'").serve().await;

    gateway.accept(to_recipient("p")).await;

    wait_until_erased(&rig, "p").await;
    wait_until_stored_nowhere(&rig, &[RECIPIENT[1..].into()]).await;
}

#[tokio::test]
async fn an_erasure_that_waited_for_a_call_is_soon_in_no_file_of_a_busy_ledger() {
    let rig = Rig::on_sqlite(VendorOffers::Nothing).await;
    rig.mock.script(RECIPIENT, [Act::deliver().over(Wire::Held)]);
    let gateway = rig.serve().await;
    gateway.accept(to_recipient("p")).await;
    rig.wait_for_calls(1).await;
    rig.run(&format!("erase --to {RECIPIENT} --yes")).await.expect_exit(0);
    let traffic = async {
        for number in 0.. {
            gateway.accept(notification(&format!("n{number}"))).await;
        }
    };

    let erasure = async {
        rig.wait_for_calls(20).await;
        rig.mock.release();
        wait_until_erased(&rig, "p").await;
        wait_until_stored_nowhere(&rig, &[RECIPIENT[1..].into()]).await;
    };

    tokio::select! {
        () = traffic => unreachable!(),
        () = erasure => {}
    }
}

#[tokio::test]
async fn a_long_reader_delays_only_the_emptying_of_the_write_ahead_log() {
    let rig = Rig::on_sqlite(VendorOffers::Nothing).await;
    let gateway = rig.serve().await;
    gateway.accept(to_recipient("p")).await;
    gateway.wait_for("p", "SENT").await;
    let mut reader = rig.open_ledger().await;
    reader.run("BEGIN; SELECT count(*) FROM contents").await;

    let erased = rig.run_json(&format!("erase --to {RECIPIENT} --yes")).await;

    assert_contains(erased["out_of_reach"].to_string(), &["write-ahead log"]);
    let mut numbers = 0..;
    wait_for_some("the gateway warns of the reader", async || {
        let id = format!("n{}", numbers.next().unwrap());
        gateway.accept(notification(&id)).await;
        gateway.wait_for(&id, "SENT").await;
        gateway.logged("erased data is still in").pop()
    })
    .await;
    close(reader).await;
    wait_until_stored_nowhere(&rig, &[RECIPIENT[1..].into()]).await;
}

/// Stores e-mails of 1 MiB to [`RECIPIENT`]. They have already expired, so none is sent.
async fn rig_with_large_mail(count: usize) -> Rig {
    let rig = Rig::on_sqlite(VendorOffers::Nothing).await;
    let body = "x".repeat(MIB as usize);
    for chunk in ids(count).chunks(25) {
        let line = |id| {
            let rest = r#""expires_at":"2001-01-01T00:00:00Z""#;
            format!("{{\"id\":\"{id}\",\"to\":\"{RECIPIENT}\",\"body\":\"{body}\",{rest}}}\n")
        };
        rig.write("mail.jsonl", chunk.iter().map(line).collect::<String>());
        rig.run("send --file mail.jsonl").await.expect_exit(0);
    }
    rig
}

/// The largest size of the write-ahead log during `work`. A transaction must fit in the log, so
/// this bounds the size of the largest transaction.
async fn largest_wal(rig: &Rig, work: impl Future<Output = ()>) -> u64 {
    let mut largest = 0;
    let watch = async {
        loop {
            largest =
                largest.max(fs::metadata(rig.path("didsend.db-wal")).map_or(0, |file| file.len()));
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
async fn retention_removes_large_mail_in_small_transactions() {
    let cases = [("personal_data", "contents", 300), ("records", "notifications", 75)];
    for (period, table, count) in cases {
        let mut rig = rig_with_large_mail(count).await;
        rig.set(&format!("retention.{period} = '1ms'"));

        let retention = async {
            let _gateway = rig.serve().await;
            rig.open_ledger().await.wait_for_count(table, 0).await;
        };

        assert!(largest_wal(&rig, retention).await < LARGEST_WAL);
    }
}

#[tokio::test]
async fn erase_removes_large_mail_in_small_transactions() {
    let rig = rig_with_large_mail(75).await;

    let erase = async {
        assert_eq!(rig.run_json(&format!("erase --to {RECIPIENT} --yes")).await["erased"], 75);
    };

    assert!(largest_wal(&rig, erase).await < LARGEST_WAL);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn large_poison_is_archived_and_erased_in_small_transactions() {
    let mut rig = Rig::on_sqlite(VendorOffers::Nothing).await;
    let queue = Queue::new();
    queue.declare(&[]).await;
    let poison = |id: String| ((id + &"x".repeat(MIB as usize)).into_bytes(), Default::default());
    queue.publish_raw(ids(75).into_iter().map(poison)).await;
    rig.set(&queue.source_config());
    let serve_until_75_rows_in = async |rig: &Rig, table: &str| {
        let gateway = rig.serve().await;
        rig.open_ledger().await.wait_for_count(table, 75).await;
        gateway.stop().await;
    };

    assert!(largest_wal(&rig, serve_until_75_rows_in(&rig, "archive")).await < LARGEST_WAL);
    rig.set("retention.personal_data = '1ms'");
    assert!(
        largest_wal(&rig, serve_until_75_rows_in(&rig, "archive WHERE raw IS NULL")).await
            < LARGEST_WAL
    );
}

#[tokio::test]
async fn retention_and_erase_skip_a_row_that_cannot_be_read() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.serve().await;
    gateway
        .submit_batch([
            to_recipient("bad"),
            to_recipient("p"),
            notification("a"),
            notification("b"),
        ])
        .await;
    gateway.wait_for_count("SENT", 4).await;
    gateway.stop().await;
    let mut ledger = rig.open_ledger().await;
    ledger.update_notifications("delivery_state = '[' WHERE id = 'bad'").await;
    ledger.run("UPDATE contents SET labels = '[' WHERE recipient = 'a'").await;

    let erased = rig.run_json(&format!("erase --to {RECIPIENT} --yes")).await;
    assert_eq!(pick(&erased, ["erased", "unreadable"]), json!([1, ["bad"]]));

    for (period, table) in [("personal_data", "contents"), ("records", "notifications")] {
        let gateway = rig.set(&format!("retention.{period} = '1ms'")).serve().await;
        ledger.wait_for_count(table, 1).await;
        gateway.stop().await;
    }
    assert_eq!(ledger.select_texts("SELECT id FROM notifications").await, ["bad"]);
}
