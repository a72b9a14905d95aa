//! Kills, stops, freezes and a ledger that cannot be written.

use std::collections::BTreeSet;

use crate::rig::*;

#[tokio::test]
async fn a_kill_after_intake_loses_nothing() {
    let rig = Rig::new(Offers::Neither).await;
    let gateway = rig.serve().await;
    let soon = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(3);
    gateway
        .accept(json!({ "id": "n", "to": TO, "body": "Hello", "send_at": soon.to_string() }))
        .await;
    gateway.kill();

    rig.serve().await.until("n", "SENT").await;

    assert_eq!(rig.calls_and_deliveries(TO), (1, 1));
}

#[tokio::test]
async fn a_kill_during_a_call_ends_in_one_send_whether_or_not_it_had_arrived() {
    let mut rig = Rig::new(Offers::Lookup).await;
    rig.mock.script("arrived", [Act::deliver().over(Wire::Held)]);
    rig.mock.script("lost", [Act::lose_request().over(Wire::Held)]);
    let gateway = rig.set("vendors.acme.timeout = '3s'").serve().await;
    gateway.send("arrived", "arrived").await;
    gateway.send("lost", "lost").await;
    rig.until_calls(2).await;
    gateway.kill();

    let gateway = rig.serve().await;

    for (id, calls) in [("arrived", 1), ("lost", 2)] {
        assert_eq!(gateway.until(id, "SENT").await["history"][2]["reason"], "lease_lapsed");
        assert_eq!(rig.calls_and_deliveries(id), (calls, 1));
    }
}

#[tokio::test]
async fn a_kill_between_the_reply_and_its_commit_ends_in_one_send() {
    let mut rig = Rig::new(Offers::Lookup).await;
    rig.mock.script(TO, [Act::deliver().over(Wire::Held)]);
    let gateway = rig.set("vendors.acme.timeout = '3s'").serve().await;
    gateway.send("n", TO).await;
    rig.until_calls(1).await;
    let mut ledger = rig.ledger().await;
    ledger.refuse_writes().await;
    rig.mock.release();
    until("the outcome is kept", async || gateway.logged("until the ledger can be written").pop())
        .await;
    gateway.kill();
    ledger.allow_writes().await;

    rig.serve().await.until("n", "found_by_lookup").await;

    assert_eq!(rig.calls_and_deliveries(TO), (1, 1));
}

#[tokio::test]
async fn with_no_gateway_left_the_cli_still_shows_a_lapsed_call_as_unknown() {
    let mut rig = Rig::new(Offers::Neither).await;
    rig.mock.script(TO, [Act::deliver().over(Wire::Held)]);
    let gateway = rig.impatient().serve().await;
    gateway.send("n", TO).await;
    rig.until_calls(1).await;
    gateway.kill();

    let listed = until("it is listed", async || {
        rig.json("list --state unknown").await["items"].get(0).cloned()
    })
    .await;

    assert_eq!(listed["reason"], "lease_lapsed");
}

async fn survives_an_unwritable_ledger(
    begin: impl AsyncFn(&mut Database),
    end: impl AsyncFn(&mut Database),
) {
    let mut rig = Rig::new(Offers::Neither).await;
    rig.mock.script("in-flight", [Act::deliver().over(Wire::Held)]);
    let gateway = rig.set("vendors.acme.concurrency = 1").serve().await;
    gateway.send("in-flight", "in-flight").await;
    rig.until_calls(1).await;
    gateway.send("queued", "queued").await;
    let mut ledger = rig.ledger().await;

    begin(&mut ledger).await;
    rig.mock.release();

    until("the outcome is kept", async || gateway.logged("until the ledger can be written").pop())
        .await;
    assert_eq!(gateway.submit(json!({ "id": "new", "to": "new", "body": "Hello" })).await.0, 503);
    assert_eq!(Gateway::answer(gateway.get("/readyz")).await.0, 503);
    assert_eq!(Gateway::answer(gateway.get("/healthz")).await.0, 200);
    assert_eq!(rig.mock.record().calls, 1);

    end(&mut ledger).await;

    gateway.send("new", "new").await;
    for id in ["in-flight", "queued", "new"] {
        assert_eq!(states(&gateway.until(id, "SENT").await), ["PENDING", "SENDING", "SENT"]);
        assert_eq!(rig.calls_and_deliveries(id), (1, 1));
    }
    gateway.fetch("/readyz").await;
}

#[tokio::test]
async fn while_the_ledger_refuses_writes_no_call_starts_and_afterwards_each_is_sent_once() {
    survives_an_unwritable_ledger(Database::refuse_writes, Database::allow_writes).await;
}

#[tokio::test]
async fn while_the_ledger_is_locked_no_call_starts_and_afterwards_each_is_sent_once() {
    let postgres = "BEGIN; LOCK notifications, ledger IN EXCLUSIVE MODE";
    let lock = async |it: &mut Database| it.run(it.either("BEGIN IMMEDIATE", postgres)).await;
    survives_an_unwritable_ledger(lock, async |it: &mut Database| it.run("ROLLBACK").await).await;
}

