//! Reports the rows that resemble an UNKNOWN notification, but prove nothing about it. An operator
//! can accept the unambiguous ones as their own finding.

use std::time::Duration;

use super::{
    comparison::Comparison,
    open_doubts::{Clue, Hint, OpenDoubts},
    report::{Discrepancy, DiscrepancyKind},
};
use crate::{
    intake::file::statement::StatementCells,
    ledger::{AuditEntry, Change, NotificationFilter, ResourceKind, WorkRequest},
    model::{Input, RecipientQuery, Record, State},
    ops::{error::Result, resource::MAX_PAGE_SIZE},
};

const FINDINGS_PER_COMMIT: usize = 500;

impl Comparison<'_> {
    /// Returns whether the row resembles any UNKNOWN notification.
    pub(super) async fn add_hint(&mut self, line: u64, cells: &StatementCells) -> Result<bool> {
        if self.doubts.is_none() {
            self.doubts = Some(OpenDoubts::load(self.ops, self.vendor).await?);
        }
        Ok(self.doubts.as_mut().is_some_and(|doubts| doubts.add_row(line, cells)))
    }

    /// A notification for which the statement has evidence needs no hint. Returns a finding for each
    /// unambiguous hint.
    pub(super) async fn report_hints(&mut self, note: Option<&str>) -> Result<Vec<Change>> {
        let doubts = self.doubts.take().unwrap_or_default().notifications;
        let seqs: Vec<_> = doubts.keys().map(|seq| seq.0).collect();
        let mentioned = self.scratch.mentioned_among(&seqs).await?;
        let mut findings = Vec::new();
        for (record, hints) in
            doubts.values().filter(|(record, _)| !mentioned.contains(&record.seq.0))
        {
            let only = match hints.as_slice() {
                [only]
                    if only.is_in_time
                        && !only.is_shared
                        && !self.fits_a_sent_one(record, only).await? =>
                {
                    Some(only)
                }
                _ => None,
            };
            for hint in hints {
                self.report(Discrepancy {
                    line: Some(hint.line),
                    message_ids: Vec::from_iter(hint.message_id.clone()),
                    is_unambiguous: only.is_some(),
                    ..Discrepancy::for_notification(
                        DiscrepancyKind::Hint,
                        record,
                        &describe(hint, only.is_some()),
                    )
                })?;
            }
            findings.extend(only.map(|hint| self.finding(record, hint, note)).transpose()?);
        }
        Ok(findings)
    }

    /// Whether the row may be the message of a SENT notification whose message ID we never learned.
    async fn fits_a_sent_one(&mut self, doubtful: &Record, hint: &Hint) -> Result<bool> {
        let Clue::Recipient(to) = &hint.clue else { return Ok(false) };
        let filter = NotificationFilter {
            state: Some(State::Sent),
            vendor: Some(self.vendor.clone()),
            addresses: Some(
                RecipientQuery::new(to, self.ops.config.policies.default_region).certain,
            ),
            ..NotificationFilter::default()
        };
        let sent = self.ops.ledger.list_notifications(&filter, None, MAX_PAGE_SIZE).await?.items;
        let earliest = Some(doubtful.created_at - Duration::from_hours(1));
        Ok(sent.iter().any(|other| {
            other.record.vendor_message_id().is_none() && other.record.sent_at() >= earliest
        }))
    }

    /// Records the findings if the operator accepts them, and otherwise says how to accept them.
    pub(super) async fn finish_hints(&mut self, findings: &[Change], accepts: bool) -> Result<()> {
        if accepts {
            for changes in findings.chunks(FINDINGS_PER_COMMIT) {
                let committed = self
                    .ops
                    .ledger
                    .work(WorkRequest { changes: changes.into(), claim: None })
                    .await?;
                let accepted =
                    committed.changed.iter().flatten().filter(|changed| changed.error.is_none());
                self.summary.accepted_hints += accepted.count() as u64;
            }
        } else if !findings.is_empty() {
            self.summary.notes.push(format!(
                "UNKNOWN notifications that match exactly one row by recipient and time: {}. If \
                 nothing else sends through this account, --accept-hints resolves them as sent, in \
                 your name.",
                findings.len()
            ));
        }
        if self.summary.discrepancies.get(&DiscrepancyKind::Hint) > Some(&(findings.len() as u64)) {
            let note = "didsend changes nothing for an ambiguous hint. Look at that line of the \
                        export, and record what you find with `didsend resolve`.";
            self.summary.notes.push(note.into());
        }
        Ok(())
    }

    /// The finding is refused if the notification has changed since it was read.
    fn finding(&self, record: &Record, hint: &Hint, source: Option<&str>) -> Result<Change> {
        let source = source.map(|source| format!(" ({source:.1000})")).unwrap_or_default();
        let note = format!(
            "line {} of a statement{source} has the same recipient, at the time of the call",
            hint.line
        );
        let audit_entry = AuditEntry {
            tenant: Some(record.tenant.clone()),
            id: Some(record.id.to_string()),
            detail: Some("as sent".into()),
            ..self.ops.audit_entry("resolve", ResourceKind::Notification, Some(&note))?
        };
        let input = Input::resolve_as_sent(hint.message_id.clone(), self.ops.actor(), note);
        Ok(Change {
            revision: Some(record.delivery_state.history_len),
            audit_entry: Some(audit_entry.dropping_request().into()),
            ..Change::new(record.seq, input)
        })
    }
}

fn describe(Hint { clue, status, is_in_time, .. }: &Hint, is_unambiguous: bool) -> String {
    match clue {
        Clue::Key(_) => {
            "Postfix read its Message-ID, but the queue manager has no line for it. It may \
            have been refused, cut off or put on hold, or the log may have a gap."
                .into()
        }
        Clue::MessageId(_) => {
            format!(
                "A message ({status}) has the Message-ID that its producer gave, which other mail may have too."
            )
        }
        Clue::Recipient(_) if is_unambiguous => {
            format!(
                "One message ({status}) went to its recipient at the time of its call, and matches \
                 no other notification."
            )
        }
        Clue::Recipient(_) if *is_in_time => format!(
            "A message ({status}) went to its recipient at the time of its call, but other \
             messages or notifications match too."
        ),
        Clue::Recipient(_) => {
            format!(
                "A message ({status}) without didsend's idempotency key went to one of its \
                 recipients. The time of that message was not read."
            )
        }
    }
}
