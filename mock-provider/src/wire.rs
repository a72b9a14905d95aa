//! A TCP proxy in front of wiremock, which causes the faults of a connection. A reply that is to
//! meet such a fault names it in a header.

use std::{io, net::SocketAddr, time::Duration};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpSocket, TcpStream},
    sync::watch,
    task::JoinSet,
};
use wiremock::ResponseTemplate;

const FAULT_HEADER: &str = "x-mock-wire";

/// A fault of the connection that carries a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wire {
    /// The connection is closed with no reply.
    Closed,
    /// The connection is reset with no reply.
    Reset,
    /// The connection is closed before the body ends.
    Cut,
    /// The reply is held back until [`release`](crate::MockProvider::release).
    Held,
    /// A 200 whose body comes a byte at a time, for ever.
    Trickle,
    /// A 200 whose body comes as fast as it is read, for ever.
    Flood,
}

impl Wire {
    const ALL: [Self; 6] =
        [Self::Closed, Self::Reset, Self::Cut, Self::Held, Self::Trickle, Self::Flood];

    /// Marks `reply`, so that it meets this fault.
    pub fn mark(self, reply: ResponseTemplate) -> ResponseTemplate {
        reply.insert_header(FAULT_HEADER, format!("{self:?}"))
    }

    fn marked_on(reply: &[u8]) -> Option<Self> {
        let reply = String::from_utf8_lossy(reply.strip_prefix(b"HTTP/")?);
        let mut head = reply.lines().take_while(|line| !line.is_empty());
        let name = head.find_map(|line| line.strip_prefix(FAULT_HEADER)?.strip_prefix(": "))?;
        Self::ALL.into_iter().find(|wire| format!("{wire:?}") == name)
    }
}

/// Listens with a large backlog, so that a burst of connections causes no unintended fault.
pub(crate) fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(4096)
}

pub(crate) async fn relay(
    listener: TcpListener,
    wiremock: SocketAddr,
    released: watch::Sender<()>,
) {
    let mut connections = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok((client, _)) => {
                drop(connections.spawn(connect(client, wiremock, released.subscribe())))
            }
            // The likely cause is a lack of file descriptors, which is temporary.
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
        while connections.try_join_next().is_some() {}
    }
}

async fn connect(
    mut client: TcpStream,
    wiremock: SocketAddr,
    mut released: watch::Receiver<()>,
) -> io::Result<()> {
    let mut server = TcpStream::connect(wiremock).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let mut request = vec![0; 8192];
    let mut reply = vec![0; 8192];
    loop {
        let length = tokio::select! {
            read = client.read(&mut request) => match read? {
                0 => return Ok(()),
                length => {
                    // A `release` from before this request must not free its reply.
                    released.mark_unchanged();
                    server.write_all(&request[..length]).await?;
                    continue;
                }
            },
            read = server.read(&mut reply) => read?,
        };
        let reply = &reply[..length];
        match Wire::marked_on(reply) {
            None if reply.is_empty() => return Ok(()),
            None => {}
            Some(Wire::Closed) => return Ok(()),
            Some(Wire::Reset) => return client.set_zero_linger(),
            Some(Wire::Cut) => return client.write_all(&reply[..length - 1]).await,
            Some(Wire::Held) => tokio::select! {
                _ = released.changed() => {}
                _ = client.read(&mut request) => return Ok(()),
            },
            Some(Wire::Trickle) => return endless(client, b" ", Duration::from_millis(20)).await,
            Some(Wire::Flood) => return endless(client, &[b' '; 65_536], Duration::ZERO).await,
        }
        client.write_all(reply).await?;
    }
}

/// Writes a reply that never ends, until the client hangs up.
async fn endless(mut client: TcpStream, piece: &[u8], pause: Duration) -> io::Result<()> {
    client.write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{\"id\": \"endless\"}").await?;
    loop {
        client.write_all(piece).await?;
        tokio::time::sleep(pause).await;
    }
}
