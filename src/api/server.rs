//! Runs the engine and the HTTP listeners together, and gives each listener its routes.

use std::sync::Arc;

use axum::{Router, http::StatusCode, middleware, routing::get};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::{access, callbacks, listener, monitoring, problem::Problem, routes, unsubscribe};
use crate::engine::Gateway;

/// Metrics and callbacks are served on `api`, unless they have a listener of their own.
pub struct Listeners {
    pub api: TcpListener,
    pub metrics: Option<TcpListener>,
    pub callbacks: Option<TcpListener>,
}

/// Runs the gateway and its API until the gateway has drained. `pages` are served beside the API,
/// and do their own authentication. The API outlives the engine, so that `/readyz` can say
/// "draining" until the last call is recorded.
pub async fn serve(
    gateway: Arc<Gateway>,
    listeners: Listeners,
    pages: Router<Arc<Gateway>>,
) -> anyhow::Result<()> {
    let closing = CancellationToken::new();
    let listen = async |listener: Option<TcpListener>, router: Router<Arc<Gateway>>| {
        if let Some(listener) = listener {
            let tls = || gateway.config().tls.clone();
            listener::serve(listener, router.with_state(gateway.clone()), tls, &closing).await;
        }
    };
    let engine = async {
        let _close_listeners = closing.drop_guard_ref();
        gateway.clone().run().await
    };
    let (result, ..) = tokio::join!(
        engine,
        listen(Some(listeners.api), api_router(&gateway).merge(pages)),
        listen(listeners.metrics, metrics_router()),
        listen(listeners.callbacks, callbacks_router()),
    );
    result
}

/// The routes depend on the config only through the listen addresses, which are fixed at the start.
fn api_router(gateway: &Arc<Gateway>) -> Router<Arc<Gateway>> {
    let config = gateway.config();
    let router = routes::router(&config)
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
    // These are added after the layer, so that its Host and Origin checks do not apply to them.
    if config.callbacks_listen.is_none() {
        router.merge(callbacks::router()).merge(unsubscribe::router())
    } else {
        router
    }
}

fn metrics_router() -> Router<Arc<Gateway>> {
    Router::new().route("/metrics", get(monitoring::all_metrics))
}

fn callbacks_router() -> Router<Arc<Gateway>> {
    callbacks::router()
        .merge(unsubscribe::router())
        .route("/healthz", get(monitoring::alive))
        .fallback(async || {
            Problem::new(
                StatusCode::NOT_FOUND,
                "this listener takes only POST /v1/callbacks/VENDOR and unsubscribe links",
            )
        })
}
