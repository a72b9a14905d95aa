//! Makes one lookup: reads every page within the rate limit, and tests an absence with a canary.
//!
//! This file only gathers what the vendor says. `model/absence.rs` decides whether to believe an
//! absence.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::{
    engine::{traces::VendorSpan, vendor_client::VendorClient},
    ledger::{Change, Ledger},
    model::{
        Actor, Canary, Duplicate, Input, Lookup, LookupFault, Message, Record, Time, VendorControl,
        VendorRecord,
    },
    providers::{LookupCursor, LookupQuery, PageResult, VendorConfig},
};

/// A list with more pages than this may be going round in a circle.
const MAX_PAGES: usize = 200;
const MAX_POSSIBLE_MATCHES: usize = 10;
/// After a restore, we search for a notification's replay, and for the replay of that replay.
const FORGOTTEN_REPLAYS: usize = 2;

/// Makes each request of a lookup wait for its turn under the vendor's rate limit.
pub struct RateLimitWaiter<'a> {
    ledger: &'a Ledger,
    /// How long the next request must wait, if its turn is reserved already.
    reserved_wait: Option<Duration>,
}

impl<'a> RateLimitWaiter<'a> {
    pub fn new(ledger: &'a Ledger) -> Self {
        Self { ledger, reserved_wait: None }
    }

    /// For a claimed lookup, whose claim has reserved a turn for the first request.
    pub fn reserved(ledger: &'a Ledger, wait: Duration) -> Self {
        Self { ledger, reserved_wait: Some(wait) }
    }

    pub async fn wait(&mut self, VendorConfig { name, policy, .. }: &VendorConfig) {
        let reserve =
            |control: &mut VendorControl, now| control.reserve_lookups(1, policy, now).since(now);
        let wait = match self.reserved_wait.take() {
            Some(wait) => wait,
            None if policy.lookup_interval().is_zero() => return,
            None => {
                let reserved = self.ledger.change_vendor_control(name, None, reserve).await;
                reserved.unwrap_or(policy.lookup_interval())
            }
        };
        if !wait.is_zero() {
            sleep(wait).await;
        }
    }
}

impl VendorClient {
    /// Asks the vendor about one notification, and returns the change for the ledger.
    ///
    /// Most doubts are lost replies, so the first search finds the message. If it finds nothing,
    /// and that absence could clear a call, we test the lookup by searching for a canary. If the
    /// canary is there, we search again, because the lookup may only just have caught up.
    pub async fn lookup(
        &self,
        mut waiter: RateLimitWaiter<'_>,
        record: &Record,
        message: &Message,
        began: Time,
        by: Option<Actor>,
    ) -> Change {
        let span = VendorSpan::start("didsend lookup", record);
        let policy = &self.config.policy;
        let mut query = LookupQuery::about(record, message, policy, began);
        let is_recheck = record.recheck_due_at(policy).is_some_and(|due| due <= began);
        if is_recheck
            || (policy.lookup.is_some()
                && record.duplicate() == Some(Duplicate::Possible)
                && by.is_some())
        {
            query = LookupQuery { seeks_duplicates: true, ..query.by_key() };
        }
        let (mut lookup, mut reply) = self.read_all_pages(&query, Some(&mut waiter)).await;
        if shows_no_acceptance(&lookup)
            && let Some(after) = record.canary_needed_after(policy, began)
        {
            let canary = self.search_for_canary(&mut waiter, after, began).await;
            if let Canary::Visible { .. } = canary {
                (lookup, reply) = self.read_all_pages(&query, Some(&mut waiter)).await;
            }
            lookup.canary = canary;
        }
        if policy.lookup.is_some() && record.unresolved_doubts().any(|call| call.forgotten) {
            self.search_for_replays(record, &query, &mut waiter, &mut lookup).await;
        }
        if let Ok(records) = &mut lookup.result {
            drop_known_matches(waiter.ledger, records).await;
        }
        let input = Input::LookedUp { lookup, by };
        span.end(&input);
        Change { reply, ..Change::new(record.seq, input) }
    }

    /// A restored ledger may also have forgotten a replay, which was sent under a key of its own.
    /// If the search for such a replay finds it or fails, that result replaces `lookup`.
    async fn search_for_replays(
        &self,
        record: &Record,
        query: &LookupQuery<'_>,
        waiter: &mut RateLimitWaiter<'_>,
        lookup: &mut Lookup,
    ) {
        let ledger = waiter.ledger;
        let mut replay = record.clone();
        for _ in 0..FORGOTTEN_REPLAYS {
            if !shows_no_acceptance(lookup) {
                return;
            }
            replay.id = replay.replay_id();
            replay.key = ledger.idempotency_key(&replay.tenant, &replay.id);
            let replay_query =
                LookupQuery { key: replay.key, message: query.message.clone(), ..*query };
            let (replay_lookup, _) = self.read_all_pages(&replay_query, Some(waiter)).await;
            if shows_no_acceptance(&replay_lookup) {
                continue;
            }
            let wanted = [(Some(replay.key), None)];
            match ledger.match_notifications(&self.config.name, &wanted).await.as_deref() {
                Ok([None]) => *lookup = replay_lookup,
                // The ledger has the replay, so it was made since this lookup began. It was not
                // forgotten, and has a state of its own.
                Ok(_) => return,
                Err(_) => lookup.result = Err(LookupFault::NoReply),
            }
        }
    }

