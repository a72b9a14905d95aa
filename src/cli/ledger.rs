//! `didsend ledger`: back up, move, verify, repair and recover the ledger.

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context as _, anyhow};
use serde_json::json;

use super::{
    client::{Client, RESPONSE_CUT_OFF, RemoteClient},
    context::Context,
    exit_code::NEEDS_OPERATOR,
    output::{escape_controls, plural},
};
use crate::{
    ledger::{IntegrityProblem, OpenMode},
    model::State,
    ops::ledger::{self, EndRecovery, GetLedgerStatus, Repair, StartRecovery, Verify},
};

/// The text output of `verify` has every problem. `--json` lists only this many, to bound memory.
const MAX_JSON_PROBLEMS: usize = 1000;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show whether the ledger is live, a backup, or in recovery
    Status,
    /// Copy a SQLite ledger to a new file. Gateways can keep running
    Backup {
        /// The file to create
        file: PathBuf,
    },
    /// Move a SQLite ledger into an empty PostgreSQL database. The file is read-only afterwards
    Copy {
        /// The database's URL, in the same form as `database` in the config
        #[arg(long, value_name = "URL", env = "DIDSEND_COPY_TO", hide_env_values = true)]
        to: String,
    },
    /// Check that every notification's history is consistent with didsend's guarantees. Exits 2 if
    /// one is not
    Verify,
    /// Rebuild an unreadable notification from its history. It is never sent again
    Repair(Repair),
    /// Start a recovery, so that messages sent since the backup are not sent again. Run this after
    /// a restore, or after a failover that lost commits
    Restored(StartRecovery),
    /// End the recovery that `restored` started
    Recovered(EndRecovery),
}

pub async fn run(command: Command, context: &Context) -> anyhow::Result<ExitCode> {
    let output = context.output;
    match command {
        Command::Verify => return verify(context).await,
        Command::Status => {
            let status = context.client().await?.run(GetLedgerStatus {}).await?;
            output.print(&status, || status.text.clone())?;
        }
        Command::Backup { file } => {
            match context.client().await? {
                Client::Local(ops) => ops.back_up(&file).await?,
                Client::Remote(remote) => download_backup(&remote, &file).await?,
            }
            let name = file.display().to_string();
            output.print(&json!({ "written": name }), || {
                format!(
                    "Wrote {name}. It holds personal data, so protect it as you protect the \
                     ledger."
                )
            })?;
        }
        Command::Copy { to } => {
            // The URL is parsed here, because an error from clap would show its password.
            let server = to.parse().map_err(|why| anyhow!("--to {why}"))?;
            let rows = context.open_local(OpenMode::Existing).await?.copy_ledger(&server).await?;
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
            let repaired = context.client().await?.run(repair).await?;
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
        Command::Restored(start) => {
            let recovery = context.client().await?.run(start).await?;
            output.print(&recovery, || {
                let routes = recovery.new_messages.iter();
                let routes: String =
                    routes.map(|(route, text)| format!("\n  {route}: {text}")).collect();
                let doubted = match recovery.doubted {
                    0 if recovery.unreadable == 0 => {
                        "The backup holds no notification that was waiting to be sent.".into()
                    }
                    count => {
                        format!(
                            "didsend now treats {} as possibly sent.",
                            plural(count, "open notification")
                        )
                    }
                };
                let unreadable = match recovery.unreadable {
                    0 => String::new(),
                    count => format!(
                        " It could not read {}; see runbooks/unreadable-row.md.",
                        plural(count, "other notification")
                    ),
                };
                format!(
                    "{doubted}{unreadable} {}\n\nUntil then, on each route:{routes}",
                    recovery.status.text
                )
            })?;
        }
        Command::Recovered(end) => {
            let status = context.client().await?.run(end).await?;
            output.print(&status, || {
                "The recovery is over. New notifications are sent at once again, and UNKNOWN \
                 notifications are resolved as usual."
                    .into()
            })?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Downloads to a temporary file first, so that `to` is either a whole backup or absent.
async fn download_backup(remote: &RemoteClient, to: &Path) -> anyhow::Result<()> {
    let unwritable =
        || format!("{} cannot be written; name a new file, in a folder that exists", to.display());
    anyhow::ensure!(!to.exists(), "{} exists already; name a new file", to.display());
    let mut partial = tempfile::NamedTempFile::new_in(std::path::absolute(to)?.with_file_name(""))
        .with_context(unwritable)?;
    let mut response = remote.request(&ledger::backup_endpoint(), json!({}), None).await?;
    while let Some(chunk) = response.chunk().await.context(RESPONSE_CUT_OFF)? {
        partial.write_all(&chunk).with_context(unwritable)?;
    }
    partial.as_file().sync_all().with_context(unwritable)?;
    partial.persist_noclobber(to).map(drop).with_context(unwritable)
}

async fn verify(context: &Context) -> anyhow::Result<ExitCode> {
    let client = context.client().await?;
    let mut cursor = None;
    let mut checked = 0;
    let mut found = 0;
    let mut problems = Vec::new();
    loop {
        let page = client.run(Verify { cursor }).await?;
        for IntegrityProblem { tenant, id, breach } in &page.flaws {
            let name = context.id_with_tenant(id, Some(tenant));
            context.output.print_text(&escape_controls(&format!("{name}: {breach}")))?;
        }
        checked += page.checked;
        found += page.flaws.len() as u64;
        problems.extend(page.flaws.into_iter().take(MAX_JSON_PROBLEMS - problems.len()));
        cursor = page.next;
        if cursor.is_none() {
            break;
        }
    }
    context.output.print(
        &json!({ "ok": found == 0, "checked": checked, "found": found, "flaws": problems }),
        || match found {
            0 => format!("Checked {}, and found no problems.", plural(checked, "notification")),
            _ => format!(
                "Found {} in {}. Keep a backup of this ledger, and find out whether anything other \
                 than didsend wrote to it.",
                plural(found, "problem"),
                plural(checked, "notification")
            ),
        },
    )?;
    Ok(if found == 0 { ExitCode::SUCCESS } else { NEEDS_OPERATOR.into() })
}
