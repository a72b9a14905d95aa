//! Step 2: checks each notification that the statement lists against what the ledger says of it.

use std::collections::BTreeMap;

use super::{
    comparison::Comparison,
    report::{Discrepancy, DiscrepancyKind},
    scratch::Mention,
};
use crate::{
    ledger::{Change, NotificationFilter},
    model::{
        DeliveryReport, Input, LookupSummary, RecipientHash, Record, Seq, State, VendorRecord,
        bare_message_id, quoted,
    },
    ops::{error::Result, resource::MAX_PAGE_SIZE},
};

/// A spreadsheet keeps this many significant digits of a number, and replaces the rest with zeros.
const SPREADSHEET_DIGITS: usize = 15;

impl Comparison<'_> {
    pub(super) async fn check_listed(&mut self) -> Result<()> {
        let mut after = i64::MIN;
        loop {
            let mentions = self.scratch.mentions_after(after).await?;
            let Some(last) = mentions.last() else { return Ok(()) };
            after = last.seq;
            let by_notification: BTreeMap<i64, &[Mention]> = mentions
                .chunk_by(|first, second| first.seq == second.seq)
                .map(|mentions| (mentions[0].seq, mentions))
                .collect();
            let filter = NotificationFilter {
                seqs: Some(by_notification.keys().copied().map(Seq).collect()),
                ..NotificationFilter::default()
            };
            let page = self.ops.ledger.list_notifications(&filter, None, MAX_PAGE_SIZE).await?;
            let mut changes = Vec::new();
            // The page is newest first, and discrepancies are reported oldest first.
            for stored in page.items.iter().rev() {
                if let Some(mentions) = by_notification.get(&stored.record.seq.0)
                    && let Some(change) = self.check_notification(&stored.record, mentions)?
                {
                    changes.push(change);
                }
            }
            self.commit(changes).await?;
        }
    }

    /// Reports where the statement and the ledger disagree about one notification. Returns a change
    /// if the statement has evidence to record that the ledger lacks.
    fn check_notification(
        &mut self,
        record: &Record,
        mentions: &[Mention],
    ) -> Result<Option<Change>> {
        let is_current_vendor = record.vendor == *self.vendor;
        let known_ids: &[String] = match &record.delivery_state.accepted {
            Some(accepted) if is_current_vendor => &accepted.message_ids,
            _ => &[],
        };
        let vendor_records: Vec<_> =
            mentions.iter().filter_map(|mention| self.vendor_record(mention, known_ids)).collect();
        let listed = LookupSummary::of(&vendor_records);
        let discrepancy = |kind, text: &str| Discrepancy {
            line: mentions.first().map(|mention| mention.line),
            message_ids: listed.message_ids.clone(),
            ..Discrepancy::for_notification(kind, record, text)
        };

        // If this vendor was never called, the operator may have named the wrong vendor. Record
        // nothing, or every notification on a route would look like a duplicate.
        let calls = &record.delivery_state.calls;
        if !is_current_vendor && !calls.iter().any(|call| record.vendor_of(call) == self.vendor) {
            self.has_unmatched_messages = true;
            if listed.found {
                let text = format!(
                    "The ledger says that its vendor is `{}`; is this that vendor's export?",
                    record.vendor
                );
                self.report(discrepancy(DiscrepancyKind::NeverSent, &text))?;
            }
            return Ok(None);
        }

        self.summary.matched += 1;
        if is_current_vendor && record.state() == State::Sent {
            self.sent_and_listed += 1;
        }
        if let Some((kind, text)) = state_mismatch(record, &listed, is_current_vendor) {
            self.report(discrepancy(kind, &text))?;
        }
        if let Some(text) = self.describe_duplicate(record, &listed, known_ids, mentions) {
            self.report(discrepancy(DiscrepancyKind::Duplicate, &text))?;
        }

        if !self.records_evidence {
            return Ok(None);
        }
        let input = Input::StatementListed {
            vendor: self.vendor.clone(),
            records: vendor_records,
            by: self.ops.actor(),
        };
        // Try the input on a copy first, to avoid a write that would change nothing.
        let applied =
            record.clone().apply(&input, &self.ops.config.policies, self.ops.ledger.now());
        if applied.entries.is_empty() {
            return Ok(None);
        }
        Ok(Some(Change::new(record.seq, input)))
    }

    /// If the statement shows that the notification was sent more than once, says how it shows
    /// that.
    fn describe_duplicate(
        &self,
        record: &Record,
        listed: &LookupSummary,
        known_ids: &[String],
        mentions: &[Mention],
    ) -> Option<String> {
        let is_sent_by_other_vendor =
            record.vendor != *self.vendor && record.delivery_state.accepted.is_some();
        if listed.found && is_sent_by_other_vendor {
            return Some(format!("It went out through `{}` as well.", record.vendor));
        }
        if listed.message_ids.len() > 1 {
            let bound = if listed.is_full() { "at least " } else { "" };
            return Some(format!("It went out {bound}{} times.", listed.message_ids.len()));
        }
        if let Some(known_id) = known_ids.first()
            && listed.message_ids.iter().any(|id| !known_ids.contains(id))
        {
            return Some(format!(
                "The ledger has the vendor's message ID {known_id} for it, so this row is another \
                 message."
            ));
        }
        let is_accepted_twice_without_id = |mention: &Mention| {
            let status = self.status_words.interpret(&mention.word);
            status.is_some_and(|status| status.is_accepted())
                && mention.message_id.is_empty()
                && mention.times > 1
        };
        // In a log, a row with no ID is a later step of a message that another row lists.
        if !self.is_log && mentions.iter().any(is_accepted_twice_without_id) {
            return Some(
                "It is listed more than once, with no message ID to tell the rows apart.".into(),
            );
        }
        None
    }

    /// Converts a mention to a vendor record, or returns `None` if its status word is not known. A
    /// message ID that the export has damaged is replaced with the ledger's spelling.
    fn vendor_record(&self, mention: &Mention, known_ids: &[String]) -> Option<VendorRecord> {
        let listed_id = &mention.message_id;
        let message_id = match known_ids.iter().find(|known| is_same_message_id(known, listed_id)) {
            Some(known) => Some(known.clone()),
            None if listed_id.is_empty() => None,
            None => Some(listed_id.clone()),
        };
        Some(match self.status_words.interpret(&mention.word)? {
            VendorRecord::Accepted { delivery, .. } => {
                let recipient = Some(RecipientHash(mention.recipient)).filter(|hash| hash.0 != 0);
                VendorRecord::Accepted {
                    message_id,
                    delivery: DeliveryReport { recipient, ..delivery },
                }
            }
            other => other,
        })
    }
}

