//! Keeps each authenticated callback that matches no notification yet, until one matches.

use std::{collections::BTreeMap, time::Duration};

use crate::{
    ledger::{
        encoding::json,
        error::Result,
        store::{Sql, SqlRow, Store, Transaction, row},
    },
    model::{Callback, IdempotencyKey, Input, Record, Seq, Time, VendorName},
};

const KEPT_FOR: Duration = Duration::from_secs(86_400);
const ROWS_AT_ONCE: usize = 1000;

pub struct StoredCallback {
    pub number: i64,
    pub received_at: Time,
    /// `None` if it is damaged.
    pub callback: Option<(VendorName, Callback)>,
}

impl Store {
    /// The next few stored callbacks after the one with this time of arrival and this number.
    pub(in crate::ledger) async fn callbacks_after(
        &self,
        (received_at, number): (Time, i64),
    ) -> Result<Vec<StoredCallback>> {
        let sql = Sql::new(
            "SELECT received_at, number, callback, vendor FROM callbacks
             WHERE received_at >= $1 AND (received_at > $1 OR number > $2)
             ORDER BY received_at, number",
        );
        let read = |row: &SqlRow| {
            let callback = read_callback(row);
            Ok(StoredCallback { received_at: row.time(0)?, number: row.get(1)?, callback })
        };
        let sql = sql.bind(received_at).bind(number).limit(ROWS_AT_ONCE);
        self.fetch_all(sql).await?.iter().map(read).collect()
    }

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
        let numbers: Vec<_> = in_order.keys().map(|(number, _)| *number).collect();
        self.delete_callbacks(&numbers).await?;
        let inputs = in_order.into_iter().filter_map(|((_, seq), row)| {
            let (vendor, callback) = read_callback(&row)?;
            Some((seq, Input::CalledBack(vendor, callback)))
        });
        Ok(inputs.collect())
    }

    pub async fn delete_callbacks(&mut self, numbers: &[i64]) -> Result<()> {
        self.delete("callbacks", numbers.iter().map(|&number| row! { number: number }).collect())
            .await
    }
}

/// Reads the callback and its vendor from the third and fourth columns. A damaged callback is
/// logged and skipped, because it is not evidence, and must not fail the commit that takes it.
fn read_callback(row: &SqlRow) -> Option<(VendorName, Callback)> {
    let read = row.parsed(3).and_then(|vendor| Ok((vendor, row.json(2)?)));
    read.inspect_err(|error| tracing::error!(%error, "a kept callback is dropped")).ok()
}
