//! The circuit breaker. An outage leaves only a few notifications in doubt, and a flaky vendor
//! keeps its traffic.

use crate::rig::*;

const DOWN: Faults = Faults { unavailable: 1.0, ..Faults::NONE };

/// A rig with the default breaker, except that its delays are a twentieth as long.
async fn breaker_rig(offers: VendorOffers) -> Rig {
    let mut rig = Rig::new(offers).await;
    rig.set("[vendors.acme]\nconcurrency = 16\nbreaker = { failures = 8, first_probe = '50ms', longest_probe = '3s' }");
    rig
}

/// With the default delays, five probes fail in the first minute of an outage.
async fn wait_for_five_failed_probes(rig: &Rig) {
    let mut ledger = rig.open_ledger().await;
    let outage = r#"gates WHERE gate LIKE '%"failed_probes":5%'"#;
    ledger.wait_for_count(outage, 1).await;
}

async fn wait_until_drained(gateway: &Gateway) {
    wait_until("nothing is left to call", async || {
        let stats = gateway.fetch("/v1/stats").await;
        pick(&stats["states"], ["PENDING", "SENDING"]) == json!([0, 0])
    })
    .await;
}

#[tokio::test]
async fn an_outage_leaves_at_most_the_concurrency_plus_16_unknown_and_the_rest_goes_out_once() {
    let rig = breaker_rig(VendorOffers::Nothing).await;
    rig.enqueue(2000).await;
    let gateways = [rig.serve().await, rig.serve().await, rig.serve().await];
    rig.wait_for_calls(200).await;

    rig.mock.set_faults(DOWN);
    wait_for_five_failed_probes(&rig).await;
    assert_contains(gateways[0].metrics().await, &[r#"didsend_breaker_open{vendor="acme"} 1"#]);
    assert_contains(rig.run("show n01500").await.stdout, &["its circuit breaker is open"]);
    rig.mock.set_faults(Faults::NONE);

    wait_until_drained(&gateways[0]).await;
    let unknown = gateways[0].count("UNKNOWN").await;
    let mut recipients = rig.recipients();
    assert!((8..=3 * 16 + 16).contains(&unknown), "{unknown} are UNKNOWN");
    recipients.dedup();
    assert_eq!((recipients.len() + unknown, rig.mock.record().calls), (2000, 2000));
}

#[tokio::test]
async fn during_an_outage_the_backlog_and_every_login_code_go_through_the_backup() {
    let mut rig = breaker_rig(VendorOffers::Nothing).await;
    let backup = rig.add_backup().await;
    rig.enqueue(1000).await;
    rig.mock.set_faults(DOWN);
    let gateway = rig.serve().await;
    wait_until_drained(&gateway).await;

    for code in ["code-1", "code-2", "code-3"] {
        wait_until("a probe is due", async || {
            let probe_at =
                timestamp(&rig.run_json("vendor list").await["items"][0]["next_probe_at"]);
            probe_at < jiff::Timestamp::now()
        })
        .await;
        gateway.accept(notification_with(code, json!({ "priority": "high" }))).await;
        assert_eq!(
            pick(&gateway.wait_until_idle(code).await, ["state", "vendor"]),
            json!(["SENT", "backup"])
        );
    }
    let unknown = gateway.count("UNKNOWN").await;
    assert!(unknown <= 32, "{unknown} are UNKNOWN");
    assert_eq!(
        (rig.mock.received().len(), recipients_of(&backup).len()),
        (unknown, 1003 - unknown)
    );

    rig.mock.set_faults(Faults::NONE);
    gateway.send("after", "after").await;
    assert_eq!(gateway.wait_for("after", "SENT").await["vendor"], "acme");
}

#[tokio::test]
async fn a_vendor_with_a_lookup_is_probed_with_lookups_and_loses_nothing() {
    let mut rig = breaker_rig(VendorOffers::Lookup).await;
    rig.use_short_timeout().set("reconcile.delays = ['1h']").enqueue(200).await;
    rig.mock.set_faults(DOWN);
    let gateway = rig.serve().await;

    wait_for_five_failed_probes(&rig).await;

    // Of the five probes, only the fourth was a call.
    assert_eq!(rig.mock.record().calls, 17);
    rig.mock.set_faults(Faults::NONE);
    wait_until("every doubt is resolved", async || {
        rig.run("reconcile").await.expect_exit(0);
        gateway.count("SENT").await == 200
    })
    .await;
    assert_eq!(rig.recipients(), ids(200));
}

#[tokio::test]
async fn while_the_breaker_is_open_no_repeat_is_made_and_no_attempt_is_spent() {
    let mut rig = breaker_rig(VendorOffers::Key).await;
    rig.set("[vendors.acme]\nretry.attempts = 2\nbreaker.first_probe = '1h'").enqueue(100).await;
    rig.mock.set_faults(DOWN);
    let gateway = rig.serve().await;
    gateway
        .wait_for_record("n00000", "waits", |record| {
            record["what_next"].to_string().contains("breaker is open")
        })
        .await;

    assert_contains(
        rig.run("reconcile n00000").await.stdout,
        &["was not asked", "breaker is open"],
    );
    assert_eq!(rig.mock.record().calls, 16);

    rig.mock.set_faults(Faults::NONE);
    rig.run("vendor resume acme").await.expect_exit(0);
    gateway.wait_for_count("SENT", 100).await;
    assert_eq!(rig.recipients(), ids(100));
}

#[tokio::test]
async fn a_wrong_credential_fails_nothing_and_the_backlog_goes_out_once_it_is_corrected() {
    let postmark = Adapter::of_kind("postmark");
    let mut rig = postmark.rig().await;
    rig.set("[vendors.acme]\nserver_token = 'wrong'\nretry.attempts = 1\nbreaker = { failures = 8, first_probe = '1h' }");
    let gateway = rig.serve().await;
    gateway
        .submit_batch((0..300).map(|number| postmark.notification(&number.to_string(), number)))
        .await;
    wait_for_some("the breaker opens", async || gateway.logged("the breaker is open").pop()).await;
    gateway.stop().await;
    assert!(rig.mock.record().calls <= 64 + 8);

    let gateway = rig.set("vendors.acme.server_token = 'mock-postmark-server-token'").serve().await;

    gateway.wait_for_count("SENT", 300).await;
    assert_eq!((rig.mock.record().delivered.len(), rig.mock.record().duplicates), (300, 0));
}

#[tokio::test]
async fn a_vendor_that_fails_a_third_of_its_calls_keeps_its_traffic() {
    let mut rig = breaker_rig(VendorOffers::Nothing).await;
    rig.set("[vendors.acme]\nconcurrency = 64\nbreaker.first_probe = '1h'").enqueue(1500).await;
    rig.mock.set_faults(Faults { unavailable: 0.2, reply_lost: 0.13, ..Faults::NONE });
    let gateway = rig.serve().await;

    wait_until_drained(&gateway).await;

    assert_eq!(rig.mock.record().calls, 1500);
}

#[tokio::test]
async fn a_vendor_that_only_loses_its_replies_is_shown_to_work_by_its_lookup() {
    let mut rig = breaker_rig(VendorOffers::Lookup).await;
    rig.set("vendors.acme.breaker.first_probe = '1h'").enqueue(100).await;
    rig.mock.set_faults(Faults { reply_lost: 1.0, ..Faults::NONE });

    rig.serve().await.wait_for_count("SENT", 100).await;

    assert_eq!(rig.recipients(), ids(100));
}

#[tokio::test]
async fn a_pause_applies_to_every_gateway_and_what_expires_meanwhile_is_skipped_on_time() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let gateways = [rig.serve().await, rig.serve().await];
    assert_contains(rig.run("vendor pause fax").await.expect_exit(1).stderr, &["no vendor `fax`"]);
    assert_contains(
        rig.run("vendor pause acme --note wrong-template").await.expect_exit(0).stdout,
        &["was paused by"],
    );

    let soon = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(1);
    gateways[0].send("n", TO).await;
    gateways[1].accept(notification_with("brief", json!({ "expires_at": soon.to_string() }))).await;
    gateways[0].wait_for("brief", "expired").await;

    assert_contains(
        gateways[1].fetch_record("n").await["what_next"].to_string(),
        &["paused", "wrong-template"],
    );
    assert_eq!(rig.mock.record().calls, 0);
    rig.run("vendor resume acme").await.expect_exit(0);
    gateways[0].wait_for("n", "SENT").await;
    assert_eq!(rig.recipients(), [TO]);
}
