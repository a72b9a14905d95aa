//! What clears a doubt, and when a call may be made in spite of one.

use super::{
    Call, Conclusion, Doubt, Look, LookupPolicy, OnAbsent, Policy, Record, Time, Verdict, Witness,
    record::Budget,
};

/// Why a doubtful call cannot be repeated under its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoRepeat {
    #[error("no call is in doubt")]
    NoDoubt,
    #[error("a call is in flight")]
    InFlight,
    #[error("the vendor has no idempotency key")]
    NoKey,
    #[error("the vendor's config has changed since the doubtful call")]
    ConfigChanged,
    #[error("a call to another vendor is in doubt too")]
    DoubtElsewhere,
    #[error("the vendor has had another request under its key")]
    KeyTaken,
    #[error("a forgotten replay would have had another key, so only the lookup can tell")]
    MayHaveBeenReplayed,
    #[error("it was cancelled, has expired or is superseded")]
    Stopped,
    #[error("it is a half message that is not committed")]
    Uncommitted,
    #[error("its `send_at` has not come")]
    NotYet,
    #[error("the vendor has refused it for good")]
    Refused,
    #[error("its retry budget is spent")]
    BudgetSpent,
    #[error("the key's window has closed")]
    WindowClosed,
    #[error("the vendor asked for no call before {0}")]
    AskedToWait(Time),
}

impl Record {
    /// Whether the vendor's key would still cover a call begun `at`.
    pub fn may_repeat(&self, policy: &Policy, at: Time) -> Result<(), NoRepeat> {
        let facts = &self.facts;
        let refuse_if = |holds: bool, why| if holds { Err(why) } else { Ok(()) };
        let in_doubt = facts.inquiry.as_ref().and(facts.first_doubt);
        let first_doubt = in_doubt.ok_or(NoRepeat::NoDoubt)?;
        refuse_if(self.call_in_flight().is_some(), NoRepeat::InFlight)?;
        let window = policy.terms.key_window().ok_or(NoRepeat::NoKey)?;
        let elsewhere = self.standing_doubts().any(|call| *self.vendor_of(call) != self.vendor);
        refuse_if(elsewhere, NoRepeat::DoubtElsewhere)?;
        let changed = self.standing_doubts().any(|call| call.terms != policy.terms.fingerprint);
        refuse_if(changed, NoRepeat::ConfigChanged)?;
        // That request's window began before ours, and a repeat after its end would be sent.
        let taken = facts.calls.iter().any(|call| call.verdict == Verdict::Doubt(Doubt::KeyTaken));
        refuse_if(taken, NoRepeat::KeyTaken)?;
        let forgotten = self.standing_doubts().any(|call| call.forgotten);
        refuse_if(forgotten && policy.lookup.is_some(), NoRepeat::MayHaveBeenReplayed)?;
        refuse_if(facts.stop.is_some() || self.has_expired(at), NoRepeat::Stopped)?;
        refuse_if(!self.is_committed(), NoRepeat::Uncommitted)?;
        refuse_if(self.send_at > Some(at), NoRepeat::NotYet)?;
        refuse_if(facts.refusal.is_some(), NoRepeat::Refused)?;
        refuse_if(self.spent_budget(policy, at).is_some(), NoRepeat::BudgetSpent)?;
        // The last tenth of the window is a margin for the vendor's clock.
        let window_end = first_doubt.call_began + window / 10 * 9;
        refuse_if(at + policy.timeout + policy.settle > window_end, NoRepeat::WindowClosed)?;
        match facts.not_before {
            Some(not_before) if at < not_before => Err(NoRepeat::AskedToWait(not_before)),
            _ => Ok(()),
        }
    }

    /// The moment that a witness must have been first called after, if a look begun at `began`
    /// could clear any call at all.
    pub fn witness_needed_after(&self, policy: &Policy, began: Time) -> Option<Time> {
        let doubtful = self.calls_here().filter(|call| call.is_in_doubt());
        doubtful.map(|call| call.deadline + policy.settle).filter(|&ripe| ripe <= began).max()
    }

    /// The time in which the vendor can have taken the message.
    pub fn period_of_effect(&self, policy: &Policy) -> Option<(Time, Time)> {
        // An outage can put hours between the first call and the first that could have counted.
        let counted = self.calls_here().find(|call| call.verdict.spends_attempt());
        let (first, last) = (counted.or(self.calls_here().next())?, self.calls_here().next_back()?);
        Some((first.began, last.deadline + policy.settle))
    }

    /// The one call that can have produced a record of a refusal, if only one can have.
    /// A vendor may list any call that it turned away, so those stay candidates.
    pub(super) fn sole_cause_of_refusal(&self, heard: Time) -> Option<u32> {
        let mut open = self.calls_here().filter(|call| call.is_open());
        let call = open.next().filter(|_| open.next().is_none() && !self.facts.turned_away)?;
        (call.is_in_doubt() && !call.forgotten && call.began <= heard).then_some(call.number)
    }

    pub(super) fn has_expired(&self, at: Time) -> bool {
        self.expires_at.is_some_and(|expiry| expiry <= at)
    }

    pub(super) fn budget_began(&self) -> Option<Time> {
        self.facts.renewal.map(|renewal| renewal.at).or(self.facts.first_call_at)
    }

    pub(super) fn spent_budget(&self, policy: &Policy, at: Time) -> Option<Budget> {
        let renewed_after = self.facts.renewal.map_or(0, |renewal| renewal.after_call);
        let counts = |call: &&Call| call.number > renewed_after && !call.forgotten;
        let attempts =
            self.facts.calls.iter().filter(counts).filter(|call| call.verdict.spends_attempt());
        if attempts.count() >= policy.retry.attempts as usize {
            return Some(Budget::Attempts);
        }
        (self.budget_began()? + policy.retry.max_age <= at).then_some(Budget::MaxAge)
    }
}

/// What it proves about `call` that `look` listed no accepted message.
/// Only [`Conclusion::Absent`] clears the call.
pub(super) fn judge_absence(
    call: &Call,
    look: &Look,
    policy: &Policy,
    lookup: &LookupPolicy,
    now: Time,
) -> Conclusion {
    let settled_at = call.deadline + policy.settle;
    if call.terms != look.terms || look.terms != policy.terms.fingerprint {
        return Conclusion::ConfigChanged;
    }
    if call.earliest_beginning() + lookup.retention <= now {
        return Conclusion::PastRetention;
    }
    if look.began < settled_at {
        return Conclusion::TooEarly;
    }
    let witnessed = match look.witness {
        Witness::NotAsked | Witness::Missing => return Conclusion::LookupBehind,
        Witness::Visible { first_call_began } => first_call_began > settled_at,
        // A wrong `message_id` makes every success unreadable, and so leaves no witness to expose
        // a lookup that is wrong too.
        Witness::NoneExists if call.verdict == Verdict::Doubt(Doubt::UnreadableReply) => {
            return Conclusion::Untested;
        }
        Witness::NoneExists => false,
    };
    if !witnessed && look.began < call.deadline + lookup.settle_unwitnessed {
        return Conclusion::AwaitingWitness;
    }
    match lookup.on_absent {
        OnAbsent::Retry => Conclusion::Absent,
        OnAbsent::Hold => Conclusion::Held,
    }
}
