//! `kind = "outbox"`: polls a table in the application's PostgreSQL database.
//!
//! Besides what every source may use, this one uses `ledger::postgres_server` to connect.
//!
//! - `config`: the source's keys, and the config values that name an outbox.
//! - `poller`: the `Source`.
//! - `message`: turns a row into a message for intake.
//! - `table`: the queries, which the relay, the AMQP source and `didsend outbox` use too.
//! - `table.sql`: the table's definition.

pub mod config;
pub mod message;
mod poller;
pub mod table;

use futures_util::future::BoxFuture;

use self::{config::OutboxConfig, poller::OutboxSource};
use super::{
    config::{ConfiguredSource, SourceConfig},
    context::SourceContext,
    driver,
};
use crate::model::SourceName;

impl SourceConfig for OutboxConfig {
    fn run<'a>(
        &'a self,
        context: &'a dyn SourceContext,
        all_sources: &[ConfiguredSource],
    ) -> BoxFuture<'a, ()> {
        Box::pin(driver::run(OutboxSource::new(self, context, all_sources), context))
    }

    fn describe_copies(&self, name: &SourceName) -> String {
        format!("The outbox of the source `{name}`. A rewind would bring the data back from there")
    }
}
