use super::*;

fn asked_to_wait(verdict: Verdict, wait: Duration) -> CallReport {
    CallReport { retry_after: Some(RetryAfter::Delay(wait)), ..verdict.into() }
}

#[test]
fn a_scheduled_row_waits_for_its_time_and_so_does_a_repeat_of_it() {
    let at = |wait| Case::with_key().but(|it| it.send_at = Some(it.created_at + wait));
    assert_eq!(
        [Duration::ZERO, SETTLE].map(|it| at(it).reason()),
        [Reason::Queued, Reason::Scheduled]
    );
    let mut case = at(SETTLE);
    assert_eq!(case.next(), Some((Step::Call, SETTLE)));

    let (due, case) = (case.now + SETTLE, case.call(TIMED_OUT));
    let may = |at| case.record.may_repeat(&case.policy, at);
    assert_eq!([due - MILLI, due].map(may), [Err(NoRepeat::NotYet), Ok(())]);
}

#[test]
fn a_repeat_honours_retry_after() {
    let mut case = Case::with_key();
    let until = case.call(asked_to_wait(TIMED_OUT, SETTLE)).now + SETTLE;
    let may = |at| case.record.may_repeat(&case.policy, at);
    assert_eq!(
        [until - MILLI, until, until + MILLI].map(may),
        [Err(NoRepeat::AskedToWait(until)), Ok(()), Ok(())]
    );
    assert_eq!(case.next(), Some((Step::Repeat, SETTLE)));
}

#[test]
fn a_step_that_is_overdue_keeps_its_place_until_it_changes() {
    let mut case = Case::with_key();
    let due = case.now;
    assert_eq!(case.wait(SETTLE).record.facts.next, Some(Next { step: Step::Call, at: due }));

    let mut case = Case::with_lookup();
    let turn = case.call(TIMED_OUT).wait(SETTLE).turn(Lane::Looks);
    assert_eq!(case.apply(turn).started, Some(Lane::Looks));
    assert_eq!(case.next(), Some((Step::Look, TIMEOUT + SECOND * 3)));
}

#[test]
fn a_turn_starts_only_what_is_due_in_that_lane_at_that_vendor() {
    let mut case = Case::with_key();
    let turns = [case.turn(Lane::Looks), Evidence::Turn(name("backup"), Lane::Calls)];
    assert_eq!(turns.map(|turn| case.apply(turn).started), [None; 2]);
    let early = case.call(THROTTLED).turn(Lane::Calls);
    assert_eq!(case.apply(early).started, None);

    case.call(TIMED_OUT).call(sent_as("m"));
    let reasons = case.history.iter().filter_map(|entry| match entry.event {
        Event::CallStarted { why, .. } => Some(why),
        _ => None,
    });
    assert!(reasons.eq([CallReason::First, CallReason::Retry, CallReason::Repeat]));
}

#[test]
fn each_look_and_each_repeat_moves_on_to_the_next_delay() {
    let mut case = Case::new(true, true);
    case.policy.reconcile = Delays([1, 2, 3, 4].map(Duration::from_secs).into());
    assert_eq!(case.call(TIMED_OUT).next(), Some((Step::Look, SECOND)));
    case.look(Err(LookupFault::NoReply), Witness::NotAsked);
    assert_eq!(case.next(), Some((Step::Repeat, SECOND * 2)));
    assert_eq!(case.call(TIMED_OUT).next(), Some((Step::Look, SECOND * 3)));
}

#[test]
fn a_look_goes_ahead_of_a_repeat_that_has_to_wait() {
    let mut case = Case::new(true, true);
    case.call(asked_to_wait(TIMED_OUT, SETTLE)).look(Ok(vec![]), Witness::NotAsked);
    assert_eq!(case.next(), Some((Step::Look, SECOND)));
}

#[test]
fn hints_are_sought_at_least_once_and_for_ten_times_settle() {
    let mut case = Case::new(false, false);
    case.policy.gives_hints = true;
    assert!(case.policy.has_read() && !Case::with_key().policy.has_read());
    let hint = Hint { message_id: "m".into(), status: "sent".into(), created_at: case.now };
    case.call(TIMED_OUT).wait(TIMEOUT + SETTLE * 10 - MILLI);

    assert_eq!(
        case.look(Ok(vec![Listed::Likely(hint.clone())]), Witness::NotAsked),
        Conclusion::Hinted
    );
    case.look(Err(LookupFault::NoReply), Witness::NotAsked);
    assert_eq!((case.record.hints(), case.next_step()), (&[hint][..], Some(Step::Look)));
    assert_eq!(case.wait(MILLI).look(Ok(vec![]), Witness::NotAsked), Conclusion::NoHint);
    assert_eq!((case.record.hints(), case.next_step()), (&[][..], None));
}

#[test]
fn a_doubt_at_a_vendor_that_this_gateway_does_not_know_is_left_due_for_one_that_does() {
    let mut case = Case::new(false, false);
    assert_eq!(case.call(TIMED_OUT).next(), None);
    case.policy.is_configured = false;
    assert_eq!(case.wait(SECOND).next(), Some((Step::Look, Duration::ZERO)));
}

#[test]
fn a_row_gives_up_at_max_age_if_that_comes_before_its_next_call() {
    let mut case = Case::with_key();
    case.policy.retry.max_age = SETTLE;
    assert_eq!(case.call(asked_to_wait(THROTTLED, WINDOW)).next(), Some((Step::GiveUp, SETTLE)));
}
