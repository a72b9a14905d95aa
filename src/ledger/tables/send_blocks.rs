//! Keeps the dispatcher away from the notifications that a bulk cancel or an erasure has yet to
//! reach.
//!
//! Stopping a million notifications takes many commits. So the first commit stores a *send block*,
//! which says which notifications are meant, and no gateway calls a vendor for those while the
//! block is active. A block is a lease: if the process that renews it dies, sending resumes a few
//! seconds later.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::due::{DueNotification, due_columns};
use crate::{
    ledger::{
        encoding::json,
        error::Result,
        notification_table::LAST_SEQ,
        query::{NotificationFilter, RowFilter},
        store::{Sql, SqlRow, Store, Transaction, row},
    },
    model::{Seq, Time},
};

/// The kind under which send blocks are stored in `gates`.
const KIND: &str = "fence";

const LEASE: Duration = Duration::from_secs(5);
const RENEWAL_INTERVAL: Duration = Duration::from_secs(1);
/// How many of a queue's later notifications a claim examines, to find some that are not blocked.
const LOOK_AHEAD: usize = 2000;

/// Stored as JSON, so the field names must not change.
#[derive(Serialize, Deserialize)]
struct SendBlock {
    rows: BlockedRows,
    /// Notifications that arrive after the block is set are numbered above this, and are not
    /// blocked.
    last_seq: i64,
    since: Time,
    until: Time,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum BlockedRows {
    Matching(Box<RowFilter>),
    WithIds(BTreeSet<String>),
}

impl SendBlock {
    /// Reads a block from the first column. `None` if it is damaged, or if its lease has run out.
    fn read_if_active(row: &SqlRow, now: Time) -> Option<Self> {
        let block: Self = row.json(0).ok()?;
        // A lease that ends far ahead was written before the clock stepped back.
        if now < block.until && block.until <= now + LEASE * 2 { Some(block) } else { None }
    }
}

/// The send blocks that are active.
#[derive(Default)]
pub struct SendBlocks(Vec<SendBlock>);

impl SendBlocks {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn read(rows: &[SqlRow], now: Time) -> Self {
        Self(rows.iter().filter_map(|row| SendBlock::read_if_active(row, now)).collect())
    }
}

impl Store {
    /// Runs `work` while no call is started for the notifications that match now. `work` is given
    /// the highest sequence number that such a notification can have.
    pub async fn with_matches_blocked<F: Future>(
        &self,
        filter: &NotificationFilter,
        work: impl FnOnce(Seq) -> F,
    ) -> Result<F::Output> {
        self.with_send_block(BlockedRows::Matching(RowFilter::of(filter).into()), work).await
    }

    /// Runs `work` while no call is started for the notifications with these IDs.
    pub async fn with_ids_blocked<F: Future>(
        &self,
        ids: BTreeSet<String>,
        work: F,
    ) -> Result<F::Output> {
        self.with_send_block(BlockedRows::WithIds(ids), |_| work).await
    }

    async fn with_send_block<F: Future>(
        &self,
        rows: BlockedRows,
        work: impl FnOnce(Seq) -> F,
    ) -> Result<F::Output> {
        let name = uuid::Uuid::new_v4().to_string();
        let mut transaction = self.begin().await?;
        transaction.mode().await?.ensure_writable()?;
        let last = Sql::new(format!("SELECT {LAST_SEQ}"));
        let last_seq =
            transaction.fetch_all(last).await?.first().map_or(Ok(0), |row| row.get(0))?;
        let mut block =
            SendBlock { rows, last_seq, since: transaction.now, until: transaction.now };
        transaction.store_send_block(&name, &mut block).await?;
        transaction.commit().await?;

        let finished = CancellationToken::new();
        let working = async {
            let output = work(Seq(last_seq)).await;
            finished.cancel();
            output
        };
        let renewing = async {
            while finished.run_until_cancelled(tokio::time::sleep(RENEWAL_INTERVAL)).await.is_some()
            {
                // After a failure, the next renewal still comes before the lease ends.
                drop(self.renew_send_block(&name, &mut block).await);
            }
        };
        let ((), output) = futures_util::future::join(renewing, working).await;
        // If this fails, the lease runs out instead.
        drop(self.remove_send_blocks(&[name]).await);
        Ok(output)
    }

    async fn renew_send_block(&self, name: &str, block: &mut SendBlock) -> Result<()> {
        let mut transaction = self.begin().await?;
        transaction.store_send_block(name, block).await?;
        transaction.commit().await
    }

    /// This counts as an erasure, because a block can name a recipient or a label.
    async fn remove_send_blocks(&self, names: &[String]) -> Result<()> {
        let mut transaction = self.begin().await?;
        for name in names {
            let delete = Sql::new("DELETE FROM gates WHERE kind = $1 AND name = $2");
            transaction.execute(delete.bind(KIND).bind(name)).await?;
        }
        transaction.record_erasure().await?;
        transaction.commit().await
    }

