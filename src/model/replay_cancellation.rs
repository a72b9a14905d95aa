//! Keeps a notification and its replays consistent, so that the recipient gets one message.
//!
//! The *descendants* of a notification are its replay, the replay of that replay, and so on. If the
//! original turns out to have been sent, or is cancelled, its descendants are cancelled too. If a
//! descendant has been sent, it is too late to cancel the original.

use super::{input::Input, record::Record, state::State, transition::TransitionError};

/// Refuses to cancel a notification if one of its descendants has been sent.
pub fn check_against_descendants<'r>(
    input: &Input,
    descendants: impl IntoIterator<Item = &'r Record>,
) -> Result<(), TransitionError> {
    let is_cancellation = matches!(input, Input::Cancel { .. });
    if is_cancellation && descendants.into_iter().any(|replay| replay.state() == State::Sent) {
        return Err(TransitionError::TooLateToCancel);
    }
    Ok(())
}

/// What mattered to a notification's descendants before an input was applied to the notification.
#[derive(Clone, Copy)]
pub struct ReplaySnapshot {
    descendants_were_cancelled: bool,
}

impl ReplaySnapshot {
    pub fn of(before: &Record) -> Self {
        Self { descendants_were_cancelled: before.replay_cancellation().is_some() }
    }

    /// The cancellation to apply to each descendant, now that the notification has become `after`.
    /// Descendants are cancelled only once, by the input that first makes them pointless.
    pub fn cancellation_for_descendants(self, after: &Record) -> Option<Input> {
        if self.descendants_were_cancelled { None } else { after.replay_cancellation() }
    }
}
