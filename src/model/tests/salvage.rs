//! A damaged delivery state is rebuilt from the history.

use super::case::*;
use crate::model::*;

fn salvaged(case: &Case) -> Record {
    let length = case.record.delivery_state.history_len;
    let delivery_state = DeliveryState::salvage(&case.history, length, case.now);
    Record { delivery_state, ..case.record.clone() }
}

#[test]
fn a_salvaged_notification_is_sent_or_in_doubt_exactly_when_its_history_says_so() {
    let after_a_timeout = |act: fn(&mut Case)| {
        let mut case = Case::with_lookup();
        act(case.call(TIMED_OUT).wait(TIMEOUT + SETTLE + SECOND));
        let record = salvaged(&case);
        (record.state(), record.vendor_message_id().map(str::to_owned))
    };
    let sent = (State::Sent, Some("m".into()));
    let called_back = |case: &mut Case| {
        case.call_back("acme", Some("m"), DeliveryReport::PENDING);
    };
    let retried = |case: &mut Case| {
        case.lookup_absent();
        case.call(sent_as("m"));
    };
    let withdrawn = |case: &mut Case| {
        case.resolve(ManualResolution::Sent);
        case.apply(Input::WithdrawResolution { by: operator(), note: "wrong row".into() });
    };

    assert_eq!(after_a_timeout(|_| ()), (State::Unknown, None));
    assert_eq!(after_a_timeout(withdrawn), (State::Unknown, None));
    assert_eq!(after_a_timeout(retried), sent);
    assert_eq!(
        after_a_timeout(|case| _ = case.lookup(Ok(vec![accepted("m")]), Canary::NotAsked)),
        sent
    );
    assert_eq!(after_a_timeout(|case| _ = case.list_in_statement("acme", accepted("m"))), sent);
    assert_eq!(after_a_timeout(called_back), sent);
    assert_eq!(
        after_a_timeout(|case| _ = case.resolve(ManualResolution::Failed)),
        (State::Failed, None)
    );
    assert_eq!(after_a_timeout(|case| _ = case.lookup_absent()), (State::Pending, None));
    assert_ne!(
        after_a_timeout(|case| _ = case.list_in_statement("acme", rejected())).0,
        State::Unknown
    );
}

#[test]
fn a_history_with_a_missing_entry_is_in_doubt_because_that_entry_may_have_been_a_call() {
    let mut case = Case::with_lookup();
    case.call(THROTTLED);
    assert_eq!(salvaged(&case).state(), State::Pending);

    case.start().history.pop();

    let record = salvaged(&case);
    assert_eq!((record.state(), record.last_call_number()), (State::Unknown, 2));
    assert_eq!(record.delivery_state.history_len, 4);
}

#[test]
fn a_salvaged_notification_stays_sensitive_erased_and_replayed() {
    let mut code = Case::with_key().on_route(OnDoubt::Wait);
    code.is_sensitive = true;
    let mut code = code.submitted_with(|_| ());
    code.call(sent_as("m"));
    let record = salvaged(&code);
    assert_eq!((record.delivery_state.is_sensitive, record.has_content()), (true, false));

    let mut erased = Case::with_key();
    erased.start().apply(Input::Erase { by: operator() });
    assert_eq!(salvaged(&erased).delivery_state.erasure, Some(Erasure::Requested));
    assert!(salvaged(erased.end(1, sent_as("m"))).is_erased());

    let mut replayed = Case::with_key();
    let authorization = Authorization { by: operator(), approved_by: None, note: "fixed".into() };
    replayed.call(REFUSED).apply(Input::ReplayedAs(name("child"), authorization));
    assert_eq!(salvaged(&replayed).delivery_state.replayed_as, Some(name("child")));
}
