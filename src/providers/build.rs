//! How a kind turns its keys of `[vendors.NAME]` into a vendor.

use std::{sync::Arc, time::Duration};

use url::Url;

use super::{adapter::Adapter, callback::CallbackVerifier, vendor::VendorFactory};
use crate::{
    formats::diagnostic::Diagnostic,
    model::{LookupPolicy, VendorName},
};

/// The keys of `[vendors.NAME]` that belong to one kind. Keys that every kind has, such as
/// `timeout`, are read by `config`. The struct must have `#[serde(deny_unknown_fields)]`.
pub trait KindSection {
    /// Checks the keys, with no I/O. An error or a warning names its key without `vendors.NAME`.
    fn build(self: Box<Self>, context: &mut BuildContext) -> Result<BuiltVendor, Diagnostic>;
}

/// What the rest of the config tells a kind.
pub struct BuildContext<'a> {
    pub name: &'a VendorName,
    /// The sender of a notification that names none.
    pub default_from: Option<String>,
    /// Where the vendor reaches our callbacks, if `public_url` is set.
    pub callback_url: Option<Url>,
    pub warnings: &'a mut Vec<Diagnostic>,
}

pub struct BuiltVendor {
    pub adapter: Arc<dyn Adapter>,
    pub factory: Box<dyn VendorFactory>,
    /// The scheme, host and port that calls go to. Operators see this, so it holds no secret.
    pub origin: String,
    /// Whatever decides where an earlier call can be found: the URL, the account, and the place of
    /// our key in a request. If any part changes, earlier calls are neither repeated nor believed
    /// absent. Ledgers store a hash of these parts, so a new release must not change them.
    pub identity_parts: Vec<String>,
    /// Credentials, which are blanked out of any reply that echoes them.
    pub secrets: Vec<String>,
    /// For how long the vendor sends only once for each idempotency key, if it promises that.
    pub key_window: Option<Duration>,
    /// Set only if the vendor can be searched for our key, so that a lookup can prove absence.
    pub lookup: Option<LookupTiming>,
    /// The vendor cannot be searched for our key, but lists messages that resemble ours.
    pub lists_possible_matches: bool,
    pub callback_verifier: Option<Box<dyn CallbackVerifier>>,
    /// Whether callbacks carry our key, if there are any.
    pub callback_has_key: bool,
    /// How long a call may wait for its last reply, after `timeout` has run out.
    pub reply_timeout: Duration,
    pub default_timeout: Duration,
    pub default_concurrency: usize,
}

/// How far a vendor's lookup is trusted.
pub struct LookupTiming {
    pub settle: Duration,
    pub policy: LookupPolicy,
}

impl BuiltVendor {
    /// A vendor with no idempotency key, lookup or callback. A kind adds those that it has.
    pub fn new(adapter: Arc<dyn Adapter>, factory: Box<dyn VendorFactory>, origin: String) -> Self {
        Self {
            adapter,
            factory,
            origin,
            identity_parts: Vec::new(),
            secrets: Vec::new(),
            key_window: None,
            lookup: None,
            lists_possible_matches: false,
            callback_verifier: None,
            callback_has_key: true,
            reply_timeout: Duration::ZERO,
            default_timeout: Duration::from_secs(10),
            default_concurrency: 64,
        }
    }
}
