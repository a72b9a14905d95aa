//! Which of an order's notifications are stopped when another takes its place among them.

use std::{collections::BTreeMap, convert::Infallible, fmt::Debug, str::FromStr, time::Duration};

use crate::model::{
    CheckBackPolicies, DeliveryState, Doubt, Input, Namespace, NoEffect, Order, OrderingKey,
    Policies, PreparedMessage, Priority, Rank, Record, Seq, State, StopMark, Tenant, Time, Verdict,
    Watermarks, WorkKind,
    supersession::{OrderMembers, OrderSnapshot, PlacementReason, RecordSet},
};

pub(super) fn parse<T: FromStr<Err: Debug>>(text: &str) -> T {
    text.parse().unwrap()
}

pub(super) fn now() -> Time {
    Time::from_millis(1_800_000_000_000)
}

/// Policies with one vendor, `acme`, which has no lookup and no idempotency key.
fn policies() -> Policies {
    let no_vendors = Policies::new(BTreeMap::new(), CheckBackPolicies::default());
    let mut policy = no_vendors.of(&parse("acme")).clone();
    policy.is_configured = true;
    policy.timeout = Duration::from_secs(10);
    policy.retry.attempts = 5;
    policy.retry.max_age = Duration::from_secs(86_400);
    Policies::new([(parse("acme"), policy)].into(), CheckBackPolicies::default())
}

/// A notification for `acme` with the ID `n-{seq}`, which has just been received.
pub(super) fn received(seq: i64, customise: impl FnOnce(&mut Record)) -> Record {
    let tenant = Tenant::default();
    let id = parse(&format!("n-{seq}"));
    let mut record = Record {
        seq: Seq(seq),
        key: Namespace::named("test").key(&tenant, &id),
        tenant,
        id,
        vendor: parse("acme"),
        route: None,
        created_at: now(),
        send_at: None,
        expires_at: None,
        priority: Priority::Normal,
        ordering_key: OrderingKey::default(),
        delivery_state: DeliveryState::default(),
    };
    customise(&mut record);
    record.receive(&[], &policies(), now());
    record
}

fn with_input(mut record: Record, input: &Input) -> Record {
    record.apply(input, &policies(), now());
    record
}

fn after_call(record: Record, verdict: Verdict, expected: State) -> Record {
    let record = with_input(record, &Input::Claim(parse("acme"), WorkKind::Calls));
    let record = with_input(record, &Input::CallEnded { number: 1, report: verdict.into() });
    assert_eq!(record.state(), expected);
    record
}

pub(super) fn sent(record: Record) -> Record {
    after_call(record, Verdict::Sent, State::Sent)
}

pub(super) fn failed(record: Record) -> Record {
    after_call(record, Verdict::NoEffect(NoEffect::Refused), State::Failed)
}

pub(super) fn in_doubt(record: Record) -> Record {
    after_call(record, Verdict::Doubt(Doubt::Timeout), State::Unknown)
}

fn ordering_key(version: i64, effect: Option<&str>, cancelled: bool) -> OrderingKey {
    let order = Order { id: "1042".into(), version: Some(version), cancelled };
    OrderingKey { order: Some(order), effect: effect.map(Into::into), ..OrderingKey::default() }
}

fn pending(seq: i64, version: i64, effect: Option<&str>) -> Record {
    received(seq, |record| record.ordering_key = ordering_key(version, effect, false))
}

/// A PENDING notification with the effect `status`.
fn status(seq: i64, version: i64) -> Record {
    pending(seq, version, Some("status"))
}

fn prepared_status(seq: i64, version: i64) -> Record {
    received(seq, |record| {
        record.ordering_key = ordering_key(version, Some("status"), false);
        record.delivery_state.prepared = Some(PreparedMessage::default());
    })
}

fn cancellation(seq: i64, version: i64) -> Record {
    received(seq, |record| record.ordering_key = ordering_key(version, None, true))
}

