use super::*;

fn opened(policy: &Policy, now: Time) -> Gate {
    let mut gate = Gate::default();
    gate.hear(Sign::Failed { began: now, count: 7 }, policy, now);
    assert_eq!(gate.passage(policy, now), Passage::Open);
    gate.hear(Sign::Failed { began: now, count: 1 }, policy, now);
    gate
}

#[test]
fn an_open_breaker_lets_one_call_through_at_doubling_intervals_until_one_works() {
    let Case { policy, mut now, .. } = Case::with_key();
    let (mut gate, mut waits) = (opened(&policy, now), Vec::new());
    for _ in 0..8 {
        let opens = gate.opens_at(Lane::Calls).unwrap();
        waits.push(opens.since(now).as_secs());
        now = opens;
        assert_eq!([now - MILLI, now].map(|at| gate.allowance(Lane::Calls, &policy, at)), [0, 1]);
        gate.start_calls(1, &policy, now);
        assert_eq!(gate.allowance(Lane::Calls, &policy, now + TIMEOUT), 0);
        gate.hear(Sign::Failed { began: now, count: 1 }, &policy, now);
    }
    assert_eq!(waits, [1, 2, 4, 8, 16, 32, 60, 60]);

    gate.hear(Sign::Worked { began: now }, &policy, now);
    assert_eq!(gate, Gate::default());
}

#[test]
fn a_slow_success_from_before_an_outage_does_not_close_the_breaker() {
    let Case { policy, now, .. } = Case::with_key();
    let mut gate = opened(&policy, now);
    gate.hear(Sign::Worked { began: now - MILLI }, &policy, now);
    assert_eq!(gate.passage(&policy, now), Passage::Shut);
}

#[test]
fn a_read_comes_before_each_trial_but_a_broken_lookup_cannot_keep_the_breaker_open() {
    let Case { policy, now, .. } = Case::with_lookup();
    let (mut gate, later) = (opened(&policy, now), now + SETTLE);
    let mut passed = gate.clone();
    passed.hear(Sign::Read { passed: true }, &policy, now);
    assert_eq!(passed.passage(&policy, now), Passage::Trial);

    for _ in 0..3 {
        assert_eq!(gate.passage(&policy, later), Passage::Read);
        gate.hear(Sign::Read { passed: false }, &policy, now);
    }
    assert_eq!(gate.passage(&policy, later), Passage::Trial);
}

#[test]
fn a_429_holds_sends_and_lookups_for_at_most_a_minute_and_longer_each_time_until_a_call_works() {
    let Case { policy, mut now, .. } = Case::with_lookup();
    let mut gate = Gate::default();
    let hold = |gate: &mut Gate, now: &mut Time, retry_after| {
        (0..5).for_each(|_| gate.hear(Sign::Throttled { began: *now, retry_after }, &policy, *now));
        assert_eq!(
            [Lane::Calls, Lane::Looks].map(|lane| gate.allowance(lane, &policy, *now)),
            [0, 0]
        );
        let began = std::mem::replace(now, gate.opens_at(Lane::Calls).unwrap());
        now.since(began).as_millis()
    };
    let asked = [None, None, Some(RetryAfter::Delay(SECOND * 7)), Some(RetryAfter::Delay(WINDOW))];
    assert_eq!(asked.map(|wait| hold(&mut gate, &mut now, wait)), [250, 500, 7000, 60_000]);
    gate.hear(Sign::Worked { began: now }, &policy, now);
    assert_eq!(hold(&mut gate, &mut now, None), 250);
}

