//! When a lookup's "not found" is believed.
//!
//! Absence is the dangerous answer. Believing it allows a retry, and if the vendor's lookup was
//! only behind, the recipient gets the message twice. `transition/lookup.rs` first
//! rules out answers that cannot be used, and [`judge_absence`] then judges each call in doubt.
//!
//! No vendor promises how far behind its lookup can be, so the lookup is tested with a *canary*:
//! another message that the same account is known to have accepted, and that was sent more than
//! `settle` after the deadline of the call in doubt. If the lookup shows the canary, it would show
//! the message in doubt too. If the canary is missing as well, the lookup is behind, and absence
//! proves nothing.
//!
//! A quiet vendor may have no later message. The canary is then an earlier message, if there is
//! any, and absence is believed only after the longer wait of `settle_without_canary`. The config
//! calls that wait `settle_unwitnessed`.

use super::{
    call::{Call, Doubt, Verdict},
    ids::IdentityFingerprint,
    lookup::{Canary, Lookup, LookupConclusion},
    policy::{LookupPolicy, OnAbsent, Policy},
    record::Record,
    time::Time,
};

/// Decides whether a lookup that found no accepted message proves that `call` sent nothing. Only
/// [`LookupConclusion::Absent`] clears the doubt; every other answer says why the doubt remains.
pub(super) fn judge_absence(
    call: &Call,
    lookup: &Lookup,
    policy: &Policy,
    lookup_policy: &LookupPolicy,
    now: Time,
) -> LookupConclusion {
    // The last moment at which the vendor can still act on the call.
    let last_effect_at = call.deadline + policy.settle;
    if call.fingerprint != lookup.fingerprint || lookup.fingerprint != policy.identity.fingerprint {
        return LookupConclusion::IdentityChanged;
    }
    if call.is_older_than(lookup_policy.retention, now) {
        return LookupConclusion::PastRetention;
    }
    if lookup.began < last_effect_at {
        return LookupConclusion::TooEarly;
    }
    let shows_later_canary = match lookup.canary {
        Canary::NotAsked | Canary::Missing => return LookupConclusion::LookupBehind,
        Canary::Visible { first_call_began } => first_call_began > last_effect_at,
        // If the config's `message_id` is wrong, every success reply is unreadable and no canary
        // ever exists. The lookup's config may be wrong too, and nothing would reveal that.
        Canary::NoneExists if call.verdict == Verdict::Doubt(Doubt::UnreadableReply) => {
            return LookupConclusion::Untested;
        }
        Canary::NoneExists => false,
    };
    if !shows_later_canary && lookup.began < call.deadline + lookup_policy.settle_without_canary {
        return LookupConclusion::AwaitingCanary;
    }
    match lookup_policy.on_absent {
        OnAbsent::Retry => LookupConclusion::Absent,
        OnAbsent::Hold => LookupConclusion::LeftToOperator,
    }
}

impl Record {
    /// For a lookup that begins at `began`, the time after which its canary must have had its first
    /// call. `None` if the lookup is too early to clear any call, and so needs no canary.
    pub fn canary_needed_after(&self, policy: &Policy, began: Time) -> Option<Time> {
        self.calls_to_current_vendor()
            .filter(|call| call.is_in_doubt())
            .map(|call| call.deadline + policy.settle)
            .filter(|&last_effect_at| last_effect_at <= began)
            .max()
    }

    /// If this notification can serve as a canary, the vendor identity that accepted it and the
    /// time of its first call. It must have had a success reply, and a lookup must be able to find
    /// it.
    pub fn as_canary(&self) -> Option<(IdentityFingerprint, Time)> {
        let delivery_state = &self.delivery_state;
        // A repeat may have succeeded only because a forgotten call had already sent the message.
        // The message is then older than `first_call_at` says.
        let may_be_older =
            delivery_state.calls.iter().any(|call| call.forgotten && call.is_in_doubt());
        if delivery_state.hidden_from_lookup || may_be_older || self.is_erased() {
            return None;
        }
        Some((self.successful_call()?.fingerprint, delivery_state.first_call_at?))
    }

    /// The start and end of the period in which the current vendor can have accepted the message.
    pub fn possible_send_period(&self, policy: &Policy) -> Option<(Time, Time)> {
        // An outage can put hours between the first call and the first that could have sent it.
        let first_attempt =
            self.calls_to_current_vendor().find(|call| call.verdict.spends_attempt());
        let first = first_attempt.or(self.calls_to_current_vendor().next())?;
        let last = self.calls_to_current_vendor().next_back()?;
        Some((first.began, last.deadline + policy.settle))
    }
}
