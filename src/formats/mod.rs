//! Formats that several modules read or write.

pub mod config_values;
pub mod diagnostic;
pub mod json;
pub mod signature;
