//! The HTTP client. It makes one request, once, and says exactly how far the request got.
//!
//! It speaks only HTTP/1.1, where a call has a socket to itself. That is how it can tell whether a
//! byte of the call was written, and can stop the rest at the deadline. HTTP/2 allows neither.
//!
//! It may use `model` and `formats`.
//!
//! - `network.rs`: the traits by which callers get a client, real or simulated.
//! - `exchange.rs`: how a request ended, and the reply if one came.
//! - `pool.rs`: gives each request a connection, and keeps idle ones.
//! - `connector.rs`: DNS, TCP, proxies and TLS. SMTP uses this and `socket.rs` too.
//! - `connection.rs`: one request on one connection. Here a timeout or a reset becomes doubt.
//! - `socket.rs`: tracks whether a byte was written.
//! - `keep_alive.rs`: how long the server keeps a connection open.
//! - `outgoing.rs`: a request as it goes on the wire.

mod connection;
mod connector;
mod exchange;
mod keep_alive;
mod network;
mod outgoing;
mod pool;
mod socket;

pub use reqwest::Request;

#[cfg(test)]
pub use self::network::HttpClient;
pub use self::{
    connector::{Connector, Stream, Timeouts},
    exchange::{Exchange, HttpReply, REPLY_LIMIT},
    network::{DEFAULT_IDLE_TIMEOUT, Network, RealNetwork, Transport, TransportSettings, client},
    socket::WriteTracker,
};
