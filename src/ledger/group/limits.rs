//! Holds each tenant's new notifications to its backlog and its rate.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    ledger::{
        Pressure, Result, Submission,
        store::{Sql, Transaction},
    },
    model::{Limits, Pace, Policies, Priority, Tenant, Time},
};

#[derive(Default)]
pub(super) struct Intake {
    /// Not locked, so gateways that admit at the same moment can each fill the last places.
    backlogs: BTreeMap<Tenant, u64>,
    pub paces: BTreeMap<Tenant, Pace>,
}

impl Intake {
    pub async fn of(
        transaction: &mut Transaction<'_>,
        policies: &Policies,
        new: &[&Submission],
    ) -> Result<Self> {
        let limited = |limit: fn(&Limits) -> bool| -> BTreeSet<_> {
            new.iter()
                .map(|it| &it.tenant)
                .filter(|it| policies.limits.get(it).is_some_and(limit))
                .collect()
        };
        let mut backlogs = BTreeMap::new();
        for tenant in limited(|limits| limits.backlog.is_some()) {
            let sql = "SELECT CAST(coalesce(sum(total), 0) AS BIGINT) FROM counts WHERE tenant = $1 AND state = 'PENDING'";
            for row in transaction.all(Sql::new(sql).bind(tenant)).await? {
                backlogs.insert(tenant.clone(), row.count(0)?);
            }
        }
        Ok(Self {
            backlogs,
            paces: transaction.lock_shared(limited(|limits| limits.rate.is_some())).await?,
        })
    }

    /// `high` passes any backlog, here too.
    pub fn let_in(
        &mut self,
        tenant: &Tenant,
        limits: &Limits,
        priority: Priority,
        now: Time,
    ) -> Result<(), Pressure> {
        let backlog = self.backlogs.entry(tenant.clone()).or_default();
        if let Some(limit) =
            limits.backlog.filter(|limit| *backlog >= *limit && priority != Priority::High)
        {
            return Err(Pressure::Backlog(limit));
        }
        if let Some((pace, rate)) = self.paces.get_mut(tenant).zip(limits.rate) {
            pace.take_from_bucket(rate, now).map_err(Pressure::Rate)?;
        }
        *backlog += 1;
        Ok(())
    }
}
