//! The rate limiter, as an even schedule and as a token bucket.

use std::time::Duration;

use super::case::*;
use crate::model::*;

const INTERVAL: Duration = Duration::from_millis(10);

#[test]
fn a_limiter_catches_up_by_80_ms_at_most_and_not_at_all_after_an_idle_second() {
    let mut limiter = RateLimiter::default();
    let now = Case::with_key().now;
    limiter.spend(3, INTERVAL, now);
    assert_eq!(limiter.free_at(), now + INTERVAL * 3);

    let allowance = |millis| limiter.allowance(INTERVAL, now + MILLI * millis);
    assert_eq!([29, 30, 50, 1030, 1031].map(allowance), [0, 1, 3, 9, 1]);
}

#[test]
fn with_no_rate_or_no_request_a_limiter_does_not_change() {
    let mut limiter = RateLimiter::default();
    let now = Case::with_key().now;
    limiter.spend(0, INTERVAL, now);
    limiter.spend(5, Duration::ZERO, now);
    assert_eq!(
        (limiter, limiter.allowance(Duration::ZERO, now)),
        (RateLimiter::default(), usize::MAX)
    );
}

#[test]
fn a_bucket_gives_a_periods_worth_at_once_and_then_one_for_each_interval() {
    let mut limiter = RateLimiter::default();
    let now = Case::with_key().now;
    let take = |millis| {
        limiter.take_from_bucket(Rate { count: 3, per: INTERVAL * 3 }, now + MILLI * millis)
    };
    let answers = [0, 0, 0, 0, 6, 10, 10].map(take);
    assert_eq!(
        answers,
        [Ok(()), Ok(()), Ok(()), Err(INTERVAL), Err(MILLI * 4), Ok(()), Err(INTERVAL)]
    );
}

#[test]
fn bringing_a_limiter_forward_frees_it_in_that_millisecond_and_no_sooner() {
    let mut limiter = RateLimiter::default();
    let now = Case::with_key().now;
    limiter.delay_until(now + WINDOW);

    limiter.bring_forward(now);

    assert_eq!([now - MILLI, now + MILLI].map(|at| limiter.allowance(INTERVAL, at)), [0, 1]);
    assert!(limiter.free_at() >= now);
}

#[test]
fn a_bucket_does_not_wait_out_a_step_back_of_the_clock() {
    let rate = Rate { count: 1, per: INTERVAL };
    let now = Case::with_key().now;
    let taken = [CLOCK_TOLERANCE, CLOCK_TOLERANCE + MILLI, WINDOW].map(|step| {
        let mut limiter = RateLimiter::default();
        limiter.take_from_bucket(rate, now).unwrap();
        limiter.take_from_bucket(rate, now - step).is_ok()
    });

    assert_eq!(taken, [false, true, true]);
}
