//! `verify_history` finds each broken promise.

use super::case::*;
use crate::model::*;

#[test]
fn verification_finds_each_promise_that_a_history_breaks() {
    let mut case = Case::with_lookup();
    case.call(TIMED_OUT).wait(SETTLE_WITHOUT_CANARY).lookup_absent();
    case.call(sent_as("m"));
    let with = |position: usize, event| {
        let mut history = case.history.clone();
        history[position].event = event;
        verify_history(&case.record, &history)
    };
    assert_eq!(with(3, HistoryEvent::Other), [Violation::BlindRetry]);
    assert_eq!(with(2, HistoryEvent::Expired), [Violation::CallAfterStop]);
    assert_eq!(with(1, HistoryEvent::Other), [Violation::CallWithoutIntent]);
    assert_eq!(with(5, HistoryEvent::Other), [Violation::SentWithoutEvidence]);
    assert_eq!(verify_history(&case.record, &case.history[1..]), [Violation::BrokenHistory]);

    let mut doubled = case.record.clone();
    doubled.delivery_state.accepted.as_mut().unwrap().message_ids.push("m2".into());
    assert_eq!(verify_history(&doubled, &case.history), [Violation::UnreportedDuplicate]);
    let mut emptied = case.record.clone();
    emptied.delivery_state = DeliveryState { history_len: 6, ..DeliveryState::default() };
    assert_eq!(
        verify_history(&emptied, &case.history),
        [Violation::BrokenHistory, Violation::DoubtDropped, Violation::NoNextStep]
    );
}

/// The violations that there would be if these events had come just before the last call.
fn with_before_last_call(case: &Case, events: &[(HistoryEvent, Reason)]) -> Vec<Violation> {
    let mut history = case.history.clone();
    let call = history.pop().unwrap();
    let added =
        events.iter().cloned().map(|(event, reason)| HistoryEntry { event, reason, ..call });
    history.extend(added.chain([call.clone()]));
    verify_history(&case.record, &history)
        .into_iter()
        .filter(|violation| *violation != Violation::BrokenHistory)
        .collect()
}

#[test]
fn verification_knows_what_opens_a_doubt_and_what_stops_a_notification() {
    let mut case = Case::with_key();
    let window = DataLossWindow { since: case.start().now, until: case.now };
    let forgotten =
        (HistoryEvent::ForgottenCall { call: 0, vendor: name("acme"), window }, Reason::Forgotten);
    let resolved = HistoryEvent::Resolved {
        message_id: None,
        resolution: ManualResolution::Failed,
        by: operator(),
        note: String::new(),
    };
    let resolved = (resolved, Reason::ResolvedFailed);
    let withdrawn = (
        HistoryEvent::ResolutionWithdrawn { by: operator(), note: String::new() },
        Reason::Forgotten,
    );
    let rollback = HistoryEvent::CheckedBack {
        number: 1,
        answer: CheckBackAnswer::Decided(Decision::Rollback),
        status: None,
    };

    assert_eq!(with_before_last_call(&case, &[forgotten.clone(), resolved.clone()]), []);
    assert_eq!(
        with_before_last_call(&case, &[forgotten, resolved, withdrawn]),
        [Violation::BlindRetry]
    );
    assert_eq!(with_before_last_call(&case, &[(rollback.clone(), Reason::Queued)]), []);
    assert_eq!(
        with_before_last_call(&case, &[(rollback, Reason::RolledBack)]),
        [Violation::CallAfterStop]
    );
}

#[test]
fn verification_allows_a_repeat_only_within_the_window_and_under_the_same_identity() {
    let mut case = Case::with_key();
    let closes = case.call(TIMED_OUT).start().now + WINDOW;
    let with = |at, fingerprint| {
        let mut history = case.history.clone();
        let identity = VendorIdentity { fingerprint, ..case.policy.identity.clone() };
        history[3].at = at;
        history[3].event = HistoryEvent::CallStarted { call: 2, why: CallReason::Repeat, identity };
        verify_history(&case.record, &history)
    };
    assert_eq!(with(closes - MILLI, IdentityFingerprint(1)), []);
    assert_eq!(with(closes, IdentityFingerprint(1)), [Violation::BlindRetry]);
    assert_eq!(with(case.now, IdentityFingerprint(2)), [Violation::BlindRetry]);
}

#[test]
fn verification_finds_a_doubt_that_was_dropped_with_nothing_sent() {
    let mut case = Case::with_key();
    case.call(REFUSED).history[2].event = HistoryEvent::Other;
    assert_eq!(verify_history(&case.record, &case.history), [Violation::DoubtDropped]);
}
