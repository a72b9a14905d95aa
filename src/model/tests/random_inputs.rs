//! A property test. It drives the rules with random inputs from a model vendor, and judges the
//! result by what that vendor really did. The vendor keeps didsend's documented assumptions, and no
//! more.

use std::time::Duration;

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::case::*;
use crate::model::*;

#[derive(Clone, Copy, Debug)]
enum Move {
    Wait(u32),
    WaitForNextStep,
    /// If a call is due, it is made, and meets this fate.
    Call(Fate),
    RepeatNow(Fate),
    /// This vendor claims the call, as it would if the other vendor were unavailable.
    Divert(&'static str, Fate),
    /// The lookup is this many seconds behind, if the assumptions allow that.
    Lookup {
        lag: u32,
        broken: bool,
    },
    /// One of the reports on their way arrives; if `again`, it will arrive once more.
    Report {
        which: usize,
        again: bool,
    },
    /// The vendor reports on a message that it has, with this outcome.
    CallBack(DeliveryReport),
    /// Another message gets a success reply.
    OtherTraffic,
    Cancel,
    ResolveTruthfully,
    Withdraw,
    SwitchAccount,
    Erase,
    /// Retention runs, with a period of zero.
    Sweep,
    /// The ledger goes back to the start, and the vendor keeps what it has.
    Restore,
}

#[derive(Clone, Copy, Debug)]
enum Fate {
    Accepted,
    /// The request takes effect this many seconds after it began, and no reply comes.
    ReplyLost(u32),
    /// Like `ReplyLost`, but the worker dies too, and so reports nothing.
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

fn any_move() -> impl Strategy<Value = Move> {
    let lag = prop_oneof![Just(0), 0..100_u32, 0..2000_u32];
    prop_oneof![
        8 => prop_oneof![0..5_u32, 0..80_u32, 0..700_u32].prop_map(Move::Wait),
        5 => Just(Move::WaitForNextStep),
        12 => fate().prop_map(Move::Call),
        3 => (prop::sample::select(vec!["acme", "backup"]), fate()).prop_map(|(to, fate)| Move::Divert(to, fate)),
        2 => fate().prop_map(Move::RepeatNow),
        8 => (lag, prop::bool::weighted(0.1)).prop_map(|(lag, broken)| Move::Lookup { lag, broken }),
        16 => (0..4_usize, prop::bool::weighted(0.1)).prop_map(|(which, again)| Move::Report { which, again }),
        1 => prop::sample::select(vec![DeliveryReport::PENDING, DeliveryReport::DELIVERED, DeliveryReport::HARD_BOUNCE]).prop_map(Move::CallBack),
        4 => Just(Move::OtherTraffic),
        1 => prop::sample::select(vec![Move::Cancel, Move::ResolveTruthfully, Move::Withdraw, Move::SwitchAccount, Move::Erase, Move::Sweep]),
        1 => Just(Move::Restore),
    ]
}

struct World {
    case: Case,
    /// When each request takes effect, and in which account. Some are still to come.
    arrivals: Vec<(Time, IdentityFingerprint)>,
    successes: Vec<(Time, IdentityFingerprint)>,
    on_the_way: Vec<Input>,
    calls_when_cancelled: Option<u32>,
    backup: (Record, Vec<HistoryEntry>),
    has_switched: bool,
}

impl World {
    /// The arrivals that send a message. The others are covered by an earlier arrival's key.
    fn deliveries(&self) -> Vec<(Time, IdentityFingerprint)> {
        let mut arrivals = self.arrivals.clone();
        let mut deliveries = Vec::<(Time, IdentityFingerprint)>::new();
        arrivals.sort_by_key(|(at, _)| *at);
        for (at, account) in arrivals {
            let window = self.case.policy.identity.key_window();
            let covers = |(first, other): &(Time, IdentityFingerprint)| {
                *other == account && window.is_some_and(|window| at < *first + window)
            };
            if !deliveries.iter().any(covers) {
                deliveries.push((at, account));
            }
        }
        deliveries
    }

