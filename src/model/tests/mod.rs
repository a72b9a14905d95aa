mod doubt;
mod people;
mod random_evidence;
mod states;

use std::time::Duration;

use super::*;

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
    now: Time,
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
        let mut record = Record {
            seq: Seq(1),
            key: Namespace::named("test").key(&tenant, &id),
            tenant,
            id,
            vendor: "acme".parse().unwrap(),
            created_at: now,
            send_at: None,
            expires_at: None,
            priority: Priority::Normal,
            purpose: Purpose::default(),
            facts: Facts::default(),
        };
        record.receive(&policy, now);
        Self { record, policy, now }
    }

    fn with_lookup() -> Self {
        Self::new(false, true)
    }

    fn with_key() -> Self {
        Self::new(true, false)
    }

    fn apply(&mut self, evidence: Evidence) -> Applied {
        self.record.apply(&evidence, &self.policy, self.now)
    }

    fn wait(&mut self, duration: Duration) -> &mut Self {
        self.now = self.now + duration;
        self.apply(Evidence::TimePassed);
        self
    }

    /// Waits for the next call, or asks for a repeat, and starts it.
    fn start(&mut self) -> &mut Self {
        let applied = if self.record.state() == State::Unknown {
            self.apply(Evidence::RepeatNow)
        } else {
            self.now = self.now.max(self.record.facts.next.expect("a next step").at);
            self.apply(Evidence::Turn(Lane::Calls))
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
            began,
            terms: self.policy.terms.fingerprint,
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

    fn reason(&self) -> Reason {
        self.record.reason()
    }

    fn next_step(&self) -> Option<Step> {
        self.record.facts.next.map(|next| next.step)
    }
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