    /// Removes the blocks that dead processes have left, because they can hold personal data.
    pub async fn remove_expired_send_blocks(&self) -> Result<()> {
        let select = Sql::new("SELECT gate, name, @now FROM gates WHERE kind = $1").bind(KIND);
        let mut expired = Vec::new();
        for row in self.fetch_all(select).await? {
            if SendBlock::read_if_active(&row, row.time(2)?).is_none() {
                expired.push(row.get(1)?);
            }
        }
        // Use one commit, so that the order of the random names cannot change a simulated run.
        if expired.is_empty() { Ok(()) } else { self.remove_send_blocks(&expired).await }
    }
}

impl Transaction<'_> {
    /// Stores the block with a fresh lease.
    async fn store_send_block(&mut self, name: &str, block: &mut SendBlock) -> Result<()> {
        block.until = self.now + LEASE;
        let sql = Sql::new(
            "INSERT INTO gates (kind, name, gate) VALUES ($1, $2, $3)
             ON CONFLICT (kind, name) DO UPDATE SET gate = excluded.gate",
        );
        self.execute(sql.bind(KIND).bind(name).bind(json(block))).await.map(drop)
    }

    /// Removes the blocked notifications from `due`, which are all from one tenant's queue, and
    /// adds newer ones in their place. Returns whether any was blocked.
    pub async fn replace_blocked(
        &mut self,
        SendBlocks(blocks): &SendBlocks,
        due: &mut Vec<DueNotification>,
    ) -> Result<bool> {
        let mut blocked = BTreeSet::new();
        for block in blocks {
            blocked.append(&mut self.blocked_by(block, due).await?);
        }
        if !blocked.is_empty() {
            let already_locked: BTreeSet<_> = due.iter().map(DueNotification::seq).collect();
            due.retain(|row| !blocked.contains(&row.seq()));
            due.extend(self.lock_newer(blocks, &blocked, &already_locked).await?);
        }
        Ok(!blocked.is_empty())
    }

    async fn blocked_by(
        &mut self,
        block: &SendBlock,
        due: &[DueNotification],
    ) -> Result<BTreeSet<Seq>> {
        let older =
            due.iter().map(|due| &due.row.record).filter(|record| record.seq.0 <= block.last_seq);
        match &block.rows {
            BlockedRows::WithIds(ids) => Ok(older
                .filter(|record| ids.contains(record.id.as_str()))
                .map(|record| record.seq)
                .collect()),
            BlockedRows::Matching(filter) => {
                let seqs: BTreeSet<_> = older.map(|record| record.seq).collect();
                if seqs.is_empty() {
                    return Ok(seqs);
                }
                let sql = filter.add_to(select_among("n.seq", &seqs));
                self.fetch_all(sql).await?.iter().map(SqlRow::seq).collect()
            }
        }
    }

    /// Blocked notifications stay at the head of their queue until they are cancelled. So that they
    /// hold up nothing new, this locks an equal number that have arrived in the same queues since.
    async fn lock_newer(
        &mut self,
        blocks: &[SendBlock],
        blocked: &BTreeSet<Seq>,
        already_locked: &BTreeSet<Seq>,
    ) -> Result<Vec<DueNotification>> {
        let since = blocks.iter().map(|block| block.since).max();
        let last_seq = blocks.iter().map(|block| block.last_seq).max();
        let mut blocked_per_queue = BTreeMap::<_, usize>::new();
        let queues = select_among("n.queue, n.vendor, n.tenant, n.movable_on", blocked);
        for row in self.fetch_all(queues).await? {
            let queue: (Option<i64>, String, String, Option<String>) =
                (row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?);
            *blocked_per_queue.entry(queue).or_default() += 1;
        }
        let mut newer = BTreeMap::new();
        for ((queue, vendor, tenant, route), count) in blocked_per_queue {
            let candidates = Sql::new(format!(
                "SELECT seq FROM (
                     SELECT seq, due_at, movable_on FROM open_notifications @by(open_due)
                     WHERE queue = $1 AND vendor = $2 AND tenant = $3
                       AND due_at IS NOT NULL AND due_at >= $4 AND due_at <= $5
                     ORDER BY due_at LIMIT {LOOK_AHEAD}) AS later
                 WHERE seq > $6"
            ));
            let candidates = candidates.bind(queue).bind(&vendor).bind(tenant).bind(since);
            // The claim may be for a backup vendor, which can take only that route's notifications.
            let candidates = candidates.bind(self.now).bind(last_seq).and("movable_on = ?", route);
            let candidates = candidates.push(" ORDER BY due_at, seq").limit(count);
            let mut set = Vec::new();
            for row in self.fetch_all(candidates).await? {
                if !already_locked.contains(&row.seq()?) {
                    set.push(row! { seq: row.seq()?, queue: queue, vendor: &vendor });
                }
            }
            // Another gateway may have claimed a candidate since. `+ 0` and `|| ''` keep the
            // database on the primary key.
            let lock = format!(
                "@each SELECT {} FROM open_notifications AS n
                 WHERE n.seq = $1 AND n.queue + 0 = $2 AND n.vendor || '' = $3 @skip_locked",
                due_columns()
            );
            let rows = self.fetch_for_rows(set.into_iter().collect(), &lock).await?;
            for due in self.read_due(rows).await?.into_iter().flatten() {
                newer.insert(due.seq(), due);
            }
        }
        Ok(newer.into_values().collect())
    }
}

/// Selects `columns` from the open notifications with these sequence numbers.
fn select_among<'a>(columns: &str, seqs: &BTreeSet<Seq>) -> Sql<'a> {
    let list: Vec<_> = seqs.iter().map(|seq| seq.0.to_string()).collect();
    let list = list.join(", ");
    Sql::new(format!("SELECT {columns} FROM open_notifications AS n WHERE n.seq IN ({list})"))
        .once()
}
