//! Finds the notification that a callback is about, and keeps the callback until there is one.

use std::{collections::BTreeMap, time::Duration};

use super::{
    Change, Ledger, Result, Work,
    rows::json,
    store::{Row, Sql, Store, Transaction, row},
};
use crate::model::{Callback, Evidence, IdempotencyKey, Record, Seq, Time, VendorName};

const KEPT_FOR: Duration = Duration::from_secs(86_400);
const AT_ONCE: u32 = 1000;

/// The notification that the callback `j` is about. Our key outranks the vendor's ID. It finds a
/// row on a route whichever vendor names it, and the rules then ask whether that one can know of it.
/// An ID is found with or without its angle brackets.
pub(super) const MATCH: &str = "coalesce(
    (SELECT n.seq FROM names AS m CROSS JOIN notifications AS n
     WHERE m.idempotency_key = j.idempotency_key AND n.seq = m.seq
       AND (vendor = j.vendor OR route IS NOT NULL) LIMIT 1),
    (SELECT seq FROM notifications @by(notifications_by_message_id)
     WHERE vendor_message_id IN (j.message_id, '<' || j.message_id || '>', trim(j.message_id, '<>'))
       AND vendor || '' = j.vendor LIMIT 1))";

impl Ledger {
    /// Returns once each is durable, as evidence or kept. The count is of those kept.
    pub async fn hear(&self, vendor: &VendorName, callbacks: &[Callback]) -> Result<usize> {
        let names: Vec<_> = callbacks.iter().map(|it| (it.key, it.message_id.as_ref())).collect();
        let matches = self.identify(vendor, &names).await?;
        let (mut changes, mut strangers) = (Vec::new(), Vec::new());
        for (callback, seq) in callbacks.iter().zip(matches) {
            match seq {
                Some(seq) => changes
                    .push(Change::new(seq, Evidence::CalledBack(vendor.clone(), callback.clone()))),
                None => strangers.push(callback),
            }
        }
        if !changes.is_empty() {
            self.work(Work { changes, claim: None }).await?;
        }
        if !strangers.is_empty() {
            self.keep_callbacks(vendor, &strangers).await?;
        }
        Ok(strangers.len())
    }

    /// A group takes the kept callbacks of the rows that it names. This catches one that was being
    /// kept at that very moment, among those received after `since`.
    pub async fn match_kept_callbacks(&self, since: Time) -> Result<()> {
        let sql = format!(
            "SELECT {MATCH}, number, callback, vendor FROM callbacks AS j
             WHERE received_at >= $1 AND {MATCH} IS NOT NULL LIMIT {AT_ONCE}"
        );
        while let found @ [_, ..] = &*self.all(Sql::new(&sql).bind(since)).await? {
            let changes =
                readable(found).map(|(seq, evidence)| Change::new(seq, evidence)).collect();
            self.work(Work { changes, claim: None }).await?;
            let mut transaction = self.begin().await?;
            transaction.forget_callbacks(found).await?;
            transaction.commit().await?;
        }
        Ok(())
    }
}

impl Store {
    async fn keep_callbacks(&self, vendor: &VendorName, callbacks: &[&Callback]) -> Result<()> {
        let mut transaction = self.begin().await?;
        transaction.standing().await?.gap_if_live()?;
        let rows = callbacks.iter().map(|it| {
            row! {
                vendor: vendor,
                idempotency_key: it.key.map(|key| key.to_string()),
                message_id: it.message_id.as_ref(),
                received_at: transaction.now,
                callback: json(it),
            }
        });
        transaction.insert("callbacks", rows.collect()).await?;
        transaction.commit().await
    }

    pub async fn drop_old_callbacks(&self) -> Result<()> {
        let cutoff = self.now() - KEPT_FOR;
        self.in_batches("callbacks", "received_at < $1", "DELETE FROM callbacks", cutoff).await
    }

    /// The first that names a message which is in no notification, as a probe's is.
    pub async fn kept_callback(
        &self,
        vendor: &VendorName,
        key: IdempotencyKey,
        message_id: Option<&str>,
    ) -> Result<Option<Callback>> {
        let sql = Sql::new(
            "SELECT callback FROM callbacks
             WHERE vendor = $1 AND (idempotency_key = $2 OR message_id = $3) ORDER BY number LIMIT 1",
        );
        let found = self.all(sql.bind(vendor).bind(key.to_string()).bind(message_id)).await?;
        found.first().map(|row| row.json(0)).transpose()
    }
}

impl Transaction<'_> {
    /// Removes and returns the kept callbacks that name these records, oldest first.
    pub(super) async fn take_callbacks(
        &mut self,
        records: &[&Record],
    ) -> Result<Vec<(Seq, Evidence)>> {
        let names = records.iter().map(|it| {
            let (key, message_id) = (it.key.to_string(), it.vendor_message_id());
            row! { seq: it.seq, vendor: &it.vendor, idempotency_key: key, message_id: message_id }
        });
        let sql = "
            SELECT j.seq, c.number, c.callback, c.vendor FROM @set CROSS JOIN callbacks AS c @by(callbacks_by_key)
            WHERE c.idempotency_key = j.idempotency_key AND c.vendor = j.vendor
            UNION ALL
            SELECT j.seq, c.number, c.callback, c.vendor FROM @set CROSS JOIN callbacks AS c @by(callbacks_by_message_id)
            WHERE c.message_id IN (j.message_id, '<' || j.message_id || '>', trim(j.message_id, '<>'))
              AND c.vendor = j.vendor";
        let mut in_order = BTreeMap::new();
        for row in self.all_over(names.collect(), sql).await? {
            in_order.insert((row.get::<i64>(1)?, row.seq()?), row);
        }
        let found: Vec<_> = in_order.into_values().collect();
        self.forget_callbacks(&found).await?;
        Ok(readable(&found).collect())
    }

    /// By the number in each row's second column.
    async fn forget_callbacks(&mut self, found: &[Row]) -> Result<()> {
        let numbers = found.iter().map(|row| Ok(row! { number: row.get::<i64>(1)? }));
        self.delete("callbacks", numbers.collect::<Result<_>>()?).await
    }
}

/// A kept callback that cannot be read is no evidence, and must not fail the commit that takes it.
fn readable(found: &[Row]) -> impl Iterator<Item = (Seq, Evidence)> {
    let read = |row: &Row| Ok((row.seq()?, Evidence::CalledBack(row.parsed(3)?, row.json(2)?)));
    found.iter().map(read).filter_map(|result: Result<_>| {
        result.inspect_err(|error| tracing::error!(%error, "a kept callback is dropped")).ok()
    })
}
