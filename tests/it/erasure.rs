//! Erasure and retention.

use crate::rig::*;

const PERSONAL: [&str; 4] = ["contents", "labels", "requests", "replies"];

fn private(id: &str, to: &str) -> Value {
    json!({ "id": id, "to": to, "body": "secret ".repeat(2000), "labels": { "name": "secret" } })
}

#[tokio::test]
async fn erase_stops_open_rows_and_removes_the_data_once_each_has_settled() {
    let mut rig = Rig::new(Offers::Neither).await;
    rig.mock.script("ada@shop.example", [Act::deliver(), lose_reply()]);
    let gateway = rig.add_staff().serve().await;
    for id in ["sent", "unknown"] {
        gateway.accept(private(id, "ada@shop.example")).await;
        gateway.until_at_rest(id).await;
    }
    rig.run("vendor pause acme").await.expect(0);
    gateway.accept(private("pending", "Ada <ADA@shop.example>")).await;
    gateway.accept(note("nada@shop.example")).await;
    let erase = "erase --to ada@shop.example --note request-7";
    assert_has(
        gateway.run_as("ada", erase).await.expect(1).stderr,
        &["It would erase 2", "nothing was erased"],
    );

    let erased = gateway.json_as("ada", &format!("{erase} --yes")).await;

    assert_eq!(pick(&erased, ["erased", "stopped", "waiting"]), json!([2, 2, ["unknown"]]));
    assert_eq!(
        pick(&gateway.record("pending").await, ["reason", "to", "labels"]),
        json!(["erased", null, {}])
    );
    rig.run("replay unknown --note x --accept-duplicate-risk").await.expect(1);
    rig.run("resolve unknown --as sent --note seen").await.expect(0);
    rig.run("resolve unknown --as unknown --note unsure").await.expect(1);
    let mut ledger = rig.ledger().await;
    for table in PERSONAL {
        assert_eq!(ledger.count(table).await, usize::from(table == "contents"), "{table}");
    }
    assert_eq!(
        each(&rig.json("log --action erase").await, ["id", "note"]),
        json!([["a***@shop.example", "request-7"]])
    );
    assert_eq!(gateway.submit(private("sent", "ada@shop.example")).await.0, 200);
    rig.run("vendor resume acme").await.expect(0);
    gateway.until("nada@shop.example", "SENT").await;
    assert_eq!(rig.mock.record().calls, 3);
    rig.run("ledger verify").await.expect(0);
}

#[tokio::test]
async fn nothing_of_an_erased_person_stays_in_a_sqlite_file() {
    let rig = Rig::on_sqlite(Offers::Neither).await;
    let gateway = rig.serve().await;
    for id in ids(50) {
        gateway.batch([private(&format!("p{id}"), "secret@shop.example"), note(&id)]).await;
    }
    gateway.until_count("SENT", 100).await;
    let is_on_disk = || {
        ["didsend.db", "didsend.db-wal"].iter().any(|name| {
            String::from_utf8_lossy(&std::fs::read(rig.path(name)).unwrap()).contains("secret")
        })
    };
    assert!(is_on_disk());

    rig.run("erase --to secret@shop.example --yes").await.expect(0);

    assert!(!is_on_disk());
}

#[tokio::test]
async fn a_reply_that_comes_after_the_erasure_is_not_kept() {
    let rig = Rig::new(Offers::Neither).await;
    rig.mock.script(TO, [Act::deliver().over(Wire::Held)]);
    let gateway = rig.serve().await;
    gateway.send("n", TO).await;
    rig.until_calls(1).await;
    assert_eq!(rig.json(&format!("erase --to {TO} --yes")).await["waiting"], json!(["n"]));

    rig.mock.release();

    assert_eq!(gateway.until("n", "SENT").await["erasure"], "done");
    assert_eq!(rig.ledger().await.count("replies").await, 0);
}

#[tokio::test]
async fn retention_takes_finished_rows_in_two_steps_and_leaves_open_ones_and_an_orders_marks() {
    let mut rig = Rig::new(Offers::Neither).await;
    let about = |id: &str, order: &str, version: u32| {
        note_with(
            id,
            json!({ "order": { "id": order, "version": version }, "effect": "status", "labels": { "a": "b" } }),
        )
    };
    let gateway = rig.set("retention.personal_data = '100ms'").in_doubt([lose_reply()]).await;
    let cancellation = json!({ "id": "end", "order": { "id": "2", "cancelled": true } });
    gateway
        .batch([
            about("v2", "1", 2),
            cancellation,
            note_with("plain", json!({ "order": { "id": "3" } })),
        ])
        .await;
    let mut ledger = rig.ledger().await;

    ledger.until_count("contents", 1).await;
    let sent = gateway.record("v2").await;
    assert_eq!(
        (pick(&sent, ["state", "to"]), entries(&sent, "call_ended").len()),
        (json!(["SENT", null]), 1)
    );
    assert_eq!(gateway.submit(about("v2", "1", 2)).await.0, 200);
    gateway.stop().await;

    let gateway = rig.set("retention.records = '100ms'").serve().await;
    ledger.until_count("notifications", 1).await;
    assert_eq!(
        (ledger.count("history").await, ledger.count("orders").await, gateway.count("SENT").await),
        (3, 2, 0)
    );
    assert_eq!(gateway.record("n").await["to"], TO);
    for (note, reason) in [
        (about("v1", "1", 1), "stale"),
        (about("v2", "1", 2), "same_effect"),
        (about("late", "2", 9), "order_cancelled"),
    ] {
        assert_eq!(gateway.submit(note).await.1["reason"], reason);
    }
    gateway.accept(about("v3", "1", 3)).await;
    rig.until_calls(4).await;
    assert_eq!(rig.recipients(), [TO, "plain", "v2", "v3"]);
    rig.run("ledger verify").await.expect(0);
}

#[tokio::test]
async fn a_reply_for_a_row_that_has_been_removed_harms_no_other() {
    let mut rig = Rig::new(Offers::Neither).await;
    rig.mock.script(TO, [Act::deliver().over(Wire::Held)]);
    let frozen = rig.impatient().serve().await;
    frozen.send("n", TO).await;
    rig.until_calls(1).await;
    frozen.process.signal("STOP");
    rig.mock.release();
    let other = rig.set("retention.records = '1ms'").serve().await;
    other.until("n", "UNKNOWN").await;
    rig.run("resolve n --as sent --note seen").await.expect(0);
    rig.ledger().await.until_count("notifications", 0).await;
    other.stop().await;
    rig.run("send --id next --to next --body x --send-at 2099-01-01T00:00:00Z").await.expect(0);

    frozen.process.signal("CONT");

    frozen.accept(note("last")).await;
    frozen.until("last", "SENT").await;
    assert_eq!(frozen.record("next").await["revision"], 1);
    frozen.stop().await;
}
