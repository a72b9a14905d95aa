//! Each case in `docs/guarantees.md` in which a duplicate is still possible, and how it comes to light.

use crate::{
    care::put_backup_in_place,
    rig::*,
    statements::{export, found},
};

/// The vendor has sent twice, and asking it raises the alert.
async fn assert_a_lookup_reports_it(rig: &Rig, id: &str) {
    assert!(rig.calls_and_deliveries(id).1 >= 2);
    rig.mock.set_lookup(Lookup::Working);
    rig.run(&format!("reconcile {id}")).await.expect(0);
    assert_eq!(rig.json(&format!("show {id}")).await["contradiction"], "second_message");
    assert_has(rig.run("check").await.expect(2).stdout, &["contradiction.md"]);
}

/// The vendor has sent twice. Returns the kinds of discrepancy in its statement.
async fn what_a_statement_reports(rig: &Rig, to: &str) -> Vec<String> {
    assert_eq!(rig.calls_and_deliveries(to).1, 2);
    rig.write("export.csv", export(rig, &[]));
    let report = rig.run("statement acme export.csv --json").await.json();
    found(&report).iter().map(|it| it.split(' ').next().unwrap().into()).collect()
}

async fn send(rig: &Rig, id: &str) -> Gateway {
    let gateway = rig.serve().await;
    gateway.accept(note(id)).await;
    gateway.until(id, "SENT").await;
    gateway
}

#[tokio::test]
async fn a_request_that_takes_effect_after_settle_is_a_duplicate() {
    let mut rig = Rig::new(Offers::Lookup).await;
    let proxy = Proxy::before(&rig.mock.url()).await;
    proxy.set(Flow::Stalled);
    rig.impatient().set(&format!("vendors.acme.send.url = '{}send'", proxy.url));
    let gateway = rig.serve().await;
    gateway.accept(note("n")).await;
    gateway.until_record("n", "is called again", |it| entries(it, "call_started").len() > 1).await;

    proxy.set(Flow::Open);

    gateway.until("n", "SENT").await;
    rig.until_calls(2).await;
    assert_a_lookup_reports_it(&rig, "n").await;
}

#[tokio::test]
async fn a_lookup_that_hides_a_message_with_no_witness_to_expose_it_makes_a_duplicate() {
    let mut rig = Rig::new(Offers::Lookup).await;
    rig.mock.set_lookup(Lookup::Stalled);
    rig.mock.script("n", [lose_reply()]);

    let _gateway = send(rig.impatient(), "n").await;

    assert_a_lookup_reports_it(&rig, "n").await;
}

#[tokio::test]
async fn a_key_that_the_vendor_does_not_honour_makes_a_duplicate() {
    let mut rig = Rig::new(Offers::Neither).await;
    rig.set("vendors.acme.idempotency = { header = 'Idempotency-Key', window = '24h' }");
    rig.mock.script("n", [lose_reply()]);

    let _gateway = send(&rig, "n").await;

    assert_eq!(what_a_statement_reports(&rig, "n").await, ["duplicate"]);
}

#[tokio::test]
async fn a_refusal_of_a_message_that_was_sent_makes_a_duplicate() {
    let rig = Rig::new(Offers::Lookup).await;
    rig.mock.script("n", [Act::deliver().saying(status(429))]);

    let _gateway = send(&rig, "n").await;

    assert_a_lookup_reports_it(&rig, "n").await;
}

#[tokio::test]
async fn a_resend_at_accepted_risk_can_be_a_duplicate() {
    let rig = Rig::new(Offers::Neither).await;
    let gateway = rig.in_doubt([lose_reply()]).await;

    rig.run("replay n --accept-duplicate-risk --note urgent").await.expect(0);

    assert_eq!(entries(&gateway.until("n", "SENT").await, "resend_allowed").len(), 1);
    assert_eq!(what_a_statement_reports(&rig, TO).await, ["duplicate"]);
}

#[tokio::test]
async fn a_routes_resend_on_doubt_can_be_a_duplicate() {
    let mut rig = Rig::new(Offers::Neither).await;
    rig.set("default_route = 'codes'\nroutes.codes = { vendors = ['acme'], on_doubt = 'resend' }");
    rig.mock.script("n", [lose_reply()]);

    let gateway = send(&rig, "n").await;

    assert_eq!(entries(&gateway.record("n").await, "risk_accepted").len(), 1);
    assert_eq!(what_a_statement_reports(&rig, "n").await, ["duplicate"]);
}

#[tokio::test]
async fn a_replay_after_a_wrong_finding_is_a_duplicate() {
    let mut rig = Rig::new(Offers::Neither).await;
    let gateway = rig.impatient().in_doubt([lose_reply()]).await;
    rig.once_allowed("resolve n --as failed --note guessed").await;

    rig.run("replay n --note again").await.expect(0);

    gateway.until_count("SENT", 1).await;
    assert_eq!(what_a_statement_reports(&rig, TO).await, ["failed_but_sent"]);
}

#[tokio::test]
async fn the_same_message_under_a_new_id_is_a_duplicate_that_only_a_search_shows() {
    let rig = Rig::new(Offers::Lookup).await;
    let gateway = send(&rig, "n").await;

    gateway.send("another", "n").await;

    gateway.until_count("SENT", 2).await;
    assert_eq!(what_a_statement_reports(&rig, "n").await, [""; 0]);
    assert_eq!(each(&rig.json("list --to n").await, ["id"]), json!([["another"], ["n"]]));
}

