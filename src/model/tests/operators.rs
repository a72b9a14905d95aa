//! Manual resolutions, cancellations and acknowledgements.

use super::case::*;
use crate::model::*;

#[test]
fn resolving_as_failed_is_refused_while_a_call_could_still_take_effect() {
    let mut case = Case::new(false, false);
    let until = case.now + TIMEOUT + SETTLE;
    assert_eq!(
        case.call(TIMED_OUT).resolve(ManualResolution::Failed),
        Some(TransitionError::CouldStillTakeEffect { call: 1, until })
    );
    assert_eq!(case.wait(TIMEOUT + SETTLE).resolve(ManualResolution::Failed), None);
    assert_eq!(case.reason(), Reason::ResolvedFailed);
}

#[test]
fn a_withdrawn_resolution_puts_the_doubt_and_its_next_step_back() {
    let mut case = Case::with_lookup();
    case.call(TIMED_OUT).resolve(ManualResolution::Sent);
    assert_eq!((case.reason(), case.next_step()), (Reason::ResolvedSent, None));
    let withdraw = Input::WithdrawResolution { by: operator(), note: "wrong row".into() };
    assert_eq!(case.apply(withdraw.clone()).error, None);
    assert_eq!((case.reason(), case.next_step()), (Reason::Timeout, Some(Step::Lookup)));
    assert_eq!(case.apply(withdraw).error, Some(TransitionError::NoResolution));
}

#[test]
fn the_vendors_evidence_overrules_a_manual_resolution_and_raises_a_contradiction() {
    let mut case = Case::with_lookup();
    case.call(TIMED_OUT).wait(SETTLE_WITHOUT_CANARY).resolve(ManualResolution::Failed);
    case.lookup(Ok(vec![accepted("m1")]), Canary::NotAsked);
    assert_eq!(
        (case.reason(), case.record.delivery_state.contradiction),
        (Reason::FoundByLookup, Some(Contradiction::SentAfterAll))
    );
    assert_eq!(case.resolve(ManualResolution::Failed), Some(TransitionError::VendorAccepted));
}

#[test]
fn absence_after_resolving_as_sent_is_a_contradiction_and_causes_no_call() {
    let mut case = Case::with_lookup();
    case.call(TIMED_OUT).resolve(ManualResolution::Sent);
    case.wait(SETTLE_WITHOUT_CANARY).lookup_absent();
    assert_eq!(
        (case.record.delivery_state.contradiction, case.next_step()),
        (Some(Contradiction::NotSentAfterAll), None)
    );
}

#[test]
fn a_notification_that_was_never_called_cannot_be_resolved() {
    assert_eq!(
        Case::with_lookup().resolve(ManualResolution::Sent),
        Some(TransitionError::NeverCalled)
    );
}

#[test]
fn a_cancellation_during_a_call_waits_for_what_the_call_proves() {
    for (verdict, reason) in [
        (THROTTLED, Reason::Cancelled),
        (TIMED_OUT, Reason::Timeout),
        (Verdict::Sent, Reason::Accepted),
    ] {
        let mut case = Case::with_key();
        assert_eq!(case.start().cancel(), None);
        assert_eq!(case.reason(), Reason::InFlight);
        assert_eq!((case.end(1, verdict).reason(), case.next_step()), (reason, None));
        assert_eq!(case.record.delivery_state.contradiction, None);
    }
}

#[test]
fn a_cancelled_doubt_is_still_looked_up_and_ends_skipped_if_absent() {
    let mut case = Case::with_lookup();
    case.call(TIMED_OUT).cancel();
    assert_eq!(case.next_step(), Some(Step::Lookup));
    case.wait(SETTLE_WITHOUT_CANARY).lookup_absent();
    assert_eq!(case.reason(), Reason::Cancelled);
}

#[test]
fn an_acknowledgement_does_not_cover_a_later_doubt() {
    let mut case = Case::with_lookup();
    case.call(TIMED_OUT).apply(Input::Acknowledge {
        period: RETENTION,
        by: operator(),
        note: "known".into(),
    });
    assert_eq!(
        (case.reason(), case.record.acknowledged_until()),
        (Reason::Timeout, Some(case.now + RETENTION))
    );
    case.wait(SETTLE_WITHOUT_CANARY).lookup_absent();
    assert_eq!(case.call(TIMED_OUT).record.acknowledged_until(), None);
}

#[test]
fn resolving_as_sent_against_the_vendors_refusal_is_a_contradiction() {
    let mut case = Case::with_lookup();
    assert_eq!(case.call(REFUSED).resolve(ManualResolution::Sent), None);
    assert_eq!(case.record.delivery_state.contradiction, Some(Contradiction::NotSentAfterAll));
}

#[test]
fn resolving_as_failed_waits_for_a_lease_that_outlasts_settle_only_while_the_call_is_in_flight() {
    let mut case = Case::with_key();
    case.policy.settle = SECOND;
    let deadline = case.start().now + TIMEOUT;
    let refused =
        |after| Some(TransitionError::CouldStillTakeEffect { call: 1, until: deadline + after });
    assert_eq!(case.resolve(ManualResolution::Failed), refused(SECOND * 3));
    assert_eq!(case.end(1, TIMED_OUT).resolve(ManualResolution::Failed), refused(SECOND));
}
