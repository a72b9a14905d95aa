//! Drives the rules with random evidence from a vendor that keeps the design's assumptions and no
//! more, and judges them by what that vendor really did.

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::*;

#[derive(Clone, Copy, Debug)]
enum Move {
    Wait(u32),
    WaitForNextStep,
    /// If a call is due, it is made, and meets this fate.
    Call(Fate),
    RepeatNow(Fate),
    /// This vendor offers to take it, as if the other were shut.
    Divert(&'static str, Fate),
    /// The lookup is this many seconds behind, if the assumptions allow that.
    Look {
        lag: u32,
        broken: bool,
    },
    /// One of the reports on their way arrives; if `again`, it will arrive once more.
    Report {
        which: usize,
        again: bool,
    },
    /// The vendor reports on a message that it has, with this outcome.
    CallBack(Option<Delivery>),
    /// Another message gets a success reply.
    OtherTraffic,
    Cancel,
    ResolveTruthfully,
    Withdraw,
    SwitchAccount,
    Erase,
    /// The ledger goes back to the start, and the vendor keeps what it has.
    Restore,
}

#[derive(Clone, Copy, Debug)]
enum Fate {
    Accepted,
    /// It takes effect this many seconds after it began, and we hear nothing.
    ReplyLost(u32),
    /// As above, and the worker dies too.
    Crashed(u32),
    RequestLost,
    Status(u16),
}

fn fate() -> impl Strategy<Value = Fate> {
    let latest = u32::try_from((TIMEOUT + SETTLE).as_secs()).unwrap();
    let delay = || prop_oneof![Just(0), 0..=latest, Just(latest)];
    prop_oneof![
        1 => Just(Fate::Accepted),
        3 => delay().prop_map(Fate::ReplyLost),
        1 => delay().prop_map(Fate::Crashed),
        4 => Just(Fate::RequestLost),
        2 => prop::sample::select(vec![429, 401, 422, 503]).prop_map(Fate::Status),
    ]
}

fn a_move() -> impl Strategy<Value = Move> {
    let lag = prop_oneof![Just(0), 0..100_u32, 0..2000_u32];
    prop_oneof![
        8 => prop_oneof![0..5_u32, 0..80_u32, 0..700_u32].prop_map(Move::Wait),
        5 => Just(Move::WaitForNextStep),
        12 => fate().prop_map(Move::Call),
        3 => (prop::sample::select(vec!["acme", "backup"]), fate()).prop_map(|(to, fate)| Move::Divert(to, fate)),
        2 => fate().prop_map(Move::RepeatNow),
        8 => (lag, prop::bool::weighted(0.1)).prop_map(|(lag, broken)| Move::Look { lag, broken }),
        16 => (0..4_usize, prop::bool::weighted(0.1)).prop_map(|(which, again)| Move::Report { which, again }),
        1 => prop::sample::select(vec![None, Some(Delivery::Delivered), Some(Delivery::Undelivered)]).prop_map(Move::CallBack),
        4 => Just(Move::OtherTraffic),
        1 => prop::sample::select(vec![Move::Cancel, Move::ResolveTruthfully, Move::Withdraw, Move::SwitchAccount, Move::Erase]),
        1 => Just(Move::Restore),
    ]
}

struct World {
    case: Case,
    /// When each request takes effect, and in which account. Some are still to come.
    arrivals: Vec<(Time, Fingerprint)>,
    successes: Vec<(Time, Fingerprint)>,
    on_the_way: Vec<Evidence>,
    calls_when_cancelled: Option<u32>,
    backup: (Record, Vec<Entry>),
    has_switched: bool,
}

impl World {
    /// The arrivals that send a message: all but those that an earlier one's key covers.
    fn deliveries(&self) -> Vec<(Time, Fingerprint)> {
        let (mut arrivals, mut deliveries) =
            (self.arrivals.clone(), Vec::<(Time, Fingerprint)>::new());
        arrivals.sort_by_key(|(at, _)| *at);
        for (at, account) in arrivals {
            let window = self.case.policy.terms.key_window();
            let covers = |(first, other): &(Time, Fingerprint)| {
                *other == account && window.is_some_and(|window| at < *first + window)
            };
            if !deliveries.iter().any(covers) {
                deliveries.push((at, account));
            }
        }
        deliveries
    }

