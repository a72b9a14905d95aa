//! Claims due rows, as far as each vendor's gate allows.

use std::{collections::BTreeSet, sync::Arc};

use super::Draft;
use crate::{
    ledger::{Claim, Result, Work, due::Outlook, store::Transaction},
    model::{Evidence, Gate, Gates, Lane, Passage, Record, Sign, Time},
};

/// What a claim has started for one row.
pub(super) enum Start {
    Call,
    Look {
        not_before: Time,
    },
    CheckBack,
    /// The breaker's probe, which leaves the row as it is.
    Read,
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
            signs
                .iter()
                .for_each(|&sign| gate.hear(sign, self.rules.policies.of(vendor), self.now));
        }
        Ok(locked)
    }

    pub(super) async fn claim(
        &mut self,
        transaction: &mut Transaction<'_>,
        claim: &Claim,
    ) -> Result<Vec<(Start, Arc<Record>)>> {
        let (Claim { vendor, lane, .. }, now) = (claim, self.now);
        let policy = self.rules.policies.of(vendor);
        let mut gate = self.gates.get(vendor).cloned().unwrap_or_default();
        let limit = claim.limit.min(gate.allowance(*lane, policy, now));
        if limit == 0 || !self.may_claim {
            return Ok(Vec::new());
        }
        let outlook = Outlook { policies: &self.rules.policies, gates: &self.gates, now };
        let passage = if *lane == Lane::Calls { outlook.passage(vendor) } else { Passage::Open };
        let gentlest = outlook.for_trial(vendor).filter(|_| passage != Passage::Open);
        let mut due = transaction.due(gentlest.as_slice(), limit).await?;
        if due.is_empty() {
            due = transaction.due(&outlook.supplies(vendor, *lane), limit).await?;
        }

        if *lane == Lane::Calls {
            due = transaction.unfenced(&self.fences, due).await?;
        }

        let mut started = Vec::new();
        if passage == Passage::Read {
            started = due;
        } else {
            let (seqs, turn): (Vec<_>, _) =
                (due.iter().map(|it| it.seq).collect(), Evidence::Turn(vendor.clone(), *lane));
            self.hold(due);
            for seq in seqs {
                if self.apply(seq, &turn, None)?.started.is_some() {
                    started.push(self.record(seq)?.clone());
                }
            }
        }

        let not_before = match lane {
            Lane::Looks => gate.book_lookups(started.len(), policy, now),
            _ => now,
        };
        if *lane == Lane::Calls {
            gate.start_calls(started.len(), policy, now);
        }
        self.gates.insert(vendor.clone(), gate);
        let start = || match lane {
            Lane::Calls if passage == Passage::Read => Start::Read,
            Lane::Calls => Start::Call,
            Lane::Looks => Start::Look { not_before },
            Lane::CheckBacks | Lane::Timers => Start::CheckBack,
        };
        Ok(started.into_iter().map(|record| (start(), record)).collect())
    }
}
