//! Holds back each group of notifications that a vendor is refusing now, such as those from one
//! unverified sender.
//!
//! A hold works like a breaker for one group. The group's notifications wait without a call, and at
//! growing intervals one of them is sent as a probe.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    call::LEASE_GRACE,
    ids::Seq,
    policy::Policy,
    refusal_group::{GroupKind, RefusalGroup},
    retry::RetryAfter,
    time::{CLOCK_TOLERANCE, Time},
};

/// Every claim reads the list of holds, so it is kept short. If yet another group is refused, each
/// of its notifications backs off by itself.
const MOST_HOLDS: usize = 100;
/// A hold is forgotten once no notification of its group has been due for this long.
const KEPT_UNUSED: Duration = Duration::from_secs(300);

/// One vendor's holds. Stored as JSON, so their serde names are part of the ledger's format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GroupHolds(Vec<GroupHold>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupHold {
    pub group: RefusalGroup,
    pub since: Time,
    /// The vendor's own code for its latest refusal.
    pub code: Option<String>,
    /// Refusals in a row. Calls that were in flight together count as one.
    refusals: u32,
    refused_at: Time,
    next_probe_at: Time,
    /// While a probe is in flight, the end of its lease.
    probing_until: Option<Time>,
    forget_at: Time,
}

/// What a call has shown about one group.
#[derive(Clone, Debug, PartialEq)]
pub enum GroupSignal {
    Refused {
        call_began: Time,
        code: Option<String>,
        retry_after: Option<RetryAfter>,
    },
    /// The vendor accepted the probe, which ends the hold.
    ProbeAccepted,
    /// The probe ended in some way that says nothing about the group.
    ProbeUnclear,
}

impl GroupHolds {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The holds that have not been forgotten.
    pub fn current(&self, now: Time) -> impl Iterator<Item = &GroupHold> {
        self.0.iter().filter(move |hold| now < hold.forget_at)
    }

    /// The held groups that a notification is in. `name_of` gives the name of the notification's
    /// group of each kind.
    pub fn matching(
        &self,
        name_of: impl Fn(GroupKind) -> Option<String>,
        now: Time,
    ) -> Vec<RefusalGroup> {
        let groups = self.current(now).map(|hold| &hold.group);
        groups.filter(|group| name_of(group.kind).as_ref() == Some(&group.name)).cloned().collect()
    }

    pub fn forget_unused(&mut self, now: Time) {
        self.0.retain(|hold| now < hold.forget_at);
    }

    pub fn record(
        &mut self,
        group: &RefusalGroup,
        signal: &GroupSignal,
        policy: &Policy,
        now: Time,
    ) {
        match signal {
            GroupSignal::ProbeAccepted => self.0.retain(|hold| hold.group != *group),
            GroupSignal::ProbeUnclear => {
                if let Some(hold) = self.find(group) {
                    hold.probing_until = None;
                }
            }
            GroupSignal::Refused { call_began, code, retry_after } => {
                if self.find(group).is_none() && self.0.len() < MOST_HOLDS {
                    self.0.push(GroupHold::new(group.clone(), now));
                }
                if let Some(hold) = self.find(group) {
                    hold.code.clone_from(code);
                    hold.back_off(*call_began, *retry_after, policy, now);
                }
            }
        }
    }

    /// Until when a notification of this group must wait. `None` if it may be the group's probe.
    pub fn wait_until(
        &mut self,
        group: &RefusalGroup,
        seq: Seq,
        policy: &Policy,
        now: Time,
    ) -> Option<Time> {
        let hold = self.find(group)?;
        hold.correct_for_clock_step(now);
        if hold.next_probe_at <= now && hold.probing_until <= Some(now) {
            return None;
        }
        // The retry schedule's jitter spreads a large group out. Otherwise the whole group would be
        // due at one moment, and delay other notifications.
        let delay = policy.retry.delay(hold.refusals, seq.0.cast_unsigned());
        let until = hold.next_probe_at.max(now + delay.max(policy.breaker.first_probe));
        hold.forget_at = hold.forget_at.max(until + KEPT_UNUSED);
        Some(until)
    }

    pub fn start_probe(&mut self, group: &RefusalGroup, policy: &Policy, now: Time) {
        if let Some(hold) = self.find(group) {
            hold.probing_until = Some(now + policy.timeout + LEASE_GRACE);
        }
    }

    /// Makes a probe of every group due now, because the config may have been corrected or the
    /// clock may have stepped back.
    pub fn probe_now(&mut self, now: Time) {
        for hold in &mut self.0 {
            hold.correct_for_clock_step(now);
            hold.next_probe_at = hold.next_probe_at.min(now);
            hold.probing_until = None;
        }
    }

    fn find(&mut self, group: &RefusalGroup) -> Option<&mut GroupHold> {
        self.0.iter_mut().find(|hold| hold.group == *group)
    }
}

impl GroupHold {
    fn new(group: RefusalGroup, now: Time) -> Self {
        Self {
            group,
            since: now,
            code: None,
            refusals: 0,
            refused_at: now,
            next_probe_at: now,
            probing_until: None,
            forget_at: now,
        }
    }

    /// If the latest refusal is in the future, the clock has stepped back. Without this correction,
    /// the hold would last until the clock had caught up.
    fn correct_for_clock_step(&mut self, now: Time) {
        let in_the_future = self.refused_at.since(now);
        if in_the_future > CLOCK_TOLERANCE {
            self.since = self.since.min(now);
            self.refused_at = now;
            self.next_probe_at = self.next_probe_at - in_the_future;
            self.forget_at = self.forget_at - in_the_future;
        }
    }

    fn back_off(
        &mut self,
        call_began: Time,
        retry_after: Option<RetryAfter>,
        policy: &Policy,
        now: Time,
    ) {
        if self.refusals == 0 || call_began >= self.next_probe_at {
            self.refusals += 1;
            self.probing_until = None;
        }
        self.correct_for_clock_step(now);
        self.refused_at = now;
        let requested = retry_after.map_or(now, |wait| wait.not_before(now));
        let backoff = now + policy.breaker.wait_after(self.refusals - 1);
        self.next_probe_at = self.next_probe_at.max(requested).max(backoff);
        // The refused notification itself comes back after its own retry delay.
        let retry = now + policy.retry.delay(self.refusals, 0);
        self.forget_at = self.forget_at.max(self.next_probe_at.max(retry) + KEPT_UNUSED);
    }
}
