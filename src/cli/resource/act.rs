//! Runs an action. An action on one ID runs at once. A bulk action first shows what it would do,
//! and asks for confirmation.

use std::{collections::BTreeMap, process::ExitCode};

use anyhow::bail;
use serde_json::json;

use super::{
    action_args::ActionArgs,
    plan::Plan,
    report::{Totals, result_line},
    show::Describe,
};
use crate::{
    cli::{
        client::Client,
        context::Context,
        exit_code::success_if,
        output::{confirm, escape_controls, to_stderr, warn},
    },
    ops::{
        notifications::cancel_all::CancelReport,
        resource::{Act, Action, Bulk, Resource},
    },
};

/// The size of one bulk request. After Ctrl-C, at most this many actions are still under way.
const TARGETS_PER_REQUEST: usize = 32;
/// The most rows in each table that is shown before the user confirms.
const ROWS_SHOWN: usize = 20;
/// Sending continues until a cancel is confirmed, so its preview stops after this many matches.
const CANCEL_PREVIEW_LIMIT: usize = 5000;
/// The error from a gateway that is too old to have the endpoint that cancels every match.
const NO_SUCH_ROUTE: &str = "there is no such route";

pub async fn run<R: Describe, A: Action<R> + clap::Args>(
    mut args: ActionArgs<R, A>,
    context: &Context,
) -> anyhow::Result<ExitCode> {
    let is_bulk = args.filter != R::default() || args.all;
    if args.target.is_some() && is_bulk {
        bail!("give an ID or filters, and not both");
    }
    if args.target.is_none() && !is_bulk {
        bail!("say what to act on: give an ID, or filters as for `list`, or --all");
    }
    let client = context.client().await?;
    if args.dry_run {
        return dry_run(&client, &args, context).await;
    }
    if let Some(id) = args.target.clone() {
        let act = Act::<R, A> { id, if_revision: args.if_revision, action: args.action };
        return run_on_one(&client, act, context).await;
    }
    // A bulk cancel is a single operation, so that sending does not continue while it runs.
    if let Some(cancel) = args.action.as_cancel_all(&args.filter)
        && (args.yes || confirm_cancel_all(&client, &args, context).await?)
    {
        // The user has confirmed, so the fallback for an older gateway must not ask again.
        args.yes = true;
        match client.run(cancel).await {
            Ok(report) => return print_cancel_report::<R>(&report, context),
            Err(error) if error.to_string().starts_with(NO_SUCH_ROUTE) => {
                warn(
                    "that gateway runs an older version, so sending continues while the \
                     notifications are cancelled one by one",
                );
            }
            Err(error) => return Err(error),
        }
    }
    let plan = Plan::load(&client, &args, usize::MAX).await?;
    if !args.yes && !plan.allowed.is_empty() {
        to_stderr(&plan.format(ROWS_SHOWN, context));
        confirm("nothing was changed")?;
    } else {
        for item in &plan.skipped {
            context.output.print_text(&result_line(item, context))?;
        }
    }
    run_plan(&client, &args.action, plan, context).await
}

async fn dry_run<R: Resource, A: Action<R> + clap::Args>(
    client: &Client,
    args: &ActionArgs<R, A>,
    context: &Context,
) -> anyhow::Result<ExitCode> {
    let plan = Plan::load(client, args, usize::MAX).await?;
    let items: Vec<_> = plan.allowed.iter().chain(&plan.skipped).collect();
    context.output.print(&json!({ "items": items }), || plan.format(usize::MAX, context))?;
    Ok(ExitCode::SUCCESS)
}

async fn run_on_one<R: Describe, A: Action<R>>(
    client: &Client,
    act: Act<R, A>,
    context: &Context,
) -> anyhow::Result<ExitCode> {
    let done = client.run(act).await?;
    context.output.print(&done, || {
        let text = format!("{}\n{}", escape_controls(&done.result), R::summary(&done.resource));
        text.trim_end().into()
    })?;
    Ok(ExitCode::SUCCESS)
}

/// Runs the action on the targets that the plan allows. Exits 1 if any is refused after all.
async fn run_plan<R: Resource, A: Action<R>>(
    client: &Client,
    action: &A,
    plan: Plan<R>,
    context: &Context,
) -> anyhow::Result<ExitCode> {
    let output = context.output;
    let targets: Vec<_> = plan.allowed.into_iter().map(|item| item.target).collect();
    let mut items = Vec::new();
    let mut refused = 0;
    let mut awaiting_approval = 0;
    let mut states = BTreeMap::new();
    for chunk in targets.chunks(TARGETS_PER_REQUEST) {
        let bulk = Bulk::<R, A> { items: chunk.into(), action: action.clone() };
        for item in client.run(bulk).await?.items {
            output.print_text(&result_line(&item, context))?;
            if !item.ok {
                refused += 1;
            } else if item.approval.is_some() {
                awaiting_approval += 1;
            }
            if let Some(state) = &item.state {
                *states.entry(state.clone()).or_default() += 1;
            }
            if output.json {
                items.push(item);
            }
        }
    }
    let done = targets.len() as u64 - refused;
    let skipped = plan.skipped.len() as u64;
    items.extend(plan.skipped);
    let totals = Totals { done, awaiting_approval, refused, skipped, states: &states };
    let report = json!({
        "done": done, "refused": refused, "skipped": skipped, "states": states, "items": items,
    });
    output.print(&report, || totals.format::<R>())?;
    Ok(success_if(refused == 0))
}

/// Returns true if the user confirms, and an error if the user declines. If there is nothing to
/// cancel, it returns false without asking.
async fn confirm_cancel_all<R: Resource, A: Action<R> + clap::Args>(
    client: &Client,
    args: &ActionArgs<R, A>,
    context: &Context,
) -> anyhow::Result<bool> {
    let plan = Plan::load(client, args, CANCEL_PREVIEW_LIMIT).await?;
    if plan.allowed.is_empty() && !plan.has_more {
        return Ok(false);
    }
    to_stderr(&plan.format(ROWS_SHOWN, context));
    if plan.has_more {
        to_stderr("These are only the newest matches. There are more.");
    }
    to_stderr(
        "Sending continues until you answer. Everything that matches at that moment is cancelled.",
    );
    confirm("nothing was changed")?;
    Ok(true)
}

fn print_cancel_report<R: Resource>(
    report: &CancelReport,
    context: &Context,
) -> anyhow::Result<ExitCode> {
    let CancelReport { done, refused, skipped, ref states, ref items, unlisted, .. } = *report;
    for item in items {
        context.output.print_text(&result_line(item, context))?;
    }
    if unlisted > 0 {
        context.output.print_text(&format!("{unlisted} more are not listed."))?;
    }
    context.output.print(report, || {
        let totals = Totals { done, awaiting_approval: 0, refused, skipped, states }.format::<R>();
        if items.is_empty() { totals } else { format!("{totals}\n{}", report.summary()) }
    })?;
    Ok(success_if(refused == 0))
}
