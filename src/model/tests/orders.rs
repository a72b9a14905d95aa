use super::*;

fn about(version: i64, effect: Option<&str>) -> Purpose {
    let order = Order { id: "1042".into(), version: Some(version), cancelled: false };
    Purpose { order: Some(order), effect: effect.map(Into::into), is_bare: false }
}

/// It is PENDING.
fn status(seq: i64, version: i64) -> Case {
    Case::with_key().but(|it| (it.seq, it.purpose) = (Seq(seq), about(version, Some("status"))))
}

fn after(mut case: Case, report: impl Into<CallReport>) -> Record {
    case.call(report).record.clone()
}

fn cancelling(mut case: Case) -> Case {
    case.record.purpose.order.as_mut().unwrap().cancelled = true;
    case
}

fn mark(supersession: Option<Supersession>) -> Option<StopMark> {
    supersession.map(|it| it.mark)
}

#[test]
fn a_cancellation_stops_the_open_rows_of_earlier_versions_once_it_is_committed() {
    assert_eq!(status(1, 3).record.cancellation(), None);
    assert_eq!(cancelling(status(1, 3).prepared()).record.cancellation(), None);
    let mut marks = Marks::default();
    marks.cancelled = cancelling(status(1, 3)).record.cancellation();

    let stopped = [2, 3, 4].map(|version| mark(status(2, version).record.stopped_by(&marks)));
    assert_eq!(stopped, [Some(StopMark::OrderCancelled), None, None]);
    assert_eq!(mark(status(2, 2).prepared().record.stopped_by(&marks)), stopped[0]);
    assert_eq!(after(status(2, 2), sent_as("m")).stopped_by(&marks), None);
}

#[test]
fn an_order_remembers_the_first_of_its_highest_sent_version_after_the_row_is_removed() {
    let mut marks = Marks::default();
    for (id, version) in [("old", 1), ("highest", 3), ("equal", 3), ("lower", 2)] {
        marks.remember(&Record { id: name(id), ..after(status(1, version), sent_as("m")) });
    }
    marks.remember(&status(1, 9).record);

    let barred = [2, 3, 4].map(|version| status(2, version).record.stopped_by(&marks));
    assert_eq!(barred[0].as_ref().unwrap().by, name("highest"));
    assert_eq!(barred.map(mark), [Some(StopMark::Stale), Some(StopMark::SameEffect), None]);
    assert_eq!(status(2, 2).prepared().record.stopped_by(&marks), None);
}

#[test]
fn the_lower_version_gives_way_and_of_equals_the_newcomer_or_the_one_that_is_not_sent() {
    let (holder, sent) = (status(1, 3).record, after(status(1, 3), sent_as("m")));
    let fate =
        |version, holder, is_new| mark(status(2, version).record.gives_way_to(holder, is_new));

    assert_eq!(
        [2, 3, 4].map(|it| fate(it, &holder, true)),
        [Some(StopMark::Stale), Some(StopMark::SameEffect), None]
    );
    assert_eq!([&holder, &sent].map(|it| fate(3, it, false)), [None, Some(StopMark::SameEffect)]);
}

#[test]
fn only_two_rows_that_hold_one_effect_are_rivals() {
    let (own, holder) = (status(2, 1).record, status(1, 3).record);
    let without_effect = |it: &Record| Record {
        purpose: Purpose { effect: None, ..it.purpose.clone() },
        ..it.clone()
    };
    let pairs = [
        (own.clone(), Record { seq: own.seq, ..holder.clone() }),
        (own.clone(), Record { purpose: about(3, Some("receipt")), ..holder.clone() }),
        (own.clone(), after(status(1, 3), REFUSED)),
        (status(2, 1).prepared().record, holder.clone()),
        (after(status(2, 1), sent_as("m")), holder.clone()),
        (without_effect(&own), without_effect(&holder)),
    ];
    assert_eq!(pairs.map(|(own, holder)| mark(own.gives_way_to(&holder, true))), [None; 6]);
}

#[test]
fn a_replay_is_outdated_by_any_later_version_that_was_meant_and_by_a_holder_of_its_own() {
    let is_outdated = |other: Record| about(3, Some("status")).outdated_by(&other).is_some();
    let mut cancelled = status(2, 4);
    cancelled.cancel();

    assert_eq!([2, 3, 4].map(|it| is_outdated(status(2, it).record)), [false, true, true]);
    assert_eq!([3, 4].map(|it| is_outdated(after(status(2, it), REFUSED))), [false, true]);
    let other_effect = Record { purpose: about(4, Some("receipt")), ..status(2, 4).record };
    assert_eq!(
        [cancelled.record, status(2, 4).prepared().record, other_effect].map(is_outdated),
        [false; 3]
    );
}

#[test]
fn the_first_supersession_stands_and_says_nothing_of_a_call_in_doubt() {
    let mut case = status(1, 1);
    case.call(TIMED_OUT);
    for (mark, by) in [(StopMark::Stale, "first"), (StopMark::OrderCancelled, "second")] {
        case.apply(Evidence::Superseded(Supersession { mark, by: name(by) }));
    }
    let facts = &case.record.facts;
    assert_eq!((facts.stop, &facts.superseded_by), (Some(StopMark::Stale), &Some(name("first"))));
    assert_eq!((case.reason(), case.next()), (Reason::Timeout, None));
}
