//! `kind = "rocketmq"`: consumes a RocketMQ topic, as one member of a consumer group.
//!
//! It speaks the remoting protocol itself. The client crates bring a runtime of their own or need
//! the server's proxy, and they prefetch outside our byte budget.
//!
//! - `config`: the source's keys.
//! - `consumer`: the `Source`. It pulls messages, and commits their offsets.
//! - `group`: finds the topic's queues, and this gateway's share of them.
//! - `remoting`: makes one request to a name server or a broker.
//! - `stored_message`: decodes the messages that a broker returns.

pub mod config;
mod consumer;
mod group;
mod remoting;
pub mod stored_message;

use futures_util::future::BoxFuture;

use self::{config::RocketMqConfig, consumer::RocketMqSource};
use super::{
    config::{ConfiguredSource, SourceConfig},
    context::SourceContext,
    driver,
    outbox::table::OutboxLocation,
};
use crate::model::SourceName;

impl SourceConfig for RocketMqConfig {
    fn run<'a>(
        &'a self,
        context: &'a dyn SourceContext,
        _: &[ConfiguredSource],
    ) -> BoxFuture<'a, ()> {
        Box::pin(driver::run(RocketMqSource::new(self, context), context))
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
