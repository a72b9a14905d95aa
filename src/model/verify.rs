//! Checks a notification's history against didsend's promises, for `ledger verify`.
//!
//! It reads only what was recorded, and shares no code with the rules that recorded it. So a bug in
//! those rules cannot hide itself here.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    call::{CallReason, Verdict},
    history::{HistoryEntry, HistoryEvent},
    ids::IdentityFingerprint,
    lookup::LookupConclusion,
    operator::ManualResolution,
    policy::VendorIdentity,
    prepared::{CheckBackAnswer, Decision},
    record::Record,
    state::State,
    time::Time,
};

/// A way in which the ledger breaks one of didsend's promises.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, thiserror::Error,
)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Breach")]
pub enum Violation {
    #[error("its history has a missing entry, or does not end in its current state")]
    BrokenHistory,
    #[error("a call ended that was never recorded as begun")]
    CallWithoutIntent,
    #[error(
        "a call was made while an earlier one could have sent it, with no idempotency key, and no \
         one accepted the risk of a duplicate"
    )]
    BlindRetry,
    #[error("a call was made after it was stopped")]
    CallAfterStop,
    #[error("it is SENT, and its history has no evidence of that")]
    SentWithoutEvidence,
    #[error("it counts as not sent, though a call may have sent it")]
    DoubtDropped,
    #[error("the vendor has several messages for it, and no alert was raised")]
    UnreportedDuplicate,
    #[error("it is waiting, with no next step")]
    NoNextStep,
    #[error("its indexed columns do not match its stored state")]
    WrongIndex,
    #[error(
        "its idempotency key does not match the ledger's namespace, or it cannot be found by its \
         ID"
    )]
    WrongKey,
    #[error("its content is missing, or is still there after its erasure")]
    WrongContent,
    #[error("the stored count for this state is not the number of notifications in it")]
    WrongCount,
    #[error("it cannot be read; see runbooks/unreadable-row.md")]
    Unreadable,
}

pub fn verify_history(record: &Record, history: &[HistoryEntry]) -> Vec<Violation> {
    let mut known = Knowledge::default();
    let mut violations: Vec<_> =
        history.iter().filter_map(|entry| known.learn(entry).err()).collect();
    let state = record.state();
    let delivery_state = &record.delivery_state;

    let is_complete = history.iter().map(|entry| entry.position).eq(1..=delivery_state.history_len)
        && history.last().is_some_and(|last| last.reason.state() == state);
    if !is_complete {
        violations.push(Violation::BrokenHistory);
    }
    if state == State::Sent && !known.is_sent() {
        violations.push(Violation::SentWithoutEvidence);
    }
    let says_not_sent = !matches!(state, State::Sending | State::Unknown | State::Sent);
    if says_not_sent && (known.is_sent() || known.doubts().next().is_some()) {
        violations.push(Violation::DoubtDropped);
    }
    let was_sent_twice = delivery_state.accepted.as_ref().is_some_and(|accepted| {
        accepted.message_ids.len() > 1 || !accepted.other_vendors.is_empty()
    });
    if was_sent_twice && !known.contradicted {
        violations.push(Violation::UnreportedDuplicate);
    }
    if matches!(state, State::Pending | State::Sending) && delivery_state.next.is_none() {
        violations.push(Violation::NoNextStep);
    }
    violations.dedup();
    violations
}

/// What the history has shown up to some entry.
#[derive(Default)]
struct Knowledge {
    /// The calls that are not shown to have had no effect, by number.
    uncleared_calls: BTreeMap<u32, UnclearedCall>,
    latest_call: u32,
    accepted: bool,
    /// The manual resolution in force, and the number of the last call that it covers.
    resolution: Option<(ManualResolution, u32)>,
    stopped: bool,
    risk_accepted: bool,
    contradicted: bool,
}

struct UnclearedCall {
    began: Time,
    /// `None` for a forgotten call, whose vendor identity is not known.
    fingerprint: Option<IdentityFingerprint>,
}

impl Knowledge {
    fn is_sent(&self) -> bool {
        self.accepted || matches!(self.resolution, Some((ManualResolution::Sent, _)))
    }

