//! `didsend archive`.

use std::io::{self, Write};

use anyhow::Context as _;
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::json;
use strum::IntoEnumIterator;

use super::{
    Context, Desk,
    output::{harmless, table, to_stderr},
};
use crate::{
    ledger::{ArchiveFilter, Archived, Fault, Opening},
    model::{SourceName, spell_duration},
};

const BYTES_SHOWN: usize = 2048;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List archived messages, newest first
    List(ListArgs),
    /// Show one archived message
    Show {
        /// Its number in the list
        number: i64,
        /// Print exactly its bytes, and nothing else
        #[arg(long)]
        raw: bool,
    },
}

#[derive(clap::Args)]
pub struct ListArgs {
    /// Archived for this reason, such as `unparsable`
    #[arg(long, value_parser = parse_reason)]
    reason: Option<Fault>,
    /// From this source
    #[arg(long, value_name = "NAME")]
    source: Option<SourceName>,
    /// With this event ID
    #[arg(long)]
    id: Option<String>,
    /// At most this many
    #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    limit: u32,
    /// Go on from where an earlier list stopped
    #[arg(long)]
    cursor: Option<i64>,
}

fn parse_reason(text: &str) -> Result<Fault, String> {
    let reasons = || Fault::iter().map(<&str>::from).collect::<Vec<_>>().join(", ");
    text.parse().map_err(|_| format!("use one of {}", reasons()))
}

pub async fn run(command: Command, context: &Context) -> anyhow::Result<()> {
    let desk = context.open(Opening::Existing).await?;
    match command {
        Command::List(args) => list(args, &desk, context).await,
        Command::Show { number, raw } => show(number, raw, &desk, context).await,
    }
}

async fn list(args: ListArgs, desk: &Desk, context: &Context) -> anyhow::Result<()> {
    let filter = ArchiveFilter {
        number: None,
        before: args.cursor,
        tenant: desk.tenant.clone(),
        source: args.source,
        reason: args.reason,
        event_id: args.id,
    };
    let mut items = desk.ledger.archived(&filter, args.limit + 1).await?;
    let has_more = items.len() > args.limit as usize;
    items.truncate(args.limit as usize);
    let next = items.last().filter(|_| has_more).map(|last| last.number.to_string());
    let row = |entry: &Archived| {
        [
            entry.number.to_string(),
            entry.reason.to_string(),
            entry.source.to_string(),
            entry.legible.event_id.as_deref().unwrap_or("-").chars().take(60).collect(),
            entry.count.to_string(),
            spell_duration(desk.ledger.now().since(entry.last_at)),
            entry.last_error.chars().take(100).collect(),
        ]
    };
    let header = ["NUMBER", "REASON", "SOURCE", "ID", "COUNT", "AGE", "ERROR"].map(String::from);
    context.output.print(&json!({ "items": items, "next": next }), || match items.is_empty() {
        true => "No archived message matches.".into(),
        false => table([header].into_iter().chain(items.iter().map(row))),
    })?;
    if let Some(next) = next.filter(|_| !context.output.json) {
        to_stderr(&format!("There are more: raise --limit, or go on with --cursor {next}."));
    }
    Ok(())
}

async fn show(number: i64, raw: bool, desk: &Desk, context: &Context) -> anyhow::Result<()> {
    let filter =
        ArchiveFilter { number: Some(number), tenant: desk.tenant.clone(), ..Default::default() };
    let entry = desk.ledger.archived(&filter, 1).await?.pop();
    let entry = entry.with_context(|| {
        format!("the archive has no number {number}; see `didsend archive list`")
    })?;
    let bytes = desk.ledger.archived_bytes(&entry).await?;
    if raw {
        return Ok(io::stdout().write_all(&bytes).and_then(|()| io::stdout().flush())?);
    }
    let mut report = json!(entry);
    report["raw_base64"] = STANDARD.encode(&bytes).into();
    Ok(context.output.print(&report, || describe(&entry, &bytes))?)
}

fn describe(entry: &Archived, bytes: &[u8]) -> String {
    let Archived { number, reason, legible, first_error, last_error, size, .. } = entry;
    let facts = [
        ("Source", Some(entry.source.to_string())),
        ("Tenant", Some(entry.tenant.to_string())),
        ("Claims to be for", legible.claimed_tenant.clone()),
        ("Event ID", legible.event_id.clone()),
        ("Outbox row", entry.outbox_id.clone()),
        ("Order", legible.order.clone()),
        ("Count", Some(entry.count.to_string())),
        ("First", Some(format!("{}  {first_error}", entry.first_at))),
        ("Last", (entry.count > 1).then(|| format!("{}  {last_error}", entry.last_at))),
        ("Gateway", Some(entry.gateway_version.clone())),
        ("Bytes", Some(size.to_string())),
        ("SHA-256", Some(entry.sha256.clone())),
    ];
    let facts = facts.into_iter().filter_map(|(name, value)| Some([format!("  {name}"), value?]));
    let start = harmless(&String::from_utf8_lossy(&bytes[..bytes.len().min(BYTES_SHOWN)]));
    let more = if bytes.len() > BYTES_SHOWN { "..." } else { "" };
    format!(
        "Number {number} was archived ({reason})\n\n{}\n\n  {start}{more}\n\n\
         These bytes were not taken. `didsend archive show {number} --raw` prints them, to correct \
         and pipe to `didsend send`.",
        table(facts)
    )
}
