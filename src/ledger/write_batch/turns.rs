//! Hands out the due notifications of one queue, with the tenants taking turns.
//!
//! Rows are read and locked only as they are needed. Each read takes a tenant's weighted share of
//! the free slots. The slots that a tenant cannot fill go to the others.

use std::collections::VecDeque;

use crate::{
    ledger::{
        error::Result,
        store::Transaction,
        tables::{
            due::{DueNotification, QueueHead, QueueRead},
            send_blocks::SendBlocks,
        },
    },
    model::{FairShare, Policies, SMALL_MESSAGE, Tenant, claim_planner::ClaimQuery},
};

/// The notifications of one tenant that one query finds in the queue.
pub(super) struct TenantQueue<'q> {
    query: ClaimQuery<'q>,
    pub head: QueueHead,
    tenant: Tenant,
    weight: u32,
    /// Whether the database may have more due rows than have been read.
    has_more: bool,
    /// How many rows have been read. The database still lists them, because a batch writes only at
    /// its end.
    read: usize,
    small_read: usize,
    waiting: VecDeque<DueNotification>,
    /// Notifications that this batch has admitted. They come after the stored ones.
    pub admitted: VecDeque<DueNotification>,
}

/// What the claim can still take.
#[derive(Clone, Copy)]
pub(super) struct Demand {
    /// How many rows are worth reading.
    pub count: usize,
    pub only_small: bool,
}

pub(super) struct Turns<'q> {
    queues: Vec<TenantQueue<'q>>,
    pub fair_share: FairShare,
    /// The tenant and weight of the notification that was handed out last.
    latest: Option<(Tenant, u32)>,
}

impl<'q> TenantQueue<'q> {
    pub fn new(
        query: ClaimQuery<'q>,
        head: QueueHead,
        has_due_rows: bool,
        policies: &Policies,
    ) -> Self {
        let tenant = head.tenant.parse().unwrap_or_default();
        Self {
            query,
            head,
            weight: policies.limits_of(&tenant).weight,
            tenant,
            has_more: has_due_rows,
            read: 0,
            small_read: 0,
            waiting: VecDeque::new(),
            admitted: VecDeque::new(),
        }
    }

    pub fn is_for(&self, query: ClaimQuery, queue: u32, tenant: &Tenant) -> bool {
        self.query == query && self.head.queue == queue && self.tenant == *tenant
    }

    fn needs_read(&self) -> bool {
        self.waiting.is_empty() && self.has_more
    }

    fn is_empty(&self) -> bool {
        !self.has_more && self.waiting.is_empty() && self.admitted.is_empty()
    }
}

impl<'q> Turns<'q> {
    pub fn new(mut queues: Vec<TenantQueue<'q>>, fair_share: FairShare) -> Self {
        // The first in the list wins a tie, so that is the one that has waited longest.
        queues.sort_by_key(|queue| queue.head.due_at);
        Self { queues, fair_share, latest: None }
    }

    /// The next notification of the tenant whose turn it is. The turn is not used up until
    /// [`Self::end_turn`].
    pub async fn next(
        &mut self,
        transaction: &mut Transaction<'_>,
        send_blocks: Option<&SendBlocks>,
        demand: Demand,
    ) -> Result<Option<DueNotification>> {
        loop {
            self.queues.retain(|queue| !queue.is_empty());
            let tenants = self.queues.iter().map(|queue| &queue.tenant);
            let Some(position) = self.fair_share.whose_turn(tenants) else { return Ok(None) };
            let queue = &mut self.queues[position];
            if queue.needs_read() {
                self.read_more(transaction, send_blocks, demand).await?;
                continue;
            }
            self.latest = Some((queue.tenant.clone(), queue.weight));
            return Ok(queue.waiting.pop_front().or_else(|| queue.admitted.pop_front()));
        }
    }

    /// The notifications that have been read, and whose turn has not come yet.
    pub fn upcoming(&self) -> impl Iterator<Item = &DueNotification> {
        self.queues.iter().flat_map(|queue| queue.waiting.iter().chain(&queue.admitted))
    }

    pub fn end_turn(&mut self) {
        if let Some((tenant, weight)) = self.latest.take() {
            self.fair_share.take_turn(&tenant, weight);
        }
    }

    /// Reads for every tenant that has run out and has a turn coming, with one statement for each
    /// query.
    async fn read_more(
        &mut self,
        transaction: &mut Transaction<'_>,
        send_blocks: Option<&SendBlocks>,
        demand: Demand,
    ) -> Result<()> {
        let tenants: Vec<_> =
            self.queues.iter().map(|queue| (&queue.tenant, queue.weight)).collect();
        let shares = self.fair_share.split(&tenants, demand.count);
        let mut wanted: Vec<_> = self.queues.iter_mut().zip(shares).collect();
        wanted.retain(|(queue, share)| queue.needs_read() && *share > 0);

        while let Some(query) = wanted.first().map(|(queue, _)| queue.query) {
            let group: Vec<_> = wanted.extract_if(.., |(queue, _)| queue.query == query).collect();
            let reads = group.iter().map(|(queue, share)| QueueRead {
                head: &queue.head,
                skip: if demand.only_small { queue.small_read } else { queue.read },
                count: *share,
                max_size: if demand.only_small { SMALL_MESSAGE } else { usize::MAX },
            });
            let found = transaction.lock_due(query, &reads.collect::<Vec<_>>()).await?;
            for ((queue, share), rows) in group.into_iter().zip(found) {
                queue.has_more = rows.len() == share;
                let mut due: Vec<_> = rows.into_iter().flatten().collect();
                // Rows that were set aside have left the queue. The next claim reads on from there.
                queue.has_more &= !due.is_empty();
                queue.read += due.len();
                queue.small_read += due.iter().filter(|due| due.is_small()).count();
                if let Some(blocks) = send_blocks
                    && transaction.replace_blocked(blocks, &mut due).await?
                {
                    queue.has_more = false;
                }
                queue.waiting = due.into();
            }
        }
        Ok(())
    }
}
