//! When a call in doubt may be repeated under the same idempotency key.
//!
//! A repeat sends the same bytes with the same key. It is safe only while the vendor still
//! remembers the key, because the vendor then sends at most one message for all of those calls.

use super::{
    call::{Doubt, NoEffect, Verdict},
    ids::IdentityFingerprint,
    policy::Policy,
    record::Record,
    time::Time,
};

/// Why a call in doubt cannot be repeated under its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RepeatError {
    #[error("no call is in doubt")]
    NoDoubt,
    #[error("a call is in flight")]
    InFlight,
    #[error("the vendor has no idempotency key")]
    NoKey,
    #[error("the vendor's config has changed since the call that is in doubt")]
    IdentityChanged,
    #[error("a call to another vendor is in doubt too")]
    DoubtElsewhere,
    #[error("the vendor has received a different request with the same idempotency key")]
    KeyTaken,
    #[error(
        "the vendor answered with an error, and its idempotency key prevents duplicates only after \
         a success"
    )]
    UncoveredFailure,
    #[error(
        "it may have been replayed with a different key before the ledger was restored, which only \
         a lookup can show"
    )]
    MayHaveBeenReplayed,
    #[error("it was cancelled, has expired or is superseded")]
    Stopped,
    #[error("it is a prepared message that is not committed")]
    Uncommitted,
    #[error("its `send_at` time has not come")]
    NotYet,
    #[error("the vendor has refused it permanently")]
    Refused,
    #[error("it has used up its retries")]
    BudgetSpent,
    #[error("the vendor may no longer remember the idempotency key")]
    WindowClosed,
    #[error("the vendor asked for no call before {0}")]
    AskedToWait(Time),
}

impl Record {
    /// Whether a repeat may begin at the time `at`.
    pub fn may_repeat(&self, policy: &Policy, at: Time) -> Result<(), RepeatError> {
        let delivery_state = &self.delivery_state;
        let first_doubt = self.current_doubt().ok_or(RepeatError::NoDoubt)?;
        if self.call_in_flight().is_some() {
            return Err(RepeatError::InFlight);
        }
        let window = policy.identity.key_window().ok_or(RepeatError::NoKey)?;
        if self.unresolved_doubts().any(|call| *self.vendor_of(call) != self.vendor) {
            return Err(RepeatError::DoubtElsewhere);
        }
        if self.unresolved_doubts().any(|call| call.fingerprint != policy.identity.fingerprint) {
            return Err(RepeatError::IdentityChanged);
        }
        // The other request opened the key's window earlier than we think. A repeat could arrive
        // after that window has closed, and would then be sent as a new message.
        if delivery_state.calls.iter().any(|call| call.verdict == Verdict::Doubt(Doubt::KeyTaken)) {
            return Err(RepeatError::KeyTaken);
        }
        if self
            .unresolved_doubts()
            .any(|call| call.verdict == Verdict::Doubt(Doubt::UncoveredFailure))
        {
            return Err(RepeatError::UncoveredFailure);
        }
        if self.unresolved_doubts().any(|call| call.forgotten) && policy.lookup.is_some() {
            return Err(RepeatError::MayHaveBeenReplayed);
        }
        if delivery_state.stop_mark.is_some() || self.has_expired(at) {
            return Err(RepeatError::Stopped);
        }
        if !self.is_committed() {
            return Err(RepeatError::Uncommitted);
        }
        if self.send_at > Some(at) {
            return Err(RepeatError::NotYet);
        }
        if delivery_state.refusal.is_some() {
            return Err(RepeatError::Refused);
        }
        if self.spent_budget(policy, at).is_some() {
            return Err(RepeatError::BudgetSpent);
        }
        // The repeat must be unable to take effect after 90% of the window has passed. The last
        // tenth is a margin for the vendor's clock.
        let window_end = first_doubt.call_began + window / 10 * 9;
        if at + policy.timeout + policy.settle > window_end {
            return Err(RepeatError::WindowClosed);
        }
        match delivery_state.not_before {
            Some(not_before) if at < not_before => Err(RepeatError::AskedToWait(not_before)),
            _ => Ok(()),
        }
    }

    /// Whether no call can ever have to send an earlier request again. A manual resolution of a
    /// doubt can be withdrawn, so it does not count.
    pub fn is_done_with_requests(&self) -> bool {
        let delivery_state = &self.delivery_state;
        self.outcome_at().is_some()
            && (delivery_state.accepted.is_some() || delivery_state.first_doubt.is_none())
    }

    /// Whether a call to this vendor identity has ever been in doubt. From then on, the vendor must
    /// get the same request each time. Until then, each request is rendered from the current
    /// config.
    pub fn must_reuse_request(&self, fingerprint: IdentityFingerprint) -> bool {
        self.delivery_state
            .calls
            .iter()
            .filter(|call| call.fingerprint == fingerprint)
            .any(|call| call.is_in_doubt() || call.verdict == Verdict::NoEffect(NoEffect::Absent))
    }
}
