//! `didsend config check` and `didsend migrate`, which are run before a gateway starts.

use serde_json::json;

use super::{context::Context, output};
use crate::{config::Config, ledger::OpenMode, ops::vendors};

#[derive(clap::Subcommand)]
pub enum ConfigCommand {
    /// Find mistakes in the config, and show what happens when each vendor's reply is lost
    Check,
}

pub fn check_config(context: &Context) -> anyhow::Result<()> {
    let config = Config::load(&context.config)?;
    let path = context.config.display();
    let warnings: Vec<_> =
        config.warnings.iter().map(|warning| format!("{path}: {warning}")).collect();
    let vendors = vendors::vendor_views(&config);
    let report = json!({ "valid": true, "vendors": vendors, "warnings": warnings });
    Ok(context.output.print(&report, || {
        warnings.iter().for_each(|warning| output::warn(warning));
        let rows =
            vendors.iter().map(|vendor| [format!("  {}", vendor.name), vendor.lost_reply.clone()]);
        format!("{path} is valid. When a reply is lost:\n{}", output::table(rows))
    })?)
}

pub async fn migrate(context: &Context) -> anyhow::Result<()> {
    context.open_local(OpenMode::Migrate).await?;
    let report = json!({ "up_to_date": true });
    Ok(context.output.print(&report, || "The ledger is up to date.".into())?)
}
