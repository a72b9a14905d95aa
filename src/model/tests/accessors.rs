//! What the alerts, the reconciler and the API read from a record.

use super::case::*;
use crate::model::*;

#[test]
fn a_canary_is_needed_once_settle_has_passed_and_must_be_from_after_that_moment() {
    let mut case = Case::with_lookup();
    let began = case.call(THROTTLED).call(TIMED_OUT).now;
    let record = &case.record;
    let last_effect_at = began + TIMEOUT + SETTLE;

    assert_eq!(record.possible_send_period(&case.policy), Some((began, last_effect_at)));
    let wanted = [last_effect_at - MILLI, last_effect_at]
        .map(|at| record.canary_needed_after(&case.policy, at));
    assert_eq!(wanted, [None, Some(last_effect_at)]);
}

#[test]
fn only_a_success_reply_that_the_lookup_would_list_makes_a_canary() {
    let after = |act: fn(&mut Case)| {
        let mut case = Case::new(true, true);
        act(&mut case);
        case.record.as_canary()
    };
    let first_call = Case::with_key().now;
    assert_eq!(
        after(|case| _ = case.call(TIMED_OUT).wait(SECOND).call(sent_as("m"))),
        Some((IdentityFingerprint(1), first_call))
    );
    assert_eq!(
        after(|case| _ = case.call(TIMED_OUT).lookup(Ok(vec![accepted("m")]), Canary::NotAsked)),
        None
    );
    assert_eq!(
        after(|case| _ = case.call(CallReport { hidden_from_lookup: true, ..sent_as("m") })),
        None
    );
    assert_eq!(
        after(|case| _ = case.call(sent_as("m")).apply(Input::Erase { by: operator() })),
        None
    );
}

#[test]
fn a_notification_is_retrying_from_its_first_call_until_it_has_an_outcome_or_a_doubt() {
    let mut case = Case::with_key();
    let began = Some(case.now);
    assert_eq!(case.start().record.retrying_since(), None);
    assert_eq!(case.end(1, THROTTLED).record.retrying_since(), began);
    assert_eq!(case.start().record.retrying_since(), began);
    assert_eq!(case.end(2, TIMED_OUT).record.retrying_since(), None);
    assert_eq!(case.record.known_calls(), 2);
}

#[test]
fn a_failure_or_an_expiry_alerts_until_an_operator_has_dealt_with_it() {
    let refused = || {
        let mut case = Case::with_key();
        case.call(CallReport { code: Some("opted_out".into()), ..REFUSED.into() });
        case
    };
    let mut case = refused();
    assert_eq!(
        (case.record.unacknowledged_failure_at(), case.record.vendor_code()),
        (Some(case.now), Some("opted_out"))
    );
    assert_eq!(
        [case.acknowledge(), case.acknowledge()],
        [None, Some(TransitionError::NotAlerting(State::Failed))]
    );
    let expired =
        Case::with_key().submitted_with(|record| record.expires_at = Some(record.created_at));
    assert_eq!(expired.record.unacknowledged_failure_at(), Some(expired.now));

    let mut replayed = refused();
    let mut cancelled = Case::with_key();
    replayed.apply(Input::ReplayedAs(
        name("child"),
        Authorization { by: operator(), approved_by: None, note: "fixed".into() },
    ));
    cancelled.cancel();
    assert_eq!(
        [replayed, cancelled].map(|case| case.record.unacknowledged_failure_at()),
        [None; 2]
    );
}

#[test]
fn a_lookup_counts_as_failing_from_its_first_useless_answer_until_a_useful_one() {
    let mut case = Case::with_lookup();
    let since = case.call(TIMED_OUT).now;
    case.lookup(Err(LookupFault::NoReply), Canary::NotAsked);
    case.wait(TIMEOUT + SETTLE).lookup(Ok(vec![]), Canary::Missing);
    assert_eq!(case.record.lookup_failing_since(), Some(since));
    case.lookup(Ok(vec![]), Canary::NoneExists);
    assert_eq!(case.record.lookup_failing_since(), None);
}

#[test]
fn a_sent_notification_has_its_time_its_vendor_id_and_the_source_of_the_evidence() {
    let mut case = Case::with_key();
    let callback = Callback {
        key: None,
        message_id: Some("m".into()),
        status: "bounced".into(),
        delivery: DeliveryReport::UNDELIVERED,
        is_rejection: false,
    };
    let call_back = |case: &mut Case| {
        case.apply(Input::CalledBack(name("acme"), callback.clone())).entries.len()
    };
    assert_eq!([call_back(case.call(TIMED_OUT)), call_back(&mut case)], [1, 0]);
    assert_eq!((case.reason(), case.record.sent_at()), (Reason::FoundByCallback, Some(case.now)));
    assert_eq!(
        (case.record.vendor_message_id(), case.record.delivery()),
        (Some("m"), Some(DeliveryOutcome::Undelivered))
    );
    assert_eq!([accepted("m"), rejected()].map(|record| record.is_accepted()), [true, false]);

    for (resolution, is_sent) in [(ManualResolution::Sent, true), (ManualResolution::Failed, false)]
    {
        let mut case = Case::with_key();
        case.call(TIMED_OUT).wait(TIMEOUT + SETTLE).resolve(resolution);
        assert_eq!(case.record.sent_at(), is_sent.then_some(case.now));
    }
}

#[test]
fn an_assignment_is_recorded_when_it_changes() {
    let mut case = Case::with_key();
    let assign = Input::Assign { assignee: Some("ada".into()), by: operator(), note: None };
    assert_eq!([assign.clone(), assign].map(|input| case.apply(input).entries.len()), [1, 0]);
}

#[test]
fn a_lookup_keeps_ten_message_ids_and_says_when_it_may_have_left_some_out() {
    let kept = [9, 10, 11].map(|count| {
        let records: Vec<_> = (0..count).map(|number| accepted(&format!("m{number}"))).collect();
        let summary = LookupSummary::of(&records);
        (summary.message_ids.len(), summary.is_full())
    });

    assert_eq!(kept, [(9, false), (10, true), (10, true)]);
}

#[test]
fn a_request_is_reused_from_its_first_doubt_on_and_only_for_the_same_account() {
    let mut case = Case::with_lookup();
    let is_reused = |case: &Case| {
        [case.account(), IdentityFingerprint(2)]
            .map(|account| case.record.must_reuse_request(account))
    };

    assert_eq!(is_reused(case.call(THROTTLED)), [false, false]);
    assert_eq!(is_reused(case.call(TIMED_OUT)), [true, false]);
    case.wait(TIMEOUT + SETTLE + SECOND).lookup_absent();
    assert_eq!(is_reused(&case), [true, false]);
}

#[test]
fn a_stored_request_is_kept_while_an_operator_could_still_reopen_its_doubt() {
    let mut case = Case::with_key();
    assert!(!case.record.is_done_with_requests());

    case.call(TIMED_OUT).resolve(ManualResolution::Sent);
    assert!(!case.record.is_done_with_requests());

    assert!(Case::with_key().call(TIMED_OUT).call(sent_as("m")).record.is_done_with_requests());
    assert!(Case::with_key().call(REFUSED).record.is_done_with_requests());
}

#[test]
fn a_vendor_is_ranked_for_a_resend_by_its_failures_and_last_if_its_breaker_is_open() {
    let Case { policy, now, .. } = Case::with_key();
    let scores = [0, 3, 8].map(|count| {
        let mut control = VendorControl::default();
        control.record(HealthSignal::Failed { began: now, count }, &policy, now);
        control.failure_score(&policy, now)
    });

    assert_eq!(scores, [0, 3, u32::MAX]);
}
