use super::*;

/// Its first call was shown absent, and its second was accepted as `m2`.
fn retried() -> Case {
    let mut case = Case::with_lookup();
    case.call(TIMED_OUT).wait(TIMEOUT + SETTLE + SECOND).look_absent();
    case.call(sent_as("m2"));
    case
}

fn recheck(case: &mut Case, listing: Listing) {
    case.now = case.record.facts.next.expect("a recheck is owed").at;
    assert_eq!(case.apply(case.turn(Lane::Looks)).started, Some(Lane::Looks));
    let look = Look {
        began: case.now,
        vendor: name("acme"),
        terms: case.account(),
        status: Some(200),
        is_complete: listing.is_ok(),
        listing,
        witness: Witness::NotAsked,
        retry_after: None,
    };
    case.apply(Evidence::Looked { look, by: None });
}

#[test]
fn only_a_retry_after_an_absence_is_looked_up_again() {
    assert_eq!(retried().next(), Some((Step::Look, UNWITNESSED)));
    assert_eq!(Case::with_lookup().call(THROTTLED).call(sent_as("m2")).next(), None);
}

#[test]
fn two_messages_are_a_contradiction_whether_or_not_they_have_ids() {
    let unnamed = || Listed::Accepted { message_id: None, delivery: None };
    let second = Some(Contradiction::SecondMessage);
    let cases = [
        (vec![accepted("m1"), accepted("m2")], second),
        (vec![accepted("m1")], second),
        (vec![unnamed(), unnamed()], second),
        (vec![unnamed()], None),
        (vec![accepted("m2"), accepted("<m2>"), rejected()], None),
    ];
    for (listing, contradiction) in cases {
        let mut case = retried();
        recheck(&mut case, Ok(listing));
        assert_eq!((case.record.facts.contradiction, case.next()), (contradiction, None));
    }
}

#[test]
fn a_lookup_that_is_early_failing_or_behind_does_not_end_the_search() {
    let mut case = retried();
    case.look(Ok(vec![accepted("m2")]), Witness::NotAsked);
    assert_eq!(case.next(), Some((Step::Look, UNWITNESSED)));

    for listing in [Err(LookupFault::NoReply), Ok(vec![])] {
        recheck(&mut case, listing);
        assert_eq!(case.next(), Some((Step::Look, SECOND)));
        assert!(!case.record.is_finished_by(case.now));
    }
}

#[test]
fn the_search_is_given_up_after_a_hundred_tries_of_which_the_history_has_two() {
    let mut case = retried();
    let entries = case.history.len();

    (0..100).for_each(|_| recheck(&mut case, Err(LookupFault::NoReply)));

    assert_eq!((case.next(), case.history.len()), (None, entries + 2));
}

#[test]
fn an_erasure_or_another_account_calls_the_search_off() {
    let mut erased = retried();
    erased.apply(Evidence::Erase { by: someone() });
    let mut moved = retried();
    moved.policy.terms.fingerprint = Fingerprint(2);

    assert_eq!((erased.next(), moved.wait(MILLI).next()), (None, None));
}
