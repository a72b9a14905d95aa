//! The one way in which a notification changes.

mod clock;
mod lifetime;
mod person;
mod producer;
mod recheck;
mod route;
mod vendor;

use std::time::Duration;

use super::{
    Call, CallReason, Doubt, Entry, Event, Evidence, Lane, NoRepeat, Objection, Policies, Policy,
    Record, Route, State, Step, Time, VendorName, Verdict,
    call::LEASE_GRACE,
    record::{FirstDoubt, Inquiry, StopMark},
};

/// What came of a piece of evidence.
#[derive(Debug, Default)]
pub struct Applied {
    pub entries: Vec<Entry>,
    /// The lane whose worker must now act, once this is committed.
    pub started: Option<Lane>,
    pub objection: Option<Objection>,
}

/// Whether a call in flight falls into doubt once its lease has ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Lease {
    MayLapse,
    /// This process is making the call, or holds its outcome and is about to write that.
    Held,
}

/// How soon a lease that is [`Lease::Held`] past its end is looked at again.
const LEASE_EXTENSION: Duration = Duration::from_secs(1);

impl Record {
    /// Opens the history of a record that has none yet, with whatever is `known` of it already.
    pub fn receive(&mut self, known: &[Evidence], policies: &Policies, now: Time) -> Applied {
        let mut transition = Transition::new(self, policies, now);
        transition.stop_if_bare();
        transition.note(Event::Received);
        transition.applied.objection = known.iter().try_for_each(|it| transition.hear(it)).err();
        transition.pass_time();
        transition.applied
    }

    pub fn apply(&mut self, evidence: &Evidence, policies: &Policies, now: Time) -> Applied {
        self.apply_under(Lease::MayLapse, evidence, policies, now)
    }

    pub fn apply_under(
        &mut self,
        lease: Lease,
        evidence: &Evidence,
        policies: &Policies,
        now: Time,
    ) -> Applied {
        let mut transition = Transition { lease, ..Transition::new(self, policies, now) };
        // A worker's own report is better than the lapse of its lease, so it is heard first. So is
        // a gap, in which it may have gone out before it expired, and a correction of its times.
        if !matches!(
            evidence,
            Evidence::CallEnded { .. }
                | Evidence::CheckedBack { .. }
                | Evidence::Forgotten(_)
                | Evidence::ClockSteppedBack(_)
                | Evidence::WasSetAside(_)
        ) {
            transition.pass_time();
        }
        transition.applied.objection = transition.hear(evidence).err();
        transition.pass_time();
        transition.applied
    }
}

struct Transition<'a> {
    record: &'a mut Record,
    policies: &'a Policies,
    /// That of the vendor which the record is with.
    policy: &'a Policy,
    now: Time,
    lease: Lease,
    applied: Applied,
}

impl<'a> Transition<'a> {
    fn new(record: &'a mut Record, policies: &'a Policies, now: Time) -> Self {
        Self {
            policy: policies.of(&record.vendor),
            record,
            policies,
            now,
            lease: Lease::MayLapse,
            applied: Applied::default(),
        }
    }

