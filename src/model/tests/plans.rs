//! Which step comes next, and when it is due.

use std::time::Duration;

use super::case::*;
use crate::model::{repeat::RepeatError, *};

fn asked_to_wait(verdict: Verdict, wait: Duration) -> CallReport {
    CallReport { retry_after: Some(RetryAfter::Delay(wait)), ..verdict.into() }
}

#[test]
fn a_scheduled_notification_waits_for_its_time_and_so_does_a_repeat_of_it() {
    let at = |wait| {
        Case::with_key().submitted_with(|record| record.send_at = Some(record.created_at + wait))
    };
    assert_eq!(
        [Duration::ZERO, SETTLE].map(|wait| at(wait).reason()),
        [Reason::Queued, Reason::Scheduled]
    );
    let mut case = at(SETTLE);
    assert_eq!(case.next(), Some((Step::Call, SETTLE)));

    let due = case.now + SETTLE;
    let case = case.call(TIMED_OUT);
    let may = |at| case.record.may_repeat(&case.policy, at);
    assert_eq!([due - MILLI, due].map(may), [Err(RepeatError::NotYet), Ok(())]);
}

#[test]
fn a_repeat_honours_retry_after() {
    let mut case = Case::with_key();
    let until = case.call(asked_to_wait(TIMED_OUT, SETTLE)).now + SETTLE;
    let may = |at| case.record.may_repeat(&case.policy, at);
    assert_eq!(
        [until - MILLI, until, until + MILLI].map(may),
        [Err(RepeatError::AskedToWait(until)), Ok(()), Ok(())]
    );
    assert_eq!(case.next(), Some((Step::Repeat, SETTLE)));
}

#[test]
fn a_step_that_is_overdue_keeps_its_place_until_it_changes() {
    let mut case = Case::with_key();
    let due = case.now;
    assert_eq!(
        case.wait(SETTLE).record.delivery_state.next,
        Some(NextStep { step: Step::Call, at: due })
    );

    let mut case = Case::with_lookup();
    let claim = case.call(TIMED_OUT).wait(SETTLE).claim(WorkKind::Lookups);
    assert_eq!(case.apply(claim).started, Some(WorkKind::Lookups));
    assert_eq!(case.next(), Some((Step::Lookup, TIMEOUT + SECOND * 3)));
}

#[test]
fn a_claim_starts_only_a_step_that_is_due_and_is_for_that_vendor_and_kind_of_work() {
    let mut case = Case::with_key();
    let claims = [case.claim(WorkKind::Lookups), Input::Claim(name("backup"), WorkKind::Calls)];
    assert_eq!(claims.map(|claim| case.apply(claim).started), [None; 2]);
    let early = case.call(THROTTLED).claim(WorkKind::Calls);
    assert_eq!(case.apply(early).started, None);

    case.call(TIMED_OUT).call(sent_as("m"));
    let reasons = case.history.iter().filter_map(|entry| match entry.event {
        HistoryEvent::CallStarted { why, .. } => Some(why),
        _ => None,
    });
    assert!(reasons.eq([CallReason::First, CallReason::Retry, CallReason::Repeat]));
}

#[test]
fn each_lookup_and_each_repeat_moves_on_to_the_next_delay() {
    let mut case = Case::new(true, true);
    case.policy.reconcile_delays = Delays([1, 2, 3, 4].map(Duration::from_secs).into());
    assert_eq!(case.call(TIMED_OUT).next(), Some((Step::Lookup, SECOND)));
    case.lookup(Err(LookupFault::NoReply), Canary::NotAsked);
    assert_eq!(case.next(), Some((Step::Repeat, SECOND * 2)));
    assert_eq!(case.call(TIMED_OUT).next(), Some((Step::Lookup, SECOND * 3)));
}

#[test]
fn a_lookup_goes_ahead_of_a_repeat_that_has_to_wait() {
    let mut case = Case::new(true, true);
    case.call(asked_to_wait(TIMED_OUT, SETTLE)).lookup(Ok(vec![]), Canary::NotAsked);
    assert_eq!(case.next(), Some((Step::Lookup, SECOND)));
}

#[test]
fn possible_matches_are_sought_at_least_once_and_for_ten_times_settle() {
    let mut case = Case::new(false, false);
    case.policy.lists_possible_matches = true;
    assert!(case.policy.can_be_asked() && !Case::with_key().policy.can_be_asked());
    let possible_match =
        PossibleMatch { message_id: "m".into(), status: "sent".into(), created_at: case.now };
    case.call(TIMED_OUT).wait(TIMEOUT + SETTLE * 10 - MILLI);

    assert_eq!(
        case.lookup(
            Ok(vec![VendorRecord::PossibleMatch(possible_match.clone())]),
            Canary::NotAsked
        ),
        LookupConclusion::PossibleMatch
    );
    case.lookup(Err(LookupFault::NoReply), Canary::NotAsked);
    assert_eq!(
        (case.record.possible_matches(), case.next_step()),
        (&[possible_match][..], Some(Step::Lookup))
    );
    assert_eq!(
        case.wait(MILLI).lookup(Ok(vec![]), Canary::NotAsked),
        LookupConclusion::NoPossibleMatch
    );
    assert_eq!((case.record.possible_matches(), case.next_step()), (&[][..], None));
}

#[test]
fn a_doubt_at_a_vendor_that_this_gateway_does_not_know_is_left_due_for_one_that_does() {
    let mut case = Case::new(false, false);
    assert_eq!(case.call(TIMED_OUT).next(), None);
    case.policy.is_configured = false;
    assert_eq!(case.wait(SECOND).next(), Some((Step::Lookup, Duration::ZERO)));
}

#[test]
fn a_notification_is_given_up_at_max_age_if_that_comes_before_its_next_call() {
    let mut case = Case::with_key();
    case.policy.retry.max_age = SETTLE;
    assert_eq!(case.call(asked_to_wait(THROTTLED, WINDOW)).next(), Some((Step::GiveUp, SETTLE)));
}