    fn play(&mut self, step: Move) {
        let (now, account) = (self.case.now, self.case.account());
        match step {
            Move::Wait(seconds) => self.case.now = now + SECOND * seconds,
            Move::WaitForNextStep => {
                self.case.now = self.case.record.facts.next.map_or(now, |next| next.at.max(now))
            }
            Move::Call(fate) => self.call(self.case.turn(Lane::Calls), fate),
            Move::RepeatNow(fate) => self.call(self.case.repeat_now(), fate),
            Move::Divert(to, fate) => self.call(Evidence::Turn(name(to), Lane::Calls), fate),
            Move::Look { lag, broken } if self.case.policy.lookup.is_some() => {
                self.look(SECOND * lag, broken)
            }
            Move::Report { which, again } if !self.on_the_way.is_empty() => {
                let evidence = self.on_the_way.remove(which % self.on_the_way.len());
                self.on_the_way.extend(again.then(|| evidence.clone()));
                self.case.apply(evidence);
            }
            Move::CallBack(delivery)
                if let Some((_, account)) = self.arrivals.iter().find(|(at, _)| *at <= now) =>
            {
                let (key, message_id, status) =
                    (Some(self.case.record.key), Some("m".into()), "any".into());
                self.on_the_way.push(Evidence::CalledBack(
                    name(if account.0 > 100 { "backup" } else { "acme" }),
                    Callback { key, message_id, status, delivery },
                ));
            }
            Move::Look { .. } | Move::Report { .. } | Move::CallBack(_) => {}
            Move::OtherTraffic => self.successes.push((now, account)),
            Move::Cancel => {
                if self.case.cancel().is_none() {
                    self.calls_when_cancelled.get_or_insert(self.case.record.calls_made());
                }
            }
            Move::ResolveTruthfully => {
                let seen = self.arrivals.iter().any(|(at, _)| *at <= now);
                self.case.resolve(if seen { Finding::Sent } else { Finding::Failed });
            }
            Move::Withdraw => {
                drop(self.case.apply(Evidence::Withdraw { by: someone(), note: "unsure".into() }))
            }
            Move::SwitchAccount => {
                self.case.policy.terms.fingerprint.0 ^= 3;
                self.has_switched = true;
            }
            Move::Erase => drop(self.case.apply(Evidence::Erase { by: someone() })),
            // A recovery can ask only the accounts that the config has.
            Move::Restore if self.has_switched => {}
            Move::Restore => {
                (self.case.record, self.case.history) = self.backup.clone();
                (self.on_the_way, self.calls_when_cancelled) = (Vec::new(), None);
                self.case.apply(Evidence::Forgotten(Gap {
                    since: self.case.record.created_at,
                    until: now,
                }));
            }
        }
    }

    fn call(&mut self, turn: Evidence, fate: Fate) {
        if self.case.apply(turn).started != Some(Lane::Calls) {
            return;
        }
        let (delay, report) = match fate {
            Fate::Accepted => (Some(0), Some(sent_as("m"))),
            Fate::ReplyLost(delay) => (Some(delay), Some(TIMED_OUT.into())),
            Fate::Crashed(delay) => (Some(delay), None),
            Fate::RequestLost => (None, Some(TIMED_OUT.into())),
            Fate::Status(status) => (None, Some(Verdict::of_status(status).into())),
        };
        let (number, account) = (self.case.record.calls_made(), self.case.account());
        self.arrivals.extend(delay.map(|delay| (self.case.now + SECOND * delay, account)));
        self.on_the_way.extend(report.map(|report| Evidence::CallEnded { number, report }));
    }

