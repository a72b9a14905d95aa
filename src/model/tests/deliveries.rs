//! The delivery to each recipient of a notification that has several.

use serde_json::json;

use super::case::*;
use crate::model::*;

const ADA: &str = "ada@example.com";
const EVE: &str = "eve@example.com";

fn to_ada_and_eve() -> Case {
    let message: Message = serde_json::from_value(json!({ "to": ADA, "bcc": [EVE] })).unwrap();
    Case::with_lookup().submitted_with(|record| {
        record.delivery_state.recipients = RecipientDelivery::list_for(&message);
    })
}

fn refusing(to: &str, verdict: Verdict) -> CallReport {
    CallReport { refused_recipients: vec![DeliveryReport::HARD_BOUNCE.about(to)], ..verdict.into() }
}

fn report(case: &mut Case, delivery: DeliveryReport) -> Option<DeliveryOutcome> {
    case.lookup(
        Ok(vec![VendorRecord::Accepted { message_id: Some("m".into()), delivery }]),
        Canary::NotAsked,
    );
    case.record.delivery()
}

fn bounces(case: &Case) -> Vec<Option<Bounce>> {
    case.record.recipient_deliveries().iter().map(|recipient| recipient.bounce).collect()
}

#[test]
fn a_notification_is_delivered_once_all_have_it_and_undelivered_if_any_bounces() {
    let mut case = to_ada_and_eve();
    case.call(sent_as("m"));

    assert_eq!(report(&mut case, DeliveryReport::DELIVERED.about(ADA)), None);
    assert_eq!(
        report(&mut case, DeliveryReport::DELIVERED.about(EVE)),
        Some(DeliveryOutcome::Delivered)
    );
    assert_eq!(
        report(&mut case, DeliveryReport::SOFT_BOUNCE.about(EVE)),
        Some(DeliveryOutcome::Undelivered)
    );
    assert_eq!(
        report(&mut case, DeliveryReport::DELIVERED.about(EVE)),
        Some(DeliveryOutcome::Undelivered)
    );
    assert_eq!(bounces(&case), [None, Some(Bounce::Soft)]);
}

#[test]
fn a_bounce_that_names_no_one_blames_none_of_several_recipients() {
    let mut case = to_ada_and_eve();
    case.call(sent_as("m"));

    assert_eq!(report(&mut case, DeliveryReport::HARD_BOUNCE), Some(DeliveryOutcome::Undelivered));
    assert_eq!(bounces(&case), [None, None]);
}

#[test]
fn a_recipient_who_was_refused_before_a_lost_reply_is_undelivered_once_the_message_is_found() {
    let mut case = to_ada_and_eve();
    case.call(refusing(EVE, TIMED_OUT));

    assert_eq!(report(&mut case, DeliveryReport::PENDING), Some(DeliveryOutcome::Undelivered));
    assert_eq!(bounces(&case), [None, Some(Bounce::Hard)]);
}

#[test]
fn a_later_call_tries_a_refused_recipient_again() {
    let mut case = to_ada_and_eve();

    case.call(refusing(EVE, THROTTLED)).call(sent_as("m"));

    assert_eq!((case.record.delivery(), bounces(&case)), (None, vec![None, None]));
}
