//! `/healthz`, `/readyz` and `/metrics`.

use std::{collections::BTreeMap, time::Duration};

use axum::{
    Json,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use serde_json::json;
use tokio::time::timeout;

use super::{access::Caller, problem::Problem, state::GatewayState};
use crate::engine::{Gateway, render_metrics};

const TEST_WRITE_TIMEOUT: Duration = Duration::from_secs(2);
const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub async fn alive() -> impl IntoResponse {
    Json(json!({ "status": "alive" }))
}

/// A source that is down is reported but does not fail readiness, because the API can still take
/// notifications.
pub async fn ready(State(gateway): GatewayState) -> Response {
    let readiness = check_readiness(&gateway).await;
    let config = gateway.config();
    let names = config.sources.iter().map(|source| &source.name);
    let sources: BTreeMap<_, _> =
        names.map(|name| (name, gateway.source_health(name).get())).collect();
    match readiness {
        Ok(()) => Json(json!({ "status": "ready", "sources": sources })).into_response(),
        Err(problem) => problem.with_sources(json!(sources)).into_response(),
    }
}

async fn check_readiness(gateway: &Gateway) -> Result<(), Problem> {
    let not_ready = |why| Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, why));
    if gateway.draining.is_cancelled() {
        return not_ready("the gateway is draining");
    }
    match timeout(TEST_WRITE_TIMEOUT, gateway.ledger.check_intake_writable()).await {
        Ok(result) => Ok(result?),
        Err(_) => not_ready("the ledger is not taking writes"),
    }
}

/// `/metrics` on its own listener, which needs no key. It answers even while the ledger is down,
/// since that is how Prometheus learns of the outage.
pub async fn all_metrics(State(gateway): GatewayState) -> impl IntoResponse {
    let config = gateway.config();
    ([(CONTENT_TYPE, OPENMETRICS)], render_metrics(&gateway, &config, None).await)
}

/// `/metrics` on the API's listener. If there are several tenants, a tenant's API key shows only
/// that tenant's figures.
pub async fn caller_metrics(
    State(gateway): GatewayState,
    Caller(ops): Caller,
) -> impl IntoResponse {
    let tenant = if ops.config.tenants.len() > 1 { ops.tenant.as_ref() } else { None };
    ([(CONTENT_TYPE, OPENMETRICS)], render_metrics(&gateway, &ops.config, tenant).await)
}
