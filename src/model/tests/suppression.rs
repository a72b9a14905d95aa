//! How the suppression list changes the call that is about to start.

use serde_json::json;

use super::case::*;
use crate::model::*;

const LISTED: Option<SuppressionReason> = Some(SuppressionReason::Manual);

fn to_three() -> Message {
    message(
        json!({ "to": "ada@example.com", "cc": ["bob@example.com"], "bcc": ["eve@example.com"] }),
    )
}

fn check(case: &mut Case, listed: &[Option<SuppressionReason>]) {
    case.now = case.record.delivery_state.next.map_or(case.now, |next| next.at);
    case.apply(Input::SuppressionChecked(listed.to_vec()));
}

/// The recipients that the next call would have.
fn called(case: &Case) -> Vec<String> {
    let message = to_three();
    let kept = message.without_suppressed(&case.record.delivery_state.recipients);
    kept.recipients().map(|(kind, address)| format!("{kind:?} {address}")).collect()
}

fn entries(case: &Case) -> Vec<Option<usize>> {
    case.events(|event| match *event {
        HistoryEvent::Suppressed { recipient, .. } => Some(recipient),
        _ => None,
    })
}

#[test]
fn a_notification_whose_only_recipient_is_suppressed_is_skipped() {
    let mut case = Case::with_lookup();

    check(&mut case, &[None]);
    assert_eq!((case.reason(), case.record.delivery_state.recipients.len()), (Reason::Queued, 0));

    check(&mut case, &[LISTED]);
    assert_eq!((case.reason(), entries(&case)), (Reason::Suppressed, vec![None]));
    assert_eq!(case.record.recipient_deliveries()[0].suppressed, LISTED);
}

#[test]
fn a_suppressed_copy_is_left_out_until_it_is_taken_off_the_list() {
    let mut case = Case::with_lookup().addressed_as(&to_three());

    check(&mut case, &[None, None, LISTED]);
    assert_eq!(called(&case), ["To ada@example.com", "Cc bob@example.com"]);

    check(case.call(THROTTLED), &[None, LISTED, None]);
    assert_eq!(called(&case), ["To ada@example.com", "Bcc eve@example.com"]);
    assert_eq!((case.record.state(), entries(&case)), (State::Pending, vec![Some(3), Some(2)]));
}

#[test]
fn a_suppressed_recipient_in_to_is_left_out_and_the_others_get_the_message() {
    let to_two = message(json!({ "to": ["ada@example.com", "eve@example.com"] }));
    let mut case = Case::with_lookup().addressed_as(&to_two);

    check(&mut case, &[LISTED, None]);

    let kept = to_two.without_suppressed(&case.record.delivery_state.recipients);
    assert_eq!(
        (case.reason(), kept.to.all()),
        (Reason::Queued, &["eve@example.com".to_owned()][..])
    );
}

#[test]
fn no_copy_is_sent_if_every_recipient_in_to_is_suppressed() {
    let mut case = Case::with_lookup().addressed_as(&to_three());

    check(&mut case, &[LISTED, None, None]);

    assert_eq!(case.reason(), Reason::Suppressed);
}

#[test]
fn after_a_doubt_no_one_is_put_back_and_a_new_suppression_stops_the_retry() {
    let mut case = Case::with_lookup().addressed_as(&to_three());
    check(&mut case, &[None, None, LISTED]);
    case.call(TIMED_OUT).wait(TIMEOUT + SETTLE + SECOND).lookup_absent();

    check(&mut case, &[None, None, None]);
    assert_eq!((case.record.state(), called(&case).len()), (State::Pending, 2));

    check(&mut case, &[None, LISTED, None]);
    assert_eq!(case.reason(), Reason::Suppressed);
}

#[test]
fn a_suppression_does_not_stop_the_repeat_that_resolves_a_doubt() {
    let mut case = Case::with_key();

    check(case.call(TIMED_OUT), &[LISTED]);

    assert_eq!(case.call(sent_as("m")).reason(), Reason::Accepted);
    assert_eq!(entries(&case), []);
}
