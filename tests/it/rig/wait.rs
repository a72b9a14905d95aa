//! Waiting for a condition, which tests do instead of sleeping.

use std::time::{Duration, Instant};

/// Polls `check` until it returns a value. The time limit only turns a hang into a failure, and
/// `what` completes that failure's message.
pub async fn wait_for_some<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let give_up = Instant::now() + Duration::from_secs(240);
    loop {
        if let Some(found) = check().await {
            return found;
        }
        assert!(Instant::now() < give_up, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

/// Polls `condition` until it is true, with the same time limit as [`wait_for_some`].
pub async fn wait_until(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    wait_for_some(what, async || if condition().await { Some(()) } else { None }).await;
}
