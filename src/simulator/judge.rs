//! Holds what the ledger says against what the vendors did, after every commit and every delivery.
//!
//! It knows what producers and operators asked for, and nothing of the ledger but each row's reason.

use std::{collections::BTreeMap, time::Duration};

use serde_json::Value;

use super::{
    scenario::{AMPLE_ATTEMPTS, FOR_EVER, LONGEST_TIMEOUT, Offer},
    vendor::Posted,
    world::World,
};
use crate::model::{Decision, Reason, State, Time};

/// A call that was claimed in time may leave this much later.
const LEEWAY: Duration = Duration::from_millis(LONGEST_TIMEOUT);

#[derive(Default)]
pub struct Judge {
    /// By recipient.
    pub letters: BTreeMap<String, Letter>,
    /// By ID, as last committed.
    pub ledger: BTreeMap<String, Reason>,
    /// Errands and callbacks that have not ended.
    pub awaited: u32,
    pub will_be_restored: bool,
    pub backed_up_at: Option<Time>,
    was_restored: bool,
    pub latest_clock_before_a_step: Option<Time>,
    /// By ID, the table and column that cannot be read.
    pub damaged: BTreeMap<String, (&'static str, &'static str)>,
}

/// One message that a producer wants one recipient to get. Its rival and its replays have IDs that
/// start with that recipient and a `~`.
#[derive(Default)]
pub struct Letter {
    pub to: String,
    pub json: Value,
    /// Where it names one.
    pub vendor: Option<usize>,
    pub send_at: Option<Time>,
    pub expires_at: Option<Time>,
    pub half: Option<Decision>,
    pub is_decided: bool,
    pub has_rival: bool,
    pub is_jinxed: bool,

    // By ID.
    pub accepted: Vec<String>,
    pub called: Vec<String>,
    pub deliveries: Vec<String>,
    pub refused: Vec<String>,
    pub called_back: Vec<String>,
    pub cancelled: BTreeMap<String, Time>,

    pub may_be_stopped: bool,
    pub was_resolved: bool,
    pub findings_under_way: u32,
    pub withdrawn_at: Option<Time>,
    pub replays: u32,
    pub replayed_at: Option<Time>,
    /// Each allows one more delivery.
    pub risks: usize,
    pub has_forgotten_replay: bool,
    /// Evidence that came while it was unreadable is lost.
    pub was_damaged: bool,
    pub was_unknown: bool,
    pub had_mistyped_sender: bool,
    /// A call with the mistyped sender was in doubt, so no correction reaches it.
    pub keeps_mistyped_sender: bool,
    /// It has met one of the cases that `docs/testing.md` lists.
    pub is_excused: bool,
}

impl Judge {
    pub fn letter(&mut self, id: &str) -> &mut Letter {
        self.letters.get_mut(recipient(id)).expect("only a producer's IDs are about")
    }
}

pub fn recipient(id: &str) -> &str {
    id.split('~').next().unwrap_or_default()
}

impl World {
    pub fn was_accepted(&mut self, id: &str) {
        self.judge.letter(id).accepted.push(id.into());
        self.check(id);
    }

    pub fn was_cancelled(&mut self, id: &str) {
        let now = self.now();
        self.judge.letter(id).cancelled.entry(id.into()).or_insert(now);
    }

    pub fn call_was_made(&mut self, Posted { id, .. }: &Posted) {
        self.count("calls");
        let (now, latest_clock) = (self.now(), self.latest_clock());
        // The call may have been claimed before a step forward.
        let clock = self.clock() - self.clock_gained;
        let letter = self.judge.letter(id);
        if !letter.called.contains(id) {
            letter.called.push(id.clone());
        }
        // A cancellation holds for the replays too.
        let original = id.split("~replay").next().unwrap_or_default();
        let cancelled = letter.cancelled.get(id).or(letter.cancelled.get(original));
        let objections = [
            (cancelled.is_some_and(|at| *at + LEEWAY < now), "after it was cancelled"),
            (letter.expires_at.is_some_and(|at| at + LEEWAY < clock), "after it expired"),
            (letter.send_at > Some(latest_clock), "before its time"),
            (letter.half.is_some() && !letter.is_decided, "before it was committed"),
            (letter.half == Some(Decision::Rollback), "though it was rolled back"),
        ];
        if let Some((_, when)) = objections.iter().find(|(holds, _)| *holds) {
            self.fail(id, format_args!("{id} was called {when}"));
        }
    }

