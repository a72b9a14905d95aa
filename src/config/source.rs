//! `[sources.NAME]` and `[relay]`.

use std::{path::Path, time::Duration};

use lapin::types::ShortString;
use serde::Deserialize;

use super::{tenant, tenant::Tenants};
use crate::{
    formats::{
        config_values,
        config_values::{Span, Text},
        diagnostic::Remark,
        signature::Secret,
    },
    model::{SourceName, Tenant},
    sources::{
        amqp,
        amqp::{
            broker::{Broker, QueueType},
            config::AmqpName,
        },
        outbox::{
            config::{PostgresUrl, TableName},
            table::Location,
        },
    },
};

const KEEP: Duration = Duration::from_secs(7 * 86_400);

#[derive(Clone)]
pub struct Source {
    pub name: SourceName,
    pub tenant: Tenant,
    pub kind: SourceKind,
}

#[derive(Clone)]
pub enum SourceKind {
    Amqp(Box<Queue>),
    Outbox { location: Location, keep: Duration },
}

#[derive(Clone)]
pub struct Queue {
    pub broker: Broker,
    pub name: ShortString,
    pub kind: QueueType,
    pub prefetch: u16,
    /// Present if a signature is required.
    pub secrets: Option<Vec<Secret>>,
    /// Where a message that holds only an ID has its content.
    pub outbox: Option<Location>,
    /// The waits for an outbox row that is not there yet.
    pub retries: Vec<Duration>,
}

pub struct Relay {
    pub outbox: Location,
    pub keep: Duration,
    pub broker: Broker,
    pub exchange: ShortString,
    /// Each row's tenant, if absent.
    pub routing_key: Option<String>,
    pub carries: Carries,
    /// Whose a row is if it does not say.
    pub tenant: Tenant,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Carries {
    #[default]
    Payload,
    Id,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Section {
    kind: Kind,
    url: Text,
    tenant: Option<Tenant>,
    queue: Option<AmqpName>,
    queue_type: Option<QueueType>,
    prefetch: Option<u16>,
    ca_file: Option<Text>,
    require_signature: Option<bool>,
    outbox: Option<ReferencedOutbox>,
    table: Option<TableName>,
    keep: Option<Span>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Amqp,
    Outbox,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ReferencedOutbox {
    url: PostgresUrl,
    table: Option<TableName>,
    retries: Option<Vec<Span>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RelaySection {
    outbox: RelayedOutbox,
    url: Text,
    ca_file: Option<Text>,
    queue: Option<AmqpName>,
    exchange: Option<AmqpName>,
    routing_key: Option<AmqpName>,
    #[serde(default)]
    carries: Carries,
    tenant: Option<Tenant>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RelayedOutbox {
    url: PostgresUrl,
    table: Option<TableName>,
    keep: Option<Span>,
}

impl Section {
    pub fn check(
        self,
        name: SourceName,
        tenants: &Tenants,
        folder: &Path,
    ) -> Result<Source, Remark> {
        let tenant = tenant::named(self.tenant.clone(), tenants)?;
        let kind = match self.kind {
            Kind::Amqp => {
                let secrets = tenants.get(&tenant).map(|it| it.signing_secrets.clone());
                SourceKind::Amqp(Box::new(self.queue(secrets.unwrap_or_default(), folder)?))
            }
            Kind::Outbox => self.outbox()?,
        };
        Ok(Source { name, tenant, kind })
    }

    fn queue(self, secrets: Vec<Secret>, folder: &Path) -> Result<Queue, Remark> {
        config_values::only_for(
            "outbox",
            [("table", self.table.is_some()), ("keep", self.keep.is_some())],
        )?;
        let secrets = (self.require_signature == Some(true)).then_some(secrets);
        if secrets.as_ref().is_some_and(Vec::is_empty) {
            let text = "has nothing to check against; give the tenant `signing_secrets`";
            return Err(Remark::new("require_signature", text));
        }
        if self.prefetch == Some(0) {
            return Err(Remark::new("prefetch", "must be from 1 to 65535"));
        }
        let retries = self.outbox.as_ref().and_then(|outbox| outbox.retries.as_ref());
        let retries = retries.map(|spans| spans.iter().map(|span| span.0).collect());
        Ok(Queue {
            broker: amqp::config::broker(&self.url, self.ca_file, folder)?,
            name: config_values::required("queue", self.queue)?.0,
            kind: self.queue_type.unwrap_or_default(),
            prefetch: self.prefetch.unwrap_or(500),
            secrets,
            outbox: self.outbox.map(|outbox| location(outbox.url, outbox.table)),
            retries: retries.unwrap_or_else(|| [4, 8, 16, 32].map(Duration::from_secs).into()),
        })
    }

    fn outbox(self) -> Result<SourceKind, Remark> {
        let others = [
            ("queue", self.queue.is_some()),
            ("queue_type", self.queue_type.is_some()),
            ("prefetch", self.prefetch.is_some()),
            ("ca_file", self.ca_file.is_some()),
            ("require_signature", self.require_signature.is_some()),
            ("outbox", self.outbox.is_some()),
        ];
        config_values::only_for("amqp", others)?;
        let server = self.url.0.parse().map_err(|text: String| Remark::new("url", text))?;
        let keep = config_values::positive("keep", self.keep, KEEP)?;
        Ok(SourceKind::Outbox { location: location(PostgresUrl(server), self.table), keep })
    }
}

impl RelaySection {
    pub fn check(self, tenants: &Tenants, folder: &Path) -> Result<Relay, Remark> {
        let (exchange, routing_key) = match (self.queue, self.exchange, self.routing_key) {
            (Some(queue), None, None) => (ShortString::default(), Some(queue)),
            (None, Some(exchange), routing_key) => (exchange.0, routing_key),
            _ => {
                let text = "give either this, or `exchange` and if wanted `routing_key`";
                return Err(Remark::new("queue", text));
            }
        };
        let only = tenants.keys().next().filter(|_| tenants.len() == 1).cloned();
        Ok(Relay {
            keep: config_values::positive("outbox.keep", self.outbox.keep, KEEP)?,
            outbox: location(self.outbox.url, self.outbox.table),
            broker: amqp::config::broker(&self.url, self.ca_file, folder)?,
            exchange,
            routing_key: routing_key.map(|key| key.0.to_string()),
            carries: self.carries,
            tenant: match self.tenant {
                None => only.unwrap_or_default(),
                named => tenant::named(named, tenants)?,
            },
        })
    }
}

fn location(url: PostgresUrl, table: Option<TableName>) -> Location {
    Location { server: url.0, table: table.map(|table| table.0).unwrap_or_default() }
}
