//! Whether a vendor may be called now: its breaker, a person's pause, and its pace. The ledger
//! holds one gate for each vendor, which all gateways share.

use std::{collections::BTreeMap, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Actor, CLOCK_TOLERANCE, Group, GroupHolds, GroupSignal, Lane, Pace, Policy, RetryAfter, Time,
    VendorName, call::LEASE_GRACE,
};

/// After a 429 with no `Retry-After`. It doubles until a call gets through.
const FIRST_HOLD: Duration = Duration::from_millis(250);
/// The row that was throttled honours a longer `Retry-After`, but one reply stops no vendor for longer.
const LONGEST_HOLD: Duration = Duration::from_secs(60);
/// A shorter hold is waited out, and not failed over.
const BRIEF_HOLD: Duration = Duration::from_secs(5);

pub type Gates = BTreeMap<VendorName, Gate>;

#[derive(Clone, Debug)]
pub struct BreakerPolicy {
    /// This many in a row open it.
    pub failures: u32,
    pub first_probe: Duration,
    pub longest_probe: Duration,
}

impl Default for BreakerPolicy {
    fn default() -> Self {
        Self {
            failures: 8,
            first_probe: Duration::from_secs(1),
            longest_probe: Duration::from_secs(60),
        }
    }
}

impl BreakerPolicy {
    /// The wait for the next probe.
    pub(super) fn wait_after(&self, failed_probes: u32) -> Duration {
        doubled(self.first_probe, failed_probes).min(self.longest_probe)
    }
}

/// Stored as JSON, so a name here is a format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gate {
    pub paused: Option<Paused>,
    /// Present while the breaker is open.
    pub outage: Option<Outage>,
    pub held_until: Option<Time>,
    /// When the vendor last answered 429. It shows how far a step back has moved `held_until`.
    #[serde(skip_serializing_if = "Option::is_none")]
    held_at: Option<Time>,
    /// When the rate limit or a 429 last delayed this vendor's requests. A time in the future
    /// shows that the clock has stepped back.
    #[serde(skip_serializing_if = "Option::is_none")]
    delayed_at: Option<Time>,
    #[serde(skip_serializing_if = "GroupHolds::is_empty")]
    pub groups: GroupHolds,
    /// Failed calls in a row, and when the last of them began.
    failures: u32,
    failed_at: Option<Time>,
    /// Holds in a row.
    holds: u32,
    requests: Pace,
    lookups: Pace,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Paused {
    pub since: Time,
    pub by: Actor,
    pub note: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outage {
    pub since: Time,
    /// When the next probe is due, or the lease of the one under way ends.
    pub probe_at: Time,
    probe_began: Option<Time>,
    failed_probes: u32,
    read_passed: bool,
}

/// What a gateway has seen of a vendor. `began` is when the calls in question did.
#[derive(Clone, Debug, PartialEq)]
pub enum Sign {
    /// The vendor accepted a message, or refused one on its merits.
    Worked {
        began: Time,
    },
    /// Of some calls that began together, none worked and this many failed.
    Failed {
        began: Time,
        count: u32,
    },
    Throttled {
        began: Time,
        retry_after: Option<RetryAfter>,
    },
    LookupThrottled(Option<RetryAfter>),
    Group(Group, GroupSignal),
    Read {
        passed: bool,
    },
}

/// What the gate lets through to a send.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Passage {
    Open,
    /// One read, which risks no message.
    Read,
    /// One call.
    Trial,
    Shut,
}

impl Gate {
    pub fn passage(&self, policy: &Policy, now: Time) -> Passage {
        let is_held = self.held_until > Some(now + BRIEF_HOLD);
        match &self.outage {
            _ if self.paused.is_some() || is_held => Passage::Shut,
            None => Passage::Open,
            Some(outage) if now < outage.probe_at => Passage::Shut,
            // Every fourth probe is a call anyway, in case only the lookup is broken.
            Some(it) if policy.has_read() && !it.read_passed && it.failed_probes % 4 != 3 => {
                Passage::Read
            }
            Some(_) => Passage::Trial,
        }
    }

