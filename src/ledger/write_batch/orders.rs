//! Loads the notifications about one of a producer's orders, such as order 1042 in a shop, under
//! that order's lock, so that the model can compare them.
//!
//! `model::supersession` decides which of them are stopped.

use std::collections::BTreeSet;

use super::unit_of_work::UnitOfWork;
use crate::{
    ledger::{
        error::{LedgerError, Result},
        requests::{AdmissionPayload, AdmissionRequest, Change},
        store::Transaction,
        tables::orders::order_id,
    },
    model::{Input, OrderingKey, Record, Seq, Tenant, supersession::RecordSet},
};

/// The ordering keys of the notifications that the batch is likely to place in an order: the new
/// ones, and the prepared messages that it commits.
pub(super) async fn ordering_keys_to_lock(
    transaction: &mut Transaction<'_>,
    new: &[&AdmissionRequest],
    changes: &[&Change],
) -> Result<Vec<(Tenant, OrderingKey)>> {
    let commits = changes.iter().filter(|change| change.input.is_commit());
    let committed: Vec<_> = commits.map(|change| change.seq).collect();
    let mut keys = transaction.ordering_keys(&committed).await?;
    keys.extend(new.iter().filter_map(|request| ordering_key_of(request)));
    Ok(keys)
}

/// `None` unless the request can store a notification that is about an order.
pub(super) fn ordering_key_of(request: &AdmissionRequest) -> Option<(Tenant, OrderingKey)> {
    match &request.payload {
        AdmissionPayload::Routed(notification, _) if notification.message.order.is_some() => {
            Some((request.tenant.clone(), notification.message.ordering_key()))
        }
        _ => None,
    }
}

impl UnitOfWork<'_> {
    /// Locks the orders of these ordering keys. Then it locks and loads the notifications `seqs`,
    /// together with those that the keys could conflict with.
    pub async fn lock_with_orders(
        &mut self,
        transaction: &mut Transaction<'_>,
        keys: &[(Tenant, OrderingKey)],
        mut seqs: BTreeSet<Seq>,
    ) -> Result<()> {
        let orders = keys.iter().filter_map(|(tenant, key)| order_id(tenant, key)).collect();
        for (order, stored) in transaction.lock_orders(&orders).await? {
            self.orders.watermarks.entry(order).or_insert(stored);
        }
        seqs.extend(transaction.find_conflicts(keys).await?);
        self.add_stored(transaction.lock_records(&seqs).await?);
        self.unreadable.clone_from(&transaction.rows_set_aside);
        self.orders.unreadable = transaction.watermarks_of_unreadable(&self.unreadable).await?;

        self.orders.members.clear();
        for loaded in self.records.values() {
            let record = &loaded.current;
            if let Some(order) = order_id(&record.tenant, &record.ordering_key) {
                self.orders.members.entry(order).or_default().add(record);
            }
        }
        Ok(())
    }

    /// Has the model compare a notification with the rest of its order, which must be locked.
    pub fn place_in_order(&mut self, seq: Seq) -> Result<()> {
        let record = self.record(seq)?;
        let Some(order) = order_id(&record.tenant, &record.ordering_key) else { return Ok(()) };
        let watermarks = self.orders.watermarks.get(&order).cloned().unwrap_or_default();
        let unreadable = self.orders.unreadable.get(&order).cloned().unwrap_or_default();
        let mut members = self.orders.members.remove(&order).unwrap_or_default();
        if let Some(raised) = members.place(seq, &watermarks, &unreadable, self)? {
            self.writes.watermarks.insert(order.clone(), raised.clone());
            self.orders.watermarks.insert(order.clone(), raised);
        }
        self.orders.members.insert(order, members);
        Ok(())
    }
}

impl RecordSet for UnitOfWork<'_> {
    type Error = LedgerError;

    fn get(&self, seq: Seq) -> Result<&Record> {
        Ok(self.record(seq)?)
    }

    fn apply_input(&mut self, seq: Seq, input: &Input) -> Result<()> {
        self.apply(seq, input, None).map(drop)
    }
}
