//! Operations on the ledger as a whole.
//!
//! This module may use the shared files of `ops`, `ops::resource`, and `config`, `ledger` and
//! `model`.
//!
//! - `backup`: back up a SQLite ledger, or copy it to PostgreSQL.
//! - `recovery`: show the ledger's mode, and start or end the recovery that follows a restore.
//! - `recovery_waits`: which new messages wait during a recovery, in words.
//! - `integrity`: verify the ledger, and repair a notification that cannot be read.

mod backup;
mod integrity;
mod recovery;
mod recovery_waits;

pub use self::{
    backup::backup_endpoint,
    integrity::{Repair, Verify},
    recovery::{EndRecovery, GetLedgerStatus, LedgerStatus, StartRecovery},
};
