//! `[subscribers.NAME]`: who hears of what happened.

use std::path::Path;

use lapin::types::ShortString;
use serde::Deserialize;
use strum::IntoEnumIterator;
use url::Url;

use super::{tenant, tenant::Tenants};
use crate::{
    formats::{
        config_values,
        config_values::{SigningSecret, Text},
        diagnostic::Remark,
        signature::Secret,
    },
    model::{SubscriberName, Subscription, Tenant, Topic},
    sources::{
        amqp,
        amqp::{
            broker::{Broker, QueueType},
            config::AmqpName,
        },
    },
};

#[derive(Clone)]
pub struct Subscriber {
    pub subscription: Subscription,
    pub secrets: Vec<Secret>,
    pub target: Target,
}

#[derive(Clone)]
pub enum Target {
    Webhook(Url),
    Exchange(Box<Exchange>),
}

#[derive(Clone)]
pub struct Exchange {
    pub broker: Broker,
    pub name: ShortString,
    /// A queue to declare, and bind to the subscription's events.
    pub queue: Option<(ShortString, QueueType)>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Section {
    kind: Kind,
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
enum Kind {
    Webhook,
    Amqp,
}

impl Section {
    pub fn check(
        self,
        name: SubscriberName,
        tenants: &Tenants,
        folder: &Path,
    ) -> Result<Subscriber, Remark> {
        let target = match self.kind {
            Kind::Webhook => {
                let others = [
                    ("exchange", self.exchange.is_some()),
                    ("queue", self.queue.is_some()),
                    ("queue_type", self.queue_type.is_some()),
                    ("ca_file", self.ca_file.is_some()),
                ];
                config_values::only_for("amqp", others)?;
                if self.signing_secrets.is_empty() {
                    let text = "a webhook needs one; try `echo whsec_$(openssl rand -base64 32)`";
                    return Err(Remark::new("signing_secrets", text));
                }
                Target::Webhook(
                    config_values::parse_url(&self.url.0).map_err(|it| Remark::new("url", it))?,
                )
            }
            Kind::Amqp => Target::Exchange(Box::new(Exchange {
                broker: amqp::config::broker(&self.url, self.ca_file, folder)?,
                name: config_values::required("exchange", self.exchange)?.0,
                queue: self.queue.map(|queue| (queue.0, self.queue_type.unwrap_or_default())),
            })),
        };
        let topics = self.events.unwrap_or_else(|| Topic::iter().collect());
        if topics.is_empty() {
            return Err(Remark::new("events", "is empty; list some, or remove it to get all"));
        }
        let tenant = self.tenant.map(|it| tenant::named(Some(it), tenants)).transpose()?;
        let secrets = self.signing_secrets.into_iter().map(|secret| secret.0).collect();
        Ok(Subscriber { subscription: Subscription { name, topics, tenant }, secrets, target })
    }
}
