//! The calls that this process is making, or whose outcome it has yet to write.
//!
//! Their leases never lapse here, however long the ledger was down or however far its clock jumped:
//! the true outcome is on its way.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use crate::model::{Lease, Record, Seq, Time};

/// A notification, and the number of one of its calls.
type CallId = (Seq, u32);

#[derive(Clone, Default)]
pub(super) struct OwnCalls(Arc<Mutex<HashSet<CallId>>>);

/// Keep it until the call's outcome is committed.
pub struct LeaseGuard {
    calls: OwnCalls,
    call: CallId,
}

impl OwnCalls {
    /// For the record's latest call.
    pub fn hold(&self, record: &Record) -> LeaseGuard {
        let call = (record.seq, record.calls_made());
        self.lock().insert(call);
        LeaseGuard { calls: self.clone(), call }
    }

    pub fn lease_of(&self, record: &Record, now: Time) -> Lease {
        match record.call_in_flight() {
            Some(call)
                if call.lease_end() <= now && self.lock().contains(&(record.seq, call.number)) =>
            {
                Lease::Held
            }
            _ => Lease::MayLapse,
        }
    }

    fn lock(&self) -> MutexGuard<'_, HashSet<CallId>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for LeaseGuard {
    fn drop(&mut self) {
        self.calls.lock().remove(&self.call);
    }
}
