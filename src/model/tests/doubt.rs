//! What clears a doubt, and what does not.

use super::*;

fn in_doubt() -> Case {
    let mut case = Case::with_lookup();
    case.call(TIMED_OUT);
    case
}

#[test]
fn an_accepted_record_means_sent_however_early_it_comes() {
    let mut case = in_doubt();
    assert_eq!(
        case.look(Ok(vec![rejected(), accepted("m1")]), Witness::NotAsked),
        Conclusion::Found
    );
    assert_eq!(
        (case.reason(), case.record.vendor_message_id()),
        (Reason::FoundByLookup, Some("m1"))
    );
    assert_eq!(case.record.facts.contradiction, None);
}

#[test]
fn absence_needs_settle_to_have_passed_and_a_witness_from_after_that() {
    let mut case = in_doubt();
    assert_eq!(case.wait(TIMEOUT + SETTLE - MILLI).look_absent(), Conclusion::TooEarly);
    assert_eq!(case.wait(MILLI).look_absent(), Conclusion::AwaitingWitness);
    assert_eq!(case.reason(), Reason::Timeout);
    assert_eq!(case.wait(MILLI).look_absent(), Conclusion::Absent);
    assert_eq!((case.reason(), case.next_step()), (Reason::Absent, Some(Step::Call)));
}

#[test]
fn with_no_witness_absence_waits_for_settle_unwitnessed() {
    let earlier_success = Witness::Visible { first_call_began: Time::from_millis(0) };
    for witness in [Witness::NoneExists, earlier_success] {
        let mut case = in_doubt();
        assert_eq!(
            case.wait(TIMEOUT + UNWITNESSED - MILLI).look(Ok(vec![]), witness),
            Conclusion::AwaitingWitness
        );
        assert_eq!(case.wait(MILLI).look(Ok(vec![]), witness), Conclusion::Absent);
    }
}

#[test]
fn a_lookup_that_cannot_show_the_witness_proves_nothing_however_long_we_wait() {
    for witness in [Witness::Missing, Witness::NotAsked] {
        let mut case = in_doubt();
        assert_eq!(case.wait(UNWITNESSED * 10).look(Ok(vec![]), witness), Conclusion::LookupBehind);
        assert_eq!(case.reason(), Reason::Timeout);
    }
}

#[test]
fn absence_past_the_vendors_retention_proves_nothing_and_ends_the_looking() {
    let mut case = in_doubt();
    assert_eq!(case.wait(RETENTION).look_absent(), Conclusion::PastRetention);
    assert_eq!((case.reason(), case.next_step()), (Reason::Timeout, None));
}

#[test]
fn hold_leaves_every_absence_to_a_person() {
    let mut case = in_doubt();
    case.policy.lookup.as_mut().unwrap().on_absent = OnAbsent::Hold;
    assert_eq!(case.wait(UNWITNESSED).look_absent(), Conclusion::Held);
    assert_eq!(case.reason(), Reason::Timeout);
}

#[test]
fn a_lookup_from_before_a_repeat_does_not_clear_the_repeat() {
    let mut case = Case::new(true, true);
    let began = case.call(TIMED_OUT).wait(SETTLE * 2).now;
    case.call(TIMED_OUT).wait(UNWITNESSED * 2);

    let witness = Witness::Visible { first_call_began: began };
    assert_eq!(case.look_begun(began, Ok(vec![]), witness), Conclusion::TooEarly);

    assert_eq!(case.record.standing_doubts().map(|call| call.number).collect::<Vec<_>>(), [2]);
    assert_eq!(case.record.state(), State::Unknown);
}

#[test]
fn under_other_terms_no_call_is_repeated_and_no_absence_believed() {
    let mut case = Case::new(true, true);
    case.call(TIMED_OUT).policy.terms.fingerprint = Fingerprint(2);
    assert_eq!(case.wait(SETTLE * 2).look_absent(), Conclusion::ConfigChanged);
    assert_eq!(case.look(Ok(vec![rejected()]), Witness::NotAsked), Conclusion::ConfigChanged);
    assert_eq!(case.record.may_repeat(&case.policy, case.now), Err(NoRepeat::ConfigChanged));
}

#[test]
fn a_record_of_a_refusal_fails_the_one_call_that_can_have_caused_it() {
    let mut case = in_doubt();
    assert_eq!(case.look(Ok(vec![rejected()]), Witness::NotAsked), Conclusion::Refused);
    assert_eq!(case.reason(), Reason::Refused);
}

#[test]
fn a_record_of_a_refusal_leaves_other_calls_to_absence() {
    for second in [TIMED_OUT, REFUSED] {
        let mut case = Case::new(true, true);
        case.call(TIMED_OUT).call(second);
        case.look(Ok(vec![rejected()]), Witness::NotAsked);
        case.look(Ok(vec![rejected()]), Witness::NotAsked);
        assert_eq!(case.reason(), Reason::Timeout);
        assert_eq!(case.record.may_repeat(&case.policy, case.now), Err(NoRepeat::Refused));
        case.wait(UNWITNESSED * 2).look(Ok(vec![rejected()]), Witness::NoneExists);
        assert_eq!(case.reason(), Reason::Refused);
    }
}

