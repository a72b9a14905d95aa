//! Nothing is lost or sent twice when a gateway is killed or stopped, or cannot write its ledger.

use std::collections::BTreeSet;

use crate::rig::*;

#[tokio::test]
async fn a_kill_after_intake_loses_nothing() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.serve().await;
    let soon = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(3);
    gateway
        .accept(json!({ "id": "n", "to": TO, "body": "Hello", "send_at": soon.to_string() }))
        .await;
    gateway.kill();

    rig.serve().await.wait_for("n", "SENT").await;

    assert_eq!(rig.calls_and_deliveries(TO), (1, 1));
}

#[tokio::test]
async fn a_kill_during_a_call_ends_in_one_send_whether_or_not_it_had_arrived() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    rig.mock.script("arrived", [Act::deliver().over(Wire::Held)]);
    rig.mock.script("lost", [Act::lose_request().over(Wire::Held)]);
    let gateway = rig.set("vendors.acme.timeout = '3s'").serve().await;
    gateway.send("arrived", "arrived").await;
    gateway.send("lost", "lost").await;
    rig.wait_for_calls(2).await;
    gateway.kill();

    let gateway = rig.serve().await;

    for (id, calls) in [("arrived", 1), ("lost", 2)] {
        assert_eq!(gateway.wait_for(id, "SENT").await["history"][2]["reason"], "lease_lapsed");
        assert_eq!(rig.calls_and_deliveries(id), (calls, 1));
    }
}

#[tokio::test]
async fn a_kill_between_the_reply_and_its_commit_ends_in_one_send() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    rig.mock.script(TO, [Act::deliver().over(Wire::Held)]);
    let gateway = rig.set("vendors.acme.timeout = '3s'").serve().await;
    gateway.send("n", TO).await;
    rig.wait_for_calls(1).await;
    let mut ledger = rig.open_ledger().await;
    ledger.refuse_writes().await;
    rig.mock.release();
    wait_for_some("the outcome is kept", async || {
        gateway.logged("until the ledger can be written").pop()
    })
    .await;
    gateway.kill();
    ledger.allow_writes().await;

    rig.serve().await.wait_for("n", "found_by_lookup").await;

    assert_eq!(rig.calls_and_deliveries(TO), (1, 1));
}

#[tokio::test]
async fn with_no_gateway_left_the_cli_still_shows_a_lapsed_call_as_unknown() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.mock.script(TO, [Act::deliver().over(Wire::Held)]);
    let gateway = rig.use_short_timeout().serve().await;
    gateway.send("n", TO).await;
    rig.wait_for_calls(1).await;
    gateway.kill();

    let listed = wait_for_some("the notification is listed", async || {
        rig.run_json("list --state unknown").await["items"].get(0).cloned()
    })
    .await;

    assert_eq!(listed["reason"], "lease_lapsed");
}

/// `begin` makes the ledger unwritable while a call is in flight, and `end` undoes that.
async fn check_recovery_from_an_unwritable_ledger(
    begin: impl AsyncFn(&mut Database),
    end: impl AsyncFn(&mut Database),
) {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.mock.script("in-flight", [Act::deliver().over(Wire::Held)]);
    let gateway = rig.set("vendors.acme.concurrency = 1").serve().await;
    gateway.send("in-flight", "in-flight").await;
    rig.wait_for_calls(1).await;
    gateway.send("queued", "queued").await;
    let mut ledger = rig.open_ledger().await;

    begin(&mut ledger).await;
    rig.mock.release();

    wait_for_some("the outcome is kept", async || {
        gateway.logged("until the ledger can be written").pop()
    })
    .await;
    assert_eq!(gateway.submit(json!({ "id": "new", "to": "new", "body": "Hello" })).await.0, 503);
    assert_eq!(status_and_json(gateway.get("/readyz")).await.0, 503);
    assert_eq!(status_and_json(gateway.get("/healthz")).await.0, 200);
    assert_eq!(rig.mock.record().calls, 1);

    end(&mut ledger).await;

    gateway.send("new", "new").await;
    for id in ["in-flight", "queued", "new"] {
        assert_eq!(
            state_history(&gateway.wait_for(id, "SENT").await),
            ["PENDING", "SENDING", "SENT"]
        );
        assert_eq!(rig.calls_and_deliveries(id), (1, 1));
    }
    gateway.fetch("/readyz").await;
}

#[tokio::test]
async fn while_the_ledger_refuses_writes_no_call_starts_and_afterwards_each_is_sent_once() {
    check_recovery_from_an_unwritable_ledger(Database::refuse_writes, Database::allow_writes).await;
}

#[tokio::test]
async fn while_the_ledger_is_locked_no_call_starts_and_afterwards_each_is_sent_once() {
    let postgres = "BEGIN; LOCK notifications, ledger IN EXCLUSIVE MODE";
    let lock = async |ledger: &mut Database| {
        ledger.run(ledger.sqlite_or_postgres("BEGIN IMMEDIATE", postgres)).await
    };
    check_recovery_from_an_unwritable_ledger(lock, async |ledger: &mut Database| {
        ledger.run("ROLLBACK").await
    })
    .await;
}

#[tokio::test]
async fn a_signal_fails_readiness_first_and_then_records_the_calls_in_flight() {
    for signal in ["TERM", "INT"] {
        let mut rig = Rig::new(VendorOffers::Nothing).await;
        rig.mock.script(TO, [Act::deliver().over(Wire::Held)]);
        let gateway = rig.set("vendors.acme.concurrency = 1").serve().await;
        gateway.send("in-flight", TO).await;
        rig.wait_for_calls(1).await;
        gateway.send("queued", TO).await;

        gateway.process.signal(signal);

        wait_until("readiness fails", async || {
            status_and_json(gateway.get("/readyz")).await.0 == 503
        })
        .await;
        rig.mock.release();
        gateway.process.finish().await.expect_exit(0);
        assert_eq!(rig.run_json("show in-flight").await["reason"], "accepted");
        assert_eq!(rig.run_json("show queued").await["reason"], "queued");
        assert_eq!(rig.mock.record().calls, 1);
    }
}

