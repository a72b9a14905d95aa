//! The outcome of a call reaches the ledger, whatever else fails to.

use crate::rig::*;

/// Until [`allow_every_event`], the history takes no entry of these kinds.
async fn refuse_events(ledger: &mut Database, kinds: &[&str]) {
    let is_refused: Vec<_> =
        kinds.iter().map(|kind| format!("NEW.event LIKE '%\"{kind}\"%'")).collect();
    let is_refused = is_refused.join(" OR ");
    let sql = ledger.either(
        format!(
            "CREATE TRIGGER refuse BEFORE INSERT ON history WHEN {is_refused}
             BEGIN SELECT RAISE(FAIL, 'refused'); END"
        ),
        format!(
            "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'refused'; END $$;
             CREATE TRIGGER refuse BEFORE INSERT ON history FOR EACH ROW WHEN ({is_refused})
             EXECUTE FUNCTION refuse()"
        ),
    );
    ledger.run(&sql).await;
}

async fn allow_every_event(ledger: &mut Database) {
    ledger.run(ledger.either("DROP TRIGGER refuse", "DROP FUNCTION refuse CASCADE")).await;
}

/// Five calls that the vendor has delivered and not yet answered, on a route that resends on doubt.
pub async fn five_calls_in_flight(rig: &mut Rig) -> Gateway {
    rig.set("default_route = 'codes'\nroutes.codes = { vendors = ['acme'], on_doubt = 'resend' }");
    ids(5).iter().for_each(|id| rig.mock.script(id, [Act::deliver().over(Wire::Held)]));
    let gateway = rig.serve().await;
    gateway.batch(ids(5).iter().map(|id| note(id))).await;
    rig.until_calls(5).await;
    gateway
}

#[tokio::test]
async fn outcomes_that_could_not_be_written_go_in_before_their_leases_lapse() {
    let mut rig = Rig::new(Offers::Neither).await;
    let gateway = five_calls_in_flight(rig.set("vendors.acme.timeout = '4s'")).await;
    let lease_end = gateway.record("n00000").await["next_action_at"].take();
    let mut ledger = rig.ledger().await;
    // The write that would lapse a lease is allowed, so it wins unless didsend holds it back.
    refuse_events(&mut ledger, &["call_ended"]).await;

    rig.mock.release();
    gateway
        .until_record("n00000", "outlives its lease", |it| it["next_action_at"] != lease_end)
        .await;
    allow_every_event(&mut ledger).await;

    gateway.until_count("SENT", 5).await;
    assert_eq!(states(&gateway.record("n00000").await), ["PENDING", "SENDING", "SENT"]);
    assert_eq!(rig.recipients(), ids(5));
}

#[tokio::test]
async fn outcomes_are_written_while_every_claim_fails() {
    let mut rig = Rig::new(Offers::Neither).await;
    let gateway = five_calls_in_flight(rig.set("vendors.acme.concurrency = 5")).await;
    gateway.accept(note("next")).await;
    let mut ledger = rig.ledger().await;
    refuse_events(&mut ledger, &["call_started"]).await;

    rig.mock.release();

    gateway.until_count("SENT", 5).await;
    assert_eq!(gateway.batch([note("later")]).await, [202], "intake goes on too");
    assert_eq!(rig.recipients(), ids(5));
    allow_every_event(&mut ledger).await;
    gateway.until_count("SENT", 7).await;
    assert_eq!(rig.mock.record().calls, 7);
}

#[tokio::test]
async fn a_running_gateway_stops_and_says_why_once_the_ledger_has_a_newer_format() {
    let rig = Rig::new(Offers::Neither).await;
    let gateway = rig.serve().await;
    rig.run("vendor pause acme").await.expect(0);
    gateway.accept(note("n")).await;

    let upgrade = "BEGIN; UPDATE format SET oldest_reader = 1000; DELETE FROM gates; COMMIT";
    rig.ledger().await.run(upgrade).await;

    let outcome = gateway.process.finish().await.expect(1);
    assert_has(outcome.stderr, &["has a newer format", "upgrade didsend"]);
    assert_eq!(rig.mock.record().calls, 0);
}
