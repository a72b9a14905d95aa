//! What a vendor's statement proves about a notification.

use super::case::*;
use crate::model::*;

/// Returns how many history entries the statement added.
fn list(case: &mut Case, vendor: &str, record: VendorRecord) -> usize {
    case.list_in_statement(vendor, record).entries.len()
}

fn in_doubt() -> Case {
    let mut case = Case::new(false, false);
    case.call(TIMED_OUT).wait(TIMEOUT + SETTLE);
    case
}

#[test]
fn a_message_in_a_statement_is_sent_and_reading_the_statement_again_adds_nothing() {
    let mut case = in_doubt();

    let added = [(); 2].map(|()| list(&mut case, "acme", accepted("m")));

    assert_eq!((case.reason(), added), (Reason::FoundByStatement, [1, 0]));
}

#[test]
fn a_refusal_in_a_statement_fails_a_notification_that_is_in_doubt() {
    let mut case = in_doubt();

    list(&mut case, "acme", rejected());

    assert_eq!((case.reason(), case.record.vendor_code()), (Reason::Refused, Some("rejected")));
}

#[test]
fn a_refusal_counts_only_from_the_account_that_has_the_doubt() {
    let mut moved = in_doubt();
    moved.policy.identity.fingerprint.0 += 1;
    let mut queued = Case::new(false, false);

    assert_eq!(list(&mut moved, "acme", rejected()), 0);
    assert_eq!(list(&mut in_doubt(), "backup", rejected()), 0);
    assert_eq!(list(&mut queued, "acme", rejected()), 0);
}
