//! An operator's resend or replay, and a vendor's statement.

use super::case::*;
use crate::model::*;

fn authorization() -> Authorization {
    Authorization { by: operator(), approved_by: None, note: "asked for".into() }
}

fn statement(result: Vec<VendorRecord>) -> Input {
    Input::StatementListed { vendor: name("acme"), records: result, by: operator() }
}

#[test]
fn a_resend_has_a_budget_of_its_own_is_allowed_once_and_leaves_the_doubt_unresolved() {
    let mut case = Case::new(false, false);
    case.policy.retry.attempts = 1;
    case.call(TIMED_OUT).wait(RETENTION);

    assert_eq!(case.apply(Input::Resend(authorization(), name("acme"))).error, None);
    assert_eq!(
        case.apply(Input::Resend(authorization(), name("acme"))).error,
        Some(ReplayError::Resent.into())
    );

    assert_eq!(case.call(THROTTLED).next_step(), Some(Step::Resend));
    assert_eq!((case.call(REFUSED).reason(), case.next_step()), (Reason::Timeout, None));
}

#[test]
fn a_cancellation_stops_a_resend_that_was_allowed() {
    let mut case = Case::new(false, false);
    case.call(TIMED_OUT).apply(Input::Resend(authorization(), name("acme")));
    case.cancel();
    assert_eq!(case.next_step(), None);
}

#[test]
fn a_failed_notification_has_one_replay_and_cannot_be_reopened_afterwards() {
    let mut case = Case::with_lookup();
    case.call(TIMED_OUT).wait(SETTLE_WITHOUT_CANARY).resolve(ManualResolution::Failed);
    let replayed = Input::ReplayedAs(case.record.replay_id(), authorization());

    assert_eq!(case.apply(replayed.clone()).error, None);

    let replay = case.record.replay_id();
    assert_eq!(case.apply(replayed).error, Some(ReplayError::Replayed(replay).into()));
    let withdraw = Input::WithdrawResolution { by: operator(), note: "unsure".into() };
    assert_eq!(case.apply(withdraw).error, Some(TransitionError::Closed));
}

#[test]
fn a_replays_id_is_valid_and_new_however_many_replays_came_before() {
    let mut record = Case::with_lookup().record;
    record.id = name(&"é".repeat(255));
    let mut ids = std::collections::BTreeSet::new();
    for _ in 0..20 {
        record.id = record.replay_id();
        record.key = Namespace::named("test").key(&record.tenant, &record.id);
        ids.insert(record.id.clone());
    }
    assert_eq!(ids.len(), 20);
}

#[test]
fn a_statement_resolves_what_it_lists_and_counts_once() {
    let mut case = Case::new(false, false);
    case.call(TIMED_OUT).apply(statement(vec![]));
    assert_eq!(case.reason(), Reason::Timeout);

    case.apply(statement(vec![rejected(), accepted("m")]));
    assert_eq!(case.reason(), Reason::FoundByStatement);
    assert!(case.apply(statement(vec![accepted("m")])).entries.is_empty());
}

#[test]
fn a_refusal_in_a_statement_clears_a_call_only_if_no_other_can_have_caused_it() {
    let mut once = Case::with_key();
    let mut twice = Case::with_key();
    once.call(TIMED_OUT).apply(statement(vec![rejected()]));
    twice.call(TIMED_OUT).call(TIMED_OUT).apply(statement(vec![rejected()]));
    assert_eq!((once.reason(), twice.reason()), (Reason::Refused, Reason::Timeout));
}

#[test]
fn each_refusal_of_a_replay_gives_its_own_reason() {
    let why = |mut case: Case, act: fn(&mut Case)| {
        act(&mut case);
        case.record.may_replay(case.now).unwrap_err()
    };
    let plain = Case::with_key;
    let expiring =
        plain().submitted_with(|record| record.expires_at = Some(record.created_at + SECOND));
    let refusals = [
        (why(plain(), |case| _ = case.call(sent_as("m"))), ReplayError::Sent),
        (why(plain(), |case| _ = case.call(TIMED_OUT).cancel()), ReplayError::Cancelled),
        (
            why(plain(), |case| _ = case.call(REFUSED).apply(Input::Erase { by: operator() })),
            ReplayError::Erased,
        ),
        (why(expiring, |case| _ = case.call(REFUSED).wait(SECOND)), ReplayError::Expired),
        (why(plain().prepared(), |_| ()), ReplayError::Uncommitted),
        (
            why(plain().on_route(OnDoubt::Resend), |case| _ = case.call(TIMED_OUT)),
            ReplayError::ResendDue,
        ),
        (why(plain(), |case| _ = case.call(TIMED_OUT).start()), ReplayError::InFlight),
        (why(plain(), |case| _ = case.call(TIMED_OUT).call(REFUSED)), ReplayError::Refused),
    ];
    for (given, expected) in refusals {
        assert_eq!(given, expected);
    }
}

#[test]
fn a_resend_is_refused_if_the_notification_has_failed_meanwhile() {
    let error =
        Case::with_key().call(REFUSED).apply(Input::Resend(authorization(), name("acme"))).error;
    assert!(matches!(error, Some(TransitionError::Changed(_))));
}

#[test]
fn a_replay_is_cancelled_once_its_original_is_cancelled_or_turns_out_sent() {
    for input in [Input::Cancel { by: operator(), note: None }, statement(vec![accepted("m")])] {
        let mut case = Case::with_key();
        case.call(REFUSED).apply(Input::ReplayedAs(name("replay"), authorization()));
        assert!(case.record.replay_cancellation().is_none());
        case.apply(input);
        assert!(matches!(case.record.replay_cancellation(), Some(Input::Cancel { .. })));
    }
}

#[test]
fn a_refusal_in_another_vendors_statement_clears_nothing() {
    let mut case = Case::with_key();
    let result = vec![rejected()];
    case.call(TIMED_OUT).apply(Input::StatementListed {
        vendor: name("backup"),
        records: result,
        by: operator(),
    });
    assert_eq!(case.reason(), Reason::Timeout);
}

#[test]
fn a_resend_goes_to_the_vendor_that_the_operator_chose() {
    let mut case = Case::new(false, false).on_route(OnDoubt::Wait);

    case.call(TIMED_OUT).apply(Input::Resend(authorization(), name("backup")));

    assert_eq!(case.record.vendor, name("backup"));
}

#[test]
fn a_replay_records_what_it_was_made_from() {
    let mut case = Case::with_key();
    let original = Original::Notification(name("n-0"));

    case.apply(Input::ReplayOf(original.clone(), authorization()));

    assert_eq!(case.record.delivery_state.replay_of, Some(original));
}