    fn route(&self) -> Option<&'a Route> {
        self.policies.routes.get(self.record.route.as_ref()?)
    }

    fn hear(&mut self, evidence: &Evidence) -> Result<(), Objection> {
        match evidence {
            Evidence::TimePassed | Evidence::PutBack => {}
            Evidence::ClockSteppedBack(step) => self.rewind(*step),
            Evidence::WasSetAside(step) => {
                self.record.facts.may_have_missed_reply |= self.record.call_in_flight().is_some();
                self.rewind(*step);
            }
            Evidence::GroupRefused { vendor, kind, until } => self.hold_back(vendor, *kind, *until),
            Evidence::Turn(vendor, lane) => self.take_turn(vendor, *lane),
            Evidence::RepeatNow(vendor) if *vendor != self.record.vendor => {
                return Err(Objection::CannotRepeat(NoRepeat::DoubtElsewhere));
            }
            Evidence::RepeatNow(_) => {
                self.record.may_repeat(self.policy, self.now).map_err(Objection::CannotRepeat)?;
                self.start_call(CallReason::Repeat);
            }
            Evidence::CallEnded { number, report } => {
                self.weigh(|this| this.end_call(*number, report));
            }
            Evidence::Looked { look, by } => self.weigh(|this| this.read_look(look, by.as_ref())),
            Evidence::CalledBack(vendor, callback) => {
                self.weigh(|this| this.read_callback(vendor, callback))
            }
            Evidence::Delivery { receipt, duplicate } => {
                self.note(Event::Delivery { receipt: receipt.clone(), duplicate: *duplicate });
            }
            Evidence::AckFailed(receipt) => {
                self.note(Event::AckFailed { receipt: receipt.clone() })
            }
            Evidence::Decide { decision, by } => self.decide(*decision, by)?,
            Evidence::CheckedBack { number, answer, status } => {
                self.end_check_back(*number, *answer, *status);
            }
            Evidence::Superseded(supersession) => self.supersede(supersession),
            Evidence::Cancel { by, note } => self.cancel(by, note.as_deref())?,
            Evidence::Resolve { finding, by, note } => self.resolve(*finding, by, note)?,
            Evidence::Withdraw { by, note } => self.withdraw(by, note)?,
            Evidence::Acknowledge { period, by, note } => self.acknowledge(*period, by, note)?,
            Evidence::Assign { assignee, by, note } => {
                self.assign(assignee.clone(), by, note.clone())
            }
            Evidence::Note { by, note } => {
                self.note(Event::Noted { by: by.clone(), note: note.clone() })
            }
            Evidence::Stated { vendor, listing, by } => {
                self.weigh(|this| this.read_statement(vendor, listing, by))
            }
            Evidence::Resend(warrant, vendor) => self.allow_resend(warrant, vendor)?,
            Evidence::ReplayedAs(child, warrant) => self.hand_over(child, warrant)?,
            Evidence::ReplayOf(original, warrant) => {
                self.record.facts.replay_of = Some(original.clone());
                self.note(Event::ReplayOf { original: original.clone(), warrant: warrant.clone() });
            }
            Evidence::Forgotten(gap) => self.suspect(*gap),
            Evidence::Erase { by } => self.ask_erasure(by),
            Evidence::Outlived(cutoff) => self.outlive(*cutoff),
        }
        Ok(())
    }

    fn note(&mut self, event: Event) {
        self.record.facts.entries += 1;
        let (position, reason) = (self.record.facts.entries, self.record.reason());
        self.applied.entries.push(Entry { position, at: self.now, reason, event });
    }

    /// Draws the conclusions that need only a clock, and plans the next step.
    fn pass_time(&mut self) {
        let now = self.now;
        let lapsed = self.record.call_in_flight().filter(|call| call.lease_end() <= now);
        if let Some((number, lease_end)) = lapsed.map(|call| (call.number, call.lease_end()))
            && self.lease == Lease::MayLapse
        {
            let is_first = self.record.facts.first_doubt.is_none();
            self.set_verdict(number, Verdict::Doubt(Doubt::LeaseLapsed), lease_end);
            self.note(Event::LeaseLapsed { call: number });
            // A route accepts the risk of a vendor's silence, and not of a reply that we dropped.
            if is_first && !self.record.facts.may_have_missed_reply {
                self.accept_routes_risk();
            }
        }
        let waiting =
            matches!(self.record.state(), State::Prepared | State::Pending | State::Unknown);
        if waiting && self.record.facts.stop.is_none() && self.record.has_expired(now) {
            self.record.facts.stop = Some(StopMark::Expired);
            self.note(Event::Expired);
        }
        if self.record.state() == State::Pending
            && let Some(budget) = self.record.spent_budget(self.policy, now)
        {
            self.record.facts.spent = Some(budget);
            self.note(Event::GaveUp);
        }
        self.abandon_if_unanswered();
        if self.record.state() == State::Unknown {
            self.record.facts.inquiry.get_or_insert(Inquiry {
                steps: 0,
                last_step_at: now,
                last_look: None,
                no_look_before: None,
                asked_at: None,
                acknowledged_until: None,
                blind_since: None,
                hints: Vec::new(),
            });
        } else {
            self.record.facts.inquiry = None;
        }
        self.close_if_settled();
        self.return_to_doubt();
        self.drop_pointless_recheck();
        self.record.replan(self.policy, self.route(), now);
        if let Some(next) = &mut self.record.facts.next
            && next.step == Step::LapseLease
            && next.at <= now
        {
            next.at = now + LEASE_EXTENSION;
        }
    }

    fn take_turn(&mut self, vendor: &VendorName, lane: Lane) {
        let now = self.now;
        let due =
            |record: &Record| record.facts.next.filter(|it| it.at <= now && it.step.lane() == lane);
        if lane == Lane::Calls && *vendor != self.record.vendor && due(self.record).is_some() {
            self.divert(vendor);
        }
        match due(self.record).map(|next| next.step).filter(|_| *vendor == self.record.vendor) {
            Some(Step::Call) if self.record.attempts() == 0 => self.start_call(CallReason::First),
            Some(Step::Call) => self.start_call(CallReason::Retry),
            Some(Step::Repeat) => self.start_call(CallReason::Repeat),
            Some(Step::Resend) => self.start_call(CallReason::Resend),
            Some(Step::Look) => match &mut self.record.facts.inquiry {
                Some(inquiry) => {
                    inquiry.asked_at = Some(now);
                    inquiry.no_look_before = Some(now + self.policy.timeout + LEASE_GRACE);
                    self.applied.started = Some(Lane::Looks);
                }
                None => self.start_recheck(),
            },
            Some(Step::CheckBack) => self.start_check_back(),
            Some(Step::LapseLease | Step::Expire | Step::GiveUp) | None => {}
        }
    }

    fn start_call(&mut self, why: CallReason) {
        self.owe_recheck();
        let number = self.record.calls_made() + 1;
        let vendor = self.record.route.as_ref().map(|_| self.record.vendor.clone());
        let facts = &mut self.record.facts;
        facts.calls.retain(|call| call.verdict.spends_attempt());
        facts.calls.push(Call {
            number,
            vendor,
            began: self.now,
            deadline: self.now + self.policy.timeout,
            terms: self.policy.terms.fingerprint,
            verdict: Verdict::InFlight,
            reported: None,
            forgotten: false,
            extra_age: Duration::ZERO,
        });
        facts.first_call_at.get_or_insert(self.now);
        facts.not_before = None;
        facts.held = None;
        if let Some(inquiry) = &mut facts.inquiry {
            inquiry.steps += 1;
            inquiry.last_look = None;
        }
        self.note(Event::CallStarted { call: number, why, terms: self.policy.terms.clone() });
        self.applied.started = Some(Lane::Calls);
    }

    fn call(&mut self, number: u32) -> Option<&mut Call> {
        self.record.facts.calls.iter_mut().find(|call| call.number == number)
    }

    fn set_verdict(&mut self, number: u32, verdict: Verdict, at: Time) {
        let was_in_flight = self.record.call_in_flight().is_some_and(|call| call.number == number);
        let Some(call) = self.call(number) else { return };
        call.verdict = verdict;
        if call.is_in_doubt() {
            let call_began = call.earliest_beginning();
            let first = self.record.facts.first_doubt.get_or_insert(FirstDoubt { at, call_began });
            first.call_began = first.call_began.min(call_began);
        }
        // A resend that had no effect has risked nothing, and is still owed.
        if was_in_flight && !matches!(verdict, Verdict::NoEffect(_)) {
            self.record.facts.resend = None;
        }
        self.record.facts.turned_away |= verdict.is_a_refusal();
    }
}
