//! Applies inputs to stored notifications, with their consequences for replays and for orders.

use std::collections::BTreeSet;

use super::unit_of_work::{LoadedRecord, RecordOrigin, UnitOfWork};
use crate::{
    ledger::{
        error::Result,
        requests::{Change, ChangeResult, WorkResult},
        store::Transaction,
    },
    model::{
        Applied, Input, Seq,
        replay_cancellation::{ReplaySnapshot, check_against_descendants},
        supersession::{OrderSnapshot, PlacementReason},
    },
};

impl<'a> UnitOfWork<'a> {
    /// Applies one request's changes, in order.
    pub async fn apply_changes(
        &mut self,
        transaction: &mut Transaction<'_>,
        changes: &'a [Change],
    ) -> Result<WorkResult> {
        let mut result = WorkResult::default();
        for change in changes {
            let seq = change.seq;
            if !self.records.contains_key(&seq) {
                result.changed.push(None);
                continue;
            }
            let Applied { entries, error, started, .. } =
                match self.check_revision(seq, change.revision)? {
                    Some(error) => Applied { error: Some(error), ..Applied::default() },
                    None => {
                        let reply = change.reply.as_deref();
                        self.apply_with_consequences(transaction, seq, &change.input, reply).await?
                    }
                };
            if let Some(audit_entry) = &change.audit_entry
                && error.is_none()
                && !entries.is_empty()
            {
                self.writes.audit_entries.push(audit_entry);
            }
            let record = self.record(seq)?.clone();
            if started.is_some() {
                result.jobs.push(self.job_for_requested_repeat(record.clone()));
            }
            if let Some(request) = &change.request
                && request.call == record.last_call_number()
            {
                self.writes.requests.insert((seq, request.fingerprint), request.encoded.clone());
            }
            result.changed.push(Some(ChangeResult { record, entries, error }));
        }
        Ok(result)
    }

    /// Applies callbacks that arrived early, to the notifications that this batch has inserted or
    /// has given a vendor message ID.
    pub async fn apply_early_callbacks(&mut self, transaction: &mut Transaction<'_>) -> Result<()> {
        if !self.has_unmatched_callbacks {
            return Ok(());
        }
        let newly_matchable =
            self.records.values().filter(|LoadedRecord { origin, current, .. }| {
                if !self.context.policies.of(&current.vendor).calls_back {
                    return false;
                }
                match origin {
                    RecordOrigin::New(..) => true,
                    RecordOrigin::Stored(stored) => {
                        stored.vendor_message_id() != current.vendor_message_id()
                    }
                }
            });
        let records: Vec<_> = newly_matchable.map(|loaded| &*loaded.current).collect();
        for (seq, input) in transaction.take_callbacks(&records).await? {
            self.apply_with_consequences(transaction, seq, &input, None).await?;
        }
        Ok(())
    }

    /// Applies an input to one notification. Then it applies whatever the model says follows from
    /// that, for the notification's replays and for the rest of its order.
    async fn apply_with_consequences(
        &mut self,
        transaction: &mut Transaction<'_>,
        seq: Seq,
        input: &Input,
        reply: Option<&'a str>,
    ) -> Result<Applied> {
        let before = self.record(seq)?;
        let order_snapshot = OrderSnapshot::of(before);
        let replay_snapshot = ReplaySnapshot::of(before);
        let descendants = self.load_descendants(transaction, seq).await?;
        let replays = descendants.iter().filter_map(|&replay| self.record(replay).ok());
        if let Err(error) = check_against_descendants(input, replays.map(|replay| &**replay)) {
            return Ok(Applied { error: Some(error), ..Applied::default() });
        }

        let applied = self.apply(seq, input, reply)?;

        if let Some(cancel) = replay_snapshot.cancellation_for_descendants(self.record(seq)?) {
            for descendant in descendants {
                self.apply(descendant, &cancel, None)?;
            }
        }

        let after = self.record(seq)?;
        match order_snapshot.placement_reason(after, input) {
            None => {}
            // The batch locked this order at its start.
            Some(PlacementReason::Committed) => self.place_in_order(seq)?,
            // This is too rare to lock the order in advance. If locking it now causes a deadlock,
            // the batch starts again.
            Some(PlacementReason::Revived) => {
                let key = [(after.tenant.clone(), after.ordering_key.clone())];
                self.lock_with_orders(transaction, &key, BTreeSet::new()).await?;
                self.place_in_order(seq)?;
            }
        }
        Ok(applied)
    }

    /// Locks and loads a notification's replay, the replay of that replay, and so on.
    async fn load_descendants(
        &mut self,
        transaction: &mut Transaction<'_>,
        mut seq: Seq,
    ) -> Result<Vec<Seq>> {
        let mut descendants = Vec::new();
        while let Some(replay) = self.load_replay(transaction, seq).await? {
            descendants.push(replay);
            seq = replay;
        }
        Ok(descendants)
    }

    /// `None` if the notification has no replay, or if the replay is removed or cannot be read.
    async fn load_replay(
        &mut self,
        transaction: &mut Transaction<'_>,
        seq: Seq,
    ) -> Result<Option<Seq>> {
        let original = self.record(seq)?;
        let Some(id) = &original.delivery_state.replayed_as else { return Ok(None) };
        let tenant = &original.tenant;
        for LoadedRecord { current, .. } in self.records.values() {
            if current.id == *id && current.tenant == *tenant {
                return Ok(Some(current.seq));
            }
        }
        let taken_ids = transaction.taken_ids(&[&self.context.namespace.key(tenant, id)]).await?;
        let seqs = taken_ids.into_values().map(|taken| taken.seq).collect();
        let found = transaction.lock_records(&seqs).await?;
        let replay = found.first().map(|row| row.record.seq);
        self.add_stored(found);
        Ok(replay)
    }
}
