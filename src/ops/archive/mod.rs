//! Operations on the archive, which keeps the messages that a source delivered and intake could
//! not accept.
//!
//! This module may use the shared files of `ops`, `ops::resource`, `ops::notifications`, the
//! `ReplayAction` trait of `ops::replays`, and `intake`, `config`, `ledger`, `formats` and `model`.
//!
//! - `list`: list the entries, and show one.
//! - `actions`: acknowledge, assign or annotate an entry.
//! - `redrive`: submit an archived message again, after it or the config was corrected.

mod actions;
mod list;
pub mod redrive;

pub use self::{
    actions::AckEntry,
    list::{Archive, ArchiveEntryView},
};
