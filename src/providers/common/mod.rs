//! Checks and parsing that several vendors need, whatever their protocol. This module may use the
//! files directly in `providers`, but neither `http` nor a vendor's folder.
//!
//! - `added_recipients.rs`: finds recipients that a message's options and headers would add.
//! - `field.rs`: the fields of a message that a request can carry.
//! - `json.rs`: reads values from a vendor's JSON, and builds ours.
//! - `mail.rs`: what makes an e-mail valid.
//! - `mime.rs`: writes an e-mail as MIME, for the vendors that take it whole.
//! - `oauth2.rs`: gets access tokens. `token_cache.rs`: keeps one until it expires.
//! - `phone.rs`: phone numbers and their countries.
//! - `recipient.rs`: whether two spellings name the same recipient.
//! - `refusal.rs`: who is held up by a refusal.
//! - `samples.rs`: sample messages for the mock.
//! - `sections.rs`: config tables that several kinds have.
//! - `take_apart.rs`: turns MIME into fields, for the vendors that do not take it whole.
//! - `text.rs`: small helpers for text.
//! - `verifiers.rs`: the usual ways to authenticate a callback.

pub mod added_recipients;
pub mod field;
pub mod json;
pub mod mail;
pub mod mime;
pub mod oauth2;
pub mod phone;
pub mod recipient;
pub mod refusal;
pub mod samples;
pub mod sections;
pub mod take_apart;
pub mod text;
pub mod token_cache;
pub mod verifiers;
