//! Sources bring notifications in from other systems. Each kind of source is one folder, and one
//! driver runs all but the SMTP listener.
//!
//! This module may use `formats`, `model` and the types of `ledger`. It must not use `config`,
//! `intake` or `engine`: it reaches intake through [`SourceContext`].
//!
//! - `amqp/`: consumes a RabbitMQ queue.
//! - `stomp/`: consumes a queue of a JMS broker.
//! - `rocketmq/`: consumes a RocketMQ topic.
//! - `queue/`: what those three share.
//! - `smtp/`: listens for mail.
//! - `outbox/`: polls a table in the application's database.
//! - `registry`: the list of kinds.
//! - `config`: the traits by which a kind reads, checks and runs its config.
//! - `source`: the `Source` trait, which each kind implements.
//! - `driver`: the loop that connects, receives, commits, archives and acknowledges.
//! - `committer`: the driver's writes to the ledger, with retries and backpressure.
//! - `budget`: bounds the bytes that all the sources hold together.
//! - `context`: what the driver needs from the gateway.
//! - `message`: a received message, and its outcome.
//! - `health`: whether a source is working.
//! - `backoff`: growing waits after failures.

pub mod amqp;
mod backoff;
mod budget;
mod committer;
mod config;
mod context;
mod driver;
mod health;
mod message;
pub mod outbox;
pub mod queue;
mod registry;
#[cfg(feature = "rocketmq")]
pub mod rocketmq;
pub mod smtp;
mod source;
pub mod stomp;
#[cfg(test)]
mod tests;

pub use self::{
    backoff::RetryBackoff,
    config::{CheckContext, ConfiguredSource, SourceKind, SourceSettings},
    context::{MailIntake, MailOutcome, SourceContext},
    health::{HealthCell, SourceStatus},
    message::{SourceMessage, SourceOutcome, SourceRejection},
    registry::KINDS,
};
