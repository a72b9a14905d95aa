//! `init`, `config check` and `migrate`.

use std::{
    fs::File,
    io::{ErrorKind, Write},
};

use anyhow::{Context as _, bail};
use serde_json::json;

use super::{Context, output};
use crate::{
    config::Config,
    ledger::Opening,
    model::{OnAbsent, Policy},
};

pub fn init(context: &Context) -> anyhow::Result<()> {
    let path = context.config.display();
    match File::create_new(&context.config) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("{path} exists already; move it away, or name another file with --config")
        }
        file => file.and_then(|mut file| file.write_all(include_bytes!("init.toml"))),
    }
    .with_context(|| format!("{path} cannot be written"))?;
    Ok(context.output.print(&json!({ "written": path.to_string() }), || {
        format!(
            "Wrote {path}. Now run each of these in a terminal of its own:\n\n  \
             didsend mock --rough\n  didsend serve\n  didsend send --to +15550100 --body Hello --wait"
        )
    })?)
}

pub fn check_config(context: &Context) -> anyhow::Result<()> {
    let (config, path) = (Config::load(&context.config)?, context.config.display());
    let warnings: Vec<_> =
        config.warnings.iter().map(|warning| format!("{path}: {warning}")).collect();
    let vendors = config.vendors.values();
    let fates: Vec<_> = vendors.map(|vendor| (&vendor.name, lost_reply(&vendor.policy))).collect();
    let described = fates.iter().map(|(name, fate)| json!({ "name": name, "lost_reply": fate }));
    let report =
        json!({ "valid": true, "vendors": described.collect::<Vec<_>>(), "warnings": warnings });
    Ok(context.output.print(&report, || {
        warnings.iter().for_each(|warning| output::warn(warning));
        let rows = fates.iter().map(|(name, fate)| [format!("  {name}"), (*fate).into()]);
        format!("{path} is valid. When a reply is lost:\n{}", output::table(rows))
    })?)
}

fn lost_reply(policy: &Policy) -> &'static str {
    match (policy.lookup.as_ref().map(|lookup| lookup.on_absent), policy.terms.key_window()) {
        (Some(_), Some(_)) => {
            "didsend asks the vendor and, failing that, repeats the call under its key"
        }
        (Some(OnAbsent::Retry), None) => {
            "didsend asks the vendor, and calls again only if the message is proved absent"
        }
        (Some(OnAbsent::Hold), None) => {
            "didsend asks the vendor, and leaves an absent message to a person"
        }
        (None, Some(_)) => "didsend repeats the call under its key, while the key's window is open",
        (None, None) => "it stays UNKNOWN and alerts, until a person resolves it",
    }
}

pub async fn migrate(context: &Context) -> anyhow::Result<()> {
    context.open(Opening::Migrate).await?;
    Ok(context
        .output
        .print(&json!({ "up_to_date": true }), || "The ledger is up to date.".into())?)
}
