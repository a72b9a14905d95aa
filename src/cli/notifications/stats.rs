//! `didsend stats`, which counts notifications by state, and can watch a campaign.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::wait::{progress_bar, show_progress};
use crate::{
    cli::{context::Context, output::format_counts},
    model::State,
    ops::monitoring::health::Stats,
};

const MIN_POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    stats: Stats,
    /// Show a progress bar until no notification is PENDING or SENDING
    #[arg(long)]
    watch: bool,
}

pub async fn run(Args { stats, watch }: Args, context: &Context) -> anyhow::Result<()> {
    let client = context.client().await?;
    let bar = progress_bar()?;
    loop {
        let began = Instant::now();
        let counts = client.run(stats.clone()).await?;
        let mut present = counts.states.clone();
        present.retain(|_, count| *count > 0);
        if !watch || !present.keys().any(|state| matches!(state, State::Pending | State::Sending)) {
            bar.finish_and_clear();
            let text = || {
                if present.is_empty() {
                    "No notification matches.".into()
                } else {
                    format_counts(&present)
                }
            };
            return Ok(context.output.print(&counts, text)?);
        }
        show_progress(&bar, &present);
        // Counting a label reads each of its notifications, which must not slow their sending.
        sleep(MIN_POLL_INTERVAL.max(began.elapsed() * 9)).await;
    }
}
