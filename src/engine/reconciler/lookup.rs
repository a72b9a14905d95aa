//! Makes one lookup.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::{
    engine::vendor_client::Line,
    ledger::{Change, Ledger},
    model::{Actor, Evidence, Gate, Listed, Look, LookupFault, Message, Record, Time, Witness},
    providers::{Cursor, Exchange, Question, Vendor},
};

/// A list that goes on for longer may be going round in a circle.
const MOST_PAGES: usize = 200;
const MOST_HINTS: usize = 10;
/// A replay, and a replay of that.
const FORGOTTEN_REPLAYS: usize = 2;

/// Fits each request of a look into the vendor's `rate`.
pub struct Pacer<'a> {
    ledger: &'a Ledger,
    /// The wait for a request that has been booked already.
    booked: Option<Duration>,
}

impl<'a> Pacer<'a> {
    pub fn new(ledger: &'a Ledger) -> Self {
        Self { ledger, booked: None }
    }

    pub fn booked(ledger: &'a Ledger, wait: Duration) -> Self {
        Self { ledger, booked: Some(wait) }
    }

    pub async fn wait(&mut self, Vendor { name, policy, .. }: &Vendor) {
        let book = |gate: &mut Gate, now| gate.book_lookups(1, policy, now).since(now);
        let wait = match self.booked.take() {
            Some(wait) => wait,
            None if policy.rate.is_none() => return,
            None => self.ledger.change_gate(name, None, book).await.unwrap_or(policy.gap()),
        };
        if !wait.is_zero() {
            sleep(wait).await;
        }
    }
}

impl Line {
    /// Most doubts are lost replies, which one request settles. Only an absence that could clear
    /// a call costs more: the witness, and then the question again, which the witness vouches for.
    pub async fn look(
        &self,
        mut pacer: Pacer<'_>,
        record: &Record,
        message: &Message,
        began: Time,
        by: Option<Actor>,
    ) -> Change {
        let mut question = Question::about(record, message, &self.vendor.policy, began);
        if record.recheck_due_at(&self.vendor.policy).is_some_and(|due| due <= began) {
            question = Question { counts_all: true, ..question.by_key() };
        }
        let (mut look, mut reply) = self.list(&question, Some(&mut pacer)).await;
        if look.listing.as_ref().is_ok_and(|listing| !listing.iter().any(Listed::is_accepted))
            && let Some(after) = record.witness_needed_after(&self.vendor.policy, began)
        {
            let witness = self.witness(&mut pacer, after, began).await;
            if let Witness::Visible { .. } = witness {
                (look, reply) = self.list(&question, Some(&mut pacer)).await;
            }
            look.witness = witness;
        }
        if record.standing_doubts().any(|call| call.forgotten)
            && self.vendor.policy.lookup.is_some()
        {
            self.seek_replays(record, &question, &mut pacer, &mut look).await;
        }
        if let Ok(listing) = &mut look.listing {
            sift_hints(pacer.ledger, listing).await;
        }
        Change { reply, ..Change::new(record.seq, Evidence::Looked { look, by }) }
    }

    /// A restored ledger may have forgotten a replay too, which went out under a key of its own.
    async fn seek_replays(
        &self,
        record: &Record,
        question: &Question<'_>,
        pacer: &mut Pacer<'_>,
        look: &mut Look,
    ) {
        let mut heir = record.clone();
        for _ in 0..FORGOTTEN_REPLAYS {
            if !look.listing.as_ref().is_ok_and(|listing| !listing.iter().any(Listed::is_accepted))
            {
                return;
            }
            heir.id = heir.child_id();
            heir.key = pacer.ledger.key(&heir.tenant, &heir.id);
            let (theirs, _) =
                self.list(&Question { key: heir.key, ..*question }, Some(pacer)).await;
            if theirs
                .listing
                .as_ref()
                .map_or(true, |listing| listing.iter().any(Listed::is_accepted))
            {
                // One that has been made since this look began is on the record, and speaks for itself.
                match pacer
                    .ledger
                    .identify(&self.vendor.name, &[(Some(heir.key), None)])
                    .await
                    .as_deref()
                {
                    Ok([None]) => *look = theirs,
                    Ok(_) => return,
                    Err(_) => look.listing = Err(LookupFault::NoReply),
                }
            }
        }
    }

