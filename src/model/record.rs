//! A notification's record, and how its state is derived.
//!
//! The state is never set. [`Record::reason`] derives it from the calls and the evidence in the
//! [`DeliveryState`], and the ledger stores the result only in order to index it.

use super::{
    call::{Call, Verdict},
    delivery::{Bounce, DeliveryOutcome, RecipientDelivery},
    delivery_state::{DeliveryState, Erasure, EvidenceSource, FirstDoubt},
    ids::{IdempotencyKey, NotificationId, RouteName, Seq, Tenant, VendorName},
    lookup::PossibleMatch,
    message::Priority,
    operator::ManualResolution,
    ordering_key::OrderingKey,
    original::Original,
    prepared::Decision,
    retry::RetryBudget,
    state::{Reason, State},
    time::Time,
};

/// A notification as the rules see it. It holds no recipient and no content.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub seq: Seq,
    pub tenant: Tenant,
    pub id: NotificationId,
    pub key: IdempotencyKey,
    /// The current vendor: the one that gets the next step, or that gave the outcome.
    pub vendor: VendorName,
    /// `None` if the notification was submitted to a single vendor, which it can never leave.
    pub route: Option<RouteName>,
    pub created_at: Time,
    pub send_at: Option<Time>,
    pub expires_at: Option<Time>,
    pub priority: Priority,
    pub ordering_key: OrderingKey,
    pub delivery_state: DeliveryState,
}

impl Record {
    pub fn state(&self) -> State {
        self.reason().state()
    }

    /// `Undelivered` if the message did not reach one of its recipients, and `Delivered` once it
    /// has reached them all.
    pub fn delivery(&self) -> Option<DeliveryOutcome> {
        self.delivery_state.accepted.as_ref()?.delivery
    }

    /// The worst bounce of any recipient.
    pub fn bounce(&self) -> Option<Bounce> {
        self.delivery_state.recipients.iter().filter_map(|recipient| recipient.bounce).max()
    }

    /// One entry for each recipient, in the order of `Message::recipients`.
    pub fn recipient_deliveries(&self) -> Vec<RecipientDelivery> {
        let stored = &self.delivery_state.recipients;
        if !stored.is_empty() || self.ordering_key.is_bare_cancellation {
            return stored.clone();
        }
        vec![RecipientDelivery { delivery: self.delivery(), ..RecipientDelivery::ONLY_RECIPIENT }]
    }

    /// The checks run in priority order. A call in doubt comes before cancellation and failure, so
    /// the notification stays UNKNOWN until that call is resolved.
    pub fn reason(&self) -> Reason {
        let delivery_state = &self.delivery_state;
        let resolution = delivery_state.resolution.as_ref().map(|resolution| resolution.outcome);
        if let Some(accepted) = &delivery_state.accepted {
            return match (self.successful_call(), accepted.first_source) {
                (Some(_), _) => Reason::Accepted,
                (None, Some(EvidenceSource::Callback)) => Reason::FoundByCallback,
                (None, Some(EvidenceSource::Statement)) => Reason::FoundByStatement,
                (None, None) => Reason::FoundByLookup,
            };
        }
        if resolution == Some(ManualResolution::Sent) {
            return Reason::ResolvedSent;
        }
        if let Some(call) = self.unresolved_doubts().next().or_else(|| self.call_in_flight()) {
            return call.verdict.reason();
        }
        if let Some(stop_mark) = delivery_state.stop_mark {
            return stop_mark.reason();
        }
        if delivery_state.refusal.is_some() {
            return Reason::Refused;
        }
        if resolution == Some(ManualResolution::Failed) {
            return Reason::ResolvedFailed;
        }
        match delivery_state.spent_budget {
            Some(RetryBudget::Attempts) => return Reason::AttemptsSpent,
            Some(RetryBudget::MaxAge) => return Reason::MaxAgeReached,
            None => {}
        }
        if let Some(prepared) = &delivery_state.prepared
            && prepared.decision.is_none()
        {
            return if prepared.abandoned { Reason::Undecided } else { Reason::AwaitingDecision };
        }
        match delivery_state.calls.last() {
            Some(call) => call.verdict.reason(),
            None if self.send_at > Some(self.created_at) => Reason::Scheduled,
            None => Reason::Queued,
        }
    }

    /// The calls in doubt that no manual resolution covers.
    pub fn unresolved_doubts(&self) -> impl Iterator<Item = &Call> {
        let resolution = self.delivery_state.resolution.as_ref();
        let last_covered = resolution.map_or(0, |resolution| resolution.last_covered_call);
        let calls = self.delivery_state.calls.iter();
        calls.filter(move |call| call.is_in_doubt() && call.number > last_covered)
    }

    pub fn call_in_flight(&self) -> Option<&Call> {
        self.delivery_state.calls.last().filter(|call| call.verdict == Verdict::InFlight)
    }

    /// The call that got a success reply, if any did.
    pub(super) fn successful_call(&self) -> Option<&Call> {
        self.delivery_state.calls.iter().find(|call| call.verdict == Verdict::Sent)
    }

    pub fn vendor_of<'a>(&'a self, call: &'a Call) -> &'a VendorName {
        call.vendor.as_ref().unwrap_or(&self.vendor)
    }

    pub(super) fn calls_to_current_vendor(&self) -> impl DoubleEndedIterator<Item = &Call> {
        self.delivery_state.calls.iter().filter(|call| *self.vendor_of(call) == self.vendor)
    }

