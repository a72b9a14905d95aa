//! The limit on large calls in flight.

use std::time::Duration;

use super::case::*;
use crate::model::*;

const MIB: usize = 1 << 20;

fn how_many_fit(limiter: &UploadLimiter, size: usize) -> usize {
    let mut room = limiter.room();
    (0..1000).take_while(|_| room.take(size)).count()
}

/// Sends all that fits through an uplink of this speed, and returns how long that took.
fn round(limiter: &mut UploadLimiter, mib_a_second: u32) -> Duration {
    let count = how_many_fit(limiter, 2 * MIB);
    let took = SECOND * 2 * u32::try_from(count).unwrap() / mib_a_second;
    for upload in limiter.begin(&vec![2 * MIB; count]) {
        limiter.end(upload.unwrap(), Verdict::Sent, took);
    }
    took
}

#[test]
fn uploads_grow_to_fill_a_quarter_of_the_timeout_and_shrink_with_the_uplink() {
    let mut limiter = UploadLimiter::new(TIMEOUT);

    let times: Vec<_> = (0..10).map(|_| round(&mut limiter, 8)).collect();
    assert_eq!((times[0], times.iter().max()), (SECOND / 4, Some(&(TIMEOUT / 4))));

    round(&mut limiter, 4);
    assert_eq!(round(&mut limiter, 4), TIMEOUT / 4);
}

#[test]
fn one_upload_of_any_size_may_start_and_small_messages_always_may() {
    let mut limiter = UploadLimiter::new(TIMEOUT);
    assert_eq!(how_many_fit(&limiter, 5 * MIB), 1);

    limiter.begin(&[5 * MIB]);

    let fitting = [SMALL_MESSAGE, SMALL_MESSAGE + 1].map(|size| how_many_fit(&limiter, size));
    assert_eq!(fitting, [1000, 0]);
}

#[test]
fn a_large_message_that_must_wait_is_not_passed_by_less_large_ones() {
    let mut limiter = UploadLimiter::new(TIMEOUT);
    limiter.begin(&[MIB / 4]);
    let mut room = limiter.room();

    assert_eq!([MIB / 4, 5 * MIB, MIB / 4].map(|size| room.take(size)), [true, false, false]);
}

#[test]
fn a_quick_refusal_says_nothing_about_the_uplink() {
    let mut limiter = UploadLimiter::new(TIMEOUT);
    let upload = limiter.begin(&[2 * MIB])[0].unwrap();

    limiter.end(upload, THROTTLED, MILLI);

    assert_eq!([MIB, 5 * MIB].map(|size| how_many_fit(&limiter, size)), [1, 1]);
}

#[test]
fn only_messages_over_32_kib_count_as_uploads() {
    let mut limiter = UploadLimiter::new(TIMEOUT);

    let uploads = limiter.begin(&[32 * 1024, 32 * 1024 + 1]);

    assert_eq!([uploads[0].is_some(), uploads[1].is_some()], [false, true]);
    // Ten seconds at one megabit a second, less the one upload.
    assert!(limiter.room().take(1280 * 1024 - (32 * 1024 + 1)));
    assert!(!limiter.room().take(1280 * 1024 - 32 * 1024));
}

#[test]
fn a_timeout_lowers_the_limit_and_a_success_raises_it_by_no_more_than_its_size() {
    let mut limiter = UploadLimiter::new(TIMEOUT);
    let mut fitting_after = |verdict, took| {
        let upload = limiter.begin(&[4 * MIB])[0].unwrap();
        limiter.end(upload, verdict, took);
        how_many_fit(&limiter, MIB)
    };

    assert_eq!(fitting_after(Verdict::Sent, MILLI), 5);
    assert_eq!(fitting_after(TIMED_OUT, TIMEOUT), 1);
}
