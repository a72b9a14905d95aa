//! What a simulated vendor remembers.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::model::Time;

#[derive(Default)]
pub struct SimulatedVendor {
    /// Each account has its own idempotency keys and records.
    pub accounts: BTreeMap<u32, Account>,
    pub down_until: Option<Time>,
    pub refuses_own_sender_until: Option<Time>,
    pub messages: u32,
}

#[derive(Default)]
pub struct Account {
    /// When each key expires, and the message that it stands for.
    pub keys: BTreeMap<String, (Time, String)>,
    pub listed: Vec<ListedRecord>,
}

/// A record, and the period in which the lookup shows it.
pub struct ListedRecord {
    pub record: Value,
    pub from: Time,
    pub until: Time,
}
