//! `didsend approval`.

use std::process::ExitCode;

use super::{
    Context,
    output::table,
    resource::{
        act,
        act::{ActArgs, Told},
        list,
        list::{ListArgs, Tabled},
    },
};
use crate::{
    model::{Time, spell_duration},
    ops::replays::approvals::{ApprovalView, Approvals, Approve, Reject},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the replays that wait for a second operator
    List(ListArgs<Approvals>),
    /// Show one request, and what approving it would do
    Show {
        /// Its number in the list
        number: i64,
    },
    /// Approve another operator's replay, which runs its checks again
    Approve(ActArgs<Approvals, Approve>),
    /// Reject a replay, or withdraw your own
    Reject(ActArgs<Approvals, Reject>),
}

pub async fn run(command: Command, context: &Context) -> anyhow::Result<ExitCode> {
    match command {
        Command::List(args) => list::run(args, context).await?,
        Command::Show { number } => act::show::<Approvals>(number, context).await?,
        Command::Approve(args) => return act::run(args, context).await,
        Command::Reject(args) => return act::run(args, context).await,
    }
    Ok(ExitCode::SUCCESS)
}

impl Tabled for Approvals {
    const HEADER: &str = "NUMBER REPLAY BY AGE RISKS NOTE";

    fn row(it: &ApprovalView, context: &Context, now: Time) -> Vec<String> {
        vec![
            it.number.to_string(),
            format!("{} {}", it.subject, context.named(&it.id, Some(&it.tenant))),
            it.requested_by.0.clone(),
            spell_duration(now.since(it.requested_at)),
            risks(it).unwrap_or("-".into()),
            text(it, "note").unwrap_or_default(),
        ]
    }
}

impl Told for Approvals {
    fn story(it: &ApprovalView) -> String {
        let facts = [
            ("Replay of", Some(format!("{} {}", it.subject, it.id))),
            ("Tenant", Some(it.tenant.to_string())),
            ("Asked by", Some(format!("{}, at {}", it.requested_by.0, it.requested_at))),
            ("Why", text(it, "note")),
            ("Accepts", risks(it)),
            ("Corrected to", text(it, "payload")),
            ("If approved", it.would.clone()),
        ];
        let facts =
            facts.into_iter().filter_map(|(name, value)| Some([format!("  {name}"), value?]));
        format!("Request {} waits for a second operator\n\n{}", it.number, table(facts))
    }
}

fn text(approval: &ApprovalView, name: &str) -> Option<String> {
    approval.request[name].as_str().map(String::from)
}

fn risks(approval: &ApprovalView) -> Option<String> {
    let risks =
        [("accept_duplicate_risk", "a duplicate"), ("despite_lookup", "no word from the lookup")];
    let accepted = risks.into_iter().filter(|(flag, _)| approval.request[flag] == true);
    accepted.map(|(_, risk)| risk.to_owned()).reduce(|all, risk| format!("{all}, {risk}"))
}