    /// Only a row that has been in doubt may keep a mistake that the config no longer has.
    pub fn sender_was_used(&mut self, id: &str, is_mistyped: bool, config_is_mistyped: bool) {
        let letter = self.judge.letter(id);
        let is_outdated = is_mistyped && !config_is_mistyped;
        letter.keeps_mistyped_sender |= is_outdated;
        let was_mistyped = std::mem::replace(&mut letter.had_mistyped_sender, is_mistyped);
        if is_outdated && !letter.was_unknown {
            self.fail(id, format_args!("{id} was called with a sender that had been corrected"));
        } else if was_mistyped && !is_mistyped {
            self.count("corrected_request");
        }
    }

    pub fn vendor_refused(&mut self, Posted { id, .. }: &Posted) {
        self.judge.letter(id).refused.push(id.clone());
    }

    pub fn vendor_delivered(&mut self, Posted { id, to, .. }: &Posted) {
        self.count("deliveries");
        // A restored ledger has forgotten that its route has had its one resend.
        let resends = usize::from(self.scenario.resends_on_doubt)
            * (1 + usize::from(self.judge.was_restored));
        let letter = self.judge.letter(to);
        letter.deliveries.push(id.clone());
        // Someone has just seen that it was not there, and is about to say so.
        letter.is_excused |= letter.findings_under_way > 0;
        let allowed = 1
            + letter.risks
            + if letter.vendor.is_none() { resends * letter.called.len() } else { 0 };
        if letter.deliveries.len() > allowed && !letter.is_excused {
            self.fail(
                id,
                format_args!("a duplicate: {to} got the message again, at no one's risk"),
            );
        }
        self.check(id);
    }

    pub fn callback_was_taken(&mut self, id: &str, had_our_key: bool) {
        self.judge.awaited -= 1;
        self.judge.letter(id).called_back.extend(had_our_key.then(|| id.into()));
    }

    pub fn ledger_says(&mut self, ledger: BTreeMap<String, Reason>) {
        let before = std::mem::replace(&mut self.judge.ledger, ledger.clone());
        for (id, reason) in ledger.iter().filter(|(id, reason)| before.get(*id) != Some(reason)) {
            self.say(format_args!("{id}: the ledger says {} ({reason})", reason.state()));
            self.count(reason.into());
            self.judge.letter(id).was_unknown |= reason.state() == State::Unknown;
            self.check(id);
        }
    }

    /// What operators and vendors said since the backup is forgotten.
    pub fn ledger_was_restored(&mut self) {
        let (since, offers) = (self.judge.backed_up_at, &self.scenario.vendors);
        let has_only_a_key = offers.iter().any(|it| it.key_window.is_some() && it.lookup.is_none());
        self.judge.was_restored = true;
        for letter in self.judge.letters.values_mut() {
            letter.accepted.clear();
            letter.called_back.clear();
            letter.cancelled.retain(|_, at| Some(*at) < since);
            letter.has_forgotten_replay = letter.replayed_at >= since;
            letter.is_excused |= letter.withdrawn_at >= since;
            letter.is_excused |= letter.has_forgotten_replay && has_only_a_key;
        }
    }

    pub fn recovery_has_begun(&mut self) {
        self.say("`ledger restored` has finished");
        self.is_restoring = false;
        self.judge.ledger.clone().keys().for_each(|id| self.check(id));
    }

