//! Holds each tenant's new notifications to the tenant's backlog limit and rate limit.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    ledger::{
        error::Result,
        requests::{AdmissionRequest, Backpressure},
        store::{Sql, Transaction},
    },
    model::{Policies, Priority, RateLimiter, Tenant, TenantLimits, Time},
};

#[derive(Default)]
pub(super) struct IntakeLimits {
    /// How many PENDING notifications each tenant has. The counts are not locked, so gateways that
    /// admit at the same moment can each fill the last places.
    backlogs: BTreeMap<Tenant, u64>,
    pub rate_limiters: BTreeMap<Tenant, RateLimiter>,
}

impl IntakeLimits {
    /// Reads the backlogs, and locks the rate limiters, of the tenants in `new` that have such
    /// limits.
    pub async fn load(
        transaction: &mut Transaction<'_>,
        policies: &Policies,
        new: &[&AdmissionRequest],
    ) -> Result<Self> {
        let tenants_with = |has_limit: fn(&TenantLimits) -> bool| -> BTreeSet<_> {
            new.iter()
                .map(|request| &request.tenant)
                .filter(|tenant| policies.limits.get(tenant).is_some_and(has_limit))
                .collect()
        };
        let mut backlogs = BTreeMap::new();
        for tenant in tenants_with(|limits| limits.backlog.is_some()) {
            let sql = "SELECT CAST(coalesce(sum(total), 0) AS BIGINT) FROM counts WHERE tenant = $1 AND state = 'PENDING'";
            for row in transaction.fetch_all(Sql::new(sql).bind(tenant)).await? {
                backlogs.insert(tenant.clone(), row.count(0)?);
            }
        }
        Ok(Self {
            backlogs,
            rate_limiters: transaction
                .lock_shared(tenants_with(|limits| limits.rate.is_some()))
                .await?,
        })
    }

    /// Counts one more notification for the tenant, unless the tenant is at a limit. A notification
    /// with `high` priority is exempt from the backlog limit.
    pub fn take_slot(
        &mut self,
        tenant: &Tenant,
        limits: &TenantLimits,
        priority: Priority,
        now: Time,
    ) -> Result<(), Backpressure> {
        let backlog = self.backlogs.entry(tenant.clone()).or_default();
        if let Some(limit) = limits.backlog
            && *backlog >= limit
            && priority != Priority::High
        {
            return Err(Backpressure::Backlog(limit));
        }
        if let Some(rate) = limits.rate
            && let Some(limiter) = self.rate_limiters.get_mut(tenant)
        {
            limiter.take_from_bucket(rate, now).map_err(Backpressure::Rate)?;
        }
        *backlog += 1;
        Ok(())
    }
}
