//! `reconcile`, `resolve`, `ack`, `cancel`, `commit` and `rollback`.

use std::{collections::BTreeMap, time::Duration};

use serde_json::json;

use super::{
    Context,
    inspect::{headline, outlook},
    output::{harmless, plural},
    system_user,
    wait::spell,
};
use crate::{
    config::parse_duration,
    ledger::Opening,
    model::{Decision, Finding, NotificationId},
    ops::View,
};

#[derive(clap::Args)]
#[command(
    after_help = "A vendor with a key and no lookup is asked by repeating the call under that key. \
                        That cannot send twice, but it does send a message that never arrived."
)]
pub struct ReconcileArgs {
    /// The notification's ID [default: every UNKNOWN one]
    id: Option<NotificationId>,
}

#[derive(clap::Args)]
pub struct ResolveArgs {
    /// The notification's ID
    id: NotificationId,
    /// What you found
    #[arg(long = "as", value_enum, ignore_case = true)]
    outcome: Outcome,
    /// How you know. It stays in the history
    #[arg(long, value_name = "TEXT")]
    note: String,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Outcome {
    /// The vendor accepted it
    Sent,
    /// It did not go out, and will not be tried again
    Failed,
    /// Withdraw an earlier finding
    Unknown,
}

#[derive(clap::Args)]
pub struct AckArgs {
    /// The notification's ID
    id: NotificationId,
    /// Why it can wait. It stays in the history
    #[arg(long, value_name = "TEXT")]
    note: String,
    /// When it alerts again, if it is still UNKNOWN
    #[arg(long = "for", value_name = "DURATION", default_value = "1d", value_parser = parse_duration)]
    period: Duration,
}

#[derive(clap::Args)]
pub struct CancelArgs {
    /// The notification's ID
    id: NotificationId,
    /// Why. It stays in the history
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
}

pub async fn reconcile(args: ReconcileArgs, context: &Context) -> anyhow::Result<()> {
    let (desk, output) = (context.open(Opening::Existing).await?, context.output);
    if let Some(id) = args.id {
        let done = desk.ops().reconcile(&id, &system_user()).await?;
        return Ok(output
            .print(&done, || format!("{}\n{}", harmless(&done.result), summary(&done.view)))?);
    }
    let (mut states, mut items) = (BTreeMap::<_, u64>::new(), Vec::new());
    let each = |done: crate::ops::Reconciled| {
        *states.entry(done.view.state).or_default() += 1;
        output.narrate(&format!("{}. {}", headline(&done.view), harmless(&done.result)))?;
        let View { id, tenant, state, reason, .. } = done.view;
        items.extend(output.json.then(|| {
            json!({ "id": id, "tenant": tenant, "state": state, "reason": reason, "result": done.result })
        }));
        Ok(())
    };
    desk.ops().reconcile_all(&system_user(), each).await?;
    Ok(output.print(&json!({ "items": items, "states": states }), || {
        match states.values().sum() {
            0 => "Nothing is UNKNOWN.".into(),
            total => {
                format!("Of {} in doubt, now: {}", plural(total, "notification"), spell(&states))
            }
        }
    })?)
}

pub async fn resolve(args: ResolveArgs, context: &Context) -> anyhow::Result<()> {
    let finding = match args.outcome {
        Outcome::Sent => Some(Finding::Sent),
        Outcome::Failed => Some(Finding::Failed),
        Outcome::Unknown => None,
    };
    let desk = context.open(Opening::Existing).await?;
    report(context, &desk.ops().resolve(&args.id, finding, system_user(), args.note).await?)
}

pub async fn ack(args: AckArgs, context: &Context) -> anyhow::Result<()> {
    let desk = context.open(Opening::Existing).await?;
    report(context, &desk.ops().acknowledge(&args.id, args.period, system_user(), args.note).await?)
}

pub async fn cancel(args: CancelArgs, context: &Context) -> anyhow::Result<()> {
    let desk = context.open(Opening::Existing).await?;
    report(context, &desk.ops().cancel(&args.id, system_user(), args.note).await?)
}

pub async fn decide(
    id: &NotificationId,
    decision: Decision,
    context: &Context,
) -> anyhow::Result<()> {
    let desk = context.open(Opening::Existing).await?;
    report(context, &desk.ops().decide(id, decision, system_user()).await?)
}

fn report(context: &Context, view: &View) -> anyhow::Result<()> {
    let done = view.history.iter().flatten().rfind(|entry| entry.by.is_some());
    let done = done.map(|entry| harmless(&entry.text) + "\n").unwrap_or_default();
    Ok(context.output.print(view, || done + &summary(view))?)
}

pub fn summary(view: &View) -> String {
    format!("{}\n{}", headline(view), outlook(view))
}
