//! Serves a group of jobs with one transaction, on any database.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use tokio::time::Instant;

use super::{
    Admission, Changed, LedgerError, POLL, Result, Submission, Task, Ticket, Work, Worked,
    batch::{Batch, Known, Writes},
};
use crate::model::{
    Applied, Evidence, Facts, Lane, Namespace, NotificationId, Policies, Record, Seq, Tenant, Time,
    VendorName,
};

pub(super) struct Rules {
    pub namespace: Namespace,
    pub policies: Arc<Policies>,
}

#[derive(Default)]
pub(super) struct Group {
    pub submissions: Vec<Vec<Submission>>,
    pub works: Vec<Work>,
    pub probe: bool,
}

/// The answers, in the order of the jobs.
pub(super) struct Served {
    pub admissions: Vec<Vec<Admission>>,
    pub worked: Vec<Worked>,
    /// The lanes that have a new step to take before their next poll.
    pub stirred: Vec<(VendorName, Lane)>,
}

impl Group {
    /// `began` is no later than the moment at which `batch` read the ledger's clock.
    pub async fn serve(
        &self,
        mut batch: impl Batch,
        began: Instant,
        rules: &Rules,
    ) -> Result<Served> {
        let writes = Writes { probe: self.probe, ..Writes::default() };
        let now = batch.now();
        let mut draft = Draft { rules, began, now, rows: BTreeMap::new(), writes };
        let admissions = draft.admit(&mut batch, &self.submissions).await?;
        let worked = draft.work(&mut batch, &self.works).await?;
        let writes = draft.into_writes();
        batch.commit(&writes).await?;

        let written = writes.inserted.iter().map(|(record, ..)| record).chain(&writes.updated);
        let mut stirred = Vec::new();
        for record in written {
            let soon = record.facts.next.filter(|next| next.at < now + POLL);
            let lane = soon.map(|next| (record.vendor.clone(), next.step.lane()));
            stirred.extend(lane.filter(|lane| !stirred.contains(lane)));
        }
        Ok(Served { admissions, worked, stirred })
    }
}

/// The group's changes, before they are committed.
struct Draft<'a> {
    rules: &'a Rules,
    began: Instant,
    now: Time,
    rows: BTreeMap<Seq, Row>,
    writes: Writes<'a>,
}

struct Row {
    stored: Record,
    current: Record,
}

impl<'a> Draft<'a> {
    async fn admit(
        &mut self,
        batch: &mut impl Batch,
        jobs: &'a [Vec<Submission>],
    ) -> Result<Vec<Vec<Admission>>> {
        let ids: Vec<_> = jobs.iter().flatten().map(|s| (&s.tenant, &s.notification.id)).collect();
        if ids.is_empty() {
            return Ok(jobs.iter().map(|_| Vec::new()).collect());
        }
        let known = batch.known(&ids).await?.into_iter();
        let mut known = known.map(|row| ((row.tenant.clone(), row.id.clone()), row)).collect();
        let mut seqs = batch.reserve(ids.len()).await?.into_iter();
        let mut admit = |submission| self.admit_one(submission, &mut known, &mut seqs);
        Ok(jobs.iter().map(|job| job.iter().map(&mut admit).collect()).collect())
    }

    fn admit_one(
        &mut self,
        submission: &'a Submission,
        known: &mut HashMap<(Tenant, NotificationId), Known>,
        seqs: &mut impl Iterator<Item = Seq>,
    ) -> Admission {
        let Submission { tenant, notification, routing } = submission;
        let name = (tenant.clone(), notification.id.clone());
        if let Some(first) = known.get(&name) {
            let same = match routing {
                Some(routing) if routing.defaults == first.defaults => routing.hash == first.hash,
                _ => notification.message.hash(&first.defaults) == first.hash,
            };
            return if same { Admission::Duplicate(first.seq) } else { Admission::Conflict };
        }
        let Some((routing, seq)) = routing.as_ref().zip(seqs.next()) else {
            return Admission::NotRouted;
        };
        let mut record = Record {
            seq,
            tenant: tenant.clone(),
            id: notification.id.clone(),
            key: self.rules.namespace.key(tenant, &notification.id),
            vendor: routing.vendor.clone(),
            created_at: self.now,
            send_at: notification.send_at,
            expires_at: notification.expires_at,
            priority: notification.priority,
            facts: Facts::default(),
        };
        let applied = record.receive(self.rules.policies.of(&routing.vendor), self.now);
        self.writes.history.extend(applied.entries.into_iter().map(|entry| (seq, entry)));
        self.writes.count(&record, record.state(), 1);
        self.writes.inserted.push((record.clone(), notification, routing));
        let (hash, defaults) = (routing.hash.clone(), routing.defaults.clone());
        known.insert(name.clone(), Known { seq, tenant: name.0, id: name.1, hash, defaults });
        Admission::New(Box::new(record))
    }

