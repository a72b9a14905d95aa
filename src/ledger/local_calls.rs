//! Tracks the calls that this process is making, or whose outcome it has yet to write.
//!
//! This process never lets the lease of such a call lapse, however long the ledger was down or
//! however far its clock jumped, because the true outcome is on its way.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use crate::model::{CallLease, Record, Seq, Time};

/// A notification, and the number of one of its calls.
type CallId = (Seq, u32);

#[derive(Clone, Default)]
pub(super) struct LocalCalls(Arc<Mutex<HashSet<CallId>>>);

/// Keeps a call's lease from lapsing in this process. Hold it until the outcome is committed.
pub struct LeaseGuard {
    calls: LocalCalls,
    call: CallId,
}

impl LocalCalls {
    /// Starts tracking the record's latest call.
    pub fn hold(&self, record: &Record) -> LeaseGuard {
        let call = (record.seq, record.last_call_number());
        self.lock().insert(call);
        LeaseGuard { calls: self.clone(), call }
    }

    pub fn lease_of(&self, record: &Record, now: Time) -> CallLease {
        match record.call_in_flight() {
            Some(call)
                if call.lease_end() <= now && self.lock().contains(&(record.seq, call.number)) =>
            {
                CallLease::HeldHere
            }
            _ => CallLease::MayLapse,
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
