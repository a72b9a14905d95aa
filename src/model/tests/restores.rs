//! Forgotten calls after a restore, and erasure.

use std::time::Duration;

use super::case::*;
use crate::model::{repeat::RepeatError, *};

fn restore(case: &mut Case) -> DataLossWindow {
    let window = DataLossWindow { since: case.now, until: case.now + SETTLE };
    case.now = window.until;
    case.apply(Input::LedgerRestored(window));
    window
}

#[test]
fn a_forgotten_call_is_cleared_at_every_vendor_before_a_first_call_is_made() {
    let mut case = Case::with_lookup().on_route(OnDoubt::Resend);
    case.policy.retry.attempts = 1;
    let window = restore(&mut case);
    assert_eq!((case.reason(), case.next_step()), (Reason::Forgotten, Some(Step::Lookup)));
    assert!(case.apply(Input::LedgerRestored(window)).entries.is_empty());

    case.wait(SETTLE_WITHOUT_CANARY).lookup_absent();
    assert_eq!((case.reason(), case.record.vendor.as_str()), (Reason::Forgotten, "backup"));
    case.lookup_absent();

    assert_eq!((case.reason(), case.record.vendor.as_str()), (Reason::Absent, "acme"));
    assert_eq!(case.call(sent_as("m")).record.known_calls(), 1);
}

#[test]
fn what_expired_in_the_data_loss_window_may_have_gone_out_first() {
    let mut case = Case::with_lookup();
    case.record.expires_at = Some(case.now + SECOND);
    restore(&mut case);
    assert_eq!(case.reason(), Reason::Forgotten);
}

#[test]
fn what_was_not_due_in_the_data_loss_window_is_not_in_doubt() {
    let mut case = Case::with_lookup();
    case.record.send_at = Some(case.now + RETENTION);
    restore(&mut case);
    assert_eq!(case.reason(), Reason::Scheduled);
}

#[test]
fn a_repeat_sends_no_uncommitted_message_and_nothing_past_its_keys_window() {
    let mut case = Case::with_key();
    case.record.delivery_state.prepared = Some(PreparedMessage::default());
    restore(&mut case);
    assert_eq!(case.record.may_repeat(&case.policy, case.now), Err(RepeatError::Uncommitted));

    case.apply(Input::Decide { decision: Decision::Commit, by: operator() });
    let late = case.record.created_at + WINDOW;
    assert_eq!(case.record.may_repeat(&case.policy, late), Err(RepeatError::WindowClosed));
    assert_eq!(case.call(sent_as("m")).record.as_canary(), None);
}

#[test]
fn an_erasure_stops_a_notification_in_doubt_and_waits_for_the_doubt_to_be_resolved() {
    let mut case = Case::new(true, true);
    case.call(TIMED_OUT).apply(Input::Erase { by: operator() });
    assert_eq!((case.record.is_erased(), case.next_step()), (false, Some(Step::Lookup)));

    case.wait(SETTLE_WITHOUT_CANARY).lookup_absent();
    assert_eq!((case.record.is_erased(), case.reason()), (true, Reason::Erased));
}

#[test]
fn retention_spares_what_is_open_or_contradicted() {
    let mut case = Case::with_lookup();
    case.call(TIMED_OUT)
        .wait(SETTLE_WITHOUT_CANARY)
        .apply(Input::RetentionCutoff(Time::from_millis(i64::MAX)));
    case.lookup(Ok(vec![accepted("m1"), accepted("m2")]), Canary::NotAsked);
    case.apply(Input::RetentionCutoff(case.now));
    assert_eq!(case.record.delivery_state.erasure, None);

    case.apply(Input::Acknowledge { period: SECOND, by: operator(), note: "seen".into() });
    case.apply(Input::RetentionCutoff(case.now));
    assert!(case.record.is_erased());
}

#[test]
fn a_notification_that_expired_while_it_was_set_aside_may_still_have_gone_out_before_a_restore() {
    let mut case = Case::with_lookup();
    let window = DataLossWindow { since: case.now, until: case.now + SETTLE };
    case.record.expires_at = Some(window.until);
    case.now = window.until + SECOND;

    case.apply(Input::WasSetAside { clock_step: Duration::ZERO, data_loss_window: Some(window) });

    assert_eq!(case.reason(), Reason::Forgotten);
}

#[test]
fn a_data_loss_window_that_proves_longer_moves_the_start_of_the_keys_window_back() {
    let mut case = Case::with_key();
    let window = restore(&mut case);
    case.wait(SECOND).apply(Input::LedgerRestored(DataLossWindow {
        since: window.since - WINDOW,
        until: window.until + SECOND,
    }));
    assert_eq!(case.record.may_repeat(&case.policy, case.now), Err(RepeatError::WindowClosed));
}

#[test]
fn a_forgotten_call_is_not_repeated_where_a_lookup_can_find_a_forgotten_replay() {
    let mut case = Case::new(true, true);
    restore(&mut case);
    assert_eq!(
        case.record.may_repeat(&case.policy, case.now),
        Err(RepeatError::MayHaveBeenReplayed)
    );
}

#[test]
fn a_record_of_a_refusal_clears_no_forgotten_call_and_none_in_flight() {
    let mut forgotten = Case::with_lookup();
    let mut in_flight = Case::with_lookup();
    restore(&mut forgotten);
    in_flight.start();
    for (mut case, reason) in [(forgotten, Reason::Forgotten), (in_flight, Reason::InFlight)] {
        case.lookup(Ok(vec![rejected()]), Canary::NotAsked);
        assert_eq!(case.reason(), reason);
    }
}

#[test]
fn a_notification_is_spared_only_if_it_came_before_the_data_loss_ended_and_was_due_after() {
    let Case { record, now: until, .. } = Case::with_key();
    let is_doubted = |(created_at, send_at)| {
        let record = Record { created_at, send_at: Some(send_at), ..record.clone() };
        record.may_have_been_sent_in(DataLossWindow { since: until - SETTLE, until })
    };
    let before = until - MILLI;
    let after = until + MILLI;
    assert_eq!(
        [(before, after), (until, after), (before, until)].map(is_doubted),
        [false, true, true]
    );
}

#[test]
fn a_forgotten_call_can_take_effect_until_timeout_and_settle_after_the_data_loss_window() {
    let mut case = Case::with_lookup();
    let until = restore(&mut case).until + TIMEOUT + SETTLE;
    assert_eq!(
        case.resolve(ManualResolution::Failed),
        Some(TransitionError::CouldStillTakeEffect { call: 1, until })
    );
}

#[test]
fn a_notification_that_arrives_during_a_recovery_is_in_doubt() {
    let mut case = Case::with_lookup();
    let window = DataLossWindow { since: case.now - SETTLE, until: case.now };

    case.apply(Input::ArrivedInRecovery(window));

    assert_eq!(case.reason(), Reason::Forgotten);
}