fn sent_watermark(version: i64, by: &str) -> Watermarks {
    let mut watermarks = Watermarks::default();
    watermarks.count_as_sent("status", Rank(version), &parse(by));
    watermarks
}

#[derive(Default)]
struct Records(BTreeMap<Seq, Record>);

impl RecordSet for Records {
    type Error = Infallible;

    fn get(&self, seq: Seq) -> Result<&Record, Infallible> {
        Ok(&self.0[&seq])
    }

    fn apply_input(&mut self, seq: Seq, input: &Input) -> Result<(), Infallible> {
        self.0.get_mut(&seq).unwrap().apply(input, &policies(), now());
        Ok(())
    }
}

#[derive(Default)]
struct TestOrder {
    records: Records,
    members: OrderMembers,
    watermarks: Watermarks,
    unreadable: Watermarks,
}

impl TestOrder {
    fn with(stored: impl IntoIterator<Item = Record>) -> Self {
        let mut order = Self::default();
        for record in stored {
            order.members.add(&record);
            order.records.0.insert(record.seq, record);
        }
        order
    }

    /// Returns whether the watermarks were raised.
    fn place(&mut self, record: Record) -> bool {
        let seq = record.seq;
        self.records.0.insert(seq, record);
        let Ok(raised) =
            self.members.place(seq, &self.watermarks, &self.unreadable, &mut self.records);
        let Some(raised) = raised else { return false };
        self.watermarks = raised;
        true
    }

    /// The number of each stopped notification, its stop mark, and the ID that superseded it.
    fn stopped(&self) -> Vec<(i64, StopMark, &str)> {
        let mut stopped = Vec::new();
        for (seq, record) in &self.records.0 {
            let state = &record.delivery_state;
            if let (Some(stop_mark), Some(by)) = (state.stop_mark, &state.superseded_by) {
                stopped.push((seq.0, stop_mark, by.as_str()));
            }
        }
        stopped
    }
}

#[test]
fn a_higher_version_stops_the_lower_ones_with_the_same_effect() {
    let mut order =
        TestOrder::with([status(1, 1), pending(2, 1, Some("receipt")), pending(3, 1, None)]);
    assert!(!order.place(status(4, 2)));
    assert_eq!(order.stopped(), [(1, StopMark::Stale, "n-4")]);
}

#[test]
fn a_newcomer_with_the_same_version_gives_way_and_stops_nothing() {
    let mut order = TestOrder::default();
    order.place(status(1, 3));
    order.place(status(2, 3));
    assert_eq!(order.stopped(), [(2, StopMark::SameEffect, "n-1")]);
}

#[test]
fn a_newcomer_gives_way_to_the_earliest_notification_of_the_highest_version() {
    let stored = [(1, 4), (3, 5), (2, 5), (4, 5), (5, 3)];
    let mut order = TestOrder::with(stored.map(|(seq, version)| sent(status(seq, version))));
    order.place(status(6, 2));
    assert_eq!(order.stopped(), [(6, StopMark::Stale, "n-2")]);
}

#[test]
fn a_notification_found_to_be_sent_stops_a_pending_one_of_the_same_version() {
    let mut order = TestOrder::with([failed(status(1, 3)), status(2, 3)]);
    order.place(sent(status(1, 3)));
    assert_eq!(order.stopped(), [(2, StopMark::SameEffect, "n-1")]);
}

#[test]
fn a_cancellation_stops_every_earlier_version_including_those_that_arrive_later() {
    let mut order =
        TestOrder::with([status(1, 1), pending(2, 2, None), pending(3, 3, Some("receipt"))]);
    assert!(order.place(cancellation(4, 3)));
    order.place(status(5, 2));
    assert_eq!(order.stopped(), [1, 2, 5].map(|seq| (seq, StopMark::OrderCancelled, "n-4")));
}

