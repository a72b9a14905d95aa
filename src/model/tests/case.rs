//! The fixture that these tests share: one notification, a policy and a clock.

use std::time::Duration;

use crate::model::*;

pub const MILLI: Duration = Duration::from_millis(1);
pub const SECOND: Duration = Duration::from_secs(1);
pub const TIMEOUT: Duration = Duration::from_secs(10);
pub const SETTLE: Duration = Duration::from_secs(60);
pub const SETTLE_WITHOUT_CANARY: Duration = Duration::from_secs(600);
pub const WINDOW: Duration = Duration::from_secs(1000);
pub const RETENTION: Duration = Duration::from_secs(86_400);

pub const TIMED_OUT: Verdict = Verdict::Doubt(Doubt::Timeout);
pub const THROTTLED: Verdict = Verdict::NoEffect(NoEffect::Throttled);
pub const REFUSED: Verdict = Verdict::NoEffect(NoEffect::Refused);

/// One notification, its vendor's policy, and a clock.
pub struct Case {
    pub record: Record,
    pub policy: Policy,
    /// The `on_doubt` of the notification's route, if it has one. That route is `acme`, then
    /// `backup`.
    pub on_doubt: OnDoubt,
    /// Whether that route is sensitive.
    pub is_sensitive: bool,
    pub now: Time,
    pub history: Vec<HistoryEntry>,
}

