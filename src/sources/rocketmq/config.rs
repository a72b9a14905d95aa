//! The keys of a RocketMQ source.

use std::sync::Arc;

use serde::Deserialize;

use crate::{
    formats::{config_values::Text, diagnostic::Diagnostic},
    sources::{
        config::{CheckContext, SourceConfig, SourceSettings},
        queue::{QueueRules, ReferencedOutbox},
    },
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RocketMqSettings {
    name_servers: Vec<Text>,
    topic: Text,
    group: Option<Text>,
    #[serde(default)]
    require_signature: bool,
    outbox: Option<ReferencedOutbox>,
}

pub struct RocketMqConfig {
    pub name_servers: Vec<String>,
    pub topic: String,
    pub group: String,
    pub rules: QueueRules,
}

impl SourceSettings for RocketMqSettings {
    fn check(self: Box<Self>, context: &CheckContext) -> Result<Arc<dyn SourceConfig>, Diagnostic> {
        let name_servers: Vec<_> = self.name_servers.into_iter().map(|address| address.0).collect();
        let has_port = |address: &String| {
            address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok())
        };
        if name_servers.is_empty() || !name_servers.iter().all(has_port) {
            return Err(Diagnostic::new(
                "name_servers",
                "must list hosts with their ports, as in [\"mq.shop.example:9876\"]",
            ));
        }
        // A group's members must all consume the same topic, so each topic gets a group of its own.
        let group = self.group.map_or(format!("didsend-{}", self.topic.0), |group| group.0);
        let rules = QueueRules::check(self.require_signature, self.outbox, context)?;
        Ok(Arc::new(RocketMqConfig { name_servers, topic: self.topic.0, group, rules }))
    }
}
