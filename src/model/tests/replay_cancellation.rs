//! How a notification and its replays limit each other.

use super::supersession::{failed, in_doubt, parse, received, sent};
use crate::model::{
    Actor, Input, Record, StopMark, TransitionError,
    replay_cancellation::{ReplaySnapshot, check_against_descendants},
};

fn pending() -> Record {
    received(1, |_| {})
}

fn replayed(mut original: Record) -> Record {
    original.delivery_state.replayed_as = Some(parse("n-2"));
    original
}

fn cancel() -> Input {
    Input::Cancel { by: Actor("on-call".into()), note: None }
}

/// The note of the cancellation that the descendants get when `before` becomes `after`.
fn cancellation_note(before: &Record, after: &Record) -> Option<String> {
    match ReplaySnapshot::of(before).cancellation_for_descendants(after)? {
        Input::Cancel { note, .. } => Some(note.unwrap()),
        other => panic!("{other:?} is not a cancellation"),
    }
}

#[test]
fn a_notification_cannot_be_cancelled_once_any_descendant_is_sent() {
    let descendants = [failed(pending()), sent(pending())];
    let result = check_against_descendants(&cancel(), &descendants);
    assert_eq!(result, Err(TransitionError::TooLateToCancel));
}

#[test]
fn a_notification_can_be_cancelled_while_no_descendant_is_sent() {
    let descendants = [failed(pending()), in_doubt(pending()), pending()];
    assert_eq!(check_against_descendants(&cancel(), &descendants), Ok(()));
    assert_eq!(check_against_descendants(&cancel(), &descendants[..0]), Ok(()));
}

#[test]
fn a_sent_descendant_blocks_only_a_cancellation() {
    assert_eq!(check_against_descendants(&Input::TimePassed, &[sent(pending())]), Ok(()));
}

#[test]
fn descendants_are_cancelled_once_when_the_original_turns_out_to_have_been_sent() {
    let before = replayed(failed(pending()));
    let after = replayed(sent(pending()));
    assert_eq!(cancellation_note(&before, &before), None);
    assert_eq!(
        cancellation_note(&before, &after).unwrap(),
        "its original, n-1, was sent after all"
    );
    assert_eq!(cancellation_note(&after, &after), None);
}

#[test]
fn descendants_are_cancelled_with_their_original() {
    let before = replayed(failed(pending()));
    let mut after = before.clone();
    after.delivery_state.stop_mark = Some(StopMark::Cancelled);
    assert_eq!(cancellation_note(&before, &after).unwrap(), "its original, n-1, was cancelled");
}

#[test]
fn a_notification_that_was_never_replayed_cancels_nothing() {
    assert_eq!(cancellation_note(&pending(), &sent(pending())), None);
}
