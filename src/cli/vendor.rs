//! `didsend vendor`: list, pause, resume and probe vendors.

use std::process::ExitCode;

use serde_json::json;

use super::{
    context::Context,
    exit_code::{CANNOT_TELL, NEEDS_OPERATOR},
    output::{confirm, escape_controls, table, to_stderr, warn},
    resource::list,
};
use crate::{
    config::one_of,
    ledger::{LedgerError, OpenMode},
    model::{OnDoubt, format_duration},
    ops::{
        resource::{List, export::ExportFormat},
        vendors::{
            self, Pause, Probe, Resume, RouteView, Routes, VendorView, Vendors, probe::CheckResult,
        },
    },
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the vendors: whether each is taking calls, and what happens when its reply is lost
    List {
        /// Export the vendors in this format
        #[arg(long, value_enum, ignore_case = true, conflicts_with = "json")]
        format: Option<ExportFormat>,
    },
    /// Stop calls to a vendor, on all gateways. Its notifications wait, or move to a backup vendor
    Pause(Pause),
    /// Resume calls to a vendor, and close its circuit breaker
    Resume(Resume),
    /// Send a real message, to test that the vendor does what the config says it does
    #[command(after_help = "Exits 0 if every check passes, 2 if a check fails, and 3 if one is \
                            unclear.\n\nA probe does not retry, so one lost reply fails it. To try \
                            it against `didsend mock`, start the mock without --rough.")]
    Probe(ProbeArgs),
}

#[derive(clap::Args)]
pub struct ProbeArgs {
    #[command(flatten)]
    probe: Probe,
    /// Do not ask for confirmation
    #[arg(long, short)]
    yes: bool,
}

pub async fn run(command: Command, context: &Context) -> anyhow::Result<ExitCode> {
    let view = match command {
        Command::Probe(args) => return probe(args, context).await,
        Command::List { format } => return list(format, context).await.map(|()| ExitCode::SUCCESS),
        Command::Pause(pause) => context.client().await?.run(pause).await?,
        Command::Resume(resume) => context.client().await?.run(resume).await?,
    };
    context.output.print(&view, || format_vendor(&view))?;
    Ok(ExitCode::SUCCESS)
}

async fn list(format: Option<ExportFormat>, context: &Context) -> anyhow::Result<()> {
    if let Some(format) = format {
        return list::export(&context.client().await?, List::<Vendors>::default(), format).await;
    }
    let (vendors, routes) = match context.client().await {
        Ok(client) => (
            client.run(List::<Vendors>::default()).await?.items,
            client.run(List::<Routes>::default()).await?.items,
        ),
        // If the ledger cannot be opened, list what the config alone says.
        Err(error) => {
            let error = error.downcast::<LedgerError>()?;
            if !matches!(error, LedgerError::Missing(_)) {
                warn(&format!("pauses and breakers are not shown, because {error}"));
            }
            let config = context.local_config()?;
            (vendors::vendor_views(&config), vendors::route_views(&config))
        }
    };
    Ok(context.output.print(&json!({ "items": vendors, "routes": routes }), || {
        let paragraphs = vendors.iter().map(format_vendor).chain(routes.iter().map(format_route));
        paragraphs.collect::<Vec<_>>().join("\n\n")
    })?)
}

fn format_vendor(vendor: &VendorView) -> String {
    let mut lines = vec![format!("{} ({})", vendor.name, vendor.kind)];
    if let Some(health) = &vendor.health {
        lines.push(escape_controls(&health.status));
    }
    lines.push(format!("When a reply is lost, {}.", vendor.lost_reply));
    if let Some(url) = &vendor.callback_url {
        lines.push(format!("The vendor should post its callbacks to {url}"));
    }
    lines.join("\n  ")
}

fn format_route(route: &RouteView) -> String {
    let risk = match route.on_doubt {
        OnDoubt::Wait => "An UNKNOWN notification stays with its vendor until it is resolved.",
        OnDoubt::Resend => {
            "An UNKNOWN notification is resent once, immediately, so the recipient may get it \
             twice."
        }
    };
    let kind = if route.sensitive { "a sensitive route" } else { "a route" };
    format!("{} ({kind})\n  It tries {}. {risk}", route.name, one_of(&route.vendors))
}

async fn probe(ProbeArgs { probe, yes }: ProbeArgs, context: &Context) -> anyhow::Result<ExitCode> {
    // Without --url, a probe works before there is any ledger.
    let mut local = None;
    if context.url.is_none() {
        let config = context.local_config()?;
        let ledger = config.open_ledger(OpenMode::Existing).await.ok();
        local = Some((config, ledger));
    }
    let run = async |probe: Probe| match &local {
        Some((config, ledger)) => Ok(probe.send(config, ledger.as_ref()).await?),
        None => context.client().await?.run(probe).await,
    };
    let plan = run(probe.as_dry_run()).await?;
    to_stderr(&escape_controls(&plan.sends));
    if !yes {
        confirm("nothing was sent")?;
    }
    if plan.waits {
        let wait = format_duration(probe.max_wait());
        context.output.print_text(&format!("Sending, and waiting up to {wait}."))?;
    }
    let report = run(probe).await?;
    context.output.print(&report, || {
        table(report.claims.iter().map(|check| {
            [check.result.to_string(), check.capability.to_string(), check.detail.clone()]
        }))
    })?;
    Ok(match report.claims.iter().map(|check| check.result).max() {
        Some(CheckResult::Holds) => ExitCode::SUCCESS,
        Some(CheckResult::Fails) => NEEDS_OPERATOR.into(),
        _ => CANNOT_TELL.into(),
    })
}
