//! Keeps the dispatcher away from the rows that a bulk cancel or an erasure has yet to reach.
//!
//! Stopping a million rows takes many commits. So the first commit stores a fence, which says
//! which rows are meant, and no gateway claims those while it stands. A fence is a lease: if the
//! process that renews it dies, its rows are sent again a few seconds later.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::{
    Filter, Result,
    due::DueRow,
    query::Conditions,
    rows::{RECORD, json},
    store::{Row, Sql, Store, Transaction},
};
use crate::model::{Seq, Time};

pub(super) const KIND: &str = "fence";

const LEASE: Duration = Duration::from_secs(5);
const RENEWAL: Duration = Duration::from_secs(1);
/// How many of a queue's later rows a claim looks at, to find some that no fence holds.
const LOOK_AHEAD: usize = 2000;

#[derive(Serialize, Deserialize)]
struct Fence {
    rows: Rows,
    /// Rows that arrive after the fence is set are numbered above this, and are not held.
    last_seq: i64,
    since: Time,
    until: Time,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Rows {
    Matching(Box<Conditions>),
    WithIds(BTreeSet<String>),
}

impl Fence {
    /// From the `gate` column. `None` if its lease has run out.
    fn standing(row: &Row, now: Time) -> Option<Self> {
        let fence: Self = row.json(1).ok()?;
        // A lease that ends far ahead was written before the clock stepped back.
        (now < fence.until && fence.until <= now + LEASE * 2).then_some(fence)
    }
}

/// The fences that stand.
#[derive(Default)]
pub(super) struct Fences(Vec<Fence>);

impl Fences {
    pub(super) fn read(rows: &[Row], now: Time) -> Self {
        Self(rows.iter().filter_map(|row| Fence::standing(row, now)).collect())
    }
}

impl Store {
    /// Runs `work` while no call is started for the rows that match now. `work` is given the
    /// highest number that such a row can have.
    pub async fn fence_matches<F: Future>(
        &self,
        filter: &Filter,
        work: impl FnOnce(Seq) -> F,
    ) -> Result<F::Output> {
        self.fence(Rows::Matching(Conditions::of(filter).into()), work).await
    }

    /// Runs `work` while no call is started for the notifications with these IDs.
    pub async fn fence_ids<F: Future>(&self, ids: BTreeSet<String>, work: F) -> Result<F::Output> {
        self.fence(Rows::WithIds(ids), |_| work).await
    }

    async fn fence<F: Future>(&self, rows: Rows, work: impl FnOnce(Seq) -> F) -> Result<F::Output> {
        let name = uuid::Uuid::new_v4().to_string();
        let mut transaction = self.begin().await?;
        transaction.standing().await?.gap_if_live()?;
        let last = Sql::new("SELECT coalesce(max(seq), 0) FROM notifications");
        let last_seq = transaction.all(last).await?.first().map_or(Ok(0), |row| row.get(0))?;
        let mut fence = Fence { rows, last_seq, since: transaction.now, until: transaction.now };
        transaction.lease_fence(&name, &mut fence).await?;
        transaction.commit().await?;

        let finished = CancellationToken::new();
        let working = async {
            let output = work(Seq(last_seq)).await;
            finished.cancel();
            output
        };
        let renewing = async {
            while finished.run_until_cancelled(tokio::time::sleep(RENEWAL)).await.is_some() {
                // After a failure, the next renewal still comes before the lease ends.
                drop(self.renew_fence(&name, &mut fence).await);
            }
        };
        let ((), output) = futures_util::future::join(renewing, working).await;
        // If this fails, the lease runs out instead.
        drop(self.remove_fence(&name).await);
        Ok(output)
    }

    async fn renew_fence(&self, name: &str, fence: &mut Fence) -> Result<()> {
        let mut transaction = self.begin().await?;
        transaction.lease_fence(name, fence).await?;
        transaction.commit().await
    }

    async fn remove_fence(&self, name: &str) -> Result<()> {
        let mut transaction = self.begin().await?;
        let delete = Sql::new("DELETE FROM gates WHERE kind = $1 AND name = $2");
        transaction.execute(delete.bind(KIND).bind(name)).await?;
        transaction.note_erasure().await?;
        transaction.commit().await
    }

