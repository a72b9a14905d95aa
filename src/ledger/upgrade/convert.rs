//! Converts the rows of one notification from format 1 to format 2.
//!
//! Whatever cannot be read is carried over as it is. So a damaged notification does not stop the
//! upgrade, and can still be corrected or repaired afterwards.

use crate::{
    ledger::{
        encoding::{
            content::{self, EncodedMessage},
            delivery_state::{self, wrap_json},
            history::{HistoryColumn, Identities},
            json,
        },
        error::Result,
        notification_table::NotificationTable,
        rows::message_id_hash,
        store::{RowSet, Sql, SqlRow, SqlValue, row},
        tables::history::store_identities,
    },
    model::{
        DeliveryState, HistoryEvent, IdempotencyKey, Message, Namespace, Record, Seq, State, Time,
        canonical_address,
    },
};

/// The columns that keep their value, with their names in format 1 and in format 2.
const SAME_INTEGERS: [(&str, &str); 16] = [
    ("seq", "seq"),
    ("size", "size"),
    ("created_at", "created_at"),
    ("send_at", "send_at"),
    ("expires_at", "expires_at"),
    ("order_rank", "order_rank"),
    ("queue", "queue"),
    ("due_at", "due_at"),
    ("expiring_at", "expiring_at"),
    ("retrying_since", "retrying_since"),
    ("unknown_since", "unknown_since"),
    ("acknowledged_until", "acknowledged_until"),
    ("blind_since", "lookup_failing_since"),
    ("failed_at", "failed_at"),
    ("witness_terms", "canary_fingerprint"),
    ("witness_at", "canary_at"),
];
const SAME_TEXTS: [&str; 12] = [
    "tenant",
    "id",
    "route",
    "priority",
    "order_id",
    "effect",
    "vendor",
    "state",
    "reason",
    "movable_on",
    "vendor_message_id",
    "assignee",
];
const CHANGED: [&str; 4] = ["idempotency_key", "purpose", "contradicted", "facts"];

/// The prefix for a key that cannot be read. It makes the value too long to be mistaken for a key.
const DAMAGED_KEY: &str = "damaged in format 1: ";

/// About how many bytes one history entry takes while it is converted.
const ENTRY_BYTES: u64 = 400;

fn old_column_names() -> impl Iterator<Item = &'static str> {
    SAME_INTEGERS.iter().map(|(old, _)| *old).chain(SAME_TEXTS).chain(CHANGED)
}

/// The columns to select for an [`OldNotification`].
pub fn old_columns() -> String {
    old_column_names().collect::<Vec<_>>().join(", ")
}

fn column(name: &str) -> usize {
    old_column_names().position(|known| known == name).expect("it is a column of format 1")
}

/// One notification's rows in the tables of format 1.
pub struct OldNotification {
    row: SqlRow,
    /// `None` if the notification cannot be read.
    record: Option<Record>,
    pub dedupe_record: Vec<SqlRow>,
    pub history: Vec<SqlRow>,
    pub content: Vec<SqlRow>,
    pub requests: Vec<SqlRow>,
}

impl OldNotification {
    pub fn new(row: SqlRow) -> Self {
        Self {
            record: read_record(&row).ok(),
            row,
            dedupe_record: Vec::new(),
            history: Vec::new(),
            content: Vec::new(),
            requests: Vec::new(),
        }
    }

    /// About how many bytes all its rows have. The content may be in a request too.
    pub fn size(&self) -> u64 {
        let entries = self.record.as_ref().map_or(0, |record| record.delivery_state.history_len);
        2 * self.row.count(column("size")).unwrap_or(0) + u64::from(entries) * ENTRY_BYTES
    }

    fn text(&self, name: &str) -> Option<String> {
        self.row.lossy_text(column(name))
    }
}

