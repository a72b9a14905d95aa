//! `didsend send --file`: submits the notifications in a file of any length, a batch at a time.

use anyhow::Context as _;
use serde::Serialize;

use super::{
    rows::{RowReader, Tally},
    submitter::{Outcome, Submission, Submitter},
};
use crate::{
    cli::{
        notifications::wait::StateCounts,
        output::{Output, format_counts, plural, warn},
    },
    model::{NotificationId, State},
};

/// What `--json` prints.
#[derive(Serialize)]
struct Summary {
    #[serde(flatten)]
    tally: Tally,
    /// The states when the wait ended. It is present only with `--wait`.
    #[serde(skip_serializing_if = "Option::is_none")]
    states: Option<StateCounts>,
}

/// Returns true if no row was rejected and, with `--wait`, every notification is SENT or suppressed.
pub async fn send(submitter: &Submitter, rows: RowReader, output: Output) -> anyhow::Result<bool> {
    let mut import =
        Import { submitter, rows, ids_to_wait_for: Vec::new(), has_warned_of_limits: false };
    // An error is returned only after the summary, because the earlier batches are committed.
    let result = import.submit_all().await;
    let Import { rows, ids_to_wait_for, .. } = import;
    rows.finish();

    let Tally { accepted, duplicates, rejected, .. } = rows.tally;
    let total = accepted + duplicates + rejected;
    if total == 0 && result.is_ok() {
        warn(&format!("{} holds no notifications", rows.name));
    }
    output.print_text(&format!(
        "{}: {accepted} stored, {duplicates} already stored, {rejected} refused.",
        plural(total, "row")
    ))?;
    if rejected > 0 {
        output.print_text(
            "Correct the refused rows and send the file again. The other rows will not be sent \
             twice, as long as their IDs stay the same.",
        )?;
    }
    let waited =
        if result.is_ok() { submitter.wait_if_asked(ids_to_wait_for).await? } else { None };
    let has_all_gone = waited.as_ref().is_none_or(|waited| {
        let count = |state| waited.states.get(&state).copied().unwrap_or(0);
        count(State::Sent) + waited.suppressed == waited.states.values().sum::<u64>()
    });
    let summary = Summary { tally: rows.tally, states: waited.map(|waited| waited.states) };
    if output.json || summary.states.is_some() {
        output
            .print(&summary, || summary.states.as_ref().map(format_counts).unwrap_or_default())?;
    }
    result.with_context(|| {
        format!("{} was not read to its end; sending it again is harmless", rows.name)
    })?;
    Ok(rejected == 0 && has_all_gone)
}

/// The submission of one file, while it is under way.
struct Import<'a> {
    submitter: &'a Submitter,
    rows: RowReader,
    /// This stays empty without `--wait`, so that memory does not grow with the file.
    ids_to_wait_for: Vec<NotificationId>,
    has_warned_of_limits: bool,
}

impl Import<'_> {
    async fn submit_all(&mut self) -> anyhow::Result<()> {
        while let Some(batch) = self.rows.next_batch(&self.submitter.client).await? {
            let valid: Vec<_> = batch.iter().flat_map(|(_, parsed)| parsed).collect();
            let mut outcomes = self.submit_within_limits(&valid).await?.into_iter();
            for (line, parsed) in batch {
                match parsed {
                    Ok(submission) => {
                        self.record(line, submission.notification.id, outcomes.next())
                    }
                    Err(rejection) => self.rows.reject_invalid(line, rejection),
                }
            }
        }
        Ok(())
    }

    /// If the tenant's limits defer some items, waits and submits those again until none is left.
    async fn submit_within_limits(
        &mut self,
        batch: &[&Submission],
    ) -> anyhow::Result<Vec<Outcome>> {
        let mut outcomes = self.submitter.submit(batch).await?;
        let is_deferred = |outcome: &Outcome| matches!(outcome, Outcome::Deferred { .. });
        while let Some(Outcome::Deferred { why, retry_after }) =
            outcomes.iter().rfind(|outcome| is_deferred(outcome))
        {
            if !std::mem::replace(&mut self.has_warned_of_limits, true) {
                self.rows.warn(&format!(
                    "{why}, so the remaining rows are submitted as fast as that limit allows"
                ));
            }
            tokio::time::sleep(*retry_after).await;
            let (slots, again): (Vec<_>, Vec<_>) = outcomes
                .iter_mut()
                .zip(batch.iter().copied())
                .filter(|(outcome, _)| is_deferred(outcome))
                .unzip();
            for (slot, outcome) in slots.into_iter().zip(self.submitter.submit(&again).await?) {
                *slot = outcome;
            }
        }
        Ok(outcomes)
    }

    fn record(&mut self, line: u64, id: NotificationId, outcome: Option<Outcome>) {
        match outcome {
            Some(Outcome::New) => self.rows.tally.accepted += 1,
            Some(Outcome::Duplicate) => self.rows.tally.duplicates += 1,
            Some(Outcome::Rejected { field, detail }) => {
                return self.rows.reject(line, Some(id), field, detail);
            }
            Some(Outcome::Deferred { .. }) | None => {
                return self.rows.reject(
                    line,
                    Some(id),
                    None,
                    "it was not stored; send it again".into(),
                );
            }
        }
        if self.submitter.wait_timeout.is_some() {
            self.ids_to_wait_for.push(id);
        }
    }
}
