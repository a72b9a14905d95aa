use super::*;

const GAP: Duration = Duration::from_millis(10);

#[test]
fn a_pace_makes_up_for_80_ms_at_most_and_for_nothing_after_an_idle_second() {
    let (mut pace, now) = (Pace::default(), Case::with_key().now);
    pace.spend(3, GAP, now);
    assert_eq!(pace.free_at(), now + GAP * 3);

    let allowance = |millis| pace.allowance(GAP, now + MILLI * millis);
    assert_eq!([29, 30, 50, 1030, 1031].map(allowance), [0, 1, 3, 9, 1]);
}

#[test]
fn with_no_rate_or_no_request_a_pace_does_not_change() {
    let (mut pace, now) = (Pace::default(), Case::with_key().now);
    pace.spend(0, GAP, now);
    pace.spend(5, Duration::ZERO, now);
    assert_eq!((pace, pace.allowance(Duration::ZERO, now)), (Pace::default(), usize::MAX));
}

#[test]
fn a_bucket_gives_a_periods_worth_at_once_and_then_one_for_each_gap() {
    let (mut pace, now) = (Pace::default(), Case::with_key().now);
    let take =
        |millis| pace.take_from_bucket(Rate { count: 3, per: GAP * 3 }, now + MILLI * millis);
    let answers = [0, 0, 0, 0, 6, 10, 10].map(take);
    assert_eq!(answers, [Ok(()), Ok(()), Ok(()), Err(GAP), Err(MILLI * 4), Ok(()), Err(GAP)]);
}
