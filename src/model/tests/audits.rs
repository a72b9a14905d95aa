use super::*;

#[test]
fn the_audit_finds_each_promise_that_a_history_breaks() {
    let mut case = Case::with_lookup();
    case.call(TIMED_OUT).wait(UNWITNESSED).look_absent();
    case.call(sent_as("m"));
    let with = |position: usize, event| {
        let mut history = case.history.clone();
        history[position].event = event;
        audit(&case.record, &history)
    };
    assert_eq!(with(3, Event::Other), [Breach::BlindRetry]);
    assert_eq!(with(2, Event::Expired), [Breach::CallAfterStop]);
    assert_eq!(with(1, Event::Other), [Breach::CallWithoutIntent]);
    assert_eq!(with(5, Event::Other), [Breach::SentWithoutEvidence]);
    assert_eq!(audit(&case.record, &case.history[1..]), [Breach::BrokenHistory]);

    let mut doubled = case.record.clone();
    doubled.facts.accepted.as_mut().unwrap().message_ids.push("m2".into());
    assert_eq!(audit(&doubled, &case.history), [Breach::UnreportedDuplicate]);
    let mut emptied = case.record.clone();
    emptied.facts = Facts { entries: 6, ..Facts::default() };
    assert_eq!(
        audit(&emptied, &case.history),
        [Breach::BrokenHistory, Breach::DoubtDropped, Breach::NoNextStep]
    );
}

/// The audit's verdict on the last call, had these events come just before it.
fn with_before_last_call(case: &Case, events: &[(Event, Reason)]) -> Vec<Breach> {
    let mut history = case.history.clone();
    let call = history.pop().unwrap();
    let added = events.iter().cloned().map(|(event, reason)| Entry { event, reason, ..call });
    history.extend(added.chain([call.clone()]));
    audit(&case.record, &history).into_iter().filter(|it| *it != Breach::BrokenHistory).collect()
}

#[test]
fn the_audit_knows_what_opens_a_doubt_and_what_stops_a_row() {
    let mut case = Case::with_key();
    let gap = Gap { since: case.start().now, until: case.now };
    let forgotten = (Event::Forgotten { call: 0, vendor: name("acme"), gap }, Reason::Forgotten);
    let resolved = Event::Resolved { finding: Finding::Failed, by: someone(), note: String::new() };
    let resolved = (resolved, Reason::ResolvedFailed);
    let withdrawn =
        (Event::FindingWithdrawn { by: someone(), note: String::new() }, Reason::Forgotten);
    let rollback =
        Event::CheckedBack { number: 1, answer: Answer::Decided(Decision::Rollback), status: None };

    assert_eq!(with_before_last_call(&case, &[forgotten.clone(), resolved.clone()]), []);
    assert_eq!(
        with_before_last_call(&case, &[forgotten, resolved, withdrawn]),
        [Breach::BlindRetry]
    );
    assert_eq!(with_before_last_call(&case, &[(rollback.clone(), Reason::Queued)]), []);
    assert_eq!(
        with_before_last_call(&case, &[(rollback, Reason::RolledBack)]),
        [Breach::CallAfterStop]
    );
}

#[test]
fn the_audit_takes_a_repeat_only_within_the_window_and_under_the_same_terms() {
    let mut case = Case::with_key();
    let closes = case.call(TIMED_OUT).start().now + WINDOW;
    let with = |at, fingerprint| {
        let (mut history, terms) =
            (case.history.clone(), Terms { fingerprint, ..case.policy.terms.clone() });
        (history[3].at, history[3].event) =
            (at, Event::CallStarted { call: 2, why: CallReason::Repeat, terms });
        audit(&case.record, &history)
    };
    assert_eq!(with(closes - MILLI, Fingerprint(1)), []);
    assert_eq!(with(closes, Fingerprint(1)), [Breach::BlindRetry]);
    assert_eq!(with(case.now, Fingerprint(2)), [Breach::BlindRetry]);
}

#[test]
fn the_audit_finds_a_doubt_that_was_dropped_with_nothing_sent() {
    let mut case = Case::with_key();
    case.call(REFUSED).history[2].event = Event::Other;
    assert_eq!(audit(&case.record, &case.history), [Breach::DoubtDropped]);
}
