//! The start of a lookup, and what its result does to the notification.
//!
//! A lookup that finds an accepted message makes the notification SENT. If it finds none,
//! `model/absence.rs` decides for each call in doubt whether that absence is believed.

use super::context::Transition;
use crate::model::{
    absence::judge_absence,
    call::{LEASE_GRACE, NoEffect, Verdict},
    delivery_state::Contradiction,
    history::HistoryEvent,
    lookup::{Canary, Lookup, LookupConclusion, LookupSummary},
    operator::Actor,
    step::WorkKind,
    time::CLOCK_TOLERANCE,
};

impl Transition<'_> {
    /// A lookup is either about a doubt, or it is a recheck after the outcome.
    pub(super) fn start_lookup(&mut self) {
        let Some(reconciliation) = &mut self.record.delivery_state.reconciliation else {
            self.start_recheck();
            return;
        };
        reconciliation.lookup_began_at = Some(self.now);
        reconciliation.no_lookup_before = Some(self.now + self.policy.timeout + LEASE_GRACE);
        self.applied.started = Some(WorkKind::Lookups);
    }

    /// `by` is the operator who asked for the lookup, if one did.
    pub(super) fn read_lookup(
        &mut self,
        lookup: &Lookup,
        by: Option<&Actor>,
    ) -> Option<Contradiction> {
        let summary = LookupSummary::of(lookup.result.as_deref().unwrap_or_default());
        let (mut is_new, duplicate) = self.end_recheck(lookup, &summary);
        let LookupSummary {
            found,
            message_ids,
            deliveries,
            mut refusal_code,
            possible_matches,
            ..
        } = summary;
        let mut cleared = Vec::new();
        let mut contradiction = None;
        let conclusion = match lookup.result {
            Err(fault) => LookupConclusion::Failed(fault),
            Ok(_) if found => {
                contradiction = self.record_acceptance(&lookup.vendor, &message_ids, &deliveries);
                refusal_code = None;
                LookupConclusion::Found
            }
            // The notification has moved to another vendor since the lookup began.
            Ok(_) if lookup.vendor != self.record.vendor => return None,
            // The clock has stepped back, so we cannot tell which calls came before the lookup.
            Ok(_) if lookup.began > self.now + CLOCK_TOLERANCE => LookupConclusion::TooEarly,
            Ok(_) if !possible_matches.is_empty() => LookupConclusion::PossibleMatch,
            Ok(_) if self.policy.lists_possible_matches => LookupConclusion::NoPossibleMatch,
            Ok(_) => self.clear_calls(lookup, refusal_code.clone(), &mut cleared),
        };

        if let Some(reconciliation) = &mut self.record.delivery_state.reconciliation {
            is_new = reconciliation.last_conclusion != Some(conclusion);
            reconciliation.last_conclusion = Some(conclusion);
            if lookup.result.is_ok() && reconciliation.possible_matches != possible_matches {
                reconciliation.possible_matches.clone_from(&possible_matches);
                is_new = true;
            }
            if matches!(conclusion, LookupConclusion::Failed(_) | LookupConclusion::LookupBehind) {
                reconciliation.lookup_failing_since.get_or_insert(self.now);
            } else {
                reconciliation.lookup_failing_since = None;
            }
            reconciliation.steps += 1;
            reconciliation.last_step_at = self.now;
            reconciliation.no_lookup_before =
                lookup.retry_after.map(|wait| wait.not_before(self.now));
        }
        // A result that repeats the last one stays out of the history. Otherwise a lookup that is
        // down for a week would add two thousand equal entries.
        if is_new || !cleared.is_empty() || by.is_some() {
            let canary_called_at = match lookup.canary {
                Canary::Visible { first_call_began } => Some(first_call_began),
                _ => None,
            };
            self.add_history(HistoryEvent::LookedUp {
                conclusion,
                status: lookup.status,
                cleared,
                canary_called_at,
                message_ids,
                code: refusal_code,
                by: by.cloned(),
                possible_matches,
                vendor: self.vendor_if_routed(&lookup.vendor),
            });
        }
        duplicate.or(contradiction)
    }

    /// For a lookup that found no accepted message. Marks each call that it proves to have had no
    /// effect, and adds its number to `cleared`. If a call stays in doubt, the conclusion says why.
    fn clear_calls(
        &mut self,
        lookup: &Lookup,
        refusal_code: Option<String>,
        cleared: &mut Vec<u32>,
    ) -> LookupConclusion {
        let Some(lookup_policy) = &self.policy.lookup else {
            return LookupConclusion::IdentityChanged;
        };
        let is_refused = refusal_code.is_some()
            && self
                .record
                .calls_to_current_vendor()
                .all(|call| call.fingerprint == lookup.fingerprint);
        if is_refused && let Some(number) = self.record_listed_refusal(refusal_code, lookup.began) {
            cleared.push(number);
        }
        let mut first_obstacle = None;
        for call in &mut self.record.delivery_state.calls {
            let is_at_this_vendor =
                call.vendor.as_ref().is_none_or(|vendor| *vendor == lookup.vendor);
            if !call.is_in_doubt() || !is_at_this_vendor {
                continue;
            }
            match judge_absence(call, lookup, self.policy, lookup_policy, self.now) {
                LookupConclusion::Absent => {
                    call.verdict = Verdict::NoEffect(NoEffect::Absent);
                    cleared.push(call.number);
                }
                obstacle => first_obstacle = first_obstacle.or(Some(obstacle)),
            }
        }
        if let Some(obstacle) = first_obstacle {
            obstacle
        } else if is_refused {
            LookupConclusion::Refused
        } else if cleared.is_empty() {
            LookupConclusion::NotListed
        } else {
            LookupConclusion::Absent
        }
    }
}