impl Case {
    /// A queued notification, at a vendor that may have an idempotency key and may have a lookup.
    pub fn new(key: bool, lookup: bool) -> Self {
        let now = Time::from_millis(1_800_000_000_000);
        let policy = Policy {
            identity: VendorIdentity {
                kind: "http".into(),
                origin: "https://vendor.example".into(),
                account: None,
                key_window_ms: key.then_some(WINDOW.as_secs() * 1000),
                fingerprint: IdentityFingerprint(1),
            },
            timeout: TIMEOUT,
            reply_timeout: Duration::ZERO,
            rate: None,
            breaker: BreakerPolicy::default(),
            retry: RetryPolicy {
                attempts: 5,
                delays: Some(Delays(vec![SECOND])),
                max_age: RETENTION,
            },
            settle: SETTLE,
            lookup: lookup.then_some(LookupPolicy {
                settle_without_canary: SETTLE_WITHOUT_CANARY,
                retention: RETENTION,
                on_absent: OnAbsent::Retry,
                rate: None,
            }),
            reconcile_delays: Delays(vec![SECOND]),
            lists_possible_matches: false,
            calls_back: true,
            is_configured: true,
            check_backs: CheckBackPolicies::default(),
        };
        let tenant = Tenant::default();
        let id = "n-1".parse().unwrap();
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
            ordering_key: OrderingKey::default(),
            delivery_state: DeliveryState::default(),
        };
        let mut case = Self {
            record,
            policy,
            on_doubt: OnDoubt::Wait,
            is_sensitive: false,
            now,
            history: Vec::new(),
        };
        case.history = case.record.receive(&[], &case.policies(), now).entries;
        case
    }

    /// Starts again, as if the notification had been submitted with this change.
    pub fn submitted_with(mut self, change: impl FnOnce(&mut Record)) -> Self {
        self.record.delivery_state = DeliveryState::default();
        change(&mut self.record);
        self.history = self.record.receive(&[], &self.policies(), self.now).entries;
        self
    }

    pub fn prepared(self) -> Self {
        self.submitted_with(|record| {
            record.delivery_state.prepared = Some(PreparedMessage::default())
        })
    }

    /// Starts again, as if the notification had been submitted with this message's recipients.
    pub fn addressed_as(self, message: &Message) -> Self {
        self.submitted_with(|record| {
            record.delivery_state.recipients = RecipientDelivery::list_for(message);
        })
    }

    pub fn on_route(mut self, on_doubt: OnDoubt) -> Self {
        self.record.route = Some(name("codes"));
        self.on_doubt = on_doubt;
        self
    }

    /// The backup is another account with the same capabilities.
    pub fn policies(&self) -> Policies {
        let mut backup = self.policy.clone();
        backup.identity.fingerprint.0 += 100;
        let vendors = [(name("acme"), self.policy.clone()), (name("backup"), backup)];
        let mut policies = Policies::new(vendors.into(), CheckBackPolicies::default());
        let route = Route {
            on_doubt: self.on_doubt,
            is_sensitive: self.is_sensitive,
            ..Route::through(vec![name("acme"), name("backup")])
        };
        policies.routes.insert(name("codes"), route);
        policies.suppress_on = vec![SuppressionReason::HardBounce, SuppressionReason::OptOut];
        policies
    }

    pub fn account(&self) -> IdentityFingerprint {
        self.policies().of(&self.record.vendor).identity.fingerprint
    }

    pub fn claim(&self, kind: WorkKind) -> Input {
        Input::Claim(self.record.vendor.clone(), kind)
    }

    pub fn repeat_now(&self) -> Input {
        Input::RepeatNow(self.record.vendor.clone())
    }

    pub fn with_lookup() -> Self {
        Self::new(false, true)
    }

    pub fn with_key() -> Self {
        Self::new(true, false)
    }

    /// Applies an input, and checks that the history still breaks no promise.
    pub fn apply(&mut self, input: Input) -> Applied {
        let applied = self.record.apply(&input, &self.policies(), self.now);
        self.history.extend(applied.entries.iter().cloned());
        assert_eq!(verify_history(&self.record, &self.history), [], "after {input:?}");
        applied
    }

    pub fn wait(&mut self, duration: Duration) -> &mut Self {
        self.now = self.now + duration;
        self.apply(Input::TimePassed);
        self
    }

    /// Steps the clock back. `measured` is false if no gateway was running to see it.
    pub fn step_back(&mut self, by: Duration, measured: bool) -> &mut Self {
        self.now = self.now - by;
        self.apply(Input::ClockSteppedBack(if measured { by } else { Duration::ZERO }));
        self
    }

    /// Starts the next call: a repeat if the notification is UNKNOWN and no resend is planned, and
    /// otherwise the planned call, once it is due.
    pub fn start(&mut self) -> &mut Self {
        let applied =
            if self.record.state() == State::Unknown && self.next_step() != Some(Step::Resend) {
                self.apply(self.repeat_now())
            } else {
                self.now = self.now.max(self.record.delivery_state.next.expect("a next step").at);
                self.apply(self.claim(WorkKind::Calls))
            };
        assert_eq!(applied.started, Some(WorkKind::Calls), "no call started: {:?}", applied.error);
        self
    }

    pub fn end(&mut self, number: u32, report: impl Into<CallReport>) -> &mut Self {
        self.apply(Input::CallEnded { number, report: report.into() });
        self
    }

    /// Starts the next call, and ends it with this report.
    pub fn call(&mut self, report: impl Into<CallReport>) -> &mut Self {
        let number = self.start().record.last_call_number();
        self.end(number, report)
    }

    pub fn lookup_begun(
        &mut self,
        began: Time,
        result: LookupResult,
        canary: Canary,
    ) -> LookupConclusion {
        let lookup = Lookup {
            rules_out_duplicates: false,
            began,
            vendor: self.record.vendor.clone(),
            fingerprint: self.account(),
            status: Some(200),
            result,
            canary,
            retry_after: None,
        };
        let entries = self.apply(Input::LookedUp { lookup, by: Some(operator()) }).entries;
        let conclusion = entries.iter().find_map(|entry| match entry.event {
            HistoryEvent::LookedUp { conclusion, .. } => Some(conclusion),
            _ => None,
        });
        conclusion.expect("a lookup that an operator asked for is always in the history")
    }

    pub fn lookup(&mut self, result: LookupResult, canary: Canary) -> LookupConclusion {
        self.lookup_begun(self.now, result, canary)
    }

    /// A lookup that finds nothing, and shows a canary that was sent just now.
    pub fn lookup_absent(&mut self) -> LookupConclusion {
        self.lookup(Ok(vec![]), Canary::Visible { first_call_began: self.now })
    }

    pub fn call_back(
        &mut self,
        vendor: &str,
        message_id: Option<&str>,
        delivery: DeliveryReport,
    ) -> Applied {
        let callback = Callback::new(None, message_id.map(Into::into), "status".into(), delivery);
        self.apply(Input::CalledBack(name(vendor), callback))
    }

    pub fn list_in_statement(&mut self, vendor: &str, record: VendorRecord) -> Applied {
        self.apply(Input::StatementListed {
            vendor: name(vendor),
            records: vec![record],
            by: operator(),
        })
    }

    pub fn cancel(&mut self) -> Option<TransitionError> {
        self.apply(Input::Cancel { by: operator(), note: None }).error
    }

    pub fn resolve(&mut self, resolution: ManualResolution) -> Option<TransitionError> {
        self.apply(Input::Resolve { resolution, by: operator(), note: "checked".into() }).error
    }

    pub fn decide(&mut self, decision: Decision) -> Option<TransitionError> {
        self.apply(Input::Decide { decision, by: operator() }).error
    }

    pub fn acknowledge(&mut self) -> Option<TransitionError> {
        self.apply(Input::Acknowledge { period: SETTLE, by: operator(), note: "seen".into() }).error
    }

    /// The next step, and how long until it is due.
    pub fn next(&self) -> Option<(Step, Duration)> {
        self.record.delivery_state.next.map(|next| (next.step, next.at.since(self.now)))
    }

    /// The events in the history that `pick` gives a value for.
    pub fn events<T>(&self, pick: impl Fn(&HistoryEvent) -> Option<T>) -> Vec<T> {
        self.history.iter().filter_map(|entry| pick(&entry.event)).collect()
    }

    pub fn reason(&self) -> Reason {
        self.record.reason()
    }

    pub fn next_step(&self) -> Option<Step> {
        self.record.delivery_state.next.map(|next| next.step)
    }
}

pub fn name<T: std::str::FromStr<Err: std::fmt::Debug>>(text: &str) -> T {
    text.parse().unwrap()
}

pub fn message(json: serde_json::Value) -> Message {
    serde_json::from_value(json).unwrap()
}

pub fn operator() -> Actor {
    Actor("on-call".into())
}

pub fn sent_as(id: &str) -> CallReport {
    CallReport { message_id: Some(id.into()), ..Verdict::Sent.into() }
}

pub fn accepted(id: &str) -> VendorRecord {
    VendorRecord::Accepted { message_id: Some(id.into()), delivery: DeliveryReport::PENDING }
}

pub fn rejected() -> VendorRecord {
    VendorRecord::Refused { code: "rejected".into() }
}
