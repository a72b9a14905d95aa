//! Lists the audit log, which records what operators have done.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ledger::{AuditFilter, ResourceKind, ResultPage, StoredAuditEntry},
    ops::{context::Ops, error::Result, parameters::AgeFilter, resource::Listable},
};

/// The filters of `didsend log`.
#[derive(Clone, Default, PartialEq, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct AuditLog {
    /// Done by this person
    #[arg(long, value_name = "NAME")]
    pub by: Option<String>,
    /// This action, such as `replay`
    #[arg(long)]
    pub action: Option<String>,
    /// Done to this kind of resource
    #[arg(long, value_enum, ignore_case = true)]
    pub subject: Option<ResourceKind>,
    /// Done to this notification, archive entry or vendor
    #[arg(long)]
    pub id: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    pub age: AgeFilter,
}

impl Listable for AuditLog {
    const PATH: &str = "log";
    const NOUN: &str = "action";
    const EXPORT_COLUMNS: &str = "number at by action subject tenant id detail note";
    type Stored = StoredAuditEntry;
    type Item = StoredAuditEntry;

    async fn fetch_page(
        &self,
        ops: &Ops,
        cursor: Option<i64>,
        limit: u32,
    ) -> Result<ResultPage<StoredAuditEntry>> {
        let Self { by, action, subject, id, age } = self.clone();
        let (before, after) = age.bounds(ops.ledger.now());
        let filter =
            AuditFilter { by, action, subject, tenant: ops.tenant.clone(), id, before, after };
        Ok(ops.ledger.list_audit_entries(&filter, cursor, limit).await?)
    }

    fn to_item(&self, _: &Ops, entry: StoredAuditEntry) -> StoredAuditEntry {
        entry
    }
}
