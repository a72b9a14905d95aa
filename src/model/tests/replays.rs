//! A person's replay, and a vendor's statement.

use super::*;

fn warrant() -> Warrant {
    Warrant { by: someone(), approved_by: None, note: "asked for".into() }
}

fn stated(listing: Vec<Listed>) -> Evidence {
    Evidence::Stated { vendor: name("acme"), listing, by: someone() }
}

#[test]
fn a_resend_has_a_budget_of_its_own_is_allowed_once_and_leaves_the_doubt_standing() {
    let mut case = Case::new(false, false);
    case.policy.retry.attempts = 1;
    case.call(TIMED_OUT).wait(RETENTION);

    assert_eq!(case.apply(Evidence::Resend(warrant(), name("acme"))).objection, None);
    assert_eq!(
        case.apply(Evidence::Resend(warrant(), name("acme"))).objection,
        Some(NoReplay::Resent.into())
    );

    assert_eq!(case.call(THROTTLED).next_step(), Some(Step::Resend));
    assert_eq!((case.call(REFUSED).reason(), case.next_step()), (Reason::Timeout, None));
}

#[test]
fn a_cancellation_stops_a_resend_that_was_allowed() {
    let mut case = Case::new(false, false);
    case.call(TIMED_OUT).apply(Evidence::Resend(warrant(), name("acme")));
    case.cancel();
    assert_eq!(case.next_step(), None);
}

#[test]
fn a_failed_row_has_one_child_and_cannot_be_opened_again_beside_it() {
    let mut case = Case::with_lookup();
    case.call(TIMED_OUT).wait(UNWITNESSED).resolve(Finding::Failed);
    let replayed = Evidence::ReplayedAs(case.record.child_id(), warrant());

    assert_eq!(case.apply(replayed.clone()).objection, None);

    let child = case.record.child_id();
    assert_eq!(case.apply(replayed).objection, Some(NoReplay::Replayed(child).into()));
    let withdraw = Evidence::Withdraw { by: someone(), note: "unsure".into() };
    assert_eq!(case.apply(withdraw).objection, Some(Objection::Closed));
}

#[test]
fn a_childs_id_is_valid_and_new_however_long_its_line() {
    let mut record = Case::with_lookup().record;
    record.id = name(&"é".repeat(255));
    let mut ids = std::collections::BTreeSet::new();
    for _ in 0..20 {
        record.id = record.child_id();
        record.key = Namespace::named("test").key(&record.tenant, &record.id);
        ids.insert(record.id.clone());
    }
    assert_eq!(ids.len(), 20);
}

#[test]
fn a_statement_settles_what_it_lists_and_counts_once() {
    let mut case = Case::new(false, false);
    case.call(TIMED_OUT).apply(stated(vec![]));
    assert_eq!(case.reason(), Reason::Timeout);

    case.apply(stated(vec![rejected(), accepted("m")]));
    assert_eq!(case.reason(), Reason::FoundByStatement);
    assert!(case.apply(stated(vec![accepted("m")])).entries.is_empty());
}

#[test]
fn a_refusal_in_a_statement_clears_a_call_only_if_no_other_can_have_caused_it() {
    let (mut once, mut twice) = (Case::with_key(), Case::with_key());
    once.call(TIMED_OUT).apply(stated(vec![rejected()]));
    twice.call(TIMED_OUT).call(TIMED_OUT).apply(stated(vec![rejected()]));
    assert_eq!((once.reason(), twice.reason()), (Reason::Refused, Reason::Timeout));
}

#[test]
fn a_replay_is_refused_for_the_reason_that_holds() {
    let why = |mut case: Case, act: fn(&mut Case)| {
        act(&mut case);
        case.record.may_replay(case.now).unwrap_err()
    };
    let plain = Case::with_key;
    let expiring = plain().but(|it| it.expires_at = Some(it.created_at + SECOND));
    let refusals = [
        (why(plain(), |it| _ = it.call(sent_as("m"))), NoReplay::Sent),
        (why(plain(), |it| _ = it.call(TIMED_OUT).cancel()), NoReplay::Cancelled),
        (
            why(plain(), |it| _ = it.call(REFUSED).apply(Evidence::Erase { by: someone() })),
            NoReplay::Erased,
        ),
        (why(expiring, |it| _ = it.call(REFUSED).wait(SECOND)), NoReplay::Expired),
        (why(plain().prepared(), |_| ()), NoReplay::Uncommitted),
        (why(plain().on_route(OnDoubt::Resend), |it| _ = it.call(TIMED_OUT)), NoReplay::ResendDue),
        (why(plain(), |it| _ = it.call(TIMED_OUT).start()), NoReplay::InFlight),
        (why(plain(), |it| _ = it.call(TIMED_OUT).call(REFUSED)), NoReplay::Refused),
    ];
    for (given, expected) in refusals {
        assert_eq!(given, expected);
    }
}

#[test]
fn a_resend_is_refused_if_the_row_has_failed_meanwhile() {
    let objection =
        Case::with_key().call(REFUSED).apply(Evidence::Resend(warrant(), name("acme"))).objection;
    assert!(matches!(objection, Some(Objection::Changed(_))));
}

#[test]
fn a_replay_is_barred_once_its_original_is_cancelled_or_turns_out_sent() {
    for news in [Evidence::Cancel { by: someone(), note: None }, stated(vec![accepted("m")])] {
        let mut case = Case::with_key();
        case.call(REFUSED).apply(Evidence::ReplayedAs(name("child"), warrant()));
        assert!(case.record.bars_replays().is_none());
        case.apply(news);
        assert!(matches!(case.record.bars_replays(), Some(Evidence::Cancel { .. })));
    }
}

#[test]
fn a_refusal_in_another_vendors_statement_clears_nothing() {
    let mut case = Case::with_key();
    let listing = vec![rejected()];
    case.call(TIMED_OUT).apply(Evidence::Stated { vendor: name("backup"), listing, by: someone() });
    assert_eq!(case.reason(), Reason::Timeout);
}
