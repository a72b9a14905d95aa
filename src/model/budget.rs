//! When a notification has used up its retry budget.

use super::{policy::Policy, record::Record, retry::RetryBudget, time::Time};

impl Record {
    /// The time that `max_age` counts from: the first call, or an operator's resend.
    pub(super) fn budget_began(&self) -> Option<Time> {
        let renewed_at = self.delivery_state.budget_renewal.map(|renewal| renewal.at);
        renewed_at.or(self.delivery_state.first_call_at)
    }

    /// The part of the budget that has run out by the time `at`, if any has.
    pub(super) fn spent_budget(&self, policy: &Policy, at: Time) -> Option<RetryBudget> {
        let delivery_state = &self.delivery_state;
        let renewed_after = delivery_state.budget_renewal.map_or(0, |renewal| renewal.after_call);
        let attempts = delivery_state.calls.iter().filter(|call| {
            call.number > renewed_after && !call.forgotten && call.verdict.spends_attempt()
        });
        if attempts.count() >= policy.retry.attempts as usize {
            return Some(RetryBudget::Attempts);
        }
        if self.budget_began()? + policy.retry.max_age <= at {
            return Some(RetryBudget::MaxAge);
        }
        None
    }
}
