//! The ledger's errors, and how each database's errors map to them.

use super::postgres_server::describe_error;
use crate::model::Time;

pub type Result<T, E = LedgerError> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum LedgerError {
    #[error(
        "there is no ledger at {0}; check `database` in the config, or create one with `didsend migrate`"
    )]
    Missing(String),
    #[error(
        "the ledger at {0} has an older schema; stop its gateways, back it up with the release that wrote it, and then run `didsend migrate`"
    )]
    Outdated(String),
    #[error("the ledger at {0} has a newer format than this didsend can use; upgrade didsend")]
    TooNew(String),
    #[error(
        "the ledger at {at} cannot be opened: {cause}; check `database` in the config, and that didsend may use it"
    )]
    CannotOpen { at: String, cause: String },
    #[error(
        "the config says namespace = {configured:?}, but the ledger's is {stored:?}; changing it \
         would change every idempotency key, so put it back or use a new ledger"
    )]
    NamespaceChanged { configured: String, stored: String },
    #[error("the ledger holds a row that this version cannot read: {0}")]
    Unreadable(String),
    #[error(
        "the notification {id:?} cannot be read ({cause}), so didsend will not send or change it; see runbooks/unreadable-row.md"
    )]
    UnreadableRow { id: String, cause: String },
    #[error("the ledger is unavailable: {0}")]
    Unavailable(String),
    /// The database is up, but rejected one statement. To the caller, that is the same as an
    /// outage.
    #[error("the ledger is unavailable: {0}")]
    Rejected(String),
    #[error("the notification has just been removed, because it is older than `retention.records`")]
    Removed,
    #[error(
        "the ledger is a backup, and has no record of what was sent since {0}; to use it in place \
         of the original, run `didsend ledger restored`"
    )]
    Backup(Time),
    #[error(
        "the ledger has been copied to {0}, and using both copies would send everything twice; \
         point `database` at the copy, or go back to this one with `didsend ledger restored`"
    )]
    Copied(String),
    /// The request is not allowed now. The text says why.
    #[error("{0}")]
    Refused(String),
    /// The transaction deadlocked, or lost a race for a new ID. It can start again.
    #[error("other gateways kept writing the same rows first")]
    Contended,
}

impl LedgerError {
    /// Adds the ID of the notification that an unreadable value belongs to.
    pub(super) fn in_row(self, id: String) -> Self {
        match self {
            Self::Unreadable(cause) => Self::UnreadableRow { id, cause },
            other => other,
        }
    }

    /// Whether a write batch that failed with this error might succeed without one of its requests.
    pub fn may_be_caused_by_one_request(&self) -> bool {
        matches!(self, Self::Rejected(_) | Self::Unreadable(_) | Self::Refused(_))
    }
}

impl From<sqlx::Error> for LedgerError {
    fn from(error: sqlx::Error) -> Self {
        const DEADLOCK: &str = "40P01";
        // The SQLSTATE prefixes for bad data, a broken constraint, a program limit, a trigger's
        // error, and a statement timeout.
        const REJECTIONS: [&str; 5] = ["22", "23", "54", "P0", "57014"];
        match error.as_database_error().and_then(|error| error.code()) {
            Some(code) if code == DEADLOCK => Self::Contended,
            Some(code) if REJECTIONS.iter().any(|prefix| code.starts_with(prefix)) => {
                Self::Rejected(describe_error(&error))
            }
            _ => Self::Unavailable(describe_error(&error)),
        }
    }
}

impl From<rusqlite::Error> for LedgerError {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::ErrorCode::{ConstraintViolation, TooBig, TypeMismatch};
        match error.sqlite_error_code() {
            Some(ConstraintViolation | TooBig | TypeMismatch) => Self::Rejected(error.to_string()),
            _ => Self::Unavailable(error.to_string()),
        }
    }
}

impl From<tokio::task::JoinError> for LedgerError {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Unavailable(error.to_string())
    }
}
