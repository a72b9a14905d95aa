//! Lets an idle dispatcher leave a claim with the writer.
//!
//! When a notification arrives for that vendor, the writer adds the claim to the same write batch.
//! The notification is then stored and claimed in one commit.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use tokio::sync::oneshot;

use super::{
    error::Result,
    requests::{ClaimRequest, WorkRequest, WorkResult, WriteRequest},
};
use crate::model::VendorName;

type Waiting = HashMap<VendorName, (ClaimRequest, oneshot::Sender<Result<WorkResult>>)>;

#[derive(Clone, Default)]
pub(super) struct StandingClaims(Arc<Mutex<Waiting>>);

/// End it with [`Self::withdraw`], unless [`Self::result`] has returned. Otherwise the calls that
/// it has just claimed would never be made, and would end in doubt.
pub struct StandingClaim {
    claims: StandingClaims,
    vendor: VendorName,
    result: oneshot::Receiver<Result<WorkResult>>,
}

impl StandingClaims {
    pub fn add(&self, claim: ClaimRequest) -> StandingClaim {
        let vendor = claim.vendor.clone();
        let (responder, result) = oneshot::channel();
        self.lock()
            .insert(vendor.clone(), (ClaimRequest { is_standing: true, ..claim }, responder));
        StandingClaim { claims: self.clone(), vendor, result }
    }

    /// Takes the vendor's claim, as a request for the writer.
    pub fn take(&self, vendor: &VendorName) -> Option<WriteRequest> {
        let (claim, responder) = self.lock().remove(vendor)?;
        let work = WorkRequest { changes: Vec::new(), claim: Some(claim) };
        if responder.is_closed() { None } else { Some(WriteRequest::Work(work, responder)) }
    }

    fn lock(&self) -> MutexGuard<'_, Waiting> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl StandingClaim {
    /// Waits until the writer has taken and committed the claim. It is safe to cancel.
    pub async fn result(&mut self) -> Option<Result<WorkResult>> {
        (&mut self.result).await.ok()
    }

    /// Returns the claim's result if the writer had already taken it.
    pub async fn withdraw(mut self) -> Option<Result<WorkResult>> {
        self.claims.lock().remove(&self.vendor);
        self.result().await
    }
}
