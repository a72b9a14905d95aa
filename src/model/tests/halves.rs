use super::*;

const EVERY: Duration = Duration::from_secs(7);

/// Its producer is asked twice at most.
fn askable() -> Case {
    let mut case = Case::with_key();
    let policy =
        CheckBackPolicy { first_after: SECOND * 2, every: EVERY, times: 2, timeout: SECOND * 5 };
    case.policy.check_backs = CheckBacks::new([(Tenant::default(), policy)].into());
    case.prepared()
}

fn ask(case: &mut Case) -> &mut Case {
    let (_, wait) = case.next().unwrap();
    let turn = case.wait(wait).turn(Lane::CheckBacks);
    assert_eq!(case.apply(turn).started, Some(Lane::CheckBacks));
    case
}

fn answered(number: u32, answer: Answer) -> Evidence {
    Evidence::CheckedBack { number, answer, status: Some(200) }
}

#[test]
fn a_decision_can_be_repeated_and_never_reversed() {
    use Decision::*;
    for (first, other, reason, objection) in [
        (Commit, Rollback, Reason::Queued, Objection::AlreadyCommitted),
        (Rollback, Commit, Reason::RolledBack, Objection::AlreadyRolledBack),
    ] {
        let mut case = Case::with_key().prepared();
        assert_eq!((case.reason(), case.next()), (Reason::AwaitingDecision, None));
        assert_eq!([first, first, other].map(|it| case.decide(it)), [None, None, Some(objection)]);
        case.apply(answered(1, Answer::Decided(other)));
        assert_eq!(case.reason(), reason);
    }
}

#[test]
fn only_a_commit_counts_as_one() {
    let decide = |decision| Evidence::Decide { decision, by: someone() };
    let commits = [decide(Decision::Commit), answered(1, Answer::Decided(Decision::Commit))];
    let others = [decide(Decision::Rollback), answered(1, Answer::Unknown)];
    assert_eq!([commits, others].map(|it| it.map(|it| it.is_a_commit())), [[true; 2], [false; 2]]);
}

#[test]
fn a_producer_is_asked_so_many_times_and_then_a_person_is_needed() {
    let mut case = askable();
    assert_eq!(case.next(), Some((Step::CheckBack, SECOND * 2)));
    assert_eq!(ask(&mut case).next(), Some((Step::CheckBack, SECOND * 8)));
    case.apply(answered(1, Answer::Unknown));
    assert_eq!(case.next(), Some((Step::CheckBack, EVERY)));

    ask(&mut case).apply(answered(1, Answer::NoReply));
    assert_eq!(
        (case.reason(), case.next()),
        (Reason::AwaitingDecision, Some((Step::CheckBack, SECOND * 8)))
    );
    case.apply(answered(2, Answer::Unknown));
    assert_eq!((case.reason(), case.next()), (Reason::Undecided, None));
    assert_eq!(case.apply(Evidence::TimePassed).entries, []);
}

#[test]
fn an_answer_to_the_last_check_back_still_decides() {
    let mut case = askable();
    ask(ask(&mut case)).apply(answered(2, Answer::Decided(Decision::Commit)));
    assert_eq!(case.reason(), Reason::Queued);
    assert!(!case.history.iter().any(|entry| entry.event == Event::Abandoned));
}

#[test]
fn a_bare_cancellation_is_skipped_once_it_is_committed() {
    let bare = || Case::with_key().but(|record| record.purpose.is_bare = true);
    assert_eq!(bare().reason(), Reason::NoRecipient);

    let mut half = bare().prepared();
    assert_eq!(half.reason(), Reason::AwaitingDecision);
    half.decide(Decision::Commit);
    assert_eq!(half.reason(), Reason::NoRecipient);
}

#[test]
fn a_half_message_that_is_rolled_back_is_asked_about_no_more() {
    let mut case = askable();
    case.decide(Decision::Rollback);
    assert_eq!(case.next(), None);
}
