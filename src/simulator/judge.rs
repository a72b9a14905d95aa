//! Compares what the ledger says with what the vendors did, after every commit and every delivery.
//!
//! The judge knows what producers and operators asked for. From the ledger it reads only the reason
//! code of each notification, so it shares no logic with the rules that it checks.

use std::{collections::BTreeMap, time::Duration};

use super::{
    ground_truth::{TrackedMessage, recipient},
    scenario::{AMPLE_ATTEMPTS, FOR_EVER, LONGEST_TIMEOUT, VendorFeatures},
    vendor::SendRequest,
    world::World,
};
use crate::model::{Decision, Reason, State};

/// A call that was claimed in time may still be made this much later.
const LEEWAY: Duration = Duration::from_millis(LONGEST_TIMEOUT);

impl World {
    pub fn was_accepted(&mut self, id: &str) {
        self.truth.message(id).accepted.push(id.into());
        self.check(id);
    }

    pub fn was_cancelled(&mut self, id: &str) {
        let now = self.now();
        self.truth.message(id).cancelled.entry(id.into()).or_insert(now);
    }

    pub fn was_suppressed(&mut self, id: &str) {
        let now = self.now();
        self.truth.message(id).suppressed_at.get_or_insert(now);
    }

    pub fn call_was_made(&mut self, SendRequest { id, has_key, .. }: &SendRequest) {
        self.count("calls");
        let now = self.now();
        let latest_clock = self.latest_clock();
        // Ignore steps forward of the clock, because the call may have been claimed before one.
        let clock = self.clock() - self.clock_gained;
        let message = self.truth.message(id);
        if !message.called.contains(id) {
            message.called.push(id.clone());
        }
        // A cancellation also applies to the replays.
        let original = id.split("~replay").next().unwrap_or_default();
        let cancelled = message.cancelled.get(id).or(message.cancelled.get(original));
        // A repeat is allowed, because it is how didsend finds out what the earlier call did.
        let may_be_a_repeat = *has_key && message.was_unknown;
        let is_suppressed = message.suppressed_at.is_some_and(|at| at + LEEWAY < now);
        let violations = [
            (is_suppressed && !may_be_a_repeat, "after its recipient was suppressed"),
            (cancelled.is_some_and(|at| *at + LEEWAY < now), "after it was cancelled"),
            (message.expires_at.is_some_and(|at| at + LEEWAY < clock), "after it expired"),
            (message.send_at > Some(latest_clock), "before its time"),
            (message.decision.is_some() && !message.is_decided, "before it was committed"),
            (message.decision == Some(Decision::Rollback), "though it was rolled back"),
        ];
        if let Some((_, when)) = violations.iter().find(|(is_violated, _)| *is_violated) {
            self.fail(id, format_args!("{id} was called {when}"));
        }
    }

    /// Only a notification that has been in doubt may keep the mistyped sender after the config
    /// is corrected.
    pub fn sender_was_used(&mut self, id: &str, is_mistyped: bool, config_is_mistyped: bool) {
        let message = self.truth.message(id);
        let is_outdated = is_mistyped && !config_is_mistyped;
        message.keeps_mistyped_sender |= is_outdated;
        let was_mistyped = std::mem::replace(&mut message.had_mistyped_sender, is_mistyped);
        if is_outdated && !message.was_unknown {
            self.fail(id, format_args!("{id} was called with a sender that had been corrected"));
        } else if was_mistyped && !is_mistyped {
            self.count("corrected_request");
        }
    }

    pub fn request_has_left(&mut self, id: &str) {
        self.truth.message(id).on_the_way.push(id.into());
    }

    pub fn request_has_arrived(&mut self, id: &str) {
        let on_the_way = &mut self.truth.message(id).on_the_way;
        let place = on_the_way.iter().position(|other| other == id);
        on_the_way.remove(place.expect("the request has left"));
    }

    pub fn vendor_refused(&mut self, SendRequest { id, .. }: &SendRequest) {
        self.truth.message(id).refused.push(id.clone());
    }

