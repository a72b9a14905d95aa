//! The RabbitMQ client, over lapin. Of the rest of didsend, it uses only the sources' `budget`.
//!
//! lapin's automatic recovery stays off, because it does not reopen a channel that the broker
//! closed. Each user of this module reconnects by itself.
//!
//! - `connection`: connects, declares and publishes.
//! - `headers`: reads and writes message headers.
//! - `frame_sanitizer`: repairs the frames that lapin cannot parse.
//! - `flow_control`: keeps a consumer's deliveries within the byte budget.
//! - `spool`: holds on disk what the broker sends while the budget is spent.
//! - `timeout`: bounds the wait for the broker.

mod connection;
mod flow_control;
mod frame_sanitizer;
mod headers;
mod spool;
mod timeout;

pub use self::{
    connection::{
        Broker, BrokerConnection, OutgoingMessage, PublishOutcome, QueueType, exceeded_size_limit,
    },
    headers::{OMITTED_HEADER, UNREADABLE_HEADER, header_text},
    timeout::with_timeout,
};