    /// A trial may end in doubt, so it takes the least urgent row. In every fifth minute it takes
    /// the most urgent, so that neither bad rows nor a lack of others keep the breaker open.
    pub fn spares_urgent_rows(&self, now: Time) -> bool {
        self.outage.as_ref().is_some_and(|outage| now.since(outage.since).as_secs() / 60 % 5 != 4)
    }

    /// When the lane may next start something. `None` until a person resumes the vendor.
    pub fn opens_at(&self, lane: Lane) -> Option<Time> {
        let paced = self.requests.free_at();
        match lane {
            Lane::Calls if self.paused.is_some() => None,
            Lane::Calls => Some(self.outage.as_ref().map_or(paced, |it| it.probe_at.max(paced))),
            Lane::Looks => Some(self.lookups.free_at()),
            Lane::CheckBacks | Lane::Timers => Some(Time::from_millis(0)),
        }
    }

    /// How many rows the lane may start now.
    pub fn allowance(&self, lane: Lane, policy: &Policy, now: Time) -> usize {
        match (lane, self.passage(policy, now)) {
            (Lane::Calls, Passage::Shut) => 0,
            (Lane::Calls, Passage::Open) => self.requests.allowance(policy.gap(), now),
            (Lane::Calls, Passage::Read | Passage::Trial) => {
                self.requests.allowance(policy.gap(), now).min(1)
            }
            (Lane::Looks, _) => self.lookups.allowance(policy.gap() * 2, now),
            (Lane::CheckBacks | Lane::Timers, _) => usize::MAX,
        }
    }

    pub fn start_calls(&mut self, count: usize, policy: &Policy, now: Time) {
        self.spend_requests(count, policy, now);
        if let Some(outage) = self.outage.as_mut().filter(|_| count > 0) {
            (outage.probe_began, outage.probe_at) = (Some(now), now + policy.timeout + LEASE_GRACE);
        }
    }

    /// Lookups go ahead of sends, but take only half of the rate, so neither starves the other.
    /// Returns when these may start.
    pub fn book_lookups(&mut self, count: usize, policy: &Policy, now: Time) -> Time {
        // Correct for a step back of the clock now. The caller sleeps until the time that we
        // return, so it would miss a correction that came later.
        if self.delayed_at > Some(now + CLOCK_TOLERANCE) {
            self.rewind(Duration::ZERO, policy, now);
        }
        let at = now.max(self.lookups.free_at()).max(self.requests.free_at());
        self.lookups.spend(count, policy.gap() * 2, now);
        self.spend_requests(count, policy, now);
        at
    }

    fn spend_requests(&mut self, count: usize, policy: &Policy, now: Time) {
        if count > 0 && policy.rate.is_some() {
            self.requests.spend(count, policy.gap(), now);
            self.delayed_at = self.delayed_at.max(Some(now));
        }
    }

    /// Whether good news would change nothing, so that a healthy vendor's gate needs no lock.
    pub fn is_calm(&self) -> bool {
        self.outage.is_none() && self.failures == 0 && self.holds == 0 && self.groups.is_empty()
    }

    /// Orders the vendors of a route for a resend. Zero for one whose latest call worked.
    pub fn trouble(&self, policy: &Policy, now: Time) -> u32 {
        if self.passage(policy, now) == Passage::Open { self.failures } else { u32::MAX }
    }

