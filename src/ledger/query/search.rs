//! Finds the notifications that match a filter, in the order of their sequence numbers.

use super::filter::{NotificationFilter, RowFilter};
use crate::{
    ledger::{
        error::Result,
        notification_table::{LAST_SEQ, NotificationTable, open_in_state},
        store::{Sql, SqlRow, Store},
    },
    model::{IdempotencyKey, State, Tenant},
};

/// See [`Store::search`].
const FIRST_RANGE: i64 = 2000;
const RANGE_GROWTH: i64 = 8;

/// Every recipient of every notification.
const ADDRESSES: &str =
    "(SELECT seq, address FROM contents UNION ALL SELECT seq, address FROM other_addresses)";

/// Where a search starts, and which way it goes.
#[derive(Clone, Copy)]
pub(super) enum Cursor {
    Before(i64),
    After(i64),
}

/// One search, ready to be run on any range of sequence numbers.
struct Search<'a> {
    filter: &'a NotificationFilter,
    row_filter: RowFilter,
    /// Present if the filter names an ID or a key.
    keys: Option<Vec<IdempotencyKey>>,
    columns: &'a str,
    direction: &'static str,
}

impl Store {
    /// Selects `columns`, which must start with the sequence number, from up to `limit` matches.
    ///
    /// One of the two tables often has no match at all, and a query would read the whole of that
    /// table to find this out. So the search reads a small range of numbers first, and then larger
    /// ones until it has enough.
    pub(super) async fn search(
        &self,
        filter: &NotificationFilter,
        columns: &str,
        cursor: Cursor,
        limit: usize,
    ) -> Result<Vec<SqlRow>> {
        let search = Search {
            filter,
            // Search by the keys derived from the ID, to find a row even if its own ID is damaged.
            row_filter: RowFilter::of(&NotificationFilter { id: None, ..filter.clone() }),
            keys: self.keys_for(filter).await?,
            columns,
            direction: if let Cursor::Before(_) = cursor { "DESC" } else { "ASC" },
        };
        // What is left to search is above `low`, and at most `high`.
        let (mut low, mut high) = match cursor {
            Cursor::Before(before) => (0, before.saturating_sub(1)),
            Cursor::After(after) => (after.max(0), i64::MAX),
        };
        low = low.max(filter.numbered_above.map_or(0, |seq| seq.0));
        if search.has_few_candidates() || search.is_in_open_table_only() {
            return self.fetch_all(search.query(low, high, limit)).await;
        }
        high = high.min(self.fetch_one(Sql::new(format!("SELECT {LAST_SEQ}"))).await?.get(0)?);
        let mut found = Vec::new();
        let mut range = FIRST_RANGE;
        while found.len() < limit && low < high {
            let length = range.min(high - low);
            let start = if let Cursor::Before(_) = cursor { high - length } else { low };
            let query = search.query(start, start + length, limit - found.len());
            found.append(&mut self.fetch_all(query).await?);
            match cursor {
                Cursor::Before(_) => high -= length,
                Cursor::After(_) => low += length,
            }
            range = range.saturating_mul(RANGE_GROWTH);
        }
        Ok(found)
    }

    /// The keys that a match can have, if the filter names an ID or a key. Without a tenant, an ID
    /// has one key for each tenant that has ever had a notification.
    pub(in crate::ledger) async fn keys_for(
        &self,
        filter: &NotificationFilter,
    ) -> Result<Option<Vec<IdempotencyKey>>> {
        let (Some(id), Some(namespace)) = (&filter.id, self.namespace) else {
            return Ok(filter.key.map(|key| vec![key]));
        };
        let tenants = match &filter.tenant {
            Some(tenant) => vec![tenant.clone()],
            None => self.known_tenants().await?,
        };
        Ok(Some(tenants.iter().map(|tenant| namespace.key(tenant, id)).collect()))
    }

    /// Every tenant that has ever had a notification.
    pub(in crate::ledger) async fn known_tenants(&self) -> Result<Vec<Tenant>> {
        let rows = self.fetch_all(Sql::new("SELECT DISTINCT tenant FROM counts")).await?;
        Ok(rows.iter().filter_map(|row| row.parsed(0).ok()).collect())
    }
}

impl Search<'_> {
    fn has_few_candidates(&self) -> bool {
        let NotificationFilter { seqs, order, vendor_message_id, .. } = self.filter;
        self.keys.is_some() || seqs.is_some() || order.is_some() || vendor_message_id.is_some()
    }

    fn is_in_open_table_only(&self) -> bool {
        self.filter.implied_state().is_some_and(State::is_open)
    }

    /// Selects up to `limit` matches that are numbered above `low`, and at most `high`.
    fn query(&self, low: i64, high: i64, limit: usize) -> Sql<'_> {
        let (mut sql, seq) = self.candidates();
        for (position, key) in self.keys.iter().flatten().enumerate() {
            let start = if position == 0 { " AND n.seq IN (" } else { ", " };
            sql = sql.push(start).push("(SELECT seq FROM notification_keys WHERE true");
            sql = sql.and("idempotency_key = ?)", Some(key));
        }
        match self.keys.as_deref() {
            Some([]) => sql = sql.push(" AND false"),
            Some(_) => sql = sql.push(")"),
            None => {}
        }
        let direction = self.direction;
        let sql = self
            .row_filter
            .add_to(sql)
            .and(&format!("{seq} > ?"), Some(low))
            .and(&format!("{seq} <= ?"), Some(high))
            .push(&format!(" ORDER BY {seq} {direction}"))
            .limit(limit);
        if self.is_in_open_table_only() {
            sql.map_text(|text| NotificationTable::Open.fill_in(text))
        } else {
            sql.in_both_tables().push(&format!(" ORDER BY 1 {direction}")).limit(limit)
        }
    }

    /// Starts a query that follows the index which is likely to have the fewest rows. Also returns
    /// the expression to sort by, in which `+ 0` keeps the database off the primary key.
    fn candidates(&self) -> (Sql<'_>, &'static str) {
        let select = |from: &str| Sql::new(format!("SELECT {} FROM {from}", self.columns));
        let joined = |table: &str| {
            select(&format!("{table} AS s CROSS JOIN @table AS n WHERE n.seq = s.seq"))
        };
        let state = self.filter.implied_state();
        if self.has_few_candidates() {
            return (select("@table AS n WHERE true"), "n.seq + 0");
        }
        if let Some(addresses) = &self.row_filter.addresses {
            return (joined(ADDRESSES).and_any("s.address IN (?)", addresses), "s.seq");
        }
        if let Some(state) = state.filter(|state| state.is_open()) {
            let (rows, seq) = open_in_state(state);
            return (select(&rows), seq);
        }
        if let Some((name, value)) = &self.row_filter.label
            && state.is_none_or(|state| state == State::Sent)
        {
            let sql = joined("labels").and("s.name = ?", Some(name));
            return (sql.and("s.value = ?", Some(value)), "s.seq");
        }
        (select("@table AS n WHERE true"), "n.seq")
    }
}
