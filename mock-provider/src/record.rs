//! What really happened.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::SystemTime,
};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    /// Send requests, whatever came of them.
    pub calls: u64,
    pub lookups: u64,
    /// Deliveries beyond the first under one reference.
    pub duplicates: u64,
    /// In the order delivered.
    pub delivered: Vec<Delivered>,
    /// The references that the `refuse` rate turned away.
    pub refused: BTreeSet<String>,
    /// The references that the `reply_lost` rate befell.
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
