//! Loads the notifications that a write batch needs, with one statement for each step.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use crate::{
    ledger::{
        error::{LedgerError, Result},
        rows::RECORD,
        store::{SqlRow, Transaction, row},
    },
    model::{
        IdentityFingerprint, Message, MessageDefaults, NotificationId, PayloadHash, Record,
        RenderedRequest, Seq, Tenant,
    },
};

/// The IDs that stored notifications have taken. An ID is unique within its tenant.
pub type TakenIds = HashMap<(Tenant, NotificationId), TakenId>;

/// What is needed to tell a duplicate of a stored notification from a conflict with it.
pub struct TakenId {
    pub seq: Seq,
    pub hash: PayloadHash,
    pub defaults: MessageDefaults,
}

/// The stored contents of some notifications, not yet parsed.
pub struct Contents(HashMap<Seq, SqlRow>);

pub struct Content {
    pub message: Message,
    /// Present only if the next call must repeat this request exactly.
    pub request_to_reuse: Option<RenderedRequest>,
}

impl Contents {
    /// Removes and parses one notification's content.
    pub fn take(&mut self, record: &Record, fingerprint: IdentityFingerprint) -> Result<Content> {
        let missing = || LedgerError::Unreadable("its content is missing".into());
        let row = self.0.remove(&record.seq).ok_or_else(missing)?;
        let request_to_reuse =
            if record.must_reuse_request(fingerprint) { row.json_of("request", 2)? } else { None };
        Ok(Content { message: row.json_of("content", 1)?, request_to_reuse })
    }
}

impl Transaction<'_> {
    /// Finds which of these IDs are taken.
    pub async fn taken_ids(&mut self, ids: &[(&Tenant, &NotificationId)]) -> Result<TakenIds> {
        let set = ids.iter().map(|&(tenant, id)| row! { tenant: tenant, id: id }).collect();
        let sql = "SELECT n.seq, n.tenant, n.id, n.payload_hash, n.defaults
                   FROM @set CROSS JOIN names AS n WHERE n.tenant = j.tenant AND n.id = j.id";
        let taken_id = |row: &SqlRow| {
            // Even if these two are damaged, the ID stays taken, so nothing is sent twice.
            let hash = PayloadHash(row.text(3));
            let defaults = row.json(4).unwrap_or_default();
            Ok(((row.parsed(1)?, row.parsed(2)?), TakenId { seq: row.seq()?, hash, defaults }))
        };
        self.fetch_for_rows(set, sql).await?.iter().map(taken_id).collect()
    }

    /// Locks and reads these notifications. Any that cannot be read are set aside and left out.
    pub async fn lock_records(&mut self, seqs: &BTreeSet<Seq>) -> Result<Vec<Arc<Record>>> {
        let set = seqs.iter().map(|&seq| row! { seq: seq }).collect();
        let sql = format!(
            "SELECT {RECORD} FROM @set CROSS JOIN notifications AS n WHERE n.seq = j.seq @lock"
        );
        let rows = self.fetch_for_rows(set, &sql).await?;
        Ok(self.read_or_set_aside(&rows).await?.into_iter().flatten().map(Arc::new).collect())
    }

    /// Each notification's message, and the request stored for the given vendor identity, if any.
    pub async fn contents(&mut self, rows: &[(Seq, IdentityFingerprint)]) -> Result<Contents> {
        let set =
            rows.iter().map(|&(seq, fingerprint)| row! { seq: seq, terms: fingerprint }).collect();
        let sql = "SELECT c.seq, c.message,
                          (SELECT request FROM requests WHERE seq = j.seq AND terms = j.terms)
                   FROM @set CROSS JOIN contents AS c WHERE c.seq = j.seq";
        let rows = self.fetch_for_rows(set, sql).await?.into_iter();
        rows.map(|row| Ok((row.seq()?, row))).collect::<Result<_>>().map(Contents)
    }
}
