//! Fires each alert once and resolves it once. The ledger remembers which, across restarts, and
//! one gateway does this for all.

mod alert;
mod survey;

use std::{sync::Arc, time::Duration};

pub use self::{
    alert::{Alert, Kind, Scope},
    survey::{source_down, survey, vendors},
};
use super::{Gateway, sources};
use crate::{
    ledger::{Firing, LedgerError},
    vendor::Transport,
};

const POST_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn run(gateway: Arc<Gateway>) -> anyhow::Result<()> {
    let transport = Transport::direct(POST_TIMEOUT)?;
    gateway.ledger.on_duty("alerts", &gateway.draining, || watch(&gateway, &transport)).await;
    Ok(())
}

async fn watch(gateway: &Gateway, transport: &Transport) {
    // A round is never cut short, so a clean stop cannot make a post go out twice.
    while !gateway.draining.is_cancelled() {
        if let Err(error) = compare(gateway).await {
            tracing::error!(%error, "alerts cannot be checked");
        }
        if let Err(error) = post_what_is_owed(gateway, transport).await {
            tracing::error!(%error, "an alert could not be posted, and will be posted again");
        }
        let interval = tokio::time::sleep(gateway.config.alerts.interval);
        gateway.draining.run_until_cancelled(interval).await;
    }
}

/// Holds what should be firing against what is.
async fn compare(Gateway { config, ledger, sources, .. }: &Gateway) -> Result<(), LedgerError> {
    let (mut wanted, firing) = (survey(config, ledger, None).await?, ledger.firing().await?);
    let same = |alert: &Alert, firing: &Firing| {
        firing.alert.parse() == Ok(alert.alert) && firing.about == alert.about()
    };
    for (name, health) in sources {
        let (health, now) = (health.get(), ledger.now());
        let alert = source_down(config, name.as_str(), now);
        // A restart makes the trouble look new, and must not resolve the alert.
        let is_old = health.since.is_some_and(|since| since + config.alerts.failing_after <= now)
            || firing.iter().any(|it| same(&alert, it));
        wanted.extend((health.status != sources::Status::Up && is_old).then_some(alert));
    }
    let post = |alert: &Alert| {
        config.alerts.webhook.as_ref().map(|_| serde_json::json!(alert).to_string())
    };
    for alert in wanted.iter().filter(|alert| !firing.iter().any(|firing| same(alert, firing))) {
        let Alert { vendor, source, count, runbook, text, .. } = alert;
        let name = <&str>::from(alert.alert);
        let firing = Firing { alert: name.into(), about: alert.about().into(), since: alert.since };
        if ledger.fire(&firing, post(alert).as_deref()).await? {
            tracing::warn!(
                alert = name,
                status = "firing",
                vendor,
                source,
                count,
                runbook,
                "{text}"
            );
        }
    }
    for ended in firing.iter().filter(|firing| !wanted.iter().any(|alert| same(alert, firing))) {
        let Ok(kind) = ended.alert.parse() else { continue };
        let alert = Alert::resolved(config, kind, &ended.about, ended.since);
        if ledger.resolve(ended, post(&alert).as_deref()).await? {
            let Alert { vendor, source, text, .. } = alert;
            tracing::info!(alert = ended.alert, status = "resolved", vendor, source, "{text}");
        }
    }
    Ok(())
}

/// In order, so that no one hears "resolved" before "firing".
async fn post_what_is_owed(gateway: &Gateway, transport: &Transport) -> anyhow::Result<()> {
    let Some(webhook) = &gateway.config.alerts.webhook else { return Ok(()) };
    while let Some(post) = gateway.ledger.oldest_owed_post().await? {
        let answer = transport.post(webhook, Vec::new(), post.body.clone().into(), POST_TIMEOUT);
        answer.await.success().map_err(anyhow::Error::msg)?;
        gateway.ledger.forget_post(&post).await?;
    }
    Ok(())
}
