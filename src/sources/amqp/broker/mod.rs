//! The RabbitMQ client, over lapin. It uses no other module of didsend.
//!
//! lapin's automatic recovery stays off, because it does not reopen a channel that the broker
//! closed. Each user of this module reconnects by itself.
//!
//! - `connection`: connects, declares and publishes.
//! - `headers`: reads and writes message headers.
//! - `frame_sanitizer`: repairs the frames that lapin cannot parse.
//! - `timeout`: bounds the wait for the broker.

mod connection;
mod frame_sanitizer;
mod headers;
mod timeout;

pub use self::{
    connection::{
        Broker, BrokerConnection, OutgoingMessage, PublishOutcome, QueueType, exceeded_size_limit,
    },
    headers::{OMITTED_HEADER, UNREADABLE_HEADER, header_text},
    timeout::with_timeout,
};