#[tokio::test]
async fn an_id_that_comes_again_after_its_record_is_removed_is_a_duplicate() {
    let mut rig = Rig::new(Offers::Neither).await;
    let gateway = rig.set("retention.records = '1s'").serve().await;
    gateway.accept(note("n")).await;
    rig.until_calls(1).await;
    rig.ledger().await.until_count("notifications", 0).await;
    gateway.stop().await;

    let _gateway = send(rig.unset("retention"), "n").await;

    assert_eq!(what_a_statement_reports(&rig, "n").await, ["duplicate"]);
}

/// An empty backup takes the ledger's place after `forgotten` has happened, and a recovery begins.
pub async fn restored_after(offers: Offers, forgotten: impl AsyncFnOnce(&Rig) -> Gateway) -> Rig {
    let mut rig = Rig::on_sqlite(offers).await;
    rig.impatient().run("migrate").await.expect(0);
    rig.run("ledger backup backup.db").await.expect(0);
    forgotten(&rig).await.stop().await;
    put_backup_in_place(&rig);
    rig.run("ledger restored").await.expect(0);
    rig
}

#[tokio::test]
async fn a_forgotten_id_that_comes_outside_a_recovery_is_a_duplicate() {
    let rig = restored_after(Offers::Lookup, async |rig| send(rig, "n").await).await;
    rig.run("ledger recovered --note early").await.expect(0);

    let _gateway = send(&rig, "n").await;

    assert_a_lookup_reports_it(&rig, "n").await;
}

#[tokio::test]
async fn a_recovery_under_a_route_that_lacks_the_old_vendor_makes_a_duplicate() {
    let mut rig = restored_after(Offers::Lookup, async |rig| send(rig, "n").await).await;
    let other = MockProvider::start(Behaviour::default()).await.unwrap();
    rig.add_vendor("other", &other.url()).set("default_route = 'other'");
    rig.set("vendors.other.idempotency = { header = 'Idempotency-Key', window = '24h' }");

    let _gateway = send(&rig, "n").await;

    assert_eq!([delivered(&rig.mock), delivered(&other)], [["n"], ["n"]]);
    rig.write("export.csv", export(&rig, &[]));
    assert_has(
        &found(&rig.run("statement acme export.csv --json").await.json())[0],
        &["never_sent"],
    );
}

async fn fail_and_replay(rig: &Rig) -> Gateway {
    let gateway = rig.with_failed([note("n")]).await;
    rig.run("replay n --note fixed").await.expect(0);
    gateway.until_count("SENT", 1).await;
    gateway
}

#[tokio::test]
async fn a_forgotten_replay_at_a_vendor_with_only_a_key_is_a_duplicate() {
    let rig = restored_after(Offers::Key, fail_and_replay).await;

    let _gateway = send(&rig, "n").await;

    assert_eq!(what_a_statement_reports(&rig, "n").await, ["never_sent"]);
}

#[tokio::test]
async fn a_forgotten_replay_that_is_the_third_in_its_line_is_a_duplicate() {
    let rig = restored_after(Offers::Lookup, async |rig| {
        let gateway = rig.with_failed([note("n")]).await;
        rig.mock.script("n", [422, 422].map(|code| Act::answer(status(code))));
        let mut id = "n".to_owned();
        for state in ["FAILED", "FAILED", "SENT"] {
            rig.run(&format!("replay {id} --note again")).await.expect(0);
            id = gateway.record(&id).await["replayed_as"].as_str().unwrap().into();
            gateway.until(&id, state).await;
        }
        gateway
    });
    let rig = rig.await;

    let _gateway = send(&rig, "n").await;

    assert_eq!(what_a_statement_reports(&rig, "n").await, ["never_sent"]);
}

#[tokio::test]
async fn a_forgotten_replay_is_no_duplicate_where_there_is_a_lookup_beside_the_key() {
    let rig = restored_after(Offers::Both, fail_and_replay).await;
    rig.mock.set_lookup(answering(status(500)));
    let gateway = rig.serve().await;
    gateway.accept(note("n")).await;
    rig.until_more_lookups().await;

    rig.mock.set_lookup(Lookup::Working);

    gateway.until("n", "found_by_lookup").await;
    assert_eq!(rig.recipients(), ["n"]);
}

#[tokio::test]
async fn a_rival_that_is_submitted_again_ahead_of_the_one_that_went_out_is_a_duplicate() {
    let rival = |id| note_with(id, json!({ "to": TO, "order": { "id": "1" }, "effect": "status" }));
    let rig = restored_after(Offers::Lookup, async |rig| {
        let gateway = rig.serve().await;
        gateway.batch([rival("first"), rival("second")]).await;
        gateway.until("first", "SENT").await;
        gateway
    });
    let rig = rig.await;
    let gateway = rig.serve().await;

    for id in ["second", "first"] {
        gateway.accept(rival(id)).await;
        gateway.until(id, "SENT").await;
    }

    assert_eq!(rig.recipients(), [TO, TO]);
    assert_eq!(each(&rig.json("list --order 1").await, ["state"]), json!([["SENT"], ["SENT"]]));
}
