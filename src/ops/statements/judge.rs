//! What it means that an export lists a notification.

use super::{Audit, Discrepancy, Kind, scratch::Mention};
use crate::{
    ledger::{Change, Filter, Work},
    model::{Evidence, Gist, Listed, Record, Seq, State, bare_message_id},
    ops::{Result, resource::LARGEST_PAGE},
};

impl Audit<'_> {
    pub(super) async fn judge_listed(&mut self) -> Result<()> {
        let mut after = i64::MIN;
        while let mentions @ [.., last] = &*self.scratch.after(after).await? {
            let groups: Vec<_> = mentions.chunk_by(|a, b| a.seq == b.seq).collect();
            let filter = Filter {
                seqs: Some(groups.iter().map(|it| Seq(it[0].seq)).collect()),
                ..Filter::default()
            };
            let mut changes = Vec::new();
            for row in self.ops.ledger.page(&filter, None, LARGEST_PAGE).await?.items.iter().rev() {
                if let Ok(index) = groups.binary_search_by_key(&row.record.seq.0, |it| it[0].seq) {
                    changes.extend(self.judge(&row.record, groups[index])?);
                }
            }
            self.apply(changes).await?;
            after = last.seq;
        }
        Ok(())
    }

    pub(super) async fn apply(&mut self, changes: Vec<Change>) -> Result<()> {
        if self.statement.apply && !changes.is_empty() {
            let changed = self
                .ops
                .ledger
                .work(Work { changes, claim: None })
                .await?
                .changed
                .into_iter()
                .flatten();
            self.summary.applied += changed
                .filter(|it| it.objection.is_none() && !it.entries.is_empty())
                .count() as u64;
        }
        Ok(())
    }

    /// Reports what disagrees, and returns the evidence if it is news.
    fn judge(&mut self, record: &Record, mentions: &[Mention]) -> Result<Option<Change>> {
        let vendor = self.statement.vendor.clone();
        let is_here = record.vendor == vendor;
        let known = record
            .facts
            .accepted
            .as_ref()
            .filter(|_| is_here)
            .map_or(&[][..], |it| &it.message_ids);
        let listing: Vec<_> =
            mentions.iter().filter_map(|mention| self.listed(mention, known)).collect();
        let gist = Gist::of(&listing);
        let line = mentions.first().map(|it| it.line);
        let discrepancy = |kind, text: &str| Discrepancy {
            line,
            message_ids: gist.message_ids.clone(),
            ..Discrepancy::of_row(kind, record, text)
        };

        // With the wrong vendor named, every row on a route would look like a duplicate.
        if !is_here && !record.facts.calls.iter().any(|call| *record.vendor_of(call) == vendor) {
            self.has_strays = true;
            let text = format!(
                "This ledger has it with `{}`; is this that vendor's export?",
                record.vendor
            );
            return gist
                .found
                .then(|| self.tell(discrepancy(Kind::NeverSent, &text)))
                .transpose()
                .map(|_| None);
        }
        self.summary.matched += 1;
        self.listed_as_sent += u64::from(is_here && record.state() == State::Sent);
        match (record.state(), gist.found, gist.code.is_some()) {
            (State::Unknown, true, _) => {
                self.tell(discrepancy(Kind::WentOut, "It is UNKNOWN, and did go out."))?
            }
            (State::Unknown, _, true) => {
                self.tell(discrepancy(Kind::Refused, "It is UNKNOWN, and the vendor refused it."))?
            }
            (State::Sent, false, true) if is_here => self.tell(discrepancy(
                Kind::SentButRefused,
                "It is SENT, and the export has only a refusal.",
            ))?,
            (State::Sent | State::Sending, ..) | (_, false, _) => {}
            (state, true, _) => {
                let twin = record.facts.replayed_as.as_ref().map(|id| {
                    format!(" If its replay {:?} did too, that is a duplicate.", id.as_str())
                });
                self.tell(discrepancy(
                    Kind::FailedButSent,
                    &format!("It is {state}, and went out.{}", twin.unwrap_or_default()),
                ))?
            }
        }
        let strangers = gist.message_ids.iter().filter(|id| !known.contains(id)).count();
        let is_accepted =
            |it: &&Mention| self.words.read(&it.word).is_some_and(|it| it.is_accepted());
        let duplicate = match known.first() {
            _ if gist.found && !is_here && record.facts.accepted.is_some() => {
                Some(format!("It went out through `{}` as well.", record.vendor))
            }
            _ if gist.message_ids.len() > 1 => {
                let bound = if gist.is_full() { "at least " } else { "" };
                Some(format!("It went out {bound}{} times.", gist.message_ids.len()))
            }
            Some(ours) if strangers > 0 => {
                Some(format!("The ledger knows it as {ours}, so this is another message."))
            }
            _ if mentions
                .iter()
                .filter(is_accepted)
                .any(|it| it.message_id.is_empty() && it.times > 1) =>
            {
                Some(
                    "It is listed more than once, with no message ID to tell the rows apart."
                        .into(),
                )
            }
            _ => None,
        };
        duplicate.map(|text| self.tell(discrepancy(Kind::Duplicate, &text))).transpose()?;

        let evidence = Evidence::Stated { vendor, listing, by: self.ops.actor() };
        let is_news = || {
            !record
                .clone()
                .apply(&evidence, &self.ops.config.policies, self.ops.ledger.now())
                .entries
                .is_empty()
        };
        Ok((self.statement.apply && is_news()).then(|| Change::new(record.seq, evidence)))
    }

    fn listed(&self, mention: &Mention, known: &[String]) -> Option<Listed> {
        let id = &mention.message_id;
        let message_id = known
            .iter()
            .find(|ours| is_mangled(ours, id))
            .or(Some(id).filter(|id| !id.is_empty()))
            .cloned();
        Some(match self.words.read(&mention.word)? {
            Listed::Accepted { delivery, .. } => Listed::Accepted { message_id, delivery },
            other => other,
        })
    }
}

/// A spreadsheet drops a number's leading zeros, and keeps only 15 of its digits. Some exports
/// change the letter case.
fn is_mangled(ours: &str, theirs: &str) -> bool {
    let (ours, theirs) = (bare_message_id(ours), bare_message_id(theirs));
    let digits = ours.trim_start_matches('0');
    let kept =
        || digits.chars().enumerate().map(|(place, digit)| if place < 15 { digit } else { '0' });
    let is_number = !digits.is_empty() && digits.bytes().all(|it| it.is_ascii_digit());
    ours.eq_ignore_ascii_case(theirs)
        || (is_number && (digits == theirs || theirs.chars().eq(kept())))
}
