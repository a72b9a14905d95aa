//! What resolves a doubt, and what does not: lookups, absence and repeats.

use super::case::*;
use crate::model::{repeat::RepeatError, *};

fn in_doubt() -> Case {
    let mut case = Case::with_lookup();
    case.call(TIMED_OUT);
    case
}

#[test]
fn an_accepted_record_means_sent_however_early_it_comes() {
    let mut case = in_doubt();
    assert_eq!(
        case.lookup(Ok(vec![rejected(), accepted("m1")]), Canary::NotAsked),
        LookupConclusion::Found
    );
    assert_eq!(
        (case.reason(), case.record.vendor_message_id()),
        (Reason::FoundByLookup, Some("m1"))
    );
    assert_eq!(case.record.delivery_state.contradiction, None);
}

#[test]
fn absence_needs_settle_to_have_passed_and_a_canary_from_after_that() {
    let mut case = in_doubt();
    assert_eq!(case.wait(TIMEOUT + SETTLE - MILLI).lookup_absent(), LookupConclusion::TooEarly);
    assert_eq!(case.wait(MILLI).lookup_absent(), LookupConclusion::AwaitingCanary);
    assert_eq!(case.reason(), Reason::Timeout);
    assert_eq!(case.wait(MILLI).lookup_absent(), LookupConclusion::Absent);
    assert_eq!((case.reason(), case.next_step()), (Reason::Absent, Some(Step::Call)));
}

#[test]
fn with_no_later_canary_absence_is_believed_only_after_the_longer_wait() {
    let earlier_success = Canary::Visible { first_call_began: Time::from_millis(0) };
    for canary in [Canary::NoneExists, earlier_success] {
        let mut case = in_doubt();
        assert_eq!(
            case.wait(TIMEOUT + SETTLE_WITHOUT_CANARY - MILLI).lookup(Ok(vec![]), canary),
            LookupConclusion::AwaitingCanary
        );
        assert_eq!(case.wait(MILLI).lookup(Ok(vec![]), canary), LookupConclusion::Absent);
    }
}

#[test]
fn a_lookup_that_cannot_show_the_canary_proves_nothing_however_long_we_wait() {
    for canary in [Canary::Missing, Canary::NotAsked] {
        let mut case = in_doubt();
        assert_eq!(
            case.wait(SETTLE_WITHOUT_CANARY * 10).lookup(Ok(vec![]), canary),
            LookupConclusion::LookupBehind
        );
        assert_eq!(case.reason(), Reason::Timeout);
    }
}

#[test]
fn absence_past_the_vendors_retention_proves_nothing_and_ends_the_lookups() {
    let mut case = in_doubt();
    assert_eq!(case.wait(RETENTION).lookup_absent(), LookupConclusion::PastRetention);
    assert_eq!((case.reason(), case.next_step()), (Reason::Timeout, None));
}

#[test]
fn on_absent_hold_leaves_every_absence_to_an_operator() {
    let mut case = in_doubt();
    case.policy.lookup.as_mut().unwrap().on_absent = OnAbsent::Hold;
    assert_eq!(case.wait(SETTLE_WITHOUT_CANARY).lookup_absent(), LookupConclusion::LeftToOperator);
    assert_eq!(case.reason(), Reason::Timeout);
}

#[test]
fn a_lookup_from_before_a_repeat_does_not_clear_the_repeat() {
    let mut case = Case::new(true, true);
    let began = case.call(TIMED_OUT).wait(SETTLE * 2).now;
    case.call(TIMED_OUT).wait(SETTLE_WITHOUT_CANARY * 2);

    let canary = Canary::Visible { first_call_began: began };
    assert_eq!(case.lookup_begun(began, Ok(vec![]), canary), LookupConclusion::TooEarly);

    assert_eq!(case.record.unresolved_doubts().map(|call| call.number).collect::<Vec<_>>(), [2]);
    assert_eq!(case.record.state(), State::Unknown);
}

