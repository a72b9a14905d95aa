//! The search for a duplicate after a retry.

use super::case::*;
use crate::model::*;

/// A notification whose first call was shown absent, and whose second was accepted as `m2`.
fn retried() -> Case {
    let mut case = Case::with_lookup();
    case.call(TIMED_OUT).wait(TIMEOUT + SETTLE + SECOND).lookup_absent();
    case.call(sent_as("m2"));
    case
}

fn recheck(case: &mut Case, result: LookupResult) {
    case.now = case.record.delivery_state.next.expect("a recheck is owed").at;
    assert_eq!(case.apply(case.claim(WorkKind::Lookups)).started, Some(WorkKind::Lookups));
    let lookup = Lookup {
        began: case.now,
        vendor: name("acme"),
        fingerprint: case.account(),
        status: Some(200),
        rules_out_duplicates: result.is_ok(),
        result,
        canary: Canary::NotAsked,
        retry_after: None,
    };
    case.apply(Input::LookedUp { lookup, by: None });
}

#[test]
fn only_a_retry_after_an_absence_is_looked_up_again() {
    assert_eq!(retried().next(), Some((Step::Lookup, SETTLE_WITHOUT_CANARY)));
    assert_eq!(Case::with_lookup().call(THROTTLED).call(sent_as("m2")).next(), None);
}

#[test]
fn two_messages_are_a_contradiction_whether_or_not_they_have_ids() {
    let unnamed = || VendorRecord::Accepted { message_id: None, delivery: DeliveryReport::PENDING };
    let second = Some(Contradiction::SecondMessage);
    let cases = [
        (vec![accepted("m1"), accepted("m2")], second),
        (vec![accepted("m1")], second),
        (vec![unnamed(), unnamed()], second),
        (vec![unnamed()], None),
        (vec![accepted("m2"), accepted("<m2>"), rejected()], None),
    ];
    for (result, contradiction) in cases {
        let mut case = retried();
        recheck(&mut case, Ok(result));
        assert_eq!((case.record.delivery_state.contradiction, case.next()), (contradiction, None));
    }
}

#[test]
fn a_lookup_that_is_early_failing_or_behind_does_not_end_the_search() {
    let mut case = retried();
    case.lookup(Ok(vec![accepted("m2")]), Canary::NotAsked);
    assert_eq!(case.next(), Some((Step::Lookup, SETTLE_WITHOUT_CANARY)));

    for result in [Err(LookupFault::NoReply), Ok(vec![])] {
        recheck(&mut case, result);
        assert_eq!(case.next(), Some((Step::Lookup, SECOND)));
        assert!(!case.record.is_finished_by(case.now));
    }
}

#[test]
fn the_search_is_given_up_after_a_hundred_tries_of_which_the_history_has_two() {
    let mut case = retried();
    let entries = case.history.len();

    (0..100).for_each(|_| recheck(&mut case, Err(LookupFault::NoReply)));

    assert_eq!((case.next(), case.history.len()), (None, entries + 2));
}

#[test]
fn an_erasure_or_another_account_ends_the_search() {
    let mut erased = retried();
    erased.apply(Input::Erase { by: operator() });
    let mut moved = retried();
    moved.policy.identity.fingerprint = IdentityFingerprint(2);

    assert_eq!((erased.next(), moved.wait(MILLI).next()), (None, None));
}

#[test]
fn a_recheck_that_never_reports_is_made_again_when_its_lease_ends() {
    let mut case = retried();

    case.wait(SETTLE_WITHOUT_CANARY).apply(Input::Claim(name("acme"), WorkKind::Lookups));

    assert_eq!(case.next(), Some((Step::Lookup, TIMEOUT + SECOND * 3)));
}

#[test]
fn the_search_ends_when_the_vendor_no_longer_keeps_the_first_call() {
    let mut case = retried();
    let forgotten_at = case.record.created_at + RETENTION;

    let until_then = forgotten_at.since(case.now);
    assert_eq!(case.wait(until_then - MILLI).next_step(), Some(Step::Lookup));
    assert_eq!(case.wait(MILLI).next_step(), None);
}

#[test]
fn a_retry_that_got_no_reply_is_rechecked_from_its_deadline() {
    let mut case = Case::with_lookup();
    case.call(TIMED_OUT).wait(TIMEOUT + SETTLE + SECOND).lookup_absent();

    case.call(TIMED_OUT).lookup(Ok(vec![accepted("m2")]), Canary::NotAsked);

    assert_eq!(case.next(), Some((Step::Lookup, TIMEOUT + SETTLE_WITHOUT_CANARY)));
}

#[test]
fn no_recheck_is_due_before_the_retry_has_an_outcome_or_without_a_retry() {
    let due_at = |case: &Case| case.record.recheck_due_at(&case.policy);
    let mut case = Case::with_lookup();
    case.call(TIMED_OUT).wait(TIMEOUT + SETTLE + SECOND).lookup_absent();

    assert_eq!(due_at(case.call(THROTTLED)), None);
    assert_eq!(due_at(Case::with_lookup().call(sent_as("m"))), None);
}

#[test]
fn a_lookup_that_began_before_the_recheck_was_due_does_not_replace_it() {
    let mut case = retried();
    let owed = case.record.delivery_state.recheck.clone();

    case.lookup(Ok(vec![accepted("m2")]), Canary::NotAsked);

    assert_eq!(case.record.delivery_state.recheck, owed);
}
