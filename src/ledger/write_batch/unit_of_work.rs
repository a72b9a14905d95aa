//! The records that a write batch has loaded, and its changes to them before they are written.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use tokio::time::Instant;

use super::{context::WriteContext, intake_limits::IntakeLimits};
use crate::{
    ledger::{
        error::{LedgerError, Result},
        rows::RowExtras,
        store::Transaction,
        tables::{
            batch_context::BatchContext,
            notifications::LockedRow,
            orders::OrderId,
            pending_writes::{NewContent, PendingWrites},
            row_writes::RowWrite,
            send_blocks::SendBlocks,
        },
    },
    model::{
        Applied, DataLossWindow, HistoryEntry, Input, Policies, Published, Record, Seq,
        SuppressionCause, Time, TransitionError, VendorControls, Watermarks,
        supersession::OrderMembers,
    },
};

const NOT_PUT_BACK: &str = "the notification was set aside as unreadable, and no gateway has put it \
                            back yet; see runbooks/unreadable-row.md";

/// The working set of one write batch. The other files in this folder add its steps as methods.
pub(super) struct UnitOfWork<'a> {
    pub context: &'a WriteContext,
    /// When the transaction began, on the ledger's clock.
    pub now: Time,
    /// When the transaction began, on this process's clock. It is no later than `now`.
    pub began: Instant,
    /// Present during a recovery.
    pub data_loss_window: Option<DataLossWindow>,
    pub may_claim: bool,
    pub has_unmatched_callbacks: bool,
    pub has_suppressions: bool,
    pub to_suppress: Vec<(Seq, SuppressionCause)>,
    pub records: BTreeMap<Seq, LoadedRecord<'a>>,
    /// Notifications that are written even if they are unchanged, because their indexed columns may
    /// be wrong. They were put back, or they seemed due and started nothing.
    pub to_reindex: BTreeSet<Seq>,
    /// Notifications that the batch tried to load, and had to set aside.
    pub unreadable: BTreeSet<Seq>,
    /// The revision of each archive entry that the batch may redrive, by its number.
    pub redrivable_entries: BTreeMap<i64, u32>,
    pub orders: LoadedOrders,
    pub controls: VendorControls,
    pub send_blocks: SendBlocks,
    pub intake_limits: IntakeLimits,
    pub writes: PendingWrites<'a>,
}

pub(super) struct LoadedRecord<'a> {
    pub origin: RecordOrigin<'a>,
    /// Shared with the answers, and copied only when it changes.
    pub current: Arc<Record>,
    pub extras: RowExtras,
    pub new_entries: Vec<HistoryEntry>,
}

pub(super) enum RecordOrigin<'a> {
    /// The record as it was read from the database.
    Stored(Arc<Record>),
    New(NewContent<'a>),
}

#[derive(Default)]
pub(super) struct LoadedOrders {
    /// The watermarks of each order that the batch has locked.
    pub watermarks: BTreeMap<OrderId, Watermarks>,
    /// Watermarks that stand in for an order's unreadable notifications. They are never stored.
    pub unreadable: BTreeMap<OrderId, Watermarks>,
    pub members: BTreeMap<OrderId, OrderMembers>,
}

impl<'a> UnitOfWork<'a> {
    /// Fails if the ledger's mode allows no writes.
    pub fn new(
        context: &'a WriteContext,
        transaction: &Transaction<'_>,
        start: BatchContext,
    ) -> Result<Self> {
        let BatchContext { mode, controls, send_blocks, has_unmatched_callbacks, has_suppressions } =
            start;
        Ok(Self {
            context,
            now: transaction.now,
            began: transaction.began,
            data_loss_window: mode.ensure_writable()?,
            may_claim: !mode.is_marking(),
            has_unmatched_callbacks,
            has_suppressions,
            to_suppress: Vec::new(),
            records: BTreeMap::new(),
            to_reindex: BTreeSet::new(),
            unreadable: BTreeSet::new(),
            redrivable_entries: BTreeMap::new(),
            orders: LoadedOrders::default(),
            controls,
            send_blocks,
            intake_limits: IntakeLimits::default(),
            writes: PendingWrites::default(),
        })
    }

    /// Adds records that were read from the database. A record that is already loaded is kept,
    /// because it is at least as new as the stored one.
    pub fn add_stored(&mut self, rows: impl IntoIterator<Item = LockedRow>) {
        for LockedRow { record: current, extras } in rows {
            self.records.entry(current.seq).or_insert_with(|| LoadedRecord {
                origin: RecordOrigin::Stored(current.clone()),
                current,
                extras,
                new_entries: Vec::new(),
            });
        }
    }

    pub fn record(&self, seq: Seq) -> Result<&Arc<Record>> {
        Ok(&self.records.get(&seq).ok_or_else(|| missing(seq))?.current)
    }

    /// Returns an error for the caller if a revision is expected, and the notification is at
    /// another.
    pub fn check_revision(
        &self,
        seq: Seq,
        expected: Option<u32>,
    ) -> Result<Option<TransitionError>> {
        let revision = self.record(seq)?.delivery_state.history_len;
        if expected.is_some_and(|expected| expected != revision) {
            return Ok(Some(TransitionError::Changed(revision)));
        }
        Ok(None)
    }

