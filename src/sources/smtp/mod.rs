//! `kind = "smtp"`: listens for mail, and answers 250 only once it is in the ledger.
//!
//! - `config`: the source's keys.
//! - `listener`: accepts connections, and limits their number.
//! - `session`: answers one client's commands.
//! - `login`: AUTH PLAIN and LOGIN.
//! - `data`: reads the message that follows DATA.
//! - `wire`: the lines and replies of one connection.

pub mod config;
pub mod data;
mod listener;
mod login;
mod session;
mod wire;

use futures_util::future::BoxFuture;

use self::config::SmtpConfig;
use super::{
    config::{ConfiguredSource, SourceConfig},
    context::SourceContext,
};
use crate::model::SourceName;

impl SourceConfig for SmtpConfig {
    fn run<'a>(
        &'a self,
        context: &'a dyn SourceContext,
        _: &[ConfiguredSource],
    ) -> BoxFuture<'a, ()> {
        Box::pin(listener::run(self, context))
    }

    fn can_continue_as(&self, new: &ConfiguredSource) -> bool {
        new.config_as::<Self>().is_some_and(|new| new.listen == self.listen)
    }

    fn describe_copies(&self, name: &SourceName) -> String {
        format!("The queues and logs of whatever sends mail to the source `{name}`")
    }
}
