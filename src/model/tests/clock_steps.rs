//! A step back of the ledger's clock lengthens no wait, and weakens no safety rule.

use std::time::Duration;

use super::case::*;
use crate::model::{repeat::RepeatError, *};

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn after_a_step_back_no_wait_is_longer_than_it_was_meant_to_be() {
    let asks_to_wait =
        CallReport { retry_after: Some(RetryAfter::Delay(SETTLE)), ..THROTTLED.into() };
    for measured in [true, false] {
        let next = |case: &mut Case| case.step_back(HOUR, measured).next().unwrap();

        assert_eq!(next(&mut Case::with_lookup()), (Step::Call, Duration::ZERO));
        assert_eq!(next(Case::with_lookup().call(THROTTLED)), (Step::Call, SECOND));
        assert_eq!(next(Case::with_lookup().call(asks_to_wait.clone())), (Step::Call, SETTLE));
        assert_eq!(next(Case::with_lookup().call(TIMED_OUT)), (Step::Lookup, SECOND));
        assert_eq!(next(Case::with_lookup().start()), (Step::LapseLease, TIMEOUT + SECOND * 3));
    }
}

#[test]
fn a_doubt_that_is_reopened_after_a_step_back_does_not_wait_for_the_clock_to_catch_up() {
    let mut case = Case::with_lookup();
    case.call(TIMED_OUT).resolve(ManualResolution::Sent);
    case.now = case.now - HOUR;

    case.apply(Input::WithdrawResolution { by: operator(), note: "wrong row".into() });

    assert_eq!(case.next(), Some((Step::Lookup, SECOND)));
    assert_eq!(case.wait(TIMEOUT + SETTLE + SECOND).lookup_absent(), LookupConclusion::Absent);
}

#[test]
fn a_step_back_does_not_keep_an_acknowledged_alert_silent_for_longer() {
    for measured in [true, false] {
        let mut case = Case::new(false, false);
        case.call(TIMED_OUT).wait(HOUR * 2).acknowledge();

        case.step_back(HOUR, measured).step_back(Duration::ZERO, false);

        assert_eq!(case.record.acknowledged_until(), Some(case.now + SETTLE));
    }
}

#[test]
fn a_step_back_does_not_shorten_settle() {
    let mut case = Case::with_lookup();
    case.call(TIMED_OUT).step_back(HOUR, true).wait(TIMEOUT + SETTLE - MILLI);

    assert_eq!(case.lookup_absent(), LookupConclusion::TooEarly);
    assert_eq!(case.wait(SECOND).lookup_absent(), LookupConclusion::Absent);
}

#[test]
fn a_lookup_from_before_a_step_back_clears_no_call() {
    let mut case = Case::with_lookup();
    let began = case.call(TIMED_OUT).now;
    case.step_back(HOUR, true);

    let canary = Canary::Visible { first_call_began: began };
    assert_eq!(case.lookup_begun(began, Ok(vec![]), canary), LookupConclusion::TooEarly);
}

#[test]
fn a_step_back_stretches_neither_a_keys_window_nor_a_lookups_retention() {
    let mut keyed = Case::with_key();
    keyed.call(TIMED_OUT).wait(WINDOW).step_back(WINDOW / 2, true);
    assert_eq!(keyed.record.may_repeat(&keyed.policy, keyed.now), Err(RepeatError::WindowClosed));

    let mut listed = Case::with_lookup();
    listed.call(TIMED_OUT).wait(RETENTION).step_back(HOUR, true);
    assert_eq!(listed.lookup_absent(), LookupConclusion::PastRetention);
}

#[test]
fn with_no_step_nothing_changes() {
    let mut case = Case::with_lookup();
    let before = case.call(THROTTLED).call(TIMED_OUT).wait(SETTLE).record.clone();

    assert_eq!(case.step_back(Duration::ZERO, false).record, before);
}

#[test]
fn a_vendor_control_from_the_future_allows_calls_within_its_own_waits() {
    let Case { mut policy, now, .. } = Case::with_key();
    policy.rate = Some(Rate { count: 1, per: SECOND });
    let mut control = VendorControl::default();
    let ahead = now + HOUR;
    control.start_calls(1, &policy, ahead);
    control.record(HealthSignal::Throttled { began: ahead, retry_after: None }, &policy, ahead);
    control.record(HealthSignal::Failed { began: ahead, count: 8 }, &policy, ahead);

    control.correct_for_clock_step(Duration::ZERO, &policy, now);

    assert!(control.next_start_at(WorkKind::Calls) <= Some(now + SECOND + MILLI));
    control.record(HealthSignal::Worked { began: now }, &policy, now);
    assert_eq!(control.permit(&policy, now), Permit::Allow);
}

