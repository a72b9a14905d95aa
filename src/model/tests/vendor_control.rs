//! A vendor's breaker, pause, rate limit and throttling.

use std::time::Duration;

use super::case::*;
use crate::model::*;

fn with_open_breaker(policy: &Policy, now: Time) -> VendorControl {
    let mut control = VendorControl::default();
    control.record(HealthSignal::Failed { began: now, count: 7 }, policy, now);
    assert_eq!(control.permit(policy, now), Permit::Allow);
    control.record(HealthSignal::Failed { began: now, count: 1 }, policy, now);
    control
}

#[test]
fn an_open_breaker_lets_one_call_through_at_doubling_intervals_until_one_works() {
    let Case { policy, mut now, .. } = Case::with_key();
    let mut control = with_open_breaker(&policy, now);
    let mut waits = Vec::new();
    for _ in 0..8 {
        let opens = control.next_start_at(WorkKind::Calls).unwrap();
        waits.push(opens.since(now).as_secs());
        now = opens;
        assert_eq!(
            [now - MILLI, now].map(|at| control.allowance(WorkKind::Calls, &policy, at)),
            [0, 1]
        );
        control.start_calls(1, &policy, now);
        assert_eq!(control.allowance(WorkKind::Calls, &policy, now + TIMEOUT), 0);
        control.record(HealthSignal::Failed { began: now, count: 1 }, &policy, now);
    }
    assert_eq!(waits, [1, 2, 4, 8, 16, 32, 60, 60]);

    control.record(HealthSignal::Worked { began: now }, &policy, now);
    assert_eq!(control, VendorControl::default());
}

#[test]
fn a_slow_success_from_before_an_outage_does_not_close_the_breaker() {
    let Case { policy, now, .. } = Case::with_key();
    let mut control = with_open_breaker(&policy, now);
    control.record(HealthSignal::Worked { began: now - MILLI }, &policy, now);
    assert_eq!(control.permit(&policy, now), Permit::Deny);
}

#[test]
fn a_read_comes_before_each_probing_call_but_a_broken_lookup_cannot_keep_the_breaker_open() {
    let Case { policy, now, .. } = Case::with_lookup();
    let mut control = with_open_breaker(&policy, now);
    let later = now + SETTLE;
    let mut passed = control.clone();
    passed.record(HealthSignal::ReadProbe { passed: true }, &policy, now);
    assert_eq!(passed.permit(&policy, now), Permit::ProbeByCall);

    for _ in 0..3 {
        assert_eq!(control.permit(&policy, later), Permit::ProbeByRead);
        control.record(HealthSignal::ReadProbe { passed: false }, &policy, now);
    }
    assert_eq!(control.permit(&policy, later), Permit::ProbeByCall);
}

#[test]
fn a_429_delays_calls_and_lookups_for_at_most_a_minute_and_longer_each_time_until_a_call_works() {
    let Case { policy, mut now, .. } = Case::with_lookup();
    let mut control = VendorControl::default();
    let throttle = |control: &mut VendorControl, now: &mut Time, retry_after| {
        (0..5).for_each(|_| {
            control.record(HealthSignal::Throttled { began: *now, retry_after }, &policy, *now)
        });
        assert_eq!(
            [WorkKind::Calls, WorkKind::Lookups].map(|kind| control.allowance(kind, &policy, *now)),
            [0, 0]
        );
        let began = std::mem::replace(now, control.next_start_at(WorkKind::Calls).unwrap());
        now.since(began).as_millis()
    };
    let asked = [None, None, Some(RetryAfter::Delay(SECOND * 7)), Some(RetryAfter::Delay(WINDOW))];
    assert_eq!(asked.map(|wait| throttle(&mut control, &mut now, wait)), [250, 500, 7000, 60_000]);
    control.record(HealthSignal::Worked { began: now }, &policy, now);
    assert_eq!(throttle(&mut control, &mut now, None), 250);
}