/// If the notification's state disagrees with what the statement lists, says how.
fn state_mismatch(
    record: &Record,
    listed: &LookupSummary,
    is_current_vendor: bool,
) -> Option<(DiscrepancyKind, String)> {
    let is_refused = listed.refusal_code.is_some();
    match record.state() {
        State::Unknown if listed.found => Some((
            DiscrepancyKind::WentOut,
            "It is UNKNOWN, and the export shows that it was sent.".into(),
        )),
        State::Unknown if is_refused => {
            Some((DiscrepancyKind::Refused, "It is UNKNOWN, and the vendor refused it.".into()))
        }
        State::Sent if !listed.found && is_refused && is_current_vendor => Some((
            DiscrepancyKind::SentButRefused,
            "It is SENT, and the export has only a refusal.".into(),
        )),
        State::Sent | State::Sending => None,
        state if listed.found => {
            let mut text = format!("It is {state}, but the export shows that it was sent.");
            if let Some(replay) = &record.delivery_state.replayed_as {
                text += &format!(
                    " If its replay {} was sent too, that is a duplicate.",
                    quoted(replay.as_str())
                );
            }
            Some((DiscrepancyKind::FailedButSent, text))
        }
        _ => None,
    }
}

/// Whether `listed` is the ID `known`, allowing for damage. Some exports change the letter case,
/// and a spreadsheet drops a number's leading zeros and its digits after the 15th.
fn is_same_message_id(known: &str, listed: &str) -> bool {
    let known = bare_message_id(known);
    let listed = bare_message_id(listed);
    if known.eq_ignore_ascii_case(listed) {
        return true;
    }
    let digits = known.trim_start_matches('0');
    let is_number = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    let truncated = digits
        .chars()
        .enumerate()
        .map(|(place, digit)| if place < SPREADSHEET_DIGITS { digit } else { '0' });
    is_number && (digits == listed || listed.chars().eq(truncated))
}
