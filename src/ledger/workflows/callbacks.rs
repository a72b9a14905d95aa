//! Applies each callback to the notification that it is about, or stores it until there is one.

use std::collections::BTreeMap;

use crate::{
    ledger::{
        error::Result,
        handle::Ledger,
        requests::{Change, WorkRequest},
    },
    model::{Callback, Input, Time, VendorName},
};

impl Ledger {
    /// Returns once every callback is durable. The count is of those that matched no notification.
    pub async fn record_callbacks(
        &self,
        vendor: &VendorName,
        callbacks: &[Callback],
    ) -> Result<usize> {
        let references: Vec<_> =
            callbacks.iter().map(|callback| (callback.key, callback.message_id.as_ref())).collect();
        let matches = self.match_notifications(vendor, &references).await?;
        let mut changes = Vec::new();
        let mut unmatched = Vec::new();
        for (callback, seq) in callbacks.iter().zip(matches) {
            match seq {
                Some(seq) => changes
                    .push(Change::new(seq, Input::CalledBack(vendor.clone(), callback.clone()))),
                None => unmatched.push(callback),
            }
        }
        if !changes.is_empty() {
            self.work(WorkRequest { changes, claim: None }).await?;
        }
        if !unmatched.is_empty() {
            self.store_unmatched_callbacks(vendor, &unmatched).await?;
        }
        Ok(unmatched.len())
    }

    /// Applies the stored callbacks, received since `since`, that now match a notification.
    ///
    /// A write batch applies the early callbacks for the notifications that it makes matchable.
    /// This catches a callback that was being stored at that very moment.
    pub async fn apply_unmatched_callbacks(&self, since: Time) -> Result<()> {
        let mut after = (since, 0);
        loop {
            let stored = self.callbacks_after(after).await?;
            let Some(last) = stored.last() else { return Ok(()) };
            after = (last.received_at, last.number);

            let mut by_vendor = BTreeMap::<_, Vec<_>>::new();
            for one in &stored {
                if let Some((vendor, callback)) = &one.callback {
                    by_vendor.entry(vendor).or_default().push((one.number, callback));
                }
            }
            for (vendor, callbacks) in by_vendor {
                self.apply_stored(vendor, &callbacks).await?;
            }
        }
    }

    /// Applies and deletes those of the numbered callbacks that match a notification.
    async fn apply_stored(&self, vendor: &VendorName, stored: &[(i64, &Callback)]) -> Result<()> {
        let references: Vec<_> = stored
            .iter()
            .map(|(_, callback)| (callback.key, callback.message_id.as_ref()))
            .collect();
        let matches = self.match_notifications(vendor, &references).await?;
        let mut changes = Vec::new();
        let mut applied = Vec::new();
        for (&(number, callback), seq) in stored.iter().zip(matches) {
            if let Some(seq) = seq {
                changes.push(Change::new(seq, Input::CalledBack(vendor.clone(), callback.clone())));
                applied.push(number);
            }
        }
        if changes.is_empty() {
            return Ok(());
        }
        self.work(WorkRequest { changes, claim: None }).await?;
        let mut transaction = self.begin().await?;
        transaction.delete_callbacks(&applied).await?;
        transaction.commit().await
    }
}
