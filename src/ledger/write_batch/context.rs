//! What every write batch needs, apart from the database.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use crate::{
    ledger::local_calls::LocalCalls,
    model::{FairShare, Namespace, Policies, Subscription, VendorName},
};

/// Whose turn it is in each queue, by the claiming vendor and the queue's number.
///
/// The turns are not stored. Each gateway divides its own claims by weight, so the claims of all
/// gateways together are divided in the same way, and none has to wait for another.
type FairShares = HashMap<(VendorName, u32), FairShare>;

pub(in crate::ledger) struct WriteContext {
    pub namespace: Namespace,
    pub policies: Arc<Policies>,
    pub subscriptions: Vec<Subscription>,
    pub local_calls: LocalCalls,
    pub fair_shares: Mutex<FairShares>,
}

impl WriteContext {
    pub fn fair_shares(&self) -> MutexGuard<'_, FairShares> {
        self.fair_shares.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
