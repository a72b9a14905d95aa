//! What a group reads, with one statement each.
//!
//! To avoid deadlocks, each gateway takes its locks in the same order: gates and orders by name,
//! rows and archive entries by number, due rows that no one holds, new IDs by name, and counts.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use super::{
    LedgerError, Result,
    rows::RECORD,
    store::{Row, Transaction, row},
};
use crate::model::{
    Defaults, Fingerprint, FixedRequest, Marks, Message, NotificationId, PayloadHash, Purpose,
    Record, Seq, Tenant,
};

pub(super) type Name = (Tenant, NotificationId);
pub(super) type OrderName = (Tenant, String);

/// What is needed to tell a duplicate from a conflict.
pub(super) struct Known {
    pub seq: Seq,
    pub hash: PayloadHash,
    pub defaults: Defaults,
}

/// The stored contents of some rows, not yet parsed.
pub(super) struct Contents(HashMap<Seq, Row>);

pub(super) struct Content {
    pub message: Message,
    /// Present only if the next call must repeat it.
    pub fixed_request: Option<FixedRequest>,
}

impl Contents {
    pub fn take(&mut self, record: &Record, terms: Fingerprint) -> Result<Content> {
        let missing = || LedgerError::Unreadable("its content is missing".into());
        let row = self.0.remove(&record.seq).ok_or_else(missing)?;
        let fixed_request =
            if record.has_fixed_request(terms) { row.json_of("request", 2)? } else { None };
        Ok(Content { message: row.json_of("content", 1)?, fixed_request })
    }
}

impl Transaction<'_> {
    pub async fn known(
        &mut self,
        names: &[(&Tenant, &NotificationId)],
    ) -> Result<HashMap<Name, Known>> {
        let set = names.iter().map(|&(tenant, id)| row! { tenant: tenant, id: id }).collect();
        let sql = "SELECT n.seq, n.tenant, n.id, n.payload_hash, n.defaults
                   FROM @set CROSS JOIN names AS n WHERE n.tenant = j.tenant AND n.id = j.id";
        let known = |row: &Row| {
            // If these are damaged, the ID is still taken, and nothing is sent twice.
            let (hash, defaults) = (PayloadHash(row.text(3)), row.json(4).unwrap_or_default());
            Ok(((row.parsed(1)?, row.parsed(2)?), Known { seq: row.seq()?, hash, defaults }))
        };
        self.all_over(set, sql).await?.iter().map(known).collect()
    }

    /// A purpose never changes, so it can be read before any lock is taken.
    pub async fn purposes(&mut self, seqs: &[Seq]) -> Result<Vec<(Tenant, Purpose)>> {
        let set = seqs.iter().map(|&seq| row! { seq: seq }).collect();
        let sql = "SELECT n.tenant, n.purpose FROM @set CROSS JOIN notifications AS n
                   WHERE n.seq = j.seq";
        let rows = self.all_over(set, sql).await?;
        // A row that cannot be read is set aside when it is locked.
        Ok(rows.iter().filter_map(|row| Some((row.parsed(0).ok()?, row.json(1).ok()?))).collect())
    }

    /// Until the transaction ends, no other can add to these orders. Returns their marks.
    pub async fn lock_orders(
        &mut self,
        orders: &BTreeSet<OrderName>,
    ) -> Result<BTreeMap<OrderName, Marks>> {
        let set = orders.iter().map(|(tenant, id)| row! { tenant: tenant, id: id }).collect();
        let sql = "INSERT INTO orders (@columns) @values
                   ON CONFLICT (tenant, id) DO UPDATE SET marks = orders.marks
            RETURNING tenant, id, coalesce(marks, '{}')";
        let marks = |row: &Row| Ok(((row.parsed(0)?, row.get(1)?), row.json(2)?));
        self.all_over(set, sql).await?.iter().map(marks).collect()
    }

    /// The rows that these could stop or be stopped by: for an effect, its open holders and its
    /// highest SENT version; for a cancellation, every open row of the order.
    pub async fn rivals(&mut self, of: &[(Tenant, Purpose)]) -> Result<Vec<Seq>> {
        let wanted = of.iter().filter_map(|(tenant, Purpose { order, effect, .. })| {
            let order = order.as_ref().filter(|order| order.cancelled || effect.is_some())?;
            Some((tenant, &order.id, effect.as_ref(), order.cancelled))
        });
        // A row for each state, because PostgreSQL seeks no further than a column with a list.
        let set =
            BTreeSet::from_iter(wanted).into_iter().flat_map(|(tenant, id, effect, cancels)| {
                let states = ["PENDING", "SENDING", "UNKNOWN", "SENT"].into_iter();
                states.chain(cancels.then_some("PREPARED")).map(move |state| {
                    row! { tenant: tenant, id: id, effect: effect, cancels: cancels, state: state }
                })
            });
        // One statement, so that a row which is just turning SENT is seen as one or the other.
        let sql = "
            SELECT n.seq FROM @set CROSS JOIN notifications AS n @by(notifications_by_order)
            WHERE j.state <> 'SENT' AND j.cancels = 0
              AND n.order_id = j.id AND n.tenant = j.tenant AND n.state = j.state
              AND n.effect = j.effect
            UNION ALL
            SELECT n.seq FROM @set CROSS JOIN notifications AS n @by(notifications_by_order)
            WHERE j.state <> 'SENT' AND j.cancels = 1
              AND n.order_id = j.id AND n.tenant = j.tenant AND n.state = j.state
            UNION ALL
            SELECT (SELECT n.seq FROM notifications AS n @by(notifications_by_order)
                    WHERE n.order_id = j.id AND n.tenant = j.tenant AND n.state = j.state
                      AND n.effect = j.effect ORDER BY n.order_rank DESC LIMIT 1)
            FROM @set WHERE j.state = 'SENT'";
        let rows = self.all_over(set.collect(), sql).await?;
        rows.iter()
            .filter_map(|row| row.get::<Option<i64>>(0).transpose())
            .map(|seq| seq.map(Seq))
            .collect()
    }

    /// Locks them. Those that cannot be read are set aside, and left out.
    pub async fn records(&mut self, seqs: &BTreeSet<Seq>) -> Result<Vec<Arc<Record>>> {
        let set = seqs.iter().map(|&seq| row! { seq: seq }).collect();
        let sql = format!(
            "SELECT {RECORD} FROM @set CROSS JOIN notifications AS n WHERE n.seq = j.seq @lock"
        );
        let rows = self.all_over(set, &sql).await?;
        Ok(self.readable(&rows).await?.into_iter().flatten().map(Arc::new).collect())
    }

    /// Each row's message, and the request fixed under the given terms, if there is one.
    pub async fn contents(&mut self, rows: &[(Seq, Fingerprint)]) -> Result<Contents> {
        let set = rows.iter().map(|&(seq, terms)| row! { seq: seq, terms: terms }).collect();
        let sql = "SELECT c.seq, c.message,
                          (SELECT request FROM requests WHERE seq = j.seq AND terms = j.terms)
                   FROM @set CROSS JOIN contents AS c WHERE c.seq = j.seq";
        let rows = self.all_over(set, sql).await?.into_iter();
        rows.map(|row| Ok((row.seq()?, row))).collect::<Result<_>>().map(Contents)
    }
}
