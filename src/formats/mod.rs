//! Formats that several modules read or write. This module may use only `model`.
//!
//! - `config_files.rs`: the files that a config is made of, and `${file:PATH}`.
//! - `config_values.rs`: the config's types of value, and `${NAME}` in them.
//! - `diagnostic.rs`: an error or a warning about one key of the config.
//! - `json.rs`: parses JSON from outside, within limits.
//! - `kind_table.rs`: reads a config table whose keys depend on its `kind`.
//! - `mime.rs`: reads an e-mail's headers and parts, within limits.
//! - `signature.rs`: Standard Webhooks signatures.
//! - `tls.rs`: TLS settings from certificate files.

pub mod config_files;
pub mod config_values;
pub mod diagnostic;
pub mod json;
pub mod kind_table;
pub mod mime;
pub mod signature;
pub mod tls;