fn read_record(row: &SqlRow) -> Result<Record> {
    let time = |name| row.get(column(name)).map(|time: Option<i64>| time.map(Time::from_millis));
    let mut record = Record {
        seq: row.seq()?,
        tenant: row.parsed(column("tenant"))?,
        id: row.parsed(column("id"))?,
        key: row.parsed(column("idempotency_key"))?,
        vendor: row.parsed(column("vendor"))?,
        route: row.optional(column("route"))?,
        created_at: row.time(column("created_at"))?,
        send_at: time("send_at")?,
        expires_at: time("expires_at")?,
        priority: row.parsed(column("priority"))?,
        ordering_key: row.json(column("purpose"))?,
        delivery_state: row.json::<DeliveryState>(column("facts"))?,
    };
    if record.is_erased() {
        record.forget_correction_hashes();
    }
    Ok(record)
}

type Row = Vec<(&'static str, SqlValue<'static>)>;

/// The rows of format 2 for one batch.
#[derive(Default)]
pub struct Converted {
    identities: Identities,
    open: Vec<Row>,
    finished: Vec<Row>,
    keys: Vec<(IdempotencyKey, Seq)>,
    overflow: Vec<Row>,
    contents: Vec<Row>,
    attachments: Vec<Row>,
    requests: Vec<Row>,
}

impl Converted {
    pub fn add(
        &mut self,
        seq: Seq,
        old: &OldNotification,
        namespace: Option<Namespace>,
    ) -> Result<()> {
        let history = self.add_history(seq, old)?;
        self.add_row(old, history)?;
        // Format 1 found duplicates through this row, so the key is derived from it.
        if let (Some(name), Some(namespace)) = (old.dedupe_record.first(), namespace)
            && let (Ok(tenant), Ok(id)) = (name.parsed(0), name.parsed(1))
        {
            self.keys.push((namespace.key(&tenant, &id), seq));
        }
        self.add_content(seq, old);
        // Format 1 kept the request of every call. A request is sent again only after a doubt, and
        // a call that is still in flight will end in one.
        let keeps_requests = old.record.as_ref().is_none_or(|record| {
            record.delivery_state.first_doubt.is_some() || record.call_in_flight().is_some()
        });
        if keeps_requests {
            for stored in &old.requests {
                let fingerprint: i64 = stored.get(0)?;
                let request = stored.lossy_text(1);
                self.requests
                    .push(row! { seq: seq, fingerprint: fingerprint, request: request }.into());
            }
        }
        Ok(())
    }

    fn add_row(&mut self, old: &OldNotification, history: HistoryColumn) -> Result<()> {
        let mut new = Row::with_capacity(SAME_INTEGERS.len() + SAME_TEXTS.len() + 6);
        for (position, (_, name)) in SAME_INTEGERS.into_iter().enumerate() {
            new.push((name, old.row.get::<Option<i64>>(position)?.into()));
        }
        for (position, name) in (SAME_INTEGERS.len()..).zip(SAME_TEXTS) {
            new.push((name, old.row.lossy_text(position).into()));
        }
        let key = old.text("idempotency_key").unwrap_or_default();
        let key = match key.parse::<IdempotencyKey>() {
            Ok(key) => key.as_bytes().to_vec(),
            Err(_) => format!("{DAMAGED_KEY}{key}").into_bytes(),
        };
        let message_id = old.text("vendor_message_id");
        let delivery_state = match &old.record {
            // If the column and the state disagree on the message ID, the full JSON is kept.
            Some(record) if record.vendor_message_id() == message_id.as_deref() => {
                delivery_state::encode(record)
            }
            _ => wrap_json(&old.text("facts").unwrap_or_default()),
        };
        let is_contradicted = old.row.get::<i64>(column("contradicted"))? == 1;
        new.extend(row! {
            idempotency_key: key,
            ordering_key: old.text("purpose").filter(|text| text != "{}"),
            contradicted: is_contradicted.then_some(true),
            message_id_hash: message_id.as_deref().map(message_id_hash),
            delivery_state: delivery_state,
            history: history.0,
        });
        let state = old.row.parsed(column("state")).unwrap_or(State::Unknown);
        let is_in_a_queue = old.row.get::<Option<i64>>(column("queue"))?.is_some();
        match NotificationTable::for_state(state, is_in_a_queue) {
            NotificationTable::Open => self.open.push(new),
            NotificationTable::Finished => self.finished.push(new),
        }
        Ok(())
    }

