//! Serves HTTP or HTTPS on one listener. It limits the number of connections and how long each may be
//! silent, so that clients can neither block the listener nor use up the file descriptors that
//! sending needs.

use std::{
    net::IpAddr,
    pin::pin,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use axum::Router;
use hyper::{
    Request,
    body::Incoming,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::body::MAX_SILENCE;

const MAX_CONNECTIONS: u64 = 1024;
/// How long a request's whole head may take, which is also how long a connection may be idle. Load
/// balancers commonly keep an idle connection for 60 s, and they must be the first to close it.
const HEAD_TIMEOUT: Duration = Duration::from_secs(75);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HEAD_BYTES: usize = 64 << 10;
/// A younger connection is not evicted to make room, because its first request is on its way.
const MIN_CONNECTION_AGE: Duration = Duration::from_secs(1);
/// How long a request may still take once the listener is closing. It is longer than a write can
/// wait for the ledger, so only a stalled client is cut off.
const CLOSING_TIMEOUT: Duration = Duration::from_secs(7);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// The address that a request's connection came from. It is in every request's extensions.
#[derive(Clone, Copy)]
pub struct ClientAddress(pub IpAddr);

/// Who has connected, and the routes that they may call.
struct Client {
    address: ClientAddress,
    router: Router,
}

/// Returns once `closing` is cancelled and the requests under way have been answered.
/// `current_tls` is asked for each connection, so that a reload can replace the certificate.
pub async fn serve(
    listener: TcpListener,
    router: Router,
    current_tls: impl Fn() -> Option<TlsAcceptor>,
    closing: &CancellationToken,
) {
    // Each of the three listeners takes at most a sixth of the file descriptors, which leaves half
    // to the ledger and the vendors.
    let descriptors = rlimit::Resource::NOFILE.get_soft().unwrap_or(u64::MAX);
    let max_connections = (descriptors / 6).clamp(1, MAX_CONNECTIONS) as usize;
    let mut connections = JoinSet::new();
    let mut evict = closing.child_token();
    while let Some(accepted) = closing.run_until_cancelled(listener.accept()).await {
        let Ok((stream, peer)) = accepted else {
            sleep(ACCEPT_RETRY_DELAY).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        if connections.len() >= max_connections {
            // Evict the current connections. Idle ones close now, and busy ones after their
            // response.
            evict.cancel();
            evict = closing.child_token();
            connections.join_next().await;
        }
        // A response is one small write, and must not wait for the client's ACK.
        drop(stream.set_nodelay(true));
        let (router, evict, closing) = (router.clone(), evict.clone(), closing.clone());
        let client = Client { address: ClientAddress(peer.ip()), router };
        match current_tls() {
            Some(tls) => connections.spawn(serve_tls(tls, stream, client, evict, closing)),
            None => connections.spawn(serve_connection(stream, client, evict, closing)),
        };
    }
    drop(listener);
    while connections.join_next().await.is_some() {}
}

async fn serve_tls(
    tls: TlsAcceptor,
    stream: TcpStream,
    client: Client,
    evict: CancellationToken,
    closing: CancellationToken,
) {
    let evicted = async {
        closing.run_until_cancelled(sleep(MIN_CONNECTION_AGE)).await;
        evict.cancelled().await;
    };
    let handshake = tokio::select! {
        biased;
        handshake = timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)) => handshake,
        () = evicted => return,
    };
    if let Ok(Ok(stream)) = handshake {
        serve_connection(stream, client, evict, closing).await;
    }
}

/// Serves requests until `evict` is cancelled, and then finishes the request under way. Once
/// `closing` is cancelled too, that request has only `CLOSING_TIMEOUT` left.
async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Send + 'static,
    Client { address, router }: Client,
    evict: CancellationToken,
    closing: CancellationToken,
) {
    let evictable_at = Instant::now() + MIN_CONNECTION_AGE;
    let mut stream = TimeoutWriter::new(stream);
    stream.set_timeout(Some(MAX_SILENCE));
    let router = TowerToHyperService::new(router);
    let has_had_request = AtomicBool::new(false);
    let service = service_fn(|mut request: Request<Incoming>| {
        request.extensions_mut().insert(address);
        has_had_request.store(true, Relaxed);
        router.call(request)
    });
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .max_buf_size(MAX_HEAD_BYTES)
            .serve_connection(TokioIo::new(Box::pin(stream)), service)
    );
    let evicted = async {
        evict.cancelled().await;
        closing.run_until_cancelled(sleep_until(evictable_at)).await;
    };
    tokio::select! {
        biased;
        _ = &mut connection => return,
        () = evicted => connection.as_mut().graceful_shutdown(),
    }
    // Drop a connection that has had no request, or hyper would wait for the rest of the first
    // head.
    if !has_had_request.load(Relaxed) {
        return;
    }
    if closing.run_until_cancelled(&mut connection).await.is_none() {
        drop(timeout(CLOSING_TIMEOUT, connection).await);
    }
}

#[cfg(test)]
mod tests {
    use axum::{body::Body, routing::post};
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::*;
    use crate::api::body;

    fn local_client(router: Router) -> Client {
        Client { address: ClientAddress([127, 0, 0, 1].into()), router }
    }

    /// Sends `start`, and then `drip` every five seconds. Returns the virtual seconds until the
    /// gateway closed the connection, and the status of its response, if there was one.
    async fn cut_off_after(start: &str, drip: &'static str) -> (u64, String) {
        let router = Router::new()
            .route(
                "/in",
                post(async |request: Body| {
                    body::read(request, 1 << 20, "it", &body::API_BUDGET).await.map(drop)
                }),
            )
            .route("/out", post(async || "x".repeat(1 << 20)));
        let (client, server) = duplex(4096);
        let began = Instant::now();
        let (mut reader, mut writer) = tokio::io::split(client);
        writer.write_all(start.as_bytes()).await.unwrap();
        tokio::spawn(async move {
            while writer.write_all(drip.as_bytes()).await.is_ok() {
                sleep(Duration::from_secs(5)).await;
            }
        });
        let connection =
            serve_connection(server, local_client(router), Default::default(), Default::default());
        timeout(Duration::from_secs(600), connection).await.expect("it was never closed");
        let mut response = String::new();
        reader.read_to_string(&mut response).await.unwrap();
        (began.elapsed().as_secs(), response.chars().skip(9).take(3).collect())
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_that_is_idle_slow_or_not_reading_is_cut_off() {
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
            let (mut client, server) = duplex(4096);
            let began = Instant::now();
            client.write_all(request.as_bytes()).await.unwrap();
            let evict = CancellationToken::new();
            evict.cancel();

            serve_connection(server, local_client(router), evict, CancellationToken::new()).await;

            assert_eq!(began.elapsed().as_secs(), seconds);
        }
    }
}