    /// Whether the vendor's records can be read. One page is enough to show that.
    pub async fn lookup_works(&self, record: &Record, message: &Message, now: Time) -> bool {
        let query = LookupQuery::about(record, message, &self.config.policy, now).by_key();
        let fetched = self.fetch_page(&query, &LookupCursor::default()).await;
        fetched.is_some_and(|fetched| fetched.page.is_ok())
    }

    /// Searches the vendor for a message that it is known to have accepted, if possible after
    /// `after`. If even that message is missing, the lookup is behind.
    async fn search_for_canary(
        &self,
        waiter: &mut RateLimitWaiter<'_>,
        after: Time,
        began: Time,
    ) -> Canary {
        let policy = &self.config.policy;
        let Some(lookup_policy) = &policy.lookup else { return Canary::NotAsked };
        let oldest = began - lookup_policy.retention;
        let (record, message) =
            match waiter.ledger.find_canary(policy.identity.fingerprint, after, oldest).await {
                Ok(Some(canary)) => canary,
                Ok(None) => return Canary::NoneExists,
                Err(_) => return Canary::NotAsked,
            };
        // Search by key. A fetch by ID can succeed while the vendor's search index lags, and lag is
        // what we are testing for.
        let query = LookupQuery::about(&record, &message, policy, began).by_key();
        let (lookup, _) = self.read_all_pages(&query, Some(waiter)).await;
        if lookup.result.is_ok_and(|records| !records.is_empty())
            && let Some((_, first_call_began)) = record.as_canary()
        {
            return Canary::Visible { first_call_began };
        }
        Canary::Missing
    }

    /// Reads every page of the answer, and also returns an excerpt of a reply.
    ///
    /// One accepted record is proof, even if other records or pages could not be read. Without one,
    /// any fault fails the whole lookup.
    pub async fn read_all_pages(
        &self,
        query: &LookupQuery<'_>,
        mut waiter: Option<&mut RateLimitWaiter<'_>>,
    ) -> (Lookup, Option<String>) {
        let mut next_page = Some(LookupCursor::default());
        let mut records = Vec::new();
        let mut status = None;
        let mut retry_after = None;
        let mut excerpt = None;
        for _ in 0..MAX_PAGES {
            let Some(cursor) = next_page.take() else { break };
            if let Some(waiter) = &mut waiter {
                waiter.wait(&self.config).await;
            }
            let Some(fetched) = self.fetch_page(query, &cursor).await else {
                records.push(Err(LookupFault::NoReply));
                break;
            };
            status = fetched.status;
            if status.is_some() {
                retry_after = fetched.retry_after;
            }
            // Keep the first reply that shows an acceptance, or else the last reply.
            if !has_acceptance(&records) {
                excerpt = self.config.excerpt(&fetched.reply);
            }
            match fetched.page {
                Ok(page) => {
                    records.extend(page.records);
                    next_page = page.next;
                }
                Err(fault) => records.push(Err(fault)),
            }
        }
        if next_page.is_some() {
            records.push(Err(LookupFault::TooManyPages));
        }
        let rules_out_duplicates = query.seeks_duplicates && records.iter().all(Result::is_ok);
        if has_acceptance(&records) {
            records.retain(Result::is_ok);
        }
        let lookup = Lookup {
            began: query.now,
            vendor: self.config.name.clone(),
            fingerprint: self.config.policy.identity.fingerprint,
            status,
            result: records.into_iter().collect(),
            rules_out_duplicates,
            canary: Canary::NotAsked,
            retry_after,
        };
        (lookup, excerpt)
    }

    async fn fetch_page(
        &self,
        query: &LookupQuery<'_>,
        cursor: &LookupCursor,
    ) -> Option<PageResult> {
        self.vendor.fetch_page(query, cursor, Instant::now() + self.config.policy.timeout).await
    }
}

fn has_acceptance(records: &[Result<VendorRecord, LookupFault>]) -> bool {
    records.iter().flatten().any(VendorRecord::is_accepted)
}

/// Whether the lookup succeeded, and found no accepted message.
fn shows_no_acceptance(lookup: &Lookup) -> bool {
    lookup.result.as_ref().is_ok_and(|records| !records.iter().any(VendorRecord::is_accepted))
}

/// Drops each possible match whose message ID the ledger knows, since that message belongs to
/// another notification. Then keeps only the first few.
async fn drop_known_matches(ledger: &Ledger, records: &mut Vec<VendorRecord>) {
    let ids: Vec<_> = records.iter().filter_map(possible_match_id).collect();
    if !ids.is_empty() {
        let known = ledger.known_message_ids(&ids).await.unwrap_or_default();
        records.retain(|record| possible_match_id(record).is_none_or(|id| !known.contains(id)));
        records.truncate(MAX_POSSIBLE_MATCHES);
    }
}

fn possible_match_id(record: &VendorRecord) -> Option<&String> {
    match record {
        VendorRecord::PossibleMatch(possible_match) => Some(&possible_match.message_id),
        _ => None,
    }
}
