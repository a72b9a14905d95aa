//! When a notification is over, and what is then kept of it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Reason, Record, State, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Erasure {
    /// Its data is needed to settle it, and goes once that is done.
    Wanted,
    Done,
}

/// The time of which a restored ledger knows nothing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Gap {
    pub since: Time,
    pub until: Time,
}

impl Record {
    /// When it got its outcome, if it has one and no call is under way.
    pub fn settled_at(&self) -> Option<Time> {
        self.sent_at().or(self.facts.ended).filter(|_| self.call_in_flight().is_none())
    }

    /// A contradiction keeps it unfinished until a person has seen it, and so does a search for a
    /// duplicate that is still to come.
    pub fn is_finished_by(&self, cutoff: Time) -> bool {
        self.settled_at().is_some_and(|at| at <= cutoff)
            && self.facts.contradiction.is_none()
            && self.facts.recheck.is_none()
    }

    /// When it failed or expired, unless a person knows of that.
    pub fn failed_at(&self) -> Option<Time> {
        let is_news = match self.reason() {
            Reason::ResolvedFailed => false,
            reason => reason == Reason::Expired || reason.state() == State::Failed,
        };
        let is_handled = self.facts.end_is_known || self.facts.replayed_as.is_some();
        self.facts.ended.filter(|_| is_news && !is_handled)
    }

    pub fn is_erased(&self) -> bool {
        self.facts.erasure == Some(Erasure::Done)
    }

    /// Whether a call in the gap is possible, and not yet on the record.
    pub fn may_have_gone_out_in(&self, gap: Gap) -> bool {
        // A producer that submits an ID again may give it a later `send_at` than the first time.
        let was_not_due = self.created_at < gap.until && self.send_at > Some(gap.until);
        let is_noted =
            self.facts.calls.iter().any(|call| call.forgotten && call.reported == Some(gap.until));
        self.state().is_open() && !self.purpose.is_bare && !was_not_due && !is_noted
    }
}