#[test]
fn a_record_of_a_refusal_is_not_charged_to_a_later_call_than_one_that_was_turned_away() {
    for why in [NoEffect::Throttled, NoEffect::AccessRefused, NoEffect::NotProcessed] {
        let mut case = Case::with_lookup();
        case.call(Verdict::NoEffect(why)).call(TIMED_OUT);
        case.look(Ok(vec![rejected()]), Witness::NotAsked);
        assert_eq!(case.reason(), Reason::Timeout);
        case.look(Ok(vec![rejected(), accepted("m")]), Witness::NotAsked);
        assert_eq!((case.reason(), case.record.facts.contradiction), (Reason::FoundByLookup, None));
    }
}

#[test]
fn an_unreadable_reply_is_cleared_only_by_a_lookup_that_has_shown_some_message() {
    let mut case = Case::with_lookup();
    case.call(Verdict::of_status(200)).wait(UNWITNESSED * 2);
    assert_eq!(case.look(Ok(vec![]), Witness::NoneExists), Conclusion::Untested);
    assert_eq!(case.look_absent(), Conclusion::Absent);
}

#[test]
fn a_repeat_and_its_settling_must_fit_in_nine_tenths_of_the_window() {
    let mut case = Case::with_key();
    let last_moment = case.now + WINDOW / 10 * 9 - TIMEOUT - SETTLE;
    case.call(TIMED_OUT).wait(SETTLE).call(TIMED_OUT);
    assert_eq!(case.record.may_repeat(&case.policy, last_moment), Ok(()));
    assert_eq!(
        case.record.may_repeat(&case.policy, last_moment + MILLI),
        Err(NoRepeat::WindowClosed)
    );
}

#[test]
fn a_repeat_that_was_due_is_dropped_if_its_turn_comes_after_the_window() {
    let mut case = Case::with_key();
    assert_eq!(case.call(TIMED_OUT).next_step(), Some(Step::Repeat));
    case.now = case.now + WINDOW;
    assert_eq!(case.apply(case.turn(Lane::Calls)).started, None);
    assert_eq!(case.next_step(), None);
}

#[test]
fn a_vendor_with_both_is_asked_before_each_repeat() {
    let mut case = Case::new(true, true);
    assert_eq!(case.call(TIMED_OUT).next_step(), Some(Step::Look));
    case.look_absent();
    assert_eq!(case.next_step(), Some(Step::Repeat));
    assert_eq!(case.call(TIMED_OUT).next_step(), Some(Step::Look));
}

#[test]
fn a_lookup_that_keeps_failing_the_same_way_adds_one_line_of_history() {
    let mut case = in_doubt();
    let before = case.record.facts.entries;
    for _ in 0..100 {
        let listing = Err(LookupFault::ErrorStatus);
        let look = Look {
            is_complete: false,
            vendor: name("acme"),
            began: case.now,
            terms: Fingerprint(1),
            status: Some(500),
            listing,
            witness: Witness::NotAsked,
            retry_after: None,
        };
        case.apply(Evidence::Looked { look, by: None });
    }
    assert_eq!((case.reason(), case.record.facts.entries), (Reason::Timeout, before + 1));
}

#[test]
fn a_late_success_for_a_call_believed_absent_is_a_contradiction() {
    let mut case = Case::with_lookup();
    case.start().wait(UNWITNESSED).look_absent();
    case.start().end(1, sent_as("m1"));
    assert_eq!(
        (case.reason(), case.record.facts.contradiction),
        (Reason::Accepted, Some(Contradiction::SentAfterAll))
    );
    case.end(2, sent_as("m2"));
    assert_eq!(case.record.facts.contradiction, Some(Contradiction::SecondMessage));
}

#[test]
fn the_same_message_id_twice_is_no_contradiction() {
    let mut case = Case::with_lookup();
    case.call(sent_as("m1")).look(Ok(vec![accepted("m1")]), Witness::NotAsked);
    assert_eq!(case.record.facts.contradiction, None);
}

#[test]
fn a_bounce_outranks_a_delivery_in_either_order() {
    for order in
        [[Delivery::Delivered, Delivery::Undelivered], [Delivery::Undelivered, Delivery::Delivered]]
    {
        let mut case = in_doubt();
        for delivery in order {
            case.look(
                Ok(vec![Listed::Accepted { message_id: None, delivery: Some(delivery) }]),
                Witness::NotAsked,
            );
        }
        assert_eq!(case.record.facts.accepted.unwrap().delivery, Some(Delivery::Undelivered));
    }
}

#[test]
fn a_key_that_another_request_has_taken_is_a_contradiction_and_is_never_repeated() {
    let mut case = Case::with_key();
    case.call(Verdict::Doubt(Doubt::KeyTaken));
    assert_eq!(
        (case.record.facts.contradiction, case.next()),
        (Some(Contradiction::KeyTaken), None)
    );
}

#[test]
fn the_history_names_the_witness_that_an_absence_rests_on() {
    let mut case = in_doubt();
    case.wait(UNWITNESSED).look_absent();
    let last = &case.history.last().unwrap().event;
    assert!(matches!(last, Event::Looked { witness, .. } if *witness == Some(case.now)));
}
