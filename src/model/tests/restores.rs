//! A restored ledger, erasure, and the audit.

use super::*;

fn restore(case: &mut Case) -> Gap {
    let gap = Gap { since: case.now, until: case.now + SETTLE };
    case.now = gap.until;
    case.apply(Evidence::Forgotten(gap));
    gap
}

#[test]
fn a_forgotten_call_is_cleared_at_every_vendor_before_a_first_call_is_made() {
    let mut case = Case::with_lookup().on_route(OnDoubt::Resend);
    case.policy.retry.attempts = 1;
    let gap = restore(&mut case);
    assert_eq!((case.reason(), case.next_step()), (Reason::Forgotten, Some(Step::Look)));
    assert!(case.apply(Evidence::Forgotten(gap)).entries.is_empty());

    case.wait(UNWITNESSED).look_absent();
    assert_eq!((case.reason(), case.record.vendor.as_str()), (Reason::Forgotten, "backup"));
    case.look_absent();

    assert_eq!((case.reason(), case.record.vendor.as_str()), (Reason::Absent, "acme"));
    assert_eq!(case.call(sent_as("m")).record.attempts(), 1);
}

#[test]
fn what_expired_in_the_gap_may_have_gone_out_before() {
    let mut case = Case::with_lookup();
    case.record.expires_at = Some(case.now + SECOND);
    restore(&mut case);
    assert_eq!(case.reason(), Reason::Forgotten);
}

#[test]
fn what_was_not_due_in_the_gap_is_not_doubted() {
    let mut case = Case::with_lookup();
    case.record.send_at = Some(case.now + RETENTION);
    restore(&mut case);
    assert_eq!(case.reason(), Reason::Scheduled);
}

#[test]
fn a_key_repeat_sends_no_half_message_and_nothing_past_its_window() {
    let mut case = Case::with_key();
    case.record.facts.half = Some(Half::default());
    restore(&mut case);
    assert_eq!(case.record.may_repeat(&case.policy, case.now), Err(NoRepeat::Uncommitted));

    case.apply(Evidence::Decide { decision: Decision::Commit, by: someone() });
    let late = case.record.created_at + WINDOW;
    assert_eq!(case.record.may_repeat(&case.policy, late), Err(NoRepeat::WindowClosed));
    assert_eq!(case.call(sent_as("m")).record.as_witness(), None);
}

#[test]
fn an_erasure_stops_a_doubt_and_waits_for_it_to_settle() {
    let mut case = Case::new(true, true);
    case.call(TIMED_OUT).apply(Evidence::Erase { by: someone() });
    assert_eq!((case.record.is_erased(), case.next_step()), (false, Some(Step::Look)));

    case.wait(UNWITNESSED).look_absent();
    assert_eq!((case.record.is_erased(), case.reason()), (true, Reason::Erased));
}

#[test]
fn retention_spares_what_is_open_or_contradicted() {
    let mut case = Case::with_lookup();
    case.call(TIMED_OUT).wait(UNWITNESSED).apply(Evidence::Outlived(Time::from_millis(i64::MAX)));
    case.look(Ok(vec![accepted("m1"), accepted("m2")]), Witness::NotAsked);
    case.apply(Evidence::Outlived(case.now));
    assert_eq!(case.record.facts.erasure, None);

    case.apply(Evidence::Acknowledge { period: SECOND, by: someone(), note: "seen".into() });
    case.apply(Evidence::Outlived(case.now));
    assert!(case.record.is_erased());
}

#[test]
fn a_gap_that_proves_longer_moves_the_start_of_the_keys_window_back() {
    let mut case = Case::with_key();
    let gap = restore(&mut case);
    case.wait(SECOND)
        .apply(Evidence::Forgotten(Gap { since: gap.since - WINDOW, until: gap.until + SECOND }));
    assert_eq!(case.record.may_repeat(&case.policy, case.now), Err(NoRepeat::WindowClosed));
}

#[test]
fn a_forgotten_call_is_not_repeated_where_a_lookup_can_find_a_forgotten_replay() {
    let mut case = Case::new(true, true);
    restore(&mut case);
    assert_eq!(case.record.may_repeat(&case.policy, case.now), Err(NoRepeat::MayHaveBeenReplayed));
}

#[test]
fn a_record_of_a_refusal_clears_no_forgotten_call_and_none_in_flight() {
    let (mut forgotten, mut in_flight) = (Case::with_lookup(), Case::with_lookup());
    restore(&mut forgotten);
    in_flight.start();
    for (mut case, reason) in [(forgotten, Reason::Forgotten), (in_flight, Reason::InFlight)] {
        case.look(Ok(vec![rejected()]), Witness::NotAsked);
        assert_eq!(case.reason(), reason);
    }
}

#[test]
fn a_row_is_spared_only_if_it_came_before_the_gap_ended_and_was_due_after() {
    let Case { record, now: until, .. } = Case::with_key();
    let is_doubted = |(created_at, send_at)| {
        let record = Record { created_at, send_at: Some(send_at), ..record.clone() };
        record.may_have_gone_out_in(Gap { since: until - SETTLE, until })
    };
    let (before, after) = (until - MILLI, until + MILLI);
    assert_eq!(
        [(before, after), (until, after), (before, until)].map(is_doubted),
        [false, true, true]
    );
}

#[test]
fn a_forgotten_call_can_take_effect_until_timeout_and_settle_after_the_gap() {
    let mut case = Case::with_lookup();
    let until = restore(&mut case).until + TIMEOUT + SETTLE;
    assert_eq!(
        case.resolve(Finding::Failed),
        Some(Objection::CouldStillTakeEffect { call: 1, until })
    );
}
