//! The outcome of a call reaches the ledger, even if other writes fail or the first write of the
//! outcome does.

use crate::rig::*;

/// Makes the history refuse entries of these kinds, until [`allow_every_event`].
async fn refuse_events(ledger: &mut Database, kinds: &[&str]) {
    let is_refused: Vec<_> =
        kinds.iter().map(|kind| format!("NEW.event LIKE '%\"{kind}\"%'")).collect();
    let is_refused = is_refused.join(" OR ");
    let sql = ledger.sqlite_or_postgres(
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
    ledger
        .run(ledger.sqlite_or_postgres("DROP TRIGGER refuse", "DROP FUNCTION refuse CASCADE"))
        .await;
}

#[tokio::test]
async fn outcomes_that_could_not_be_written_are_stored_before_their_leases_can_lapse() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.set("vendors.acme.timeout = '4s'").serve_with_five_calls_in_flight().await;
    let lease_end = gateway.fetch_record("n00000").await["next_action_at"].take();
    let mut ledger = rig.open_ledger().await;
    // The ledger still accepts the write that marks a lease as lapsed, so didsend itself must delay
    // that write until the outcome is stored.
    refuse_events(&mut ledger, &["call_ended"]).await;

    rig.mock.release();
    gateway
        .wait_for_record("n00000", "outlives its lease", |record| {
            record["next_action_at"] != lease_end
        })
        .await;
    allow_every_event(&mut ledger).await;

    gateway.wait_for_count("SENT", 5).await;
    assert_eq!(
        state_history(&gateway.fetch_record("n00000").await),
        ["PENDING", "SENDING", "SENT"]
    );
    assert_eq!(rig.recipients(), ids(5));
}

#[tokio::test]
async fn outcomes_are_written_while_every_claim_fails() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.set("vendors.acme.concurrency = 5").serve_with_five_calls_in_flight().await;
    gateway.accept(notification("next")).await;
    let mut ledger = rig.open_ledger().await;
    refuse_events(&mut ledger, &["call_started"]).await;

    rig.mock.release();

    gateway.wait_for_count("SENT", 5).await;
    assert_eq!(gateway.submit_batch([notification("later")]).await, [202], "intake goes on too");
    assert_eq!(rig.recipients(), ids(5));
    allow_every_event(&mut ledger).await;
    gateway.wait_for_count("SENT", 7).await;
    assert_eq!(rig.mock.record().calls, 7);
}