#[test]
fn calls_and_lookups_share_a_rate_evenly_however_often_they_ask() {
    for (count, asks_every, with_lookups) in
        [(1, 7, true), (100, 1, true), (100, 30, false), (7000, 20, true)]
    {
        let Case { mut policy, now: start, .. } = Case::with_lookup();
        policy.rate = Some(Rate { count, per: SECOND });
        let mut control = VendorControl::default();
        let mut seconds = [0_usize; 20];
        let mut lookups = 0;
        for now in (0..20_000).step_by(asks_every).map(|at| start + MILLI * at) {
            let calls = control.allowance(WorkKind::Calls, &policy, now);
            control.start_calls(calls, &policy, now);
            let reserved =
                if with_lookups { control.allowance(WorkKind::Lookups, &policy, now) } else { 0 };
            control.reserve_lookups(reserved, &policy, now);
            seconds[now.since(start).as_secs() as usize] += calls + reserved;
            lookups += reserved;
        }
        let count = count as usize;
        assert!(
            seconds.iter().all(|sent| sent.abs_diff(count) <= count / 20 + 1),
            "{count}/s gave {seconds:?}"
        );
        assert!(
            !with_lookups || lookups.abs_diff(count * 10) <= count / 20 + 1,
            "{lookups} lookups at {count}/s"
        );
    }
}

#[test]
fn a_pause_denies_calls_until_a_resume_which_also_closes_the_breaker() {
    let Case { policy, now, .. } = Case::with_key();
    let mut control = with_open_breaker(&policy, now);
    control.paused = Some(Paused { since: now, by: operator(), note: None });
    assert_eq!(
        (control.permit(&policy, now + SETTLE), control.next_start_at(WorkKind::Calls)),
        (Permit::Deny, None)
    );

    control.resume();
    assert_eq!(control, VendorControl::default());
}

#[test]
fn a_throttle_of_over_five_seconds_denies_calls_so_that_notifications_fail_over() {
    let Case { policy, now, .. } = Case::with_key();
    let permit = |wait| {
        let mut control = VendorControl::default();
        control.record(
            HealthSignal::Throttled { began: now, retry_after: Some(RetryAfter::Delay(wait)) },
            &policy,
            now,
        );
        control.permit(&policy, now)
    };
    assert_eq!([SECOND * 5, SECOND * 5 + MILLI].map(permit), [Permit::Allow, Permit::Deny]);
}

#[test]
fn probes_take_the_least_urgent_notification_in_four_minutes_of_five() {
    let Case { policy, now, .. } = Case::with_key();
    let takes_least_urgent =
        |seconds| with_open_breaker(&policy, now).probe_takes_least_urgent(now + SECOND * seconds);
    assert_eq!(
        [4, 239, 240, 299, 300, 540].map(takes_least_urgent),
        [true, true, false, false, true, false]
    );
    assert!(!VendorControl::default().probe_takes_least_urgent(now));
}

#[test]
fn a_vendor_is_healthy_only_while_a_success_would_change_nothing() {
    let Case { policy, now, .. } = Case::with_key();
    let is_healthy_after = |signal| {
        let mut control = VendorControl::default();
        control.record(signal, &policy, now);
        control.is_healthy()
    };
    let failed = |count| HealthSignal::Failed { began: now, count };
    let signals = [
        failed(0),
        failed(1),
        failed(8),
        HealthSignal::Throttled { began: now, retry_after: None },
    ];
    assert_eq!(signals.map(is_healthy_after), [true, false, false, false]);
}

#[test]
fn only_a_failed_probe_delays_the_next_probe_and_a_restart_makes_it_due() {
    let Case { policy, now, .. } = Case::with_key();
    let mut control = with_open_breaker(&policy, now);
    control.start_calls(0, &policy, now);
    control.record(HealthSignal::Failed { began: now, count: 1 }, &policy, now);
    assert_eq!(control.next_start_at(WorkKind::Calls), Some(now + SECOND));

    control.correct_for_clock_step(Duration::ZERO, &policy, now);
    assert_eq!(control.next_start_at(WorkKind::Calls), Some(now));
}

#[test]
fn lookups_that_have_fallen_behind_catch_up_at_half_of_the_rate() {
    let Case { mut policy, now, .. } = Case::with_lookup();
    policy.rate = Some(Rate { count: 100, per: SECOND });
    let mut control = VendorControl::default();
    control.reserve_lookups(1, &policy, now);
    assert_eq!(control.allowance(WorkKind::Lookups, &policy, now + MILLI * 60), 3);
}

#[test]
fn nothing_is_stored_for_no_work_or_for_work_that_no_rate_limits() {
    let Case { mut policy, now, .. } = Case::with_lookup();
    let mut control = VendorControl::default();

    control.reserve_lookups(5, &policy, now);
    policy.rate = Some(Rate { count: 1, per: SECOND });
    control.reserve_lookups(0, &policy, now);
    control.start_calls(0, &policy, now);
    control.record(HealthSignal::Failed { began: now, count: 0 }, &policy, now);

    assert_eq!(control, VendorControl::default());
}
