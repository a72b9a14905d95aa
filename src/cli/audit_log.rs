//! `didsend log`, which lists what operators have done.

use super::{
    context::Context,
    resource::list::{self, ListArgs, Tabular},
};
use crate::{ledger::StoredAuditEntry, model::Time, ops::monitoring::audit_log::AuditLog};

pub async fn run(args: ListArgs<AuditLog>, context: &Context) -> anyhow::Result<()> {
    list::run(args, context).await
}

impl Tabular for AuditLog {
    const HEADER: &str = "AT BY ACTION ON DETAIL NOTE";

    fn row(stored: &StoredAuditEntry, context: &Context, _: Time) -> Vec<String> {
        let entry = &stored.entry;
        let id =
            context.id_with_tenant(entry.id.as_deref().unwrap_or_default(), entry.tenant.as_ref());
        let or_dash = |text: &Option<String>| text.clone().unwrap_or("-".into());
        vec![
            stored.at.to_string(),
            entry.by.0.clone(),
            entry.action.clone(),
            format!("{} {id}", entry.subject),
            or_dash(&entry.detail),
            or_dash(&entry.note),
        ]
    }
}