#[tokio::test]
async fn a_signal_fails_readiness_first_and_then_records_the_calls_in_flight() {
    for signal in ["TERM", "INT"] {
        let mut rig = Rig::new(Offers::Neither).await;
        rig.mock.script(TO, [Act::deliver().over(Wire::Held)]);
        let gateway = rig.set("vendors.acme.concurrency = 1").serve().await;
        gateway.send("in-flight", TO).await;
        rig.until_calls(1).await;
        gateway.send("queued", TO).await;

        gateway.process.signal(signal);

        until("readiness fails", async || {
            (Gateway::answer(gateway.get("/readyz")).await.0 == 503).then_some(())
        })
        .await;
        rig.mock.release();
        gateway.process.finish().await.expect(0);
        assert_eq!(rig.json("show in-flight").await["reason"], "accepted");
        assert_eq!(rig.json("show queued").await["reason"], "queued");
        assert_eq!(rig.mock.record().calls, 1);
    }
}

#[tokio::test]
async fn a_second_signal_stops_at_once_and_says_what_that_costs() {
    let rig = Rig::new(Offers::Neither).await;
    rig.mock.script(TO, [Act::deliver().over(Wire::Held)]);
    let gateway = rig.serve().await;
    gateway.send("n", TO).await;
    rig.until_calls(1).await;

    gateway.process.signal("TERM");
    until("it drains", async || gateway.logged("draining").pop()).await;
    gateway.process.signal("TERM");

    assert_has(gateway.process.finish().await.expect(1).stderr, &["will be UNKNOWN"]);
}

#[tokio::test]
async fn the_signal_of_a_file_size_limit_does_not_kill_the_gateway() {
    let rig = Rig::new(Offers::Neither).await;
    let gateway = rig.serve().await;

    gateway.process.signal("XFSZ");

    gateway.stop().await.expect(0);
}

const LOAD: usize = 600;

/// Sends through a vendor that gets a third of its calls wrong, with three kills on the way.
/// Returns the ledger's records once the faults have passed and nothing is left to do.
async fn under_faults_and_kills(offers: Offers) -> Vec<Value> {
    let mut rig = Rig::new(offers).await;
    rig.set("[vendors.acme]\ntimeout = '2s'\nconcurrency = 16\nretry.attempts = 50");
    if matches!(offers, Offers::Lookup | Offers::Both) {
        // The mock's lookup can be a second behind: more than `settle`, and less than this.
        rig.set("vendors.acme.lookup.settle_unwitnessed = '2s'");
    }
    // A refusal that first meets a kill would leave a vendor with no lookup in doubt for good.
    let refuse = if offers == Offers::Key { 0.0 } else { Faults::ROUGH.refuse };
    rig.mock.set_faults(Faults { refuse, timeout: 0.02, reply_lost: 0.16, ..Faults::ROUGH });
    let rows = (0..LOAD).map(|number| {
        format!("{}\n", json!({ "id": number, "to": format!("+{number}"), "body": "x" }))
    });
    rig.spawn(&["send"], rows.collect::<String>().as_bytes()).finish().await.expect(0);
    for calls in [100, 250, 400] {
        let gateway = rig.serve().await;
        rig.until_calls(calls).await;
        gateway.kill();
    }
    let gateway = rig.serve().await;
    // Each kill can leave rows claimed and never called, and nothing here may call those again.
    rig.until_calls(LOAD as u64 - 3 * 16).await;
    rig.mock.set_faults(Faults { refuse, ..Faults::default() });

    let is_working = async |state| {
        let page = gateway.fetch(&format!("/v1/notifications?limit=1000&state={state}")).await;
        page["items"].as_array().unwrap().iter().any(|record| !record["next_action"].is_null())
    };
    let records = until("all is at rest", async || {
        if is_working("UNKNOWN").await || is_working("PENDING").await || is_working("SENDING").await
        {
            return None;
        }
        let records = gateway.fetch("/v1/notifications?limit=1000&reveal=true").await["items"]
            .as_array()?
            .clone();
        records.iter().all(|record| record["next_action"].is_null()).then_some(records)
    });
    let (records, truth) = (records.await, rig.mock.record());

    let delivered: BTreeSet<_> =
        truth.delivered.iter().map(|message| message.to.as_str()).collect();
    assert_eq!(delivered.len(), truth.delivered.len(), "someone got a message twice");
    assert_eq!(records.len(), LOAD);
    for record in &records {
        let was_delivered = delivered.contains(record["to"].as_str().unwrap());
        let was_refused = truth.refused.contains(record["idempotency_key"].as_str().unwrap());
        match record["state"].as_str().unwrap() {
            "SENT" => assert!(was_delivered, "a false SENT: {record}"),
            "FAILED" => assert!(was_refused && !was_delivered, "a false FAILED: {record}"),
            state => assert_eq!(state, "UNKNOWN"),
        }
    }
    assert!(truth.replies_lost.len() > LOAD / 20, "the run was not rough");
    records
}

fn unknown(records: &[Value]) -> usize {
    records.iter().filter(|record| record["state"] == "UNKNOWN").count()
}

#[tokio::test]
async fn faults_and_kills_leave_no_doubt_with_a_key_and_a_lookup() {
    assert_eq!(unknown(&under_faults_and_kills(Offers::Both).await), 0);
}

#[tokio::test]
async fn faults_and_kills_leave_no_doubt_with_a_key() {
    assert_eq!(unknown(&under_faults_and_kills(Offers::Key).await), 0);
}

#[tokio::test]
async fn faults_and_kills_leave_no_doubt_with_a_lookup() {
    assert_eq!(unknown(&under_faults_and_kills(Offers::Lookup).await), 0);
}

#[tokio::test]
async fn faults_and_kills_leave_doubt_but_no_duplicate_with_neither() {
    assert!(unknown(&under_faults_and_kills(Offers::Neither).await) > LOAD / 20);
}
