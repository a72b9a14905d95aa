//! Reports the rows that resemble an UNKNOWN notification, but prove nothing about it.

use super::{
    comparison::Comparison,
    open_doubts::{Clue, Hint, OpenDoubts},
    report::{Discrepancy, DiscrepancyKind},
};
use crate::{intake::file::statement::StatementCells, ops::error::Result};

impl Comparison<'_> {
    pub(super) async fn collect_hints(&mut self, rows: &[(u64, StatementCells)]) -> Result<()> {
        if self.doubts.is_none() && !rows.is_empty() {
            self.doubts = Some(OpenDoubts::load(self.ops, self.vendor).await?);
        }
        if let Some(doubts) = &mut self.doubts {
            rows.iter().for_each(|(line, cells)| doubts.add_row(*line, cells));
        }
        Ok(())
    }

    /// A notification for which the statement has evidence needs no hint.
    pub(super) async fn report_hints(&mut self) -> Result<()> {
        let doubts = self.doubts.take().unwrap_or_default().notifications;
        let seqs: Vec<_> = doubts.keys().map(|seq| seq.0).collect();
        let mentioned = self.scratch.mentioned_among(&seqs).await?;
        for (record, hints) in
            doubts.values().filter(|(record, _)| !mentioned.contains(&record.seq.0))
        {
            for Hint { clue, line, message_id, status } in hints {
                let text = match clue {
                    Clue::Key(_) => "Postfix read its Message-ID, but the queue manager has no line for it. \
                        It may have been refused, cut off or put on hold, or the log may have a gap.".into(),
                    Clue::MessageId(_) => format!(
                        "A message ({status}) has the Message-ID that its producer gave, which other mail may have too."
                    ),
                    Clue::Recipient(_) => format!("A message ({status}) without our key went to one of its recipients."),
                };
                self.report(Discrepancy {
                    line: Some(*line),
                    message_ids: Vec::from_iter(message_id.clone()),
                    ..Discrepancy::for_notification(DiscrepancyKind::Hint, record, &text)
                })?;
            }
        }
        if self.has_reported(DiscrepancyKind::Hint) {
            let note = "A hint changes nothing. Read the log around its line, and record what you find with `didsend resolve`.";
            self.summary.notes.push(note.into());
        }
        Ok(())
    }
}
