//! Backs up a SQLite ledger to a file, or copies it to PostgreSQL.
//!
//! Neither is an `Operation`, because a remote caller must not choose the destination. So each
//! checks the caller's role itself.

use std::{collections::BTreeMap, path::Path};

use crate::{
    ledger::{AuditEntry, ResourceKind, postgres_server::PostgresServer},
    ops::{context::Ops, error::Result, operation::EndpointSpec, principal::OPERATORS},
};

pub fn backup_endpoint() -> EndpointSpec {
    EndpointSpec::post("/v1/ledger/backup", "Download a backup of a SQLite ledger", OPERATORS)
}

impl Ops {
    pub async fn back_up(&self, to: &Path) -> Result<()> {
        self.principal.require_role(OPERATORS)?;
        self.require_all_tenants("a backup")?;
        self.ledger.back_up(to).await?;
        let audit_entry = self.audit_entry("backup", ResourceKind::Ledger, None)?;
        // A backup must work even when the ledger takes no writes, so the audit entry is optional.
        drop(self.ledger.append_audit_entry(&audit_entry).await);
        Ok(())
    }

    /// Copies the ledger to PostgreSQL, and returns how many rows each table has.
    pub async fn copy_ledger(&self, to: &PostgresServer) -> Result<BTreeMap<String, u64>> {
        self.principal.require_role(OPERATORS)?;
        self.require_all_tenants("a copy")?;
        let audit_entry = AuditEntry {
            detail: Some(format!("to {to}")),
            ..self.audit_entry("copy", ResourceKind::Ledger, None)?
        };
        Ok(self.ledger.copy_to(to, &audit_entry).await?)
    }
}
