//! `didsend send --dry-run`: says what submitting would do, and stores nothing.

use std::collections::HashMap;

use serde::Serialize;

use super::{
    rows::{MAX_LISTED, RowReader, Tally},
    submitter::{Submission, Submitter},
};
use crate::{
    cli::output::{Output, field_table, plural, show_text},
    intake::Rejection,
    model::{Message, MessageDefaults, NotificationId, PayloadHash, SuppressionReason},
    ops::notifications::batches::{PreviewBatch, PreviewedItem},
};

/// What `--json` prints. `accepted` counts the rows that would be sent.
#[derive(Default, Serialize)]
struct Preview {
    #[serde(flatten)]
    tally: Tally,
    suppressed: u64,
    /// The first 1,000.
    suppressed_rows: Vec<SuppressedRow>,
    first_message: Option<Message>,
}

#[derive(Serialize)]
struct SuppressedRow {
    line: u64,
    id: NotificationId,
    reason: SuppressionReason,
}

/// Returns true if no row would be rejected.
pub async fn run(
    submitter: &Submitter,
    mut rows: RowReader,
    output: Output,
) -> anyhow::Result<bool> {
    let mut preview = Preview::default();
    // Nothing is stored, so the gateway cannot see that a row repeats an earlier one.
    let mut earlier: HashMap<NotificationId, PayloadHash> = HashMap::new();
    while let Some(batch) = rows.next_batch(&submitter.client).await? {
        let valid = batch.iter().flat_map(|(_, parsed)| parsed);
        let notifications =
            valid.map(|one| serde_json::from_slice(&one.json)).collect::<Result<_, _>>()?;
        let answer = submitter.client.run(PreviewBatch { notifications }).await?;
        preview.first_message = preview.first_message.or(answer.first_message);
        let mut results = answer.results.into_iter();
        for (line, parsed) in batch {
            let (Submission { notification, .. }, result) = match parsed {
                Ok(submission) => (submission, results.next()),
                Err(rejection) => {
                    rows.reject_invalid(line, rejection);
                    continue;
                }
            };
            let id = notification.id;
            let hash = notification.message.hash(&MessageDefaults::default());
            match (earlier.get(&id), result) {
                (Some(first), _) if *first != hash => {
                    rows.reject_invalid(line, Rejection::conflict().with_id(&id))
                }
                (Some(_), _) | (_, Some(PreviewedItem { status: 200, .. })) => {
                    rows.tally.duplicates += 1
                }
                (_, Some(PreviewedItem { status: 202, suppressed, .. })) => {
                    earlier.insert(id.clone(), hash);
                    match suppressed {
                        Some(reason) => {
                            preview.add_suppressed(&rows, SuppressedRow { line, id, reason })
                        }
                        None => rows.tally.accepted += 1,
                    }
                }
                (_, Some(PreviewedItem { field, detail, .. })) => {
                    rows.reject(line, Some(id), field, detail.unwrap_or_default())
                }
                (_, None) => anyhow::bail!(
                    "the answer does not seem to come from a didsend gateway; check --url"
                ),
            }
        }
    }
    rows.finish();
    let total = rows.rows_read();
    preview.tally = rows.tally;
    output.print(&preview, || preview.describe(total))?;
    Ok(preview.tally.rejected == 0)
}

impl Preview {
    fn add_suppressed(&mut self, rows: &RowReader, row: SuppressedRow) {
        self.suppressed += 1;
        rows.remark(row.line, &format!("the recipient is suppressed ({})", row.reason));
        if self.suppressed_rows.len() < MAX_LISTED {
            self.suppressed_rows.push(row);
        }
    }

    fn describe(&self, total: u64) -> String {
        let Tally { accepted, duplicates, rejected, .. } = self.tally;
        let counts = format!(
            "{}: {accepted} would be sent, {} suppressed, {duplicates} already stored, {rejected} \
             refused. Nothing was sent.",
            plural(total, "row"),
            self.suppressed
        );
        let Some(message) = &self.first_message else { return counts };
        let fields = field_table([
            ("To", Some(message.to.all().join(", "))),
            ("From", message.from.clone()),
            ("List", message.list.as_ref().map(ToString::to_string)),
            ("Locale", message.locale.clone()),
            ("Subject", message.subject.clone()),
            ("Vendor's template", message.vendor_template.clone()),
        ]);
        let texts: String = [&message.body, &message.html]
            .into_iter()
            .flatten()
            .map(|text| format!("\n\n{}", show_text(text)))
            .collect();
        format!("The first message:\n{fields}{texts}\n\n{counts}")
    }
}
