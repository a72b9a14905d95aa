//! When a notification says that its recipient got it twice, or may have.

use super::case::*;
use crate::model::*;

fn call_back(case: &mut Case, vendor: &str, message_id: Option<&str>) -> Option<Duplicate> {
    case.call_back(vendor, message_id, DeliveryReport::PENDING);
    case.record.duplicate()
}

#[test]
fn a_resend_is_a_possible_duplicate_unless_it_had_no_effect() {
    let after_resend = |report: CallReport| {
        let mut case = Case::new(false, false).on_route(OnDoubt::Resend);
        case.call(TIMED_OUT).call(report).record.duplicate()
    };

    assert_eq!(after_resend(sent_as("m")), Some(Duplicate::Possible));
    assert_eq!(after_resend(THROTTLED.into()), None);
}

#[test]
fn a_repeat_under_the_same_key_is_not_a_duplicate() {
    assert_eq!(Case::with_key().call(TIMED_OUT).call(sent_as("m")).record.duplicate(), None);
}

#[test]
fn a_second_message_id_is_a_confirmed_duplicate_even_after_it_is_acknowledged() {
    let mut case = Case::with_key();
    case.call(sent_as("m1"));

    assert_eq!(call_back(&mut case, "acme", Some("m1")), None);
    assert_eq!(call_back(&mut case, "acme", Some("m2")), Some(Duplicate::Confirmed));
    case.acknowledge();
    assert_eq!(case.record.duplicate(), Some(Duplicate::Confirmed));
}

#[test]
fn a_duplicate_that_format_1_stored_is_read_from_its_message_ids_or_its_vendors() {
    let stored_with = |change: fn(&mut Acceptance)| {
        let mut case = Case::with_key();
        case.call(sent_as("m1"));
        change(case.record.delivery_state.accepted.as_mut().unwrap());
        case.record.duplicate()
    };

    assert_eq!(
        stored_with(|known| known.message_ids.push("m2".into())),
        Some(Duplicate::Confirmed)
    );
    assert_eq!(
        stored_with(|known| known.other_vendors.push(name("backup"))),
        Some(Duplicate::Confirmed)
    );
}
