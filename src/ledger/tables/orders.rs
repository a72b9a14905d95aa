//! The statements for producers' orders, such as order 1042 in a shop. They lock an order, store
//! its watermarks, and find its conflicting notifications. `model/order.rs` explains the rules.

use std::collections::{BTreeMap, BTreeSet};

use super::notifications::seq_rows;
use crate::{
    ledger::{
        encoding::json,
        error::Result,
        notification_table::{NotificationTable, in_both_tables},
        store::{Sql, SqlRow, Store, Transaction, row},
    },
    model::{OrderingKey, Rank, Seq, Tenant, Watermarks},
};

/// An order's ID is unique within its tenant.
pub type OrderId = (Tenant, String);

pub fn order_id(tenant: &Tenant, key: &OrderingKey) -> Option<OrderId> {
    let order = key.order.as_ref()?;
    Some((tenant.clone(), order.id.clone()))
}

impl Store {
    pub async fn watermarks(&self, tenant: &Tenant, order: &str) -> Result<Watermarks> {
        let sql = Sql::new(
            "SELECT marks FROM orders WHERE tenant = $1 AND id = $2 AND marks IS NOT NULL",
        );
        self.fetch_all(sql.bind(tenant).bind(order))
            .await?
            .first()
            .map_or(Ok(Watermarks::default()), |row| row.json(0))
    }
}

impl Transaction<'_> {
    /// An ordering key never changes, so it can be read before any lock is taken.
    pub async fn ordering_keys(&mut self, seqs: &[Seq]) -> Result<Vec<(Tenant, OrderingKey)>> {
        // Only a prepared message can be committed, and it is open.
        let sql = "@each SELECT tenant, ordering_key FROM open_notifications WHERE seq = $1";
        let rows = self.fetch_for_rows(seq_rows(seqs), sql).await?;
        // A notification that cannot be read is skipped here, and set aside when it is locked.
        Ok(rows.iter().filter_map(|row| Some((row.parsed(0).ok()?, row.json(1).ok()?))).collect())
    }

    /// Keeps other transactions from adding to these orders. Returns their watermarks.
    pub async fn lock_orders(
        &mut self,
        orders: &BTreeSet<OrderId>,
    ) -> Result<BTreeMap<OrderId, Watermarks>> {
        let set = orders.iter().map(|(tenant, id)| row! { tenant: tenant, id: id }).collect();
        let sql = "INSERT INTO orders (@columns) @values
                   ON CONFLICT (tenant, id) DO UPDATE SET marks = orders.marks
            RETURNING tenant, id, coalesce(marks, '{}')";
        let watermarks = |row: &SqlRow| Ok(((row.parsed(0)?, row.get(1)?), row.json(2)?));
        self.fetch_for_rows(set, sql).await?.iter().map(watermarks).collect()
    }

    pub async fn store_watermarks(&mut self, orders: &BTreeMap<OrderId, Watermarks>) -> Result<()> {
        let set = orders.iter().map(|((tenant, id), watermarks)| {
            row! { tenant: tenant, id: id, marks: json(watermarks) }
        });
        let sql = "UPDATE orders AS o SET marks = j.marks FROM @set WHERE o.tenant = j.tenant AND o.id = j.id";
        self.execute_for_rows(set.collect(), sql).await.map(drop)
    }

    /// The notifications that could stop, or be stopped by, ones with these ordering keys. For an
    /// effect, those are its open holders and its highest SENT version. For a cancellation, they
    /// are all the open notifications of the order.
    pub async fn find_conflicts(&mut self, keys: &[(Tenant, OrderingKey)]) -> Result<Vec<Seq>> {
        let wanted = keys.iter().filter_map(|(tenant, OrderingKey { order, effect, .. })| {
            let order = order.as_ref().filter(|order| order.cancelled || effect.is_some())?;
            Some((tenant, &order.id, effect.as_ref(), order.cancelled))
        });
        // The set has a row for each state, because PostgreSQL uses no index column after one
        // that is compared with a list.
        let set =
            BTreeSet::from_iter(wanted).into_iter().flat_map(|(tenant, id, effect, cancels)| {
                let states: &[&str] = if cancels {
                    &["PENDING", "SENDING", "UNKNOWN", "SENT", "PREPARED"]
                } else {
                    &["PENDING", "SENDING", "UNKNOWN", "SENT"]
                };
                states.iter().map(move |&state| {
                    row! { tenant: tenant, id: id, effect: effect, cancels: cancels, state: state }
                })
            });
        // This is one statement, so a notification that is just becoming SENT cannot be missed.
        let same = "FROM @table AS n @by(@index_by_order)
                    WHERE n.tenant = $1 AND n.order_id = $2 AND n.state = $5";
        let open = NotificationTable::Open.fill_in(same);
        let highest_sent = in_both_tables(&format!(
            "SELECT n.seq {same} AND $5 = 'SENT' AND n.effect = $3
             ORDER BY n.order_rank DESC LIMIT 1"
        ));
        let sql = format!(
            "@each SELECT n.seq {open} AND $5 <> 'SENT' AND $4 = 0 AND n.effect = $3
             UNION ALL SELECT n.seq {open} AND $5 <> 'SENT' AND $4 = 1
             UNION ALL {highest_sent}"
        );
        self.fetch_for_rows(set.collect(), &sql).await?.iter().map(SqlRow::seq).collect()
    }

    /// Watermarks that stand in for these unreadable notifications, from their indexed columns. An
    /// unreadable notification may have been sent, so it still stops another with the same effect.
    pub async fn watermarks_of_unreadable(
        &mut self,
        seqs: &BTreeSet<Seq>,
    ) -> Result<BTreeMap<OrderId, Watermarks>> {
        // A notification that is set aside is always in this table.
        let sql = "@each SELECT tenant, order_id, effect, order_rank, id FROM open_notifications
            WHERE seq = $1 AND effect IS NOT NULL AND order_rank IS NOT NULL
              AND state IN ('PENDING', 'SENDING', 'UNKNOWN', 'SENT')";
        let mut orders = BTreeMap::<_, Watermarks>::new();
        for row in self.fetch_for_rows(seq_rows(seqs), sql).await? {
            let watermarks = orders.entry((row.parsed(0)?, row.get(1)?)).or_default();
            watermarks.count_as_sent(row.get(2)?, Rank(row.get(3)?), &row.parsed(4)?);
        }
        Ok(orders)
    }
}
