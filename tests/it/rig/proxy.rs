//! Stands between didsend and a server of the test's, to delay, stall or cut what passes.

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

#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    Open,
    /// What the client says is lost, and the server is still heard.
    Muted,
    Stalled,
    /// A `~~~~` that the client says is no longer UTF-8.
    Garbled,
}

pub struct Proxy {
    /// The server's URL, with the proxy's port in it.
    pub url: String,
    flow: watch::Sender<Flow>,
    cuts: watch::Sender<()>,
}

impl Proxy {
    pub async fn before(server: &str) -> Self {
        let mut url: Url = server.parse().unwrap();
        let (port, listener) =
            (url.port().unwrap(), TcpListener::bind("127.0.0.1:0").await.unwrap());
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        let ((flow, watched), cuts) = (watch::channel(Flow::Open), watch::Sender::new(()));
        let (scissors, is_http) = (cuts.clone(), url.scheme() == "http");
        tokio::spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let (flow, mut cut) = (watched.clone(), scissors.subscribe());
                tokio::spawn(async move {
                    let Ok(mut server) = TcpStream::connect(("127.0.0.1", port)).await else {
                        return;
                    };
                    drop((client.set_nodelay(true), server.set_nodelay(true)));
                    let ((from_client, to_client), (from_server, to_server)) =
                        (client.split(), server.split());
                    let flow_up = flow.clone();
                    let upstream = async {
                        pump(from_client, to_server, flow_up, true).await;
                        // An HTTP server drops a late request if the connection closes right behind it.
                        if is_http {
                            tokio::time::sleep(Duration::from_secs(10)).await;
                        }
                    };
                    tokio::select! {
                        _ = cut.changed() => {}
                        () = upstream => {}
                        _ = pump(from_server, to_client, flow, false) => {}
                    }
                });
            }
        });
        Self { url: url.into(), flow, cuts }
    }

    /// Closes every connection, and loses whatever is stalled in it.
    pub fn cut(&self) {
        self.cuts.send_replace(());
    }

    pub fn set(&self, flow: Flow) {
        self.flow.send_replace(flow);
    }
}

async fn pump(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    mut flow: watch::Receiver<Flow>,
    is_client: bool,
) -> Option<()> {
    let mut buffer = vec![0; 1 << 16];
    loop {
        let length = from.read(&mut buffer).await.ok().filter(|&length| length > 0)?;
        let flow = *flow.wait_for(|flow| *flow != Flow::Stalled).await.ok()?;
        if is_client && flow == Flow::Garbled {
            let marked = buffer[..length].windows(4).position(|bytes| bytes == b"~~~~");
            marked.into_iter().for_each(|at| buffer[at] = 0xff);
        }
        if !(is_client && flow == Flow::Muted) {
            to.write_all(&buffer[..length]).await.ok()?;
        }
    }
}

/// With room for a burst of connections.
pub fn listen(socket: TcpSocket) -> TcpListener {
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    socket.listen(4096).unwrap()
}

/// A URL at which the server is far away: bytes and closes take `one_way` in each direction.
pub fn at_a_distance(server: &str, one_way: Duration) -> String {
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
    let (enter, mut in_transit) = mpsc::unbounded_channel();
    let read = async {
        let mut buffer = vec![0; 1 << 14];
        loop {
            // No bytes stand for a close.
            let length = from.read(&mut buffer).await.unwrap_or(0);
            drop(enter.send((Instant::now() + latency, buffer[..length].to_vec())));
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
