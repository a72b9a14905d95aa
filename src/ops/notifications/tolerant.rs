//! Lets an action go ahead although its notification has changed since the operator saw it, unless
//! the change matters to that action.
//!
//! The gateway goes on repeating and looking up a call in doubt while an operator writes a note.
//! Each of those steps raises the notification's revision, and most of them reveal nothing.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{explain, filter::Notifications};
use crate::{
    ledger::StoredNotification,
    model::{CallReason, HistoryEntry, HistoryEvent, LookupConclusion, NoEffect, Verdict},
    ops::{
        context::Ops,
        error::{OpError, Result},
        resource::{Action, ActionResult, Resource},
    },
};

/// How often the action is tried, if the notification keeps changing under it.
const MAX_TRIES: u32 = 5;

/// Which changes refuse an action.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub enum RefusedBy {
    Nothing,
    Assignment,
    /// A change of state, new evidence, or another operator's note or decision.
    NewInformation,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Tolerant<A> {
    pub action: A,
    pub refused_by: RefusedBy,
}

impl<A: Action<Notifications>> Action<Notifications> for Tolerant<A> {
    const NAME: &str = A::NAME;
    const SUMMARY: &str = A::SUMMARY;
    const STOPS_SENDING: bool = A::STOPS_SENDING;

    async fn dry_run(&self, ops: &Ops, stored: &StoredNotification) -> Result<String> {
        self.action.dry_run(ops, stored).await
    }

    async fn perform(
        &self,
        ops: &Ops,
        mut stored: StoredNotification,
        seen: Option<u32>,
    ) -> Result<ActionResult<StoredNotification>> {
        let Some(seen) = seen.filter(|_| !matches!(self.refused_by, RefusedBy::Nothing)) else {
            return self.action.perform(ops, stored, None).await;
        };
        let mut tries = 1;
        loop {
            let id = stored.record.id.clone();
            let revision = stored.record.delivery_state.history_len;
            self.refused_by.check_changes(ops, &stored, seen).await?;
            match self.action.perform(ops, stored, Some(revision)).await {
                Err(OpError::Changed(_)) if tries < MAX_TRIES => tries += 1,
                result => return result,
            }
            stored = Notifications::find(ops, &id).await?;
        }
    }
}

impl RefusedBy {
    /// Fails if an entry after the revision `seen` matters, and describes the latest such entry.
    pub async fn check_changes(
        self,
        ops: &Ops,
        stored: &StoredNotification,
        seen: u32,
    ) -> Result<()> {
        if matches!(self, Self::Nothing) || stored.record.delivery_state.history_len == seen {
            return Ok(());
        }
        let history = ops.ledger.history(&stored.record).await?;
        let entries = || history.iter().map(|stored| &stored.entry);
        let seen_state =
            entries().find(|entry| entry.position == seen).map(|entry| entry.reason.state());
        let matters = |entry: &&HistoryEntry| match self {
            RefusedBy::Nothing => false,
            RefusedBy::Assignment => matches!(entry.event, HistoryEvent::Assigned { .. }),
            RefusedBy::NewInformation => {
                Some(entry.reason.state()) != seen_state || !is_routine(&entry.event)
            }
        };
        let what = match entries().filter(|entry| entry.position > seen).rfind(matters) {
            Some(entry) => explain::describe_event(&entry.event),
            None if seen_state.is_none() => {
                "Its ID now belongs to a different notification from the one that you saw.".into()
            }
            None => return Ok(()),
        };
        Err(OpError::Changed(format!("It has changed since you saw it. {what}")))
    }
}

/// Whether an event that left the state as it was also left what is known as it was.
fn is_routine(event: &HistoryEvent) -> bool {
    use LookupConclusion::{Absent, Found, LeftToOperator, PossibleMatch, Refused};
    match event {
        HistoryEvent::CallStarted { why, .. } => *why != CallReason::Resend,
        HistoryEvent::LookedUp { conclusion, cleared, .. } => {
            cleared.is_empty()
                && !matches!(conclusion, Found | Refused | Absent | LeftToOperator | PossibleMatch)
        }
        HistoryEvent::CallEnded { verdict, .. } => *verdict != Verdict::NoEffect(NoEffect::Refused),
        HistoryEvent::LeaseLapsed { .. }
        | HistoryEvent::CheckedBack { .. }
        | HistoryEvent::SourceDelivery { .. }
        | HistoryEvent::AckFailed { .. }
        | HistoryEvent::Moved { .. }
        | HistoryEvent::HeldBack { .. }
        | HistoryEvent::Expired
        | HistoryEvent::Abandoned
        | HistoryEvent::ContentRemoved
        | HistoryEvent::Assigned { .. }
        | HistoryEvent::Acknowledged { .. } => true,
        _ => false,
    }
}