    /// Zero before the first call.
    pub fn last_call_number(&self) -> u32 {
        self.delivery_state.calls.last().map_or(0, |call| call.number)
    }

    /// How many calls are known to have been made. Forgotten calls are numbered too, but they may
    /// never have happened, so they are left out.
    pub fn known_calls(&self) -> u32 {
        let forgotten = self.delivery_state.calls.iter().filter(|call| call.forgotten).count();
        self.last_call_number().saturating_sub(u32::try_from(forgotten).unwrap_or(u32::MAX))
    }

    /// When the latest call began or, if there has been no call, when the notification arrived.
    pub fn last_called_at(&self) -> Time {
        self.delivery_state.calls.last().map_or(self.created_at, |call| call.began)
    }

    /// The producer's decision. A notification that was not prepared is committed from the start.
    pub fn decision(&self) -> Option<Decision> {
        match &self.delivery_state.prepared {
            Some(prepared) => prepared.decision,
            None => Some(Decision::Commit),
        }
    }

    pub fn is_committed(&self) -> bool {
        self.decision() == Some(Decision::Commit)
    }

    pub(super) fn has_expired(&self, at: Time) -> bool {
        self.expires_at.is_some_and(|expiry| expiry <= at)
    }

    /// Whether a stop mark could still prevent a call.
    pub fn can_be_stopped(&self) -> bool {
        self.delivery_state.stop_mark.is_none() && self.state().is_open()
    }

    pub fn is_erased(&self) -> bool {
        self.delivery_state.erasure == Some(Erasure::Done)
    }

    /// Removes the hashes of the archived message that the notification was made from, if any.
    pub fn forget_correction_hashes(&mut self) {
        let original = &mut self.delivery_state.replay_of;
        *original = original.as_ref().map(Original::without_hashes);
    }

    /// When we learned that the vendor accepted the message, or an operator resolved it as sent.
    pub fn sent_at(&self) -> Option<Time> {
        if let Some(accepted) = &self.delivery_state.accepted {
            return Some(accepted.at);
        }
        let resolution = self.delivery_state.resolution.as_ref()?;
        if resolution.outcome == ManualResolution::Sent { Some(resolution.at) } else { None }
    }

    pub fn vendor_message_id(&self) -> Option<&str> {
        match &self.delivery_state.accepted {
            Some(accepted) => accepted.message_ids.first().map(String::as_str),
            None => self.delivery_state.resolution.as_ref()?.message_id.as_deref(),
        }
    }

    /// The vendor's own code for its final refusal.
    pub fn vendor_code(&self) -> Option<&str> {
        self.delivery_state.refusal.as_ref()?.code.as_deref()
    }

    pub fn possible_matches(&self) -> &[PossibleMatch] {
        match &self.delivery_state.reconciliation {
            Some(reconciliation) => &reconciliation.possible_matches,
            None => &[],
        }
    }

    /// While the notification is UNKNOWN, the time of its first doubt.
    pub fn unknown_since(&self) -> Option<Time> {
        self.current_doubt().map(|doubt| doubt.at)
    }

    /// The first doubt, but only while the notification is UNKNOWN.
    pub(super) fn current_doubt(&self) -> Option<FirstDoubt> {
        let is_unknown = self.delivery_state.reconciliation.is_some();
        if is_unknown { self.delivery_state.first_doubt } else { None }
    }

    /// When the first call began, if the notification is being retried. That lasts from the first
    /// call that had no effect until there is an outcome or a doubt.
    pub fn retrying_since(&self) -> Option<Time> {
        let is_retrying = match self.state() {
            State::Sending => self.last_call_number() > 1,
            state => state == State::Pending,
        };
        if is_retrying { self.delivery_state.first_call_at } else { None }
    }

    pub fn acknowledged_until(&self) -> Option<Time> {
        self.delivery_state.reconciliation.as_ref()?.acknowledged_until
    }

    /// Since when its lookups have been failing or behind. `None` once no further step is planned.
    pub fn lookup_failing_since(&self) -> Option<Time> {
        let reconciliation = self.delivery_state.reconciliation.as_ref()?;
        let has_next_step = self.delivery_state.next.is_some();
        if has_next_step { reconciliation.lookup_failing_since } else { None }
    }

    /// When the notification failed or expired, unless an operator has already dealt with that by
    /// resolving, acknowledging or replaying it.
    pub fn unacknowledged_failure_at(&self) -> Option<Time> {
        let is_failure = match self.reason() {
            Reason::ResolvedFailed => false,
            reason => reason == Reason::Expired || reason.state() == State::Failed,
        };
        let delivery_state = &self.delivery_state;
        let is_handled = delivery_state.end_acknowledged || delivery_state.replayed_as.is_some();
        if is_failure && !is_handled { delivery_state.ended_at } else { None }
    }

    /// When the notification got its outcome, if it has one and no call is in flight.
    pub fn outcome_at(&self) -> Option<Time> {
        if self.call_in_flight().is_some() {
            return None;
        }
        self.sent_at().or(self.delivery_state.ended_at)
    }

    /// Whether retention may treat the notification as finished by `cutoff`. A contradiction keeps
    /// it unfinished until an operator has acknowledged that, and so does a pending recheck.
    pub fn is_finished_by(&self, cutoff: Time) -> bool {
        self.outcome_at().is_some_and(|at| at <= cutoff)
            && self.delivery_state.contradiction.is_none()
            && self.delivery_state.recheck.is_none()
    }
}
