//! Any action: on one row at once, or on many after showing what it would do.

use std::{collections::BTreeMap, process::ExitCode};

use anyhow::bail;
use serde_json::json;

use crate::{
    cli::{
        Context,
        client::Desk,
        output::{confirm, harmless, table, to_stderr, warn},
    },
    ops::{
        notifications::cancel_all::Cancelled,
        resource::{Act, Action, Bulk, List, Preview, Report, Show, Subject, Target},
    },
};

/// After Ctrl-C, no more than this many are still being done.
const AT_ONCE: usize = 32;
const ROWS_SHOWN: usize = 20;
/// Sending goes on until a cancel is confirmed, so its preview reads no more rows than this.
const ROWS_BEFORE_A_CANCEL: usize = 5000;
/// What a gateway of an earlier release answers to a cancel of every match.
const NO_SUCH_ROUTE: &str = "there is no such route";

/// How a subject is put for people.
pub trait Told: Subject {
    fn story(detail: &Self::Detail) -> String;

    /// What follows the result of an action.
    fn summary(_: &Self::Detail) -> String {
        String::new()
    }
}

#[derive(clap::Args)]
pub struct ActArgs<S: Subject, A: Action<S> + clap::Args> {
    /// Which one. Or choose many with the filters below
    #[arg(value_name = "ID", value_parser = |text: &str| text.parse::<S::Id>().map_err(|why| why.to_string()))]
    pub target: Option<S::Id>,
    #[command(flatten)]
    pub action: A,
    /// Refuse if it has changed since `show` gave this revision
    #[arg(long, value_name = "NUMBER", requires = "target")]
    if_revision: Option<u32>,
    /// Only say what would be done
    #[arg(long)]
    pub dry_run: bool,
    /// Every one that there is
    #[arg(long, conflicts_with = "target", help_heading = "Many at once")]
    all: bool,
    /// Go ahead without asking
    #[arg(long, short, help_heading = "Many at once")]
    pub yes: bool,
    #[command(flatten, next_help_heading = "Many at once")]
    pub filter: S,
}

pub async fn show<S: Told>(id: S::Id, context: &Context) -> anyhow::Result<()> {
    let detail = context.desk().await?.run(Show::<S> { id }).await?;
    Ok(context.output.print(&detail, || S::story(&detail))?)
}

pub async fn run<S: Told, A: Action<S> + clap::Args>(
    mut args: ActArgs<S, A>,
    context: &Context,
) -> anyhow::Result<ExitCode> {
    match (&args.target, args.filter != S::default() || args.all) {
        (Some(_), true) => bail!("give an ID or filters, and not both"),
        (None, false) => bail!("say which: give an ID, or filters as for `list`, or --all"),
        _ => {}
    }
    let (desk, output) = (context.desk().await?, context.output);
    if let Some(id) = args.target.clone().filter(|_| !args.dry_run) {
        let done = desk
            .run(Act::<S, A> { id, if_revision: args.if_revision, action: args.action })
            .await?;
        output.print(&done, || {
            format!("{}\n{}", harmless(&done.result), S::summary(&done.row)).trim_end().into()
        })?;
        return Ok(ExitCode::SUCCESS);
    }
    if let Some(cancel) = args.action.on_all(&args.filter)
        && !args.dry_run
        && (args.yes || confirm_cancel(&desk, &args, context).await?)
    {
        args.yes = true;
        match desk.run(cancel).await {
            Err(error) if error.to_string().starts_with(NO_SUCH_ROUTE) => {
                warn("that gateway is older, so sending goes on while each row is cancelled");
            }
            cancelled => return report_cancel::<S>(&cancelled?, context),
        }
    }
    let Foreseen { willing, skipped, .. } = preview(&desk, &args, usize::MAX).await?;
    if args.dry_run {
        let items: Vec<_> = willing.iter().chain(&skipped).collect();
        output.print(&json!({ "items": items }), || {
            plan::<S>(&willing, &skipped, usize::MAX, context)
        })?;
        return Ok(ExitCode::SUCCESS);
    }
    if !args.yes && !willing.is_empty() {
        to_stderr(&plan::<S>(&willing, &skipped, ROWS_SHOWN, context));
        confirm("nothing was changed")?;
    } else {
        skipped.iter().try_for_each(|it| output.narrate(&line(it, context)))?;
    }
    let targets = willing.into_iter().map(|it| it.target).collect();
    perform::<S, A>(&desk, &args.action, targets, skipped, context).await
}

/// What an action would do. Each list is oldest first, as the rows would have gone.
struct Foreseen<Id> {
    willing: Vec<Report<Id>>,
    skipped: Vec<Report<Id>>,
    has_more: bool,
}

