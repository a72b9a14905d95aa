//! The outbox.

pub mod config;
pub mod table;
