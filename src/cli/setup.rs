//! `config check` and `migrate`.

use serde_json::json;

use super::{Context, output};
use crate::{config::Config, ledger::Opening, ops::vendors};

pub fn check_config(context: &Context) -> anyhow::Result<()> {
    let (config, path) = (Config::load(&context.config)?, context.config.display());
    let warnings: Vec<_> =
        config.warnings.iter().map(|warning| format!("{path}: {warning}")).collect();
    let vendors = vendors::describe(&config);
    let report = json!({ "valid": true, "vendors": vendors, "warnings": warnings });
    Ok(context.output.print(&report, || {
        warnings.iter().for_each(|warning| output::warn(warning));
        let rows = vendors.iter().map(|it| [format!("  {}", it.name), it.lost_reply.clone()]);
        format!("{path} is valid. When a reply is lost:\n{}", output::table(rows))
    })?)
}

pub async fn migrate(context: &Context) -> anyhow::Result<()> {
    context.open(Opening::Migrate).await?;
    Ok(context
        .output
        .print(&json!({ "up_to_date": true }), || "The ledger is up to date.".into())?)
}