    pub fn vendor_delivered(&mut self, SendRequest { id, to, .. }: &SendRequest) {
        self.count("deliveries");
        // A restored ledger may have forgotten the route's one resend, and then makes another.
        let resends = usize::from(self.scenario.resends_on_doubt)
            * (1 + usize::from(self.truth.was_restored));
        let message = self.truth.message(to);
        message.deliveries.push(id.clone());
        // An operator saw a moment ago that it was not delivered, and is about to record that.
        message.is_excused |= message.resolutions_under_way > 0;
        let allowed = 1
            + message.risks
            + if message.vendor.is_none() { resends * message.called.len() } else { 0 };
        if message.deliveries.len() > allowed && !message.is_excused {
            self.fail(
                id,
                format_args!("a duplicate: {to} got the message again, at no one's risk"),
            );
        }
        self.check(id);
    }

    pub fn callback_was_taken(&mut self, id: &str, had_our_key: bool) {
        self.truth.awaited -= 1;
        if had_our_key {
            self.truth.message(id).called_back.push(id.into());
        }
    }

    pub fn ledger_says(&mut self, ledger: BTreeMap<String, Reason>) {
        let before = std::mem::replace(&mut self.truth.ledger, ledger.clone());
        for (id, reason) in ledger.iter().filter(|(id, reason)| before.get(*id) != Some(reason)) {
            self.log(format_args!("{id}: the ledger says {} ({reason})", reason.state()));
            self.count(reason.into());
            self.truth.message(id).was_unknown |= reason.state() == State::Unknown;
            self.check(id);
        }
    }

    /// The ledger has lost whatever operators and vendors told it after the backup.
    pub fn ledger_was_restored(&mut self) {
        let since = self.truth.backed_up_at;
        let vendors = &self.scenario.vendors;
        let has_only_a_key =
            vendors.iter().any(|vendor| vendor.key_window.is_some() && vendor.lookup.is_none());
        self.truth.was_restored = true;
        for message in self.truth.messages.values_mut() {
            message.accepted.clear();
            message.called_back.clear();
            message.cancelled.retain(|_, at| Some(*at) < since);
            message.suppressed_at.take_if(|at| Some(*at) >= since);
            message.has_forgotten_replay = message.replayed_at >= since;
            message.is_excused |= message.withdrawn_at >= since;
            message.is_excused |= message.has_forgotten_replay && has_only_a_key;
        }
    }

    pub fn recovery_has_begun(&mut self) {
        self.log("`ledger restored` has finished");
        self.is_restoring = false;
        self.truth.ledger.clone().keys().for_each(|id| self.check(id));
    }

    fn check(&mut self, id: &str) {
        let message = &self.truth.messages[recipient(id)];
        if !self.is_restoring
            && !message.is_excused
            && let Some(violation) = self.violation_in(message, id)
        {
            self.fail(id, violation);
        }
    }

