//! Prints a list of any kind of resource: as a table, as JSON, or as an export.

use std::{
    io::{self, BufWriter, Write},
    num::NonZeroU32,
};

use serde_json::json;

use crate::{
    cli::{
        client::Client,
        context::Context,
        output::{JsonListWriter, table, to_stderr},
    },
    model::Time,
    ops::{
        parameters::PageCursor,
        resource::{List, Listable, export::ExportFormat},
    },
};

const DEFAULT_TABLE_ROWS: Option<NonZeroU32> = NonZeroU32::new(50);

/// How a list is printed as a table.
pub trait Tabular: Listable {
    /// The column names, separated by spaces.
    const HEADER: &str;

    fn row(item: &Self::Item, context: &Context, now: Time) -> Vec<String>;
}

#[derive(clap::Args)]
pub struct ListArgs<L: Listable> {
    #[command(flatten)]
    pub filter: L,
    /// Export every match in this format
    #[arg(long, value_enum, ignore_case = true, conflicts_with = "json")]
    pub format: Option<ExportFormat>,
    /// List at most this many [default: 50 in a table, and otherwise all]
    #[arg(long)]
    limit: Option<NonZeroU32>,
    /// Continue an earlier list, from the cursor that it printed
    #[arg(long)]
    cursor: Option<PageCursor>,
}

pub async fn run<L: Tabular>(args: ListArgs<L>, context: &Context) -> anyhow::Result<()> {
    let client = context.client().await?;
    let list = List { filter: args.filter, limit: args.limit, cursor: args.cursor };
    match args.format {
        Some(format) => export(&client, list, format).await,
        None if context.output.json => print_json(&client, list).await,
        None => print_table(&client, list, context).await,
    }
}

async fn print_json<L: Listable>(client: &Client, list: List<L>) -> anyhow::Result<()> {
    let mut out = BufWriter::new(io::stdout());
    let mut writer = JsonListWriter::new("items");
    let on_page = |items: &[L::Item]| {
        items.iter().try_for_each(|item| writer.write_item(&mut out, serde_json::to_string(item)?))
    };
    let next = for_each_page(client, list, on_page).await?;
    writer.finish(&mut out, "next", json!(next))?;
    Ok(out.flush()?)
}

async fn print_table<L: Tabular>(
    client: &Client,
    mut list: List<L>,
    context: &Context,
) -> anyhow::Result<()> {
    list.limit = list.limit.or(DEFAULT_TABLE_ROWS);
    let mut rows = Vec::new();
    let on_page = |items: &[L::Item]| {
        rows.extend(items.iter().map(|item| L::row(item, context, client.now())));
        Ok(())
    };
    let next = for_each_page(client, list, on_page).await?;
    if rows.is_empty() {
        context.output.print_text(&format!("No {} matches.", L::NOUN))?;
    } else {
        rows.insert(0, L::HEADER.split(' ').map(String::from).collect());
        context.output.print_text(&table(rows))?;
    }
    if let Some(next) = next {
        to_stderr(&format!("There are more: raise --limit, or go on with --cursor {next}."));
    }
    Ok(())
}

pub async fn export<L: Listable>(
    client: &Client,
    list: List<L>,
    format: ExportFormat,
) -> anyhow::Result<()> {
    // The header is written with the first page only.
    let mut header = format.header::<L>();
    let on_page = |items: &[L::Item]| {
        write!(io::stdout(), "{}{}", std::mem::take(&mut header), format.lines::<L>(items))
    };
    for_each_page(client, list, on_page).await.map(drop)
}

/// Reads the list one page at a time, so that memory does not grow with its length. If `limit` cut
/// the list short, returns the cursor from which to continue.
async fn for_each_page<L: Listable>(
    client: &Client,
    mut list: List<L>,
    mut on_page: impl FnMut(&[L::Item]) -> io::Result<()>,
) -> anyhow::Result<Option<PageCursor>> {
    loop {
        let page = client.run(list.with_largest_page()).await?;
        on_page(&page.items)?;
        let Some(rest) = list.remaining_after(&page) else { return Ok(page.next) };
        list = rest;
    }
}
