//! Serves a group of jobs with one transaction.

mod admit;
mod claim;
mod limits;
mod orders;
mod work;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use tokio::time::Instant;

use self::{limits::Intake, orders::Orders};
use super::{
    Admission, LedgerError, Result, Routing, Submission, Work, Worked, commit::Writes,
    fences::Fences, leases::OwnCalls, poll_of, store::Transaction,
};
use crate::model::{
    Applied, Evidence, Gap, Gates, Lane, Namespace, Notification, Objection, Policies, Record, Seq,
    Subscription, Time, Topic, VendorName,
};

/// The content that one transaction claims. It keeps a transaction far shorter than the time after
/// which it counts as frozen.
const CLAIM_BYTES: usize = 8 << 20;
const CAREFUL_CLAIM_BYTES: usize = 1 << 20;

pub(super) struct Rules {
    pub namespace: Namespace,
    pub policies: Arc<Policies>,
    pub subscriptions: Vec<Subscription>,
    pub own_calls: OwnCalls,
}

#[derive(Default)]
pub(super) struct Group {
    pub submissions: Vec<Vec<Submission>>,
    pub works: Vec<Work>,
    pub probe: bool,
}

/// The answers, in the order of the jobs. They hold only once the transaction has committed.
pub(super) struct Served {
    pub admissions: Vec<Vec<Admission>>,
    pub worked: Vec<Worked>,
    /// The vendors whose breaker has opened (true) or closed.
    pub breakers: Vec<(VendorName, bool)>,
    /// The lanes that have a new step to take before their next poll.
    pub stirred: Vec<(VendorName, Lane)>,
    pub wrote_history: bool,
}

impl Group {
    pub async fn serve(&self, transaction: &mut Transaction<'_>, rules: &Rules) -> Result<Served> {
        let (now, writes) = (transaction.now, Writes { probe: self.probe, ..Writes::default() });
        let standing = transaction.standing().await?;
        let mut draft = Draft {
            rules,
            now,
            began: transaction.began,
            claim_bytes: if transaction.is_careful { CAREFUL_CLAIM_BYTES } else { CLAIM_BYTES },
            reindexed: BTreeSet::new(),
            unreadable: BTreeSet::new(),
            gap: standing.gap_if_live()?,
            may_claim: !standing.is_marking(),
            open_entries: BTreeMap::new(),
            rows: BTreeMap::new(),
            orders: Orders::default(),
            gates: Gates::new(),
            fences: Default::default(),
            intake: Intake::default(),
            writes,
        };
        let locked = draft.open_gates(transaction, &self.works).await?;

        let submissions: Vec<_> = self.submissions.iter().flatten().collect();
        let changes: Vec<_> = self.works.iter().flat_map(|work| &work.changes).collect();
        let names: Vec<_> = submissions.iter().map(|it| (&it.tenant, &it.id)).collect();
        let known = transaction.known(&names).await?;
        let (mut new, mut touched) = (Vec::new(), BTreeSet::new());
        for submission in submissions {
            match known.get(&submission.name()) {
                Some(first) => touched.extend(submission.receipt.as_ref().map(|_| first.seq)),
                None => new.push(submission),
            }
        }
        touched.extend(changes.iter().map(|change| change.seq));
        let lineages: Vec<_> = new.iter().filter_map(|it| it.lineage.as_deref()).collect();
        touched.extend(lineages.iter().filter_map(|lineage| lineage.parent));
        draft.intake = Intake::of(transaction, &rules.policies, &new).await?;
        let purposes = orders::foreseen(transaction, &new, &changes).await?;
        draft.lock(transaction, &purposes, touched).await?;
        let originals: Vec<_> = lineages.iter().map(|lineage| &lineage.original).collect();
        draft.open_entries = transaction.lock_unreplayed(&originals).await?;

        // A probe draws a number too, since that takes a privilege of its own.
        let seqs = transaction.reserve(new.len() + usize::from(self.probe)).await?;
        let admissions = draft.admit(&self.submissions, known, seqs)?;
        let worked = draft.work(transaction, &self.works).await?;
        let changed = draft
            .gates
            .iter()
            .filter(|(vendor, gate)| locked.get(vendor).is_some_and(|old| old != *gate));
        let changed: Vec<_> = changed.collect();
        transaction.store_shared(changed.iter().copied()).await?;
        transaction.store_shared(&draft.intake.paces).await?;
        let breakers = changed
            .iter()
            .filter(|(vendor, gate)| locked[vendor].outage.is_some() != gate.outage.is_some());
        let breakers =
            breakers.map(|&(vendor, gate)| (vendor.clone(), gate.outage.is_some())).collect();
        let writes = draft.into_writes();
        transaction.store(&writes).await?;
        Ok(Served {
            admissions,
            worked,
            breakers,
            stirred: stirred(&writes, &rules.policies, now),
            wrote_history: !writes.history.is_empty(),
        })
    }
}

