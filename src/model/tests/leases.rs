//! When a call's lease lapses, and what follows.

use std::time::Duration;

use super::case::*;
use crate::model::*;

const LEASE: Duration = Duration::from_secs(13);

#[test]
fn a_lease_that_this_process_holds_is_extended_and_does_not_lapse() {
    let mut case = Case::with_lookup();
    case.start();
    case.now = case.now + RETENTION;

    let policies = case.policies();
    case.record.apply_with_lease(CallLease::HeldHere, &Input::TimePassed, &policies, case.now);

    assert_eq!((case.reason(), case.next()), (Reason::InFlight, Some((Step::LapseLease, SECOND))));
    assert_eq!(case.wait(MILLI).reason(), Reason::LeaseLapsed);
}

#[test]
fn a_routes_resend_after_a_lapsed_lease_leaves_time_for_the_late_reply() {
    let mut case = Case::with_lookup().on_route(OnDoubt::Resend);
    case.start().wait(LEASE + SETTLE);
    assert_eq!(case.next(), Some((Step::Resend, SECOND * 3)));

    case.wait(SECOND).end(1, sent_as("m1"));

    assert_eq!((case.reason(), case.next()), (Reason::Accepted, None));
}

#[test]
fn a_lease_covers_the_wait_for_the_reply_to_smtps_final_dot() {
    let mut case = Case::new(false, false);
    case.policy.reply_timeout = RETENTION;

    assert_eq!(case.start().wait(RETENTION + TIMEOUT).reason(), Reason::InFlight);
    assert_eq!(case.wait(LEASE).reason(), Reason::LeaseLapsed);
}

#[test]
fn a_result_that_is_recorded_after_its_lease_ended_raises_no_doubt() {
    let mut case = Case::with_lookup();
    case.start();
    case.now = case.now + LEASE * 2;

    let applied = case.apply(Input::CallEnded { number: 1, report: sent_as("m-1") });

    assert_eq!(applied.entries.len(), 1);
    assert_eq!(case.reason(), Reason::Accepted);
}

#[test]
fn a_call_that_was_set_aside_for_longer_than_its_lease_may_have_missed_its_reply() {
    let mut case = Case::with_lookup();
    case.start();
    case.now = case.now + LEASE * 2;

    case.apply(Input::WasSetAside { clock_step: Duration::ZERO, data_loss_window: None });

    assert_eq!(case.reason(), Reason::LeaseLapsed);
    assert!(case.record.delivery_state.may_have_missed_reply);
}

#[test]
fn a_lease_lapses_at_its_end_and_no_sooner() {
    let mut case = Case::with_lookup();

    assert_eq!(case.start().wait(LEASE - MILLI).reason(), Reason::InFlight);
    assert_eq!(case.wait(MILLI).reason(), Reason::LeaseLapsed);
}
