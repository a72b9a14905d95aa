//! The ledger and the tenant that `didsend send` submits to.

use std::time::Duration;

use anyhow::bail;

use crate::{
    cli::{
        context::Context,
        notifications::wait::{self, StateCounts},
    },
    config::Role,
    intake::{self, IntakeOutcome, Rejection},
    ledger::OpenMode,
    model::{Notification, Seq, Tenant},
    ops::Ops,
};

pub struct Submitter {
    pub ops: Ops,
    pub tenant: Tenant,
    /// How long to wait for outcomes. It is `None` without `--wait`.
    pub wait_timeout: Option<Duration>,
}

impl Submitter {
    /// Opens or creates the ledger. `--tenant` is needed unless the config has only one tenant.
    pub async fn open(context: &Context, wait_timeout: Option<Duration>) -> anyhow::Result<Self> {
        let ops = context.open_local(OpenMode::CreateIfMissing).await?;
        ops.principal.require_role(&[Role::Operator])?;
        let configured: Vec<_> = ops.config.tenants.keys().collect();
        let tenant = match (&ops.tenant, configured.as_slice()) {
            (Some(tenant), _) if configured.contains(&tenant) => tenant.clone(),
            (None, [only]) => Tenant::clone(only),
            _ => bail!(
                "say whose notifications these are: give --tenant a name from the config's \
                 [tenants]"
            ),
        };
        Ok(Self { ops, tenant, wait_timeout })
    }

    /// Returns an outcome for each item, in the same order.
    pub async fn submit(
        &self,
        items: Vec<Result<Notification, Rejection>>,
    ) -> anyhow::Result<Vec<IntakeOutcome>> {
        Ok(intake::submit(&self.ops.config, &self.ops.ledger, &self.tenant, items).await?)
    }

    pub fn has_tenant_limits(&self) -> bool {
        self.ops.config.policies.limits.contains_key(&self.tenant)
    }

    /// With `--wait`, waits for these notifications and counts their states.
    pub async fn wait_if_asked(&self, seqs: Vec<Seq>) -> anyhow::Result<Option<StateCounts>> {
        let Some(timeout) = self.wait_timeout else { return Ok(None) };
        Ok(Some(wait::until_finished(&self.ops.ledger, seqs, timeout).await?))
    }
}