fn stirred(writes: &Writes, policies: &Policies, now: Time) -> Vec<(VendorName, Lane)> {
    let mut stirred = Vec::new();
    for record in writes.inserted.iter().map(|(record, ..)| record).chain(&writes.updated) {
        let soon = record.facts.next.filter(|next| next.at < now + poll_of(next.step.lane()));
        let Some(next) = soon else { continue };
        let route = record.route.as_ref().filter(|_| record.may_change_vendor());
        let backups =
            route.and_then(|route| policies.routes.get(route)).map_or(&[][..], |it| &it.vendors);
        for lane in backups.iter().chain([&record.vendor]).map(|it| (it.clone(), next.step.lane()))
        {
            stirred.extend(Some(lane).filter(|lane| !stirred.contains(lane)));
        }
    }
    stirred
}

/// The group's changes, before they are committed.
struct Draft<'a> {
    rules: &'a Rules,
    now: Time,
    /// On our clock, and no later than `now`.
    began: Instant,
    /// How much more content its claims may read.
    claim_bytes: usize,
    /// Rows that are written even if unchanged, because their indexed columns may be wrong: those
    /// put back, and those that seemed due and started nothing.
    reindexed: BTreeSet<Seq>,
    /// Of the rows that its jobs name.
    unreadable: BTreeSet<Seq>,
    /// Present during a recovery.
    gap: Option<Gap>,
    may_claim: bool,
    /// The revisions of the archive entries that may be replayed.
    open_entries: BTreeMap<i64, u32>,
    rows: BTreeMap<Seq, Row<'a>>,
    orders: Orders,
    gates: Gates,
    fences: Fences,
    intake: Intake,
    writes: Writes<'a>,
}

struct Row<'a> {
    origin: Origin<'a>,
    /// Shared with the answers, and copied only when it changes.
    current: Arc<Record>,
}

enum Origin<'a> {
    Stored(Arc<Record>),
    New(&'a Notification, &'a Routing),
}

impl<'a> Draft<'a> {
    /// A row that the group already holds is newer than the stored one, and stays.
    fn hold(&mut self, records: Vec<Arc<Record>>) {
        for current in records {
            let row = self.rows.entry(current.seq);
            row.or_insert_with(|| Row { origin: Origin::Stored(current.clone()), current });
        }
    }

    /// Refuses if the row has moved on from `revision`.
    fn expect_revision(&self, seq: Seq, revision: Option<u32>) -> Result<Option<Objection>> {
        let entries = self.record(seq)?.facts.entries;
        Ok(revision.filter(|&it| it != entries).map(|_| Objection::Changed(entries)))
    }

    fn record(&self, seq: Seq) -> Result<&Arc<Record>> {
        Ok(&self.rows.get(&seq).ok_or_else(|| missing(seq))?.current)
    }

    fn apply(&mut self, seq: Seq, evidence: &Evidence, reply: Option<&'a str>) -> Result<Applied> {
        let row = self.rows.get_mut(&seq).ok_or_else(|| missing(seq))?;
        let record = Arc::make_mut(&mut row.current);
        let told = record.topics();
        let now = match evidence {
            // While we waited for the row's lock, another gateway may rightly have written a time
            // later than `self.now`. That must not be taken for a time in the future.
            Evidence::ClockSteppedBack(_) => self.now + self.began.elapsed(),
            _ => self.now,
        };
        let lease = self.rules.own_calls.lease_of(record, now);
        let applied = record.apply_under(lease, evidence, &self.rules.policies, now);
        self.write_down(seq, &applied, told, reply)?;
        Ok(applied)
    }

    /// Adds the history, and an event for whatever is not among `told`.
    fn write_down(
        &mut self,
        seq: Seq,
        applied: &Applied,
        told: [Option<Topic>; 2],
        reply: Option<&'a str>,
    ) -> Result<()> {
        let record = &self.rows.get(&seq).ok_or_else(|| missing(seq))?.current;
        for entry in &applied.entries {
            let reply = reply.filter(|_| entry.event.has_reply() && !record.is_erased());
            self.writes.replies.extend(reply.map(|reply| (seq, entry.position, reply)));
            self.writes.history.push((seq, entry.clone()));
        }
        for subscription in &self.rules.subscriptions {
            let news = record.topics().into_iter().filter(|topic| !told.contains(topic)).flatten();
            let wanted = news.filter(|&topic| subscription.wants(topic, &record.tenant));
            let events = wanted.map(|topic| (&subscription.name, record.notice(topic, self.now)));
            self.writes.events.extend(events);
        }
        Ok(())
    }

    fn into_writes(mut self) -> Writes<'a> {
        for Row { origin, current } in self.rows.into_values() {
            match origin {
                Origin::Stored(stored)
                    if stored.facts == current.facts
                        && stored.vendor == current.vendor
                        && !self.reindexed.contains(&current.seq) => {}
                Origin::Stored(stored) => {
                    self.writes.count(&stored, -1);
                    self.writes.erased.extend(
                        (current.is_erased() && !stored.is_erased()).then_some(current.seq),
                    );
                    self.writes.count(&current, 1);
                    self.writes.updated.push(current);
                }
                Origin::New(notification, routing) => {
                    self.writes.count(&current, 1);
                    self.writes.inserted.push((current, notification, routing));
                }
            }
        }
        self.writes
    }
}

fn missing(seq: Seq) -> LedgerError {
    LedgerError::Unreadable(format!("number {} is missing", seq.0))
}
