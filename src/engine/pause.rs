//! Waiting out a passing failure.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tokio_util::sync::CancellationToken;

/// With jitter, a pause is up to twice this.
const LONGEST: Duration = Duration::from_millis(2500);

#[derive(Default)]
pub struct Pause {
    delays: Option<ExponentialBackoff>,
    cause: Option<String>,
}

impl Pause {
    /// Logs the cause unless it is the same as last time, and waits longer each time.
    pub async fn after(&mut self, what: &str, cause: &str, stop: &CancellationToken) {
        if self.cause.replace(cause.to_owned()).as_deref() != Some(cause) {
            tracing::warn!(error = cause, "{what} is interrupted, and will try again");
        }
        let delays = self.delays.get_or_insert_with(|| {
            let delays = ExponentialBuilder::new().with_min_delay(Duration::from_millis(100));
            delays.with_max_delay(LONGEST).without_max_times().with_jitter().build()
        });
        stop.run_until_cancelled(tokio::time::sleep(delays.next().unwrap_or(LONGEST))).await;
    }

    /// Some work has succeeded, so the next pause is short again.
    pub fn end(&mut self, what: &str) {
        self.delays = None;
        self.resume(what);
    }

    /// A connection alone is no success: what broke the last one may be waiting on it.
    pub fn resume(&mut self, what: &str) {
        if self.cause.take().is_some() {
            tracing::info!("{what} has resumed");
        }
    }
}
