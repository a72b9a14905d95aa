//! When a notification loses its content, and when it loses its recipient too.

use serde_json::json;

use super::case::*;
use crate::model::*;

/// A notification on a sensitive route, which expires after `SETTLE` if it `expires`.
fn login_code(lookup: bool, expires: bool) -> Case {
    let mut case = Case::new(false, lookup).on_route(OnDoubt::Wait);
    case.is_sensitive = true;
    case.submitted_with(|record| record.expires_at = expires.then(|| record.created_at + SETTLE))
}

fn erase(case: &mut Case) -> &mut Case {
    case.apply(Input::Erase { by: operator() });
    case
}

/// Whether the ledger still has the content, and whether it still has the recipient.
fn kept(case: &Case) -> (bool, bool) {
    (case.record.has_content(), !case.record.is_erased())
}

#[test]
fn only_a_sensitive_notification_loses_its_content_when_it_is_sent() {
    let mut code = login_code(true, true);
    assert_eq!(kept(code.call(THROTTLED).start()), (true, true));
    assert_eq!(kept(code.end(2, sent_as("m"))), (false, true));
    let removals = code
        .wait(SECOND)
        .events(|event| matches!(event, HistoryEvent::ContentRemoved).then_some(()));
    assert_eq!(removals.len(), 1);

    assert_eq!(kept(Case::with_lookup().call(sent_as("m"))), (true, true));
}

#[test]
fn a_code_in_doubt_keeps_its_content_until_it_expires_and_then_wakes_no_one() {
    for lookup in [false, true] {
        let mut code = login_code(lookup, true);
        let facts = |case: &Case| {
            let record = &case.record;
            (record.has_content(), record.needs_expiry_timer(), record.is_abandoned_code())
        };

        assert_eq!(facts(&code), (true, false, false));
        assert_eq!(facts(code.call(TIMED_OUT)), (true, true, false));
        assert_eq!(facts(code.wait(SETTLE)), (false, false, true));
        assert_eq!(code.record.state(), State::Unknown);
    }
}

#[test]
fn an_ordinary_notification_that_expires_in_doubt_still_alerts() {
    let mut case = Case::with_lookup()
        .submitted_with(|record| record.expires_at = Some(record.created_at + SETTLE));

    assert!(!case.call(TIMED_OUT).record.needs_expiry_timer());
    assert!(!case.wait(SETTLE).record.is_abandoned_code());
}

#[test]
fn a_sensitive_doubt_that_has_no_next_step_and_no_expiry_loses_its_content_and_still_alerts() {
    let mut code = login_code(false, false);

    code.call(TIMED_OUT);

    assert_eq!((kept(&code), code.record.is_abandoned_code()), ((false, true), false));
    assert_eq!(code.record.delivery_state.stop_mark, Some(StopMark::Erased));
    assert_eq!(kept(login_code(true, false).call(TIMED_OUT)), (true, true));
}

#[test]
fn a_refused_code_loses_its_content_and_keeps_its_reason() {
    let mut code = login_code(true, true);

    code.call(REFUSED);

    assert_eq!((kept(&code), code.reason()), ((false, true), Reason::Refused));
}

#[test]
fn an_erasure_stops_a_waiting_notification_and_forgets_its_recipients_hashes() {
    let to_two = message(json!({ "to": ["ada@example.com", "eve@example.com"] }));
    let mut case = Case::with_lookup().addressed_as(&to_two);

    erase(&mut case);

    assert_eq!((kept(&case), case.reason()), ((false, false), Reason::Erased));
    let hashes = case.record.delivery_state.recipients.iter().map(|recipient| recipient.hash);
    assert_eq!(hashes.collect::<Vec<_>>(), [None, None]);
}

#[test]
fn an_erasure_waits_for_a_call_in_flight_and_keeps_the_recipient_while_a_lookup_needs_it() {
    let mut case = Case::with_lookup();

    assert_eq!(kept(erase(case.start())), (true, true));
    assert_eq!(kept(case.end(1, TIMED_OUT)), (false, true));
    case.lookup(Ok(vec![accepted("m")]), Canary::NotAsked);
    assert_eq!(kept(&case), (false, false));
}

