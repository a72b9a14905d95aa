//! A notification's facts, and the state that follows from them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Call, Conclusion, Delivery, Erasure, Finding, Fingerprint, GroupKind, Half, Hint,
    IdempotencyKey, Next, NoEffect, NotificationId, Original, Priority, Purpose, Reason, Recheck,
    Renewal, Resend, RouteName, Seq, State, Tenant, Time, VendorName, Verdict,
};

/// A notification as the rules see it: no recipient and no content.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub seq: Seq,
    pub tenant: Tenant,
    pub id: NotificationId,
    pub key: IdempotencyKey,
    /// Where its next step is, or its outcome was.
    pub vendor: VendorName,
    /// `None` for a vendor's own route, which it can never leave.
    pub route: Option<RouteName>,
    pub created_at: Time,
    pub send_at: Option<Time>,
    pub expires_at: Option<Time>,
    pub priority: Priority,
    pub purpose: Purpose,
    pub facts: Facts,
}

/// Everything about a notification that changes. Stored as JSON, so a name here is a format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Facts {
    /// The latest call, and every one that spent an attempt. The history has the others; keeping
    /// them here would make each retry in a long outage dearer than the last.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<Call>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_call_at: Option<Time>,
    /// Whether any call reached the vendor and was refused, for good or for the moment.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub turned_away: bool,
    /// Whether it is one that the vendor's lookup never shows.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unlisted: bool,
    /// Whether it was unreadable during a call, whose reply may thus have come and gone unrecorded.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub may_have_missed_reply: bool,
    /// The vendor's `Retry-After` for sends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_before: Option<Time>,
    /// The same, from the vendors that it has left.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub waits: BTreeMap<VendorName, Time>,
    /// Present from a refusal of its group until its next call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held: Option<Held>,
    /// Present while the vendor is still to be asked whether a retry made a duplicate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recheck: Option<Recheck>,
    /// Present until the resend is made, or can no longer be.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resend: Option<Resend>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted: Option<Acceptance>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<Refusal>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spent: Option<Budget>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop: Option<StopMark>,
    /// The notification that caused the stop mark, if one did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub superseded_by: Option<NotificationId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub half: Option<Half>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finding: Option<StandingFinding>,
    /// Set at the first doubt, and never cleared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_doubt: Option<FirstDoubt>,
    /// Present while the notification is UNKNOWN.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inquiry: Option<Inquiry>,
    /// Present until a person acknowledges it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contradiction: Option<Contradiction>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<Next>,
    /// Set by a person's resend, of which there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renewal: Option<Renewal>,
    /// Its vendor before a recovery had it ask the others on its route.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub home: Option<VendorName>,
    /// What it is a replay of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay_of: Option<Original>,
    /// The replay that took its place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replayed_as: Option<NotificationId>,
    /// Who is looking into it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assignee: Option<String>,
    /// Present while it is FAILED or SKIPPED.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended: Option<Time>,
    /// Whether a person has acknowledged that end.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub end_is_known: bool,
    /// Of its recipient and content.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub erasure: Option<Erasure>,
    /// The length of the history.
    pub entries: u32,
}

/// A vendor was refusing one of the notification's groups.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Held {
    pub vendor: VendorName,
    pub kind: GroupKind,
    pub at: Time,
}

/// Evidence from the vendor that it accepted the message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Acceptance {
    pub at: Time,
    /// More than one means a duplicate.
    pub message_ids: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delivery: Option<Delivery>,
    /// What told of it first. A success reply outranks this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub told_by: Option<Teller>,
    /// The other vendors that accepted it too. Each means a duplicate.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub elsewhere: Vec<VendorName>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Teller {
    Callback,
    Statement,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub code: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Budget {
    Attempts,
    MaxAge,
}

/// A permanent bar on further calls. It says nothing about calls already made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopMark {
    Cancelled,
    Expired,
    RolledBack,
    SameEffect,
    Stale,
    OrderCancelled,
    NoRecipient,
    Erased,
}