    fn play(&mut self, step: Move) {
        let now = self.case.now;
        let account = self.case.account();
        match step {
            Move::Wait(seconds) => self.case.now = now + SECOND * seconds,
            Move::WaitForNextStep => {
                self.case.now =
                    self.case.record.delivery_state.next.map_or(now, |next| next.at.max(now))
            }
            Move::Call(fate) => self.call(self.case.claim(WorkKind::Calls), fate),
            Move::RepeatNow(fate) => self.call(self.case.repeat_now(), fate),
            Move::Divert(to, fate) => self.call(Input::Claim(name(to), WorkKind::Calls), fate),
            Move::Lookup { lag, broken } if self.case.policy.lookup.is_some() => {
                self.lookup(SECOND * lag, broken)
            }
            Move::Report { which, again } if !self.on_the_way.is_empty() => {
                let input = self.on_the_way.remove(which % self.on_the_way.len());
                self.on_the_way.extend(again.then(|| input.clone()));
                self.case.apply(input);
            }
            Move::CallBack(delivery)
                if let Some((_, account)) = self.arrivals.iter().find(|(at, _)| *at <= now) =>
            {
                let key = Some(self.case.record.key);
                let message_id = Some("m".into());
                let status = "any".into();
                self.on_the_way.push(Input::CalledBack(
                    name(if account.0 > 100 { "backup" } else { "acme" }),
                    Callback::new(key, message_id, status, delivery),
                ));
            }
            Move::Lookup { .. } | Move::Report { .. } | Move::CallBack(_) => {}
            Move::OtherTraffic => self.successes.push((now, account)),
            Move::Cancel => {
                if self.case.cancel().is_none() {
                    self.calls_when_cancelled.get_or_insert(self.case.record.last_call_number());
                }
            }
            Move::ResolveTruthfully => {
                let seen = self.arrivals.iter().any(|(at, _)| *at <= now);
                self.case.resolve(if seen {
                    ManualResolution::Sent
                } else {
                    ManualResolution::Failed
                });
            }
            Move::Withdraw => drop(
                self.case
                    .apply(Input::WithdrawResolution { by: operator(), note: "unsure".into() }),
            ),
            Move::SwitchAccount => {
                self.case.policy.identity.fingerprint.0 ^= 3;
                self.has_switched = true;
            }
            Move::Erase => drop(self.case.apply(Input::Erase { by: operator() })),
            Move::Sweep => drop(self.case.apply(Input::RetentionCutoff(now))),
            // A recovery can ask only the accounts that the config has.
            Move::Restore if self.has_switched => {}
            Move::Restore => {
                (self.case.record, self.case.history) = self.backup.clone();
                self.on_the_way = Vec::new();
                self.calls_when_cancelled = None;
                self.case.apply(Input::LedgerRestored(DataLossWindow {
                    since: self.case.record.created_at,
                    until: now,
                }));
            }
        }
    }

    fn call(&mut self, claim: Input, fate: Fate) {
        if self.case.apply(claim).started != Some(WorkKind::Calls) {
            return;
        }
        assert!(self.case.record.has_content(), "a call with nothing to send");
        let (delay, report) = match fate {
            Fate::Accepted => (Some(0), Some(sent_as("m"))),
            Fate::ReplyLost(delay) => (Some(delay), Some(TIMED_OUT.into())),
            Fate::Crashed(delay) => (Some(delay), None),
            Fate::RequestLost => (None, Some(TIMED_OUT.into())),
            Fate::Status(status) => (None, Some(Verdict::of_status(status).into())),
        };
        let number = self.case.record.last_call_number();
        let account = self.case.account();
        self.arrivals.extend(delay.map(|delay| (self.case.now + SECOND * delay, account)));
        self.on_the_way.extend(report.map(|report| Input::CallEnded { number, report }));
    }

