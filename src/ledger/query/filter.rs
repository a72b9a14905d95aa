//! The conditions of a search for notifications, and their SQL.

use serde::{Deserialize, Serialize};

use crate::{
    ledger::store::Sql,
    model::{
        IdempotencyKey, NotificationId, Reason, Seq, State, Tenant, Time, VendorName,
        bare_message_id, canonical_address,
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
    pub to: Option<String>,
    pub order: Option<String>,
    pub label: Option<(String, String)>,
    pub vendor: Option<VendorName>,
    pub vendor_message_id: Option<String>,
    pub created_before: Option<Time>,
    pub created_after: Option<Time>,
}

/// Adds the filter's conditions to a query of `notifications AS n`.
pub(super) fn apply_filter<'a>(sql: Sql<'a>, filter: &'a NotificationFilter) -> Sql<'a> {
    // `|| ''` hides a column from the planner, which might otherwise choose that column's index
    // and then have to sort.
    let mut sql = sql
        .and("n.tenant || '' = ?", filter.tenant.as_ref())
        .and("n.vendor || '' = ?", filter.vendor.as_ref())
        .and("n.order_id = ?", filter.order.as_ref())
        .and(
            "n.vendor_message_id IN (?, '<' || ? || '>')",
            filter.vendor_message_id.as_deref().map(bare_message_id),
        )
        .and("n.created_at <= ?", filter.created_before)
        .and("n.created_at >= ?", filter.created_after)
        .and("n.reason = ?", filter.reason.map(<&str>::from))
        .and("n.assignee = ?", filter.assignee.as_ref())
        .and(
            "n.seq IN (SELECT seq FROM names WHERE idempotency_key = ?)",
            filter.key.map(|key| key.to_string()),
        )
        .and(
            "n.seq IN (SELECT seq FROM contents WHERE address = ?)",
            filter.to.as_deref().map(canonical_address),
        );
    if let Some(id) = &filter.id {
        sql = sql.and("n.seq IN (SELECT seq FROM names WHERE id = ?", Some(id));
        sql = match &filter.tenant {
            Some(tenant) => sql.and("tenant = ?)", Some(tenant)),
            None => sql.push(" AND tenant IN (SELECT tenant FROM counts))"),
        };
    }
    if let Some(seqs) = &filter.seqs {
        let list: String = seqs.iter().map(|seq| format!(", {}", seq.0)).collect();
        sql = sql.push(&format!(" AND n.seq IN (0{list})")).once();
    }
    if let Some((name, value)) = &filter.label {
        let labelled = "n.seq IN (SELECT seq FROM labels WHERE name = ?";
        sql = sql.and(labelled, Some(name)).and("value = ?)", Some(value));
    }
    match filter.state.or(filter.reason.map(Reason::state)) {
        None => sql,
        Some(State::Sent) => sql.push(" AND n.state = 'SENT'"),
        // A partial index is used only if the query repeats its condition.
        Some(state) => sql.push(&format!(" AND n.state = '{state}' AND n.state <> 'SENT'")),
    }
}

/// A filter that is tested one row at a time. Given a label or a recipient, [`apply_filter`] makes
/// SQLite list every row that has it, and a scan would do that again for each page.
///
/// A send block stores this as JSON.
#[derive(Serialize, Deserialize)]
pub(in crate::ledger) struct RowFilter {
    pub(super) address: Option<String>,
    pub(super) label: Option<(String, String)>,
    /// The other conditions.
    columns: NotificationFilter,
}

impl RowFilter {
    pub fn of(filter: &NotificationFilter) -> Self {
        Self {
            address: filter.to.as_deref().map(canonical_address),
            label: filter.label.clone(),
            columns: NotificationFilter { to: None, label: None, ..filter.clone() },
        }
    }

    /// Adds the conditions to a query of `notifications AS n`.
    pub fn add_to<'a>(&'a self, sql: Sql<'a>) -> Sql<'a> {
        let mut sql = apply_filter(sql, &self.columns).and(
            "EXISTS (SELECT 1 FROM contents WHERE seq = n.seq AND address = ?)",
            self.address.as_ref(),
        );
        if let Some((name, value)) = &self.label {
            let labelled = "EXISTS (SELECT 1 FROM labels WHERE seq = n.seq AND name = ?";
            sql = sql.and(labelled, Some(name)).and("value = ?)", Some(value));
        }
        sql
    }
}
