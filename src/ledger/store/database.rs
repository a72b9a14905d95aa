//! Says where a ledger is.

use std::{fmt, path::PathBuf, sync::Arc};

use super::sqlite::{SqliteDisk, SqlitePath};
use crate::ledger::postgres_server::PostgresServer;

/// Where a ledger is. It holds no connection, and displays without a password.
#[derive(Clone)]
pub enum Database {
    Sqlite(Arc<dyn SqliteDisk>),
    Postgres(PostgresServer),
}

impl Database {
    pub fn sqlite_file(path: PathBuf) -> Self {
        Self::Sqlite(Arc::new(SqlitePath(path)))
    }
}

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(disk) => disk.fmt(f),
            Self::Postgres(server) => server.fmt(f),
        }
    }
}
