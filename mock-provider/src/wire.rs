//! A TCP relay in front of wiremock. A reply that is to be damaged says how in a header.

use std::{io, net::SocketAddr, time::Duration};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpSocket, TcpStream},
    sync::watch,
    task::JoinSet,
};
use wiremock::ResponseTemplate;

const MARK: &str = "x-mock-wire";

/// What befalls a reply on its way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wire {
    /// The connection is closed in its place.
    Closed,
    /// The connection is reset in its place.
    Reset,
    /// The connection is closed before the body ends.
    Cut,
    /// Nothing comes, until [`release`](crate::MockProvider::release).
    Held,
    /// A 200 whose body comes a byte at a time, for ever.
    Trickle,
    /// A 200 whose body comes as fast as it is read, for ever.
    Flood,
}

impl Wire {
    const ALL: [Self; 6] =
        [Self::Closed, Self::Reset, Self::Cut, Self::Held, Self::Trickle, Self::Flood];

    /// Makes this befall `reply`.
    pub fn mark(self, reply: ResponseTemplate) -> ResponseTemplate {
        reply.insert_header(MARK, format!("{self:?}"))
    }

    fn marked_on(reply: &[u8]) -> Option<Self> {
        let reply = String::from_utf8_lossy(reply.strip_prefix(b"HTTP/")?);
        let mut head = reply.lines().take_while(|line| !line.is_empty());
        let name = head.find_map(|line| line.strip_prefix(MARK)?.strip_prefix(": "))?;
        Self::ALL.into_iter().find(|wire| format!("{wire:?}") == name)
    }
}

/// With a deep backlog, so that a burst of connections is not a fault of its own.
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
            // Out of descriptors, most likely, which passes.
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
    let (mut request, mut reply) = (vec![0; 8192], vec![0; 8192]);
    loop {
        let length = tokio::select! {
            read = client.read(&mut request) => match read? {
                0 => return Ok(()),
                length => {
                    // Only a release that follows this request may free its reply.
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

/// Ends when the client hangs up.
async fn endless(mut client: TcpStream, piece: &[u8], pause: Duration) -> io::Result<()> {
    client.write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{\"id\": \"endless\"}").await?;
    loop {
        client.write_all(piece).await?;
        tokio::time::sleep(pause).await;
    }
}