#[test]
fn only_a_higher_cancellation_raises_the_watermark() {
    let mut order = TestOrder::default();
    let arrivals = [(1, 3), (2, 3), (3, 2), (4, 4)];
    let raised = arrivals.map(|(seq, version)| order.place(cancellation(seq, version)));
    assert_eq!(raised, [true, false, false, true]);
    assert_eq!(order.watermarks.cancelled.unwrap().by.as_str(), "n-4");
}

#[test]
fn raising_the_cancellation_watermark_keeps_the_sent_watermarks() {
    let mut order = TestOrder { watermarks: sent_watermark(9, "removed"), ..TestOrder::default() };
    order.place(cancellation(1, 3));
    order.place(status(2, 5));
    assert_eq!(order.stopped(), [(2, StopMark::Stale, "removed")]);
}

#[test]
fn an_unreadable_member_stops_a_newcomer_unless_the_stored_watermarks_do() {
    let mut order = TestOrder {
        watermarks: sent_watermark(2, "removed"),
        unreadable: sent_watermark(3, "unreadable"),
        ..TestOrder::default()
    };
    order.place(status(1, 1));
    order.place(status(2, 3));
    order.place(status(3, 4));
    let expected = [(1, StopMark::Stale, "removed"), (2, StopMark::SameEffect, "unreadable")];
    assert_eq!(order.stopped(), expected);
}

#[test]
fn only_the_members_that_still_compete_are_kept_and_each_only_once() {
    let mut order = TestOrder::with([
        sent(status(1, 1)),
        failed(status(2, 2)),
        status(3, 3),
        prepared_status(4, 4),
        status(5, 5),
    ]);
    order.place(status(5, 5));
    let expected = TestOrder::with([status(1, 1), status(4, 4), status(5, 5)]);
    assert_eq!(order.members, expected.members);
}

fn placement(before: &Record, after: &Record) -> Option<PlacementReason> {
    OrderSnapshot::of(before).placement_reason(after, &Input::TimePassed)
}

#[test]
fn a_prepared_message_is_placed_when_it_is_committed() {
    let prepared = prepared_status(1, 1);
    assert_eq!(placement(&prepared, &prepared), None);
    assert_eq!(placement(&prepared, &status(1, 1)), Some(PlacementReason::Committed));
}

#[test]
fn ordinary_progress_does_not_place_a_notification_again() {
    let before = status(1, 1);
    for progress in [std::convert::identity, sent, failed, in_doubt] {
        let after = progress(before.clone());
        assert_eq!(placement(&before, &after), None);
        assert_eq!(placement(&after, &after), None);
    }
}

#[test]
fn a_failed_notification_is_placed_again_if_it_reopens_or_regains_its_effect() {
    let revived = Some(PlacementReason::Revived);
    let without_effect = pending(1, 1, None);
    assert_eq!(placement(&failed(without_effect.clone()), &without_effect), revived);
    assert_eq!(placement(&failed(status(1, 1)), &sent(status(1, 1))), revived);
}

#[test]
fn a_superseded_notification_is_placed_again_when_it_turns_out_to_have_been_sent() {
    let superseded = |mut record: Record| {
        record.delivery_state.superseded_by = Some(parse("n-2"));
        record
    };
    let before = superseded(in_doubt(status(1, 1)));
    let after = superseded(sent(status(1, 1)));
    assert_eq!(placement(&before, &before), None);
    assert_eq!(placement(&before, &after), Some(PlacementReason::Revived));
    assert_eq!(placement(&after, &after), None);
}

#[test]
fn a_notification_that_is_put_back_is_placed_again_if_it_has_an_order() {
    let put_back =
        |record: Record| OrderSnapshot::of(&record).placement_reason(&record, &Input::PutBack);
    assert_eq!(put_back(status(1, 1)), Some(PlacementReason::Revived));
    assert_eq!(put_back(received(1, |_| {})), None);
}
