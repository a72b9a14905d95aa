//! `kind = "amqp"`: consumes a RabbitMQ queue.
//!
//! - `config`: the source's keys, and the config values that name a broker or a queue.
//! - `consumer`: the `Source`.
//! - `broker/`: the RabbitMQ client, which the relay and event subscribers use too.

pub mod broker;
pub mod config;
mod consumer;

use futures_util::future::BoxFuture;

use self::{config::AmqpConfig, consumer::AmqpSource};
use super::{
    config::{ConfiguredSource, SourceConfig},
    context::SourceContext,
    driver,
    outbox::table::OutboxLocation,
};
use crate::model::SourceName;

impl SourceConfig for AmqpConfig {
    fn run<'a>(
        &'a self,
        context: &'a dyn SourceContext,
        _: &[ConfiguredSource],
    ) -> BoxFuture<'a, ()> {
        Box::pin(driver::run(AmqpSource::new(self, context), context))
    }

    fn describe_copies(&self, name: &SourceName) -> String {
        self.rules.describe_copies(name)
    }

    fn referenced_outbox(&self) -> Option<&OutboxLocation> {
        self.rules.outbox.as_ref()
    }

    fn accepts_signature(&self, values: &[Option<String>; 3], body: &[u8]) -> bool {
        self.rules.verify(values, body).is_ok()
    }
}
