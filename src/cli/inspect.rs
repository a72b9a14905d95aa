//! `list` and `show`.

use std::{
    io::{self, BufWriter, Write},
    time::Duration,
};

use super::{
    Context,
    output::{harmless, table, to_stderr},
};
use crate::{
    config::parse_duration,
    ledger::{Filter, Opening},
    model::{NotificationId, Order, Seq, State, Time, VendorName, spell_duration},
    ops::{Ops, View, parse_label, parse_state},
};

const TABLE_ROWS: u32 = 50;
const PAGE: u32 = 1000;

#[derive(clap::Args)]
pub struct ListArgs {
    /// PREPARED, PENDING, SENDING, SENT, UNKNOWN, FAILED or SKIPPED
    #[arg(long, value_parser = parse_state)]
    state: Option<State>,
    /// To this recipient
    #[arg(long, value_name = "RECIPIENT")]
    to: Option<String>,
    /// About this order
    #[arg(long, value_name = "ID")]
    order: Option<String>,
    /// With this label
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_label)]
    label: Option<(String, String)>,
    /// Through this vendor
    #[arg(long, value_name = "NAME")]
    vendor: Option<VendorName>,
    /// Known to the vendor by this ID
    #[arg(long, value_name = "ID")]
    vendor_message_id: Option<String>,
    /// Received at least this long ago
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    older_than: Option<Duration>,
    /// Received at most this long ago
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    newer_than: Option<Duration>,
    /// At most this many [default: 50 in a table, all with --json]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    /// Go on from where an earlier list stopped
    #[arg(long)]
    cursor: Option<i64>,
}

#[derive(clap::Args)]
pub struct ShowArgs {
    /// The notification's ID
    pub id: NotificationId,
}

pub async fn list(args: ListArgs, context: &Context) -> anyhow::Result<()> {
    let desk = context.open(Opening::Existing).await?;
    let (now, cursor) = (desk.ledger.now(), args.cursor.map(Seq));
    let filter = Filter {
        state: args.state,
        to: args.to,
        order: args.order,
        label: args.label,
        vendor: args.vendor,
        vendor_message_id: args.vendor_message_id,
        created_before: args.older_than.map(|age| now - age),
        created_after: args.newer_than.map(|age| now - age),
        ..Filter::default()
    };
    if context.output.json {
        return stream_json(&desk.ops(), &filter, cursor, args.limit.unwrap_or(u32::MAX)).await;
    }
    let listing = desk.ops().list(filter, cursor, args.limit.unwrap_or(TABLE_ROWS)).await?;
    if listing.items.is_empty() {
        return Ok(context.output.narrate("No notification matches.")?);
    }
    let header =
        ["ID", "STATE", "REASON", "TO", "VENDOR", "CALLS", "AGE", "NEXT"].map(String::from);
    let with_tenant = desk.config.tenants.len() > 1 && desk.tenant.is_none();
    let rows = listing.items.iter().map(|view| row(view, with_tenant, now));
    context.output.narrate(&table([header].into_iter().chain(rows)))?;
    if let Some(next) = listing.next {
        to_stderr(&format!("There are more: raise --limit, or go on with --cursor {}.", next.0));
    }
    Ok(())
}

/// The API's shape, written a page at a time so that any number of rows fits in memory.
async fn stream_json(
    ops: &Ops<'_>,
    filter: &Filter,
    mut cursor: Option<Seq>,
    mut left: u32,
) -> anyhow::Result<()> {
    let (mut out, mut separator) = (BufWriter::new(io::stdout()), "");
    write!(out, "{{\"items\":[")?;
    loop {
        let listing = ops.list(filter.clone(), cursor, left.min(PAGE)).await?;
        for view in &listing.items {
            write!(out, "{separator}{}", serde_json::to_string(view)?)?;
            (separator, left) = (",", left - 1);
        }
        cursor = listing.next;
        if cursor.is_none() || left == 0 {
            writeln!(
                out,
                "],\"next\":{}}}",
                serde_json::json!(cursor.map(|seq| seq.0.to_string()))
            )?;
            return Ok(out.flush()?);
        }
    }
}

fn row(view: &View, with_tenant: bool, now: Time) -> [String; 8] {
    let next = match view.next_action.zip(view.next_action_at) {
        _ if view.contradiction.is_some() => "contradicted".into(),
        Some((step, at)) if at > now => format!("{step} in {}", spell_duration(at.since(now))),
        Some((step, at)) => format!("{step}, due {} ago", spell_duration(now.since(at))),
        None if view.state == State::Unknown => "needs a person".into(),
        None if view.state == State::Prepared => "needs a decision".into(),
        None => "-".into(),
    };
    [
        if with_tenant { format!("{} ({})", view.id, view.tenant) } else { view.id.to_string() },
        view.state.to_string(),
        view.reason.to_string(),
        view.to.clone().unwrap_or("-".into()),
        view.vendor.to_string(),
        view.attempts.to_string(),
        spell_duration(now.since(view.created_at)),
        next,
    ]
}

pub async fn show(args: ShowArgs, context: &Context) -> anyhow::Result<()> {
    let view = context.open(Opening::Existing).await?.ops().show(&args.id).await?;
    Ok(context.output.print(&view, || story(&view))?)
}

pub fn story(view: &View) -> String {
    let time = |time: Option<Time>| time.map(|time| time.to_string());
    let labels: Vec<_> =
        view.labels.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let facts = [
        ("To", view.to.clone()),
        ("Tenant", Some(view.tenant.to_string()).filter(|_| view.tenant != Default::default())),
        ("Route", Some(view.route.to_string()).filter(|route| route != view.vendor.as_str())),
        ("Vendor", Some(view.vendor.to_string())),
        ("Our key", Some(view.idempotency_key.to_string())),
        ("Their ID", view.vendor_message_id.clone()),
        ("Delivery", view.delivery.map(|delivery| delivery.to_string())),
        ("Order", view.order.as_ref().map(spell_order)),
        ("Effect", view.effect.clone()),
        ("Labels", Some(labels.join(", ")).filter(|labels| !labels.is_empty())),
        ("Send at", time(view.send_at)),
        ("Expires", time(view.expires_at)),
        ("Acknowledged", view.acknowledged_until.map(|until| format!("until {until}"))),
    ];
    let facts = facts.into_iter().filter_map(|(name, value)| Some([format!("  {name}"), value?]));
    let mut history = Vec::new();
    for entry in view.history.iter().flatten() {
        history.push([format!("  {}", entry.at), entry.state.to_string(), entry.text.clone()]);
        let reply = entry.reply.as_ref().map(|reply| format!("> {}", clip(reply)));
        history.extend(reply.map(|reply| [String::new(), String::new(), reply]));
    }
    format!("{}\n\n{}\n\n{}\n\n{}", headline(view), table(facts), table(history), outlook(view))
}

fn spell_order(Order { id, version, cancelled }: &Order) -> String {
    let version = version.map(|version| format!(", version {version}")).unwrap_or_default();
    format!("{id}{version}{}", if *cancelled { ", cancelled" } else { "" })
}

pub fn headline(view: &View) -> String {
    format!("{} is {} ({})", harmless(view.id.as_str()), view.state, view.reason)
}

pub fn outlook(view: &View) -> String {
    let lines = [("Why:", &view.why), ("Next:", &view.what_next)];
    table(lines.into_iter().filter_map(|(name, text)| Some([name.into(), text.clone()?])))
}

/// `--json` has all that was kept.
fn clip(reply: &str) -> String {
    let line = reply.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(160) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line,
    }
}
