//! What the alerts, the reconciler and the API read off a record.

use super::*;

#[test]
fn a_witness_is_wanted_once_a_call_has_settled_and_is_sought_after_that_moment() {
    let mut case = Case::with_lookup();
    let began = case.call(THROTTLED).call(TIMED_OUT).now;
    let (record, settled) = (&case.record, began + TIMEOUT + SETTLE);

    assert_eq!(record.period_of_effect(&case.policy), Some((began, settled)));
    let wanted = [settled - MILLI, settled].map(|at| record.witness_needed_after(&case.policy, at));
    assert_eq!(wanted, [None, Some(settled)]);
}

#[test]
fn only_a_success_reply_that_the_lookup_would_list_makes_a_witness() {
    let after = |act: fn(&mut Case)| {
        let mut case = Case::new(true, true);
        act(&mut case);
        case.record.as_witness()
    };
    let first_call = Case::with_key().now;
    assert_eq!(
        after(|it| _ = it.call(TIMED_OUT).wait(SECOND).call(sent_as("m"))),
        Some((Fingerprint(1), first_call))
    );
    assert_eq!(
        after(|it| _ = it.call(TIMED_OUT).look(Ok(vec![accepted("m")]), Witness::NotAsked)),
        None
    );
    assert_eq!(after(|it| _ = it.call(CallReport { unlisted: true, ..sent_as("m") })), None);
    assert_eq!(
        after(|it| _ = it.call(sent_as("m")).apply(Evidence::Erase { by: someone() })),
        None
    );
}

#[test]
fn a_row_is_retrying_from_its_first_call_until_it_has_an_outcome_or_a_doubt() {
    let mut case = Case::with_key();
    let began = Some(case.now);
    assert_eq!(case.start().record.retrying_since(), None);
    assert_eq!(case.end(1, THROTTLED).record.retrying_since(), began);
    assert_eq!(case.start().record.retrying_since(), began);
    assert_eq!(case.end(2, TIMED_OUT).record.retrying_since(), None);
    assert_eq!(case.record.attempts(), 2);
}

#[test]
fn a_failure_or_an_expiry_alerts_until_a_person_has_seen_to_it() {
    let refused = || {
        let mut case = Case::with_key();
        case.call(CallReport { code: Some("opted_out".into()), ..REFUSED.into() });
        case
    };
    let mut case = refused();
    assert_eq!(
        (case.record.failed_at(), case.record.vendor_code()),
        (Some(case.now), Some("opted_out"))
    );
    assert_eq!(
        [case.acknowledge(), case.acknowledge()],
        [None, Some(Objection::NotAlerting(State::Failed))]
    );
    let expired = Case::with_key().but(|it| it.expires_at = Some(it.created_at));
    assert_eq!(expired.record.failed_at(), Some(expired.now));

    let (mut replayed, mut cancelled) = (refused(), Case::with_key());
    replayed.apply(Evidence::ReplayedAs(
        name("child"),
        Warrant { by: someone(), approved_by: None, note: "fixed".into() },
    ));
    cancelled.cancel();
    assert_eq!([replayed, cancelled].map(|it| it.record.failed_at()), [None; 2]);
}

#[test]
fn a_lookup_is_blind_from_its_first_useless_answer_until_a_useful_one() {
    let mut case = Case::with_lookup();
    let since = case.call(TIMED_OUT).now;
    case.look(Err(LookupFault::NoReply), Witness::NotAsked);
    case.wait(TIMEOUT + SETTLE).look(Ok(vec![]), Witness::Missing);
    assert_eq!(case.record.blind_since(), Some(since));
    case.look(Ok(vec![]), Witness::NoneExists);
    assert_eq!(case.record.blind_since(), None);
}

#[test]
fn a_sent_row_says_when_and_under_which_id_and_who_told() {
    let mut case = Case::with_key();
    let callback = Callback {
        key: None,
        message_id: Some("m".into()),
        status: "bounced".into(),
        delivery: Some(Delivery::Undelivered),
    };
    let call_back = |case: &mut Case| {
        case.apply(Evidence::CalledBack(name("acme"), callback.clone())).entries.len()
    };
    assert_eq!([call_back(case.call(TIMED_OUT)), call_back(&mut case)], [1, 0]);
    assert_eq!((case.reason(), case.record.sent_at()), (Reason::FoundByCallback, Some(case.now)));
    assert_eq!(
        (case.record.vendor_message_id(), case.record.delivery()),
        (Some("m"), Some(Delivery::Undelivered))
    );
    assert_eq!([accepted("m"), rejected()].map(|it| it.is_accepted()), [true, false]);

    for (finding, is_sent) in [(Finding::Sent, true), (Finding::Failed, false)] {
        let mut case = Case::with_key();
        case.call(TIMED_OUT).wait(TIMEOUT + SETTLE).resolve(finding);
        assert_eq!(case.record.sent_at(), is_sent.then_some(case.now));
    }
}

#[test]
fn an_assignment_is_recorded_when_it_changes() {
    let mut case = Case::with_key();
    let assign = Evidence::Assign { assignee: Some("ada".into()), by: someone(), note: None };
    assert_eq!([assign.clone(), assign].map(|it| case.apply(it).entries.len()), [1, 0]);
}
