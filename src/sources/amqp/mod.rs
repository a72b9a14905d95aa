//! `kind = "amqp"`: consumes a RabbitMQ queue.
//!
//! Besides what every source may use, this one uses `outbox`, for messages that hold only an ID.
//!
//! - `config`: the source's keys, and the config values that name a broker or a queue.
//! - `consumer`: the `Source`.
//! - `delivery`: turns an AMQP delivery into a message for intake.
//! - `reference`: fetches from an outbox the content of a message that holds only an ID.
//! - `broker/`: the RabbitMQ client, which the relay and event subscribers use too.

pub mod broker;
pub mod config;
mod consumer;
mod delivery;
pub mod reference;

use futures_util::future::BoxFuture;

use self::{config::AmqpConfig, consumer::AmqpSource};
use super::{
    config::{ConfiguredSource, SourceConfig},
    context::SourceContext,
    driver,
};
use crate::{formats::signature, model::SourceName};

impl SourceConfig for AmqpConfig {
    fn run<'a>(
        &'a self,
        context: &'a dyn SourceContext,
        _: &[ConfiguredSource],
    ) -> BoxFuture<'a, ()> {
        Box::pin(driver::run(AmqpSource::new(self, context), context))
    }

    fn describe_copies(&self, name: &SourceName) -> String {
        if self.outbox.is_some() {
            format!("The broker's queue and the outbox of the source `{name}`")
        } else {
            format!("The broker's queue for the source `{name}`, and any outbox that feeds it")
        }
    }

    fn accepts_signature(&self, values: &[Option<String>; 3], body: &[u8]) -> bool {
        let Some(keys) = &self.signing_keys else { return true };
        let header = |name: &str| {
            let index = signature::HEADERS.iter().position(|header| *header == name)?;
            values[index].clone()
        };
        signature::verify(keys, header, body).is_ok()
    }
}
