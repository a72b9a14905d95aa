mod audits;
mod claim_planner;
mod clock_steps;
mod doubt;
mod gates;
mod groups;
mod halves;
mod leases;
mod orders;
mod paces;
mod people;
mod plans;
mod random_evidence;
mod readings;
mod rechecks;
mod replay_cancellation;
mod replays;
mod restores;
mod routes;
mod states;
mod supersession;
mod uploads;

use std::time::Duration;

use super::*;

const MILLI: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(10);
const SETTLE: Duration = Duration::from_secs(60);
const UNWITNESSED: Duration = Duration::from_secs(600);
const WINDOW: Duration = Duration::from_secs(1000);
const RETENTION: Duration = Duration::from_secs(86_400);

const TIMED_OUT: Verdict = Verdict::Doubt(Doubt::Timeout);
const THROTTLED: Verdict = Verdict::NoEffect(NoEffect::Throttled);
const REFUSED: Verdict = Verdict::NoEffect(NoEffect::Refused);

/// One notification, its vendor's policy, and a clock.
struct Case {
    record: Record,
    policy: Policy,
    /// What its route, if it has one, does about a doubt. The route goes on to `backup`.
    on_doubt: OnDoubt,
    now: Time,
    history: Vec<Entry>,
}

impl Case {
    fn new(key: bool, lookup: bool) -> Self {
        let now = Time::from_millis(1_800_000_000_000);
        let policy = Policy {
            terms: Terms {
                kind: "http".into(),
                origin: "https://vendor.example".into(),
                account: None,
                key_window_ms: key.then_some(WINDOW.as_secs() * 1000),
                fingerprint: Fingerprint(1),
            },
            timeout: TIMEOUT,
            rate: None,
            breaker: BreakerPolicy::default(),
            retry: Retry { attempts: 5, delays: Some(Delays(vec![SECOND])), max_age: RETENTION },
            settle: SETTLE,
            lookup: lookup.then_some(LookupPolicy {
                settle_unwitnessed: UNWITNESSED,
                retention: RETENTION,
                on_absent: OnAbsent::Retry,
            }),
            reconcile: Delays(vec![SECOND]),
            gives_hints: false,
            calls_back: true,
            is_configured: true,
            check_backs: CheckBacks::default(),
        };
        let (tenant, id) = (Tenant::default(), "n-1".parse().unwrap());
        let record = Record {
            seq: Seq(1),
            key: Namespace::named("test").key(&tenant, &id),
            tenant,
            id,
            vendor: name("acme"),
            route: None,
            created_at: now,
            send_at: None,
            expires_at: None,
            priority: Priority::Normal,
            purpose: Purpose::default(),
            facts: Facts::default(),
        };
        let mut case = Self { record, policy, on_doubt: OnDoubt::Wait, now, history: Vec::new() };
        case.history = case.record.receive(&[], &case.policies(), now).entries;
        case
    }

    /// As if it had been submitted like this.
    fn but(mut self, change: impl FnOnce(&mut Record)) -> Self {
        self.record.facts = Facts::default();
        change(&mut self.record);
        self.history = self.record.receive(&[], &self.policies(), self.now).entries;
        self
    }

    fn prepared(self) -> Self {
        self.but(|record| record.facts.half = Some(Half::default()))
    }

    fn on_route(mut self, on_doubt: OnDoubt) -> Self {
        (self.record.route, self.on_doubt) = (Some(name("codes")), on_doubt);
        self
    }

    /// The backup is another account with the same capabilities.
    fn policies(&self) -> Policies {
        let mut backup = self.policy.clone();
        backup.terms.fingerprint.0 += 100;
        let vendors = [(name("acme"), self.policy.clone()), (name("backup"), backup)];
        let mut policies = Policies::new(vendors.into(), CheckBacks::default());
        let route = Route { vendors: vec![name("acme"), name("backup")], on_doubt: self.on_doubt };
        policies.routes.insert(name("codes"), route);
        policies
    }

    fn account(&self) -> Fingerprint {
        self.policies().of(&self.record.vendor).terms.fingerprint
    }

    fn turn(&self, lane: Lane) -> Evidence {
        Evidence::Turn(self.record.vendor.clone(), lane)
    }

