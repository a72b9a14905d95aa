//! Fires each alert once and resolves it once. The ledger remembers which, across restarts.

mod survey;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, bail};
use reqwest::header::CONTENT_TYPE;

pub use self::survey::{Alert, Kind, survey, vendors};
use super::Gateway;
use crate::{
    ledger::{Firing, LedgerError},
    vendor::{client, describe},
};

const POST_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn run(gateway: Arc<Gateway>) -> anyhow::Result<()> {
    let client = client().timeout(POST_TIMEOUT).build().context("HTTPS cannot be set up")?;
    // A round is never cut short, so a clean stop cannot make a post go out twice.
    while !gateway.draining.is_cancelled() {
        if let Err(error) = compare(&gateway).await {
            tracing::error!(%error, "alerts cannot be checked");
        }
        if let Err(error) = post_what_is_owed(&gateway, &client).await {
            tracing::error!(%error, "an alert could not be posted, and will be posted again");
        }
        let interval = tokio::time::sleep(gateway.config.alerts.interval);
        gateway.draining.run_until_cancelled(interval).await;
    }
    Ok(())
}

/// Holds what should be firing against what is.
async fn compare(Gateway { config, ledger, .. }: &Gateway) -> Result<(), LedgerError> {
    let (wanted, firing) = (survey(config, ledger, None).await?, ledger.firing().await?);
    let same = |alert: &Alert, firing: &Firing| {
        firing.alert.parse() == Ok(alert.alert) && firing.vendor == alert.vendor
    };
    let post = |alert: &Alert| {
        config.alerts.webhook.as_ref().map(|_| serde_json::json!(alert).to_string())
    };
    for alert in wanted.iter().filter(|alert| !firing.iter().any(|firing| same(alert, firing))) {
        let Alert { vendor, count, runbook, text, .. } = alert;
        let name = <&str>::from(alert.alert);
        let firing = Firing { alert: name.into(), vendor: vendor.clone(), since: alert.since };
        if ledger.fire(&firing, post(alert).as_deref()).await? {
            tracing::warn!(alert = name, status = "firing", %vendor, count, runbook, "{text}");
        }
    }
    for ended in firing.iter().filter(|firing| !wanted.iter().any(|alert| same(alert, firing))) {
        let Ok(kind) = ended.alert.parse() else { continue };
        let alert = Alert::resolved(config, kind, ended.vendor.clone(), ended.since);
        if ledger.resolve(ended, post(&alert).as_deref()).await? {
            tracing::info!(alert = ended.alert, status = "resolved", vendor = %ended.vendor, "{}", alert.text);
        }
    }
    Ok(())
}

/// In order, so that no one hears "resolved" before "firing".
async fn post_what_is_owed(gateway: &Gateway, client: &reqwest::Client) -> anyhow::Result<()> {
    let Some(webhook) = &gateway.config.alerts.webhook else { return Ok(()) };
    while let Some(post) = gateway.ledger.oldest_owed_post().await? {
        let request = client.post(webhook.clone()).header(CONTENT_TYPE, "application/json");
        match request.body(post.body.clone()).send().await.map(|reply| reply.status()) {
            Ok(status) if status.is_success() => gateway.ledger.forget_post(&post).await?,
            Ok(status) => bail!("the webhook answered {status}"),
            Err(error) => bail!("the webhook did not answer: {}", describe(error)),
        }
    }
    Ok(())
}
