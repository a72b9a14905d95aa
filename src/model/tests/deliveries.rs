//! The delivery to each recipient: bounces, complaints and opt-outs.

use serde_json::json;

use super::case::*;
use crate::model::*;

const ADA: &str = "ada@example.com";
const EVE: &str = "eve@example.com";

fn to_ada_and_eve() -> Case {
    Case::with_lookup().addressed_as(&message(json!({ "to": ADA, "bcc": [EVE] })))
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

fn call_back(case: &mut Case, delivery: DeliveryReport) -> Vec<(usize, SuppressionReason)> {
    let causes = case.call_back("acme", Some("m"), delivery).to_suppress;
    causes.iter().map(|cause| (cause.recipient, cause.reason)).collect()
}

#[test]
fn a_report_suppresses_its_recipient_once_and_only_for_a_reason_in_the_config() {
    let mut case = to_ada_and_eve();
    case.call(sent_as("m"));

    assert_eq!(call_back(&mut case, DeliveryReport::SOFT_BOUNCE.about(EVE)), []);
    let bounce = DeliveryReport::HARD_BOUNCE.about(EVE);
    assert_eq!(call_back(&mut case, bounce), [(1, SuppressionReason::HardBounce)]);
    assert_eq!(call_back(&mut case, bounce), []);
    assert_eq!(call_back(&mut case, DeliveryReport::COMPLAINT.about(ADA)), []);
    let opt_out = DeliveryReport::OPT_OUT.about(ADA);
    assert_eq!(call_back(&mut case, opt_out), [(0, SuppressionReason::OptOut)]);
    assert_eq!(case.record.bounce(), Some(Bounce::Hard));
}

#[test]
fn a_report_about_someone_who_is_not_a_recipient_changes_nothing() {
    let mut case = to_ada_and_eve();
    case.call(sent_as("m"));

    assert_eq!(report(&mut case, DeliveryReport::HARD_BOUNCE.about("archive@example.com")), None);
    assert_eq!(bounces(&case), [None, None]);
}

#[test]
fn an_only_recipient_is_stored_only_once_there_is_a_bounce_or_an_objection() {
    let stored_after = |delivery| {
        let mut case = Case::with_lookup();
        report(case.call(sent_as("m")), delivery);
        (
            case.record.delivery_state.recipients.len(),
            case.record.recipient_deliveries()[0].delivery,
        )
    };

    assert_eq!(stored_after(DeliveryReport::DELIVERED), (0, Some(DeliveryOutcome::Delivered)));
    assert_eq!(stored_after(DeliveryReport::COMPLAINT), (1, Some(DeliveryOutcome::Delivered)));
    assert_eq!(stored_after(DeliveryReport::SOFT_BOUNCE), (1, Some(DeliveryOutcome::Undelivered)));
}

fn bounce_entries(case: &Case) -> Vec<(Bounce, Option<usize>)> {
    case.events(|event| match *event {
        HistoryEvent::Bounced { bounce, recipient } => Some((bounce, recipient)),
        _ => None,
    })
}

fn objection_entries(case: &Case) -> Vec<(ComplaintOrOptOut, Option<usize>)> {
    case.events(|event| match *event {
        HistoryEvent::Objected { objection, recipient } => Some((objection, recipient)),
        _ => None,
    })
}

#[test]
fn each_bounce_and_objection_is_in_the_history_once_with_its_recipients_number() {
    let mut case = to_ada_and_eve();
    case.call(sent_as("m"));
    let reports = [
        DeliveryReport::SOFT_BOUNCE.about(EVE),
        DeliveryReport::HARD_BOUNCE.about(EVE),
        DeliveryReport::COMPLAINT.about(ADA),
        DeliveryReport::OPT_OUT.about(EVE),
    ];

    for delivery in reports.into_iter().flat_map(|delivery| [delivery; 2]) {
        report(&mut case, delivery);
    }
    call_back(&mut case, DeliveryReport::SOFT_BOUNCE.about(ADA));

    assert_eq!(bounce_entries(&case), [(Bounce::Soft, Some(2)), (Bounce::Hard, Some(2))]);
    assert_eq!(
        objection_entries(&case),
        [(ComplaintOrOptOut::Complaint, Some(1)), (ComplaintOrOptOut::OptOut, Some(2))]
    );
}

#[test]
fn a_stop_text_opts_out_an_only_recipient_and_none_of_several() {
    let entries = [Case::with_lookup(), to_ada_and_eve()].map(|mut case| {
        case.call(sent_as("m")).apply(Input::OptedOut);
        objection_entries(&case)
    });

    assert_eq!(entries, [vec![(ComplaintOrOptOut::OptOut, None)], vec![]]);
}

#[test]
fn only_a_status_code_for_a_missing_or_closed_mailbox_is_a_hard_bounce() {
    assert_eq!(
        ["5.1.1", "5.2.1", "5.2.2", "4.4.1", "5.7.1"].map(DeliveryReport::of_failure_status),
        [
            DeliveryReport::HARD_BOUNCE,
            DeliveryReport::HARD_BOUNCE,
            DeliveryReport::SOFT_BOUNCE,
            DeliveryReport::SOFT_BOUNCE,
            DeliveryReport::UNDELIVERED
        ]
    );
}

#[test]
fn a_callback_counts_only_from_a_vendor_that_can_have_had_the_message() {
    let state_after = |mut case: Case, vendor| {
        case.call(TIMED_OUT).call_back(vendor, None, DeliveryReport::PENDING);
        case.record.state()
    };
    let routed = || Case::with_lookup().on_route(OnDoubt::Wait);

    assert_eq!(state_after(routed(), "backup"), State::Sent);
    assert_eq!(state_after(routed(), "other"), State::Unknown);
    assert_eq!(state_after(Case::with_lookup(), "backup"), State::Unknown);
}

#[test]
fn a_rejection_is_an_undelivered_message_only_if_it_cannot_be_about_a_refused_call() {
    let after_rejection = |case: &mut Case| {
        let callback = Callback::new(None, None, "rejected".into(), DeliveryReport::UNDELIVERED);
        case.apply(Input::CalledBack(name("acme"), Callback { is_rejection: true, ..callback }));
        (case.record.state(), case.record.delivery())
    };
    let new = Case::with_lookup;

    assert_eq!(after_rejection(new().call(TIMED_OUT)), (State::Unknown, None));
    assert_eq!(after_rejection(new().call(THROTTLED).call(sent_as("m"))), (State::Sent, None));
    assert_eq!(
        after_rejection(new().call(sent_as("m"))),
        (State::Sent, Some(DeliveryOutcome::Undelivered))
    );
}
