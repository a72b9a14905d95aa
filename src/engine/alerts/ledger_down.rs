//! The one alert that cannot be kept in the ledger. Each gateway raises it for itself, from memory.

use std::{
    collections::VecDeque,
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::{
    sync::mpsc,
    time::{Instant, sleep, timeout},
};

use super::{
    Alert, Kind, POST_TIMEOUT,
    outage::{Observation, OutageDetector},
    post,
};
use crate::{
    engine::{Gateway, Pause},
    ledger::{LedgerError, POLL, WriteCounts},
    model::spell_duration,
    providers::Transport,
};

/// A probe counts as one failure for each such time that it goes unanswered.
const PROBE_PATIENCE: Duration = Duration::from_secs(2);
/// A healthy, idle gateway commits one probe in this time, unless `failing_after` is short.
const LONGEST_INTERVAL: Duration = Duration::from_secs(10);
const INTERVAL_IN_TROUBLE: Duration = Duration::from_secs(1);
const MOST_OWED_POSTS: usize = 100;
const MOST_CAUSE_CHARS: usize = 300;

/// This gateway's `ledger_down` alert, while it fires.
#[derive(Default)]
pub struct LedgerAlert(Mutex<Option<Alert>>);

impl LedgerAlert {
    pub fn firing(&self) -> Option<Alert> {
        self.lock().clone()
    }

    fn lock(&self) -> MutexGuard<'_, Option<Alert>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub async fn watch_ledger(gateway: Arc<Gateway>) -> anyhow::Result<()> {
    let transport = Transport::direct(&*gateway.network, POST_TIMEOUT)?;
    let (posts, owed) = mpsc::unbounded_channel();
    let watcher = Watcher {
        gateway: &gateway,
        detector: OutageDetector::new(gateway.config.alerts.failing_after),
        counts: gateway.ledger.write_counts(),
        host: host_name(),
        posts,
    };
    // Side by side, so that a slow webhook does not delay the log or the metric.
    let watching = gateway.draining.run_until_cancelled(watcher.run());
    tokio::join!(watching, post_in_order(&gateway, &transport, owed));
    Ok(())
}

struct Watcher<'a> {
    gateway: &'a Gateway,
    detector: OutageDetector,
    /// As they were at the last check.
    counts: WriteCounts,
    host: Option<String>,
    posts: mpsc::UnboundedSender<Alert>,
}

impl Watcher<'_> {
    async fn run(mut self) {
        let usual = (self.gateway.config.alerts.failing_after / 4).clamp(POLL, LONGEST_INTERVAL);
        loop {
            if self.detector.is_suspicious(Instant::now()) {
                sleep(usual.min(INTERVAL_IN_TROUBLE)).await;
            } else {
                sleep(usual).await;
            }
            // A gateway whose real writes succeed needs no probe.
            if self.gateway.ledger.write_counts().succeeded > self.counts.succeeded {
                self.record(None);
            } else {
                self.probe().await;
            }
        }
    }

    /// Keeps waiting for the same probe, so that probes do not pile up behind a writer that hangs.
    async fn probe(&mut self) {
        let gateway = self.gateway;
        let mut probe = pin!(gateway.ledger.probe());
        loop {
            match timeout(PROBE_PATIENCE, &mut probe).await {
                Ok(result) => return self.record(result.err()),
                Err(_) => self.record(Some(LedgerError::Unavailable("it does not answer".into()))),
            }
        }
    }

    fn record(&mut self, probe_error: Option<LedgerError>) {
        let counts = self.gateway.ledger.write_counts();
        let (observation, error) = if counts.succeeded > self.counts.succeeded {
            (Observation::RealWriteSucceeded, None)
        } else if probe_error.is_some() {
            (Observation::ProbeFailed, probe_error)
        } else if counts.failed > self.counts.failed {
            (Observation::RealWriteFailed, counts.last_error.clone())
        } else {
            (Observation::ProbeSucceeded, None)
        };
        self.counts = counts;
        self.detector.record(observation, Instant::now());

        let Gateway { config, ledger_alert, .. } = self.gateway;
        let mut firing = ledger_alert.lock();
        let change = match (&*firing, self.detector.is_down()) {
            (None, true) => self.alert(error),
            (Some(fired), false) => {
                let mut alert = Alert::resolved(config, Kind::LedgerDown, "", fired.since);
                if let Some(host) = &self.host {
                    alert.text += &format!(" on {host}");
                }
                alert
            }
            _ => return,
        };
        *firing = self.detector.is_down().then(|| change.clone());
        drop(firing);
        change.log();
        // With no webhook, nothing is listening.
        drop(self.posts.send(change));
    }

    fn alert(&self, error: Option<LedgerError>) -> Alert {
        let Gateway { config, ledger, .. } = self.gateway;
        let cause = match error {
            Some(LedgerError::Unavailable(cause) | LedgerError::Rejected(cause)) => cause,
            Some(other) => other.to_string(),
            None => "the cause is in its log".into(),
        };
        let cause: String = cause.chars().take(MOST_CAUSE_CHARS).collect();
        let gateway = match &self.host {
            Some(host) => format!("the gateway on {host}"),
            None => "a gateway".into(),
        };
        let trouble = format!(
            "{gateway} has been unable to write its ledger for over {}, so it accepts and sends nothing ({cause})",
            spell_duration(config.alerts.failing_after)
        );
        Alert::firing(config, Kind::LedgerDown, "", &trouble, ledger.now())
    }
}

/// Repeats each post until it is taken, and returns once the watcher has stopped.
async fn post_in_order(
    gateway: &Gateway,
    transport: &Transport,
    mut changes: mpsc::UnboundedReceiver<Alert>,
) {
    const WHAT: &str = "posting the ledger_down alert";
    let Some(webhook) = &gateway.config.alerts.webhook else { return };
    let (mut owed, mut pause) = (VecDeque::new(), Pause::default());
    loop {
        while let Ok(alert) = changes.try_recv() {
            owed.push_back(alert);
        }
        while owed.len() > MOST_OWED_POSTS {
            // Two at a time, so that "firing" and "resolved" still alternate.
            owed.drain(..2);
        }
        let Some(alert) = owed.front() else {
            let Some(alert) = changes.recv().await else { return };
            owed.push_back(alert);
            continue;
        };
        match post(transport, webhook, alert.to_json()).await {
            Ok(()) => {
                owed.pop_front();
                pause.end(WHAT);
            }
            Err(error) if gateway.draining.is_cancelled() => {
                tracing::error!(%error, "the ledger_down alert was not posted before the stop");
                return;
            }
            Err(error) => pause.after(WHAT, &error.to_string(), &gateway.draining).await,
        }
    }
}

/// Tells one gateway's posts from another's.
fn host_name() -> Option<String> {
    let from_kernel = std::fs::read_to_string("/proc/sys/kernel/hostname").ok();
    let name = from_kernel.or_else(|| std::env::var("HOSTNAME").ok())?;
    Some(name.trim().to_owned()).filter(|name| !name.is_empty())
}
