//! An outage costs a handful of doubts, and a flaky vendor keeps its traffic.

use crate::rig::*;

const DOWN: Faults = Faults { unavailable: 1.0, ..Faults::NONE };

/// The usual breaker, with its times a twentieth as long.
async fn rig(offers: Offers) -> Rig {
    let mut rig = Rig::new(offers).await;
    rig.set("[vendors.acme]\nconcurrency = 16\nbreaker = { failures = 8, first_probe = '50ms', longest_probe = '3s' }");
    rig
}

/// Until five probes have failed, as in the first minute of an outage.
async fn through_outage(rig: &Rig) {
    let mut ledger = rig.ledger().await;
    let outage = r#"gates WHERE gate LIKE '%"failed_probes":5%'"#;
    ledger.until_count(outage, 1).await;
}

async fn until_drained(gateway: &Gateway) {
    until("nothing is left to call", async || {
        let states = gateway.fetch("/v1/stats").await;
        (pick(&states["states"], ["PENDING", "SENDING"]) == json!([0, 0])).then_some(())
    })
    .await;
}

#[tokio::test]
async fn an_outage_leaves_at_most_the_concurrency_plus_16_unknown_and_the_rest_goes_out_once() {
    let rig = rig(Offers::Neither).await;
    rig.enqueue(2000).await;
    let gateways = [rig.serve().await, rig.serve().await, rig.serve().await];
    rig.until_calls(200).await;

    rig.mock.set_faults(DOWN);
    through_outage(&rig).await;
    assert_has(gateways[0].metrics().await, &[r#"didsend_breaker_open{vendor="acme"} 1"#]);
    assert_has(rig.run("show n01500").await.stdout, &["its breaker is open"]);
    rig.mock.set_faults(Faults::NONE);

    until_drained(&gateways[0]).await;
    let (unknown, mut recipients) = (gateways[0].count("UNKNOWN").await, rig.recipients());
    assert!((8..=3 * 16 + 16).contains(&unknown), "{unknown} are UNKNOWN");
    recipients.dedup();
    assert_eq!((recipients.len() + unknown, rig.mock.record().calls), (2000, 2000));
}

#[tokio::test]
async fn during_an_outage_the_backlog_and_every_login_code_go_through_the_backup() {
    let mut rig = rig(Offers::Neither).await;
    let backup = rig.add_backup().await;
    rig.enqueue(1000).await;
    rig.mock.set_faults(DOWN);
    let gateway = rig.serve().await;
    until_drained(&gateway).await;

    for code in ["code-1", "code-2", "code-3"] {
        until("a probe is due", async || {
            let probe_at = time(&rig.json("vendor list").await["items"][0]["next_probe_at"]);
            (probe_at < jiff::Timestamp::now()).then_some(())
        })
        .await;
        gateway.accept(note_with(code, json!({ "priority": "high" }))).await;
        assert_eq!(
            pick(&gateway.until_at_rest(code).await, ["state", "vendor"]),
            json!(["SENT", "backup"])
        );
    }
    let unknown = gateway.count("UNKNOWN").await;
    assert!(unknown <= 32, "{unknown} are UNKNOWN");
    assert_eq!((rig.mock.received().len(), delivered(&backup).len()), (unknown, 1003 - unknown));

    rig.mock.set_faults(Faults::NONE);
    gateway.send("after", "after").await;
    assert_eq!(gateway.until("after", "SENT").await["vendor"], "acme");
}

#[tokio::test]
async fn a_vendor_with_a_lookup_is_probed_with_reads_and_loses_nothing() {
    let mut rig = rig(Offers::Lookup).await;
    rig.impatient().set("reconcile.delays = ['1h']").enqueue(200).await;
    rig.mock.set_faults(DOWN);
    let gateway = rig.serve().await;

    through_outage(&rig).await;

    // Of the five probes, only the fourth was a call.
    assert_eq!(rig.mock.record().calls, 17);
    rig.mock.set_faults(Faults::NONE);
    until("every doubt is settled", async || {
        rig.run("reconcile").await.expect(0);
        (gateway.count("SENT").await == 200).then_some(())
    })
    .await;
    assert_eq!(rig.recipients(), ids(200));
}

#[tokio::test]
async fn while_the_breaker_is_open_no_repeat_is_made_and_no_attempt_is_spent() {
    let mut rig = rig(Offers::Key).await;
    rig.set("[vendors.acme]\nretry.attempts = 2\nbreaker.first_probe = '1h'").enqueue(100).await;
    rig.mock.set_faults(DOWN);
    let gateway = rig.serve().await;
    gateway
        .until_record("n00000", "waits", |it| {
            it["what_next"].to_string().contains("breaker is open")
        })
        .await;

    assert_has(rig.run("reconcile n00000").await.stdout, &["Not asked", "breaker is open"]);
    assert_eq!(rig.mock.record().calls, 16);

    rig.mock.set_faults(Faults::NONE);
    rig.run("vendor resume acme").await.expect(0);
    gateway.until_count("SENT", 100).await;
    assert_eq!(rig.recipients(), ids(100));
}

#[tokio::test]
async fn a_wrong_credential_fails_nothing_and_the_backlog_goes_out_once_it_is_corrected() {
    let postmark = adapter::Adapter::of("postmark");
    let mut rig = postmark.rig().await;
    rig.set("[vendors.acme]\nserver_token = 'wrong'\nretry.attempts = 1\nbreaker = { failures = 8, first_probe = '1h' }");
    let gateway = rig.serve().await;
    gateway.batch((0..300).map(|it| postmark.note(&it.to_string(), it))).await;
    until("the breaker opens", async || gateway.logged("the breaker is open").pop()).await;
    gateway.stop().await;
    assert!(rig.mock.record().calls <= 64 + 8);

    let gateway = rig.set("vendors.acme.server_token = 'mock-postmark-server-token'").serve().await;

    gateway.until_count("SENT", 300).await;
    assert_eq!((rig.mock.record().delivered.len(), rig.mock.record().duplicates), (300, 0));
}

#[tokio::test]
async fn a_vendor_that_fails_a_third_of_its_calls_keeps_its_traffic() {
    let mut rig = rig(Offers::Neither).await;
    rig.set("[vendors.acme]\nconcurrency = 64\nbreaker.first_probe = '1h'").enqueue(1500).await;
    rig.mock.set_faults(Faults { unavailable: 0.2, reply_lost: 0.13, ..Faults::NONE });
    let gateway = rig.serve().await;

    until_drained(&gateway).await;

    assert_eq!(rig.mock.record().calls, 1500);
}

#[tokio::test]
async fn a_vendor_that_only_loses_its_replies_is_shown_to_work_by_its_lookup() {
    let mut rig = rig(Offers::Lookup).await;
    rig.set("vendors.acme.breaker.first_probe = '1h'").enqueue(100).await;
    rig.mock.set_faults(Faults { reply_lost: 1.0, ..Faults::NONE });

    rig.serve().await.until_count("SENT", 100).await;

    assert_eq!(rig.recipients(), ids(100));
}

#[tokio::test]
async fn a_pause_holds_on_every_gateway_and_what_expires_meanwhile_is_skipped_on_time() {
    let rig = Rig::new(Offers::Neither).await;
    let gateways = [rig.serve().await, rig.serve().await];
    assert_has(rig.run("vendor pause fax").await.expect(1).stderr, &["no vendor `fax`"]);
    assert_has(
        rig.run("vendor pause acme --note wrong-template").await.expect(0).stdout,
        &["was paused by"],
    );

    let soon = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(1);
    gateways[0].send("n", TO).await;
    gateways[1].accept(note_with("brief", json!({ "expires_at": soon.to_string() }))).await;
    gateways[0].until("brief", "expired").await;

    assert_has(
        gateways[1].record("n").await["what_next"].to_string(),
        &["paused", "wrong-template"],
    );
    assert_eq!(rig.mock.record().calls, 0);
    rig.run("vendor resume acme").await.expect(0);
    gateways[0].until("n", "SENT").await;
    assert_eq!(rig.recipients(), [TO]);
}
