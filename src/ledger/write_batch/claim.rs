//! Claims due notifications, as far as each vendor's control allows.
//!
//! `model::claim_planner` decides which notifications a worker may claim. The queues are read
//! from the most urgent down, and within a queue the tenants take turns.

use std::collections::BTreeMap;

use super::{
    jobs::StartedStep,
    start::ClaimProgress,
    turns::{TenantQueue, Turns},
    unit_of_work::{RecordOrigin, UnitOfWork},
};
use crate::{
    ledger::{
        error::Result,
        polling::poll_interval,
        queues::queue_of,
        requests::{ClaimRequest, WorkResult},
        store::Transaction,
        tables::{
            due::{CLAIMED_CONTENT_LIMIT, DueNotification, QueueHead},
            notifications::LockedRow,
        },
    },
    model::{
        Time, WorkKind,
        claim_planner::{ClaimPlanner, ClaimQuery, Selection},
    },
};

/// With [`CLAIMED_CONTENT_LIMIT`], this bounds the bytes that one claim reads. It keeps a
/// transaction far shorter than the time after which the database treats its gateway as frozen.
const MAX_CLAIM: usize = 512;

impl UnitOfWork<'_> {
    /// Starts the next step of some due notifications, and adds their jobs to `result`.
    pub async fn claim(
        &mut self,
        transaction: &mut Transaction<'_>,
        request: &ClaimRequest,
        result: &mut WorkResult,
    ) -> Result<()> {
        let vendor = &request.vendor;
        let kind = request.kind;
        let now = self.now;
        let policies = &*self.context.policies;
        let policy = policies.of(vendor);
        let control = self.controls.get(vendor).cloned().unwrap_or_default();
        let limit = request.limit.min(control.allowance(kind, policy, now)).min(MAX_CLAIM);
        result.needs_vendor_lock = self.can_change_control(request);
        if limit == 0 || !self.may_claim || (request.is_standing && result.needs_vendor_lock) {
            return Ok(());
        }
        let planner = ClaimPlanner { policies, controls: &self.controls, now };
        let probe_query = planner.probe_query(vendor, kind);
        let queries = planner.queries(vendor, kind);
        let set_aside_before = transaction.rows_set_aside.len();
        let mut progress =
            ClaimProgress::new(request, limit, planner.permit(vendor, kind), control);

        if let Some(query) = probe_query {
            let (queues, _) = self.due_queues(transaction, &[query]).await?;
            // A probe takes the least urgent notification.
            self.fill_from_queues(transaction, &mut progress, by_queue(queues).into_iter().rev())
                .await?;
        }
        let mut earliest = Some(now);
        if progress.seen.is_empty() {
            let mut queues;
            (queues, earliest) = self.due_queues(transaction, &queries).await?;
            let own_calls = ClaimQuery { vendor, selection: Selection::All(WorkKind::Calls) };
            if queries.contains(&own_calls) {
                self.add_admitted(own_calls, &mut queues, limit);
            }
            self.fill_from_queues(transaction, &mut progress, by_queue(queues).into_iter()).await?;
        }

        let ClaimProgress { mut control, mut started, postponed, waits_for_room, .. } = progress;
        match kind {
            WorkKind::Calls => control.start_calls(started.len(), policy, now),
            WorkKind::Lookups => {
                let not_before = control.reserve_lookups(started.len(), policy, now);
                for lookup in &mut started {
                    lookup.step = StartedStep::Lookup { not_before };
                }
            }
            WorkKind::CheckBacks | WorkKind::Timers => {}
        }
        self.controls.insert(vendor.clone(), control);

        result.passed_over = postponed + transaction.rows_set_aside.len() - set_aside_before;
        result.waits_for_room = waits_for_room && started.len() < limit;
        if earliest.is_none_or(|earliest| earliest > now) {
            let poll = poll_interval(kind);
            let wait = earliest.map_or(poll, |earliest| earliest.since(now).min(poll));
            result.nothing_due_until = Some(self.began + wait);
        }
        for notification in started {
            result.jobs.push(self.create_job(notification, &*request.renderer));
        }
        Ok(())
    }

    /// The tenants' queues whose head is due, and the earliest time at which any head is due.
    async fn due_queues<'q>(
        &self,
        transaction: &mut Transaction<'_>,
        queries: &[ClaimQuery<'q>],
    ) -> Result<(Vec<TenantQueue<'q>>, Option<Time>)> {
        let mut queues = Vec::new();
        let mut times = Vec::new();
        for &query in queries {
            for head in transaction.queue_heads(query).await? {
                times.push(head.due_at);
                if head.due_at <= self.now {
                    queues.push(TenantQueue::new(query, head, true, &self.context.policies));
                }
            }
        }
        Ok((queues, times.into_iter().min()))
    }

    /// Adds the notifications that this batch has admitted, and whose first call is due.
    fn add_admitted<'q>(
        &self,
        query: ClaimQuery<'q>,
        queues: &mut Vec<TenantQueue<'q>>,
        limit: usize,
    ) {
        for loaded in self.records.values() {
            let record = &loaded.current;
            let (RecordOrigin::New(content), Some(next)) =
                (&loaded.origin, record.delivery_state.next)
            else {
                continue;
            };
            let is_due = next.step.work_kind() == WorkKind::Calls && next.at <= self.now;
            if !is_due || record.vendor != *query.vendor {
                continue;
            }
            let number = queue_of(next.step, record.priority);
            let found = queues.iter().position(|queue| queue.is_for(query, number, &record.tenant));
            let position = found.unwrap_or_else(|| {
                let head =
                    QueueHead { queue: number, tenant: record.tenant.to_string(), due_at: next.at };
                queues.push(TenantQueue::new(query, head, false, &self.context.policies));
                queues.len() - 1
            });
            let admitted = &mut queues[position].admitted;
            if admitted.len() < limit {
                let is_read = loaded.extras.size <= CLAIMED_CONTENT_LIMIT;
                admitted.push_back(DueNotification {
                    row: LockedRow { record: record.clone(), extras: loaded.extras.clone() },
                    message: is_read.then(|| Ok(content.notification.message.clone())),
                });
            }
        }
    }

    /// Fills the claim from each numbered queue in turn.
    async fn fill_from_queues<'q>(
        &mut self,
        transaction: &mut Transaction<'_>,
        progress: &mut ClaimProgress<'_>,
        queues: impl Iterator<Item = (u32, Vec<TenantQueue<'q>>)>,
    ) -> Result<()> {
        let request = progress.request;
        for (number, tenants) in queues {
            let key = (request.vendor.clone(), number);
            let fair_share = self.context.fair_shares().get(&key).cloned().unwrap_or_default();
            let mut turns = Turns::new(tenants, fair_share);
            while let Some(demand) = progress.demand() {
                let has_blocks = request.kind == WorkKind::Calls && !self.send_blocks.is_empty();
                let send_blocks = has_blocks.then_some(&self.send_blocks);
                let Some(due) = turns.next(transaction, send_blocks, demand).await? else { break };
                if request.kind == WorkKind::Calls
                    && self.has_suppressions
                    && !progress.checked.contains_key(&due.seq())
                {
                    let mut unchecked = vec![&due];
                    unchecked.extend(
                        turns.upcoming().filter(|next| !progress.checked.contains_key(&next.seq())),
                    );
                    progress
                        .checked
                        .append(&mut self.check_suppressions(transaction, &unchecked).await?);
                }
                if self.try_start(transaction, progress, due).await? {
                    turns.end_turn();
                }
            }
            self.context.fair_shares().insert(key, turns.fair_share);
        }
        Ok(())
    }
}

fn by_queue(queues: Vec<TenantQueue<'_>>) -> BTreeMap<u32, Vec<TenantQueue<'_>>> {
    let mut numbered = BTreeMap::<_, Vec<_>>::new();
    for queue in queues {
        numbered.entry(queue.head.queue).or_default().push(queue);
    }
    numbered
}
