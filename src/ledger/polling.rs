//! How often an idle worker checks the ledger for work.

use std::time::Duration;

use crate::model::WorkKind;

/// This is also how soon a worker that makes calls sees another process's write.
pub const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Polling is all that an idle gateway costs, and only calls are in a hurry.
pub fn poll_interval(kind: WorkKind) -> Duration {
    if kind == WorkKind::Calls { POLL_INTERVAL } else { POLL_INTERVAL * 3 }
}
