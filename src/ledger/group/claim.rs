//! Claims due rows, as far as each vendor's gate allows.

use std::{collections::BTreeSet, sync::Arc};

use super::Draft;
use crate::{
    ledger::{
        Claim, Result, Work,
        batch::Content,
        due::{DueRow, Outlook, Sizes},
        store::Transaction,
    },
    model::{Evidence, Gate, Gates, Group, Lane, Passage, Record, Seq, Sign, Time, UploadRoom},
};

/// How many more rows a claim reads once it has met some that must wait with their group.
const LOOK_AHEAD: usize = 512;

/// What a claim has started for one row.
pub(super) enum Start {
    Call {
        size: usize,
        /// The refused groups for which this call is the probe.
        probes: Vec<Group>,
    },
    Look {
        not_before: Time,
    },
    CheckBack,
    /// The breaker's probe, which leaves the row as it is.
    Read,
}

pub(super) struct Started {
    pub start: Start,
    pub record: Arc<Record>,
    pub content: Content,
}

#[derive(Default)]
pub(super) struct Claimed {
    pub started: Vec<Started>,
    /// Rows that left the head of the queue without a call: held with their group, or set aside.
    pub passed_over: usize,
    pub waits_for_uploads: bool,
}

/// One claim, while it is being filled.
struct Filling<'c> {
    claim: &'c Claim,
    limit: usize,
    passage: Passage,
    gate: Gate,
    uploads: UploadRoom,
    /// The database still lists these as due, since a group writes only at its end.
    seen: BTreeSet<Seq>,
    claimed: Claimed,
}

