//! Accepts connections until the source is told to stop, and then lets the sessions end.

use std::time::Duration;

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::{
    net::TcpListener,
    time::{sleep, timeout},
};

use super::{config::SmtpConfig, session};
use crate::sources::{backoff::RetryBackoff, context::SourceContext, health::SourceStatus};

const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);
/// How long mail that is under way may take once the listener has closed. It is longer than a write
/// can wait for the ledger.
const CLOSING_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn run(config: &SmtpConfig, context: &dyn SourceContext) {
    let Some(listener) = bind(config, context).await else { return };
    let mut sessions = FuturesUnordered::new();
    loop {
        let accepted = tokio::select! {
            biased;
            () = context.stop().cancelled() => break,
            Some(()) = sessions.next() => continue,
            accepted = listener.accept() => accepted,
        };
        // A session keeps the settings that were in use when it began.
        let latest = SmtpConfig::latest(context);
        let max_connections = latest.as_deref().unwrap_or(config).max_connections;
        match accepted {
            Ok((stream, client)) if sessions.len() < max_connections => {
                sessions.push(async move {
                    let config = latest.as_deref().unwrap_or(config);
                    session::serve(stream, client.ip(), config, context).await;
                });
            }
            // A new socket's buffer is empty, so this write cannot block.
            Ok((stream, _)) => drop(
                socket2::SockRef::from(&stream)
                    .send(b"421 4.3.2 There are too many connections; try again later\r\n"),
            ),
            Err(_) => sleep(ACCEPT_RETRY_DELAY).await,
        }
    }
    drop(listener);
    drop(timeout(CLOSING_TIMEOUT, sessions.count()).await);
}

/// Tries until the address is free. `None` if the source is told to stop first.
async fn bind(config: &SmtpConfig, context: &dyn SourceContext) -> Option<TcpListener> {
    let log_name = format!("the source `{}`", context.name());
    let mut backoff = RetryBackoff::default();
    while !context.stop().is_cancelled() {
        match TcpListener::bind(config.listen).await {
            Ok(listener) => {
                let address = listener.local_addr().unwrap_or(config.listen);
                tracing::info!(%address, "{log_name} takes mail");
                context.report_health(SourceStatus::Up, None);
                return Some(listener);
            }
            Err(error) => {
                let cause = format!(
                    "cannot listen on {}: {error}; stop what is using it, or change `listen`",
                    config.listen
                );
                context.report_health(SourceStatus::Down, Some(cause.clone()));
                backoff.wait_after_failure(&log_name, &cause, context.stop()).await;
            }
        }
    }
    None
}
