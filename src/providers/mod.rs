//! The only module that talks to vendors: one transport, and adapters that build requests and
//! read replies.

mod added_recipients;
pub mod aliyun_sms;
mod callback;
mod endpoint;
mod field;
pub mod govuk_notify;
pub mod http;
mod json;
mod lookup;
mod mail;
mod phone;
pub mod postmark;
mod recipient;
mod refusal;
mod reply;
pub mod resend;
#[cfg(test)]
mod tests;
mod transport;
pub mod twilio;
pub mod webhook;

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

#[cfg(test)]
pub use self::transport::{HttpClient, TransportSettings};
pub use self::{
    callback::{Incoming, Lock},
    endpoint::Endpoint,
    field::Field,
    lookup::{Cursor, Page, Question},
    reply::Reply,
    transport::{
        DEFAULT_IDLE_TIMEOUT, Exchange, Network, REPLY_LIMIT, RealNetwork, Request, Transport,
        client,
    },
};
use crate::model::{
    AllowList, CallReport, Callback, Compose, FixedRequest, Listed, LookupFault, Message, Policy,
    Record, VendorName,
};

/// The name of the tag or metadata field that carries our key.
const KEY_TAG: &str = "didsend";

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Kind {
    Http,
    Twilio,
    Postmark,
    Resend,
    GovukNotify,
    AliyunSms,
    Webhook,
}

/// A vendor as the config describes it.
pub struct Vendor {
    pub name: VendorName,
    pub adapter: Arc<dyn Adapter>,
    /// How its callbacks are authenticated, if it makes any.
    pub lock: Option<Lock>,
    /// Without our key, a callback cannot settle a lost reply.
    pub callback_has_key: bool,
    pub allowed: Option<Arc<AllowList>>,
    pub policy: Policy,
    pub concurrency: usize,
    pub from: Option<String>,
    pub proxy: Option<url::Url>,
    /// How long a connection may stay unused before it is closed. Zero means that none is reused.
    pub idle_timeout: Duration,
    pub unknown_older_than: Option<Duration>,
    /// Credentials, to be blanked out of any reply that echoes them.
    pub secrets: Vec<String>,
}

/// One kind of vendor. An adapter does no I/O.
pub trait Adapter: Compose {
    /// Refuses a message of which the vendor would not get every field.
    fn check(&self, message: &Message) -> Result<(), Uncarried>;

    fn send_request(
        &self,
        record: &Record,
        message: &Message,
        fixed: FixedRequest,
    ) -> Option<Request>;

    fn read_send(&self, reply: &Reply, message: &Message) -> CallReport;

    /// `None` if the vendor cannot be asked this.
    fn lookup_request(&self, _: &Question, _: &Cursor) -> Option<Request> {
        None
    }

    fn read_lookup(&self, _: &Question, _: &Cursor, _: &Reply) -> Result<Page, LookupFault> {
        Err(LookupFault::Unreadable)
    }

    /// Whether the answer holds other messages too, whose content must not be kept with ours.
    fn lists_others(&self, _: &Question) -> bool {
        false
    }

    /// Whether we know which of the vendor's fields name a recipient, and refuse those options.
    fn knows_its_fields(&self) -> bool {
        true
    }

    /// False for a message that gets a success reply and is never in the vendor's records.
    fn is_listed(&self, _: &Message) -> bool {
        true
    }

    /// What the config says that a status word means, if it says.
    fn read_status(&self, _: &str) -> Option<Listed> {
        None
    }

    /// Leaves out what tells of no accepted message. `None` if it is no callback at all.
    fn read_callback(&self, _: &Incoming) -> Option<Vec<Callback>> {
        None
    }
}

#[derive(Debug)]
pub struct Uncarried {
    pub field: String,
    /// Continues a sentence that starts with the field's name.
    pub why: String,
}

impl Uncarried {
    fn unless(fits: bool, field: impl Into<String>, why: impl Into<String>) -> Result<(), Self> {
        if fits { Ok(()) } else { Err(Self::new(field, why)) }
    }

    fn new(field: impl Into<String>, why: impl Into<String>) -> Self {
        Self { field: field.into(), why: why.into() }
    }
}

impl Vendor {
    pub fn check(&self, message: &Message) -> Result<(), Uncarried> {
        self.check_recipients(message)?;
        self.adapter.check(message)
    }

    /// Refuses a message that would reach anyone whom `allow_recipients` does not list.
    pub fn check_recipients(&self, message: &Message) -> Result<(), Uncarried> {
        let Some(allowed) = &self.allowed else { return Ok(()) };
        let why = "is not in `allow_recipients`; use a test recipient, or add this one there";
        Uncarried::unless(self.allows(&message.to), "to", why)?;
        let under_any_name = !self.adapter.knows_its_fields();
        let search = added_recipients::Search { allowed, under_any_name };
        match search.barred_field(&self.name, message) {
            Some(field) => {
                let why = "may add a recipient who is not in `allow_recipients`; leave it out, or \
                           add that recipient there";
                Err(Uncarried::new(field, why))
            }
            None => Ok(()),
        }
    }

    pub fn allows(&self, to: &str) -> bool {
        self.allowed.as_ref().is_none_or(|allowed| allowed.allows(to))
    }

    /// The start of what came back, as text that any database can hold.
    pub fn excerpt(&self, exchange: &Exchange) -> Option<String> {
        const KEPT: usize = 2048;
        let bytes = match exchange {
            Exchange::Replied(reply) => &reply.body,
            Exchange::NotConnected { cause } | Exchange::Broken { cause, .. } => cause.as_bytes(),
        };
        // Read past the cut, so that a secret which straddles it is still recognised.
        let longest_secret = self.secrets.iter().map(String::len).max().unwrap_or(0);
        let mut text = String::from_utf8_lossy(&bytes[..bytes.len().min(KEPT + longest_secret)]);
        for secret in &self.secrets {
            if text.contains(secret) {
                text = text.replace(secret, &"*".repeat(secret.len())).into();
            }
        }
        Some(storable(&text, KEPT)).filter(|text| !text.is_empty())
    }
}

/// At most `limit` bytes of someone else's text, with no NUL.
pub fn storable(text: &str, limit: usize) -> String {
    let mut text = text[..text.floor_char_boundary(limit)].replace('\0', "\u{fffd}");
    text.truncate(text.floor_char_boundary(limit));
    text
}
