//! `didsend approval`: the replays that wait for a second operator.

use std::process::ExitCode;

use super::{
    context::Context,
    output::field_table,
    resource::{
        act,
        action_args::ActionArgs,
        list::{self, ListArgs, Tabular},
        show::{self, Describe},
    },
};
use crate::{
    model::{Time, format_duration},
    ops::replays::approvals::{ApprovalView, Approvals, Approve, Reject},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the replays that wait for a second operator
    List(ListArgs<Approvals>),
    /// Show a replay request, and what approving it would do
    Show {
        /// The request's number, from `approval list`
        number: i64,
    },
    /// Approve another operator's replay. Its checks run again before it is sent
    Approve(ActionArgs<Approvals, Approve>),
    /// Reject a replay request, or withdraw your own
    Reject(ActionArgs<Approvals, Reject>),
}

pub async fn run(command: Command, context: &Context) -> anyhow::Result<ExitCode> {
    match command {
        Command::List(args) => list::run(args, context).await?,
        Command::Show { number } => show::run::<Approvals>(number, context).await?,
        Command::Approve(args) => return act::run(args, context).await,
        Command::Reject(args) => return act::run(args, context).await,
    }
    Ok(ExitCode::SUCCESS)
}

impl Tabular for Approvals {
    const HEADER: &str = "NUMBER REPLAY BY AGE RISKS NOTE";

    fn row(approval: &ApprovalView, context: &Context, now: Time) -> Vec<String> {
        vec![
            approval.number.to_string(),
            format!(
                "{} {}",
                approval.subject,
                context.id_with_tenant(&approval.id, Some(&approval.tenant))
            ),
            approval.requested_by.0.clone(),
            format_duration(now.since(approval.requested_at)),
            accepted_risks(approval).unwrap_or("-".into()),
            request_field(approval, "note").unwrap_or_default(),
        ]
    }
}

impl Describe for Approvals {
    fn explain(approval: &ApprovalView) -> String {
        let fields = [
            ("Replay of", Some(format!("{} {}", approval.subject, approval.id))),
            ("Tenant", Some(approval.tenant.to_string())),
            (
                "Asked by",
                Some(format!("{}, at {}", approval.requested_by.0, approval.requested_at)),
            ),
            ("Why", request_field(approval, "note")),
            ("Accepts", accepted_risks(approval)),
            ("Corrected to", request_field(approval, "payload")),
            ("If approved", approval.would.clone()),
        ];
        format!(
            "Request {} waits for a second operator\n\n{}",
            approval.number,
            field_table(fields)
        )
    }
}

fn request_field(approval: &ApprovalView, name: &str) -> Option<String> {
    approval.request[name].as_str().map(String::from)
}

/// Lists the risks that the requester accepted, or returns `None` if there are none.
fn accepted_risks(approval: &ApprovalView) -> Option<String> {
    let risks =
        [("accept_duplicate_risk", "a duplicate"), ("despite_lookup", "an inconclusive lookup")];
    let accepted = risks.into_iter().filter(|(flag, _)| approval.request[flag] == true);
    let accepted: Vec<_> = accepted.map(|(_, risk)| risk).collect();
    if accepted.is_empty() { None } else { Some(accepted.join(", ")) }
}
