//! TCP proxies between didsend and one of the test's servers, which delay, stall or cut traffic.

use std::time::Duration;

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpSocket, TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    sync::{mpsc, watch},
    time::{Instant, sleep_until},
};
use url::Url;

use super::network::listen;

#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    Open,
    /// Bytes from the client are discarded. Bytes from the server still pass.
    Muted,
    /// Nothing passes in either direction until the flow is changed.
    Stalled,
    /// The first byte of a `~~~~` from the client becomes 0xff, which is not valid UTF-8.
    Garbled,
}

pub struct Proxy {
    /// The server's URL, with the proxy's port in it.
    pub url: String,
    flow: watch::Sender<Flow>,
    cuts: watch::Sender<()>,
}

impl Proxy {
    pub async fn in_front_of(server: &str) -> Self {
        let mut url: Url = server.parse().unwrap();
        let port = url.port().unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        let (flow, flow_receiver) = watch::channel(Flow::Open);
        let cuts = watch::Sender::new(());
        let cut_sender = cuts.clone();
        let is_http = url.scheme() == "http";
        tokio::spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let flow = flow_receiver.clone();
                let mut cut = cut_sender.subscribe();
                tokio::spawn(async move {
                    let Ok(mut server) = TcpStream::connect(("127.0.0.1", port)).await else {
                        return;
                    };
                    drop((client.set_nodelay(true), server.set_nodelay(true)));
                    let (from_client, to_client) = client.split();
                    let (from_server, to_server) = server.split();
                    let flow_up = flow.clone();
                    let upstream = async {
                        forward(from_client, to_server, flow_up, true).await;
                        // Keep the connection open for a while. An HTTP server drops a delayed
                        // request if the connection closes right after that request.
                        if is_http {
                            tokio::time::sleep(Duration::from_secs(10)).await;
                        }
                    };
                    tokio::select! {
                        _ = cut.changed() => {}
                        () = upstream => {}
                        _ = forward(from_server, to_client, flow, false) => {}
                    }
                });
            }
        });
        Self { url: url.into(), flow, cuts }
    }

    /// Closes every connection, and discards any bytes that are stalled.
    pub fn cut(&self) {
        self.cuts.send_replace(());
    }

    pub fn set(&self, flow: Flow) {
        self.flow.send_replace(flow);
    }
}

async fn forward(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    mut flow: watch::Receiver<Flow>,
    is_from_client: bool,
) -> Option<()> {
    let mut buffer = vec![0; 1 << 16];
    loop {
        let length = from.read(&mut buffer).await.ok().filter(|&length| length > 0)?;
        let flow = *flow.wait_for(|flow| *flow != Flow::Stalled).await.ok()?;
        if is_from_client && flow == Flow::Garbled {
            let marked = buffer[..length].windows(4).position(|bytes| bytes == b"~~~~");
            if let Some(index) = marked {
                buffer[index] = 0xff;
            }
        }
        if !(is_from_client && flow == Flow::Muted) {
            to.write_all(&buffer[..length]).await.ok()?;
        }
    }
}

/// Starts a proxy that delays all bytes, and each close, by `one_way` in each direction. Returns
/// the server's URL with the proxy's port in it.
pub fn with_latency(server: &str, one_way: Duration) -> String {
    let mut url: Url = server.parse().unwrap();
    let port = url.port().unwrap();
    let listener = listen(TcpSocket::new_v4().unwrap());
    url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            tokio::spawn(async move {
                let Ok(mut server) = TcpStream::connect(("127.0.0.1", port)).await else { return };
                drop((client.set_nodelay(true), server.set_nodelay(true)));
                let (from_client, to_client) = client.split();
                let (from_server, to_server) = server.split();
                tokio::join!(
                    delay(from_client, to_server, one_way),
                    delay(from_server, to_client, one_way)
                );
            });
        }
    });
    url.as_str().trim_end_matches('/').into()
}

async fn delay(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>, latency: Duration) {
    let (queue, mut in_transit) = mpsc::unbounded_channel();
    let read = async {
        let mut buffer = vec![0; 1 << 14];
        loop {
            // An empty chunk means that the connection has closed.
            let length = from.read(&mut buffer).await.unwrap_or(0);
            drop(queue.send((Instant::now() + latency, buffer[..length].to_vec())));
            if length == 0 {
                return;
            }
        }
    };
    let write = async {
        while let Some((arrival, bytes)) = in_transit.recv().await {
            sleep_until(arrival).await;
            if bytes.is_empty() || to.write_all(&bytes).await.is_err() {
                break;
            }
        }
        drop(to.shutdown().await);
    };
    tokio::join!(read, write);
}