#[test]
fn retention_erases_what_was_finished_or_left_in_doubt_by_its_cutoff() {
    let is_erased = |lookup, report: CallReport| {
        let mut case = Case::new(false, lookup);
        let ended = case.call(report).now;
        [ended - MILLI, ended].map(|cutoff| {
            case.apply(Input::RetentionCutoff(cutoff));
            case.record.delivery_state.erasure.is_some()
        })
    };

    assert_eq!(is_erased(true, sent_as("m")), [false, true]);
    assert_eq!(is_erased(false, TIMED_OUT.into()), [false, true]);
    assert_eq!(is_erased(true, TIMED_OUT.into()), [false, false], "a lookup may lead to a retry");
    assert_eq!(is_erased(true, THROTTLED.into()), [false, false]);
}

#[test]
fn retention_counts_a_doubt_from_its_latest_call() {
    let mut case = Case::with_key();
    let first_doubt = case.call(TIMED_OUT).now;
    case.wait(SECOND).call(TIMED_OUT).cancel();

    assert_eq!([first_doubt, case.now].map(|at| case.record.may_be_erased_by(at)), [false, true]);
}

#[test]
fn without_its_content_a_message_has_only_what_a_lookup_needs() {
    let mut needed = json!({
        "to": "ada@example.com", "cc": ["bob@example.com"], "bcc": ["eve@example.com"],
        "from": "shop@example.com", "route": "codes", "list": "news",
        "options": { "acme": { "messagestream": "logins" } },
    });
    let mut whole = needed.clone();
    whole["body"] = json!("Your code is 482913");
    whole["options"]["acme"]["Tag"] = json!("482913");
    needed["is_content_removed"] = json!(true);

    assert_eq!(message(whole).without_content(), message(needed));
}

#[test]
fn a_vendors_code_is_suspect_if_it_is_a_sentence_or_shares_a_long_word_with_the_message() {
    let code = message(json!({ "to": "+15550100", "body": "Use 4829 for app 123" }));

    let texts = ["bad-4829", "no such number", "21211", "E-123"];
    assert_eq!(texts.map(|text| code.may_be_quoted_in(text)), [true, true, false, false]);
}

#[test]
fn an_erased_correction_keeps_no_hash_and_still_shows_whether_the_message_was_changed() {
    let correction = |original_sha256: &str, sha256: &str| {
        let (original_sha256, sha256) = (original_sha256.into(), sha256.into());
        Some(Original::Archived(Correction {
            archive_entry: 1,
            original_id: None,
            original_sha256,
            sha256,
        }))
    };
    for (sha256, left) in [("a1", ""), ("b2", "corrected")] {
        let mut record = Case::with_key().record;
        record.delivery_state.replay_of = correction("a1", sha256);

        record.forget_correction_hashes();

        assert_eq!(record.delivery_state.replay_of, correction("", left));
    }
}

#[test]
fn a_doubt_whose_recipient_was_erased_is_not_looked_up_when_the_config_gains_a_lookup() {
    let mut case = Case::new(false, false);
    erase(case.call(TIMED_OUT));

    case.policy = Case::with_lookup().policy;

    assert_eq!((case.wait(SECOND).record.state(), case.next()), (State::Unknown, None));
}

#[test]
fn a_resolution_cannot_be_withdrawn_once_the_content_is_gone() {
    let mut erased = Case::new(false, false);
    erased.call(TIMED_OUT).resolve(ManualResolution::Sent);
    erase(&mut erased);
    let mut code = login_code(false, true);
    code.call(TIMED_OUT).resolve(ManualResolution::Sent);

    for mut case in [erased, code] {
        let withdraw = Input::WithdrawResolution { by: operator(), note: "unsure".into() };
        assert_eq!(case.apply(withdraw).error, Some(TransitionError::Closed));
    }
}

#[test]
fn losing_its_content_does_not_hide_that_a_code_was_cancelled() {
    let mut case = login_code(false, true);

    case.cancel();

    assert_eq!((case.reason(), kept(&case)), (Reason::Cancelled, (false, true)));
}
