//! The SMTP listener.

mod clients;
mod content;
mod duplicates;
mod protocol;