    fn lookup(&mut self, lag: Duration, broken: bool) {
        let began = self.case.now;
        let account = self.case.account();
        let after = self.case.record.canary_needed_after(&self.case.policy, began);
        let successes =
            || self.successes.iter().filter(|(_, other)| *other == account).map(|(at, _)| *at);
        let later = successes().find(|&at| after.is_some_and(|after| at > after));
        // Only a canary lets the lookup be further behind than `settle_without_canary` allows.
        let shown_until =
            began - if later.is_some() { lag } else { lag.min(SETTLE_WITHOUT_CANARY - SETTLE) };
        let canary = match later.or(successes().next_back()) {
            _ if after.is_none() => Canary::NotAsked,
            None => Canary::NoneExists,
            Some(first_call_began) if first_call_began <= shown_until => {
                Canary::Visible { first_call_began }
            }
            Some(_) => Canary::Missing,
        };
        let shown = self
            .deliveries()
            .into_iter()
            .filter(|(at, other)| *at <= shown_until && *other == account);
        let result = if broken {
            Err(LookupFault::ErrorStatus)
        } else {
            Ok(shown.map(|_| accepted("m")).collect())
        };
        let lookup = Lookup {
            rules_out_duplicates: false,
            began,
            vendor: self.case.record.vendor.clone(),
            fingerprint: account,
            status: None,
            result,
            canary,
            retry_after: None,
        };
        self.on_the_way.push(Input::LookedUp { lookup, by: None });
    }

    fn judge(&self) -> Result<(), TestCaseError> {
        let record = &self.case.record;
        let deliveries = self.deliveries().len();
        prop_assert!(deliveries <= 1, "a duplicate");
        match record.state() {
            State::Sent => prop_assert_eq!(deliveries, 1, "a false SENT"),
            State::Pending | State::Failed | State::Skipped => {
                prop_assert_eq!(deliveries, 0, "a false {}", record.state())
            }
            _ => {}
        }
        let is_done = record.outcome_at().is_some()
            || (record.delivery_state.stop_mark.is_some() && record.call_in_flight().is_none());
        let must_forget =
            record.delivery_state.is_sensitive || record.delivery_state.erasure.is_some();
        prop_assert!(
            !(must_forget && is_done && record.has_content()),
            "content that no call needs"
        );
        let is_waiting = matches!(record.state(), State::Pending | State::Sending);
        prop_assert!(
            !is_waiting || record.delivery_state.next.is_some(),
            "it waits with no next step"
        );
        prop_assert_eq!(
            record.unknown_since().is_some(),
            record.state() == State::Unknown,
            "a doubt that cannot age"
        );
        prop_assert_eq!(
            record.delivery_state.contradiction,
            None,
            "an honest vendor was contradicted"
        );
        prop_assert!(
            self.calls_when_cancelled.is_none_or(|calls| calls == record.last_call_number()),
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
            if self.case.apply(self.case.claim(WorkKind::Lookups)).started.is_some() {
                self.lookup(Duration::ZERO, false);
            }
            self.judge()?;
        }
        Ok(())
    }
}

proptest! {
    #![proptest_config(Config { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_order_of_inputs_makes_a_duplicate_or_a_false_state(
        key: bool,
        lookup: bool,
        has_backup: bool,
        is_sensitive in prop::bool::weighted(0.3),
        expires_in in prop::option::weighted(0.2, 0..2000_u32),
        moves in prop::collection::vec(any_move(), 0..70),
    ) {
        let mut case = Case::new(key, lookup);
        case.record.route = has_backup.then(|| name("codes"));
        case.record.delivery_state.is_sensitive = is_sensitive;
        case.record.expires_at = expires_in.map(|seconds| case.now + SECOND * seconds);
        let backup = (case.record.clone(), case.history.clone());
        let mut world = World { case, backup, has_switched: false, arrivals: vec![], successes: vec![], on_the_way: vec![], calls_when_cancelled: None };
        for &step in &moves {
            world.play(step);
            world.judge()?;
        }

        let delivery_state = &world.case.record.delivery_state;
        prop_assert_eq!(&serde_json::from_value::<DeliveryState>(serde_json::json!(delivery_state)).unwrap(), delivery_state);

        world.recover()?;

        let record = &world.case.record;
        let policies = world.case.policies();
        let same_account = record.delivery_state.calls.iter().all(|call| call.fingerprint == policies.of(record.vendor_of(call)).identity.fingerprint);
        let may_stay_unknown = !(lookup && same_account) || record.is_erased();
        let has_outcome = matches!(record.state(), State::Sent | State::Failed | State::Skipped);
        prop_assert!(has_outcome || (may_stay_unknown && record.state() == State::Unknown), "left {}", record.reason());
    }
}