    fn add_history(&mut self, seq: Seq, old: &OldNotification) -> Result<HistoryColumn> {
        let created_at = old.row.time(column("created_at"))?;
        let mut rows: Vec<_> = old.history.iter().collect();
        rows.sort_by_key(|row| row.get::<i64>(0).ok());
        let is_erased = old.record.as_ref().is_some_and(Record::is_erased);
        let mut history = HistoryColumn::default();
        for stored in rows {
            let mut entry = stored.entry().ok().filter(|entry| entry.event != HistoryEvent::Other);
            let mut event = stored.lossy_text(3);
            if let Some(entry) = entry.as_mut().filter(|_| is_erased)
                && let HistoryEvent::ReplayOf { original, .. } = &mut entry.event
            {
                *original = original.without_hashes();
                event = Some(json(&entry.event));
            }
            if !entry.is_some_and(|entry| history.append(&entry, created_at, &mut self.identities))
            {
                let entry = row! {
                    seq: seq,
                    position: stored.get::<i64>(0)?,
                    at: stored.get::<i64>(1)?,
                    reason: stored.lossy_text(2),
                    event: event,
                };
                self.overflow.push(entry.into());
            }
        }
        Ok(history)
    }

    /// An erased notification has no content, so its payload hash is not copied.
    fn add_content(&mut self, seq: Seq, old: &OldNotification) {
        let Some(stored) = old.content.first() else { return };
        let text = stored.lossy_text(3).unwrap_or_default();
        let encoded = match stored.json::<Message>(3) {
            Ok(mut message) if !message.attachments.is_empty() => content::encode(&mut message),
            _ => EncodedMessage { json: text, attachments: Vec::new() },
        };
        let name = old.dedupe_record.first();
        let content = row! {
            seq: seq,
            recipient: stored.lossy_text(0),
            // Format 2 reads more forms of an e-mail address than format 1 did.
            address: canonical_address(&stored.lossy_text(0).unwrap_or_default()),
            labels: stored.lossy_text(2).filter(|labels| labels != "{}"),
            payload_hash: name.and_then(|name| payload_hash(&name.text(2))),
            defaults: name.and_then(|name| name.lossy_text(3)).unwrap_or_else(|| "{}".into()),
            message: encoded.json,
        };
        self.contents.push(content.into());
        for (position, attachment) in encoded.attachments.into_iter().enumerate() {
            let attachment = row! {
                seq: seq,
                position: position,
                is_decoded: attachment.is_decoded,
                content: attachment.content,
            };
            self.attachments.push(attachment.into());
        }
    }

    pub fn into_statements(mut self) -> Vec<Sql<'static>> {
        self.keys.sort_unstable();
        let keys = self
            .keys
            .into_iter()
            .map(|(key, seq)| row! { idempotency_key: key.as_bytes().to_vec(), seq: seq }.into());
        let tables = [
            ("open_notifications", self.open),
            ("finished_notifications", self.finished),
            ("notification_keys", keys.collect()),
            ("history_overflow", self.overflow),
            ("contents", self.contents),
            ("attachments", self.attachments),
            ("requests", self.requests),
        ];
        let mut statements = store_identities(&self.identities);
        for (table, rows) in tables {
            statements.extend(rows.into_iter().collect::<RowSet>().insert_into(table));
        }
        statements
    }
}

/// Format 1 wrote a hash as its version, a colon, and hexadecimal digits.
fn payload_hash(text: &str) -> Option<Vec<u8>> {
    let (version, digits) = text.split_once(':')?;
    Some([vec![version.parse().ok()?], hex::decode(digits).ok()?].concat())
}
