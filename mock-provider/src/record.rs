//! The mock's own record of what it received and delivered, which tests treat as the truth.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::SystemTime,
};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    /// The number of send requests, delivered or not.
    pub calls: u64,
    pub lookups: u64,
    /// The number of deliveries whose reference had been delivered before.
    pub duplicates: u64,
    /// In the order delivered.
    pub delivered: Vec<Delivered>,
    /// The references of the messages that met the `refuse` fault.
    pub refused: BTreeSet<String>,
    /// The references of the messages that met the `reply_lost` fault.
    pub replies_lost: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Delivered {
    pub id: String,
    pub reference: String,
    pub to: String,
    pub body: String,
}

/// A send request, as it arrived.
#[derive(Clone, Debug)]
pub struct Received {
    pub at: SystemTime,
    pub to: String,
    /// The path and the query.
    pub target: String,
    pub headers: BTreeMap<String, String>,
    pub body: String,
}
