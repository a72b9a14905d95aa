//! Tells new submissions from duplicates and conflicts.

use std::collections::HashMap;

use super::{Draft, Origin, Row};
use crate::{
    ledger::{
        Admission, LedgerError, Lineage, Offer, Result, Routing, Submission,
        batch::{Known, Name},
        retention::ERASED_HASH,
    },
    model::{
        Evidence, Facts, Half, Notification, NotificationId, Objection, Original, Record, Seq,
    },
};

impl<'a> Draft<'a> {
    pub(super) fn admit(
        &mut self,
        jobs: &'a [Vec<Submission>],
        mut known: HashMap<Name, Known>,
        seqs: Vec<Seq>,
    ) -> Result<Vec<Vec<Admission>>> {
        let mut seqs = seqs.into_iter();
        let mut admit = |submission| self.admit_one(submission, &mut known, &mut seqs);
        jobs.iter().map(|job| job.iter().map(&mut admit).collect()).collect()
    }

    fn admit_one(
        &mut self,
        submission: &'a Submission,
        known: &mut HashMap<Name, Known>,
        seqs: &mut impl Iterator<Item = Seq>,
    ) -> Result<Admission> {
        if let Some(first) = known.get(&submission.name()) {
            if !is_duplicate(&submission.offer, first) {
                return Ok(Admission::Conflict);
            }
            self.note_delivery(first.seq, submission, true)?;
            return Ok(Admission::Duplicate(first.seq));
        }
        let (Offer::Routed(notification, routing), Some(seq)) = (&submission.offer, seqs.next())
        else {
            return Ok(Admission::NotRouted);
        };
        if let Some(limits) = self.rules.policies.limits.get(&submission.tenant)
            && let Err(pressure) =
                self.intake.let_in(&submission.tenant, limits, notification.priority, self.now)
        {
            return Ok(Admission::Deferred(pressure));
        }
        if let Some(lineage) = &submission.lineage {
            if let Some(objection) = self.mark_original(lineage, &submission.id)? {
                return Ok(Admission::Refused(objection));
            }
            self.writes.deeds.push(&lineage.deed);
        }
        self.receive(seq, submission, notification, routing)?;
        self.note_delivery(seq, submission, false)?;
        self.take_place(seq)?;
        let (hash, defaults) = (routing.hash.clone(), routing.defaults.clone());
        known.insert(submission.name(), Known { seq, hash, defaults });
        Ok(Admission::New(self.record(seq)?.clone()))
    }

    fn mark_original(
        &mut self,
        lineage: &Lineage,
        child: &'a NotificationId,
    ) -> Result<Option<Objection>> {
        if let Original::Archived(correction) = &lineage.original {
            let number = correction.archive_entry;
            return Ok(match self.open_entries.remove(&number) {
                None => Some(Objection::Closed),
                Some(now) if lineage.revision.is_some_and(|shown| shown != now) => {
                    Some(Objection::Changed(now))
                }
                Some(_) => {
                    self.writes.mended.push((number, child));
                    None
                }
            });
        }
        let Some(parent) = lineage.parent.filter(|seq| self.rows.contains_key(seq)) else {
            return Ok(Some(Objection::Closed));
        };
        let replayed = Evidence::ReplayedAs(child.clone(), lineage.warrant.clone());
        match self.expect_revision(parent, lineage.revision)? {
            None => Ok(self.apply(parent, &replayed, None)?.objection),
            objection => Ok(objection),
        }
    }

    fn receive(
        &mut self,
        seq: Seq,
        Submission { tenant, id, lineage, .. }: &Submission,
        notification: &'a Notification,
        routing: &'a Routing,
    ) -> Result<()> {
        let mut current = Record {
            seq,
            tenant: tenant.clone(),
            id: id.clone(),
            key: self.rules.namespace.key(tenant, id),
            vendor: routing.vendor.clone(),
            route: routing.route.clone(),
            created_at: self.now,
            send_at: notification.send_at,
            expires_at: notification.expires_at,
            priority: notification.priority,
            purpose: notification.message.purpose(),
            facts: Facts { half: notification.prepare.then(Half::default), ..Facts::default() },
        };
        // The history can never be erased, so only the facts get a correction's hashes.
        let origin = lineage
            .iter()
            .map(|it| Evidence::ReplayOf(it.original.without_hashes(), it.warrant.clone()));
        let known: Vec<_> = origin.chain(self.gap.map(Evidence::Forgotten)).collect();
        let applied = current.receive(&known, &self.rules.policies, self.now);
        current.facts.replay_of = lineage.as_ref().map(|it| it.original.clone());
        self.rows.insert(
            seq,
            Row { origin: Origin::New(notification, routing), current: current.into() },
        );
        self.write_down(seq, &applied, [None; 2], None)
    }

    fn note_delivery(&mut self, seq: Seq, submission: &Submission, duplicate: bool) -> Result<()> {
        if let Some(receipt) = submission.receipt.clone()
            && !self.unreadable.contains(&seq)
        {
            // Retention removed it a moment ago. When the group starts again, the ID is new.
            self.record(seq).map_err(|_| LedgerError::Contended)?;
            self.apply(seq, &Evidence::Delivery { receipt, duplicate }, None)?;
        }
        Ok(())
    }
}

fn is_duplicate(offer: &Offer, first: &Known) -> bool {
    match offer {
        Offer::IdOnly => true,
        // Nothing is left to compare it with.
        _ if first.hash.0 == ERASED_HASH => true,
        Offer::Routed(_, routing) if routing.defaults == first.defaults => {
            routing.hash == first.hash
        }
        Offer::Routed(notification, _) | Offer::Refused(notification) => {
            notification.message.hash(&first.defaults) == first.hash
        }
    }
}
