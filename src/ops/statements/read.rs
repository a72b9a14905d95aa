//! Step 1: reads the statement's rows, and matches each to a notification.

use std::io::Read;

use tokio::sync::mpsc;

use super::{
    comparison::Comparison,
    report::{Discrepancy, DiscrepancyKind},
    scratch::Mention,
};
use crate::{
    intake::file::{
        FileError,
        statement::{self, ColumnNames, ExportLine, StatementCells},
    },
    model::{IdempotencyKey, RecipientHash, VendorRecord},
    ops::error::{OpError, Result},
};

const LINES_PER_BATCH: usize = 1000;

pub(super) struct Batch {
    lines: Vec<ExportLine>,
    is_log: bool,
}

/// Reads the file on a blocking thread, which waits whenever the receiver falls behind.
pub(super) fn read_in_batches(
    file: impl Read + Send + 'static,
    column_names: ColumnNames,
    may_be_log: bool,
) -> mpsc::Receiver<Result<Batch>> {
    let (sender, receiver) = mpsc::channel(2);
    tokio::task::spawn_blocking(move || {
        let send_batches = || {
            let mut statement = statement::open(file, column_names, may_be_log)?;
            loop {
                let lines: Vec<_> =
                    statement.lines.by_ref().take(LINES_PER_BATCH).collect::<Result<_, _>>()?;
                let is_last = lines.len() < LINES_PER_BATCH;
                if sender.blocking_send(Ok(Batch { lines, is_log: statement.is_log })).is_err()
                    || is_last
                {
                    return Ok::<_, FileError>(());
                }
            }
        };
        if let Err(error) = send_batches() {
            drop(sender.blocking_send(Err(OpError::Invalid(format!(
                "the statement cannot be read, and nothing was changed: {error}"
            )))));
        }
    });
    receiver
}

impl Comparison<'_> {
    /// Stores each line that matches a notification in the scratch database. Reports the lines that
    /// cannot be understood, and the accepted messages that match no notification.
    pub(super) async fn match_lines(&mut self, Batch { lines, is_log }: Batch) -> Result<()> {
        self.is_log = is_log;
        self.summary.rows += lines.len() as u64;
        let (hints, readable): (Vec<_>, Vec<_>) =
            self.keep_readable(lines)?.into_iter().partition(|(_, cells)| cells.is_only_hint);
        for (line, cells) in &hints {
            self.add_hint(*line, cells).await?;
        }
        let identifiers: Vec<_> = readable
            .iter()
            .map(|(_, cells)| match idempotency_key(cells) {
                // Two vendors or accounts can use the same message ID, so a row that has a key is
                // matched by that key alone.
                Some(key) => (Some(key), None),
                None => (None, cells.message_id.as_ref()),
            })
            .collect();
        let seqs = self.ops.ledger.match_notifications(self.vendor, &identifiers).await?;

        let mut mentions = Vec::new();
        for ((line, cells), seq) in readable.into_iter().zip(seqs) {
            let has_key = idempotency_key(&cells).is_some();
            let word = cells.status.clone().unwrap_or_default();
            match self.status_words.interpret(&word) {
                None => {
                    let text = format!(
                        "The status {word:?} is not known; say what it means with --status."
                    );
                    let kind = DiscrepancyKind::Unreadable;
                    self.report(Discrepancy::for_line(kind, line, Some(&cells), &text))?;
                }
                // In a log, the row for the acceptance has reported this message already.
                Some(_) if is_log && cells.recipient.is_some() => {}
                Some(VendorRecord::Accepted { .. }) if seq.is_none() => {
                    self.has_unmatched_messages |= !has_key;
                    if !has_key && self.add_hint(line, &cells).await? {
                        continue;
                    }
                    let text = "The vendor has this message, but the ledger has no record of \
                                sending it to that vendor.";
                    let kind = DiscrepancyKind::NeverSent;
                    self.report(Discrepancy::for_line(kind, line, Some(&cells), text))?;
                }
                Some(_) => {}
            }
            if let Some(seq) = seq {
                self.has_our_keys |= has_key;
                let message_id = cells.message_id.unwrap_or_default();
                // Only an e-mail has several recipients, and vendors respell phone numbers.
                let recipient = cells
                    .recipient
                    .filter(|to| to.contains('@'))
                    .map_or(0, |to| RecipientHash::of(&to).0);
                mentions.push(Mention { seq: seq.0, message_id, word, recipient, line, times: 1 });
            }
        }
        Ok(self.scratch.add(&mentions).await?)
    }

    /// Reports the lines that cannot be read, and returns the number and cells of each other line.
    fn keep_readable(&mut self, lines: Vec<ExportLine>) -> Result<Vec<(u64, StatementCells)>> {
        let mut readable = Vec::new();
        for ExportLine { number, cells } in lines {
            let unreadable =
                |text: &str| Discrepancy::for_line(DiscrepancyKind::Unreadable, number, None, text);
            match cells {
                Ok(StatementCells { reference: None, message_id: None, status: None, .. }) => {
                    self.report(unreadable("The row has no reference, message ID or status."))?;
                }
                Ok(StatementCells { status: Some(word), .. })
                    if self.status_words.is_inbound(&word) => {}
                Ok(cells) => readable.push((number, cells)),
                Err(why) => self.report(unreadable(&format!("The row cannot be read: {why}.")))?,
            }
        }
        Ok(readable)
    }
}

/// The row's `reference`, if it has the form of an idempotency key.
fn idempotency_key(cells: &StatementCells) -> Option<IdempotencyKey> {
    cells.reference.as_deref().and_then(IdempotencyKey::recognise)
}