#[test]
fn sends_and_lookups_share_a_rate_evenly_however_often_they_ask() {
    for (count, asks_every, looks_too) in
        [(1, 7, true), (100, 1, true), (100, 30, false), (7000, 20, true)]
    {
        let Case { mut policy, now: start, .. } = Case::with_lookup();
        policy.rate = Some(Rate { count, per: SECOND });
        let (mut gate, mut seconds, mut looks) = (Gate::default(), [0_usize; 20], 0);
        for now in (0..20_000).step_by(asks_every).map(|at| start + MILLI * at) {
            let calls = gate.allowance(Lane::Calls, &policy, now);
            gate.start_calls(calls, &policy, now);
            let booked = if looks_too { gate.allowance(Lane::Looks, &policy, now) } else { 0 };
            gate.book_lookups(booked, &policy, now);
            seconds[now.since(start).as_secs() as usize] += calls + booked;
            looks += booked;
        }
        let count = count as usize;
        assert!(
            seconds.iter().all(|it| it.abs_diff(count) <= count / 20 + 1),
            "{count}/s gave {seconds:?}"
        );
        assert!(
            !looks_too || looks.abs_diff(count * 10) <= count / 20 + 1,
            "{looks} lookups at {count}/s"
        );
    }
}

#[test]
fn a_pause_shuts_the_gate_until_a_resume_which_also_closes_the_breaker() {
    let Case { policy, now, .. } = Case::with_key();
    let mut gate = opened(&policy, now);
    gate.paused = Some(Paused { since: now, by: someone(), note: None });
    assert_eq!(
        (gate.passage(&policy, now + SETTLE), gate.opens_at(Lane::Calls)),
        (Passage::Shut, None)
    );

    gate.resume();
    assert_eq!(gate, Gate::default());
}

#[test]
fn a_hold_of_over_five_seconds_shuts_the_gate_so_that_rows_fail_over() {
    let Case { policy, now, .. } = Case::with_key();
    let passage = |wait| {
        let mut gate = Gate::default();
        gate.hear(
            Sign::Throttled { began: now, retry_after: Some(RetryAfter::Delay(wait)) },
            &policy,
            now,
        );
        gate.passage(&policy, now)
    };
    assert_eq!([SECOND * 5, SECOND * 5 + MILLI].map(passage), [Passage::Open, Passage::Shut]);
}

#[test]
fn trials_spare_urgent_rows_in_four_minutes_of_five() {
    let Case { policy, now, .. } = Case::with_key();
    let spares = |seconds| opened(&policy, now).spares_urgent_rows(now + SECOND * seconds);
    assert_eq!([4, 239, 240, 299, 300, 540].map(spares), [true, true, false, false, true, false]);
    assert!(!Gate::default().spares_urgent_rows(now));
}

#[test]
fn a_gate_is_calm_only_while_a_success_would_change_nothing() {
    let Case { policy, now, .. } = Case::with_key();
    let is_calm_after = |sign| {
        let mut gate = Gate::default();
        gate.hear(sign, &policy, now);
        gate.is_calm()
    };
    let failed = |count| Sign::Failed { began: now, count };
    let signs =
        [failed(0), failed(1), failed(8), Sign::Throttled { began: now, retry_after: None }];
    assert_eq!(signs.map(is_calm_after), [true, false, false, false]);
}

#[test]
fn only_a_probe_puts_off_the_next_and_a_restart_brings_that_forward() {
    let Case { policy, now, .. } = Case::with_key();
    let mut gate = opened(&policy, now);
    gate.start_calls(0, &policy, now);
    gate.hear(Sign::Failed { began: now, count: 1 }, &policy, now);
    assert_eq!(gate.opens_at(Lane::Calls), Some(now + SECOND));

    gate.rewind(Duration::ZERO, &policy, now);
    assert_eq!(gate.opens_at(Lane::Calls), Some(now));
}

#[test]
fn lookups_that_have_fallen_behind_catch_up_at_half_of_the_rate() {
    let Case { mut policy, now, .. } = Case::with_lookup();
    policy.rate = Some(Rate { count: 100, per: SECOND });
    let mut gate = Gate::default();
    gate.book_lookups(1, &policy, now);
    assert_eq!(gate.allowance(Lane::Looks, &policy, now + MILLI * 60), 3);
}