    fn look(&mut self, lag: Duration, broken: bool) {
        let (began, account) = (self.case.now, self.case.account());
        let after = self.case.record.witness_needed_after(&self.case.policy, began);
        let successes =
            || self.successes.iter().filter(|(_, other)| *other == account).map(|(at, _)| *at);
        let later = successes().find(|&at| after.is_some_and(|after| at > after));
        // Only a witness lets the lookup be further behind than `settle_unwitnessed` allows.
        let shown_until = began - if later.is_some() { lag } else { lag.min(UNWITNESSED - SETTLE) };
        let witness = match later.or(successes().next_back()) {
            _ if after.is_none() => Witness::NotAsked,
            None => Witness::NoneExists,
            Some(first_call_began) if first_call_began <= shown_until => {
                Witness::Visible { first_call_began }
            }
            Some(_) => Witness::Missing,
        };
        let shown = self
            .deliveries()
            .into_iter()
            .filter(|(at, other)| *at <= shown_until && *other == account);
        let listing = if broken {
            Err(LookupFault::ErrorStatus)
        } else {
            Ok(shown.map(|_| accepted("m")).collect())
        };
        let look = Look {
            is_complete: false,
            began,
            vendor: self.case.record.vendor.clone(),
            terms: account,
            status: None,
            listing,
            witness,
            retry_after: None,
        };
        self.on_the_way.push(Evidence::Looked { look, by: None });
    }

    fn judge(&self) -> Result<(), TestCaseError> {
        let (record, deliveries) = (&self.case.record, self.deliveries().len());
        prop_assert!(deliveries <= 1, "a duplicate");
        match record.state() {
            State::Sent => prop_assert_eq!(deliveries, 1, "a false SENT"),
            State::Pending | State::Failed | State::Skipped => {
                prop_assert_eq!(deliveries, 0, "a false {}", record.state())
            }
            _ => {}
        }
        let is_waiting = matches!(record.state(), State::Pending | State::Sending);
        prop_assert!(!is_waiting || record.facts.next.is_some(), "it waits with no next step");
        prop_assert_eq!(
            record.unknown_since().is_some(),
            record.state() == State::Unknown,
            "a doubt that cannot age"
        );
        prop_assert_eq!(record.facts.contradiction, None, "an honest vendor was contradicted");
        prop_assert!(
            self.calls_when_cancelled.is_none_or(|calls| calls == record.calls_made()),
            "a call after a cancel"
        );
        Ok(())
    }

    /// With no more faults, takes each step as it falls due.
    fn recover(&mut self) -> Result<(), TestCaseError> {
        for _ in 0..50 {
            while !self.on_the_way.is_empty() {
                self.play(Move::Report { which: 0, again: false });
            }
            self.play(Move::Wait(100));
            self.play(Move::OtherTraffic);
            self.play(Move::Call(Fate::Accepted));
            if self.case.apply(self.case.turn(Lane::Looks)).started.is_some() {
                self.look(Duration::ZERO, false);
            }
            self.judge()?;
        }
        Ok(())
    }
}

proptest! {
    #![proptest_config(Config { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_order_of_evidence_makes_a_duplicate_or_a_false_verdict(
        key: bool,
        lookup: bool,
        has_backup: bool,
        expires_in in prop::option::weighted(0.2, 0..2000_u32),
        moves in prop::collection::vec(a_move(), 0..70),
    ) {
        let mut case = Case::new(key, lookup);
        case.record.route = has_backup.then(|| name("codes"));
        case.record.expires_at = expires_in.map(|seconds| case.now + SECOND * seconds);
        let backup = (case.record.clone(), case.history.clone());
        let mut world = World { case, backup, has_switched: false, arrivals: vec![], successes: vec![], on_the_way: vec![], calls_when_cancelled: None };
        for &step in &moves {
            world.play(step);
            world.judge()?;
        }

        let facts = &world.case.record.facts;
        prop_assert_eq!(&serde_json::from_value::<Facts>(serde_json::json!(facts)).unwrap(), facts);

        world.recover()?;

        let (record, policies) = (&world.case.record, world.case.policies());
        let same_account = record.facts.calls.iter().all(|call| call.terms == policies.of(record.vendor_of(call)).terms.fingerprint);
        let may_stay_unknown = !(lookup && same_account);
        let settled = matches!(record.state(), State::Sent | State::Failed | State::Skipped);
        prop_assert!(settled || (may_stay_unknown && record.state() == State::Unknown), "left {}", record.reason());
    }
}
