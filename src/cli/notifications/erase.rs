//! `didsend erase`.

use crate::{
    cli::{
        Context,
        output::{confirm, harmless, plural, to_stderr},
    },
    config::one_of,
    ops::notifications::erase::{Erase, Erased},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    erase: Erase,
    /// Go ahead without asking
    #[arg(long, short)]
    yes: bool,
}

pub async fn run(Args { erase, yes }: Args, context: &Context) -> anyhow::Result<()> {
    let (desk, is_real) = (context.desk().await?, !erase.dry_run);
    if is_real && !yes {
        to_stderr(
            &(describe(&desk.run(Erase { dry_run: true, ..erase.clone() }).await?, false)
                + "\nThis cannot be undone."),
        );
        confirm("nothing was erased")?;
    }
    let erased = desk.run(erase).await?;
    Ok(context.output.print(&erased, || {
        let places = erased.out_of_reach.iter().map(|place| format!("\n  {place}"));
        format!(
            "{}\n\nOut of didsend's reach:{}",
            describe(&erased, is_real),
            places.collect::<String>()
        )
    })?)
}

fn describe(
    Erased { erased, stopped, waiting, unreadable, archive_entries, approvals, .. }: &Erased,
    is_done: bool,
) -> String {
    let (erase, stop) = if is_done { ("Erased", "stopped") } else { ("It would erase", "stop") };
    let mut lines = vec![format!(
        "{erase} {}, and {stop} {stopped} of that person's open ones.",
        plural(*erased, "notification")
    )];
    lines.extend(
        (!archive_entries.is_empty())
            .then(|| format!("{erase} the archive entries {}.", one_of(archive_entries))),
    );
    lines.extend(
        (!approvals.is_empty())
            .then(|| format!("{erase} the requests for approval {}.", one_of(approvals))),
    );
    lines.extend((!waiting.is_empty()).then(|| {
        harmless(&format!(
            "These may have gone out, and are erased once they settle: {}",
            one_of(waiting)
        ))
    }));
    if !unreadable.is_empty() {
        lines.push(harmless(&format!(
            "These cannot be read, and keep their data. Repair them, and erase again: {}",
            one_of(unreadable)
        )));
    }
    lines.join("\n")
}
