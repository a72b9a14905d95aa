//! Reads. None of them costs more as finished rows pile up, unless it lists those rows.

use std::collections::BTreeMap;

use super::{
    Filter, Page, Result, Stored, StoredEntry, Tally,
    callbacks::MATCH,
    rows::{ALL_QUEUES, RECORD, RECORD_WIDTH, SET_ASIDE},
    store::{Row, Sql, Store, row},
};
use crate::model::{
    CLOCK_TOLERANCE, Entry, Event, Fingerprint, IdempotencyKey, Marks, Message, Reason, Record,
    Seq, State, Tenant, Time, VendorName, bare_message_id, canonical_address,
};

impl Store {
    /// Up to `limit` rows numbered below `before`. A row that cannot be read is left out of a list,
    /// and is an error if it is asked for by its ID.
    pub async fn page(
        &self,
        filter: &Filter,
        before: Option<i64>,
        limit: u32,
    ) -> Result<Page<Stored>> {
        let sql = select_stored("true");
        // For a rare value, `+ 0` stops PostgreSQL from walking the whole table in order.
        let is_rare = filter.id.is_some()
            || filter.key.is_some()
            || filter.order.is_some()
            || filter.vendor_message_id.is_some();
        let order = if is_rare { "n.seq + 0" } else { "n.seq" };
        let newest = format!(" ORDER BY {order} DESC LIMIT {}", u64::from(limit) + 1);
        let found = self.all(filtered(sql, filter).and("n.seq < ?", before).push(&newest)).await?;
        if filter.id.is_some() {
            found.iter().try_for_each(|row| row.named_record().map(drop))?;
        }
        page_of(&found, limit)
    }

    /// UNKNOWN rows, longest in doubt first, from past that time of first doubt and number.
    pub async fn doubts(
        &self,
        filter: &Filter,
        after: Option<(Time, Seq)>,
        limit: u32,
    ) -> Result<Page<Stored>> {
        const ORDER: &str = "ORDER BY n.unknown_since, n.seq";
        // Only the index's entries are sorted, and only the page's rows are read.
        let sql = select_stored(
            "n.seq IN (SELECT n.seq FROM notifications AS n @by(notifications_unknown)
             WHERE n.unknown_since IS NOT NULL AND (n.unknown_since, n.seq) > ($1, $2)",
        );
        let (since, seq) = after.unwrap_or((Time::from_millis(0), Seq(0)));
        let end = format!(" {ORDER} LIMIT {}) {ORDER}", u64::from(limit) + 1);
        let found = self.all(filtered(sql.bind(since).bind(seq), filter).push(&end)).await?;
        page_of(&found, limit)
    }

    /// The history as far as `record` knows of it, oldest first.
    pub async fn history(&self, record: &Record) -> Result<Vec<StoredEntry>> {
        let sql = Sql::new(
            "SELECT position, at, reason, event, body
             FROM history LEFT JOIN replies USING (seq, position)
             WHERE seq = $1 AND position <= $2 ORDER BY position",
        );
        let entry = |row: &Row| {
            // One damaged entry does not hide the others. `ledger verify` reports it.
            let (position, at, reason) = (row.count(0)?, row.time(1)?, record.reason());
            let entry = row.entry().unwrap_or(Entry { position, at, reason, event: Event::Other });
            Ok(StoredEntry { entry, reply: row.get(4).unwrap_or_default() })
        };
        self.all(sql.bind(record.seq).bind(record.facts.entries)).await?.iter().map(entry).collect()
    }

    pub async fn tallies(&self) -> Result<Vec<Tally>> {
        let sql = Sql::new(
            "SELECT tenant, vendor, state, CAST(sum(total) AS BIGINT) FROM counts GROUP BY 1, 2, 3",
        );
        let tally = |row: &Row| {
            let (tenant, vendor, state) = (row.parsed(0)?, row.parsed(1)?, row.parsed(2)?);
            Ok(Tally { tenant, vendor, state, total: row.count(3)? })
        };
        self.all(sql).await?.iter().map(tally).collect()
    }

    /// Whether any row still has something to wait for.
    pub async fn has_next_step(&self) -> Result<bool> {
        let sql = format!(
            "SELECT seq FROM notifications @by(notifications_due)
             WHERE queue IN ({ALL_QUEUES}) AND due_at IS NOT NULL LIMIT 1"
        );
        Ok(!self.all(Sql::new(sql)).await?.is_empty())
    }

    /// SENDING rows whose lease has lapsed, which no gateway has noticed yet.
    pub async fn lapsed(&self) -> Result<Vec<Seq>> {
        let sql = format!(
            "SELECT seq FROM notifications @by(notifications_unsent)
             WHERE state = 'SENDING' AND state <> 'SENT' AND due_at <= $1 AND queue <> {SET_ASIDE}"
        );
        self.all(Sql::new(sql).bind(self.now())).await?.iter().map(Row::seq).collect()
    }

    /// Rows in `state` that wait for no worker, numbered above `after`.
    pub async fn parked(&self, state: State, after: Seq, limit: u32) -> Result<Vec<Seq>> {
        let sql = Sql::new(format!(
            "SELECT seq FROM notifications @by(notifications_unsent)
             WHERE state = '{state}' AND state <> 'SENT' AND coalesce(queue, 0) = 0 AND seq > $1
             ORDER BY seq LIMIT $2"
        ));
        self.all(sql.bind(after).bind(limit)).await?.iter().map(Row::seq).collect()
    }

