//! How the state follows from calls and stop marks, and the retry budget.

use super::case::*;
use crate::model::*;

#[test]
fn a_status_alone_proves_no_effect_only_where_http_says_so() {
    let no_effect: Vec<_> = (100..600)
        .filter_map(|status| match Verdict::of_status(status) {
            Verdict::NoEffect(why) => Some((status, why)),
            Verdict::Doubt(_) => None,
            other => panic!("{status} alone was read as {other:?}"),
        })
        .collect();
    use NoEffect::{AccessRefused, Refused, Throttled};
    let expected = [
        (400, Refused),
        (401, AccessRefused),
        (402, AccessRefused),
        (403, AccessRefused),
        (404, AccessRefused),
        (405, AccessRefused),
        (413, Refused),
        (422, Refused),
        (429, Throttled),
    ];
    assert_eq!(no_effect, expected);
}

#[test]
fn doubt_outlasts_every_later_refusal() {
    for status in [429, 401, 422] {
        let mut case = Case::with_key();
        case.call(TIMED_OUT).start();
        assert_eq!(case.reason(), Reason::Timeout, "while the repeat is in flight");
        assert_eq!(
            case.end(2, Verdict::of_status(status)).reason(),
            Reason::Timeout,
            "after a {status}"
        );
    }
}

#[test]
fn doubt_outlasts_a_cancellation_an_expiry_and_a_spent_budget() {
    let mut case = Case::with_key();
    case.policy.retry.attempts = 1;
    case.record.expires_at = Some(case.now + SETTLE);
    assert_eq!(case.call(TIMED_OUT).reason(), Reason::Timeout);
    assert_eq!(case.wait(RETENTION).reason(), Reason::Timeout);
    assert_eq!(case.cancel(), None);
    assert_eq!((case.reason(), case.next_step()), (Reason::Timeout, None));
}

#[test]
fn a_doubt_is_as_old_as_its_first_call_in_doubt() {
    let mut case = Case::with_key();
    let first = case.call(TIMED_OUT).now;
    case.wait(SETTLE).call(TIMED_OUT);
    assert_eq!(case.record.unknown_since(), Some(first));
}

#[test]
fn a_lease_lapses_within_five_seconds_of_the_deadline() {
    let mut case = Case::with_lookup();
    assert_eq!(case.start().wait(TIMEOUT).reason(), Reason::InFlight);
    assert_eq!(case.wait(SECOND * 5).reason(), Reason::LeaseLapsed);
}

#[test]
fn a_report_that_comes_after_its_lease_still_counts() {
    for (report, reason) in
        [(sent_as("m1"), Reason::Accepted), (THROTTLED.into(), Reason::Throttled)]
    {
        let mut case = Case::with_lookup();
        assert_eq!(case.start().wait(SETTLE).end(1, report).reason(), reason);
    }
}

#[test]
fn a_stale_worker_cannot_undo_a_later_call() {
    let mut case = Case::with_lookup();
    case.start().wait(SETTLE_WITHOUT_CANARY).lookup_absent();
    case.start().end(1, TIMED_OUT);
    assert_eq!(case.reason(), Reason::InFlight);
    assert_eq!(case.end(2, THROTTLED).reason(), Reason::Throttled);
}

#[test]
fn an_outcome_written_twice_counts_once() {
    let mut case = Case::with_lookup();
    let once = case.call(sent_as("m1")).record.clone();
    assert_eq!(case.end(1, sent_as("m1")).record, once);
}

#[test]
fn an_outage_spends_no_attempt_and_fails_only_at_max_age() {
    let mut case = Case::with_lookup();
    for why in
        [NoEffect::ConnectionFailed, NoEffect::AccessRefused, NoEffect::Throttled].repeat(100)
    {
        case.call(Verdict::NoEffect(why));
    }
    assert_eq!((case.reason(), case.record.last_call_number()), (Reason::Throttled, 300));
    assert_eq!(
        case.record.delivery_state.calls.len(),
        1,
        "the record must not grow with the outage"
    );
    assert_eq!(case.wait(RETENTION).reason(), Reason::MaxAgeReached);
}

#[test]
fn not_processed_spends_an_attempt() {
    let mut case = Case::with_lookup();
    case.policy.retry.attempts = 2;
    let not_processed = Verdict::NoEffect(NoEffect::NotProcessed);
    assert_eq!(case.call(not_processed).reason(), Reason::NotProcessed);
    assert_eq!(case.call(not_processed).reason(), Reason::AttemptsSpent);
}

#[test]
fn a_notification_never_reaches_max_age_before_its_first_call() {
    assert_eq!(Case::with_lookup().wait(RETENTION * 2).reason(), Reason::Queued);
}

#[test]
fn retry_after_delays_the_next_call_by_an_hour_at_most() {
    for (asked, waited) in [(0, 1), (60, 60), (7200, 3600)] {
        let mut case = Case::with_lookup();
        let retry_after = Some(RetryAfter::Delay(SECOND * asked));
        case.call(CallReport { retry_after, ..THROTTLED.into() });
        assert_eq!(
            case.record.delivery_state.next,
            Some(NextStep { step: Step::Call, at: case.now + SECOND * waited })
        );
    }
}

#[test]
fn the_default_backoff_doubles_from_a_second_to_ten_minutes_with_jitter() {
    let retry = RetryPolicy { attempts: 10, delays: None, max_age: RETENTION };
    for seed in 0..50 {
        for (calls, least) in [(1, 1), (2, 2), (5, 16), (12, 300), (100_000, 300)] {
            let delay = retry.delay(calls, seed);
            assert!(
                (SECOND * least..=SECOND * least * 2).contains(&delay),
                "{delay:?} after {calls} calls"
            );
        }
    }
    assert_ne!(retry.delay(5, 1), retry.delay(5, 2));
}

#[test]
fn a_retry_that_would_come_after_the_expiry_is_not_made() {
    let mut case = Case::with_lookup();
    case.record.expires_at = Some(case.now + SECOND / 2);
    assert_eq!(case.call(THROTTLED).next_step(), Some(Step::Expire));
    assert_eq!(case.wait(SECOND).reason(), Reason::Expired);
}

/// These values are in ledgers and at vendors, so they must never change.
#[test]
fn keys_and_payload_hashes_are_the_same_in_every_release() {
    let key = Namespace::named("shop").key(&Tenant::default(), &"order-1".parse().unwrap());
    assert_eq!(key.to_string(), "3e84b139-2057-5f33-b4c9-df57b8bca11c");
    let message = Message { to: "+15550100".into(), body: Some("Hi".into()), ..Message::default() };
    assert_eq!(
        hex::encode(message.hash(&MessageDefaults { route: Some("acme".into()), from: None }).0),
        "01cac50d360a55c148f5c91737638f0768"
    );
}

#[test]
fn the_docs_list_every_reason_under_its_state() {
    use strum::IntoEnumIterator;
    let docs = include_str!("../../../docs/reference/states.md");
    for reason in Reason::iter() {
        assert!(
            docs.contains(&format!("| {} | `{reason}` |", reason.state())),
            "{reason} is not in the docs"
        );
    }
}