    fn repeat_now(&self) -> Evidence {
        Evidence::RepeatNow(self.record.vendor.clone())
    }

    fn with_lookup() -> Self {
        Self::new(false, true)
    }

    fn with_key() -> Self {
        Self::new(true, false)
    }

    fn apply(&mut self, evidence: Evidence) -> Applied {
        let applied = self.record.apply(&evidence, &self.policies(), self.now);
        self.history.extend(applied.entries.iter().cloned());
        assert_eq!(audit(&self.record, &self.history), [], "after {evidence:?}");
        applied
    }

    fn wait(&mut self, duration: Duration) -> &mut Self {
        self.now = self.now + duration;
        self.apply(Evidence::TimePassed);
        self
    }

    /// Waits for the next call, or asks for a repeat, and starts it.
    fn start(&mut self) -> &mut Self {
        let applied =
            if self.record.state() == State::Unknown && self.next_step() != Some(Step::Resend) {
                self.apply(self.repeat_now())
            } else {
                self.now = self.now.max(self.record.facts.next.expect("a next step").at);
                self.apply(self.turn(Lane::Calls))
            };
        assert_eq!(applied.started, Some(Lane::Calls), "no call started: {:?}", applied.objection);
        self
    }

    fn end(&mut self, number: u32, report: impl Into<CallReport>) -> &mut Self {
        self.apply(Evidence::CallEnded { number, report: report.into() });
        self
    }

    fn call(&mut self, report: impl Into<CallReport>) -> &mut Self {
        let number = self.start().record.calls_made();
        self.end(number, report)
    }

    fn look_begun(&mut self, began: Time, listing: Listing, witness: Witness) -> Conclusion {
        let look = Look {
            is_complete: false,
            began,
            vendor: self.record.vendor.clone(),
            terms: self.account(),
            status: Some(200),
            listing,
            witness,
            retry_after: None,
        };
        let entries = self.apply(Evidence::Looked { look, by: Some(someone()) }).entries;
        let conclusion = entries.iter().find_map(|entry| match entry.event {
            Event::Looked { conclusion, .. } => Some(conclusion),
            _ => None,
        });
        conclusion.expect("a look that a person asked for is always in the history")
    }

    fn look(&mut self, listing: Listing, witness: Witness) -> Conclusion {
        self.look_begun(self.now, listing, witness)
    }

    /// Absent, by a lookup that shows a message sent just now.
    fn look_absent(&mut self) -> Conclusion {
        self.look(Ok(vec![]), Witness::Visible { first_call_began: self.now })
    }

    fn cancel(&mut self) -> Option<Objection> {
        self.apply(Evidence::Cancel { by: someone(), note: None }).objection
    }

    fn resolve(&mut self, finding: Finding) -> Option<Objection> {
        self.apply(Evidence::Resolve { finding, by: someone(), note: "checked".into() }).objection
    }

    fn decide(&mut self, decision: Decision) -> Option<Objection> {
        self.apply(Evidence::Decide { decision, by: someone() }).objection
    }

    fn acknowledge(&mut self) -> Option<Objection> {
        self.apply(Evidence::Acknowledge { period: SETTLE, by: someone(), note: "seen".into() })
            .objection
    }

    /// The next step, and how long until it is due.
    fn next(&self) -> Option<(Step, Duration)> {
        self.record.facts.next.map(|next| (next.step, next.at.since(self.now)))
    }

    fn reason(&self) -> Reason {
        self.record.reason()
    }

    fn next_step(&self) -> Option<Step> {
        self.record.facts.next.map(|next| next.step)
    }
}

fn name<T: std::str::FromStr<Err: std::fmt::Debug>>(text: &str) -> T {
    text.parse().unwrap()
}

fn someone() -> Actor {
    Actor("on-call".into())
}

fn sent_as(id: &str) -> CallReport {
    CallReport { message_id: Some(id.into()), ..Verdict::Sent.into() }
}

fn accepted(id: &str) -> Listed {
    Listed::Accepted { message_id: Some(id.into()), delivery: None }
}

fn rejected() -> Listed {
    Listed::Refused { code: "rejected".into() }
}
