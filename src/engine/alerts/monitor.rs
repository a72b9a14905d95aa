//! The loop that fires, resolves and posts alerts. One gateway runs it for the whole cluster.

use std::sync::Arc;

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{
    alert::Alert,
    evaluation::{Evaluation, evaluate, source_down},
    webhook::WebhookClient,
};
use crate::{
    config::Config,
    engine::gateway::Gateway,
    ledger::{FiringAlert, Ledger, LedgerError},
    sources::SourceStatus,
};

pub async fn run(gateway: Arc<Gateway>, stop: CancellationToken) -> anyhow::Result<()> {
    let client = WebhookClient::new(&*gateway.network)?;
    gateway.ledger.run_as_leader("alerts", &stop, || monitor(&gateway, &client, &stop)).await;
    Ok(())
}

async fn monitor(gateway: &Gateway, client: &WebhookClient, stop: &CancellationToken) {
    // A stop never cuts a pass short, so a clean stop cannot make a post go out twice.
    while !stop.is_cancelled() {
        let config = gateway.config();
        if let Err(error) = fire_and_resolve(gateway, &config).await {
            tracing::error!(%error, "alerts cannot be checked");
        }
        if let Err(error) = send_queued_posts(&gateway.ledger, &config, client).await {
            tracing::error!(%error, "an alert could not be posted, and will be posted again");
        }
        stop.run_until_cancelled(sleep(config.alerts.interval)).await;
    }
}

/// Compares the alerts that should be firing with those that are, and records each difference. The
/// same commit queues the post to the webhook.
async fn fire_and_resolve(gateway: &Gateway, config: &Config) -> Result<(), LedgerError> {
    let ledger = &gateway.ledger;
    let Evaluation { alerts: mut should_fire, firing, unchecked } =
        evaluate(config, ledger, None).await?;
    for error in &unchecked {
        tracing::error!(%error, "an alert cannot be checked, and stays as it is");
    }
    should_fire.extend(source_alerts(gateway, config, &firing));

    for alert in &should_fire {
        if firing.iter().any(|stored| is_same(alert, stored)) {
            continue;
        }
        let name = <&str>::from(alert.kind);
        let stored = FiringAlert { alert: name.into(), about: alert.subject(), since: alert.since };
        if ledger.fire_alert(&stored, post_body(config, alert).as_deref()).await? {
            alert.log();
        }
    }
    for stored in &firing {
        if should_fire.iter().any(|alert| is_same(alert, stored)) {
            continue;
        }
        // An alert that only a newer version knows is left to that version.
        let Ok(kind) = stored.alert.parse() else { continue };
        if unchecked.iter().any(|unchecked| unchecked.covers(kind, &stored.about)) {
            continue;
        }
        let alert = Alert::resolved(config, kind, &stored.about, stored.since);
        if ledger.resolve_alert(stored, post_body(config, &alert).as_deref()).await? {
            alert.log();
        }
    }
    Ok(())
}

/// The `source_down` alerts that should be firing. A source's health is known only to the process
/// that runs it, so `evaluate` cannot find these in the ledger.
fn source_alerts(gateway: &Gateway, config: &Config, firing: &[FiringAlert]) -> Vec<Alert> {
    let mut alerts = Vec::new();
    for name in config.sources.iter().map(|source| &source.name) {
        let health = gateway.source_health(name).get();
        let now = gateway.ledger.now();
        let alert = source_down(config, name.as_str(), now);
        let has_lasted =
            health.since.is_some_and(|since| since + config.alerts.failing_after <= now);
        // A restart makes the trouble look new, and that must not resolve the alert.
        let is_firing = firing.iter().any(|stored| is_same(&alert, stored));
        if health.status != SourceStatus::Up && (has_lasted || is_firing) {
            alerts.push(alert);
        }
    }
    alerts
}

fn is_same(alert: &Alert, stored: &FiringAlert) -> bool {
    stored.alert.parse() == Ok(alert.kind) && stored.about == alert.subject()
}

/// Returns `None` if there is no webhook to post to.
fn post_body(config: &Config, alert: &Alert) -> Option<String> {
    if config.alerts.webhook.is_some() { Some(alert.to_json()) } else { None }
}

/// Sends the oldest post first, so that "resolved" never arrives before "firing".
async fn send_queued_posts(
    ledger: &Ledger,
    config: &Config,
    client: &WebhookClient,
) -> anyhow::Result<()> {
    let Some(webhook) = &config.alerts.webhook else { return Ok(()) };
    while let Some(post) = ledger.oldest_alert_post().await? {
        client.post(webhook, post.body.clone()).await?;
        ledger.delete_alert_post(&post).await?;
    }
    Ok(())
}
