//! The groups that a vendor is refusing. Each backs off by itself, as the breaker does for the
//! whole vendor: its notifications wait without a call, and now and then one is sent as a probe.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Group, GroupKind, Policy, RetryAfter, Seq, Time, call::LEASE_GRACE};

/// Every claim reads the list. The notifications of any further group back off one by one.
const MOST_HOLDS: usize = 100;
/// A hold is forgotten once no notification of its group has been due for this long.
const KEPT_UNUSED: Duration = Duration::from_secs(300);

/// Stored as JSON, so a name here is a format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GroupHolds(Vec<GroupHold>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupHold {
    pub group: Group,
    pub since: Time,
    /// The vendor's own word for its latest refusal.
    pub code: Option<String>,
    /// Refusals in a row. Calls that were in flight together count as one.
    refusals: u32,
    refused_at: Time,
    next_probe_at: Time,
    /// When the lease ends of the probe that is in flight.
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
    ProbeAccepted,
    /// The probe ended in some way that says nothing about the group.
    ProbeUnclear,
}

impl GroupHolds {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn current(&self, now: Time) -> impl Iterator<Item = &GroupHold> {
        self.0.iter().filter(move |hold| now < hold.forget_at)
    }

    /// The refused groups that a notification is in. `name_of` names its group of each kind.
    pub fn among(&self, name_of: impl Fn(GroupKind) -> Option<String>, now: Time) -> Vec<Group> {
        let groups = self.current(now).map(|hold| &hold.group);
        groups.filter(|group| name_of(group.kind).as_ref() == Some(&group.name)).cloned().collect()
    }

    pub fn forget_unused(&mut self, now: Time) {
        self.0.retain(|hold| now < hold.forget_at);
    }

    pub fn record(&mut self, group: &Group, signal: &GroupSignal, policy: &Policy, now: Time) {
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
    pub fn wait(&mut self, group: &Group, seq: Seq, policy: &Policy, now: Time) -> Option<Time> {
        let hold = self.find(group)?;
        if hold.next_probe_at <= now && hold.probing_until <= Some(now) {
            return None;
        }
        // The retry schedule's jitter spreads a large group out, so that it does not come due at
        // one moment and stand in front of other notifications.
        let delay = policy.retry.delay(hold.refusals, seq.0.cast_unsigned());
        let until = hold.next_probe_at.max(now + delay.max(policy.breaker.first_probe));
        hold.forget_at = hold.forget_at.max(until + KEPT_UNUSED);
        Some(until)
    }

    pub fn start_probe(&mut self, group: &Group, policy: &Policy, now: Time) {
        if let Some(hold) = self.find(group) {
            hold.probing_until = Some(now + policy.timeout + LEASE_GRACE);
        }
    }

    /// For when the config may have been corrected, or the clock has stepped back.
    pub fn probe_now(&mut self, now: Time) {
        for hold in &mut self.0 {
            let lead = hold.refused_at.since(now);
            hold.forget_at = hold.forget_at - lead;
            hold.since = hold.since.min(now);
            hold.refused_at = hold.refused_at.min(now);
            hold.next_probe_at = hold.next_probe_at.min(now);
            hold.probing_until = None;
        }
    }

    fn find(&mut self, group: &Group) -> Option<&mut GroupHold> {
        self.0.iter_mut().find(|hold| hold.group == *group)
    }
}

impl GroupHold {
    fn new(group: Group, now: Time) -> Self {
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
        self.refused_at = now;
        let asked = retry_after.map_or(now, |wait| wait.not_before(now));
        let backoff = now + policy.breaker.wait_after(self.refusals - 1);
        self.next_probe_at = self.next_probe_at.max(asked).max(backoff);
        // The refused notification itself comes back after its own retry delay.
        let retry = now + policy.retry.delay(self.refusals, 0);
        self.forget_at = self.forget_at.max(self.next_probe_at.max(retry) + KEPT_UNUSED);
    }
}
