//! The state of one comparison, which its three steps share.

use super::{
    open_doubts::OpenDoubts,
    report::{Discrepancy, DiscrepancyKind, DiscrepancyReporter, StatementSummary},
    scratch::ScratchDatabase,
    status_words::StatusWords,
};
use crate::{
    ledger::{Change, WorkRequest},
    model::VendorName,
    ops::{context::Ops, error::Result},
};

pub(super) struct Comparison<'a> {
    pub ops: &'a Ops,
    /// The vendor that the operator says the statement is from.
    pub vendor: &'a VendorName,
    /// If false, discrepancies are reported and the ledger is not changed.
    pub records_evidence: bool,
    pub status_words: StatusWords,
    pub scratch: ScratchDatabase,
    pub reporter: DiscrepancyReporter<'a>,
    pub summary: StatementSummary,
    /// Whether any row was matched by our idempotency key, which shows that the statement has keys.
    pub has_our_keys: bool,
    /// Whether the statement lists a message with no key that matches no notification, or one that
    /// the ledger has only with another vendor. The first could come from a call whose reply was
    /// lost, and the second suggests that this is another vendor's statement.
    pub has_unmatched_messages: bool,
    /// How many of this vendor's SENT notifications the statement lists.
    pub sent_and_listed: u64,
    /// Whether the statement is a mail server's log.
    pub is_log: bool,
    /// Loaded when the first row that can only be a hint is read.
    pub doubts: Option<OpenDoubts>,
}

impl Comparison<'_> {
    /// Counts a discrepancy, and passes it to the caller.
    pub fn report(&mut self, discrepancy: Discrepancy) -> Result<()> {
        *self.summary.discrepancies.entry(discrepancy.kind).or_default() += 1;
        Ok((self.reporter)(discrepancy).map_err(anyhow::Error::from)?)
    }

    pub fn has_reported(&self, kind: DiscrepancyKind) -> bool {
        self.summary.discrepancies.contains_key(&kind)
    }

    /// Commits the changes if this comparison records evidence, and counts those that took effect.
    pub async fn commit(&mut self, changes: Vec<Change>) -> Result<()> {
        if !self.records_evidence || changes.is_empty() {
            return Ok(());
        }
        let committed = self.ops.ledger.work(WorkRequest { changes, claim: None }).await?;
        for changed in committed.changed.into_iter().flatten() {
            if changed.error.is_none() && !changed.entries.is_empty() {
                self.summary.applied += 1;
            }
        }
        Ok(())
    }
}
