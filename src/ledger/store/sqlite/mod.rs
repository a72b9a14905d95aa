//! What is particular to SQLite. The ledger is one file, and a writer locks all of it.
//!
//! This module may use the statement and pool types of `store`, `error` from the ledger, and
//! `model`.
//!
//! | File | Contents |
//! |---|---|
//! | `driver` | The traits through which the store runs its statements |
//! | `file` | Those traits for a real file. The simulator has the other implementation |
//! | `connection` | A blocking connection, which runs one statement |
//! | `admin` | Migrations, and connections for work on the whole file |

mod admin;
pub mod connection;
mod driver;
mod file;

pub use self::{
    admin::{MIGRATOR, admin_connection},
    driver::{SqliteDisk, SqliteDriver, SqliteTransaction},
    file::SqlitePath,
};