impl StopMark {
    fn reason(self) -> Reason {
        match self {
            Self::Cancelled => Reason::Cancelled,
            Self::Expired => Reason::Expired,
            Self::RolledBack => Reason::RolledBack,
            Self::SameEffect => Reason::SameEffect,
            Self::Stale => Reason::Stale,
            Self::OrderCancelled => Reason::OrderCancelled,
            Self::NoRecipient => Reason::NoRecipient,
            Self::Erased => Reason::Erased,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct StandingFinding {
    pub finding: Finding,
    pub at: Time,
    /// The last call begun before it.
    pub covers: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FirstDoubt {
    pub at: Time,
    /// The key's window counts from here.
    pub call_began: Time,
}

/// How far the settling of a doubt has come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inquiry {
    /// Looks and repeats so far.
    pub steps: u32,
    pub last_step_at: Time,
    /// The latest look since the latest call.
    pub last_look: Option<Conclusion>,
    /// A running look's lease, or the lookup's `Retry-After`.
    pub no_look_before: Option<Time>,
    /// When the latest look began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asked_at: Option<Time>,
    pub acknowledged_until: Option<Time>,
    /// Since when the lookup has been failing, or behind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blind_since: Option<Time>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hints: Vec<Hint>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Contradiction {
    /// The vendor accepted a call that was believed to have had no effect.
    SentAfterAll,
    SecondMessage,
    /// A person found that it was sent, and then every call proved to have had no effect.
    NotSentAfterAll,
    /// The vendor has had a request under our key that this ledger did not make.
    KeyTaken,
}

impl Record {
    pub fn state(&self) -> State {
        self.reason().state()
    }

    /// The first line that holds decides, which is what makes doubt sticky.
    pub fn reason(&self) -> Reason {
        let facts = &self.facts;
        let finding = facts.finding.map(|standing| standing.finding);
        if let Some(accepted) = &facts.accepted {
            return match (self.success(), accepted.told_by) {
                (Some(_), _) => Reason::Accepted,
                (None, Some(Teller::Callback)) => Reason::FoundByCallback,
                (None, Some(Teller::Statement)) => Reason::FoundByStatement,
                (None, None) => Reason::FoundByLookup,
            };
        }
        if finding == Some(Finding::Sent) {
            return Reason::ResolvedSent;
        }
        if let Some(call) = self.standing_doubts().next().or_else(|| self.call_in_flight()) {
            return call.verdict.reason();
        }
        match (facts.stop, &facts.refusal, finding, facts.spent) {
            (Some(mark), ..) => mark.reason(),
            (_, Some(_), ..) => Reason::Refused,
            (_, _, Some(_), _) => Reason::ResolvedFailed,
            (.., Some(Budget::Attempts)) => Reason::AttemptsSpent,
            (.., Some(Budget::MaxAge)) => Reason::MaxAgeReached,
            _ if self.decision().is_none() => match facts.half {
                Some(Half { abandoned: true, .. }) => Reason::Undecided,
                _ => Reason::AwaitingDecision,
            },
            _ => match facts.calls.last() {
                Some(call) => call.verdict.reason(),
                None if self.send_at > Some(self.created_at) => Reason::Scheduled,
                None => Reason::Queued,
            },
        }
    }

    /// The calls in doubt that no person's finding covers.
    pub fn standing_doubts(&self) -> impl Iterator<Item = &Call> {
        let covered = self.facts.finding.map_or(0, |standing| standing.covers);
        self.facts.calls.iter().filter(move |call| call.is_in_doubt() && call.number > covered)
    }

    /// Whether a call under these terms has been in doubt. From then on the vendor must get the
    /// same request each time. Until then, each call is built from the current config.
    pub fn has_fixed_request(&self, terms: Fingerprint) -> bool {
        let mut calls = self.facts.calls.iter().filter(|call| call.terms == terms);
        calls.any(|call| call.is_in_doubt() || call.verdict == Verdict::NoEffect(NoEffect::Absent))
    }

    pub fn call_in_flight(&self) -> Option<&Call> {
        self.facts.calls.last().filter(|call| call.verdict == Verdict::InFlight)
    }

    /// The number of its latest call.
    pub fn calls_made(&self) -> u32 {
        self.facts.calls.last().map_or(0, |call| call.number)
    }

    /// The calls that are known to have been made.
    pub fn attempts(&self) -> u32 {
        let forgotten = self.facts.calls.iter().filter(|call| call.forgotten);
        forgotten.fold(self.calls_made(), |made, _| made.saturating_sub(1))
    }

    /// When it was received, if it has had no call.
    pub fn last_called_at(&self) -> Time {
        self.facts.calls.last().map_or(self.created_at, |call| call.began)
    }

    pub fn sent_at(&self) -> Option<Time> {
        let found = self.facts.finding.filter(|standing| standing.finding == Finding::Sent);
        self.facts.accepted.as_ref().map(|accepted| accepted.at).or(found.map(|found| found.at))
    }

    pub fn vendor_message_id(&self) -> Option<&str> {
        self.facts.accepted.as_ref()?.message_ids.first().map(String::as_str)
    }

    pub fn vendor_code(&self) -> Option<&str> {
        self.facts.refusal.as_ref()?.code.as_deref()
    }

    pub fn delivery(&self) -> Option<Delivery> {
        self.facts.accepted.as_ref()?.delivery
    }

    pub fn hints(&self) -> &[Hint] {
        self.facts.inquiry.as_ref().map_or(&[], |inquiry| &inquiry.hints)
    }

    pub fn unknown_since(&self) -> Option<Time> {
        self.facts.inquiry.as_ref().and(self.facts.first_doubt).map(|doubt| doubt.at)
    }

    /// Set from the first call that had no effect until there is an outcome or a doubt.
    pub fn retrying_since(&self) -> Option<Time> {
        let is_retrying = match self.state() {
            State::Sending => self.calls_made() > 1,
            state => state == State::Pending,
        };
        self.facts.first_call_at.filter(|_| is_retrying)
    }

    pub fn acknowledged_until(&self) -> Option<Time> {
        self.facts.inquiry.as_ref()?.acknowledged_until
    }

    /// Only while it is still being asked about.
    pub fn blind_since(&self) -> Option<Time> {
        self.facts.inquiry.as_ref()?.blind_since.filter(|_| self.facts.next.is_some())
    }

    /// A message that got a success reply can vouch for the lookup: under which terms, and as of
    /// when.
    pub fn as_witness(&self) -> Option<(Fingerprint, Time)> {
        // A repeat's success may be that of a forgotten call, which was made earlier.
        let is_older = self.facts.calls.iter().any(|call| call.forgotten && call.is_in_doubt());
        let can_vouch = !self.facts.unlisted && !is_older && !self.is_erased();
        Some((self.success().filter(|_| can_vouch)?.terms, self.facts.first_call_at?))
    }

    fn success(&self) -> Option<&Call> {
        self.facts.calls.iter().find(|call| call.verdict == Verdict::Sent)
    }
}
