//! `didsend erase`, which stops a person's notifications and erases their personal data.

use crate::{
    cli::{
        context::Context,
        output::{confirm, escape_controls, plural, to_stderr},
    },
    config::one_of,
    ops::notifications::erase::{Erase, ErasureReport},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    erase: Erase,
    /// Do not ask for confirmation
    #[arg(long, short)]
    yes: bool,
}

pub async fn run(Args { erase, yes }: Args, context: &Context) -> anyhow::Result<()> {
    let client = context.client().await?;
    let is_dry_run = erase.dry_run;
    if !is_dry_run && !yes {
        let preview = client.run(Erase { dry_run: true, ..erase.clone() }).await?;
        to_stderr(&format!("{}\nThis cannot be undone.", format_report(&preview, true)));
        confirm("nothing was erased")?;
    }
    let report = client.run(erase).await?;
    Ok(context.output.print(&report, || {
        let places: String =
            report.out_of_reach.iter().map(|place| format!("\n  {place}")).collect();
        format!(
            "{}\n\ndidsend cannot erase the data from these places:{places}",
            format_report(&report, is_dry_run)
        )
    })?)
}

fn format_report(report: &ErasureReport, is_dry_run: bool) -> String {
    let ErasureReport { erased, stopped, waiting, unreadable, archive_entries, approvals, .. } =
        report;
    let (erase, stop) = if is_dry_run {
        ("This would erase", "would be stopped")
    } else {
        ("Erased", "were stopped")
    };
    let mut lines = vec![format!(
        "{erase} the personal data in {}.\nUnfinished notifications to this person that {stop}: \
         {stopped}. (A notification can be in both counts.)",
        plural(*erased, "notification")
    )];
    if !archive_entries.is_empty() {
        lines.push(format!("{erase} the archive entries {}.", one_of(archive_entries)));
    }
    if !approvals.is_empty() {
        lines.push(format!("{erase} the requests for approval {}.", one_of(approvals)));
    }
    if report.suppressions > 0 {
        lines.push(format!("{erase} the address from the suppression list. The list keeps a hash of it, which still blocks messages."));
    }
    if !report.near_matches.is_empty() {
        lines.push(escape_controls(&format!(
            "These numbers may belong to the same person, and are not erased: {}. If one does, \
             erase it too, written as it was in the notification, or set `default_region`.",
            one_of(&report.near_matches)
        )));
    }
    if !waiting.is_empty() {
        lines.push(escape_controls(&format!(
            "These notifications may have been sent. Each keeps its recipient until its call and \
             its lookups have ended, and is erased then: {}",
            one_of(waiting)
        )));
    }
    if !unreadable.is_empty() {
        lines.push(escape_controls(&format!(
            "These notifications cannot be read, so their data is not erased. Run `didsend ledger \
             repair` on each, and erase again: {}",
            one_of(unreadable)
        )));
    }
    lines.join("\n")
}