#[tokio::test]
async fn a_second_signal_stops_at_once_and_says_what_that_costs() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    rig.mock.script(TO, [Act::deliver().over(Wire::Held)]);
    let gateway = rig.serve().await;
    gateway.send("n", TO).await;
    rig.wait_for_calls(1).await;

    gateway.process.signal("TERM");
    wait_for_some("the gateway drains", async || gateway.logged("draining").pop()).await;
    gateway.process.signal("TERM");

    assert_contains(gateway.process.finish().await.expect_exit(1).stderr, &["will be UNKNOWN"]);
}

#[tokio::test]
async fn the_signal_of_a_file_size_limit_does_not_kill_the_gateway() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.serve().await;

    gateway.process.signal("XFSZ");

    gateway.stop().await.expect_exit(0);
}

const LOAD: usize = 600;

/// Sends `LOAD` notifications through a vendor that mishandles a third of its calls, and kills the
/// gateway three times meanwhile. Checks the ledger against the mock's record, and returns the
/// ledger's records once the faults have stopped and no work is left.
async fn run_under_faults_and_kills(offers: VendorOffers) -> Vec<Value> {
    let mut rig = Rig::new(offers).await;
    rig.set("[vendors.acme]\ntimeout = '2s'\nconcurrency = 16\nretry.attempts = 50");
    if matches!(offers, VendorOffers::Lookup | VendorOffers::KeyAndLookup) {
        // The mock's lookup can lag by a second, which is more than `settle` and less than this.
        rig.set("vendors.acme.lookup.settle_unwitnessed = '2s'");
    }
    // With only a key, a refusal that is lost in a kill would leave a doubt that nothing can
    // resolve.
    let refuse = if offers == VendorOffers::Key { 0.0 } else { Faults::ROUGH.refuse };
    rig.mock.set_faults(Faults { refuse, timeout: 0.02, reply_lost: 0.16, ..Faults::ROUGH });
    let rows = (0..LOAD).map(|number| {
        format!("{}\n", json!({ "id": number, "to": format!("+{number}"), "body": "x" }))
    });
    rig.spawn(&["send"], rows.collect::<String>().as_bytes()).finish().await.expect_exit(0);
    for calls in [100, 250, 400] {
        let gateway = rig.serve().await;
        rig.wait_for_calls(calls).await;
        gateway.kill();
    }
    let gateway = rig.serve().await;
    // Each kill can leave up to 16 notifications claimed but never called. With some of these
    // vendors, those are never called again.
    rig.wait_for_calls(LOAD as u64 - 3 * 16).await;
    rig.mock.set_faults(Faults { refuse, ..Faults::default() });

    let has_work_in = async |state| {
        let page = gateway.fetch(&format!("/v1/notifications?limit=1000&state={state}")).await;
        page["items"].as_array().unwrap().iter().any(|record| !record["next_action"].is_null())
    };
    let records = wait_for_some("no work is left", async || {
        if has_work_in("UNKNOWN").await
            || has_work_in("PENDING").await
            || has_work_in("SENDING").await
        {
            return None;
        }
        let records = gateway.fetch("/v1/notifications?limit=1000&reveal=true").await["items"]
            .as_array()?
            .clone();
        let is_idle = records.iter().all(|record| record["next_action"].is_null());
        if is_idle { Some(records) } else { None }
    })
    .await;
    let vendor_record = rig.mock.record();

    let delivered: BTreeSet<_> =
        vendor_record.delivered.iter().map(|message| message.to.as_str()).collect();
    assert_eq!(delivered.len(), vendor_record.delivered.len(), "someone got a message twice");
    assert_eq!(records.len(), LOAD);
    for record in &records {
        let was_delivered = delivered.contains(record["to"].as_str().unwrap());
        let was_refused =
            vendor_record.refused.contains(record["idempotency_key"].as_str().unwrap());
        match record["state"].as_str().unwrap() {
            "SENT" => assert!(was_delivered, "a false SENT: {record}"),
            "FAILED" => assert!(was_refused && !was_delivered, "a false FAILED: {record}"),
            state => assert_eq!(state, "UNKNOWN"),
        }
    }
    assert!(vendor_record.replies_lost.len() > LOAD / 20, "the run was not rough");
    records
}

fn count_unknown(records: &[Value]) -> usize {
    records.iter().filter(|record| record["state"] == "UNKNOWN").count()
}

#[tokio::test]
async fn faults_and_kills_leave_no_doubt_with_a_key_and_a_lookup() {
    assert_eq!(count_unknown(&run_under_faults_and_kills(VendorOffers::KeyAndLookup).await), 0);
}

#[tokio::test]
async fn faults_and_kills_leave_no_doubt_with_a_key() {
    assert_eq!(count_unknown(&run_under_faults_and_kills(VendorOffers::Key).await), 0);
}

#[tokio::test]
async fn faults_and_kills_leave_no_doubt_with_a_lookup() {
    assert_eq!(count_unknown(&run_under_faults_and_kills(VendorOffers::Lookup).await), 0);
}

#[tokio::test]
async fn faults_and_kills_leave_doubt_but_no_duplicate_with_no_key_and_no_lookup() {
    assert!(count_unknown(&run_under_faults_and_kills(VendorOffers::Nothing).await) > LOAD / 20);
}