/// Reads pages until it has `enough` rows.
async fn preview<S: Subject, A: Action<S> + clap::Args>(
    desk: &Desk,
    args: &ActArgs<S, A>,
    enough: usize,
) -> anyhow::Result<Foreseen<S::Id>> {
    let (mut list, mut reports) =
        (List { filter: args.filter.clone(), ..List::default() }.next_page(), Vec::new());
    loop {
        let page = desk
            .run(Preview {
                list: list.clone(),
                id: args.target.clone(),
                action: args.action.clone(),
            })
            .await?;
        reports.extend(page.items);
        list.cursor = page.next;
        if list.cursor.is_none() || reports.len() >= enough {
            let (willing, skipped) = reports.into_iter().rev().partition(|it| it.ok);
            return Ok(Foreseen { willing, skipped, has_more: list.cursor.is_some() });
        }
    }
}

/// False if there is nothing to ask about.
async fn confirm_cancel<S: Subject, A: Action<S> + clap::Args>(
    desk: &Desk,
    args: &ActArgs<S, A>,
    context: &Context,
) -> anyhow::Result<bool> {
    let Foreseen { willing, skipped, has_more } = preview(desk, args, ROWS_BEFORE_A_CANCEL).await?;
    if willing.is_empty() && !has_more {
        return Ok(false);
    }
    to_stderr(&plan::<S>(&willing, &skipped, ROWS_SHOWN, context));
    if has_more {
        to_stderr("More match than these, which are only the newest.");
    }
    to_stderr("Sending goes on until you answer. Whatever matches then is cancelled.");
    confirm("nothing was changed").map(|()| true)
}

fn report_cancel<S: Subject>(cancelled: &Cancelled, context: &Context) -> anyhow::Result<ExitCode> {
    let Cancelled { done, refused, skipped, states, items, unlisted, .. } = cancelled;
    for report in items {
        context.output.narrate(&line(report, context))?;
    }
    if *unlisted > 0 {
        context.output.narrate(&format!("{unlisted} more are not listed."))?;
    }
    context.output.print(cancelled, || {
        let totals = totals::<S>([*done, *refused, *skipped], states);
        if items.is_empty() { totals } else { format!("{totals}\n{}", cancelled.summary()) }
    })?;
    Ok(if *refused == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn totals<S: Subject>(
    [done, refused, skipped]: [u64; 3],
    states: &BTreeMap<String, u64>,
) -> String {
    if done + refused + skipped == 0 {
        return format!("No {} matches.", S::NOUN);
    }
    let counts = format!("{done} done, {refused} refused, {skipped} skipped.");
    let now: Vec<_> = states.iter().map(|(state, count)| format!("{count} {state}")).collect();
    if now.is_empty() { counts } else { format!("{counts} Now: {}.", now.join(", ")) }
}

async fn perform<S: Subject, A: Action<S>>(
    desk: &Desk,
    action: &A,
    targets: Vec<Target<S::Id>>,
    skipped: Vec<Report<S::Id>>,
    context: &Context,
) -> anyhow::Result<ExitCode> {
    let (output, mut items, mut refused, mut states) =
        (context.output, Vec::new(), 0, BTreeMap::<_, u64>::new());
    for some in targets.chunks(AT_ONCE) {
        for report in
            desk.run(Bulk::<S, A> { items: some.into(), action: action.clone() }).await?.items
        {
            output.narrate(&line(&report, context))?;
            refused += usize::from(!report.ok);
            report.state.iter().for_each(|state| *states.entry(state.clone()).or_default() += 1);
            items.extend(output.json.then_some(report));
        }
    }
    let (done, passed) = (targets.len() - refused, skipped.len());
    items.extend(skipped);
    let result = json!({
        "done": done, "refused": refused, "skipped": passed, "states": states, "items": items,
    });
    output.print(&result, || totals::<S>([done, refused, passed].map(|it| it as u64), &states))?;
    Ok(if refused == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn plan<S: Subject>(
    willing: &[Report<S::Id>],
    skipped: &[Report<S::Id>],
    most: usize,
    context: &Context,
) -> String {
    let part = |reports: &[Report<S::Id>], what: &str| {
        let rows = reports.iter().take(most).map(|it| {
            [
                format!("  {}", name(it, context)),
                it.state.clone().unwrap_or_default(),
                it.reason.clone().unwrap_or_default(),
                it.result.clone(),
            ]
        });
        let more = if reports.len() > most { "\n  and more; --dry-run lists them all" } else { "" };
        (!reports.is_empty())
            .then(|| format!("{} would be {what}:\n{}{more}", reports.len(), table(rows)))
    };
    let parts: Vec<_> =
        [part(skipped, "skipped"), part(willing, "done")].into_iter().flatten().collect();
    if parts.is_empty() { format!("No {} matches.", S::NOUN) } else { parts.join("\n") }
}

fn name<Id: ToString>(Report { target, .. }: &Report<Id>, context: &Context) -> String {
    context.named(&target.id.to_string(), target.tenant.as_ref())
}

fn line<Id: ToString>(report: &Report<Id>, context: &Context) -> String {
    let state = report.state.as_ref().map(|state| format!(" is {state}")).unwrap_or_default();
    let standing = report.reason.as_ref().map(|reason| format!("{state} ({reason})"));
    harmless(&format!(
        "{}{}{} {}",
        name(report, context),
        standing.unwrap_or_default(),
        if report.ok { "." } else { ";" },
        report.result
    ))
}
