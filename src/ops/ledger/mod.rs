//! Operations on the ledger as a whole.
//!
//! This module may use the shared files of `ops`, `ops::resource`, and `config`, `ledger` and
//! `model`.
//!
//! - `backup`: back up a SQLite ledger, or copy it to PostgreSQL.
//! - `recovery`: show the ledger's mode, and start or end the recovery that follows a restore.
//! - `integrity`: verify the ledger, and repair a notification that cannot be read.

mod backup;
mod integrity;
mod recovery;

pub use self::{
    backup::backup_endpoint,
    integrity::{Repair, Verify},
    recovery::{EndRecovery, GetLedgerStatus, LedgerStatus, StartRecovery},
};