#[test]
fn a_lookup_reserved_before_a_step_back_is_noticed_does_not_wait_for_the_clock() {
    let Case { mut policy, now, .. } = Case::with_lookup();
    policy.rate = Some(Rate { count: 1, per: SECOND });
    let ahead = now + HOUR;
    let mut controls = [(); 4].map(|()| VendorControl::default());
    controls[0].start_calls(1, &policy, ahead);
    controls[1].reserve_lookups(1, &policy, ahead);
    controls[2].record(HealthSignal::Throttled { began: ahead, retry_after: None }, &policy, ahead);
    controls[3].record(HealthSignal::LookupThrottled(None), &policy, ahead);

    for mut control in controls {
        assert!(control.reserve_lookups(1, &policy, now) <= now + SECOND * 2 + MILLI);
    }
}

#[test]
fn a_retry_after_is_kept_in_full_however_many_gateways_report_the_step() {
    let wait = SECOND * 40;
    let step = SECOND * 30;
    let retry_after = Some(RetryAfter::Delay(wait));
    let mut case = Case::with_lookup();
    let mut control = VendorControl::default();
    case.call(CallReport { retry_after, ..THROTTLED.into() });
    control.record(
        HealthSignal::Throttled { began: case.now, retry_after },
        &case.policy,
        case.now,
    );

    case.now = case.now - step;
    for _gateway in 0..3 {
        case.apply(Input::ClockSteppedBack(step));
        control.correct_for_clock_step(step, &case.policy, case.now);
    }

    assert_eq!(case.next(), Some((Step::Call, wait)));
    assert_eq!(control.throttled_until, Some(case.now + wait));
}

#[test]
fn a_breakers_probe_in_flight_is_given_up_only_if_the_clock_has_stepped_back() {
    let Case { policy, now, .. } = Case::with_key();
    let permit_after = |step, at| {
        let mut control = VendorControl::default();
        control.record(
            HealthSignal::Failed { began: now - SETTLE, count: 8 },
            &policy,
            now - SETTLE,
        );
        control.start_calls(1, &policy, now);
        control.correct_for_clock_step(step, &policy, at);
        control.permit(&policy, at)
    };

    assert_eq!(permit_after(Duration::ZERO, now), Permit::Deny);
    assert_eq!(permit_after(Duration::ZERO, now + SECOND), Permit::Deny);
    assert_eq!(permit_after(Duration::ZERO, now - HOUR), Permit::ProbeByCall);
    assert_eq!(permit_after(SECOND, now + SECOND), Permit::ProbeByCall);
}

#[test]
fn a_lookup_rate_holds_while_the_clock_runs_on_and_does_not_wait_out_a_step_back() {
    let Case { mut policy, now, .. } = Case::with_lookup();
    policy.lookup.as_mut().unwrap().rate = Some(Rate { count: 1, per: SECOND });
    let mut control = VendorControl::default();
    control.reserve_lookups(10, &policy, now);

    assert!(control.reserve_lookups(1, &policy, now) > now + SECOND * 9);
    assert!(control.reserve_lookups(1, &policy, now - HOUR) <= now - HOUR + SECOND + MILLI);
}

#[test]
fn a_step_back_lets_no_request_go_sooner_than_the_rate_allows() {
    let Case { mut policy, now, .. } = Case::with_lookup();
    policy.rate = Some(Rate { count: 1, per: SECOND });
    let mut control = VendorControl::default();
    control.reserve_lookups(1, &policy, now + HOUR);

    control.correct_for_clock_step(HOUR, &policy, now);

    assert!(control.next_start_at(WorkKind::Calls) >= Some(now + SECOND));
    assert!(control.next_start_at(WorkKind::Lookups) >= Some(now + SECOND * 2));
}

#[test]
fn a_lookup_is_trusted_if_its_start_is_within_the_clocks_tolerance() {
    let mut case = Case::with_lookup();
    let now = case.call(TIMED_OUT).wait(TIMEOUT + SETTLE + SECOND).now;

    let canary = Canary::Visible { first_call_began: now };
    let conclusion = case.lookup_begun(now + CLOCK_TOLERANCE, Ok(vec![]), canary);

    assert_eq!(conclusion, LookupConclusion::Absent);
}
