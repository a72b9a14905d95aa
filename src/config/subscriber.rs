//! `[subscribers.NAME]`: the webhooks and exchanges that receive events.

use std::path::Path;

use lapin::types::ShortString;
use serde::Deserialize;
use strum::IntoEnumIterator;
use url::Url;

use super::tenant::{self, Tenants};
use crate::{
    formats::{
        config_values::{self, SigningSecret, Text},
        diagnostic::Diagnostic,
        signature::SigningKey,
    },
    model::{SubscriberName, Subscription, Tenant, Topic},
    sources::amqp::{
        self,
        broker::{Broker, QueueType},
        config::AmqpName,
    },
};

#[derive(Clone)]
pub struct Subscriber {
    pub subscription: Subscription,
    /// Each event is signed with all of these.
    pub secrets: Vec<SigningKey>,
    pub target: SubscriberTarget,
}

#[derive(Clone)]
pub enum SubscriberTarget {
    Webhook(Url),
    Exchange(Box<ExchangeTarget>),
}

/// A RabbitMQ exchange to publish events to.
#[derive(Clone)]
pub struct ExchangeTarget {
    pub broker: Broker,
    pub name: ShortString,
    /// A queue that the gateway declares, and binds to each topic of the subscription.
    pub queue: Option<(ShortString, QueueType)>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SubscriberSection {
    kind: SubscriberKind,
    url: Text,
    events: Option<Vec<Topic>>,
    tenant: Option<Tenant>,
    #[serde(default)]
    signing_secrets: Vec<SigningSecret>,
    exchange: Option<AmqpName>,
    queue: Option<AmqpName>,
    queue_type: Option<QueueType>,
    ca_file: Option<Text>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum SubscriberKind {
    Webhook,
    Amqp,
}

impl SubscriberSection {
    pub fn check(
        self,
        name: SubscriberName,
        tenants: &Tenants,
        folder: &Path,
    ) -> Result<Subscriber, Diagnostic> {
        let target = match self.kind {
            SubscriberKind::Webhook => {
                let amqp_keys = [
                    ("exchange", self.exchange.is_some()),
                    ("queue", self.queue.is_some()),
                    ("queue_type", self.queue_type.is_some()),
                    ("ca_file", self.ca_file.is_some()),
                ];
                config_values::only_for("amqp", amqp_keys)?;
                if self.signing_secrets.is_empty() {
                    let text = "a webhook needs a signing secret; try `echo whsec_$(openssl rand \
                                -base64 32)`";
                    return Err(Diagnostic::new("signing_secrets", text));
                }
                let url = config_values::parse_url(&self.url.0);
                SubscriberTarget::Webhook(url.map_err(|text| Diagnostic::new("url", text))?)
            }
            SubscriberKind::Amqp => SubscriberTarget::Exchange(Box::new(ExchangeTarget {
                broker: amqp::config::broker(&self.url, self.ca_file, folder)?,
                name: config_values::required("exchange", self.exchange)?.0,
                queue: self.queue.map(|queue| (queue.0, self.queue_type.unwrap_or_default())),
            })),
        };
        let topics = self.events.unwrap_or_else(|| Topic::iter().collect());
        if topics.is_empty() {
            return Err(Diagnostic::new(
                "events",
                "is empty; list the events that you want, or remove it to get all of them",
            ));
        }
        let tenant =
            self.tenant.map(|name| tenant::check_reference(Some(name), tenants)).transpose()?;
        let secrets = self.signing_secrets.into_iter().map(|secret| secret.0).collect();
        Ok(Subscriber { subscription: Subscription { name, topics, tenant }, secrets, target })
    }
}
