//! A refused group waits and is probed, while other notifications flow.

use std::time::Duration;

use super::case::*;
use crate::model::{group_hold::GroupHolds, *};

fn news() -> RefusalGroup {
    RefusalGroup { kind: GroupKind::Sender, name: "news@shop.example".into() }
}

fn refusal(call_began: Time, retry_after: Option<RetryAfter>) -> GroupSignal {
    GroupSignal::Refused { call_began, code: None, retry_after }
}

#[test]
fn a_refused_group_gets_one_probe_at_a_time_at_doubling_intervals() {
    let Case { policy, mut now, .. } = Case::with_key();
    let mut holds = GroupHolds::default();
    let mut waits = Vec::new();
    for _ in 0..8 {
        // Calls that were in flight together count once.
        for _ in 0..3 {
            holds.record(&news(), &refusal(now, None), &policy, now);
        }
        let until = holds.wait_until(&news(), Seq(1), &policy, now).unwrap();
        waits.push(until.since(now).as_secs());
        now = until;
        assert_eq!(holds.wait_until(&news(), Seq(1), &policy, now), None);
        holds.start_probe(&news(), &policy, now);
        assert_eq!(holds.wait_until(&news(), Seq(2), &policy, now), Some(now + SECOND));
    }
    assert_eq!(waits, [1, 2, 4, 8, 16, 32, 60, 60]);

    holds.record(&news(), &GroupSignal::ProbeUnclear, &policy, now);
    assert_eq!(holds.wait_until(&news(), Seq(2), &policy, now), None);
    assert!(!holds.is_empty());
    holds.record(&news(), &GroupSignal::ProbeAccepted, &policy, now);
    assert!(holds.is_empty());
}

#[test]
fn a_hold_honours_retry_after_and_is_forgotten_five_minutes_after_its_last_notification() {
    let Case { policy, now, .. } = Case::with_key();
    let mut holds = GroupHolds::default();
    holds.record(&news(), &refusal(now, Some(RetryAfter::Delay(WINDOW))), &policy, now);

    assert_eq!(holds.wait_until(&news(), Seq(1), &policy, now), Some(now + WINDOW));

    let forgotten = now + WINDOW + SECOND * 300;
    assert_eq!([forgotten - MILLI, forgotten].map(|at| holds.current(at).count()), [1, 0]);
    holds.forget_unused(forgotten);
    assert!(holds.is_empty());
}

#[test]
fn a_hold_from_before_a_step_back_of_the_clock_lengthens_no_wait() {
    let Case { policy, now, .. } = Case::with_key();
    let mut holds = GroupHolds::default();
    holds.record(&news(), &refusal(now, Some(RetryAfter::Delay(SECOND * 20))), &policy, now);

    let stepped = now - SECOND * 3600;

    assert_eq!(holds.wait_until(&news(), Seq(1), &policy, stepped), Some(stepped + SECOND * 20));
}

#[test]
fn a_hold_covers_only_its_own_group_and_leaves_the_breaker_closed() {
    let Case { policy, now, .. } = Case::with_key();
    let mut control = VendorControl::default();
    for number in 0..1000 {
        let group = RefusalGroup { name: format!("sender {number}"), ..news() };
        control.record(HealthSignal::Group(group, refusal(now, None)), &policy, now);
    }

    let matching = |own_kind, own_name: &str| {
        control.groups.matching(|kind| (kind == own_kind).then(|| own_name.into()), now).len()
    };
    assert_eq!(matching(GroupKind::Sender, "sender 1"), 1);
    assert_eq!(
        [matching(GroupKind::Stream, "sender 1"), matching(GroupKind::Sender, "other")],
        [0, 0]
    );
    assert_eq!(
        (control.permit(&policy, now), control.groups.current(now).count()),
        (Permit::Allow, 100)
    );
}

