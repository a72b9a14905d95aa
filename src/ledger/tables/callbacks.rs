//! Keeps each authenticated callback that matches no notification yet, until one matches.

use std::{collections::BTreeMap, time::Duration};

use crate::{
    ledger::{
        error::Result,
        rows::json,
        store::{Sql, SqlRow, Store, Transaction, row},
    },
    model::{Callback, IdempotencyKey, Input, Record, Seq, VendorName},
};

const KEPT_FOR: Duration = Duration::from_secs(86_400);

impl Store {
    pub(in crate::ledger) async fn store_unmatched_callbacks(
        &self,
        vendor: &VendorName,
        callbacks: &[&Callback],
    ) -> Result<()> {
        let mut transaction = self.begin().await?;
        transaction.mode().await?.ensure_writable()?;
        let rows = callbacks.iter().map(|callback| {
            row! {
                vendor: vendor,
                idempotency_key: callback.key.map(|key| key.to_string()),
                message_id: callback.message_id.as_ref(),
                received_at: transaction.now,
                callback: json(callback),
            }
        });
        transaction.insert("callbacks", rows.collect()).await?;
        transaction.commit().await
    }

    pub async fn delete_old_callbacks(&self) -> Result<()> {
        let cutoff = self.now() - KEPT_FOR;
        self.delete_in_batches("callbacks", "received_at < $1", cutoff).await
    }

    /// The first stored callback about a message that is not in the ledger, such as one that
    /// `didsend vendor probe` has sent.
    pub async fn find_unmatched_callback(
        &self,
        vendor: &VendorName,
        key: IdempotencyKey,
        message_id: Option<&str>,
    ) -> Result<Option<Callback>> {
        let sql = Sql::new(
            "SELECT callback FROM callbacks
             WHERE vendor = $1 AND (idempotency_key = $2 OR message_id = $3) ORDER BY number LIMIT 1",
        );
        let found = self.fetch_all(sql.bind(vendor).bind(key.to_string()).bind(message_id)).await?;
        found.first().map(|row| row.json(0)).transpose()
    }
}

impl Transaction<'_> {
    /// Removes the stored callbacks that match these records, and returns them as inputs, oldest
    /// first.
    pub async fn take_callbacks(&mut self, records: &[&Record]) -> Result<Vec<(Seq, Input)>> {
        let references = records.iter().map(|record| {
            let key = record.key.to_string();
let message_id = record.vendor_message_id();
            row! { seq: record.seq, vendor: &record.vendor, idempotency_key: key, message_id: message_id }
        });
        let sql = "
            SELECT j.seq, c.number, c.callback, c.vendor FROM @set CROSS JOIN callbacks AS c @by(callbacks_by_key)
            WHERE c.idempotency_key = j.idempotency_key AND c.vendor = j.vendor
            UNION ALL
            SELECT j.seq, c.number, c.callback, c.vendor FROM @set CROSS JOIN callbacks AS c @by(callbacks_by_message_id)
            WHERE c.message_id IN (j.message_id, '<' || j.message_id || '>', trim(j.message_id, '<>'))
              AND c.vendor = j.vendor";
        let mut in_order = BTreeMap::new();
        for row in self.fetch_for_rows(references.collect(), sql).await? {
            in_order.insert((row.get::<i64>(1)?, row.seq()?), row);
        }
        let found: Vec<_> = in_order.into_values().collect();
        self.delete_callbacks(&found).await?;
        Ok(callback_inputs(&found).collect())
    }

    /// Deletes the callbacks whose numbers are in the second column of `found`.
    pub async fn delete_callbacks(&mut self, found: &[SqlRow]) -> Result<()> {
        let numbers = found.iter().map(|row| Ok(row! { number: row.get::<i64>(1)? }));
        self.delete("callbacks", numbers.collect::<Result<_>>()?).await
    }
}

/// Reads rows of `seq, number, callback, vendor`. A damaged callback is logged and skipped, because
/// it is not evidence, and must not fail the commit that takes it.
pub fn callback_inputs(found: &[SqlRow]) -> impl Iterator<Item = (Seq, Input)> {
    let read = |row: &SqlRow| Ok((row.seq()?, Input::CalledBack(row.parsed(3)?, row.json(2)?)));
    found.iter().map(read).filter_map(|result: Result<_>| {
        result.inspect_err(|error| tracing::error!(%error, "a kept callback is dropped")).ok()
    })
}
