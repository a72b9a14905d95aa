//! Upgrades the ledger for `didsend migrate` and `didsend serve`, and reports how that goes.

use std::time::{Duration, Instant};

use anyhow::Context as _;
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};

use super::output::{self, Output, plural};
use crate::ledger::{self, Database, PendingUpgrade};

const LOG_INTERVAL: Duration = Duration::from_secs(5);
const RESUME: &str =
    "the upgrade has stopped, and nothing is lost; run `didsend migrate` to resume it";

pub fn describe(PendingUpgrade { notifications, disk_bytes }: PendingUpgrade) -> String {
    format!(
        "The upgrade to format 2 copies {}, and needs up to {} of free disk space. No gateway can \
         use the ledger until it has finished.",
        plural(notifications, "notification"),
        HumanBytes(disk_bytes)
    )
}

pub async fn with_progress_bar(database: &Database, output: Output) -> anyhow::Result<()> {
    let Some(pending) = ledger::pending_upgrade(database).await? else { return Ok(()) };
    if !output.json {
        output::to_stderr(&describe(pending));
    }
    let style = ProgressStyle::with_template("{bar:40} {human_pos} of {human_len} {msg}")?;
    let bar = ProgressBar::new(pending.notifications).with_style(style);
    bar.tick();
    let on_copied = |count| {
        bar.inc(count);
        if bar.position() >= pending.notifications {
            bar.set_message("copied; now removing the old tables");
        }
    };
    let result = ledger::upgrade(database, on_copied).await;
    bar.finish_and_clear();
    result.context(RESUME)?;
    if !output.json {
        output::to_stderr("The upgrade has finished.");
    }
    Ok(())
}

pub async fn with_log(database: &Database) -> anyhow::Result<()> {
    let Some(pending) = ledger::pending_upgrade(database).await? else { return Ok(()) };
    tracing::warn!("{}", describe(pending));
    let mut copied = 0;
    let mut logged_at = Instant::now();
    let on_copied = |count| {
        copied += count;
        if logged_at.elapsed() >= LOG_INTERVAL {
            logged_at = Instant::now();
            tracing::info!(copied, of = pending.notifications, "upgrading the ledger");
        }
    };
    ledger::upgrade(database, on_copied).await.context(RESUME)
}
