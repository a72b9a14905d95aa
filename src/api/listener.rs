//! Serves HTTP on one listener, so that no client can hold it, or the descriptors that sending needs.

use std::{
    pin::pin,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use axum::Router;
use hyper::{
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
    task::JoinSet,
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_io_timeout::TimeoutWriter;
use tokio_util::sync::CancellationToken;

use super::body::SILENCE_LIMIT;

const MOST_CONNECTIONS: u64 = 1024;
/// For a request's whole head, and so for an idle connection. Load balancers commonly keep one for
/// 60 s, and must be the first to close it.
const HEAD_PATIENCE: Duration = Duration::from_secs(75);
const HEAD_BYTES: usize = 64 << 10;
/// A connection that has just been made has a request on its way.
const SHORTEST_LIFE: Duration = Duration::from_secs(1);
/// Longer than a write can wait for the ledger, so only a stalled client is cut off.
const CLOSING_PATIENCE: Duration = Duration::from_secs(7);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// Returns once `closing` is cancelled and the requests under way have been answered.
pub async fn serve(listener: TcpListener, router: Router, closing: &CancellationToken) {
    // Three listeners together leave half of the descriptors to the ledger and the vendors.
    let descriptors = rlimit::Resource::NOFILE.get_soft().unwrap_or(u64::MAX);
    let most = (descriptors / 6).clamp(1, MOST_CONNECTIONS) as usize;
    let (mut connections, mut leaving) = (JoinSet::new(), closing.child_token());
    while let Some(accepted) = closing.run_until_cancelled(listener.accept()).await {
        let Ok((stream, _)) = accepted else {
            sleep(ACCEPT_RETRY).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        if connections.len() >= most {
            // Idle connections close, and busy ones once they are answered.
            std::mem::replace(&mut leaving, closing.child_token()).cancel();
            connections.join_next().await;
        }
        // A reply is one small write, and must not wait for the client's ACK.
        drop(stream.set_nodelay(true));
        connections.spawn(converse(stream, router.clone(), leaving.clone(), closing.clone()));
    }
    drop(listener);
    while connections.join_next().await.is_some() {}
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Send + 'static,
    router: Router,
    leaving: CancellationToken,
    closing: CancellationToken,
) {
    let (mut stream, grown) = (TimeoutWriter::new(stream), Instant::now() + SHORTEST_LIFE);
    stream.set_timeout(Some(SILENCE_LIMIT));
    let (router, has_asked) = (TowerToHyperService::new(router), AtomicBool::new(false));
    let service = service_fn(|request| {
        has_asked.store(true, Relaxed);
        router.call(request)
    });
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_PATIENCE)
            .max_buf_size(HEAD_BYTES)
            .serve_connection(TokioIo::new(Box::pin(stream)), service)
    );
    let must_leave = async {
        leaving.cancelled().await;
        closing.run_until_cancelled(sleep_until(grown)).await;
    };
    tokio::select! {
        biased;
        _ = &mut connection => return,
        () = must_leave => connection.as_mut().graceful_shutdown(),
    }
    // hyper would wait for the rest of a first request's head.
    if has_asked.load(Relaxed) && closing.run_until_cancelled(&mut connection).await.is_none() {
        drop(timeout(CLOSING_PATIENCE, connection).await);
    }
}

#[cfg(test)]
mod tests {
    use axum::{body::Body, routing::post};
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::*;
    use crate::api::body;

    /// Says `start`, and then `drip` every five seconds. Returns when the gateway gave up, in
    /// virtual seconds, and the start of what it had answered.
    async fn cut_off_after(start: &str, drip: &'static str) -> (u64, String) {
        let router = Router::new()
            .route(
                "/in",
                post(async |it: Body| body::read(it, 1 << 20, "it", &body::API).await.map(drop)),
            )
            .route("/out", post(async || "x".repeat(1 << 20)));
        let ((client, server), began) = (duplex(4096), Instant::now());
        let (mut heard, mut said) = tokio::io::split(client);
        said.write_all(start.as_bytes()).await.unwrap();
        tokio::spawn(async move {
            while said.write_all(drip.as_bytes()).await.is_ok() {
                sleep(Duration::from_secs(5)).await;
            }
        });
        let conversation = converse(server, router, Default::default(), Default::default());
        timeout(Duration::from_secs(600), conversation).await.expect("it was never closed");
        let mut answer = String::new();
        heard.read_to_string(&mut answer).await.unwrap();
        (began.elapsed().as_secs(), answer.chars().skip(9).take(3).collect())
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_that_is_idle_slow_or_deaf_is_cut_off() {
        let cases = [
            ("", "", 75, ""),
            ("POST /in HTTP/1.1\r\nx-slow: ", "x", 75, ""),
            ("POST /in HTTP/1.1\r\n\r\n", "", 75, "200"),
            ("POST /in HTTP/1.1\r\ncontent-length: 9000\r\n\r\n", "", 30, "408"),
            ("POST /in HTTP/1.1\r\ncontent-length: 9000\r\n\r\n", "x", 30, "408"),
            ("POST /out HTTP/1.1\r\n\r\n", "", 30, "200"),
        ];
        for (start, drip, seconds, status) in cases {
            assert_eq!(
                cut_off_after(start, drip).await,
                (seconds, status.into()),
                "{start:?} {drip:?}"
            );
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_full_listener_drops_half_a_head_and_lets_a_long_request_finish() {
        for (request, seconds) in [("POST / HTTP/1.1\r\n", 1), ("POST / HTTP/1.1\r\n\r\n", 200)] {
            let router =
                Router::new().route("/", post(async || sleep(Duration::from_secs(200)).await));
            let ((mut client, server), began) = (duplex(4096), Instant::now());
            client.write_all(request.as_bytes()).await.unwrap();
            let leaving = CancellationToken::new();
            leaving.cancel();

            converse(server, router, leaving, CancellationToken::new()).await;

            assert_eq!(began.elapsed().as_secs(), seconds);
        }
    }
}
