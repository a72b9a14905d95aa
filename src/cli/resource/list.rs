//! Any list: as a table, as JSON, or as an export.

use std::{
    io::{self, BufWriter, Write},
    num::NonZeroU32,
};

use serde_json::json;

use crate::{
    cli::{
        Context,
        client::Desk,
        output::{table, to_stderr},
    },
    ledger::Logged,
    model::Time,
    ops::{
        monitoring::audit_log::Log,
        parameters::Cursor,
        resource::{List, Listed, export::Format},
    },
};

const TABLE_ROWS: Option<NonZeroU32> = NonZeroU32::new(50);

pub trait Tabled: Listed {
    const HEADER: &str;

    fn row(item: &Self::Item, context: &Context, now: Time) -> Vec<String>;
}

#[derive(clap::Args)]
pub struct ListArgs<L: Listed> {
    #[command(flatten)]
    pub filter: L,
    /// Export every match
    #[arg(long, value_enum, ignore_case = true, conflicts_with = "json")]
    pub format: Option<Format>,
    /// At most this many [default: 50 in a table, and otherwise all]
    #[arg(long)]
    limit: Option<NonZeroU32>,
    /// Go on from where an earlier list stopped
    #[arg(long)]
    cursor: Option<Cursor>,
}

pub async fn run<L: Tabled>(args: ListArgs<L>, context: &Context) -> anyhow::Result<()> {
    let (desk, mut list) = (
        context.desk().await?,
        List { filter: args.filter, limit: args.limit, cursor: args.cursor },
    );
    if let Some(format) = args.format {
        return export(&desk, list, format).await;
    }
    if context.output.json {
        let (mut out, mut start) = (BufWriter::new(io::stdout()), "{\"items\":[");
        let each = |items: &[L::Item]| {
            items.iter().try_for_each(|item| {
                write!(
                    out,
                    "{}{}",
                    std::mem::replace(&mut start, ","),
                    serde_json::to_string(item)?
                )
            })
        };
        let next = pages(&desk, list, each).await?;
        writeln!(out, "{}],\"next\":{}}}", start.trim_start_matches(','), json!(next))?;
        return Ok(out.flush()?);
    }
    list.limit = list.limit.or(TABLE_ROWS);
    let mut rows = vec![L::HEADER.split(' ').map(String::from).collect()];
    let each = |items: &[L::Item]| {
        rows.extend(items.iter().map(|item| L::row(item, context, desk.now())));
        Ok(())
    };
    let next = pages(&desk, list, each).await?;
    context.output.narrate(&if rows.len() == 1 {
        format!("No {} matches.", L::NOUN)
    } else {
        table(rows)
    })?;
    if let Some(next) = next {
        to_stderr(&format!("There are more: raise --limit, or go on with --cursor {next}."));
    }
    Ok(())
}

pub async fn export<L: Listed>(desk: &Desk, list: List<L>, format: Format) -> anyhow::Result<()> {
    let mut header = format.header::<L>();
    let each = |items: &[L::Item]| {
        write!(io::stdout(), "{}{}", std::mem::take(&mut header), format.rows::<L>(items))
    };
    pages(desk, list, each).await.map(drop)
}

/// A page at a time, so that any number of rows fits in memory. Returns where `limit` stopped it.
async fn pages<L: Listed>(
    desk: &Desk,
    mut list: List<L>,
    mut each: impl FnMut(&[L::Item]) -> io::Result<()>,
) -> anyhow::Result<Option<Cursor>> {
    loop {
        let page = desk.run(list.next_page()).await?;
        each(&page.items)?;
        let Some(rest) = list.after(&page) else { return Ok(page.next) };
        list = rest;
    }
}

impl Tabled for Log {
    const HEADER: &str = "AT BY ACTION ON DETAIL NOTE";

    fn row(Logged { at, deed, .. }: &Logged, context: &Context, _: Time) -> Vec<String> {
        let id = context.named(deed.id.as_deref().unwrap_or_default(), deed.tenant.as_ref());
        let or_dash = |text: &Option<String>| text.clone().unwrap_or("-".into());
        vec![
            at.to_string(),
            deed.by.0.clone(),
            deed.action.clone(),
            format!("{} {id}", deed.subject),
            or_dash(&deed.detail),
            or_dash(&deed.note),
        ]
    }
}
