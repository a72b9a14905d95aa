//! One vendor as the config describes it, and the checks that apply to every kind.

use std::{borrow::Cow, sync::Arc, time::Duration};

use super::{
    adapter::{Adapter, UnsupportedField},
    callback::CallbackVerifier,
    common::{added_recipients::RecipientSearch, take_apart::take_apart, text::storable_text},
    transport::{Network, TransportSettings},
    vendor::{Vendor, VendorFactory},
};
use crate::model::{AllowList, Message, Policy, VendorName};

/// How many bytes of a reply the ledger keeps.
const EXCERPT_LIMIT: usize = 2048;

pub struct VendorConfig {
    pub name: VendorName,
    pub adapter: Arc<dyn Adapter>,
    pub factory: Box<dyn VendorFactory>,
    /// `None` if the vendor's callbacks are not set up.
    pub callback_verifier: Option<Box<dyn CallbackVerifier>>,
    /// A callback without our key cannot resolve a lost reply.
    pub callback_has_key: bool,
    pub allow_list: Option<Arc<AllowList>>,
    pub policy: Policy,
    pub concurrency: usize,
    /// The sender of a notification that names none.
    pub from: Option<String>,
    pub transport: TransportSettings,
    pub unknown_older_than: Option<Duration>,
    /// Credentials, which are blanked out of any reply that echoes them.
    pub secrets: Vec<String>,
}

impl VendorConfig {
    /// Creates a `Vendor` with connections of its own.
    pub fn create_vendor(&self, network: &dyn Network) -> anyhow::Result<Box<dyn Vendor>> {
        self.factory.create(network, self.transport.clone())
    }

    /// Refuses a message that this vendor may not send, or cannot send whole.
    pub fn check(&self, message: &Message) -> Result<(), UnsupportedField> {
        self.check_recipients(message)?;
        self.adapter.check(&*self.adapt(Cow::Borrowed(message))?)
    }

    /// The message in the form that the adapter takes.
    pub fn adapt<'m>(
        &self,
        message: Cow<'m, Message>,
    ) -> Result<Cow<'m, Message>, UnsupportedField> {
        if message.mime.is_none() || self.adapter.takes_whole_mail() {
            return Ok(message);
        }
        let mut fields = take_apart(&message).map_err(|why| {
            UnsupportedField::new(
                "body",
                format!(
                    "cannot be carried by `{}`, which does not take whole MIME: {why}",
                    self.name
                ),
            )
        })?;
        // Nearly every mail has a Message-ID, and a vendor that takes no headers makes its own.
        if self
            .adapter
            .check(&fields)
            .is_err_and(|unsupported| unsupported.field.starts_with("headers"))
        {
            fields.headers.retain(|name, _| !name.eq_ignore_ascii_case("message-id"));
        }
        Ok(Cow::Owned(fields))
    }

    /// Refuses a message that would reach anyone whom `allow_recipients` does not list.
    pub fn check_recipients(&self, message: &Message) -> Result<(), UnsupportedField> {
        let Some(allow_list) = &self.allow_list else { return Ok(()) };
        if let Some((kind, _)) = message.recipients().find(|(_, to)| !allow_list.allows(to)) {
            let reason = "is not in `allow_recipients`, or has a digit or an `@` in its display name; use a \
                 test recipient, or add this one there";
            return Err(UnsupportedField::new(kind.to_string(), reason));
        }
        let under_any_name = !self.adapter.knows_recipient_fields();
        let search = RecipientSearch { allow_list, under_any_name };
        if let Some(field) = search.barred_field(&self.name, message) {
            let reason = "may add a recipient who is not in `allow_recipients`; leave it out, or \
                          add that recipient there";
            return Err(UnsupportedField::new(field, reason));
        }
        Ok(())
    }

    /// The start of a reply with our credentials blanked out, as text that any database can hold.
    pub fn excerpt(&self, reply: &[u8]) -> Option<String> {
        if reply.is_empty() {
            return None;
        }
        // Read past the limit, so that a secret which straddles the limit is still recognised.
        let longest_secret = self.secrets.iter().map(String::len).max().unwrap_or(0);
        let length = reply.len().min(EXCERPT_LIMIT + longest_secret);
        let mut text = String::from_utf8_lossy(&reply[..length]);
        for secret in &self.secrets {
            if text.contains(secret) {
                text = text.replace(secret, &"*".repeat(secret.len())).into();
            }
        }
        Some(storable_text(&text, EXCERPT_LIMIT))
    }
}
