//! The groups that an `http` vendor's replies can refuse.

use super::{Http, Node};
use crate::{
    model::{GroupKind, Message},
    providers::{
        field::field_text,
        phone::country_prefix,
        refusal::{RefusalOf, sender_name},
    },
};

/// What the notifications that a reply refuses have in common, as the config names it.
#[derive(Clone, Debug, PartialEq)]
pub enum GroupBy {
    From,
    VendorTemplate,
    Country,
    /// The value of the option with this name.
    Option(String),
}

impl GroupBy {
    pub fn kind(&self) -> GroupKind {
        match self {
            Self::From => GroupKind::Sender,
            Self::VendorTemplate => GroupKind::Template,
            Self::Country => GroupKind::Channel,
            Self::Option(_) => GroupKind::Stream,
        }
    }
}

impl Http {
    pub(super) fn group(&self, by: &GroupBy, message: &Message) -> RefusalOf {
        match by {
            GroupBy::From => {
                let supplied = message.from.as_deref().map(sender_name);
                let configured = self.default_from.as_deref().map(sender_name);
                RefusalOf::setting(by.kind(), supplied, configured, message)
            }
            GroupBy::VendorTemplate => RefusalOf::template(message),
            GroupBy::Country => {
                let name =
                    country_prefix(&message.to).map(|prefix| format!("messages to {prefix}"));
                RefusalOf::group(by.kind(), name, message)
            }
            GroupBy::Option(name) => {
                let option = message.options.get(&self.name).and_then(|options| options.get(name));
                let supplied = option.map(|value| field_text(Some(value.clone())));
                RefusalOf::setting(by.kind(), supplied, self.constant(name), message)
            }
        }
    }

    /// The value in the config's body that an option with this name replaces.
    fn constant(&self, name: &str) -> Option<String> {
        let Some((_, Node::Table(body))) = &self.send.body else { return None };
        match body.get(name)? {
            Node::Constant(value) => Some(field_text(Some(value.clone()))),
            Node::Text(template) => Some(template.text(|_| String::new())),
            _ => None,
        }
    }
}
