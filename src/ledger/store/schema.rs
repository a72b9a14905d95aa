//! The ledger's format, its schema versions, and whether opening a ledger may migrate it.

use sqlx::migrate::Migrator;

/// The newest format that this version of didsend can use. One format can take several migrations.
pub const FORMAT: i64 = 2;

pub const SCHEMA_VERSION: &str = "SELECT coalesce(max(version), 0) FROM _sqlx_migrations";

/// The schema's version while notifications are being copied out of format 1. The migrations after
/// it drop the old tables, so they wait until [`IS_COPY_COMPLETE`].
pub const COPYING_VERSION: i64 = 2;
pub const IS_COPY_COMPLETE: &str = "SELECT is_complete = 1 FROM upgrade_progress";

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
