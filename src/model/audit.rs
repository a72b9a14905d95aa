//! Holds a notification's history to the promises. It reads only what was written down, and shares
//! no code with the rules that wrote it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Answer, CallReason, Conclusion, Decision, Entry, Event, Finding, Fingerprint, Record, State,
    Terms, Time, Verdict,
};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, thiserror::Error,
)]
#[serde(rename_all = "snake_case")]
pub enum Breach {
    #[error("its history has a hole, or does not end in its state")]
    BrokenHistory,
    #[error("a call ended that was never recorded as begun")]
    CallWithoutIntent,
    #[error(
        "a call was made while an earlier one could have sent it, with no key and no accepted risk"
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
    #[error("its indexed columns do not follow from its facts")]
    WrongIndex,
    #[error(
        "its idempotency key does not follow from the ledger's namespace, or its ID does not find it"
    )]
    WrongKey,
    #[error("its content is missing, or is still there after its erasure")]
    WrongContent,
    #[error("the stored count of this state is not the number of its rows")]
    WrongCount,
    #[error("it cannot be read; see runbooks/unreadable-row.md")]
    Unreadable,
}

/// What the history has shown so far.
#[derive(Default)]
struct Knowledge {
    /// The calls that may have had an effect: when each began, and under which terms if known.
    open: BTreeMap<u32, (Time, Option<Fingerprint>)>,
    latest_call: u32,
    accepted: bool,
    /// And the last call that it covers.
    finding: Option<(Finding, u32)>,
    stopped: bool,
    risk_accepted: bool,
    contradicted: bool,
}

pub fn audit(record: &Record, history: &[Entry]) -> Vec<Breach> {
    let mut known = Knowledge::default();
    let mut breaches: Vec<_> =
        history.iter().filter_map(|entry| known.learn(entry).err()).collect();
    let (state, accepted) = (record.state(), record.facts.accepted.as_ref());
    let is_whole = history.iter().map(|entry| entry.position).eq(1..=record.facts.entries)
        && history.last().is_some_and(|last| last.reason.state() == state);
    let says_not_sent = !matches!(state, State::Sending | State::Unknown | State::Sent);
    let went_twice =
        accepted.is_some_and(|it| it.message_ids.len() > 1 || !it.elsewhere.is_empty());
    let checks = [
        (!is_whole, Breach::BrokenHistory),
        (state == State::Sent && !known.is_sent(), Breach::SentWithoutEvidence),
        (
            says_not_sent && (known.is_sent() || known.doubts().next().is_some()),
            Breach::DoubtDropped,
        ),
        (went_twice && !known.contradicted, Breach::UnreportedDuplicate),
        (
            matches!(state, State::Pending | State::Sending) && record.facts.next.is_none(),
            Breach::NoNextStep,
        ),
    ];
    breaches.extend(checks.into_iter().filter(|(holds, _)| *holds).map(|(_, breach)| breach));
    breaches.dedup();
    breaches
}

impl Knowledge {
    fn is_sent(&self) -> bool {
        self.accepted || matches!(self.finding, Some((Finding::Sent, _)))
    }

    fn doubts(&self) -> impl Iterator<Item = &(Time, Option<Fingerprint>)> {
        self.open.range(self.finding.map_or(0, |(_, covers)| covers + 1)..).map(|(_, call)| call)
    }

    fn learn(&mut self, Entry { event, at, reason, .. }: &Entry) -> Result<(), Breach> {
        match event {
            Event::CallStarted { call, why, terms } => {
                let verdict = self.judge_call(*why, terms, *at);
                self.begin(*call, *at, Some(terms.fingerprint));
                return verdict;
            }
            Event::Forgotten { call, gap, .. } => {
                self.begin(*call, gap.since, None);
                self.risk_accepted = false;
            }
            Event::CallEnded { call, .. } | Event::LeaseLapsed { call }
                if *call > self.latest_call =>
            {
                return Err(Breach::CallWithoutIntent);
            }
            Event::CallEnded { call, verdict: Verdict::NoEffect(_), .. } => {
                self.open.retain(|open, _| open != call)
            }
            Event::CallEnded { verdict: Verdict::Sent, .. }
            | Event::Looked { conclusion: Conclusion::Found, .. }
            | Event::CalledBack { .. }
            | Event::Stated { code: None, .. } => self.accepted = true,
            Event::Looked { cleared, .. } => self.open.retain(|call, _| !cleared.contains(call)),
            Event::Stated { cleared: Some(call), .. } => self.open.retain(|open, _| open != call),
            Event::Resolved { finding, .. } => self.finding = Some((*finding, self.latest_call)),
            Event::FindingWithdrawn { .. } => self.finding = None,
            Event::RiskAccepted | Event::ResendAllowed(_) => self.risk_accepted = true,
            Event::Contradicted { .. } => self.contradicted = true,
            Event::Cancelled { .. }
            | Event::Expired
            | Event::Superseded(_)
            | Event::ErasureAsked { .. }
            | Event::Replayed { .. }
            | Event::Decided { decision: Decision::Rollback, .. } => self.stopped = true,
            // An answer that comes after a commit changes nothing.
            Event::CheckedBack { answer: Answer::Decided(Decision::Rollback), .. } => {
                self.stopped |= reason.state() == State::Skipped
            }
            _ => {}
        }
        Ok(())
    }

    fn begin(&mut self, call: u32, at: Time, terms: Option<Fingerprint>) {
        self.open.insert(call, (at, terms));
        self.latest_call = call;
    }

    fn judge_call(&self, why: CallReason, terms: &Terms, at: Time) -> Result<(), Breach> {
        let is_covered = |&(began, theirs): &(Time, Option<Fingerprint>)| match why {
            CallReason::First | CallReason::Retry => false,
            CallReason::Resend => self.risk_accepted,
            CallReason::Repeat => {
                terms.key_window().is_some_and(|window| at < began + window)
                    && theirs.is_none_or(|it| it == terms.fingerprint)
            }
        };
        match (self.stopped, !self.is_sent() && self.doubts().all(is_covered)) {
            (true, _) => Err(Breach::CallAfterStop),
            (false, false) => Err(Breach::BlindRetry),
            (false, true) => Ok(()),
        }
    }
}
