//! Step 3: checks the notifications that the statement does not list.
//!
//! Absence proves nothing unless the operator declares the statement complete for a period, and
//! nothing in the statement contradicts that. Only then does an UNKNOWN notification become FAILED.

use super::{
    comparison::Comparison,
    report::{Discrepancy, DiscrepancyKind},
};
use crate::{
    ledger::{Change, NotificationFilter},
    model::{Call, Input, ManualResolution, Record, State, Time},
    ops::{error::Result, resource::MAX_PAGE_SIZE},
};

/// How many unlisted SENT notifications are named when no period is declared. There can be very
/// many, because one day's statement leaves out most of a ledger.
const MAX_NAMED: u64 = 20;

impl Comparison<'_> {
    /// `period` is the start and end of the time for which the statement is declared complete.
    pub(super) async fn check_unlisted(&mut self, period: Option<(Time, Time)>) -> Result<()> {
        let Some((from, until)) = period else { return self.name_some_unlisted().await };
        // The SENT notifications come first, because a missing one shows that absence proves
        // nothing.
        self.check_unlisted_sent(from, until).await?;
        self.check_unlisted_unknown(from, until).await
    }

    /// Reports each notification that was sent within the period, and so should be listed.
    async fn check_unlisted_sent(&mut self, from: Time, until: Time) -> Result<()> {
        let mut cursor = Some(i64::MAX);
        while let Some(records) = self.next_unlisted(State::Sent, &mut cursor).await? {
            for record in &records {
                if record.delivery_state.first_call_at >= Some(from)
                    && record.sent_at() <= Some(until)
                {
                    self.report(Discrepancy::for_notification(
                        DiscrepancyKind::Missing,
                        record,
                        "It was SENT within the period, but the export does not list it.",
                    ))?;
                }
            }
        }
        Ok(())
    }

    /// Reports each UNKNOWN notification that the statement would list if it had been sent, and
    /// resolves it as FAILED if absence can be believed.
    async fn check_unlisted_unknown(&mut self, from: Time, until: Time) -> Result<()> {
        let blocker = self.why_absence_proves_nothing();
        if let Some(why) = blocker {
            self.summary.notes.push(format!(
                "This export cannot show that a message was not sent, because {why}."
            ));
        }
        let ops = self.ops;
        let vendor = self.vendor;
        let policy = ops.config.policies.of(vendor);
        // A call can take effect until `settle` after its deadline, so the period must include
        // that.
        let is_covered = |call: &Call| {
            from <= call.began
                && call.deadline + policy.settle <= until
                && call.fingerprint == policy.identity.fingerprint
        };
        let note = format!(
            "absent from a statement of `{vendor}` that is complete from {from} until {until}"
        );
        let resolve_as_failed =
            Input::Resolve { resolution: ManualResolution::Failed, by: ops.actor(), note };

        let mut not_covered = 0;
        let mut cursor = Some(i64::MAX);
        while let Some(records) = self.next_unlisted(State::Unknown, &mut cursor).await? {
            let mut changes = Vec::new();
            for record in records {
                let is_idle =
                    record.call_in_flight().is_none() && record.delivery_state.resend.is_none();
                if !is_idle || !record.unresolved_doubts().all(is_covered) {
                    not_covered += 1;
                    continue;
                }
                self.report(Discrepancy::for_notification(
                    DiscrepancyKind::Absent,
                    &record,
                    "It is UNKNOWN, its calls were within the period, and the export does not list \
                     it.",
                ))?;
                if blocker.is_none() {
                    changes.push(Change {
                        revision: Some(record.delivery_state.history_len),
                        ..Change::new(record.seq, resolve_as_failed.clone())
                    });
                }
            }
            self.commit(changes).await?;
        }
        if not_covered > 0 {
            self.summary.notes.push(format!(
                "UNKNOWN notifications that the export neither lists nor covers: {not_covered}. \
                 Each has a call outside the period, or to another vendor or account. Resolve them \
                 with `didsend resolve`."
            ));
        }
        Ok(())
    }

    /// Returns a reason if a message could have been sent without being recognised in the
    /// statement.
    fn why_absence_proves_nothing(&self) -> Option<&'static str> {
        if self.has_reported(DiscrepancyKind::Unreadable) {
            Some("some rows could not be read")
        } else if self.has_reported(DiscrepancyKind::Missing) {
            Some("it leaves out messages that were sent in the period, and so is not complete")
        } else if !self.has_our_keys {
            Some(
                "no row has a `reference` with one of didsend's idempotency keys, which is the \
                 only way to recognise a message whose reply was lost",
            )
        } else if self.has_unmatched_messages {
            Some(
                "it has messages that match no notification at this vendor, and any of them may be \
                 an UNKNOWN one",
            )
        } else {
            None
        }
    }

    /// With no period declared, names the newest unlisted SENT notifications, and changes nothing.
    async fn name_some_unlisted(&mut self) -> Result<()> {
        let counts = self.ops.ledger.state_counts().await?.into_iter();
        let sent: u64 = counts
            .filter(|count| count.vendor == *self.vendor && count.state == State::Sent)
            .map(|count| count.total)
            .sum();
        let unlisted = sent.saturating_sub(self.sent_and_listed);
        let mut left_to_name = unlisted.min(MAX_NAMED);
        let mut cursor = Some(i64::MAX);
        while left_to_name > 0
            && let Some(records) = self.next_unlisted(State::Sent, &mut cursor).await?
        {
            for record in records.iter().take(usize::try_from(left_to_name).unwrap_or(0)) {
                self.report(Discrepancy::for_notification(
                    DiscrepancyKind::Missing,
                    record,
                    "It is SENT, and is not listed. It may be from outside the export's period.",
                ))?;
                left_to_name -= 1;
            }
        }
        let advice = "If the export is complete for a period, give --complete-from and \
                      --complete-until, so that didsend can check what it leaves out.";
        if unlisted > MAX_NAMED {
            self.summary.notes.push(format!(
                "{unlisted} SENT notifications are not listed, and the newest {MAX_NAMED} are \
                 named. {advice}"
            ));
        } else if unlisted > 0 {
            self.summary.notes.push(advice.into());
        }
        Ok(())
    }

    /// Returns the next page of this vendor's notifications in `state`, without those that the
    /// statement mentions, and advances `cursor`. Returns `None` after the last page.
    async fn next_unlisted(
        &mut self,
        state: State,
        cursor: &mut Option<i64>,
    ) -> Result<Option<Vec<Record>>> {
        let Some(before) = *cursor else { return Ok(None) };
        let filter = NotificationFilter {
            state: Some(state),
            vendor: Some(self.vendor.clone()),
            ..NotificationFilter::default()
        };
        let page = self.ops.ledger.list_notifications(&filter, Some(before), MAX_PAGE_SIZE).await?;
        let seqs: Vec<_> = page.items.iter().map(|stored| stored.record.seq.0).collect();
        let mentioned = self.scratch.mentioned_among(&seqs).await?;
        *cursor = page.next;
        let records = page.items.into_iter().map(|stored| stored.record);
        Ok(Some(records.filter(|record| !mentioned.contains(&record.seq.0)).collect()))
    }
}
