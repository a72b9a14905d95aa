//! Which of an order's notifications go out: versions, effects and watermarks.

use super::case::*;
use crate::model::*;

fn ordering_key(version: i64, effect: Option<&str>) -> OrderingKey {
    let order = Order { id: "1042".into(), version: Some(version), cancelled: false };
    OrderingKey { order: Some(order), effect: effect.map(Into::into), is_bare_cancellation: false }
}

/// A PENDING notification with the effect `status` for this version of the order.
fn status(seq: i64, version: i64) -> Case {
    Case::with_key().submitted_with(|record| {
        (record.seq, record.ordering_key) = (Seq(seq), ordering_key(version, Some("status")))
    })
}

fn after(mut case: Case, report: impl Into<CallReport>) -> Record {
    case.call(report).record.clone()
}

fn cancelling(mut case: Case) -> Case {
    case.record.ordering_key.order.as_mut().unwrap().cancelled = true;
    case
}

fn stop_mark(supersession: Option<Supersession>) -> Option<StopMark> {
    supersession.map(|supersession| supersession.stop_mark)
}

#[test]
fn a_cancellation_stops_the_open_notifications_of_earlier_versions_once_it_is_committed() {
    assert_eq!(status(1, 3).record.cancellation(), None);
    assert_eq!(cancelling(status(1, 3).prepared()).record.cancellation(), None);
    let mut watermarks = Watermarks::default();
    watermarks.cancelled = cancelling(status(1, 3)).record.cancellation();

    let stopped =
        [2, 3, 4].map(|version| stop_mark(status(2, version).record.stopped_by(&watermarks)));
    assert_eq!(stopped, [Some(StopMark::OrderCancelled), None, None]);
    assert_eq!(stop_mark(status(2, 2).prepared().record.stopped_by(&watermarks)), stopped[0]);
    assert_eq!(after(status(2, 2), sent_as("m")).stopped_by(&watermarks), None);
}

#[test]
fn a_watermark_keeps_the_first_notification_of_the_highest_sent_version() {
    let mut watermarks = Watermarks::default();
    for (id, version) in [("old", 1), ("highest", 3), ("equal", 3), ("lower", 2)] {
        watermarks
            .remember_if_sent(&Record { id: name(id), ..after(status(1, version), sent_as("m")) });
    }
    watermarks.remember_if_sent(&status(1, 9).record);

    let stopped = [2, 3, 4].map(|version| status(2, version).record.stopped_by(&watermarks));
    assert_eq!(stopped[0].as_ref().unwrap().by, name("highest"));
    assert_eq!(stopped.map(stop_mark), [Some(StopMark::Stale), Some(StopMark::SameEffect), None]);
    assert_eq!(status(2, 2).prepared().record.stopped_by(&watermarks), None);
}

#[test]
fn the_lower_version_gives_way_and_of_equals_the_newcomer_or_the_one_that_is_not_sent() {
    let holder = status(1, 3).record;
    let sent = after(status(1, 3), sent_as("m"));
    let fate =
        |version, holder, is_new| stop_mark(status(2, version).record.gives_way_to(holder, is_new));

    assert_eq!(
        [2, 3, 4].map(|version| fate(version, &holder, true)),
        [Some(StopMark::Stale), Some(StopMark::SameEffect), None]
    );
    assert_eq!(
        [&holder, &sent].map(|other| fate(3, other, false)),
        [None, Some(StopMark::SameEffect)]
    );
}

#[test]
fn only_two_notifications_that_hold_the_same_effect_are_in_conflict() {
    let own = status(2, 1).record;
    let holder = status(1, 3).record;
    let without_effect = |record: &Record| Record {
        ordering_key: OrderingKey { effect: None, ..record.ordering_key.clone() },
        ..record.clone()
    };
    let pairs = [
        (own.clone(), Record { seq: own.seq, ..holder.clone() }),
        (own.clone(), Record { ordering_key: ordering_key(3, Some("receipt")), ..holder.clone() }),
        (own.clone(), after(status(1, 3), REFUSED)),
        (status(2, 1).prepared().record, holder.clone()),
        (after(status(2, 1), sent_as("m")), holder.clone()),
        (without_effect(&own), without_effect(&holder)),
    ];
    assert_eq!(pairs.map(|(own, holder)| stop_mark(own.gives_way_to(&holder, true))), [None; 6]);
}

#[test]
fn a_replay_is_blocked_by_a_later_version_or_by_an_equal_one_that_holds_the_effect() {
    let is_blocked =
        |other: Record| ordering_key(3, Some("status")).replay_blocked_by(&other).is_some();
    let mut cancelled = status(2, 4);
    cancelled.cancel();

    assert_eq!([2, 3, 4].map(|version| is_blocked(status(2, version).record)), [false, true, true]);
    assert_eq!([3, 4].map(|version| is_blocked(after(status(2, version), REFUSED))), [false, true]);
    let other_effect =
        Record { ordering_key: ordering_key(4, Some("receipt")), ..status(2, 4).record };
    assert_eq!(
        [cancelled.record, status(2, 4).prepared().record, other_effect].map(is_blocked),
        [false; 3]
    );
}

#[test]
fn the_first_supersession_stands_and_says_nothing_of_a_call_in_doubt() {
    let mut case = status(1, 1);
    case.call(TIMED_OUT);
    for (stop_mark, by) in [(StopMark::Stale, "first"), (StopMark::OrderCancelled, "second")] {
        case.apply(Input::Superseded(Supersession { stop_mark, by: name(by) }));
    }
    let delivery_state = &case.record.delivery_state;
    assert_eq!(
        (delivery_state.stop_mark, &delivery_state.superseded_by),
        (Some(StopMark::Stale), &Some(name("first")))
    );
    assert_eq!((case.reason(), case.next()), (Reason::Timeout, None));
}
