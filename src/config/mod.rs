//! The config file. It is checked as a whole, and turned into the settings that other modules use.
//!
//! A type named `...Section` is one table as it is written, and its `check` method returns the
//! settings or a diagnostic that names the wrong key.
//!
//! It may use `ledger`, `providers`, `sources`, `formats` and `model`.
//!
//! - `settings`: `Config`, the checked result
//! - `file`: reads the file, and checks its top-level keys
//! - `vendor`: the keys of `[vendors.NAME]` that every kind of vendor has
//! - `vendor_tables`: hands the other keys of `[vendors.NAME]` to the vendor's kind
//! - `route`: `[routes.NAME]`
//! - `tenant`: `[tenants.NAME]`
//! - `source`: `[sources.NAME]`
//! - `relay`: `[relay]`
//! - `subscriber`: `[subscribers.NAME]`
//! - `operator`: `[operators.NAME]` and `[replay]`
//! - `alerts`: `[alerts]`
//! - `retention`: `[retention]`
//! - `suppression`: `[suppression]`
//! - `templates/`: the folder of message templates

mod alerts;
mod file;
mod operator;
mod relay;
mod retention;
mod route;
mod settings;
mod source;
mod subscriber;
mod suppression;
pub mod templates;
mod tenant;
mod vendor;
mod vendor_tables;

pub use self::{
    file::NO_VENDOR,
    operator::Role,
    relay::{Carries, RelayConfig},
    retention::{RetentionPeriods, RetentionSettings},
    settings::{Config, ReloadOn},
    subscriber::{ExchangeTarget, Subscriber, SubscriberTarget},
};
pub use crate::formats::config_values::{one_of, parse_duration, parse_url};
