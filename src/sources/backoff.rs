//! Waits between the tries of something that keeps failing, and logs each cause once.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tokio_util::sync::CancellationToken;

const MIN_DELAY: Duration = Duration::from_millis(100);
/// Jitter can make a wait up to twice this long.
const MAX_DELAY: Duration = Duration::from_millis(2500);

/// In each method, `task` is how the log names the task that failed, such as "the relay".
#[derive(Default)]
pub struct RetryBackoff {
    delays: Option<ExponentialBackoff>,
    last_cause: Option<String>,
}

impl RetryBackoff {
    /// Logs the cause unless it is the same as last time, and waits longer each time.
    pub async fn wait_after_failure(&mut self, task: &str, cause: &str, stop: &CancellationToken) {
        if self.last_cause.as_deref() != Some(cause) {
            tracing::warn!(error = cause, "{task} is interrupted, and will try again");
            self.last_cause = Some(cause.to_owned());
        }
        let delays = self.delays.get_or_insert_with(|| {
            let delays = ExponentialBuilder::new().with_min_delay(MIN_DELAY);
            delays.with_max_delay(MAX_DELAY).without_max_times().with_jitter().build()
        });
        stop.run_until_cancelled(tokio::time::sleep(delays.next().unwrap_or(MAX_DELAY))).await;
    }

    /// Makes the next wait short again. Call it once some work has succeeded.
    pub fn reset(&mut self, task: &str) {
        self.delays = None;
        self.log_resumed(task);
    }

    /// Logs that the failure is over, and leaves the length of the next wait as it is.
    pub fn log_resumed(&mut self, task: &str) {
        if self.last_cause.take().is_some() {
            tracing::info!("{task} has resumed");
        }
    }
}
