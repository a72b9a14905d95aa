//! `didsend vendor`.

use std::{process::ExitCode, time::Duration};

use anyhow::{Context as _, anyhow};
use serde_json::{Value, json};

use super::{
    Context,
    gateway::check::{CANNOT_TELL, NEEDS_A_PERSON},
    output::{confirm, harmless, table, to_stderr, warn},
    resource::list,
};
use crate::{
    config::{Config, one_of, parse_duration},
    engine::Line,
    intake,
    ledger::{LedgerError, Opening},
    model::{Message, OnDoubt, VendorName, spell_duration},
    ops::{
        resource::{List, export::Format},
        vendors,
        vendors::{
            Pause, Resume, RouteView, Routes, VendorView, Vendors,
            probe::{Outcome, Probe},
        },
    },
    providers::{RealNetwork, Vendor},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Say what happens to a lost reply with each vendor, and whether it is taking calls
    List {
        /// Export the vendors
        #[arg(long, value_enum, ignore_case = true, conflicts_with = "json")]
        format: Option<Format>,
    },
    /// Stop calls to a vendor, on all gateways. Its notifications wait, or go to a backup
    Pause(Pause),
    /// End a pause, and close the vendor's breaker
    Resume(Resume),
    /// Send a real message, to test what the config claims of a vendor
    #[command(
        after_help = "Exits 0 if every claim holds, 2 if one fails, and 3 if one is unclear."
    )]
    Probe(ProbeArgs),
}

#[derive(clap::Args)]
pub struct ProbeArgs {
    /// The vendor's name in the config
    name: VendorName,
    /// A recipient of your own
    #[arg(long, value_name = "ADDRESS")]
    to: String,
    /// The sender [default: the vendor's]
    #[arg(long, value_name = "SENDER")]
    from: Option<String>,
    /// For a vendor that sends only templates
    #[arg(long, value_name = "ID")]
    vendor_template: Option<String>,
    /// The template's values, as a JSON object
    #[arg(long, value_name = "JSON", value_parser = str::parse::<Value>)]
    data: Option<Value>,
    /// How long to wait for the lookup and the callback
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = parse_duration)]
    wait: Duration,
    /// Send without asking
    #[arg(long, short)]
    yes: bool,
}

pub async fn run(command: Command, context: &Context) -> anyhow::Result<ExitCode> {
    let view = match command {
        Command::Probe(args) => return probe(args, &context.local_config()?, context).await,
        Command::List { format } => return list(format, context).await.map(|()| ExitCode::SUCCESS),
        Command::Pause(pause) => context.desk().await?.run(pause).await?,
        Command::Resume(resume) => context.desk().await?.run(resume).await?,
    };
    context.output.print(&view, || paragraph(&view))?;
    Ok(ExitCode::SUCCESS)
}

async fn list(format: Option<Format>, context: &Context) -> anyhow::Result<()> {
    let (vendors, routes) = match (context.desk().await, format) {
        (desk, Some(format)) => {
            return list::export(&desk?, List::<Vendors>::default(), format).await;
        }
        (Ok(desk), None) => (
            desk.run(List::<Vendors>::default()).await?.items,
            desk.run(List::<Routes>::default()).await?.items,
        ),
        (Err(error), None) => {
            let error = error.downcast::<LedgerError>()?;
            if !matches!(error, LedgerError::Missing(_)) {
                warn(&format!("pauses and breakers are not shown, because {error}"));
            }
            let config = context.local_config()?;
            (vendors::describe(&config), vendors::routes(&config))
        }
    };
    Ok(context.output.print(&json!({ "items": vendors, "routes": routes }), || {
        let routes = routes.iter().map(|RouteView { name, vendors, on_doubt }| {
            let risk = match on_doubt {
                OnDoubt::Wait => "A doubt stays with its vendor.",
                OnDoubt::Resend => "A doubt is sent once more at once, which can be a duplicate.",
            };
            format!("{name} (a route)\n  It tries {}. {risk}", one_of(vendors))
        });
        vendors.iter().map(paragraph).chain(routes).collect::<Vec<_>>().join("\n\n")
    })?)
}

fn paragraph(
    VendorView { name, kind, lost_reply, callback_url, health, .. }: &VendorView,
) -> String {
    let lines = [
        health.as_ref().map(|health| harmless(&health.status)),
        Some(format!("When a reply is lost, {lost_reply}.")),
        callback_url.as_ref().map(|url| format!("Callbacks come to {url}")),
    ];
    lines.into_iter().flatten().fold(format!("{name} ({kind})"), |text, line| text + "\n  " + &line)
}

async fn probe(args: ProbeArgs, config: &Config, context: &Context) -> anyhow::Result<ExitCode> {
    let vendor = config.vendors.get(&args.name).with_context(|| {
        format!("there is no vendor `{}`; use one of {}", args.name, one_of(config.vendors.keys()))
    })?;
    let (message, policy) = (message(&args, vendor)?, &vendor.policy);
    let more = match policy.terms.key_window() {
        Some(_) => ", and a second if it does not honour its key",
        None => "",
    };
    let (to, origin) = (harmless(&args.to), &policy.terms.origin);
    to_stderr(&format!(
        "This sends 1 real message to {to} through `{}` at {origin}{more}.",
        args.name
    ));
    if !args.yes {
        confirm("nothing was sent")?;
    }
    let ledger = match policy.calls_back {
        true => config.open_ledger(Opening::Existing).await.ok(),
        false => None,
    };
    if policy.lookup.is_some() || ledger.is_some() {
        context
            .output
            .narrate(&format!("Sending, and waiting up to {}.", spell_duration(args.wait)))?;
    }
    let probe = Probe {
        line: Line::new(&RealNetwork, vendor.clone())?,
        message,
        ledger: ledger.as_ref(),
        patience: args.wait,
    };
    let tested = probe.run().await?;
    let worst = tested.iter().map(|it| it.result).max();
    let report =
        json!({ "vendor": args.name, "ok": worst == Some(Outcome::Holds), "claims": tested });
    context.output.print(&report, || {
        table(
            tested
                .iter()
                .map(|it| [it.result.to_string(), it.claim.to_string(), it.detail.clone()]),
        )
    })?;
    Ok(match worst {
        Some(Outcome::Holds) => ExitCode::SUCCESS,
        Some(Outcome::Fails) => NEEDS_A_PERSON.into(),
        _ => CANNOT_TELL.into(),
    })
}

/// An e-mail needs a subject and an SMS takes none, so both are tried.
fn message(args: &ProbeArgs, vendor: &Vendor) -> anyhow::Result<Message> {
    let body = args.vendor_template.is_none().then_some("This is a test message from didsend.");
    let with = |subject: Option<&str>| {
        let ProbeArgs { to, from, vendor_template, data, .. } = args;
        let json = json!({
            "id": "probe", "to": to, "from": from, "subject": subject, "body": body,
            "vendor_template": vendor_template, "data": data,
        });
        let message =
            intake::parse(json.to_string().as_bytes()).map_err(|it| anyhow!("{it}"))?.message;
        anyhow::Ok(vendor.check(&message).map(|()| message))
    };
    let message = match with(None)? {
        Err(refusal) if refusal.field == "subject" => with(Some("A test from didsend"))?,
        message => message,
    };
    message.map_err(|refusal| match refusal.field.as_str() {
        "body" => anyhow!(
            "`{}` takes no free text; pass --vendor-template, and --data if it has values",
            vendor.name
        ),
        field => anyhow!("`{field}` {}", refusal.why),
    })
}
