//! Which notifications are in doubt after the ledger is restored from a backup.
//!
//! A restored ledger has lost everything that happened after its backup was made. A notification
//! that looks unsent may have gone out in that time. It is therefore given a *forgotten call*: a
//! placeholder, in doubt, for any real calls that were lost. A forgotten call is resolved like any
//! other call in doubt, but it spends no retry budget. `transition/restore.rs` adds these calls.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{record::Record, time::Time};

/// The period whose changes a restored ledger has lost.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Gap")]
pub struct DataLossWindow {
    pub since: Time,
    pub until: Time,
}

impl Record {
    /// Whether a call may have been made in `window`, and no forgotten call stands for it yet.
    pub fn may_have_been_sent_in(&self, window: DataLossWindow) -> bool {
        // `send_at` is trusted only if it was stored before the window ended. A producer that
        // submits the ID again afterwards may give a later `send_at` than it did the first time.
        let was_not_due = self.created_at < window.until && self.send_at > Some(window.until);
        let mut calls = self.delivery_state.calls.iter();
        let has_forgotten_call =
            calls.any(|call| call.forgotten && call.reported_at == Some(window.until));
        self.state().is_open()
            && !self.ordering_key.is_bare_cancellation
            && !was_not_due
            && !has_forgotten_call
    }
}
