//! Fires each alert once and resolves it once. The ledger remembers which, across restarts, and
//! one gateway does this for all. Only `ledger_down` works without the ledger.

mod alert;
mod ledger_down;
mod outage;
mod survey;

use std::{sync::Arc, time::Duration};

pub use self::{
    alert::{Alert, Kind, Scope},
    ledger_down::{LedgerAlert, watch_ledger},
    survey::{Survey, source_down, survey, vendors},
};
use super::{Gateway, sources};
use crate::{
    ledger::{Firing, LedgerError},
    providers::Transport,
};

const POST_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn run(gateway: Arc<Gateway>) -> anyhow::Result<()> {
    let transport = Transport::direct(&*gateway.network, POST_TIMEOUT)?;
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
    let Survey { alerts: mut wanted, firing, unchecked } = survey(config, ledger, None).await?;
    for error in &unchecked {
        tracing::error!(%error, "an alert cannot be checked, and stays as it is");
    }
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
    let body = |alert: &Alert| config.alerts.webhook.as_ref().map(|_| alert.to_json());
    for alert in wanted.iter().filter(|alert| !firing.iter().any(|firing| same(alert, firing))) {
        let name = <&str>::from(alert.alert);
        let firing = Firing { alert: name.into(), about: alert.about(), since: alert.since };
        if ledger.fire(&firing, body(alert).as_deref()).await? {
            alert.log();
        }
    }
    for ended in firing.iter().filter(|firing| !wanted.iter().any(|alert| same(alert, firing))) {
        let Ok(kind) = ended.alert.parse() else { continue };
        if unchecked.iter().any(|it| it.covers(kind, &ended.about)) {
            continue;
        }
        let alert = Alert::resolved(config, kind, &ended.about, ended.since);
        if ledger.resolve(ended, body(&alert).as_deref()).await? {
            alert.log();
        }
    }
    Ok(())
}

/// In order, so that no one hears "resolved" before "firing".
async fn post_what_is_owed(gateway: &Gateway, transport: &Transport) -> anyhow::Result<()> {
    let Some(webhook) = &gateway.config.alerts.webhook else { return Ok(()) };
    while let Some(owed) = gateway.ledger.oldest_owed_post().await? {
        post(transport, webhook, owed.body.clone()).await?;
        gateway.ledger.forget_post(&owed).await?;
    }
    Ok(())
}

async fn post(transport: &Transport, webhook: &url::Url, body: String) -> anyhow::Result<()> {
    let answer = transport.post(webhook, Vec::new(), body.into(), POST_TIMEOUT).await;
    answer.success().map_err(anyhow::Error::msg)
}
