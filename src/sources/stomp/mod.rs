//! `kind = "stomp"`: consumes a queue of ActiveMQ Classic, Artemis or Amazon MQ, by STOMP 1.2.
//!
//! - `config`: the source's keys.
//! - `consumer`: the `Source`.
//! - `connection`: connects and subscribes, and keeps the connection alive.
//! - `frame`: reads and writes frames.

pub mod config;
mod connection;
mod consumer;
pub mod frame;

use futures_util::future::BoxFuture;

use self::{config::StompConfig, consumer::StompSource};
use super::{
    config::{ConfiguredSource, SourceConfig},
    context::SourceContext,
    driver,
    outbox::table::OutboxLocation,
};
use crate::model::SourceName;

impl SourceConfig for StompConfig {
    fn run<'a>(
        &'a self,
        context: &'a dyn SourceContext,
        _: &[ConfiguredSource],
    ) -> BoxFuture<'a, ()> {
        Box::pin(driver::run(StompSource::new(self, context), context))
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
