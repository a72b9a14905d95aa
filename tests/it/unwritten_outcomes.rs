//! The outcome of a call reaches the ledger, even if other writes fail or the first write of the
//! outcome does.

use crate::rig::*;

#[tokio::test]
async fn outcomes_that_could_not_be_written_are_stored_before_their_leases_can_lapse() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.set("vendors.acme.timeout = '4s'").serve_with_five_calls_in_flight().await;
    let lease_end = gateway.fetch_record("n00000").await["next_action_at"].take();
    let mut ledger = rig.open_ledger().await;
    // The ledger still accepts the write that marks a lease as lapsed, so didsend itself must delay
    // that write until the outcome is stored.
    ledger.refuse_notifications("NEW.state = 'SENT'").await;

    rig.mock.release();
    gateway
        .wait_for_record("n00000", "outlives its lease", |record| {
            record["next_action_at"] != lease_end
        })
        .await;
    ledger.allow_writes().await;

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
    ledger.refuse_notifications("NEW.state = 'SENDING'").await;

    rig.mock.release();

    gateway.wait_for_count("SENT", 5).await;
    assert_eq!(gateway.submit_batch([notification("later")]).await, [202], "intake goes on too");
    assert_eq!(rig.recipients(), ids(5));
    ledger.allow_writes().await;
    gateway.wait_for_count("SENT", 7).await;
    assert_eq!(rig.mock.record().calls, 7);
}
