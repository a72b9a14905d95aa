//! Finds the notification that a vendor refers to, by our key or by the vendor's message ID.

use crate::{
    ledger::{
        error::Result,
        notification_table::from_either_table,
        rows::message_id_hash,
        store::{Store, row},
    },
    model::{IdempotencyKey, Seq, VendorName},
};

impl Store {
    /// For each pair of a key and a message ID, the notification that it refers to.
    ///
    /// Our key takes precedence over the vendor's message ID. By key, a notification on a route is
    /// found whichever vendor names it, and the model then checks that this vendor can know of it.
    /// A message ID is found with or without its angle brackets.
    pub async fn match_notifications(
        &self,
        vendor: &VendorName,
        references: &[(Option<IdempotencyKey>, Option<&String>)],
    ) -> Result<Vec<Option<Seq>>> {
        let set = references.iter().map(|(key, message_id)| {
            let hash = message_id.map(|id| message_id_hash(id));
            row! { vendor: vendor, idempotency_key: key.as_ref(), id: *message_id, hash: hash }
        });
        let by_key = from_either_table(
            "SELECT seq FROM @table
             WHERE seq = (SELECT seq FROM notification_keys WHERE idempotency_key = $2)
               AND (vendor = $1 OR route IS NOT NULL)",
        );
        let by_message_id = from_either_table(
            "SELECT seq FROM @table @by(@index_by_message_id) WHERE message_id_hash = $4
               AND vendor_message_id IN ($3, '<' || $3 || '>', trim($3, '<>'))
               AND vendor || '' = $1 LIMIT 1",
        );
        let sql = format!("@each SELECT coalesce({by_key}, {by_message_id})");
        let rows = self.fetch_for_rows(set.collect(), &sql).await?;
        rows.iter().map(|row| Ok(row.get::<Option<i64>>(0)?.map(Seq))).collect()
    }

    /// Returns those of the vendor's message IDs that some notification already has.
    pub async fn known_message_ids(&self, ids: &[&String]) -> Result<Vec<String>> {
        let set = ids.iter().map(|&id| row! { id: id, hash: message_id_hash(id) }).collect();
        let found = from_either_table(
            "SELECT seq FROM @table @by(@index_by_message_id)
             WHERE message_id_hash = $2 AND vendor_message_id = $1 LIMIT 1",
        );
        let sql = format!("@each SELECT $1 WHERE {found} IS NOT NULL");
        self.fetch_for_rows(set, &sql).await?.iter().map(|row| row.get(0)).collect()
    }
}