    /// Whether the vendor's records can be read. One page shows that.
    pub async fn answers(&self, record: &Record, message: &Message, now: Time) -> bool {
        let Vendor { adapter, policy, .. } = &*self.vendor;
        let (question, cursor) =
            (Question::about(record, message, policy, now).by_key(), Cursor::default());
        let Some(request) = adapter.lookup_request(&question, &cursor) else { return false };
        let exchange = self.transport.exchange(request, Instant::now() + policy.timeout).await;
        matches!(exchange, Exchange::Replied(reply) if adapter.read_lookup(&question, &cursor, &reply).is_ok())
    }

    async fn witness(&self, pacer: &mut Pacer<'_>, after: Time, began: Time) -> Witness {
        let policy = &self.vendor.policy;
        let Some(lookup) = &policy.lookup else { return Witness::NotAsked };
        match pacer.ledger.witness(policy.terms.fingerprint, after, began - lookup.retention).await
        {
            Err(_) => Witness::NotAsked,
            Ok(None) => Witness::NoneExists,
            Ok(Some((record, message))) => {
                // By its ID it might be found while the search that it vouches for is behind.
                let question = Question::about(&record, &message, policy, began).by_key();
                match (self.list(&question, Some(pacer)).await.0.listing, record.as_witness()) {
                    (Ok(listing), Some((_, first_call_began))) if !listing.is_empty() => {
                        Witness::Visible { first_call_began }
                    }
                    _ => Witness::Missing,
                }
            }
        }
    }

    /// Reads every page. One acceptance is proof whatever stands beside it, and anything less
    /// needs every record to be understood.
    pub async fn list(
        &self,
        question: &Question<'_>,
        mut pacer: Option<&mut Pacer<'_>>,
    ) -> (Look, Option<String>) {
        let Vendor { adapter, policy, .. } = &*self.vendor;
        let (mut cursor, mut records) = (Some(Cursor::default()), Vec::new());
        let (mut status, mut retry_after, mut excerpt) = (None, None, None);
        for _ in 0..MOST_PAGES {
            let Some(at) = cursor.take() else { break };
            if let Some(pacer) = &mut pacer {
                pacer.wait(&self.vendor).await;
            }
            let Some(request) = adapter.lookup_request(question, &at) else {
                records.push(Err(LookupFault::NoReply));
                break;
            };
            let exchange = self.transport.exchange(request, Instant::now() + policy.timeout).await;
            let page = match &exchange {
                Exchange::Replied(reply) => {
                    (status, retry_after) = (Some(reply.status), reply.retry_after);
                    adapter.read_lookup(question, &at, reply)
                }
                _ => {
                    status = None;
                    Err(LookupFault::NoReply)
                }
            };
            let is_error = matches!(page, Err(LookupFault::ErrorStatus | LookupFault::NoReply));
            if !records.iter().flatten().any(Listed::is_accepted) {
                excerpt = self
                    .vendor
                    .excerpt(&exchange)
                    .filter(|_| is_error || !adapter.lists_others(question));
            }
            match page {
                Ok(page) => {
                    records.extend(page.records);
                    cursor = page.next;
                }
                Err(fault) => records.push(Err(fault)),
            }
        }
        records.extend(cursor.map(|_| Err(LookupFault::TooManyPages)));
        let is_complete = question.counts_all && records.iter().all(Result::is_ok);
        if records.iter().flatten().any(Listed::is_accepted) {
            records.retain(Result::is_ok);
        }
        let (began, terms, listing) =
            (question.now, policy.terms.fingerprint, records.into_iter().collect());
        let vendor = self.vendor.name.clone();
        (
            Look {
                began,
                vendor,
                terms,
                status,
                listing,
                is_complete,
                witness: Witness::NotAsked,
                retry_after,
            },
            excerpt,
        )
    }
}

/// A message that is known to be another notification's is no hint about this one.
async fn sift_hints(ledger: &Ledger, listing: &mut Vec<Listed>) {
    fn hinted(listed: &Listed) -> Option<&String> {
        if let Listed::Likely(hint) = listed { Some(&hint.message_id) } else { None }
    }
    let ids: Vec<_> = listing.iter().filter_map(hinted).collect();
    if !ids.is_empty() {
        let claimed = ledger.claimed_message_ids(&ids).await.unwrap_or_default();
        listing.retain(|listed| hinted(listed).is_none_or(|id| !claimed.contains(id)));
        listing.truncate(MOST_HINTS);
    }
}
