//! Intake is the one path by which a notification enters the ledger: parse, route and commit. The
//! API, the CLI and the sources all use it.
//!
//! This module may use `config`, `ledger`, `providers`, `formats` and `model`.
//!
//! - `parse`: from JSON to a notification, with no regard to the config.
//! - `fields`: reads an object's members, with errors that name the field.
//! - `recipients`: reads `to`, `cc` and `bcc`.
//! - `compose`: cleans the recipients, renders the template, and adds the unsubscribe link.
//! - `route`: chooses a route and a vendor under the config.
//! - `submit`: commits a batch, and says what became of each item.
//! - `rejection`: why a submission was not accepted.
//! - `metadata`: what can be read of a message that was rejected.
//! - `sensitive`: recognises the JSON of a sensitive notification, and removes its content.
//! - `mail/`: turns mail that came by SMTP into notifications, and commits them.
//! - `file/`: reads notifications and vendors' statements from files.

mod compose;
mod fields;
pub mod file;
pub mod mail;
mod metadata;
mod parse;
mod recipients;
mod rejection;
mod route;
mod sensitive;
mod submit;

#[cfg(test)]
pub use self::parse::FIELDS;
pub use self::{
    compose::{UNSUBSCRIBE_PATH, compose},
    metadata::partial_metadata,
    parse::{SIZE_LIMIT, parse},
    rejection::Rejection,
    route::route,
    sensitive::{is_without_content, may_be_sensitive, without_content},
    submit::{IntakeItem, IntakeOutcome, submit},
};
