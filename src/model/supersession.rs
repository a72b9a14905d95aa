//! Compares a notification with the others for the same order, and stops those that it makes
//! pointless, or stops the notification itself.
//!
//! The comparison of one pair is in [`Record::gives_way_to`] and [`Record::stopped_by`]. This file
//! says which pairs are compared, in what sequence, and when the comparison is made again.

use std::collections::BTreeMap;

use super::{
    ids::Seq, input::Input, order::Watermarks, ordering_key::Supersession, record::Record,
    state::State,
};

/// The records that a comparison reads and changes, all in memory.
///
/// Stopping one notification can change how the next pair compares, so each decision is applied
/// before the next one is made.
pub trait RecordSet {
    type Error;

    fn get(&self, seq: Seq) -> Result<&Record, Self::Error>;

    fn apply_input(&mut self, seq: Seq, input: &Input) -> Result<(), Self::Error>;
}

/// The notifications of one order that could stop another or be stopped, by effect.
#[derive(Debug, Default, PartialEq)]
pub struct OrderMembers(BTreeMap<Option<String>, Vec<Seq>>);

impl OrderMembers {
    /// Adds a notification without comparing it with the others.
    pub fn add(&mut self, record: &Record) {
        self.0.entry(record.ordering_key.effect.clone()).or_default().push(record.seq);
    }

    /// Compares a notification with the members, stops every loser, and adds it as a member.
    /// Returns the order's new watermarks if the notification's cancellation raised them.
    ///
    /// `unreadable` stands in for the members that cannot be read, which may have been sent.
    pub fn place<R: RecordSet>(
        &mut self,
        seq: Seq,
        watermarks: &Watermarks,
        unreadable: &Watermarks,
        records: &mut R,
    ) -> Result<Option<Watermarks>, R::Error> {
        let record = records.get(seq)?;
        let effect = record.ordering_key.effect.clone();
        let raised = raised_by_cancellation(watermarks, record);
        let supersession = record.stopped_by(watermarks).or_else(|| record.stopped_by(unreadable));
        stop(records, seq, supersession)?;

        if let Some(raised) = &raised {
            for &member in self.0.values().flatten() {
                let supersession = records.get(member)?.stopped_by(raised);
                stop(records, member, supersession)?;
            }
        }

        let has_effect = effect.is_some();
        let same_effect = self.0.entry(effect).or_default();
        if has_effect {
            resolve_conflicts(records, seq, same_effect)?;
            // Forget the members that are out of the contest, so that many versions of one order
            // do not cost quadratic time.
            same_effect.retain(|&member| member != seq && records.get(member).is_ok_and(competes));
        }
        same_effect.push(seq);
        Ok(raised)
    }
}

/// The new watermarks, if `record` cancels its order at a higher version than any before it.
fn raised_by_cancellation(watermarks: &Watermarks, record: &Record) -> Option<Watermarks> {
    let cancellation = record.cancellation()?;
    if watermarks.cancelled.as_ref().is_some_and(|highest| cancellation.rank <= highest.rank) {
        return None;
    }
    let mut raised = watermarks.clone();
    raised.cancelled = Some(cancellation);
    Some(raised)
}

/// Stops `newcomer` if it gives way to one of `others`, and then stops the others that give way to
/// it.
fn resolve_conflicts<R: RecordSet>(
    records: &mut R,
    newcomer: Seq,
    others: &[Seq],
) -> Result<(), R::Error> {
    let record = records.get(newcomer)?;
    // If it gives way to several, its history names the highest version, and the earliest of those.
    let winner = others
        .iter()
        .filter_map(|&other| records.get(other).ok())
        .filter_map(|other| Some((other, record.gives_way_to(other, true)?)))
        .max_by_key(|(other, _)| (other.rank(), std::cmp::Reverse(other.seq)));
    let supersession = winner.map(|(_, supersession)| supersession);
    stop(records, newcomer, supersession)?;

    for &other in others {
        let supersession = records.get(other)?.gives_way_to(records.get(newcomer)?, false);
        stop(records, other, supersession)?;
    }
    Ok(())
}

fn competes(record: &Record) -> bool {
    record.can_be_stopped() || record.holds_its_effect()
}

fn stop<R: RecordSet>(
    records: &mut R,
    seq: Seq,
    supersession: Option<Supersession>,
) -> Result<(), R::Error> {
    match supersession {
        Some(supersession) => records.apply_input(seq, &Input::Superseded(supersession)),
        None => Ok(()),
    }
}

/// Why a stored notification must be [placed](OrderMembers::place) in its order again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PlacementReason {
    /// It was a prepared message, and has just been committed.
    Committed,
    /// Late evidence or an operator has brought it back into the contest.
    Revived,
}

/// What mattered to a notification's order before an input was applied to the notification.
#[derive(Clone, Copy)]
pub struct OrderSnapshot {
    was_committed: bool,
    could_be_stopped: bool,
    held_its_effect: bool,
    was_sent: bool,
}

impl OrderSnapshot {
    pub fn of(before: &Record) -> Self {
        Self {
            was_committed: before.is_committed(),
            could_be_stopped: before.can_be_stopped(),
            held_its_effect: before.holds_its_effect(),
            was_sent: before.state() == State::Sent,
        }
    }

    /// Says whether the notification must be placed again, now that `input` has made it `after`.
    pub fn placement_reason(self, after: &Record, input: &Input) -> Option<PlacementReason> {
        after.ordering_key.order.as_ref()?;
        if after.is_committed() && !self.was_committed {
            return Some(PlacementReason::Committed);
        }
        let is_reopened = after.can_be_stopped() && !self.could_be_stopped;
        let regained_its_effect = after.holds_its_effect() && !self.held_its_effect;
        // The notification that superseded this one must now give way instead.
        let was_sent_anyway = !self.was_sent
            && after.state() == State::Sent
            && after.delivery_state.superseded_by.is_some();
        // It missed every comparison that was made while it could not be read.
        let is_put_back = matches!(input, Input::PutBack);
        if is_reopened || regained_its_effect || was_sent_anyway || is_put_back {
            Some(PlacementReason::Revived)
        } else {
            None
        }
    }
}
