//! The tests' HTTP client, and loopback sockets.

use std::{
    net::SocketAddr,
    sync::{
        LazyLock,
        atomic::{AtomicU16, Ordering},
    },
};

use reqwest::RequestBuilder;
use serde_json::Value;
use tokio::net::{TcpListener, TcpSocket};

/// The client pools no connections, because each test has its own Tokio runtime.
pub fn client() -> &'static reqwest::Client {
    static CLIENT: LazyLock<reqwest::Client> = LazyLock::new(|| {
        reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).build().unwrap()
    });
    &CLIENT
}

/// Sends the request, and returns the response's status and JSON body.
pub async fn status_and_json(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.json().await.unwrap())
}

/// An address that refuses connections. No other test can take its port while the socket lives.
pub fn dead_address() -> (TcpSocket, SocketAddr) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}

/// Listens on a free port, with a backlog that is large enough for a burst of connections.
pub fn listen(socket: TcpSocket) -> TcpListener {
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    socket.listen(4096).unwrap()
}

/// A free port, for a program that must be told its port before it starts. It is below the ports
/// of `scripts/server` and those that the system hands out, so that no other test takes it.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| fastrand::u16(12_000..19_000).into());
    let mut ports = std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed));
    ports.find(|&port| std::net::TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}