    /// Removes what dead processes have left, since a fence can name a recipient or a label.
    pub async fn remove_lapsed_fences(&self) -> Result<()> {
        let select = Sql::new("SELECT name, gate, @now FROM gates WHERE kind = $1").bind(KIND);
        for row in self.all(select).await? {
            if Fence::standing(&row, row.time(2)?).is_none() {
                self.remove_fence(&row.get::<String>(0)?).await?;
            }
        }
        Ok(())
    }
}

impl Transaction<'_> {
    async fn lease_fence(&mut self, name: &str, fence: &mut Fence) -> Result<()> {
        fence.until = self.now + LEASE;
        let sql = Sql::new(
            "INSERT INTO gates (kind, name, gate) VALUES ($1, $2, $3)
             ON CONFLICT (kind, name) DO UPDATE SET gate = excluded.gate",
        );
        self.execute(sql.bind(KIND).bind(name).bind(json(fence))).await.map(drop)
    }

    /// Those of `due` that may be claimed, and newer rows in place of the ones that may not.
    pub(super) async fn unfenced(
        &mut self,
        Fences(fences): &Fences,
        mut due: Vec<DueRow>,
    ) -> Result<Vec<DueRow>> {
        let mut held = BTreeSet::new();
        for fence in fences {
            held.append(&mut self.held_by(fence, &due).await?);
        }
        if !held.is_empty() {
            let taken: BTreeSet<_> = due.iter().map(|row| row.record.seq).collect();
            due.retain(|row| !held.contains(&row.record.seq));
            due.extend(self.newer_rows(fences, &held, &taken).await?);
        }
        Ok(due)
    }

    async fn held_by(&mut self, fence: &Fence, due: &[DueRow]) -> Result<BTreeSet<Seq>> {
        let older =
            due.iter().map(|row| &row.record).filter(|record| record.seq.0 <= fence.last_seq);
        match &fence.rows {
            Rows::WithIds(ids) => {
                Ok(older.filter(|it| ids.contains(it.id.as_str())).map(|it| it.seq).collect())
            }
            Rows::Matching(conditions) => {
                let seqs: BTreeSet<_> = older.map(|record| record.seq).collect();
                if seqs.is_empty() {
                    return Ok(seqs);
                }
                let sql = conditions.add_to(select_among("n.seq", &seqs));
                self.all(sql).await?.iter().map(Row::seq).collect()
            }
        }
    }

    /// Held rows stay at the head of their queue until they are cancelled. So that they hold up
    /// nothing new, this locks as many rows that have arrived in the same queues since.
    async fn newer_rows(
        &mut self,
        fences: &[Fence],
        held: &BTreeSet<Seq>,
        taken: &BTreeSet<Seq>,
    ) -> Result<Vec<DueRow>> {
        let since = fences.iter().map(|fence| fence.since).max();
        let last_seq = fences.iter().map(|fence| fence.last_seq).max();
        let mut places = BTreeMap::<_, usize>::new();
        for row in self.all(select_among("n.queue, n.vendor, n.movable_on", held)).await? {
            let queue: (Option<i64>, String, Option<String>) =
                (row.get(0)?, row.get(1)?, row.get(2)?);
            *places.entry(queue).or_default() += 1;
        }
        let mut newer = BTreeMap::new();
        for ((queue, vendor, route), count) in places {
            // `+ 0` keeps the outer query from walking the queue's index itself.
            let sql = Sql::new(format!(
                "SELECT {RECORD}, n.size FROM notifications AS n WHERE n.seq IN (
                     SELECT seq FROM notifications @by(notifications_due)
                     WHERE queue = $1 AND vendor = $2 AND due_at IS NOT NULL AND due_at >= $3
                     ORDER BY due_at LIMIT {LOOK_AHEAD})
                 AND n.queue + 0 = $1 AND n.due_at + 0 <= $4 AND n.seq + 0 > $5"
            ));
            let sql = sql.bind(queue).bind(vendor).bind(since).bind(self.now).bind(last_seq);
            // The claim may be a backup's, which can take only the rows of that route.
            let sql = sql.and("n.movable_on || '' = ?", route);
            let sql = sql.push(" ORDER BY n.due_at + 0, n.seq").limit(count).push(" @skip_locked");
            for row in self.due_rows(sql).await? {
                if !taken.contains(&row.record.seq) {
                    newer.insert(row.record.seq, row);
                }
            }
        }
        Ok(newer.into_values().collect())
    }
}

fn select_among<'a>(columns: &str, seqs: &BTreeSet<Seq>) -> Sql<'a> {
    let list: Vec<_> = seqs.iter().map(|seq| seq.0.to_string()).collect();
    let list = list.join(", ");
    Sql::new(format!("SELECT {columns} FROM notifications AS n WHERE n.seq IN ({list})")).once()
}
