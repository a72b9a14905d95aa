//! Brings an order's notifications together, under its lock, for the rules to compare.

use std::collections::{BTreeMap, BTreeSet};

use super::Draft;
use crate::{
    ledger::{Change, Offer, Result, Submission, batch::OrderName, store::Transaction},
    model::{Evidence, Marks, Purpose, Record, Seq, Supersession, Tenant},
};

#[derive(Default)]
pub(super) struct Orders {
    marks: BTreeMap<OrderName, Marks>,
    /// What stands in for the rivals that cannot be read. It is never stored.
    unreadable: BTreeMap<OrderName, Marks>,
    /// By order and effect, the held rows that could stop another or be stopped.
    members: BTreeMap<OrderName, BTreeMap<Option<String>, Vec<Seq>>>,
}

fn name(tenant: &Tenant, purpose: &Purpose) -> Option<OrderName> {
    Some((tenant.clone(), purpose.order.as_ref()?.id.clone()))
}

/// The purposes with which a row is likely to take a place in its order.
pub(super) async fn foreseen(
    transaction: &mut Transaction<'_>,
    new: &[&Submission],
    changes: &[&Change],
) -> Result<Vec<(Tenant, Purpose)>> {
    let commits = changes.iter().filter(|change| change.evidence.is_a_commit());
    let mut purposes = transaction.purposes(&commits.map(|it| it.seq).collect::<Vec<_>>()).await?;
    for Submission { tenant, offer, .. } in new {
        if let Offer::Routed(notification, _) = offer
            && notification.message.order.is_some()
        {
            purposes.push((tenant.clone(), notification.message.purpose()));
        }
    }
    Ok(purposes)
}

impl Draft<'_> {
    /// Locks these purposes' orders, and then holds their rivals together with `rows`.
    pub(super) async fn lock(
        &mut self,
        transaction: &mut Transaction<'_>,
        purposes: &[(Tenant, Purpose)],
        mut rows: BTreeSet<Seq>,
    ) -> Result<()> {
        let names = purposes.iter().filter_map(|(tenant, it)| name(tenant, it)).collect();
        for (name, stored) in transaction.lock_orders(&names).await? {
            self.orders.marks.entry(name).or_insert(stored);
        }
        rows.extend(transaction.rivals(purposes).await?);
        self.hold(transaction.records(&rows).await?);
        self.unreadable.clone_from(&transaction.rows_set_aside);
        self.orders.unreadable = transaction.effects_held_by(&self.unreadable).await?;

        self.orders.members.clear();
        for Record { seq, tenant, purpose, .. } in self.rows.values().map(|row| &*row.current) {
            if let Some(order) = name(tenant, purpose) {
                let effects = self.orders.members.entry(order).or_default();
                effects.entry(purpose.effect.clone()).or_default().push(*seq);
            }
        }
        Ok(())
    }

    /// For a row that has just arrived, been committed, or come to hold its effect again.
    pub(super) fn take_place(&mut self, seq: Seq) -> Result<()> {
        let record = self.record(seq)?;
        let Some(order) = name(&record.tenant, &record.purpose) else { return Ok(()) };
        let (effect, mut marks) = (
            record.purpose.effect.clone(),
            self.orders.marks.get(&order).cloned().unwrap_or_default(),
        );
        let own = record
            .cancellation()
            .filter(|own| marks.cancelled.as_ref().is_none_or(|it| own.rank > it.rank));
        let by_unreadable = self.orders.unreadable.get(&order).and_then(|it| record.stopped_by(it));
        self.stop(seq, record.stopped_by(&marks).or(by_unreadable))?;

        let mut effects = self.orders.members.remove(&order).unwrap_or_default();
        if own.is_some() {
            marks.cancelled = own;
            for &member in effects.values().flatten() {
                self.stop(member, self.record(member)?.stopped_by(&marks))?;
            }
            self.writes.marks.insert(order.clone(), marks.clone());
            self.orders.marks.insert(order.clone(), marks);
        }
        let (contends, members) = (effect.is_some(), effects.entry(effect).or_default());
        if contends {
            self.contend(seq, members)?;
            let matters = |record: &Record| record.can_be_stopped() || record.holds_its_effect();
            members
                .retain(|&member| member != seq && self.record(member).is_ok_and(|it| matters(it)));
        }
        members.push(seq);
        self.orders.members.insert(order, effects);
        Ok(())
    }

    fn contend(&mut self, seq: Seq, rivals: &[Seq]) -> Result<()> {
        let (record, others) = (self.record(seq)?, rivals.iter().flat_map(|&it| self.record(it)));
        let holders = others.filter_map(|it| Some((it, record.gives_way_to(it, true)?)));
        // Of several, it points at the highest version, and at the first of those.
        let holder = holders.max_by_key(|(it, _)| (it.rank(), -it.seq.0)).map(|(_, why)| why);
        self.stop(seq, holder)?;
        for &rival in rivals {
            self.stop(rival, self.record(rival)?.gives_way_to(self.record(seq)?, false))?;
        }
        Ok(())
    }

    fn stop(&mut self, seq: Seq, why: Option<Supersession>) -> Result<()> {
        why.map_or(Ok(()), |why| self.apply(seq, &Evidence::Superseded(why), None).map(drop))
    }
}
