//! The driver's writes to the ledger. Each is tried until it succeeds or the gateway stops, and the
//! source's health says what it is waiting for.

use super::{
    backoff::RetryBackoff,
    budget::MAX_BATCH_BYTES,
    context::SourceContext,
    health::SourceStatus,
    message::{SourceMessage, SourceOutcome, SourceRejection},
};
use crate::{
    formats::json,
    model::{Seq, SourceReceipt},
};

/// The source was told to stop while it was waiting.
pub struct Stopped;

pub struct Committer<'a> {
    context: &'a dyn SourceContext,
    /// How the log names the source.
    log_name: String,
    backoff: RetryBackoff,
    /// Whether the latest batch met a limit of its tenant. A run of such batches is logged once.
    is_limited: bool,
}

impl<'a> Committer<'a> {
    pub fn new(context: &'a dyn SourceContext) -> Self {
        let log_name = format!("the source `{}`", context.name());
        Self { context, log_name, backoff: RetryBackoff::default(), is_limited: false }
    }

    /// The backoff keeps growing until a batch succeeds, because whatever broke the last connection
    /// may break this one too.
    pub fn report_connected(&mut self) {
        self.context.report_health(SourceStatus::Up, None);
        self.backoff.log_resumed(&self.log_name);
    }

    pub fn report_batch_done(&mut self) {
        self.context.report_health(SourceStatus::Up, None);
        self.backoff.reset(&self.log_name);
    }

    /// Reports the failure, and backs off.
    pub async fn wait_after_failure(
        &mut self,
        status: SourceStatus,
        error: anyhow::Error,
    ) -> Result<(), Stopped> {
        let cause = format!("{error:#}");
        let stop = self.context.stop();
        self.context.report_health(status, Some(cause.clone()));
        self.backoff.wait_after_failure(&self.log_name, &cause, stop).await;
        if stop.is_cancelled() { Err(Stopped) } else { Ok(()) }
    }

    /// Returns one outcome for each message, in order. It waits for the tenant's limits, so no
    /// outcome is `Deferred`.
    pub async fn submit(
        &mut self,
        messages: &[&SourceMessage],
    ) -> Result<Vec<SourceOutcome>, Stopped> {
        let mut outcomes: Vec<Option<SourceOutcome>> = messages.iter().map(|_| None).collect();
        let mut met_limit = false;
        while outcomes.iter().any(Option::is_none) {
            let answers = match self.context.submit(&next_commit(messages, &outcomes)).await {
                Ok(answers) => answers,
                Err(error) => {
                    self.wait_after_failure(SourceStatus::Paused, error.into()).await?;
                    continue;
                }
            };
            let mut backpressure = None;
            let unanswered = outcomes.iter_mut().filter(|outcome| outcome.is_none());
            for (outcome, answer) in unanswered.zip(answers) {
                if let SourceOutcome::Deferred(limit) = answer {
                    backpressure = Some(limit);
                    continue;
                }
                *outcome = Some(answer);
            }
            let Some(backpressure) = backpressure else { continue };
            met_limit = true;
            if !self.is_limited {
                self.is_limited = true;
                tracing::warn!(cause = %backpressure, "{} is paused", self.log_name);
            }
            self.context.report_health(SourceStatus::Paused, Some(backpressure.to_string()));
            let sleep = tokio::time::sleep(backpressure.retry_after());
            self.context.stop().run_until_cancelled(sleep).await.ok_or(Stopped)?;
        }
        self.is_limited = met_limit;
        Ok(outcomes.into_iter().flatten().collect())
    }

    pub async fn archive(
        &mut self,
        rejected: &[(&SourceMessage, &SourceRejection)],
    ) -> Result<(), Stopped> {
        while let Err(error) = self.context.archive(rejected).await {
            self.wait_after_failure(SourceStatus::Paused, error.into()).await?;
        }
        Ok(())
    }

    pub async fn record_failed_acks(
        &mut self,
        failed: &[(Seq, &SourceReceipt)],
    ) -> Result<(), Stopped> {
        while let Err(error) = self.context.record_failed_acks(failed).await {
            self.wait_after_failure(SourceStatus::Paused, error.into()).await?;
        }
        Ok(())
    }
}

/// The first messages that have no outcome yet, as many as fit in one commit and at least one.
/// They are measured by the memory that they take once they are parsed.
fn next_commit<'m>(
    messages: &[&'m SourceMessage],
    outcomes: &[Option<SourceOutcome>],
) -> Vec<&'m SourceMessage> {
    let mut chosen = Vec::new();
    let mut weight = 0;
    for (message, outcome) in messages.iter().zip(outcomes) {
        if outcome.is_some() {
            continue;
        }
        weight += json::weight(&message.body);
        if weight > MAX_BATCH_BYTES && !chosen.is_empty() {
            break;
        }
        chosen.push(*message);
    }
    chosen
}