    /// Applies an input to one record through the model, and queues what that adds to the history.
    pub fn apply(&mut self, seq: Seq, input: &Input, reply: Option<&'a str>) -> Result<Applied> {
        let extras = &mut self.records.get_mut(&seq).ok_or_else(|| missing(seq))?.extras;
        match input {
            _ if extras.set_aside_at.is_none() => {}
            Input::WasSetAside { .. } => {}
            Input::PutBack => {
                extras.set_aside_at = None;
                self.to_reindex.insert(seq);
            }
            // A repeat calls the vendor, which must wait until the notification is put back.
            Input::RepeatNow(_) => return Err(LedgerError::Refused(NOT_PUT_BACK.into())),
            // Apply a missed restore first, or a timer could expire a message that was already sent.
            _ => {
                let data_loss_window = self.data_loss_window;
                let missed = Input::WasSetAside { clock_step: Duration::ZERO, data_loss_window };
                self.apply_to_record(seq, &missed, None)?;
            }
        }
        self.apply_to_record(seq, input, reply)
    }

    fn apply_to_record(
        &mut self,
        seq: Seq,
        input: &Input,
        reply: Option<&'a str>,
    ) -> Result<Applied> {
        let loaded = self.records.get_mut(&seq).ok_or_else(|| missing(seq))?;
        let record = Arc::make_mut(&mut loaded.current);
        let published = record.published();
        let now = match input {
            // While we waited for the row's lock, another gateway may rightly have written a time
            // later than `self.now`. That must not be mistaken for a time in the future.
            Input::ClockSteppedBack(_) => self.now + self.began.elapsed(),
            _ => self.now,
        };
        let lease = self.context.local_calls.lease_of(record, now);
        let applied = record.apply_with_lease(lease, input, &self.context.policies, now);
        self.queue_history_and_events(seq, &applied, published, reply)?;
        self.to_suppress.extend(applied.to_suppress.iter().map(|&cause| (seq, cause)));
        Ok(applied)
    }

    /// Queues the new history entries, and the events for what is new since `published`.
    pub fn queue_history_and_events(
        &mut self,
        seq: Seq,
        applied: &Applied,
        published: Published,
        reply: Option<&'a str>,
    ) -> Result<()> {
        let LoadedRecord { current: record, new_entries, .. } =
            self.records.get_mut(&seq).ok_or_else(|| missing(seq))?;
        for entry in &applied.entries {
            // A reply may echo the content.
            if let Some(reply) = reply
                && entry.event.has_reply()
                && record.has_content()
                && !record.delivery_state.is_sensitive
            {
                self.writes.replies.push((seq, entry.position, reply));
            }
            new_entries.push(entry.clone());
        }
        for subscription in &self.context.subscriptions {
            for topic in record.published().topics_since(published) {
                if subscription.wants(topic, &record.tenant) {
                    let event = record.subscriber_event(topic, self.now);
                    self.writes.events.push((&subscription.name, event));
                }
            }
        }
        Ok(())
    }

    /// Adds every new or changed record to the pending writes, and returns them.
    pub fn into_writes(mut self) -> PendingWrites<'a> {
        // A request that was rendered in this batch may already be of no use.
        self.writes.requests.retain(|(seq, _), _| {
            self.records.get(seq).is_some_and(|loaded| {
                loaded.current.has_content() && !loaded.current.is_done_with_requests()
            })
        });
        for LoadedRecord { origin, mut current, extras, new_entries } in self.records.into_values()
        {
            let before = match &origin {
                RecordOrigin::Stored(stored) => Some(&**stored),
                RecordOrigin::New(_) => None,
            };
            if self.writes.remove_lost_data(before, &current) {
                Arc::make_mut(&mut current).forget_correction_hashes();
            }
            match origin {
                RecordOrigin::Stored(stored) => {
                    let is_unchanged = stored.delivery_state == current.delivery_state
                        && stored.vendor == current.vendor;
                    if is_unchanged && !self.to_reindex.contains(&current.seq) {
                        continue;
                    }
                    if current.is_done_with_requests()
                        && !stored.is_done_with_requests()
                        && may_have_stored_request(&current, &self.context.policies)
                    {
                        self.writes.done_with_requests.push(current.seq);
                    }
                    self.writes.add_to_count(&stored, -1);
                }
                RecordOrigin::New(content) => self.writes.new.push(content),
            }
            self.writes.add_to_count(&current, 1);
            self.writes.rows.push(RowWrite { record: current, extras, new_entries });
        }
        self.writes
    }
}

/// False for the usual case of one call, to a vendor with no idempotency key, that raised no doubt.
fn may_have_stored_request(record: &Record, policies: &Policies) -> bool {
    match record.last_call_number() {
        0 => false,
        1 => {
            let has_key = |call| policies.of(record.vendor_of(call)).has_idempotency_key();
            record.delivery_state.first_doubt.is_some()
                || record.delivery_state.calls.iter().any(has_key)
        }
        _ => true,
    }
}

fn missing(seq: Seq) -> LedgerError {
    LedgerError::Unreadable(format!("number {} is missing", seq.0))
}
