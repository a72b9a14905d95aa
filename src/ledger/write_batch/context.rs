//! What every write batch needs, apart from the database.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use crate::{
    ledger::{
        local_calls::LocalCalls,
        recipient_key::{AddressHash, RecipientKey},
        tables::suppressions::Suppression,
    },
    model::{
        FairShare, Namespace, Policies, SubscriberEvent, SubscriberName, Subscription, Tenant,
        Time, Topic, VendorName, suppressing_addresses,
    },
};

/// Whose turn it is in each queue, by the claiming vendor and the queue's number.
///
/// The turns are not stored. Each gateway divides its own claims by weight, so the claims of all
/// gateways together are divided in the same way, and none has to wait for another.
type FairShares = HashMap<(VendorName, u32), FairShare>;

/// A reload replaces `policies` and `subscriptions`. A clone shares the rest with the original.
#[derive(Clone)]
pub(in crate::ledger) struct WriteContext {
    pub namespace: Namespace,
    pub recipient_key: Arc<RecipientKey>,
    pub policies: Arc<Policies>,
    pub subscriptions: Vec<Subscription>,
    pub local_calls: LocalCalls,
    pub fair_shares: Arc<Mutex<FairShares>>,
}

impl WriteContext {
    /// The hashes of the entries that would stop a message to this recipient.
    pub fn address_hashes(&self, tenant: &Tenant, to: &str) -> Vec<AddressHash> {
        let addresses = suppressing_addresses(to, self.policies.default_region);
        addresses.iter().map(|address| self.recipient_key.hash(tenant, address)).collect()
    }

    /// The event about each new entry, for each subscriber that wants it.
    pub fn suppression_events(
        &self,
        added: &[Suppression],
        now: Time,
    ) -> Vec<(&SubscriberName, SubscriberEvent)> {
        let mut events = Vec::new();
        for subscription in &self.subscriptions {
            let wanted =
                added.iter().filter(|entry| subscription.wants(Topic::Suppressed, &entry.tenant));
            events.extend(wanted.map(|entry| (&subscription.name, entry.event(now))));
        }
        events
    }

    pub fn fair_shares(&self) -> MutexGuard<'_, FairShares> {
        self.fair_shares.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