impl Draft<'_> {
    /// Reads every gate, and locks those that this group can change. Returns those, as they were.
    pub(super) async fn open_gates(
        &mut self,
        transaction: &mut Transaction<'_>,
        works: &[Work],
    ) -> Result<Gates> {
        let claims = || {
            works
                .iter()
                .flat_map(|work| &work.claim)
                .filter(|it| matches!(it.lane, Lane::Calls | Lane::Looks))
        };
        if claims().next().is_none() {
            return Ok(Gates::new());
        }
        (self.gates, self.fences) = transaction.gates().await?;
        let can_change = |claim: &&Claim| {
            self.rules.policies.of(&claim.vendor).rate.is_some()
                || self.gates.get(&claim.vendor).is_some_and(|gate| !gate.is_calm())
                || claim.signs.iter().any(|sign| !matches!(sign, Sign::Worked { .. }))
        };
        let changing: BTreeSet<_> =
            claims().filter(can_change).map(|claim| &claim.vendor).collect();
        let locked = transaction.lock_shared::<Gate>(changing).await?;
        self.gates.extend(locked.clone());
        for Claim { vendor, signs, .. } in
            claims().filter(|claim| locked.contains_key(&claim.vendor))
        {
            let gate = self.gates.entry(vendor.clone()).or_default();
            gate.groups.forget_unused(self.now);
            for sign in signs {
                gate.hear(sign.clone(), self.rules.policies.of(vendor), self.now);
            }
        }
        Ok(locked)
    }

    pub(super) async fn claim(
        &mut self,
        transaction: &mut Transaction<'_>,
        claim: &Claim,
    ) -> Result<Claimed> {
        let (Claim { vendor, lane, .. }, now, rules) = (claim, self.now, self.rules);
        let policy = rules.policies.of(vendor);
        let gate = self.gates.get(vendor).cloned().unwrap_or_default();
        let limit = claim.limit.min(gate.allowance(*lane, policy, now));
        if limit == 0 || !self.may_claim {
            return Ok(Claimed::default());
        }
        let outlook = Outlook { policies: &rules.policies, gates: &self.gates, now };
        let passage = if *lane == Lane::Calls { outlook.passage(vendor) } else { Passage::Open };
        let gentlest = outlook.for_trial(vendor).filter(|_| passage != Passage::Open);
        let supplies = outlook.supplies(vendor, *lane);
        let set_aside_before = transaction.rows_set_aside.len();
        let mut filling = Filling {
            claim,
            limit,
            passage,
            gate,
            uploads: claim.uploads,
            seen: BTreeSet::new(),
            claimed: Claimed::default(),
        };

        let mut due = transaction.due(gentlest.as_slice(), Sizes::Any, limit).await?;
        if due.is_empty() {
            due = transaction.due(&supplies, Sizes::Any, limit).await?;
        }
        self.start_rows(transaction, &mut filling, due).await?;

        // Rows that must wait do not keep the slots from those behind them.
        let Claimed { ref started, passed_over, waits_for_uploads } = filling.claimed;
        if started.len() < limit && (passed_over > 0 || waits_for_uploads) {
            let sizes = if waits_for_uploads { Sizes::Small } else { Sizes::Any };
            let more = if passed_over > 0 { limit + LOOK_AHEAD } else { limit };
            let due = transaction.due(&supplies, sizes, more).await?;
            self.start_rows(transaction, &mut filling, due).await?;
        }

        let Filling { mut gate, mut claimed, .. } = filling;
        claimed.passed_over += transaction.rows_set_aside.len() - set_aside_before;
        claimed.waits_for_uploads &= claimed.started.len() < limit;
        match lane {
            Lane::Calls => gate.start_calls(claimed.started.len(), policy, now),
            Lane::Looks => {
                let not_before = gate.book_lookups(claimed.started.len(), policy, now);
                claimed.started.iter_mut().for_each(|it| it.start = Start::Look { not_before });
            }
            Lane::CheckBacks | Lane::Timers => {}
        }
        self.gates.insert(vendor.clone(), gate);
        Ok(claimed)
    }

    async fn start_rows(
        &mut self,
        transaction: &mut Transaction<'_>,
        filling: &mut Filling<'_>,
        mut due: Vec<DueRow>,
    ) -> Result<()> {
        let Claim { vendor, lane, .. } = filling.claim;
        if *lane == Lane::Timers {
            return due
                .into_iter()
                .try_for_each(|row| self.give_turn(filling.claim, row.record).map(drop));
        }
        if *lane == Lane::Calls {
            due = transaction.unfenced(&self.fences, due).await?;
        }
        due.retain(|row| !filling.seen.contains(&row.record.seq));
        let due = self.as_many_as_fit(filling, due);

        let terms = self.rules.policies.of(vendor).terms.fingerprint;
        let wanted: Vec<_> = due.iter().map(|row| (row.record.seq, terms)).collect();
        let mut contents = transaction.contents(&wanted).await?;
        for row in due {
            if filling.claimed.started.len() == filling.limit {
                break;
            }
            let seq = row.record.seq;
            filling.seen.insert(seq);
            match contents.take(&row.record, terms) {
                Ok(content) => self.start_row(filling, row, content)?,
                Err(error) => transaction.set_aside(seq, &error).await?,
            }
        }
        Ok(())
    }

    /// Keeps to the transaction's bytes and the vendor's uploads. Each claim gets at least one row.
    fn as_many_as_fit(&mut self, filling: &mut Filling, due: Vec<DueRow>) -> Vec<DueRow> {
        let (mut uploads, mut fitting) = (filling.uploads, Vec::new());
        for row in due {
            if self.claim_bytes == 0 && !fitting.is_empty() {
                break;
            }
            if uploads.take(row.size) {
                self.claim_bytes = self.claim_bytes.saturating_sub(row.size);
                fitting.push(row);
            } else {
                filling.claimed.waits_for_uploads = true;
            }
        }
        fitting
    }

    fn start_row(&mut self, filling: &mut Filling, row: DueRow, content: Content) -> Result<()> {
        let (Claim { vendor, lane, compose, .. }, DueRow { record, size }) = (filling.claim, row);
        let (seq, policy, now) = (record.seq, self.rules.policies.of(vendor), self.now);
        if filling.passage == Passage::Read {
            filling.claimed.started.push(Started { start: Start::Read, record, content });
            return Ok(());
        }

        let holds = &mut filling.gate.groups;
        let mut refused = Vec::new();
        if *lane == Lane::Calls {
            refused = holds.among(|kind| compose.group_name(kind, &content.message), now);
        }
        for group in &refused {
            if let Some(until) = holds.wait(group, seq, policy, now) {
                let held =
                    Evidence::GroupRefused { vendor: vendor.clone(), kind: group.kind, until };
                self.hold(vec![record]);
                self.apply(seq, &held, None)?;
                self.reindexed.insert(seq);
                filling.claimed.passed_over += 1;
                return Ok(());
            }
        }

        if self.give_turn(filling.claim, record)? {
            refused.iter().for_each(|group| holds.start_probe(group, policy, now));
            filling.uploads.take(size);
            let start = match lane {
                Lane::Calls => Start::Call { size, probes: refused },
                Lane::Looks => Start::Look { not_before: now },
                Lane::CheckBacks | Lane::Timers => Start::CheckBack,
            };
            let record = self.record(seq)?.clone();
            filling.claimed.started.push(Started { start, record, content });
        }
        Ok(())
    }

    /// Returns whether the rules started something for a worker to do.
    fn give_turn(&mut self, claim: &Claim, record: Arc<Record>) -> Result<bool> {
        let seq = record.seq;
        self.hold(vec![record]);
        let turn = Evidence::Turn(claim.vendor.clone(), claim.lane);
        let has_started = self.apply(seq, &turn, None)?.started.is_some();
        if !has_started {
            self.reindexed.insert(seq);
        }
        Ok(has_started)
    }
}