#[test]
fn a_notification_that_is_held_back_spends_nothing_and_its_history_says_so_once() {
    let mut case = Case::with_key();
    for _ in 0..3 {
        let until = case.now + SETTLE;
        case.apply(Input::GroupRefused { vendor: name("acme"), kind: GroupKind::Sender, until });
        assert_eq!(case.next(), Some((Step::Call, SETTLE)));
        case.wait(SETTLE);
    }

    assert_eq!((case.history.len(), case.record.known_calls()), (2, 0));
    assert_eq!(case.start().record.delivery_state.group_refusal, None);
}

#[test]
fn a_hold_lasts_five_minutes_past_the_return_of_each_notification_that_waits_for_it() {
    let Case { mut policy, now, .. } = Case::with_key();
    policy.retry.delays = Some(Delays(vec![WINDOW]));
    let is_kept_at = |holds: &GroupHolds, at| {
        let mut holds = holds.clone();
        holds.forget_unused(at);
        !holds.is_empty()
    };
    let mut holds = GroupHolds::default();
    let kept_for = WINDOW + SECOND * 300;

    holds.record(&news(), &refusal(now, None), &policy, now);
    assert_eq!(
        [MILLI, Duration::ZERO].map(|less| is_kept_at(&holds, now + kept_for - less)),
        [true, false]
    );

    holds.wait_until(&news(), Seq(1), &policy, now + MILLI);
    assert!(is_kept_at(&holds, now + kept_for));
}

#[test]
fn a_groups_probe_that_never_reports_is_replaced_when_its_lease_ends() {
    let Case { policy, now, .. } = Case::with_key();
    let mut holds = GroupHolds::default();
    holds.record(&news(), &refusal(now, None), &policy, now);
    holds.start_probe(&news(), &policy, now);

    let lease_end = now + TIMEOUT + SECOND * 3;
    let must_wait = [lease_end - MILLI, lease_end]
        .map(|at| holds.wait_until(&news(), Seq(1), &policy, at).is_some());
    assert_eq!(must_wait, [true, false]);
}

#[test]
fn once_a_step_back_is_noticed_each_group_is_probed_at_once_and_is_forgotten_on_time() {
    let Case { policy, now, .. } = Case::with_key();
    let mut holds = GroupHolds::default();
    holds.record(&news(), &refusal(now, None), &policy, now);
    let stepped = now - SECOND * 3600;

    holds.probe_now(stepped);

    assert_eq!(holds.wait_until(&news(), Seq(1), &policy, stepped), None);
    assert_eq!(holds.current(stepped + SECOND * 301).count(), 0);
}

#[test]
fn a_notification_that_fails_over_is_held_back_if_the_backup_refuses_its_group() {
    let mut case = Case::with_key().on_route(OnDoubt::Wait);
    let until = case.now + SETTLE;

    case.apply(Input::GroupRefused { vendor: name("backup"), kind: GroupKind::Sender, until });

    let held_at = case.events(|event| match event {
        HistoryEvent::HeldBack { vendor, .. } => Some(vendor.clone()),
        _ => None,
    });
    assert_eq!(held_at, [name("backup")]);
}

#[test]
fn a_refusal_just_after_a_step_back_of_the_clock_keeps_the_wait_at_its_true_length() {
    let Case { policy, now, .. } = Case::with_key();
    let wait_after_step = |step| {
        let mut holds = GroupHolds::default();
        let before = now + step;
        holds.record(&news(), &refusal(before, Some(RetryAfter::Delay(SETTLE))), &policy, before);
        holds.record(&news(), &refusal(before, None), &policy, now);
        assert_eq!(holds.current(now + SETTLE * 7).count(), 0);
        holds.wait_until(&news(), Seq(1), &policy, now).unwrap().since(now)
    };

    assert_eq!(wait_after_step(RETENTION), SETTLE);
    // So small a difference may be only another gateway's later write.
    assert_eq!(wait_after_step(CLOCK_TOLERANCE), SETTLE + CLOCK_TOLERANCE);
}