    fn violation_in(&self, message: &TrackedMessage, id: &str) -> Option<String> {
        let has = |ids: &[String]| ids.iter().any(|other| other == id);
        let Some(&reason) = self.truth.ledger.get(id) else {
            let is_forgotten = self.truth.was_restored && !has(&message.accepted);
            if is_forgotten {
                return None;
            }
            return Some(format!("a loss: {id} is not in the ledger"));
        };
        let is_true = match reason.state() {
            State::Sending | State::Unknown => true,
            State::Sent if message.has_forgotten_replay => !message.deliveries.is_empty(),
            State::Sent => has(&message.deliveries),
            _ => !has(&message.deliveries),
        };
        let has_cause = match reason {
            Reason::Refused => has(&message.refused),
            Reason::AttemptsSpent => self.scenario.attempts < AMPLE_ATTEMPTS,
            Reason::MaxAgeReached => self.scenario.max_age < FOR_EVER,
            Reason::ResolvedFailed => message.was_resolved,
            Reason::Cancelled => message.may_be_stopped,
            // A sensitive notification that is parked in doubt loses its content. The doubt may
            // begin in the same commit in which an operator resolves it.
            Reason::Erased => {
                let was_in_doubt = message.was_unknown || message.was_resolved;
                message.may_be_stopped || (self.is_sensitive(message) && was_in_doubt)
            }
            Reason::Suppressed => message.may_be_suppressed,
            Reason::Expired => message.expires_at.is_some_and(|at| at <= self.latest_clock()),
            Reason::RolledBack => message.decision == Some(Decision::Rollback),
            Reason::SameEffect => message.has_rival,
            _ => !matches!(reason.state(), State::Failed | State::Skipped),
        };
        let said = format!("{id} is {} ({reason})", reason.state());
        // A request that is on its way can still send the message. So it is too early to say "not
        // sent", even if the vendor later refuses that request.
        let counts_as_not_sent =
            !matches!(reason.state(), State::Sending | State::Unknown | State::Sent);
        if counts_as_not_sent && has(&message.on_the_way) {
            return Some(format!("a false verdict: {said}, and a request is still on its way"));
        }
        match (is_true, has_cause) {
            (false, _) => Some(format!("a false verdict: {said}, and the vendor's record differs")),
            (_, false) => Some(format!("a loss: {said}, for no cause")),
            _ => None,
        }
    }

    pub fn is_sensitive(&self, message: &TrackedMessage) -> bool {
        self.scenario.is_sensitive && message.vendor.is_none()
    }

    /// Finds a notification that has no outcome yet, but must get one once the faults have stopped.
    pub fn unfinished(&self) -> Option<(&String, Reason)> {
        let is_owed = |(id, reason): &(&String, &Reason)| match reason.state() {
            _ if self.is_stuck_for_good_cause(id) => false,
            State::Unknown => self.can_be_resolved(&self.truth.messages[recipient(id)], id),
            state => state.is_open(),
        };
        self.truth.ledger.iter().find(is_owed).map(|(id, reason)| (id, *reason))
    }

    fn is_stuck_for_good_cause(&self, id: &str) -> bool {
        let message = &self.truth.messages[recipient(id)];
        // A replay is put back only once its original can be read, as that may have been cancelled.
        let waits_for_original = id != recipient(id)
            && self.truth.corrected.contains(id)
            && self.truth.damaged.keys().any(|damaged| recipient(damaged) == recipient(id));
        self.truth.damaged.contains_key(id)
            || waits_for_original
            || message.keeps_mistyped_sender
            || message.send_at > Some(self.clock() + Duration::from_mins(1))
    }

    fn can_be_resolved(&self, message: &TrackedMessage, id: &String) -> bool {
        let scenario = &self.scenario;
        let was_delivered = message.deliveries.contains(id);
        let can_be_asked = |features: &VendorFeatures| {
            features.lookup.is_some_and(|lookup| {
                lookup.retention == FOR_EVER && (was_delivered || !lookup.holds_absence)
            })
        };
        let is_stopped =
            message.may_be_stopped || message.has_rival || message.expires_at.is_some();
        let has_budget = scenario.attempts == AMPLE_ATTEMPTS && scenario.max_age == FOR_EVER;
        // An idempotency key protects only calls to the same vendor.
        let has_one_vendor =
            !scenario.resends_on_doubt && message.replays == 0 && !self.truth.was_restored;
        let may_repeat = !is_stopped && has_budget && has_one_vendor && message.refused.is_empty();
        let will_tell = |features: &VendorFeatures| {
            can_be_asked(features) || (may_repeat && features.key_window == Some(FOR_EVER))
        };
        let route =
            message.vendor.map_or(&scenario.vendors[..], |index| &scenario.vendors[index..=index]);
        let was_called_back = message.called_back.contains(id) && !message.was_damaged;
        // An erasure keeps the recipient only while the config has a lookup that needs it.
        let has_lost_recipient = message.may_be_erased && scenario.lookup_was_left_out;
        let is_askable = !scenario.identity_changed && !has_lost_recipient;
        was_called_back || (is_askable && route.iter().all(will_tell))
    }
}
