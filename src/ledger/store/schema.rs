//! Schema versions, and whether opening a ledger may migrate it.

use sqlx::migrate::Migrator;

pub const SCHEMA_VERSION: &str = "SELECT coalesce(max(version), 0) FROM _sqlx_migrations";

/// What opening a ledger may do to its schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OpenMode {
    /// Create the schema, or bring it up to date.
    Migrate,
    /// Create the schema if there is none, but never upgrade one.
    CreateIfMissing,
    /// Change nothing.
    Existing,
}

impl OpenMode {
    /// `version` is the schema's current version, or 0 if there is no schema.
    pub(super) fn should_migrate(self, version: i64, migrator: &Migrator) -> bool {
        match self {
            Self::Migrate => version < latest_version(migrator),
            Self::CreateIfMissing => version == 0,
            Self::Existing => false,
        }
    }
}

pub fn latest_version(migrator: &Migrator) -> i64 {
    migrator.iter().map(|migration| migration.version).max().unwrap_or(0)
}
