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
