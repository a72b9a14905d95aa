//! Prepared messages: decisions and check-backs.

use std::time::Duration;

use super::case::*;
use crate::model::*;

const EVERY: Duration = Duration::from_secs(7);

/// A prepared message whose producer is asked twice at most.
fn with_check_backs() -> Case {
    let mut case = Case::with_key();
    let policy =
        CheckBackPolicy { first_after: SECOND * 2, every: EVERY, times: 2, timeout: SECOND * 5 };
    case.policy.check_backs = CheckBackPolicies::new([(Tenant::default(), policy)].into());
    case.prepared()
}

fn ask(case: &mut Case) -> &mut Case {
    let (_, wait) = case.next().unwrap();
    let claim = case.wait(wait).claim(WorkKind::CheckBacks);
    assert_eq!(case.apply(claim).started, Some(WorkKind::CheckBacks));
    case
}

fn answered(number: u32, answer: CheckBackAnswer) -> Input {
    Input::CheckedBack { number, answer, status: Some(200) }
}

#[test]
fn a_decision_can_be_given_again_and_never_reversed() {
    use Decision::*;
    for (first, other, reason, error) in [
        (Commit, Rollback, Reason::Queued, TransitionError::AlreadyCommitted),
        (Rollback, Commit, Reason::RolledBack, TransitionError::AlreadyRolledBack),
    ] {
        let mut case = Case::with_key().prepared();
        assert_eq!((case.reason(), case.next()), (Reason::AwaitingDecision, None));
        assert_eq!(
            [first, first, other].map(|decision| case.decide(decision)),
            [None, None, Some(error)]
        );
        case.apply(answered(1, CheckBackAnswer::Decided(other)));
        assert_eq!(case.reason(), reason);
    }
}

#[test]
fn only_a_commit_decision_or_a_commit_answer_is_a_commit() {
    let decide = |decision| Input::Decide { decision, by: operator() };
    let commits =
        [decide(Decision::Commit), answered(1, CheckBackAnswer::Decided(Decision::Commit))];
    let others = [decide(Decision::Rollback), answered(1, CheckBackAnswer::Unknown)];
    assert_eq!(
        [commits, others].map(|inputs| inputs.map(|input| input.is_commit())),
        [[true; 2], [false; 2]]
    );
}

#[test]
fn a_producer_is_asked_a_limited_number_of_times_and_then_an_operator_is_needed() {
    let mut case = with_check_backs();
    assert_eq!(case.next(), Some((Step::CheckBack, SECOND * 2)));
    assert_eq!(ask(&mut case).next(), Some((Step::CheckBack, SECOND * 8)));
    case.apply(answered(1, CheckBackAnswer::Unknown));
    assert_eq!(case.next(), Some((Step::CheckBack, EVERY)));

    ask(&mut case).apply(answered(1, CheckBackAnswer::NoReply));
    assert_eq!(
        (case.reason(), case.next()),
        (Reason::AwaitingDecision, Some((Step::CheckBack, SECOND * 8)))
    );
    case.apply(answered(2, CheckBackAnswer::Unknown));
    assert_eq!((case.reason(), case.next()), (Reason::Undecided, None));
    assert_eq!(case.apply(Input::TimePassed).entries, []);
}

#[test]
fn an_answer_to_the_last_check_back_still_decides() {
    let mut case = with_check_backs();
    ask(ask(&mut case)).apply(answered(2, CheckBackAnswer::Decided(Decision::Commit)));
    assert_eq!(case.reason(), Reason::Queued);
    assert!(!case.history.iter().any(|entry| entry.event == HistoryEvent::Abandoned));
}

#[test]
fn a_bare_cancellation_is_skipped_once_it_is_committed() {
    let bare = || {
        Case::with_key().submitted_with(|record| record.ordering_key.is_bare_cancellation = true)
    };
    assert_eq!(bare().reason(), Reason::NoRecipient);

    let mut prepared = bare().prepared();
    assert_eq!(prepared.reason(), Reason::AwaitingDecision);
    prepared.decide(Decision::Commit);
    assert_eq!(prepared.reason(), Reason::NoRecipient);
}

#[test]
fn a_prepared_message_that_is_rolled_back_gets_no_more_check_backs() {
    let mut case = with_check_backs();
    case.decide(Decision::Rollback);
    assert_eq!(case.next(), None);
}

#[test]
fn a_step_back_of_the_clock_does_not_put_off_a_check_back() {
    let next_after_step = |case: &mut Case, step| case.step_back(step, true).next().unwrap().1;
    let mut asked = with_check_backs();
    ask(&mut asked).apply(answered(1, CheckBackAnswer::Unknown));

    assert_eq!(next_after_step(&mut with_check_backs(), WINDOW), SECOND * 2);
    assert_eq!(next_after_step(&mut asked, Duration::ZERO), EVERY);
    // The longest wait is the lease of a check-back that is still in flight.
    assert_eq!(next_after_step(&mut asked, SECOND * 2), SECOND * 8);
}

#[test]
fn a_small_step_back_puts_the_first_check_back_no_further_off_than_first_after() {
    let mut case = with_check_backs();

    case.step_back(SECOND, true);

    assert_eq!(case.next(), Some((Step::CheckBack, SECOND * 2)));
}
