//! `Ops`, the context that every operation runs in.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    error::{OpError, Result},
    parameters::validate_note,
    principal::Principal,
};
use crate::{
    config::Config,
    engine::{Gateway, VendorClients},
    ledger::{AuditEntry, Ledger, LedgerError, ResourceKind},
    model::{Actor, RecipientQuery, Tenant, VendorName},
    providers::VendorConfig,
};

/// What an operation works with, who called it, and which tenants it may act on.
#[derive(Clone)]
pub struct Ops {
    /// A snapshot, so an operation sees one config from start to end.
    pub config: Arc<Config>,
    pub ledger: Ledger,
    pub vendor_clients: Arc<VendorClients>,
    pub principal: Principal,
    /// The only tenant that may be read or changed. `None` means every tenant.
    pub tenant: Option<Tenant>,
}

impl Ops {
    pub fn new(gateway: &Gateway, principal: Principal, tenant: Option<Tenant>) -> Self {
        Self {
            config: gateway.config(),
            ledger: gateway.ledger.clone(),
            vendor_clients: gateway.vendor_clients.clone(),
            principal,
            tenant,
        }
    }

    /// Limits this context to `tenant`, if one is given. Fails if the tenant is unknown, or if the
    /// context is already limited to another tenant.
    pub async fn scoped_to(self, tenant: Option<Tenant>) -> Result<Self> {
        let Some(tenant) = tenant else { return Ok(self) };
        if let Some(current) = &self.tenant {
            if *current == tenant {
                return Ok(self);
            }
            return Err(OpError::Forbidden(format!(
                "only the tenant `{current}` can be acted on here"
            )));
        }
        // A tenant that was removed from the config may still have notifications in the ledger.
        if !self.config.tenants.contains_key(&tenant)
            && !self.ledger.state_counts().await?.iter().any(|count| count.tenant == tenant)
        {
            return Err(OpError::NotFound(format!(
                "there is no tenant `{tenant}`; check [tenants] in the config"
            )));
        }
        Ok(Self { tenant: Some(tenant), ..self })
    }

    /// Puts in doubt the calls whose leases have lapsed, as when their gateway died. A running
    /// gateway would do this itself, but there may be none.
    pub async fn mark_lapsed_calls(&self) -> Result<(), LedgerError> {
        self.ledger.reevaluate(&self.ledger.lapsed_calls().await?).await
    }

    /// Fails if this context is limited to one tenant. `operation` is named in the message.
    pub(super) fn require_all_tenants(&self, operation: &str) -> Result<()> {
        if self.tenant.is_some() {
            return Err(OpError::Invalid(format!(
                "{operation} covers every tenant; leave out --tenant"
            )));
        }
        Ok(())
    }

    pub(super) fn recipient(&self, text: &str) -> RecipientQuery {
        RecipientQuery::new(text, self.config.policies.default_region)
    }

    /// The tenant that something new belongs to. It need not be named if the config has only one.
    pub fn only_tenant(&self) -> Result<&Tenant> {
        let configured: Vec<_> = self.config.tenants.keys().collect();
        match (&self.tenant, configured.as_slice()) {
            (Some(tenant), _) if configured.contains(&tenant) => Ok(tenant),
            (None, [only]) => Ok(only),
            _ => Err(OpError::Invalid(
                "say which tenant this is for: give --tenant a name from the config's [tenants]"
                    .into(),
            )),
        }
    }

    /// The caller's tenant, or else every tenant that is in the config or in the ledger.
    pub(super) async fn tenants(&self) -> Result<BTreeSet<Tenant>> {
        if let Some(tenant) = &self.tenant {
            return Ok([tenant.clone()].into());
        }
        let counted = self.ledger.state_counts().await?.into_iter().map(|count| count.tenant);
        Ok(self.config.tenants.keys().cloned().chain(counted).collect())
    }

    pub(super) fn actor(&self) -> Actor {
        self.principal.actor.clone()
    }

    /// An assignee can be any name. If it is an operator's in another letter case, this gives the
    /// operator's own spelling, so that they find what is assigned to them.
    pub fn assignee_named(&self, typed: &str) -> String {
        let typed = typed.trim();
        let operators = || self.config.operators.keys().map(|name| name.as_str());
        let same = operators().find(|name| *name == typed);
        same.or_else(|| operators().find(|name| name.eq_ignore_ascii_case(typed)))
            .unwrap_or(typed)
            .into()
    }

    pub(super) fn vendor(&self, name: &VendorName) -> Result<&Arc<VendorConfig>> {
        self.config.vendors.get(name).ok_or_else(|| OpError::unknown_vendor(name))
    }

    /// Builds an audit entry for an action by the caller, but does not store it. Fails if the note
    /// is blank or too long.
    pub(super) fn audit_entry(
        &self,
        action: &str,
        resource_kind: ResourceKind,
        note: Option<&String>,
    ) -> Result<AuditEntry> {
        let note = note.map(|note| validate_note(note)).transpose()?;
        Ok(AuditEntry {
            by: self.actor(),
            action: action.into(),
            subject: resource_kind,
            tenant: self.tenant.clone(),
            id: None,
            detail: None,
            note,
            approval_effect: Default::default(),
        })
    }
}
