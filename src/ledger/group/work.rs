//! Records evidence, claims due rows, and issues the tickets for them.

use std::{collections::BTreeSet, sync::Arc};

use super::{Draft, Origin, Row, claim::Start, missing};
use crate::{
    ledger::{Change, Changed, Result, Task, Ticket, Work, Worked, rows::json, store::Transaction},
    model::{Applied, Evidence, Facts, Objection, Record, Seq, State},
};

impl<'a> Draft<'a> {
    /// Every change comes before any claim, so that a cancellation in the same group wins.
    pub(super) async fn work(
        &mut self,
        transaction: &mut Transaction<'_>,
        works: &'a [Work],
    ) -> Result<Vec<Worked>> {
        let mut answers: Vec<_> = works.iter().map(|_| Worked::default()).collect();
        let mut started = Vec::new();
        for (job, work) in works.iter().enumerate() {
            for Change { seq, evidence, reply, revision, deed } in &work.changes {
                if !self.rows.contains_key(seq) {
                    answers[job].changed.push(None);
                    continue;
                }
                let Applied { entries, objection, started: lane } =
                    match self.expect_revision(*seq, *revision)? {
                        None => self.change(transaction, *seq, evidence, reply.as_deref()).await?,
                        objection => Applied { objection, ..Applied::default() },
                    };
                self.writes
                    .deeds
                    .extend(deed.as_deref().filter(|_| objection.is_none() && !entries.is_empty()));
                let record = self.record(*seq)?.clone();
                started.extend(lane.map(|_| (job, Start::Call, record.clone())));
                answers[job].changed.push(Some(Changed { record, entries, objection }));
            }
        }
        self.hear_kept_callbacks(transaction).await?;
        for (job, work) in works.iter().enumerate() {
            let Some(claim) = &work.claim else { continue };
            let claimed = self.claim(transaction, claim).await?;
            started.extend(claimed.into_iter().map(|(start, record)| (job, start, record)));
        }
        for (job, ticket) in self.issue_tickets(transaction, works, started).await? {
            answers[job].tickets.push(ticket);
        }
        Ok(answers)
    }

    /// For the rows that this group has given a name by which a callback could know them.
    async fn hear_kept_callbacks(&mut self, transaction: &mut Transaction<'_>) -> Result<()> {
        let newly_named = self.rows.values().filter(|Row { origin, current }| match origin {
            _ if !self.rules.policies.of(&current.vendor).calls_back => false,
            Origin::New(..) => true,
            Origin::Stored(stored) => stored.vendor_message_id() != current.vendor_message_id(),
        });
        let records: Vec<_> = newly_named.map(|row| &*row.current).collect();
        for (seq, evidence) in transaction.take_callbacks(&records).await? {
            self.change(transaction, seq, &evidence, None).await?;
        }
        Ok(())
    }

    async fn change(
        &mut self,
        transaction: &mut Transaction<'_>,
        seq: Seq,
        evidence: &Evidence,
        reply: Option<&'a str>,
    ) -> Result<Applied> {
        let before = self.record(seq)?;
        let (was_committed, was_open, held) =
            (before.is_committed(), before.can_be_stopped(), before.holds_its_effect());
        let (was_sent, bar) = (before.state() == State::Sent, before.bars_replays());
        let heirs = self.heirs(transaction, seq).await?;
        let is_sent = |heir: &Seq| self.record(*heir).is_ok_and(|it| it.state() == State::Sent);
        if matches!(evidence, Evidence::Cancel { .. }) && heirs.iter().any(is_sent) {
            return Ok(Applied {
                objection: Some(Objection::TooLateToCancel),
                ..Applied::default()
            });
        }
        let applied = self.apply(seq, evidence, reply)?;
        if let (None, Some(cancel)) = (bar, self.record(seq)?.bars_replays()) {
            for heir in heirs {
                self.apply(heir, &cancel, None)?;
            }
        }
        let after = self.record(seq)?;
        // It had given way to another, which must now give way to it.
        let went_anyway =
            !was_sent && after.state() == State::Sent && after.facts.superseded_by.is_some();
        let is_revived =
            (after.can_be_stopped() && !was_open) || (after.holds_its_effect() && !held);
        if after.is_committed() && !was_committed {
            self.take_place(seq)?;
        } else if (is_revived || went_anyway) && after.purpose.order.is_some() {
            // Late evidence or a person did this. It is too rare to lock for in advance, and if
            // locking now makes a deadlock, the group starts again.
            let purpose = [(after.tenant.clone(), after.purpose.clone())];
            self.lock(transaction, &purpose, BTreeSet::new()).await?;
            self.take_place(seq)?;
        }
        Ok(applied)
    }

    /// Holds a row's replay, that one's replay, and so on.
    async fn heirs(&mut self, transaction: &mut Transaction<'_>, mut seq: Seq) -> Result<Vec<Seq>> {
        let mut heirs = Vec::new();
        while let Record { tenant, facts: Facts { replayed_as: Some(id), .. }, .. } =
            &**self.record(seq)?
        {
            let held = self
                .rows
                .values()
                .map(|row| &row.current)
                .find(|it| it.id == *id && it.tenant == *tenant);
            seq = match held {
                Some(heir) => heir.seq,
                None => {
                    let stored =
                        transaction.known(&[(tenant, id)]).await?.into_values().map(|it| it.seq);
                    let found = transaction.records(&stored.collect()).await?;
                    let Some(heir) = found.first().map(|it| it.seq) else { break };
                    self.hold(found);
                    heir
                }
            };
            heirs.push(seq);
        }
        Ok(heirs)
    }

    async fn issue_tickets(
        &mut self,
        transaction: &mut Transaction<'_>,
        works: &[Work],
        started: Vec<(usize, Start, Arc<Record>)>,
    ) -> Result<Vec<(usize, Ticket)>> {
        let policy = |record: &Record| self.rules.policies.of(&record.vendor);
        let wanted =
            started.iter().map(|(.., record)| (record.seq, policy(record).terms.fingerprint));
        let contents = transaction.contents(&wanted.collect::<Vec<_>>()).await?;
        let mut tickets = Vec::with_capacity(started.len());
        for (job, start, record) in started {
            let content = contents.get(&record.seq).ok_or_else(|| missing(record.seq))?;
            let message = content.message()?;
            let policy = self.rules.policies.of(&record.vendor);
            let task = match start {
                Start::Call => {
                    let request = content.request()?.or_else(|| {
                        let composer = &works[job].claim.as_ref()?.compose;
                        let request = composer.compose(&record, &message)?;
                        let terms = policy.terms.fingerprint;
                        self.writes.requests.push((record.seq, terms, json(&request)));
                        Some(request)
                    });
                    Task::Call { request, deadline: transaction.began + policy.timeout }
                }
                Start::Look { not_before } => {
                    Task::Look { began: self.now, wait: not_before.since(self.now) }
                }
                Start::CheckBack => Task::CheckBack,
                Start::Read => Task::Read,
            };
            tickets.push((job, Ticket { record, message, task }));
        }
        Ok(tickets)
    }
}
