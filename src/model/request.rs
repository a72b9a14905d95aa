//! How a message becomes a request to a vendor.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{message::Message, record::Record, refusal_group::GroupKind};

/// The part of a vendor request that is stored, so that a repeat of a call in doubt sends the same
/// bytes. It never holds a credential.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RenderedRequest {
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    pub body: Value,
}

/// Builds one vendor's requests from messages and the current config.
pub trait RenderRequest: Send + Sync {
    /// `None` if the config has changed and can no longer carry the whole message.
    fn render(&self, record: &Record, message: &Message) -> Option<RenderedRequest>;

    /// The name of the message's refusal group of that kind, if it is in one. While the vendor
    /// refuses a group, this identifies the group's notifications, so that they wait without a
    /// call.
    fn group_name(&self, _: GroupKind, _: &Message) -> Option<String> {
        None
    }
}
