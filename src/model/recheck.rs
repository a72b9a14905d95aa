//! The search for our own duplicates.
//!
//! A notification is sent again when a lookup shows that its first call was absent. If the vendor
//! then acts on that first call after all, the recipient gets two messages. So the vendor is asked
//! once more, when it has had time to list both.

use serde::{Deserialize, Serialize};

use super::{NoEffect, Policy, Record, Time, Verdict};

/// A lookup that keeps failing, or stays behind, is given up after this many tries.
const MOST_TRIES: u32 = 100;

/// Stored as JSON, so a name here is a format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Recheck {
    pub tries: u32,
    /// When the latest try began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub asked_at: Option<Time>,
    /// The end of that try's lease or, once it has failed, when the next is due.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_before: Option<Time>,
}

impl Recheck {
    pub(super) fn is_spent(&self) -> bool {
        self.tries >= MOST_TRIES
    }
}

impl Record {
    /// When the vendor should be listing every message that our calls made. `None` if no recheck
    /// is owed, or if the notification has no outcome yet.
    pub fn recheck_due_at(&self, policy: &Policy) -> Option<Time> {
        if self.facts.recheck.is_none() || self.state().is_open() {
            return None;
        }
        let call = self.facts.calls.last()?;
        let ended = match call.reported {
            Some(reported) if !call.is_open() => reported,
            _ => call.deadline,
        };
        let lag = policy.lookup.as_ref().map(|lookup| lookup.settle_unwitnessed);
        Some(ended + lag.unwrap_or_default())
    }

    /// Whether this vendor's lookup cleared a call, and could still show that it was wrong.
    pub(super) fn has_absence_to_recheck(&self, policy: &Policy, now: Time) -> bool {
        let Some(lookup) = &policy.lookup else { return false };
        self.calls_here().any(|call| {
            call.verdict == Verdict::NoEffect(NoEffect::Absent)
                && call.terms == policy.terms.fingerprint
                && now < call.began + lookup.retention
        })
    }
}
