//! The notifications that the demo sends, and their timing.

use std::time::Duration;

use serde_json::Value;

/// How far the mock's lookup lags at times. It is longer than `settle`, so only the canary check
/// prevents a duplicate.
pub const LAG: Duration = Duration::from_millis(1300);
/// How often the demo submits a batch, and polls the ledger.
pub const TICK: Duration = Duration::from_millis(100);

/// The notification about one order.
pub struct Order {
    pub idempotency_key: String,
    /// The JSON that is submitted.
    pub notification: Value,
}
