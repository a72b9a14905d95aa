//! What it means that an export does not list a notification: nothing, unless it is complete.

use super::{Audit, Discrepancy, Kind};
use crate::{
    ledger::{Change, Filter},
    model::{Call, Evidence, Finding, Record, State, Time},
    ops::{Result, resource::LARGEST_PAGE},
};

/// A day's export leaves out most of a ledger, so with no period only so many are named.
const NAMED: u64 = 20;

impl Audit<'_> {
    pub(super) async fn judge_unlisted(&mut self, period: Option<(Time, Time)>) -> Result<()> {
        let Some((from, until)) = period else { return self.name_some_unlisted().await };
        let mut cursor = Some(i64::MAX);
        while let Some(records) = self.unlisted(State::Sent, &mut cursor).await? {
            let is_within =
                |it: &&Record| it.facts.first_call_at >= Some(from) && it.sent_at() <= Some(until);
            for record in records.iter().filter(is_within) {
                self.tell(Discrepancy::of_row(
                    Kind::Missing,
                    record,
                    "It is SENT within the period, and is not listed.",
                ))?;
            }
        }
        let obstacle = self.why_absence_proves_nothing();
        self.summary
            .remarks
            .extend(obstacle.map(|why| format!("No absence counts as evidence, since {why}.")));

        let (ops, vendor) = (self.ops, self.statement.vendor.clone());
        let (policy, mut cursor) = (ops.config.policies.of(&vendor), Some(i64::MAX));
        let note = format!(
            "absent from a statement of `{vendor}` that is complete from {from} until {until}"
        );
        let mut beyond = 0;
        let finding = Evidence::Resolve { finding: Finding::Failed, by: ops.actor(), note };
        while let Some(records) = self.unlisted(State::Unknown, &mut cursor).await? {
            let mut changes = Vec::new();
            for record in records {
                let is_covered = |call: &Call| {
                    from <= call.began
                        && call.deadline + policy.settle <= until
                        && call.terms == policy.terms.fingerprint
                };
                let is_idle = record.call_in_flight().is_none() && record.facts.resend.is_none();
                if is_idle && record.standing_doubts().all(is_covered) {
                    self.tell(Discrepancy::of_row(
                        Kind::Absent,
                        &record,
                        "It is UNKNOWN within the period, and is not listed.",
                    ))?;
                    let change = Change {
                        revision: Some(record.facts.entries),
                        ..Change::new(record.seq, finding.clone())
                    };
                    changes.extend(obstacle.is_none().then_some(change));
                } else {
                    beyond += 1;
                }
            }
            self.apply(changes).await?;
        }
        let remark = "UNKNOWN, not listed, and with a call outside the period or at another \
                      vendor or account";
        self.summary.remarks.extend(
            (beyond > 0).then(|| format!("{remark}: {beyond}. Those need `didsend resolve`.")),
        );
        Ok(())
    }

    fn why_absence_proves_nothing(&self) -> Option<&'static str> {
        let obstacles = [
            (self.count(Kind::Unreadable) > 0, "some rows could not be read"),
            (
                self.count(Kind::Missing) > 0,
                "it lacks messages that were sent in the period, and so is not complete",
            ),
            (
                !self.has_keys,
                "no row has one of our keys, by which alone a lost reply's message is known",
            ),
            (
                self.has_strays,
                "it has messages that match nothing at this vendor, and one may be ours",
            ),
        ];
        obstacles.into_iter().find(|(holds, _)| *holds).map(|(_, why)| why)
    }

    async fn name_some_unlisted(&mut self) -> Result<()> {
        let tallies = self.ops.ledger.tallies().await?.into_iter();
        let sent: u64 = tallies
            .filter(|it| it.vendor == self.statement.vendor && it.state == State::Sent)
            .map(|it| it.total)
            .sum();
        let unlisted = sent.saturating_sub(self.listed_as_sent);
        let (mut left, mut cursor) = (unlisted.min(NAMED), Some(i64::MAX));
        while left > 0
            && let Some(records) = self.unlisted(State::Sent, &mut cursor).await?
        {
            for record in records.iter().take(usize::try_from(left).unwrap_or(0)) {
                self.tell(Discrepancy::of_row(
                    Kind::Missing,
                    record,
                    "It is SENT, and is not listed. It may be from outside the export's period.",
                ))?;
                left -= 1;
            }
        }
        let advice = "To judge what is not listed, give --complete-from and --complete-until.";
        self.summary.remarks.extend(match unlisted {
            0 => None,
            1..=NAMED => Some(advice.into()),
            _ => Some(format!(
                "{unlisted} SENT notifications are not listed, and the newest {NAMED} are named. \
                 {advice}"
            )),
        });
        Ok(())
    }

    /// The next page of this vendor's rows in `state`, less those that the export mentions.
    async fn unlisted(
        &mut self,
        state: State,
        cursor: &mut Option<i64>,
    ) -> Result<Option<Vec<Record>>> {
        let Some(before) = *cursor else { return Ok(None) };
        let filter = Filter {
            state: Some(state),
            vendor: Some(self.statement.vendor.clone()),
            ..Filter::default()
        };
        let page = self.ops.ledger.page(&filter, Some(before), LARGEST_PAGE).await?;
        let listed = self
            .scratch
            .among(&page.items.iter().map(|it| it.record.seq.0).collect::<Vec<_>>())
            .await?;
        *cursor = page.next;
        Ok(Some(
            page.items
                .into_iter()
                .map(|it| it.record)
                .filter(|it| !listed.contains(&it.seq.0))
                .collect(),
        ))
    }
}
