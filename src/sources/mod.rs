//! Sources.

pub mod amqp;
pub mod outbox;
