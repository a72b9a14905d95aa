//! A row that cannot be read is set aside and named, and harms nothing else.

use crate::{alerts::Hook, held_outcomes::five_calls_in_flight, rig::*};

const ITS_ROW: &str = "seq = (SELECT seq FROM names WHERE id = 'bad')";

/// Stores `bad` with no gateway, and then damages it.
async fn damage(rig: &Rig, change: &str) -> Database {
    rig.run("send --id bad --to bad --body Hello").await.expect(0);
    let mut ledger = rig.ledger().await;
    ledger.run(&format!("{change} WHERE {ITS_ROW}")).await;
    ledger
}

async fn flaws(rig: &Rig) -> Value {
    let report = rig.run("ledger verify --json").await.expect(2).json();
    report["flaws"].as_array().unwrap().iter().map(|it| pick(it, ["id", "breach"])).collect()
}

#[tokio::test]
async fn an_unreadable_row_that_comes_due_costs_no_other_call_its_outcome() {
    let mut rig = Rig::new(Offers::Neither).await;
    let hook = Hook::attach(&mut rig).await;
    let gateway = five_calls_in_flight(rig.set("vendors.acme.concurrency = 5")).await;
    damage(&rig, "UPDATE notifications SET facts = 'not JSON'").await;
    gateway.accept(note("next")).await;

    rig.mock.release();

    gateway.until_count("SENT", 6).await;
    assert_eq!(rig.recipients(), [ids(5), vec!["next".into()]].concat());
    let alert = hook.until_posts(1).await.remove(0);
    assert_eq!(
        pick(&alert, ["alert", "vendor", "count", "oldest_id"]),
        json!(["unreadable_row", "acme", 1, "bad"])
    );
    assert_has(gateway.metrics().await, &[r#"{vendor="acme",alert="unreadable_row"} 1"#]);
}

#[tokio::test]
async fn whichever_part_of_a_row_is_damaged_the_others_are_sent_and_verify_names_it() {
    let damages = [
        "UPDATE notifications SET facts = '{\"calls\": 7}'",
        "UPDATE notifications SET facts = '{}'",
        "UPDATE notifications SET purpose = '['",
        "UPDATE notifications SET priority = 'soon'",
        "UPDATE notifications SET idempotency_key = 'x'",
        "UPDATE contents SET message = '{\"to\": 7}'",
        "DELETE FROM contents",
        "INSERT INTO history SELECT seq, 2, at, reason, event FROM history",
    ];
    for change in damages {
        println!("{change}");
        let rig = Rig::new(Offers::Neither).await;
        damage(&rig, change).await;
        rig.enqueue(3).await;

        rig.serve().await.until_count("SENT", 3).await;

        assert_eq!(rig.recipients(), ids(3));
        assert_eq!(flaws(&rig).await, json!([["bad", "unreadable"]]));
        assert_has(rig.run("check").await.expect(2).stdout, &["bad", "unreadable-row.md"]);
    }
}

#[tokio::test]
async fn text_that_is_not_utf8_fails_only_its_own_row() {
    let rig = Rig::on_sqlite(Offers::Neither).await;
    damage(&rig, "UPDATE notifications SET facts = CAST(x'7bff7d' AS TEXT)").await;
    rig.enqueue(3).await;

    rig.serve().await.until_count("SENT", 3).await;

    assert_eq!(flaws(&rig).await, json!([["bad", "unreadable"]]));
}

#[tokio::test]
async fn commands_name_an_unreadable_row_and_carry_on_past_it() {
    let rig = Rig::new(Offers::Neither).await;
    rig.enqueue(2).await;
    damage(&rig, "UPDATE notifications SET facts = 'not JSON'").await;
    rig.enqueue(4).await;

    for command in ["show bad", "cancel bad"] {
        assert_has(rig.run(command).await.expect(1).stderr, &["\"bad\"", "unreadable-row.md"]);
    }
    assert_eq!(rig.run("ledger verify --json").await.expect(2).json()["checked"], 5);
    assert_eq!(rig.json("list").await["items"].as_array().unwrap().len(), 4);
    let cancel = rig.run("cancel --state pending --yes").await.expect(1);
    assert_has(cancel.stdout + &cancel.stderr, &["1 could not be cancelled, and may still be"]);
    assert_eq!(rig.json("list --state skipped").await["items"].as_array().unwrap().len(), 4);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn the_id_of_an_unreadable_row_is_still_a_duplicate_and_blocks_no_queue() {
    let (mut rig, queue) = (Rig::new(Offers::Neither).await, Queue::new());
    damage(&rig, "UPDATE notifications SET facts = 'not JSON'").await;
    queue.declare(&[]).await;
    queue.publish([note("bad"), note("good")]).await;

    let gateway = rig.set(&queue.source()).serve().await;

    gateway.until("good", "SENT").await;
    gateway.stop().await;
    assert_eq!((rig.recipients(), queue.left().await), (vec!["good".into()], 0));
}

#[tokio::test]
async fn a_row_that_is_corrected_is_put_back_and_sent_once() {
    let mut rig = Rig::new(Offers::Neither).await;
    let hook = Hook::attach(&mut rig).await;
    let mut ledger = damage(&rig, "UPDATE notifications SET facts = '!' || facts").await;
    let gateway = rig.serve().await;
    hook.until_posts(1).await;

    ledger.run(&format!("UPDATE notifications SET facts = substr(facts, 2) WHERE {ITS_ROW}")).await;

    gateway.until("bad", "SENT").await;
    assert_eq!(hook.story(2).await, ["acme unreadable_row firing", "acme unreadable_row resolved"]);
    assert_eq!(rig.recipients(), ["bad"]);
    rig.run("ledger verify").await.expect(0);
}

#[tokio::test]
async fn a_reply_that_comes_while_its_row_is_unreadable_is_recorded_once_the_row_is_put_back() {
    let mut rig = Rig::new(Offers::Neither).await;
    let hook = Hook::attach(&mut rig).await;
    let gateway = five_calls_in_flight(rig.set("vendors.acme.timeout = '4s'")).await;
    let mut ledger = rig.ledger().await;
    ledger.run("UPDATE notifications SET facts = '!' || facts").await;
    rig.mock.release();
    hook.until_posts(1).await;

    ledger.run("UPDATE notifications SET facts = substr(facts, 2)").await;

    gateway.until_count("SENT", 5).await;
    assert_eq!((rig.recipients(), rig.mock.record().calls), (ids(5), 5));
    rig.run("ledger verify").await.expect(0);
}

#[tokio::test]
async fn an_unreadable_witness_keeps_no_other_row_in_doubt() {
    let mut rig = Rig::new(Offers::Lookup).await;
    let gateway = rig.impatient().serve().await;
    gateway.accept(note("bad")).await;
    gateway.until("bad", "SENT").await;
    rig.ledger().await.run(&format!("UPDATE contents SET message = '[' WHERE {ITS_ROW}")).await;
    rig.mock.script("n", [Act::lose_request()]);

    gateway.accept(note("n")).await;

    gateway.until("n", "SENT").await;
    assert_eq!(rig.calls_and_deliveries("n"), (2, 1));
}

#[tokio::test]
async fn a_vendor_whose_stored_breaker_is_unreadable_is_paused_alone_until_it_is_resumed() {
    let mut rig = Rig::new(Offers::Neither).await;
    let backup = rig.add_backup().await;
    rig.run("migrate").await.expect(0);
    rig.ledger().await.run("INSERT INTO gates VALUES ('vendor', 'acme', 'not JSON')").await;
    let gateway = rig.serve().await;

    gateway.batch([note("anywhere"), note_with("only-acme", json!({ "route": "acme" }))]).await;

    gateway.until("anywhere", "SENT").await;
    assert_eq!((delivered(&backup), rig.mock.record().calls), (vec!["anywhere".into()], 0));
    assert_has(rig.run("vendor list").await.stdout, &["cannot be read", "vendor resume"]);
    rig.run("vendor resume acme").await.expect(0);
    gateway.until("only-acme", "SENT").await;
}

#[tokio::test]
async fn a_repair_keeps_what_the_history_knows_and_sends_nothing() {
    let mut rig = Rig::new(Offers::Neither).await;
    let hook = Hook::attach(&mut rig).await;
    rig.set("alerts.unknown_older_than = '1h'");
    let gateway = rig.in_doubt([lose_reply()]).await;
    gateway.accept(note("sent")).await;
    gateway.until("sent", "SENT").await;
    gateway.stop().await;
    assert_has(rig.run("ledger repair sent --note x").await.expect(1).stderr, &["can be read"]);
    let mut ledger = damage(&rig, "UPDATE contents SET message = '['").await;
    ledger.run("UPDATE notifications SET facts = '[', priority = 'soon'").await;
    let gateway = rig.serve().await;
    hook.until_posts(1).await;

    for (id, state) in [("n", "UNKNOWN"), ("sent", "SENT"), ("bad", "SKIPPED")] {
        assert_eq!(rig.json(&format!("ledger repair {id} --note disk")).await["state"], state);
        assert_eq!(gateway.until_at_rest(id).await["state"], state);
    }

    assert_eq!(hook.story(2).await, ["acme unreadable_row firing", "acme unreadable_row resolved"]);
    rig.run("ledger verify").await.expect(0);
    assert_eq!(rig.mock.record().calls, 2);
}
