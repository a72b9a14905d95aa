//! `didsend vendor`: list, pause, resume and probe vendors.

use std::{process::ExitCode, time::Duration};

use anyhow::{Context as _, anyhow};
use serde_json::{Value, json};

use super::{
    context::Context,
    exit_code::{CANNOT_TELL, NEEDS_OPERATOR},
    output::{confirm, escape_controls, table, to_stderr, warn},
    resource::list,
};
use crate::{
    config::{Config, one_of, parse_duration},
    engine::VendorClient,
    intake,
    ledger::{LedgerError, OpenMode},
    model::{Message, OnDoubt, VendorName, format_duration},
    ops::{
        resource::{List, export::ExportFormat},
        vendors::{
            self, Pause, Resume, RouteView, Routes, VendorView, Vendors,
            probe::{CheckResult, VendorProbe},
        },
    },
    providers::{RealNetwork, VendorConfig},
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
    #[command(
        after_help = "Exits 0 if every check passes, 2 if a check fails, and 3 if one is unclear."
    )]
    Probe(ProbeArgs),
}

#[derive(clap::Args)]
pub struct ProbeArgs {
    /// The vendor's name in the config
    name: VendorName,
    /// The recipient. Use an address or number of your own
    #[arg(long, value_name = "ADDRESS")]
    to: String,
    /// The sender [default: the one in the vendor's config]
    #[arg(long, value_name = "SENDER")]
    from: Option<String>,
    /// The template to send, for a vendor that sends only templates
    #[arg(long, value_name = "ID")]
    vendor_template: Option<String>,
    /// The template's values, as a JSON object
    #[arg(long, value_name = "JSON", value_parser = str::parse::<Value>)]
    data: Option<Value>,
    /// How long to wait for the lookup and the callback
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = parse_duration)]
    wait: Duration,
    /// Do not ask for confirmation
    #[arg(long, short)]
    yes: bool,
}

pub async fn run(command: Command, context: &Context) -> anyhow::Result<ExitCode> {
    let view = match command {
        Command::Probe(args) => return probe(args, &context.local_config()?, context).await,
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
        lines.push(format!("Callbacks come to {url}"));
    }
    lines.join("\n  ")
}

fn format_route(route: &RouteView) -> String {
    let risk = match route.on_doubt {
        OnDoubt::Wait => "A doubt stays with its vendor.",
        OnDoubt::Resend => "A doubt is sent once more at once, which can be a duplicate.",
    };
    format!("{} (a route)\n  It tries {}. {risk}", route.name, one_of(&route.vendors))
}

async fn probe(args: ProbeArgs, config: &Config, context: &Context) -> anyhow::Result<ExitCode> {
    let vendor = config.vendors.get(&args.name).with_context(|| {
        format!("there is no vendor `{}`; use one of {}", args.name, one_of(config.vendors.keys()))
    })?;
    let message = probe_message(&args, vendor)?;
    let policy = &vendor.policy;
    let duplicate_risk = match policy.identity.key_window() {
        Some(_) => ", and a second if it does not honour its key",
        None => "",
    };
    let to = escape_controls(&args.to);
    let origin = &policy.identity.origin;
    to_stderr(&format!(
        "This sends 1 real message to {to} through `{}` at {origin}{duplicate_risk}.",
        args.name
    ));
    if !args.yes {
        confirm("nothing was sent")?;
    }
    // A running gateway receives the callback, so the probe looks for it in the ledger.
    let ledger =
        if policy.calls_back { config.open_ledger(OpenMode::Existing).await.ok() } else { None };
    if policy.lookup.is_some() || ledger.is_some() {
        let wait = format_duration(args.wait);
        context.output.print_text(&format!("Sending, and waiting up to {wait}."))?;
    }
    let probe = VendorProbe {
        client: VendorClient::new(&RealNetwork, vendor.clone())?,
        message,
        ledger: ledger.as_ref(),
        max_wait: args.wait,
    };
    let checks = probe.run().await?;
    let worst = checks.iter().map(|check| check.result).max();
    let report =
        json!({ "vendor": args.name, "ok": worst == Some(CheckResult::Holds), "claims": checks });
    context.output.print(&report, || {
        table(checks.iter().map(|check| {
            [check.result.to_string(), check.capability.to_string(), check.detail.clone()]
        }))
    })?;
    Ok(match worst {
        Some(CheckResult::Holds) => ExitCode::SUCCESS,
        Some(CheckResult::Fails) => NEEDS_OPERATOR.into(),
        _ => CANNOT_TELL.into(),
    })
}

/// Builds the test message. An e-mail needs a subject and an SMS must not have one, so a subject is
/// added only if the vendor's adapter asks for it.
fn probe_message(args: &ProbeArgs, vendor: &VendorConfig) -> anyhow::Result<Message> {
    let body = match args.vendor_template {
        Some(_) => None,
        None => Some("This is a test message from didsend."),
    };
    let build = |subject: Option<&str>| {
        let ProbeArgs { to, from, vendor_template, data, .. } = args;
        let json = json!({
            "id": "probe", "to": to, "from": from, "subject": subject, "body": body,
            "vendor_template": vendor_template, "data": data,
        });
        let message =
            intake::parse(json.to_string().as_bytes()).map_err(|why| anyhow!("{why}"))?.message;
        anyhow::Ok(vendor.check(&message).map(|()| message))
    };
    let message = match build(None)? {
        Err(unsupported) if unsupported.field == "subject" => build(Some("A test from didsend"))?,
        message => message,
    };
    message.map_err(|unsupported| match unsupported.field.as_str() {
        "body" => anyhow!(
            "`{}` takes no free text; pass --vendor-template, and --data if it has values",
            vendor.name
        ),
        field => anyhow!("`{field}` {}", unsupported.reason),
    })
}