#[test]
fn under_another_vendor_identity_no_call_is_repeated_and_no_absence_is_believed() {
    let mut case = Case::new(true, true);
    case.call(TIMED_OUT).policy.identity.fingerprint = IdentityFingerprint(2);
    assert_eq!(case.wait(SETTLE * 2).lookup_absent(), LookupConclusion::IdentityChanged);
    assert_eq!(
        case.lookup(Ok(vec![rejected()]), Canary::NotAsked),
        LookupConclusion::IdentityChanged
    );
    assert_eq!(case.record.may_repeat(&case.policy, case.now), Err(RepeatError::IdentityChanged));
}

#[test]
fn a_record_of_a_refusal_fails_the_one_call_that_can_have_caused_it() {
    let mut case = in_doubt();
    assert_eq!(case.lookup(Ok(vec![rejected()]), Canary::NotAsked), LookupConclusion::Refused);
    assert_eq!(case.reason(), Reason::Refused);
}

#[test]
fn a_record_of_a_refusal_leaves_other_calls_to_absence() {
    for second in [TIMED_OUT, REFUSED] {
        let mut case = Case::new(true, true);
        case.call(TIMED_OUT).call(second);
        case.lookup(Ok(vec![rejected()]), Canary::NotAsked);
        case.lookup(Ok(vec![rejected()]), Canary::NotAsked);
        assert_eq!(case.reason(), Reason::Timeout);
        assert_eq!(case.record.may_repeat(&case.policy, case.now), Err(RepeatError::Refused));
        case.wait(SETTLE_WITHOUT_CANARY * 2).lookup(Ok(vec![rejected()]), Canary::NoneExists);
        assert_eq!(case.reason(), Reason::Refused);
    }
}

#[test]
fn a_refusal_that_may_be_about_an_earlier_call_never_clears_the_last_call_in_doubt() {
    let mut case = Case::new(true, true);
    case.call(TIMED_OUT).wait(SETTLE_WITHOUT_CANARY * 5 / 4).call(TIMED_OUT);

    // The first lookup clears only the first call, which is old enough to be absent.
    for _ in 0..2 {
        case.lookup(Ok(vec![rejected()]), Canary::NoneExists);
        assert_eq!(case.record.unresolved_doubts().count(), 1);
    }

    case.lookup(Ok(vec![rejected(), accepted("m")]), Canary::NotAsked);
    assert_eq!(
        (case.reason(), case.record.delivery_state.contradiction),
        (Reason::FoundByLookup, None)
    );
}

#[test]
fn a_record_of_a_refusal_clears_no_call_if_an_earlier_call_was_refused() {
    for why in [NoEffect::Throttled, NoEffect::AccessRefused, NoEffect::NotProcessed] {
        let mut case = Case::with_lookup();
        case.call(Verdict::NoEffect(why)).call(TIMED_OUT);
        case.lookup(Ok(vec![rejected()]), Canary::NotAsked);
        assert_eq!(case.reason(), Reason::Timeout);
        case.lookup(Ok(vec![rejected(), accepted("m")]), Canary::NotAsked);
        assert_eq!(
            (case.reason(), case.record.delivery_state.contradiction),
            (Reason::FoundByLookup, None)
        );
    }
}

#[test]
fn an_unreadable_reply_is_cleared_only_by_a_lookup_that_has_shown_some_message() {
    let mut case = Case::with_lookup();
    case.call(Verdict::of_status(200)).wait(SETTLE_WITHOUT_CANARY * 2);
    assert_eq!(case.lookup(Ok(vec![]), Canary::NoneExists), LookupConclusion::Untested);
    assert_eq!(case.lookup_absent(), LookupConclusion::Absent);
}

#[test]
fn a_repeat_with_its_timeout_and_settle_must_fit_in_nine_tenths_of_the_window() {
    let mut case = Case::with_key();
    let last_moment = case.now + WINDOW / 10 * 9 - TIMEOUT - SETTLE;
    case.call(TIMED_OUT).wait(SETTLE).call(TIMED_OUT);
    assert_eq!(case.record.may_repeat(&case.policy, last_moment), Ok(()));
    assert_eq!(
        case.record.may_repeat(&case.policy, last_moment + MILLI),
        Err(RepeatError::WindowClosed)
    );
}

