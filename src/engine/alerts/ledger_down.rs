//! Raises `ledger_down`, the one alert that cannot be kept in the ledger. Each gateway raises it
//! for itself, and keeps it in memory.

use std::{collections::VecDeque, pin::pin, sync::Arc, time::Duration};

use tokio::{
    sync::mpsc,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    alert::{Alert, AlertKind},
    outage::{Observation, OutageDetector},
    webhook::WebhookClient,
};
use crate::{
    config::Config,
    engine::gateway::Gateway,
    ledger::{LedgerError, POLL_INTERVAL, WriteCounts},
    model::format_duration,
    sources::RetryBackoff,
};

/// A test write that gets no answer counts as one more failure each time this passes.
const TEST_WRITE_TIMEOUT: Duration = Duration::from_secs(2);
/// A healthy, idle gateway commits one test write in this time, unless `failing_after` is short.
const MAX_CHECK_INTERVAL: Duration = Duration::from_secs(10);
const MAX_CHECK_INTERVAL_AFTER_FAILURE: Duration = Duration::from_secs(1);
const MAX_QUEUED_POSTS: usize = 100;
const MAX_CAUSE_CHARS: usize = 300;

pub async fn watch_ledger(gateway: Arc<Gateway>, stop: CancellationToken) -> anyhow::Result<()> {
    let client = WebhookClient::new(&*gateway.network)?;
    let (sender, receiver) = mpsc::unbounded_channel();
    let watcher = Watcher {
        gateway: &gateway,
        detector: OutageDetector::default(),
        last_counts: gateway.ledger.write_counts(),
        host: host_name(),
        posts: sender,
    };
    // Posts are sent concurrently, so that a slow webhook does not delay the log or the metric.
    let watching = stop.run_until_cancelled(watcher.run());
    tokio::join!(watching, post_in_order(&gateway, &client, receiver, &stop));
    Ok(())
}

struct Watcher<'a> {
    gateway: &'a Gateway,
    detector: OutageDetector,
    /// The ledger's counts of writes, as they were at the last check.
    last_counts: WriteCounts,
    host: Option<String>,
    posts: mpsc::UnboundedSender<Alert>,
}

impl Watcher<'_> {
    async fn run(mut self) {
        loop {
            let config = self.gateway.config();
            sleep(self.check_interval(&config)).await;
            // A gateway whose real writes succeed needs no test write.
            if self.gateway.ledger.write_counts().succeeded > self.last_counts.succeeded {
                self.record_check(&config, None);
            } else {
                self.test_write(&config).await;
            }
        }
    }

    fn check_interval(&self, config: &Config) -> Duration {
        let failing_after = config.alerts.failing_after;
        let usual = (failing_after / 4).clamp(POLL_INTERVAL, MAX_CHECK_INTERVAL);
        if self.detector.has_recent_failure(Instant::now(), failing_after) {
            usual.min(MAX_CHECK_INTERVAL_AFTER_FAILURE)
        } else {
            usual
        }
    }

    /// After a timeout it keeps waiting for the same write, so that test writes do not pile up
    /// behind a writer that hangs.
    async fn test_write(&mut self, config: &Config) {
        let gateway = self.gateway;
        let mut write = pin!(gateway.ledger.check_writable());
        loop {
            match timeout(TEST_WRITE_TIMEOUT, &mut write).await {
                Ok(result) => return self.record_check(config, result.err()),
                Err(_) => {
                    let error = LedgerError::Unavailable("it does not answer".into());
                    self.record_check(config, Some(error));
                }
            }
        }
    }

    /// Tells the detector what one check found, and fires or resolves the alert if need be.
    fn record_check(&mut self, config: &Config, test_error: Option<LedgerError>) {
        let counts = self.gateway.ledger.write_counts();
        let (observation, error) = if counts.succeeded > self.last_counts.succeeded {
            (Observation::RealWriteSucceeded, None)
        } else if test_error.is_some() {
            (Observation::TestWriteFailed, test_error)
        } else if counts.failed > self.last_counts.failed {
            (Observation::RealWriteFailed, counts.last_error.clone())
        } else {
            (Observation::TestWriteSucceeded, None)
        };
        self.last_counts = counts;
        self.detector.record(observation, Instant::now(), config.alerts.failing_after);

        let current = &self.gateway.ledger_down_alert;
        let alert = match current.firing() {
            None if self.detector.is_down() => {
                let alert = self.firing_alert(config, error);
                current.set(Some(alert.clone()));
                alert
            }
            Some(fired) if !self.detector.is_down() => {
                current.set(None);
                self.resolved_alert(config, &fired)
            }
            _ => return,
        };
        alert.log();
        // The receiver goes away only when the loop is stopping.
        drop(self.posts.send(alert));
    }

    fn firing_alert(&self, config: &Config, error: Option<LedgerError>) -> Alert {
        let cause = match error {
            Some(LedgerError::Unavailable(cause) | LedgerError::Rejected(cause)) => cause,
            Some(other) => other.to_string(),
            None => "the cause is in its log".into(),
        };
        let cause: String = cause.chars().take(MAX_CAUSE_CHARS).collect();
        let gateway = match &self.host {
            Some(host) => format!("the gateway on {host}"),
            None => "a gateway".into(),
        };
        let problem = format!(
            "{gateway} has been unable to write its ledger for over {}, so it cannot store or send \
             notifications ({cause})",
            format_duration(config.alerts.failing_after)
        );
        Alert::firing(config, AlertKind::LedgerDown, "", &problem, self.gateway.ledger.now())
    }

    fn resolved_alert(&self, config: &Config, fired: &Alert) -> Alert {
        let mut alert = Alert::resolved(config, AlertKind::LedgerDown, "", fired.since);
        if let Some(host) = &self.host {
            alert.text += &format!(" on {host}");
        }
        alert
    }
}

/// Retries each post until the webhook takes it. Returns once the watcher has stopped.
async fn post_in_order(
    gateway: &Gateway,
    client: &WebhookClient,
    mut receiver: mpsc::UnboundedReceiver<Alert>,
    stop: &CancellationToken,
) {
    const WHAT: &str = "posting the ledger_down alert";
    let mut queue = VecDeque::new();
    let mut retries = RetryBackoff::default();
    loop {
        while let Ok(alert) = receiver.try_recv() {
            queue.push_back(alert);
        }
        while queue.len() > MAX_QUEUED_POSTS {
            // Drop two at a time, so that "firing" and "resolved" still alternate.
            queue.drain(..2);
        }
        let Some(alert) = queue.front() else {
            let Some(alert) = receiver.recv().await else { return };
            queue.push_back(alert);
            continue;
        };
        let config = gateway.config();
        let Some(webhook) = &config.alerts.webhook else {
            queue.clear();
            continue;
        };
        match client.post(webhook, alert.to_json()).await {
            Ok(()) => {
                queue.pop_front();
                retries.reset(WHAT);
            }
            Err(error) if stop.is_cancelled() => {
                tracing::error!(%error, "the ledger_down alert was not posted before the stop");
                return;
            }
            Err(error) => retries.wait_after_failure(WHAT, &error.to_string(), stop).await,
        }
    }
}

/// The name goes into the alert, so that a reader can tell one gateway's posts from another's.
fn host_name() -> Option<String> {
    let from_kernel = std::fs::read_to_string("/proc/sys/kernel/hostname").ok();
    let name = from_kernel.or_else(|| std::env::var("HOSTNAME").ok())?;
    let name = name.trim();
    if name.is_empty() { None } else { Some(name.to_owned()) }
}
