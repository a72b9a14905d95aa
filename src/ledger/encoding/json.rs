//! Writes and reads the JSON that the ledger stores.

use serde::{Deserialize, Serialize};

use crate::ledger::error::{LedgerError, Result};

/// JSON is stored as text, because `jsonb` would reformat the numbers in a request that must be
/// repeated byte for byte.
pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("stored values have only text keys")
}

/// An error names the damaged `part`.
pub fn from_json<'a, T: Deserialize<'a>>(part: &str, text: &'a str) -> Result<T> {
    // serde's own message may quote the value, which can be personal.
    serde_json::from_str(text).map_err(|error| {
        let byte = error.column();
        LedgerError::Unreadable(format!("the JSON of its stored {part} is wrong at byte {byte}"))
    })
}