    /// Every change comes before any claim, so that a cancellation in the same group wins.
    async fn work(&mut self, batch: &mut impl Batch, works: &'a [Work]) -> Result<Vec<Worked>> {
        let seqs: Vec<_> = works.iter().flat_map(|work| &work.changes).map(|c| c.seq).collect();
        if !seqs.is_empty() {
            self.hold(batch.records(&seqs).await?);
        }
        let mut answers: Vec<_> = works.iter().map(|_| Worked::default()).collect();
        let mut started = Vec::new();
        for (job, work) in works.iter().enumerate() {
            for change in &work.changes {
                let (record, applied) =
                    self.apply(change.seq, &change.evidence, change.reply.as_deref())?;
                started.extend(applied.started.map(|lane| (job, lane, record.clone())));
                let Applied { entries, objection, .. } = applied;
                answers[job].changed.push(Changed { record, entries, objection });
            }
        }
        for (job, work) in works.iter().enumerate() {
            let Some(claim) = &work.claim else { continue };
            for seq in self.hold(batch.due(&claim.vendor, claim.lane, claim.limit).await?) {
                let (record, applied) = self.apply(seq, &Evidence::Turn(claim.lane), None)?;
                started.extend(applied.started.map(|lane| (job, lane, record)));
            }
        }
        for (job, ticket) in self.issue_tickets(batch, works, started).await? {
            answers[job].tickets.push(ticket);
        }
        Ok(answers)
    }

    /// A row that the group already holds is newer than the stored one, and stays.
    fn hold(&mut self, records: Vec<Record>) -> Vec<Seq> {
        let seqs = records.iter().map(|record| record.seq).collect();
        for stored in records {
            self.rows.entry(stored.seq).or_insert_with(|| Row { current: stored.clone(), stored });
        }
        seqs
    }

    fn apply(
        &mut self,
        seq: Seq,
        evidence: &Evidence,
        reply: Option<&'a str>,
    ) -> Result<(Record, Applied)> {
        let record = &mut self.rows.get_mut(&seq).ok_or_else(|| missing(seq))?.current;
        let applied = record.apply(evidence, self.rules.policies.of(&record.vendor), self.now);
        for entry in &applied.entries {
            let reply = reply.filter(|_| entry.event.has_reply());
            self.writes.replies.extend(reply.map(|reply| (seq, entry.position, reply)));
            self.writes.history.push((seq, entry.clone()));
        }
        Ok((record.clone(), applied))
    }

    async fn issue_tickets(
        &mut self,
        batch: &mut impl Batch,
        works: &[Work],
        started: Vec<(usize, Lane, Record)>,
    ) -> Result<Vec<(usize, Ticket)>> {
        if started.is_empty() {
            return Ok(Vec::new());
        }
        let policy = |record: &Record| self.rules.policies.of(&record.vendor);
        let wanted =
            started.iter().map(|(.., record)| (record.seq, policy(record).terms.fingerprint));
        let contents = batch.contents(&wanted.collect::<Vec<_>>()).await?;
        let mut tickets = Vec::with_capacity(started.len());
        for (job, lane, record) in started {
            let content = contents.get(&record.seq).ok_or_else(|| missing(record.seq))?.clone();
            let policy = self.rules.policies.of(&record.vendor);
            let task = if lane == Lane::Calls {
                let request = content.request.or_else(|| {
                    let composer = &works[job].claim.as_ref()?.compose;
                    let request = composer.compose(&record, &content.message)?;
                    let terms = policy.terms.fingerprint;
                    self.writes.requests.push((record.seq, terms, request.clone()));
                    Some(request)
                });
                Task::Call { request, deadline: self.began + policy.timeout }
            } else {
                Task::Look { began: self.now }
            };
            tickets.push((job, Ticket { record, message: content.message, task }));
        }
        Ok(tickets)
    }

    fn into_writes(mut self) -> Writes<'a> {
        for Row { stored, current } in self.rows.into_values() {
            if stored.facts == current.facts {
                continue;
            }
            self.writes.count(&stored, stored.state(), -1);
            self.writes.count(&current, current.state(), 1);
            self.writes.updated.push(current);
        }
        self.writes.counts.retain(|_, change| *change != 0);
        self.writes
    }
}

fn missing(seq: Seq) -> LedgerError {
    LedgerError::Unreadable(format!("number {} is missing", seq.0))
}
