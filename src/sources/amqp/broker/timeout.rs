//! Bounds the wait for each request to the broker.

use std::time::Duration;

use anyhow::anyhow;

pub const TIMEOUT: Duration = Duration::from_secs(15);

pub async fn with_timeout<T>(request: impl Future<Output = lapin::Result<T>>) -> anyhow::Result<T> {
    match tokio::time::timeout(TIMEOUT, request).await {
        Ok(Ok(answer)) => Ok(answer),
        // The text of a lapin error already includes its causes, so their chain is dropped.
        Ok(Err(error)) => Err(anyhow!("{error}")),
        Err(_) => Err(anyhow!("no answer in {TIMEOUT:?}")),
    }
}
