//! Applies each callback to the notification that it is about, or stores it until there is one.

use crate::{
    ledger::{
        error::Result,
        handle::Ledger,
        query::MATCH,
        requests::{Change, WorkRequest},
        store::Sql,
        tables::callbacks::callback_inputs,
    },
    model::{Callback, Input, Time, VendorName},
};

const ROWS_AT_ONCE: u32 = 1000;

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
        let sql = format!(
            "SELECT {MATCH}, number, callback, vendor FROM callbacks AS j
             WHERE received_at >= $1 AND {MATCH} IS NOT NULL LIMIT {ROWS_AT_ONCE}"
        );
        loop {
            let found = self.fetch_all(Sql::new(&sql).bind(since)).await?;
            if found.is_empty() {
                return Ok(());
            }
            let changes =
                callback_inputs(&found).map(|(seq, input)| Change::new(seq, input)).collect();
            self.work(WorkRequest { changes, claim: None }).await?;
            let mut transaction = self.begin().await?;
            transaction.delete_callbacks(&found).await?;
            transaction.commit().await?;
        }
    }
}
