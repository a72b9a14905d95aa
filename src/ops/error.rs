//! Why an operation failed. Each interface turns this into its own status code or message.

use crate::{
    ledger::LedgerError,
    model::{NotificationId, ReplayError, TransitionError, VendorName, quoted},
};

pub type Result<T, E = OpError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum OpError {
    #[error("{0}")]
    NotFound(String),
    /// A parameter is wrong.
    #[error("{0}")]
    Invalid(String),
    /// The caller is not allowed to do this.
    #[error("{0}")]
    Forbidden(String),
    /// The rules do not allow the operation, and waiting will not help.
    #[error("{0}")]
    Refused(String),
    /// The rules do not allow the operation now, but may allow it later.
    #[error("{0}")]
    NotYet(String),
    /// The resource is no longer as the caller saw it.
    #[error("{0}")]
    Changed(String),
    #[error(transparent)]
    Ledger(#[from] LedgerError),
    /// A local failure, such as a full disk.
    #[error("{0:#}")]
    Internal(#[from] anyhow::Error),
}

impl OpError {
    pub(super) fn unknown_vendor(name: &VendorName) -> Self {
        Self::NotFound(format!("there is no vendor `{name}`; see `didsend vendor list`"))
    }

    pub(super) fn unknown_notification(id: &NotificationId) -> Self {
        Self::NotFound(format!("no notification has the ID {}", quoted(id.as_str())))
    }
}

impl From<TransitionError> for OpError {
    fn from(error: TransitionError) -> Self {
        match error {
            TransitionError::CannotReplay(error) => error.into(),
            TransitionError::Changed(_) => Self::Changed(format!("nothing was changed: {error}")),
            error => Self::Refused(format!("nothing was changed: {error}")),
        }
    }
}

impl From<ReplayError> for OpError {
    fn from(error: ReplayError) -> Self {
        let text = format!("it was not replayed: {error}");
        match error {
            ReplayError::InFlight | ReplayError::ResendDue => Self::NotYet(text),
            _ => Self::Refused(text),
        }
    }
}