    pub fn hear(&mut self, sign: Sign, policy: &Policy, now: Time) {
        match (sign, &mut self.outage) {
            (Sign::Worked { began }, _) => {
                if self.failed_at <= Some(began) {
                    (self.outage, self.failures, self.failed_at) = (None, 0, None);
                }
                if self.held_until <= Some(began) {
                    self.holds = 0;
                }
            }
            (Sign::Failed { count: 0, .. }, None) => {}
            (Sign::Failed { began, count }, None) => {
                self.failures = self.failures.saturating_add(count);
                self.failed_at = self.failed_at.max(Some(began.min(now)));
                self.outage = (self.failures >= policy.breaker.failures).then(|| Outage {
                    since: now,
                    probe_at: now + policy.breaker.first_probe,
                    probe_began: None,
                    failed_probes: 0,
                    read_passed: false,
                });
            }
            (Sign::Failed { began, .. }, Some(outage)) if outage.probe_began == Some(began) => {
                outage.back_off(&policy.breaker, now);
            }
            (Sign::Read { passed: false }, Some(outage)) => outage.back_off(&policy.breaker, now),
            (Sign::Read { passed: true }, Some(outage)) => {
                (outage.read_passed, outage.probe_began, outage.probe_at) = (true, None, now);
            }
            (Sign::Throttled { began, retry_after }, _) => {
                // Calls that were under way together make one hold.
                self.holds += u32::from(self.held_until <= Some(began));
                let until = hold_end(retry_after, self.holds.saturating_sub(1), now);
                self.held_until = self.held_until.max(Some(until));
                self.held_at = self.held_at.max(Some(now));
                self.delayed_at = self.delayed_at.max(Some(now));
                self.requests.put_off(until);
                self.lookups.put_off(until);
            }
            // A vendor may limit its lookup apart, and that must not stop sends.
            (Sign::LookupThrottled(retry_after), _) => {
                self.delayed_at = self.delayed_at.max(Some(now));
                self.lookups.put_off(hold_end(retry_after, 0, now));
            }
            (Sign::Group(group, signal), _) => self.groups.record(&group, &signal, policy, now),
            (Sign::Failed { .. } | Sign::Read { .. }, _) => {}
        }
    }

    /// Shortens each wait that a step back of the clock has made too long. `step` is zero if nobody
    /// measured it. It also has the next probes made now, as the config may have been corrected.
    pub fn rewind(&mut self, step: Duration, policy: &Policy, now: Time) {
        // Every gateway reports the same step, and the hold must be moved only once.
        let in_the_future = self.held_at.map_or(step, |at| at.since(now));
        self.held_at = self.held_at.map(|at| at.min(now));
        self.delayed_at = self.delayed_at.map(|at| at.min(now));
        let held_until = self.held_until.map(|until| until - in_the_future);
        self.held_until = held_until.filter(|until| *until <= now + LONGEST_HOLD);
        let hold_end = self.held_until.unwrap_or(now);
        self.requests.bring_forward(hold_end.max(now + policy.gap()));
        self.lookups.bring_forward(hold_end.max(now + policy.gap() * 2));
        self.failed_at = self.failed_at.map(|at| at.min(now));
        self.groups.probe_now(now);
        if let Some(outage) = &mut self.outage {
            outage.since = outage.since.min(now);
            if !step.is_zero() || outage.probe_began.is_none_or(|began| began > now) {
                outage.probe_began = None;
                outage.probe_at = outage.probe_at.min(now);
            }
        }
    }

    /// A person's word that the vendor is fit, which also closes the breaker and ends a hold.
    pub fn resume(&mut self) {
        *self = Self::default();
    }
}

impl Outage {
    fn back_off(&mut self, policy: &BreakerPolicy, now: Time) {
        self.failed_probes += 1;
        self.probe_at = now + policy.wait_after(self.failed_probes);
        (self.probe_began, self.read_passed) = (None, false);
    }
}

fn hold_end(retry_after: Option<RetryAfter>, earlier_holds: u32, now: Time) -> Time {
    let asked = retry_after.map_or(now, |wait| wait.not_before(now));
    asked.max(now + doubled(FIRST_HOLD, earlier_holds)).min(now + LONGEST_HOLD)
}

fn doubled(first: Duration, times: u32) -> Duration {
    first.saturating_mul(2_u32.saturating_pow(times))
}
