//! Finds the notification that a vendor refers to, by our key or by the vendor's message ID.

use std::collections::BTreeMap;

use crate::{
    ledger::{
        error::Result,
        store::{Store, row},
    },
    model::{IdempotencyKey, Seq, VendorName},
};

/// A SQL expression for the notification that the row `j` refers to.
///
/// Our key takes precedence over the vendor's message ID. By key, a notification on a route is
/// found whichever vendor names it, and the model then checks that this vendor can know of it. A
/// message ID is found with or without its angle brackets.
pub const MATCH: &str = "coalesce(
    (SELECT n.seq FROM names AS m CROSS JOIN notifications AS n
     WHERE m.idempotency_key = j.idempotency_key AND n.seq = m.seq
       AND (vendor = j.vendor OR route IS NOT NULL) LIMIT 1),
    (SELECT seq FROM notifications @by(notifications_by_message_id)
     WHERE vendor_message_id IN (j.message_id, '<' || j.message_id || '>', trim(j.message_id, '<>'))
       AND vendor || '' = j.vendor LIMIT 1))";

impl Store {
    /// For each pair of a key and a message ID, the notification that it refers to.
    pub async fn match_notifications(
        &self,
        vendor: &VendorName,
        references: &[(Option<IdempotencyKey>, Option<&String>)],
    ) -> Result<Vec<Option<Seq>>> {
        let references = references.iter().enumerate().map(|(position, &(key, message_id))| {
            let key = key.map(|key| key.to_string());
            row! { position: position, vendor: vendor, idempotency_key: key, message_id: message_id }
        });
        let references = references.collect();
        let mut matches = BTreeMap::new();
        for row in
            self.fetch_for_rows(references, &format!("SELECT position, {MATCH} FROM @set")).await?
        {
            matches.insert(row.count::<usize>(0)?, row.get::<Option<i64>>(1)?.map(Seq));
        }
        Ok(matches.into_values().collect())
    }

    /// Returns those of the vendor's message IDs that some notification already has.
    pub async fn known_message_ids(&self, ids: &[&String]) -> Result<Vec<String>> {
        let sql =
            "SELECT j.id FROM @set CROSS JOIN notifications AS n @by(notifications_by_message_id)
                   WHERE n.vendor_message_id = j.id";
        let found =
            self.fetch_for_rows(ids.iter().map(|&id| row! { id: id }).collect(), sql).await?;
        found.iter().map(|row| row.get(0)).collect()
    }
}
