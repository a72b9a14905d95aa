//! The two errands to a vendor: the dispatcher's call, and the reconciler's look.

use std::sync::Arc;

use tokio::time::Instant;

use crate::{
    ledger::{Change, Ledger},
    model::{
        Actor, CallReport, Evidence, FixedRequest, IdempotencyKey, Listed, Look, LookupFault,
        Message, NoEffect, Record, Time, Verdict, Witness,
    },
    vendor::{Exchange, Transport, Vendor},
};

/// A vendor, and the connections to it.
pub struct Line {
    pub vendor: Arc<Vendor>,
    transport: Transport,
}

impl Line {
    pub fn new(vendor: Arc<Vendor>) -> anyhow::Result<Self> {
        Ok(Self { transport: Transport::new(&vendor)?, vendor })
    }

    /// Makes the record's latest call, and returns the evidence for the ledger.
    pub async fn call(
        &self,
        record: &Record,
        message: &Message,
        fixed: Option<FixedRequest>,
        deadline: Instant,
    ) -> Change {
        let (report, reply) = self.send(record, message, fixed, deadline).await;
        let evidence = Evidence::CallEnded { number: record.calls_made(), report };
        Change { seq: record.seq, evidence, reply }
    }

    async fn send(
        &self,
        record: &Record,
        message: &Message,
        fixed: Option<FixedRequest>,
        deadline: Instant,
    ) -> (CallReport, Option<String>) {
        let adapter = &self.vendor.adapter;
        let not_made = |why| (Verdict::NoEffect(why).into(), None);
        let Some(request) = fixed.and_then(|fixed| adapter.send_request(record, message, fixed))
        else {
            return not_made(NoEffect::Unsendable);
        };
        // With next to no time left, a call could only make doubt.
        if Instant::now() + self.vendor.policy.timeout / 10 >= deadline {
            return not_made(NoEffect::NotStarted);
        }
        let exchange = self.transport.exchange(request, deadline).await;
        let report = match &exchange {
            Exchange::Replied(reply) => adapter.read_send(reply),
            Exchange::NotConnected { .. } => Verdict::NoEffect(NoEffect::ConnectionFailed).into(),
            Exchange::Broken { doubt, status, .. } => {
                CallReport { status: *status, ..Verdict::Doubt(*doubt).into() }
            }
        };
        (report, self.vendor.excerpt(&exchange))
    }

    /// Most doubts are lost replies, which one request settles. Only an absence that could clear
    /// a call costs more: the witness, and then the question again, which the witness vouches for.
    pub async fn look(
        &self,
        ledger: &Ledger,
        record: &Record,
        to: &str,
        began: Time,
        by: Option<Actor>,
    ) -> Change {
        let (mut look, mut reply) = self.list(record.key, to, began).await;
        let is_accepted = |listed: &Listed| matches!(listed, Listed::Accepted { .. });
        if look.listing.as_ref().is_ok_and(|listing| !listing.iter().any(is_accepted))
            && let Some(after) = record.witness_needed_after(&self.vendor.policy, began)
        {
            let witness = self.witness(ledger, after, began).await;
            if let Witness::Visible { .. } = witness {
                (look, reply) = self.list(record.key, to, began).await;
            }
            look.witness = witness;
        }
        Change { seq: record.seq, evidence: Evidence::Looked { look, by }, reply }
    }

    async fn witness(&self, ledger: &Ledger, after: Time, began: Time) -> Witness {
        let policy = &self.vendor.policy;
        let Some(lookup) = &policy.lookup else { return Witness::NotAsked };
        match ledger.witness(policy.terms.fingerprint, after, began - lookup.retention).await {
            Err(_) => Witness::NotAsked,
            Ok(None) => Witness::NoneExists,
            Ok(Some(candidate)) => {
                match self.list(candidate.key, &candidate.to, began).await.0.listing {
                    Ok(listing) if !listing.is_empty() => {
                        Witness::Visible { first_call_began: candidate.first_call_began }
                    }
                    _ => Witness::Missing,
                }
            }
        }
    }

    async fn list(&self, key: IdempotencyKey, to: &str, began: Time) -> (Look, Option<String>) {
        let (terms, listing) = (self.vendor.policy.terms.fingerprint, Err(LookupFault::NoReply));
        let mut look = Look {
            began,
            terms,
            status: None,
            listing,
            witness: Witness::NotAsked,
            retry_after: None,
        };
        let Some(request) = self.vendor.adapter.lookup_request(key, to) else {
            return (look, None);
        };
        let exchange =
            self.transport.exchange(request, Instant::now() + self.vendor.policy.timeout).await;
        let excerpt = self.vendor.excerpt(&exchange);
        if let Exchange::Replied(reply) = &exchange {
            look.listing = self.vendor.adapter.read_lookup(reply, key, to);
            look.retry_after = reply.retry_after;
            look.status = Some(reply.status);
        }
        (look, excerpt)
    }
}