    /// The earliest success first called after `after`, or else the latest one since `oldest`.
    /// A message whose time a step of the clock has made untrustworthy is never chosen.
    pub async fn witness(
        &self,
        terms: Fingerprint,
        after: Time,
        oldest: Time,
    ) -> Result<Option<(Record, Message)>> {
        let candidates =
            "SELECT seq FROM notifications WHERE witness_terms = $1 AND witness_at <= $4
                          AND (seq + 0 > $5 OR witness_at + 0 NOT BETWEEN $6 AND $7)";
        let sql = Sql::new(format!(
            "SELECT {RECORD}, message FROM notifications AS n LEFT JOIN contents USING (seq) WHERE seq = coalesce(
                 ({candidates} AND witness_at > $2 ORDER BY witness_at LIMIT 1),
                 ({candidates} AND witness_at > $3 ORDER BY witness_at DESC LIMIT 1))"
        ));
        let step = self.last_clock_step().await?;
        let sql = sql.bind(terms).bind(after).bind(oldest).bind(self.now() + CLOCK_TOLERANCE);
        let sql = sql.bind(step.last_seq).bind(step.to).bind(step.from);
        let Some(row) = self.all(sql).await?.pop() else { return Ok(None) };
        let witness = row.record().and_then(|record| Ok((record, row.json(RECORD_WIDTH)?)));
        // Otherwise every later look would choose it again, and no absence could be believed.
        if let Err(error) = &witness {
            self.set_aside(row.seq()?, error).await?;
        }
        witness.map(Some)
    }

    /// `None` once it is erased.
    pub async fn message(&self, seq: Seq) -> Result<Option<Message>> {
        let sql = "SELECT c.message, n.id FROM contents AS c CROSS JOIN notifications AS n
                   WHERE c.seq = $1 AND n.seq = c.seq";
        let found = self.all(Sql::new(sql).bind(seq)).await?.pop();
        found
            .map(|row| row.json_of("content", 0).map_err(|error| error.in_row(row.text(1))))
            .transpose()
    }

    pub async fn marks(&self, tenant: &Tenant, order: &str) -> Result<Marks> {
        let sql = Sql::new(
            "SELECT marks FROM orders WHERE tenant = $1 AND id = $2 AND marks IS NOT NULL",
        );
        self.all(sql.bind(tenant).bind(order))
            .await?
            .first()
            .map_or(Ok(Marks::default()), |row| row.json(0))
    }

    /// The row that each names, by our key or else by the vendor's ID.
    pub async fn identify(
        &self,
        vendor: &VendorName,
        names: &[(Option<IdempotencyKey>, Option<&String>)],
    ) -> Result<Vec<Option<Seq>>> {
        let names = names.iter().enumerate().map(|(position, &(key, message_id))| {
            let key = key.map(|key| key.to_string());
            row! { position: position, vendor: vendor, idempotency_key: key, message_id: message_id }
        });
        let (names, mut matches) = (names.collect(), BTreeMap::new());
        for row in self.all_over(names, &format!("SELECT position, {MATCH} FROM @set")).await? {
            matches.insert(row.count::<usize>(0)?, row.get::<Option<i64>>(1)?.map(Seq));
        }
        Ok(matches.into_values().collect())
    }

    /// Those of the vendor's message IDs that some notification already has.
    pub async fn claimed_message_ids(&self, ids: &[&String]) -> Result<Vec<String>> {
        let sql =
            "SELECT j.id FROM @set CROSS JOIN notifications AS n @by(notifications_by_message_id)
                   WHERE n.vendor_message_id = j.id";
        let found = self.all_over(ids.iter().map(|&id| row! { id: id }).collect(), sql).await?;
        found.iter().map(|row| row.get(0)).collect()
    }
}

fn select_stored<'a>(condition: &str) -> Sql<'a> {
    Sql::new(format!(
        "SELECT {RECORD}, coalesce(c.recipient, ''), coalesce(c.labels, '{{}}')
         FROM notifications AS n LEFT JOIN contents AS c ON c.seq = n.seq WHERE {condition}"
    ))
}

pub(super) fn filtered<'a>(sql: Sql<'a>, filter: &'a Filter) -> Sql<'a> {
    // `|| ''` hides a column from the planner, which might otherwise walk an index of it, and sort.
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

/// From up to one more row than was asked for.
fn page_of(rows: &[Row], limit: u32) -> Result<Page<Stored>> {
    let (shown, more) = rows.split_at(rows.len().min(limit as usize));
    let next = match shown.last() {
        Some(last) if !more.is_empty() => Some(last.seq()?.0),
        _ => None,
    };
    Ok(Page { items: shown.iter().filter_map(|row| stored(row).ok()).collect(), next })
}

fn stored(row: &Row) -> Result<Stored> {
    // Damaged labels are no reason to hide a notification.
    let (to, labels) = (row.text(RECORD_WIDTH), row.json(RECORD_WIDTH + 1).unwrap_or_default());
    Ok(Stored { record: row.record()?, to, labels })
}
