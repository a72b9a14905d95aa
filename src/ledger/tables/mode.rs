//! The ledger's mode: whether it is the live ledger, and whether it has lost data in a restore.
//!
//! The mode is stored as JSON in the column `ledger.mode`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ledger::{
        audit_entry::AuditEntry,
        encoding::json,
        error::{LedgerError, Result},
        store::{Sql, SqlRow, Store, Transaction},
    },
    model::{DataLossWindow, Time},
};

const SELECT_MODE: &str = "SELECT mode FROM ledger";

// Stored as JSON, so the names of the variants and fields must not change.
/// Whether the ledger is live, a copy that takes no writes, or recovering from a restore.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "standing", rename_all = "snake_case")]
#[schemars(rename = "Standing")]
pub enum LedgerMode {
    #[default]
    Live,
    /// The ledger is a backup, and takes no writes until it is restored.
    Backup { since: Time },
    /// The ledger takes no writes, because a copy in PostgreSQL has taken its place.
    Copied {
        since: Time,
        to: String,
        // Generators of clients cannot follow a union that holds itself.
        /// The standing before the copy, in the same form.
        #[schemars(with = "serde_json::Value")]
        was: Box<LedgerMode>,
    },
    /// After a restore, the open notifications are being put in doubt. None is claimed meanwhile.
    Marking(DataLossWindow),
    /// After a restore, each new notification is put in doubt, because it may have been sent
    /// before.
    Recovering(DataLossWindow),
}

impl LedgerMode {
    /// Fails if the ledger must not be written. During a recovery, returns the data-loss window.
    pub fn ensure_writable(&self) -> Result<Option<DataLossWindow>> {
        match self {
            Self::Live => Ok(None),
            Self::Marking(window) | Self::Recovering(window) => Ok(Some(*window)),
            Self::Backup { since } => Err(LedgerError::Backup(*since)),
            Self::Copied { to, .. } => Err(LedgerError::Copied(to.clone())),
        }
    }

    pub fn is_marking(&self) -> bool {
        matches!(self, Self::Marking(_))
    }

    /// The time from which the ledger is known to be missing what happened.
    pub fn data_lost_since(&self) -> Option<Time> {
        match self {
            Self::Live => None,
            Self::Backup { since } => Some(*since),
            Self::Copied { since, was, .. } => Some(was.data_lost_since().unwrap_or(*since)),
            Self::Marking(window) | Self::Recovering(window) => Some(window.since),
        }
    }

    /// The value for the column. A live ledger stores null.
    pub(in crate::ledger) fn to_column(&self) -> Option<String> {
        if *self == Self::Live { None } else { Some(json(self)) }
    }

    /// Reads the mode from the first column of the first row.
    pub(super) fn read(rows: &[SqlRow]) -> Result<Self> {
        let Some(row) = rows.first() else { return Ok(Self::Live) };
        Ok(row.json::<Option<Self>>(0)?.unwrap_or_default())
    }
}

impl Store {
    pub async fn mode(&self) -> Result<LedgerMode> {
        LedgerMode::read(&self.fetch_all(Sql::new(SELECT_MODE)).await?)
    }

    /// Fails if the mode is no longer `from`.
    pub async fn change_mode(
        &self,
        from: &LedgerMode,
        to: &LedgerMode,
        audit_entry: Option<&AuditEntry>,
    ) -> Result<()> {
        let mut transaction = self.begin().await?;
        let update = Sql::new("UPDATE ledger SET mode = $1 WHERE coalesce(mode, '') = $2");
        let update = update.bind(to.to_column()).bind(from.to_column().unwrap_or_default());
        if transaction.execute(update).await? == 0 {
            let why = "another command has just changed the ledger's status; see `didsend ledger \
                       status`";
            return Err(LedgerError::Refused(why.into()));
        }
        transaction.append_audit_entries(audit_entry).await?;
        transaction.commit().await
    }
}

impl Transaction<'_> {
    pub async fn mode(&mut self) -> Result<LedgerMode> {
        LedgerMode::read(&self.fetch_all(Sql::new(SELECT_MODE)).await?)
    }
}
