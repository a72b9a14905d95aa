//! `didsend check`, for cron and monitors. It needs no running gateway.

use std::{process::ExitCode, time::Duration};

use serde_json::json;

use super::Context;
use crate::{config::parse_duration, engine::alerts, ledger::Opening};

pub const NEEDS_A_PERSON: u8 = 2;
pub const CANNOT_TELL: u8 = 3;

#[derive(clap::Args)]
pub struct Args {
    /// How long a notification may be UNKNOWN, or overdue [default: as in the config, or 15m]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    unknown_older_than: Option<Duration>,
}

pub async fn run(args: Args, context: &Context) -> anyhow::Result<ExitCode> {
    anyhow::ensure!(context.tenant.is_none(), "`check` covers every tenant; leave out --tenant");
    let desk = context.open(Opening::Existing).await?;
    let alerts = alerts::survey(&desk.config, &desk.ledger, args.unknown_older_than).await?;
    let counts = desk.ops().counts().await?;
    context.output.print(
        &json!({ "ok": alerts.is_empty(), "alerts": alerts, "states": counts }),
        || {
            let lines: Vec<_> = alerts.iter().map(|alert| alert.text.as_str()).collect();
            if lines.is_empty() {
                format!("All is well. {}", super::wait::spell(&counts))
            } else {
                lines.join("\n")
            }
        },
    )?;
    Ok(if alerts.is_empty() { ExitCode::SUCCESS } else { NEEDS_A_PERSON.into() })
}
