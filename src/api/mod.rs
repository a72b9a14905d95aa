//! The HTTP face.

mod access;
pub mod body;
mod callbacks;
mod catalogue;
mod files;
mod listener;
mod parameters;
mod problem;
mod routes;
mod submit;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    middleware,
    response::{IntoResponse, Response},
    routing::get,
};
use serde_json::json;
use tokio::{net::TcpListener, time::timeout};
use tokio_util::sync::CancellationToken;

use self::access::Caller;
pub use self::problem::Problem;
use crate::{engine::Gateway, model::Tenant};

type Shared = State<Arc<Gateway>>;

const PROBE_PATIENCE: Duration = Duration::from_secs(2);

pub struct Listeners {
    pub api: TcpListener,
    pub metrics: Option<TcpListener>,
    pub callbacks: Option<TcpListener>,
}

/// Runs the gateway, and its API beside `pages`, which keep their own door. The API outlives the
/// engine, so that `/readyz` can say "draining" until the last call is recorded.
pub async fn serve(
    gateway: Arc<Gateway>,
    listeners: Listeners,
    pages: Router<Arc<Gateway>>,
) -> anyhow::Result<()> {
    let closing = CancellationToken::new();
    let listen = async |listener: Option<TcpListener>, router: Router<Arc<Gateway>>| {
        if let Some(listener) = listener {
            listener::serve(listener, router.with_state(gateway.clone()), &closing).await;
        }
    };
    let engine = async {
        let _close_api = closing.drop_guard_ref();
        gateway.clone().run().await
    };
    let metrics_only =
        Router::new().route("/metrics", get(async |gateway| metrics(gateway, None).await));
    let only_callbacks = async || {
        Problem::new(StatusCode::NOT_FOUND, "this listener takes only POST /v1/callbacks/VENDOR")
    };
    let callbacks_only = callbacks::router().route("/healthz", get(alive)).fallback(only_callbacks);
    let api = listen(Some(listeners.api), router(&gateway).merge(pages));
    let (metrics, callbacks) =
        (listen(listeners.metrics, metrics_only), listen(listeners.callbacks, callbacks_only));
    tokio::join!(engine, api, metrics, callbacks).0
}

fn router(gateway: &Arc<Gateway>) -> Router<Arc<Gateway>> {
    let router = routes::router(&gateway.config)
        .fallback(async || {
            Problem::new(
                StatusCode::NOT_FOUND,
                "there is no such route; notifications go to POST /v1/notifications",
            )
        })
        .method_not_allowed_fallback(async || {
            Problem::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "this route takes another method; see the Allow header",
            )
        })
        .layer(middleware::from_fn_with_state(gateway.clone(), access::refuse_web_pages));
    // After the layer, so that it does not apply.
    if gateway.config.callbacks_listen.is_none() {
        router.merge(callbacks::router())
    } else {
        router
    }
}

async fn alive() -> impl IntoResponse {
    Json(json!({ "status": "alive" }))
}

/// A source that is down does not fail it: the API can still take notifications.
async fn ready(State(gateway): Shared) -> Response {
    let not_ready = |why| Problem::new(StatusCode::SERVICE_UNAVAILABLE, why);
    let problem = match gateway.draining.is_cancelled() {
        true => Some(not_ready("the gateway is draining")),
        false => match timeout(PROBE_PATIENCE, gateway.ledger.probe()).await {
            Ok(probe) => probe.err().map(Problem::from),
            Err(_) => Some(not_ready("the ledger is not taking writes")),
        },
    };
    let sources = gateway.sources.iter().map(|(name, health)| (name, health.get()));
    let sources = json!(sources.collect::<BTreeMap<_, _>>());
    match problem {
        Some(problem) => problem.with_sources(sources).into_response(),
        None => Json(json!({ "status": "ready", "sources": sources })).into_response(),
    }
}

/// Where there are several tenants, a key shows only its own.
async fn own_metrics(gateway: Shared, Caller(ops): Caller) -> impl IntoResponse {
    let tenant = ops.tenant.filter(|_| gateway.config.tenants.len() > 1);
    metrics(gateway, tenant).await
}

/// It answers even while the ledger is down, since it is how Prometheus learns of that.
async fn metrics(State(gateway): Shared, tenant: Option<Tenant>) -> impl IntoResponse {
    let format = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    ([(CONTENT_TYPE, format)], gateway.render_metrics(tenant.as_ref()).await)
}
