//! Records evidence, claims due rows, and issues the tickets for them.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    Draft, Origin, Row,
    claim::{Start, Started},
};
use crate::{
    ledger::{
        Change, Changed, Result, Task, Ticket, Work, Worked, batch::Content, rows::json,
        store::Transaction,
    },
    model::{Applied, Compose, Evidence, Facts, Objection, Record, Seq, State},
};

impl<'a> Draft<'a> {
    /// Every change comes before any claim, so that a cancellation in the same group wins.
    pub(super) async fn work(
        &mut self,
        transaction: &mut Transaction<'_>,
        works: &'a [Work],
    ) -> Result<Vec<Worked>> {
        let mut answers: Vec<_> = works.iter().map(|_| Worked::default()).collect();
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
                if lane.is_some() {
                    let started = self.repeat_on_request(transaction, record.clone()).await?;
                    answers[job].tickets.push(self.issue_ticket(started, None));
                }
                answers[job].changed.push(Some(Changed { record, entries, objection }));
            }
        }
        self.hear_kept_callbacks(transaction).await?;
        for (job, work) in works.iter().enumerate() {
            let Some(claim) = &work.claim else { continue };
            let claimed = self.claim(transaction, claim).await?;
            let answer = &mut answers[job];
            for started in claimed.started {
                answer.tickets.push(self.issue_ticket(started, Some(&*claim.compose)));
            }
            answer.passed_over = claimed.passed_over;
            answer.waits_for_uploads = claimed.waits_for_uploads;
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
        let is_put_back = matches!(evidence, Evidence::PutBack);
        if is_put_back {
            self.reindexed.insert(seq);
        }
        let after = self.record(seq)?;
        // It had given way to another, which must now give way to it.
        let went_anyway =
            !was_sent && after.state() == State::Sent && after.facts.superseded_by.is_some();
        let is_revived =
            (after.can_be_stopped() && !was_open) || (after.holds_its_effect() && !held);
        if after.is_committed() && !was_committed {
            self.take_place(seq)?;
        } else if (is_revived || went_anyway || is_put_back) && after.purpose.order.is_some() {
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

    /// For the one call that a change can start: the repeat that a person asks for.
    async fn repeat_on_request(
        &self,
        transaction: &mut Transaction<'_>,
        record: Arc<Record>,
    ) -> Result<Started> {
        let terms = self.rules.policies.of(&record.vendor).terms.fingerprint;
        let content = transaction.contents(&[(record.seq, terms)]).await?.take(&record, terms)?;
        Ok(Started { start: Start::Call { size: 0, probes: Vec::new() }, record, content })
    }

    fn issue_ticket(&mut self, started: Started, composer: Option<&dyn Compose>) -> Ticket {
        let Started { start, record, content: Content { message, fixed_request } } = started;
        let policy = self.rules.policies.of(&record.vendor);
        let task = match start {
            Start::Call { size, probes } => {
                // A new request is stored with the claim, in case this call ends in doubt.
                let request = fixed_request.or_else(|| {
                    let request = composer?.compose(&record, &message)?;
                    let terms = policy.terms.fingerprint;
                    self.writes.requests.push((record.seq, terms, json(&request)));
                    Some(request)
                });
                let lease = self.rules.own_calls.hold(&record);
                Task::Call { request, deadline: self.began + policy.timeout, lease, size, probes }
            }
            Start::Look { not_before } => {
                Task::Look { began: self.now, wait: not_before.since(self.now) }
            }
            Start::CheckBack => Task::CheckBack,
            Start::Read => Task::Read,
        };
        Ticket { record, message, task }
    }
}
