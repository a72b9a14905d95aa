//! The conditions of a search for notifications, and their SQL.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{
    ledger::{notification_table::state_condition, rows::message_id_hash, store::Sql},
    model::{
        IdempotencyKey, NotificationId, Reason, RouteName, Seq, State, Tenant, Time, VendorName,
        bare_message_id,
    },
};

/// A notification matches if every condition that is given holds. A send block stores this as JSON.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NotificationFilter {
    pub tenant: Option<Tenant>,
    pub id: Option<NotificationId>,
    pub key: Option<IdempotencyKey>,
    #[serde(skip)]
    pub seqs: Option<Vec<Seq>>,
    pub state: Option<State>,
    pub reason: Option<Reason>,
    pub assignee: Option<String>,
    /// One of its recipients has one of these canonical addresses.
    pub addresses: Option<BTreeSet<String>>,
    pub order: Option<String>,
    pub label: Option<(String, String)>,
    pub vendor: Option<VendorName>,
    #[serde(skip)]
    pub route: Option<RouteName>,
    pub vendor_message_id: Option<String>,
    pub created_before: Option<Time>,
    pub created_after: Option<Time>,
    /// Its ID or its order's ID contains this lowercase text, in any case of ASCII letters. No index
    /// serves this, so give `numbered_above` too.
    #[serde(skip)]
    pub id_contains: Option<String>,
    #[serde(skip)]
    pub numbered_above: Option<Seq>,
    /// At this time, alerts leave its doubt out.
    #[serde(skip)]
    pub silenced_at: Option<Time>,
    /// At this time, they do not.
    #[serde(skip)]
    pub unsilenced_at: Option<Time>,
}

impl NotificationFilter {
    /// The state that every match is in, if the filter implies one.
    pub(super) fn implied_state(&self) -> Option<State> {
        self.state.or(self.reason.map(Reason::state))
    }
}

/// Adds the conditions on the notification's own columns to a query of a table named `n`.
fn apply_filter<'a>(sql: Sql<'a>, filter: &'a NotificationFilter) -> Sql<'a> {
    let message_id = filter.vendor_message_id.as_deref();
    // `|| ''` hides a column from the planner, which might otherwise choose that column's index
    // and then have to sort.
    let mut sql = sql
        .and("n.tenant || '' = ?", filter.tenant.as_ref())
        .and("n.vendor || '' = ?", filter.vendor.as_ref())
        .and("n.route = ?", filter.route.as_ref())
        .and("n.id = ?", filter.id.as_ref())
        .and("n.idempotency_key = ?", filter.key.as_ref())
        .and("n.order_id = ?", filter.order.as_ref())
        .and("n.message_id_hash = ?", message_id.map(message_id_hash))
        .and("n.vendor_message_id IN (?, '<' || ? || '>')", message_id.map(bare_message_id))
        .and("n.created_at <= ?", filter.created_before)
        .and("n.created_at >= ?", filter.created_after)
        .and(
            "(replace(lower(n.id), ?, '') <> lower(n.id) OR replace(lower(n.order_id), ?, '') <> lower(n.order_id))",
            filter.id_contains.as_ref(),
        )
        .and("n.acknowledged_until > ?", filter.silenced_at)
        .and("coalesce(n.acknowledged_until, 0) <= ?", filter.unsilenced_at)
        .and("n.reason = ?", filter.reason.map(<&str>::from))
        .and("n.assignee = ?", filter.assignee.as_ref());
    if let Some(seqs) = &filter.seqs {
        let list: String = seqs.iter().map(|seq| format!(", {}", seq.0)).collect();
        sql = sql.push(&format!(" AND n.seq IN (0{list})")).once();
    }
    match filter.implied_state() {
        Some(state) => sql.push(" AND ").push(&state_condition(state)),
        None => sql,
    }
}

/// A filter that is tested one row at a time. A send block stores this as JSON.
#[derive(Serialize, Deserialize)]
pub(in crate::ledger) struct RowFilter {
    pub(super) addresses: Option<BTreeSet<String>>,
    pub(super) label: Option<(String, String)>,
    /// The other conditions.
    columns: NotificationFilter,
}

impl RowFilter {
    pub fn of(filter: &NotificationFilter) -> Self {
        Self {
            addresses: filter.addresses.clone(),
            label: filter.label.clone(),
            columns: NotificationFilter { addresses: None, label: None, ..filter.clone() },
        }
    }

    /// Adds the conditions to a query of a table of notifications named `n`.
    pub fn add_to<'a>(&'a self, sql: Sql<'a>) -> Sql<'a> {
        let mut sql = apply_filter(sql, &self.columns);
        if let Some(addresses) = &self.addresses {
            // `|| ''` makes the database find each row by its number, and not by these addresses.
            let has_recipient = "1 = (SELECT 1 FROM contents WHERE seq = n.seq AND address || '' IN (?)
                UNION ALL SELECT 1 FROM other_addresses WHERE seq = n.seq AND address || '' IN (?) LIMIT 1)";
            sql = sql.and_any(has_recipient, addresses);
        }
        if let Some((name, value)) = &self.label {
            let labelled = "1 = (SELECT 1 FROM labels WHERE seq = n.seq AND name = ?";
            sql = sql.and(labelled, Some(name)).and("value = ?)", Some(value));
        }
        sql
    }
}
