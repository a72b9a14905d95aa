//! What an operator does to the ledger itself, with the `didsend ledger` commands.
//!
//! This module may use every other part of the ledger, and `model`.
//!
//! | File | Contents |
//! |---|---|
//! | `backup` | Writing a SQLite ledger to a backup file |
//! | `copy` | Moving a SQLite ledger into PostgreSQL |
//! | `verify` | Checking every notification and every count |
//! | `repair` | Making a damaged notification readable again |

mod backup;
mod copy;
mod repair;
mod verify;

pub use self::verify::IntegrityProblem;
