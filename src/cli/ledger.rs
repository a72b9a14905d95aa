//! `didsend ledger`.

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context as _, anyhow};
use serde_json::json;

use super::{
    Context,
    client::{CUT_OFF, Desk, Remote},
    gateway::check::NEEDS_A_PERSON,
    output::{harmless, plural},
};
use crate::{
    ledger::{Flaw, Opening},
    model::State,
    ops::{
        ledger,
        ledger::{Recovered, Repair, Restored, Status, Verify},
    },
};

/// Each is printed. `--json` lists only so many, to keep memory flat.
const FLAWS_KEPT: usize = 1000;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Say whether the ledger is live, a backup, or in a recovery
    Status,
    /// Copy a SQLite ledger to a new file, while gateways run
    Backup {
        /// The file to create
        file: PathBuf,
    },
    /// Move a SQLite ledger into an empty PostgreSQL database. The file then takes no more writes
    Copy {
        /// The database's URL, as for `database` in the config
        #[arg(long, value_name = "URL", env = "DIDSEND_COPY_TO", hide_env_values = true)]
        to: String,
    },
    /// Check the promises over the whole ledger. Exits 2 if one is broken
    Verify,
    /// Rebuild a notification that cannot be read from its history, and never send it
    Repair(Repair),
    /// Start a recovery, after a restore or a failover that lost commits
    Restored(Restored),
    /// End the recovery
    Recovered(Recovered),
}

pub async fn run(command: Command, context: &Context) -> anyhow::Result<ExitCode> {
    let output = context.output;
    match command {
        Command::Verify => return verify(context).await,
        Command::Status => {
            let status = context.desk().await?.run(Status {}).await?;
            output.print(&status, || status.text.clone())?;
        }
        Command::Backup { file } => {
            match context.desk().await? {
                Desk::Local(ops) => ops.back_up(&file).await?,
                Desk::Remote(remote) => download(&remote, &file).await?,
            }
            let name = file.display().to_string();
            output.print(&json!({ "written": name }), || {
                format!("Wrote {name}. It holds personal data, so guard it as you do the ledger.")
            })?;
        }
        Command::Copy { to } => {
            // Parsed here, because clap would print the password with its error.
            let server = to.parse().map_err(|why| anyhow!("--to {why}"))?;
            let rows = context.open(Opening::Existing).await?.copy(&server).await?;
            output.print(&json!({ "rows": rows }), || {
                let copied =
                    plural(rows.get("notifications").copied().unwrap_or(0), "notification");
                format!(
                    "Copied {copied} to {server}. Point `database` there, run `didsend ledger \
                     verify`, and restart the gateway."
                )
            })?;
        }
        Command::Repair(repair) => {
            let repaired = context.desk().await?.run(repair).await?;
            output.print(&repaired, || {
                let advice = match repaired.state {
                    State::Sent => "The vendor accepted it.",
                    State::Unknown => {
                        "A call may have sent it. Ask the vendor, and run `didsend resolve`."
                    }
                    _ => "It was not sent. If it is still wanted, submit it under a new ID.",
                };
                format!("It can be read again, and is {}. {advice}", repaired.state)
            })?;
        }
        Command::Restored(restored) => {
            let recovery = context.desk().await?.run(restored).await?;
            output.print(&recovery, || {
                format!(
                    "{} in doubt now. {}",
                    plural(recovery.doubted, "open notification"),
                    recovery.status.text
                )
            })?;
        }
        Command::Recovered(recovered) => {
            let status = context.desk().await?.run(recovered).await?;
            output.print(&status, || {
                "The recovery is over. New IDs go out at once, and what is in doubt is settled as \
                 usual."
                    .into()
            })?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn download(remote: &Remote, to: &Path) -> anyhow::Result<()> {
    let unwritable =
        || format!("{} cannot be written; name a new file, in a folder that exists", to.display());
    anyhow::ensure!(!to.exists(), "{} exists already; name a new file", to.display());
    let mut draft = tempfile::NamedTempFile::new_in(std::path::absolute(to)?.with_file_name(""))
        .with_context(unwritable)?;
    let mut response = remote.call(&ledger::backup_offering(), json!({}), None).await?;
    while let Some(chunk) = response.chunk().await.context(CUT_OFF)? {
        draft.write_all(&chunk).with_context(unwritable)?;
    }
    draft.as_file().sync_all().with_context(unwritable)?;
    draft.persist_noclobber(to).map(drop).with_context(unwritable)
}

async fn verify(context: &Context) -> anyhow::Result<ExitCode> {
    let (desk, mut cursor, mut checked, mut found, mut flaws) =
        (context.desk().await?, None, 0, 0, Vec::new());
    loop {
        let page = desk.run(Verify { cursor }).await?;
        for Flaw { tenant, id, breach } in &page.flaws {
            context
                .output
                .narrate(&harmless(&format!("{}: {breach}", context.named(id, Some(tenant)))))?;
        }
        (checked, found, cursor) =
            (checked + page.checked, found + page.flaws.len() as u64, page.next);
        flaws.extend(page.flaws.into_iter().take(FLAWS_KEPT - flaws.len()));
        if cursor.is_none() {
            break;
        }
    }
    context.output.print(
        &json!({ "ok": found == 0, "checked": checked, "found": found, "flaws": flaws }),
        || match found {
            0 => format!("Every promise holds, over {}.", plural(checked, "notification")),
            _ => format!(
                "Found {} in {}. Keep a backup of this ledger, and find out what wrote to it.",
                plural(found, "flaw"),
                plural(checked, "notification")
            ),
        },
    )?;
    Ok(if found == 0 { ExitCode::SUCCESS } else { NEEDS_A_PERSON.into() })
}
