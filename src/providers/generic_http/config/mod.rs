//! Reads the config of an `http` vendor. It may use the rest of `generic_http`.
//!
//! - `section.rs`: the vendor's own table, and how its other tables must agree with `send`.
//! - `send.rs`, `lookup.rs` and `callback.rs`: the tables of those names.
//! - `values.rs`: URLs, headers, bodies and patterns, which several tables have.

mod callback;
mod lookup;
mod section;
mod send;
mod values;

pub use self::section::HttpSection;