#[test]
fn a_repeat_that_was_due_is_dropped_if_it_is_claimed_after_the_window() {
    let mut case = Case::with_key();
    assert_eq!(case.call(TIMED_OUT).next_step(), Some(Step::Repeat));
    case.now = case.now + WINDOW;
    assert_eq!(case.apply(case.claim(WorkKind::Calls)).started, None);
    assert_eq!(case.next_step(), None);
}

#[test]
fn a_vendor_with_a_key_and_a_lookup_is_asked_before_each_repeat() {
    let mut case = Case::new(true, true);
    assert_eq!(case.call(TIMED_OUT).next_step(), Some(Step::Lookup));
    case.lookup_absent();
    assert_eq!(case.next_step(), Some(Step::Repeat));
    assert_eq!(case.call(TIMED_OUT).next_step(), Some(Step::Lookup));
}

#[test]
fn a_lookup_that_keeps_failing_the_same_way_adds_one_history_entry() {
    let mut case = in_doubt();
    let before = case.record.delivery_state.history_len;
    for _ in 0..100 {
        let result = Err(LookupFault::ErrorStatus);
        let lookup = Lookup {
            rules_out_duplicates: false,
            vendor: name("acme"),
            began: case.now,
            fingerprint: IdentityFingerprint(1),
            status: Some(500),
            result,
            canary: Canary::NotAsked,
            retry_after: None,
        };
        case.apply(Input::LookedUp { lookup, by: None });
    }
    assert_eq!(
        (case.reason(), case.record.delivery_state.history_len),
        (Reason::Timeout, before + 1)
    );
}

#[test]
fn a_late_success_for_a_call_believed_absent_is_a_contradiction() {
    let mut case = Case::with_lookup();
    case.start().wait(SETTLE_WITHOUT_CANARY).lookup_absent();
    case.start().end(1, sent_as("m1"));
    assert_eq!(
        (case.reason(), case.record.delivery_state.contradiction),
        (Reason::Accepted, Some(Contradiction::SentAfterAll))
    );
    case.end(2, sent_as("m2"));
    assert_eq!(case.record.delivery_state.contradiction, Some(Contradiction::SecondMessage));
}

#[test]
fn the_same_message_id_twice_is_no_contradiction() {
    let mut case = Case::with_lookup();
    case.call(sent_as("m1")).lookup(Ok(vec![accepted("m1")]), Canary::NotAsked);
    assert_eq!(case.record.delivery_state.contradiction, None);
}

#[test]
fn a_bounce_outranks_a_delivery_in_either_order() {
    for order in [
        [DeliveryReport::DELIVERED, DeliveryReport::UNDELIVERED],
        [DeliveryReport::UNDELIVERED, DeliveryReport::DELIVERED],
    ] {
        let mut case = in_doubt();
        for delivery in order {
            case.lookup(
                Ok(vec![VendorRecord::Accepted { message_id: None, delivery }]),
                Canary::NotAsked,
            );
        }
        assert_eq!(
            case.record.delivery_state.accepted.unwrap().delivery,
            Some(DeliveryOutcome::Undelivered)
        );
    }
}

#[test]
fn a_key_that_another_request_has_taken_is_a_contradiction_and_is_never_repeated() {
    let mut case = Case::with_key();
    case.call(Verdict::Doubt(Doubt::KeyTaken));
    assert_eq!(
        (case.record.delivery_state.contradiction, case.next()),
        (Some(Contradiction::KeyTaken), None)
    );
}

#[test]
fn the_history_names_the_canary_that_an_absence_rests_on() {
    let mut case = in_doubt();
    case.wait(SETTLE_WITHOUT_CANARY).lookup_absent();
    let last = &case.history.last().unwrap().event;
    assert!(
        matches!(last, HistoryEvent::LookedUp { canary_called_at, .. } if *canary_called_at == Some(case.now))
    );
}

#[test]
fn a_failure_that_the_vendors_key_does_not_cover_is_never_repeated() {
    let mut case = Case::with_key();

    case.call(Verdict::Doubt(Doubt::UncoveredFailure));

    assert_eq!(case.apply(case.repeat_now()).started, None);
    assert_eq!((case.record.state(), case.next()), (State::Unknown, None));
}
