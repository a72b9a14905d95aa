use super::*;

const HOUR: Duration = Duration::from_secs(3600);

impl Case {
    /// `measured` is false if no gateway was running to see it.
    fn step_back(&mut self, by: Duration, measured: bool) -> &mut Self {
        self.now = self.now - by;
        self.apply(Evidence::ClockSteppedBack(if measured { by } else { Duration::ZERO }));
        self
    }
}

#[test]
fn after_a_step_back_no_wait_is_longer_than_it_was_meant_to_be() {
    let asks_to_wait =
        CallReport { retry_after: Some(RetryAfter::Delay(SETTLE)), ..THROTTLED.into() };
    for measured in [true, false] {
        let next = |case: &mut Case| case.step_back(HOUR, measured).next().unwrap();

        assert_eq!(next(&mut Case::with_lookup()), (Step::Call, Duration::ZERO));
        assert_eq!(next(Case::with_lookup().call(THROTTLED)), (Step::Call, SECOND));
        assert_eq!(next(Case::with_lookup().call(asks_to_wait.clone())), (Step::Call, SETTLE));
        assert_eq!(next(Case::with_lookup().call(TIMED_OUT)), (Step::Look, SECOND));
        assert_eq!(next(Case::with_lookup().start()), (Step::LapseLease, TIMEOUT + SECOND * 3));
    }
}

#[test]
fn a_step_back_does_not_shorten_settle() {
    let mut case = Case::with_lookup();
    case.call(TIMED_OUT).step_back(HOUR, true).wait(TIMEOUT + SETTLE - MILLI);

    assert_eq!(case.look_absent(), Conclusion::TooEarly);
    assert_eq!(case.wait(SECOND).look_absent(), Conclusion::Absent);
}

#[test]
fn a_look_from_before_a_step_back_clears_no_call() {
    let mut case = Case::with_lookup();
    let began = case.call(TIMED_OUT).now;
    case.step_back(HOUR, true);

    let witness = Witness::Visible { first_call_began: began };
    assert_eq!(case.look_begun(began, Ok(vec![]), witness), Conclusion::TooEarly);
}

#[test]
fn a_step_back_stretches_neither_a_keys_window_nor_a_lookups_retention() {
    let mut keyed = Case::with_key();
    keyed.call(TIMED_OUT).wait(WINDOW).step_back(WINDOW / 2, true);
    assert_eq!(keyed.record.may_repeat(&keyed.policy, keyed.now), Err(NoRepeat::WindowClosed));

    let mut listed = Case::with_lookup();
    listed.call(TIMED_OUT).wait(RETENTION).step_back(HOUR, true);
    assert_eq!(listed.look_absent(), Conclusion::PastRetention);
}

#[test]
fn with_no_step_nothing_changes() {
    let mut case = Case::with_lookup();
    let before = case.call(THROTTLED).call(TIMED_OUT).wait(SETTLE).record.clone();

    assert_eq!(case.step_back(Duration::ZERO, false).record, before);
}

#[test]
fn a_gate_from_the_future_opens_within_its_own_waits() {
    let Case { mut policy, now, .. } = Case::with_key();
    policy.rate = Some(Rate { count: 1, per: SECOND });
    let (mut gate, ahead) = (Gate::default(), now + HOUR);
    gate.start_calls(1, &policy, ahead);
    gate.hear(Sign::Throttled { began: ahead, retry_after: None }, &policy, ahead);
    gate.hear(Sign::Failed { began: ahead, count: 8 }, &policy, ahead);

    gate.rewind(Duration::ZERO, &policy, now);

    assert!(gate.opens_at(Lane::Calls) <= Some(now + SECOND + MILLI));
    gate.hear(Sign::Worked { began: now }, &policy, now);
    assert_eq!(gate.passage(&policy, now), Passage::Open);
}

#[test]
fn a_lookup_that_is_booked_before_anyone_has_noticed_a_step_back_does_not_wait_for_the_clock() {
    let Case { mut policy, now, .. } = Case::with_lookup();
    policy.rate = Some(Rate { count: 1, per: SECOND });
    let ahead = now + HOUR;
    let mut gates = [(); 4].map(|()| Gate::default());
    gates[0].start_calls(1, &policy, ahead);
    gates[1].book_lookups(1, &policy, ahead);
    gates[2].hear(Sign::Throttled { began: ahead, retry_after: None }, &policy, ahead);
    gates[3].hear(Sign::LookupThrottled(None), &policy, ahead);

    for mut gate in gates {
        assert!(gate.book_lookups(1, &policy, now) <= now + SECOND * 2 + MILLI);
    }
}

#[test]
fn a_retry_after_is_kept_in_full_however_many_gateways_report_the_step() {
    let (wait, step) = (SECOND * 40, SECOND * 30);
    let retry_after = Some(RetryAfter::Delay(wait));
    let mut case = Case::with_lookup();
    let mut gate = Gate::default();
    case.call(CallReport { retry_after, ..THROTTLED.into() });
    gate.hear(Sign::Throttled { began: case.now, retry_after }, &case.policy, case.now);

    case.now = case.now - step;
    for _gateway in 0..3 {
        case.apply(Evidence::ClockSteppedBack(step));
        gate.rewind(step, &case.policy, case.now);
    }

    assert_eq!(case.next(), Some((Step::Call, wait)));
    assert_eq!(gate.held_until, Some(case.now + wait));
}
