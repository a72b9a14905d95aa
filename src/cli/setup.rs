//! `didsend config check` and `didsend migrate`, which are run before a gateway starts.

use serde_json::json;

use super::{context::Context, output, upgrade};
use crate::{
    config::Config,
    ledger::{OpenMode, pending_upgrade},
    model::OnDoubt,
    ops::vendors,
};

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
    let report = json!({ "valid": true, "vendors": vendors, "templates": config.templates.names().collect::<Vec<_>>(), "warnings": warnings });
    Ok(context.output.print(&report, || {
        warnings.iter().for_each(|warning| output::warn(warning));
        let rows =
            vendors.iter().map(|vendor| [format!("  {}", vendor.name), vendor.lost_reply.clone()]);
        let mut text = format!("{path} is valid. When a reply is lost:\n{}", output::table(rows));
        for (name, _) in config.policies.routes.iter().filter(|(_, route)| route.on_doubt == OnDoubt::Resend) {
            text += &format!(
                "\nOn the route `{name}`, didsend first sends the message once more, so it may arrive twice."
            );
        }
        text
    })?)
}

#[derive(clap::Args)]
pub struct MigrateArgs {
    /// Show how much an upgrade would copy and how much disk space it needs, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub async fn migrate(args: MigrateArgs, context: &Context) -> anyhow::Result<()> {
    let config = context.local_config()?;
    let database = &config.database;
    if !args.dry_run {
        // A wrong token must be refused before anything is changed.
        context.principal(&config)?;
        upgrade::with_progress_bar(database, context.output).await?;
        context.open_local(OpenMode::Migrate).await?;
    } else if let Some(pending) = pending_upgrade(database).await? {
        let report = json!({ "up_to_date": false, "upgrade": pending });
        return Ok(context.output.print(&report, || upgrade::describe(pending))?);
    } else {
        // This fails if there is no ledger yet.
        config.open_ledger(OpenMode::Existing).await?;
    }
    let report = json!({ "up_to_date": true });
    Ok(context.output.print(&report, || "The ledger is up to date.".into())?)
}
