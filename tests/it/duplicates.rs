//! Each case in `docs/explanations/guarantees.md` in which a duplicate is still possible. A test makes the
//! duplicate happen, and shows how didsend reports it.

use crate::rig::*;

/// Checks that the vendor delivered twice, and that a lookup then raises the alert.
async fn assert_a_lookup_reports_the_duplicate(rig: &Rig, id: &str) {
    assert!(rig.calls_and_deliveries(id).1 >= 2);
    rig.mock.set_lookup(Lookup::Working);
    rig.run(&format!("reconcile {id}")).await.expect_exit(0);
    assert_eq!(rig.run_json(&format!("show {id}")).await["contradiction"], "second_message");
    assert_contains(rig.run("check").await.expect_exit(2).stdout, &["contradiction.md"]);
}

/// Checks that the vendor delivered twice, and returns the kinds of discrepancy that its statement
/// shows.
async fn what_a_statement_reports(rig: &Rig, to: &str) -> Vec<String> {
    assert_eq!(rig.calls_and_deliveries(to).1, 2);
    rig.write("export.csv", vendor_statement(rig, &[]));
    let report = rig.run("statement acme export.csv --json").await.json();
    discrepancies(&report).iter().map(|summary| summary.split(' ').next().unwrap().into()).collect()
}

/// Starts a gateway, submits a notification, and waits until it is SENT.
async fn serve_and_send(rig: &Rig, id: &str) -> Gateway {
    let gateway = rig.serve().await;
    gateway.accept(notification(id)).await;
    gateway.wait_for(id, "SENT").await;
    gateway
}

#[tokio::test]
async fn a_request_that_takes_effect_after_settle_is_a_duplicate() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    let proxy = Proxy::in_front_of(&rig.mock.url()).await;
    proxy.set(Flow::Stalled);
    rig.use_short_timeout().set(&format!("vendors.acme.send.url = '{}send'", proxy.url));
    let gateway = rig.serve().await;
    gateway.accept(notification("n")).await;
    gateway
        .wait_for_record("n", "is called again", |record| {
            history_entries(record, "call_started").len() > 1
        })
        .await;

    proxy.set(Flow::Open);

    gateway.wait_for("n", "SENT").await;
    rig.wait_for_calls(2).await;
    assert_a_lookup_reports_the_duplicate(&rig, "n").await;
}

#[tokio::test]
async fn a_lookup_that_hides_a_message_with_no_canary_to_expose_it_makes_a_duplicate() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    rig.mock.set_lookup(Lookup::Stalled);
    rig.mock.script("n", [lose_reply()]);

    let _gateway = serve_and_send(rig.use_short_timeout(), "n").await;

    assert_a_lookup_reports_the_duplicate(&rig, "n").await;
}

#[tokio::test]
async fn a_key_that_the_vendor_does_not_honour_makes_a_duplicate() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.set("vendors.acme.idempotency = { header = 'Idempotency-Key', window = '24h' }");
    rig.mock.script("n", [lose_reply()]);

    let _gateway = serve_and_send(&rig, "n").await;

    assert_eq!(what_a_statement_reports(&rig, "n").await, ["duplicate"]);
}

#[tokio::test]
async fn a_refusal_of_a_message_that_was_sent_makes_a_duplicate() {
    let rig = Rig::new(VendorOffers::Lookup).await;
    rig.mock.script("n", [Act::deliver().saying(status_reply(429))]);

    let _gateway = serve_and_send(&rig, "n").await;

    assert_a_lookup_reports_the_duplicate(&rig, "n").await;
}

#[tokio::test]
async fn a_resend_at_accepted_risk_can_be_a_duplicate() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.serve_with_unknown([lose_reply()]).await;

    rig.run("replay n --accept-duplicate-risk --note urgent").await.expect_exit(0);

    assert_eq!(history_entries(&gateway.wait_for("n", "SENT").await, "resend_allowed").len(), 1);
    assert_eq!(what_a_statement_reports(&rig, TO).await, ["duplicate"]);
}

#[tokio::test]
async fn a_routes_resend_on_doubt_can_be_a_duplicate() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.set("default_route = 'codes'\nroutes.codes = { vendors = ['acme'], on_doubt = 'resend' }");
    rig.mock.script("n", [lose_reply()]);

    let gateway = serve_and_send(&rig, "n").await;

    assert_eq!(history_entries(&gateway.fetch_record("n").await, "risk_accepted").len(), 1);
    assert_eq!(what_a_statement_reports(&rig, "n").await, ["duplicate"]);
}

#[tokio::test]
async fn a_replay_after_a_wrong_manual_resolution_is_a_duplicate() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.use_short_timeout().serve_with_unknown([lose_reply()]).await;
    rig.run_until_allowed("resolve n --as failed --note guessed").await;

    rig.run("replay n --note again").await.expect_exit(0);

    gateway.wait_for_count("SENT", 1).await;
    assert_eq!(what_a_statement_reports(&rig, TO).await, ["failed_but_sent"]);
}