    /// The uncleared calls that no manual resolution covers.
    fn doubts(&self) -> impl Iterator<Item = &UnclearedCall> {
        let first_uncovered = self.resolution.map_or(0, |(_, last_covered)| last_covered + 1);
        self.uncleared_calls.range(first_uncovered..).map(|(_, call)| call)
    }

    /// Takes in the next entry, and fails if that entry itself breaks a promise.
    fn learn(&mut self, entry: &HistoryEntry) -> Result<(), Violation> {
        match &entry.event {
            HistoryEvent::CallStarted { call, why, identity } => {
                let result = self.check_call(*why, identity, entry.at);
                self.add_call(*call, entry.at, Some(identity.fingerprint));
                return result;
            }
            HistoryEvent::ForgottenCall { call, window, .. } => {
                self.add_call(*call, window.since, None);
                self.risk_accepted = false;
            }
            HistoryEvent::CallEnded { call, .. } | HistoryEvent::LeaseLapsed { call }
                if *call > self.latest_call =>
            {
                return Err(Violation::CallWithoutIntent);
            }
            HistoryEvent::CallEnded { call, verdict: Verdict::NoEffect(_), .. } => {
                self.uncleared_calls.remove(call);
            }
            HistoryEvent::CallEnded { verdict: Verdict::Sent, .. }
            | HistoryEvent::LookedUp { conclusion: LookupConclusion::Found, .. }
            | HistoryEvent::CalledBack { .. }
            | HistoryEvent::StatementListed { code: None, .. } => self.accepted = true,
            HistoryEvent::LookedUp { cleared, .. } => {
                self.uncleared_calls.retain(|call, _| !cleared.contains(call));
            }
            HistoryEvent::StatementListed { cleared: Some(call), .. } => {
                self.uncleared_calls.remove(call);
            }
            HistoryEvent::Resolved { resolution, .. } => {
                self.resolution = Some((*resolution, self.latest_call));
            }
            HistoryEvent::ResolutionWithdrawn { .. } => self.resolution = None,
            HistoryEvent::RiskAccepted | HistoryEvent::ResendAllowed(_) => {
                self.risk_accepted = true;
            }
            HistoryEvent::Contradicted { .. } => self.contradicted = true,
            HistoryEvent::Cancelled { .. }
            | HistoryEvent::Expired
            | HistoryEvent::Superseded(_)
            | HistoryEvent::ErasureAsked { .. }
            | HistoryEvent::ContentRemoved
            | HistoryEvent::Erased
            | HistoryEvent::Replayed { .. }
            | HistoryEvent::Decided { decision: Decision::Rollback, .. } => self.stopped = true,
            // A rollback that is answered after a commit changes nothing, so the entry's state
            // tells whether this one stopped the notification.
            HistoryEvent::CheckedBack {
                answer: CheckBackAnswer::Decided(Decision::Rollback),
                ..
            } => self.stopped |= entry.reason.state() == State::Skipped,
            _ => {}
        }
        Ok(())
    }

    fn add_call(&mut self, number: u32, began: Time, fingerprint: Option<IdentityFingerprint>) {
        self.uncleared_calls.insert(number, UnclearedCall { began, fingerprint });
        self.latest_call = number;
    }

    /// A call is allowed only if it is safe with regard to every earlier call that is in doubt.
    fn check_call(
        &self,
        why: CallReason,
        identity: &VendorIdentity,
        at: Time,
    ) -> Result<(), Violation> {
        if self.stopped {
            return Err(Violation::CallAfterStop);
        }
        let is_safe_after = |earlier: &UnclearedCall| match why {
            CallReason::First | CallReason::Retry => false,
            CallReason::Resend => self.risk_accepted,
            CallReason::Repeat => {
                identity.key_window().is_some_and(|window| at < earlier.began + window)
                    && earlier.fingerprint.is_none_or(|earlier| earlier == identity.fingerprint)
            }
        };
        if self.is_sent() || !self.doubts().all(is_safe_after) {
            return Err(Violation::BlindRetry);
        }
        Ok(())
    }
}
