//! Compares the ledger with a statement: a file that a vendor exports, with a row for each message.
//!
//! The whole file is read before anything is recorded. Its rows are grouped by notification in a
//! scratch database, so memory use does not grow with the file.
//!
//! This module may use the shared files of `ops`, `ops::resource`, and `intake`, `ledger`,
//! `providers` and `model`.
//!
//! - `compare`: the operation's parameters, and the order of its three steps.
//! - `read`: step 1, which reads the rows and matches each to a notification.
//! - `listed`: step 2, which checks the notifications that the statement lists.
//! - `unlisted`: step 3, which checks those that it does not list.
//! - `hints`, `open_doubts`: the rows that only resemble an UNKNOWN notification.
//! - `comparison`: the state that the steps share.
//! - `report`: the discrepancies and the summary.
//! - `status_words`: what the words in the status column mean.
//! - `scratch`: the scratch database.

mod compare;
mod comparison;
mod hints;
mod listed;
mod open_doubts;
mod read;
mod report;
mod scratch;
mod status_words;
mod unlisted;

pub use self::{
    compare::CompareStatement,
    report::{Discrepancy, DiscrepancyKind, DiscrepancyReporter, StatementLine, StatementSummary},
};
