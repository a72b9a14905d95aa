//! `[relay]`: which outbox `didsend relay` reads, and where it publishes the rows.

use std::path::Path;

use lapin::types::ShortString;
use serde::Deserialize;

use super::tenant::{self, Tenants};
use crate::{
    formats::{config_values::Text, diagnostic::Diagnostic},
    model::Tenant,
    sources::{
        amqp::{self, broker::Broker, config::AmqpName},
        outbox::config::{OutboxConfig, OutboxSettings},
    },
};

pub struct RelayConfig {
    pub outbox: OutboxConfig,
    pub broker: Broker,
    pub exchange: ShortString,
    /// If this is absent, each row's tenant is its routing key.
    pub routing_key: Option<String>,
    pub carries: Carries,
    /// The tenant of a row that names none.
    pub default_tenant: Tenant,
}

/// What the relay puts in the body of a message.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Carries {
    #[default]
    Payload,
    Id,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RelaySection {
    outbox: OutboxSettings,
    url: Text,
    ca_file: Option<Text>,
    queue: Option<AmqpName>,
    exchange: Option<AmqpName>,
    routing_key: Option<AmqpName>,
    #[serde(default)]
    carries: Carries,
    tenant: Option<Tenant>,
}

impl RelaySection {
    pub fn check(self, tenants: &Tenants, folder: &Path) -> Result<RelayConfig, Diagnostic> {
        let (exchange, routing_key) = match (self.queue, self.exchange, self.routing_key) {
            // The default exchange has no name, and routes to the queue that the routing key names.
            (Some(queue), None, None) => (ShortString::default(), Some(queue)),
            (None, Some(exchange), routing_key) => (exchange.0, routing_key),
            _ => {
                let text = "give either `queue`, or `exchange` with an optional `routing_key`";
                return Err(Diagnostic::new("queue", text));
            }
        };
        Ok(RelayConfig {
            outbox: self.outbox.into_config().map_err(|diagnostic| diagnostic.within("outbox"))?,
            broker: amqp::config::broker(&self.url, self.ca_file, folder)?,
            exchange,
            routing_key: routing_key.map(|key| key.0.to_string()),
            carries: self.carries,
            default_tenant: match (self.tenant, tenants.keys().next()) {
                (Some(named), _) => tenant::check_reference(Some(named), tenants)?,
                (None, Some(only)) if tenants.len() == 1 => only.clone(),
                (None, _) => Tenant::default(),
            },
        })
    }
}