#[tokio::test]
async fn the_same_message_under_a_new_id_is_a_duplicate_that_only_a_search_shows() {
    let rig = Rig::new(VendorOffers::Lookup).await;
    let gateway = serve_and_send(&rig, "n").await;

    gateway.send("another", "n").await;

    gateway.wait_for_count("SENT", 2).await;
    assert_eq!(what_a_statement_reports(&rig, "n").await, [""; 0]);
    assert_eq!(pick_each(&rig.run_json("list --to n").await, ["id"]), json!([["another"], ["n"]]));
}

#[tokio::test]
async fn an_id_that_comes_again_after_its_record_is_removed_is_a_duplicate() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.set("retention.records = '1s'").serve().await;
    gateway.accept(notification("n")).await;
    rig.wait_for_calls(1).await;
    rig.open_ledger().await.wait_for_count("notifications", 0).await;
    gateway.stop().await;

    let _gateway = serve_and_send(rig.unset("retention"), "n").await;

    assert_eq!(what_a_statement_reports(&rig, "n").await, ["duplicate"]);
}

#[tokio::test]
async fn a_forgotten_id_that_is_submitted_after_the_recovery_has_ended_is_a_duplicate() {
    let rig =
        restored_after(VendorOffers::Lookup, async |rig| serve_and_send(rig, "n").await).await;
    rig.run("ledger recovered --note early").await.expect_exit(0);

    let _gateway = serve_and_send(&rig, "n").await;

    assert_a_lookup_reports_the_duplicate(&rig, "n").await;
}

#[tokio::test]
async fn a_recovery_under_a_route_that_lacks_the_old_vendor_makes_a_duplicate() {
    let mut rig =
        restored_after(VendorOffers::Lookup, async |rig| serve_and_send(rig, "n").await).await;
    let other = MockProvider::start(Behaviour::default()).await.unwrap();
    rig.add_vendor("other", &other.url()).set("default_route = 'other'");
    rig.set("vendors.other.idempotency = { header = 'Idempotency-Key', window = '24h' }");

    let _gateway = serve_and_send(&rig, "n").await;

    assert_eq!([recipients_of(&rig.mock), recipients_of(&other)], [["n"], ["n"]]);
    rig.write("export.csv", vendor_statement(&rig, &[]));
    assert_contains(
        &discrepancies(&rig.run("statement acme export.csv --json").await.json())[0],
        &["never_sent"],
    );
}

async fn fail_and_replay(rig: &Rig) -> Gateway {
    let gateway = rig.serve_with_failed([notification("n")]).await;
    rig.run("replay n --note fixed").await.expect_exit(0);
    gateway.wait_for_count("SENT", 1).await;
    gateway
}

#[tokio::test]
async fn a_forgotten_replay_at_a_vendor_with_only_a_key_is_a_duplicate() {
    let rig = restored_after(VendorOffers::Key, fail_and_replay).await;

    let _gateway = serve_and_send(&rig, "n").await;

    assert_eq!(what_a_statement_reports(&rig, "n").await, ["never_sent"]);
}

#[tokio::test]
async fn a_forgotten_replay_that_is_the_third_in_a_chain_of_replays_is_a_duplicate() {
    let rig = restored_after(VendorOffers::Lookup, async |rig| {
        let gateway = rig.serve_with_failed([notification("n")]).await;
        rig.mock.script("n", [422, 422].map(|code| Act::answer(status_reply(code))));
        let mut id = "n".to_owned();
        for state in ["FAILED", "FAILED", "SENT"] {
            rig.run(&format!("replay {id} --note again")).await.expect_exit(0);
            id = gateway.fetch_record(&id).await["replayed_as"].as_str().unwrap().into();
            gateway.wait_for(&id, state).await;
        }
        gateway
    })
    .await;

    let _gateway = serve_and_send(&rig, "n").await;

    assert_eq!(what_a_statement_reports(&rig, "n").await, ["never_sent"]);
}

#[tokio::test]
async fn a_forgotten_replay_is_no_duplicate_where_there_is_a_lookup_beside_the_key() {
    let rig = restored_after(VendorOffers::KeyAndLookup, fail_and_replay).await;
    rig.mock.set_lookup(answering(status_reply(500)));
    let gateway = rig.serve().await;
    gateway.accept(notification("n")).await;
    rig.wait_for_more_lookups().await;

    rig.mock.set_lookup(Lookup::Working);

    gateway.wait_for("n", "found_by_lookup").await;
    assert_eq!(rig.recipients(), ["n"]);
}

#[tokio::test]
async fn resubmitting_two_notifications_for_one_effect_in_the_opposite_order_makes_a_duplicate() {
    let same_effect =
        |id| notification_with(id, json!({ "to": TO, "order": { "id": "1" }, "effect": "status" }));
    let rig = restored_after(VendorOffers::Lookup, async |rig| {
        let gateway = rig.serve().await;
        gateway.submit_batch([same_effect("first"), same_effect("second")]).await;
        gateway.wait_for("first", "SENT").await;
        gateway
    })
    .await;
    let gateway = rig.serve().await;

    for id in ["second", "first"] {
        gateway.accept(same_effect(id)).await;
        gateway.wait_for(id, "SENT").await;
    }

    assert_eq!(rig.recipients(), [TO, TO]);
    assert_eq!(
        pick_each(&rig.run_json("list --order 1").await, ["state"]),
        json!([["SENT"], ["SENT"]])
    );
}