    fn check(&mut self, id: &str) {
        let letter = &self.judge.letters[recipient(id)];
        if !self.is_restoring
            && !letter.is_excused
            && let Some(fault) = self.fault_in(letter, id)
        {
            self.fail(id, fault);
        }
    }

    fn fault_in(&self, letter: &Letter, id: &str) -> Option<String> {
        let has = |ids: &[String]| ids.iter().any(|it| it == id);
        let Some(&reason) = self.judge.ledger.get(id) else {
            let is_forgotten = self.judge.was_restored && !has(&letter.accepted);
            return (!is_forgotten).then(|| format!("a loss: {id} is not in the ledger"));
        };
        let is_true = match reason.state() {
            State::Sending | State::Unknown => true,
            State::Sent if letter.has_forgotten_replay => !letter.deliveries.is_empty(),
            State::Sent => has(&letter.deliveries),
            _ => !has(&letter.deliveries),
        };
        let has_cause = match reason {
            Reason::Refused => has(&letter.refused),
            Reason::AttemptsSpent => self.scenario.attempts < AMPLE_ATTEMPTS,
            Reason::MaxAgeReached => self.scenario.max_age < FOR_EVER,
            Reason::ResolvedFailed => letter.was_resolved,
            Reason::Cancelled | Reason::Erased => letter.may_be_stopped,
            Reason::Expired => letter.expires_at.is_some_and(|at| at <= self.latest_clock()),
            Reason::RolledBack => letter.half == Some(Decision::Rollback),
            Reason::SameEffect => letter.has_rival,
            _ => !matches!(reason.state(), State::Failed | State::Skipped),
        };
        let said = format!("{id} is {} ({reason})", reason.state());
        match (is_true, has_cause) {
            (false, _) => Some(format!("a false verdict: {said}, and the vendor's record differs")),
            (_, false) => Some(format!("a loss: {said}, for no cause")),
            _ => None,
        }
    }

    /// A row that should come to an outcome now that nothing goes wrong, and has not.
    pub fn unsettled(&self) -> Option<(&String, Reason)> {
        let is_owed = |(id, reason): &(&String, &Reason)| match reason.state() {
            _ if self.is_stuck_for_good_cause(id) => false,
            State::Unknown => self.can_be_settled(&self.judge.letters[recipient(id)], id),
            state => state.is_open(),
        };
        self.judge.ledger.iter().find(is_owed).map(|(id, reason)| (id, *reason))
    }

    fn is_stuck_for_good_cause(&self, id: &str) -> bool {
        let letter = &self.judge.letters[recipient(id)];
        self.judge.damaged.contains_key(id)
            || letter.keeps_mistyped_sender
            || letter.send_at > Some(self.clock() + Duration::from_mins(1))
    }

    fn can_be_settled(&self, letter: &Letter, id: &String) -> bool {
        let (scenario, was_delivered) = (&self.scenario, letter.deliveries.contains(id));
        let can_be_asked = |offer: &Offer| {
            offer
                .lookup
                .is_some_and(|it| it.retention == FOR_EVER && (was_delivered || !it.holds_absence))
        };
        let is_stopped = letter.may_be_stopped || letter.has_rival || letter.expires_at.is_some();
        let has_budget = scenario.attempts == AMPLE_ATTEMPTS && scenario.max_age == FOR_EVER;
        // A key covers only the calls to its own vendor.
        let has_one_vendor =
            !scenario.resends_on_doubt && letter.replays == 0 && !self.judge.was_restored;
        let may_repeat = !is_stopped && has_budget && has_one_vendor && letter.refused.is_empty();
        let will_tell = |offer: &Offer| {
            can_be_asked(offer) || (may_repeat && offer.key_window == Some(FOR_EVER))
        };
        let route = letter.vendor.map_or(&scenario.vendors[..], |it| &scenario.vendors[it..=it]);
        let was_called_back = letter.called_back.contains(id) && !letter.was_damaged;
        was_called_back || (!scenario.terms_changed && route.iter().all(will_tell))
    }
}
