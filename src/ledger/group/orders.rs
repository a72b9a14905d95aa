//! Brings an order's notifications together, under its lock, for the rules to compare.

use std::collections::BTreeMap;

use super::Draft;
use crate::{
    ledger::{Change, Offer, Result, Submission, batch::OrderName, store::Transaction},
    model::{Cancellation, Evidence, Purpose, Record, Seq, Supersession, Tenant},
};

#[derive(Default)]
pub(super) struct Orders {
    cancellations: BTreeMap<OrderName, Cancellation>,
    /// For each locked order, the held rows that could stop another or be stopped.
    members: BTreeMap<OrderName, Vec<Seq>>,
}

fn name(tenant: &Tenant, purpose: &Purpose) -> Option<OrderName> {
    Some((tenant.clone(), purpose.order.as_ref()?.id.clone()))
}

impl Draft<'_> {
    /// Locks every order in which a row may take a place, and returns the rows to hold for that.
    pub(super) async fn lock_orders(
        &mut self,
        transaction: &mut Transaction<'_>,
        new: &[&Submission],
        changes: &[&Change],
    ) -> Result<Vec<Seq>> {
        let reviving = changes.iter().filter(|change| change.evidence.may_revive());
        let reviving: Vec<_> = reviving.map(|change| change.seq).collect();
        let mut purposes = transaction.purposes(&reviving).await?;
        for Submission { tenant, offer, .. } in new {
            if let Offer::Routed(notification, _) = offer
                && notification.message.order.is_some()
            {
                purposes.push((tenant.clone(), notification.message.purpose()));
            }
        }
        let names = purposes.iter().filter_map(|(tenant, it)| name(tenant, it)).collect();
        self.orders.cancellations = transaction.lock_orders(&names).await?;
        self.orders.members = names.into_iter().map(|name| (name, Vec::new())).collect();
        transaction.rivals(&purposes).await
    }

    /// Sorts the held rows into the locked orders.
    pub(super) fn meet_rivals(&mut self) {
        for Record { seq, tenant, purpose, .. } in self.rows.values().map(|row| &row.current) {
            let members = name(tenant, purpose).and_then(|it| self.orders.members.get_mut(&it));
            members.into_iter().for_each(|members| members.push(*seq));
        }
    }

    /// For a row that has just arrived, been committed, or come back into doubt.
    pub(super) fn take_place(&mut self, seq: Seq) -> Result<()> {
        let record = self.record(seq)?;
        let Some(order) = name(&record.tenant, &record.purpose) else { return Ok(()) };
        let (own, standing) = (record.cancellation(), self.orders.cancellations.get(&order));
        let own = own.filter(|own| standing.is_none_or(|standing| own.rank > standing.rank));
        let cancelled = standing.and_then(|standing| record.stopped_by(standing));
        let mut members = self.orders.members.remove(&order).unwrap_or_default();
        members.retain(|&member| member != seq);

        let others =
            members.iter().map(|&member| self.record(member)).collect::<Result<Vec<_>>>()?;
        let record = self.record(seq)?;
        let holders = others.iter().filter_map(|it| Some((it, record.gives_way_to(it, true)?)));
        // Of several, it points at the highest version, and at the first of those.
        let holder = holders.max_by_key(|(it, _)| (it.rank(), -it.seq.0)).map(|(_, why)| why);
        self.stop(seq, cancelled.or(holder))?;

        for &member in &members {
            let (other, record) = (self.record(member)?, self.record(seq)?);
            let cancelled = own.as_ref().and_then(|own| other.stopped_by(own));
            self.stop(member, cancelled.or_else(|| other.gives_way_to(record, false)))?;
        }
        if let Some(own) = own {
            self.writes.cancellations.insert(order.clone(), own.clone());
            self.orders.cancellations.insert(order.clone(), own);
        }
        members.push(seq);
        let matters = |record: &Record| record.can_be_stopped() || record.holds_its_effect();
        members.retain(|&member| self.record(member).is_ok_and(matters));
        self.orders.members.insert(order, members);
        Ok(())
    }

    fn stop(&mut self, seq: Seq, why: Option<Supersession>) -> Result<()> {
        why.map_or(Ok(()), |why| self.apply(seq, &Evidence::Superseded(why), None).map(drop))
    }
}
