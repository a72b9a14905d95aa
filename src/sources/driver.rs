//! The one loop that runs every source: connect, receive, commit, archive, acknowledge.
//!
//! A message is acknowledged only after it is committed, as a notification or in the archive.

use super::{
    committer::{Committer, Stopped},
    context::SourceContext,
    health::SourceStatus,
    message::SourceOutcome,
    source::{Connected, Delivery, Processed, ReceiveError, Source},
};

/// Why the driver leaves a connection. Messages that were not acknowledged will be delivered again.
enum Interruption {
    Stopped,
    Disconnected(anyhow::Error),
}

impl From<Stopped> for Interruption {
    fn from(_: Stopped) -> Self {
        Self::Stopped
    }
}

/// Runs a source until it is told to stop. It reconnects after every failure.
pub async fn run<S: Source>(source: S, context: &dyn SourceContext) {
    let mut driver = Driver { source, context, committer: Committer::new(context) };
    while let Interruption::Disconnected(error) = driver.connect_and_consume().await {
        if driver.committer.wait_after_failure(SourceStatus::Down, error).await.is_err() {
            return;
        }
    }
}

struct Driver<'a, S> {
    source: S,
    context: &'a dyn SourceContext,
    committer: Committer<'a>,
}

impl<S: Source> Driver<'_, S> {
    async fn connect_and_consume(&mut self) -> Interruption {
        match self.context.stop().run_until_cancelled(self.source.connect()).await {
            None => return Interruption::Stopped,
            Some(Err(error)) => return Interruption::Disconnected(error),
            Some(Ok(Connected::Now)) => self.committer.report_connected(),
            Some(Ok(Connected::OnFirstUse)) => {}
        }
        loop {
            if let Err(interruption) = self.process_batch().await {
                self.source.disconnect().await;
                return interruption;
            }
            self.committer.report_batch_done();
        }
    }

    async fn process_batch(&mut self) -> Result<(), Interruption> {
        let deliveries = self.receive().await?;
        if deliveries.is_empty() {
            return Ok(());
        }
        let processed = self.submit(deliveries).await?;
        let (deferred, finished): (Vec<_>, Vec<_>) =
            processed.into_iter().partition(|processed| self.is_deferred(processed));
        if !deferred.is_empty() {
            self.source.defer(deferred).await.map_err(Interruption::Disconnected)?;
        }
        if !finished.is_empty() {
            self.archive_rejected(&finished).await?;
            self.acknowledge(&finished).await?;
        }
        Ok(())
    }

    async fn receive(&mut self) -> Result<Vec<Delivery<S::Handle>>, Interruption> {
        tokio::select! {
            biased;
            () = self.context.stop().cancelled() => return Err(Interruption::Stopped),
            ready = self.source.wait_for_messages() => ready.map_err(Interruption::Disconnected)?,
        }
        loop {
            match self.source.receive().await {
                Ok(deliveries) => return Ok(deliveries),
                Err(ReceiveError::Disconnected(error)) => {
                    return Err(Interruption::Disconnected(error));
                }
                Err(ReceiveError::Blocked(error)) => {
                    let wait = self.committer.wait_after_failure(SourceStatus::Paused, error);
                    with_keep_alive(&mut self.source, wait).await?;
                }
            }
        }
    }

    async fn submit(
        &mut self,
        deliveries: Vec<Delivery<S::Handle>>,
    ) -> Result<Vec<Processed<S::Handle>>, Interruption> {
        let messages: Vec<_> = deliveries.iter().map(|delivery| &delivery.message).collect();
        let submit = self.committer.submit(&messages);
        let outcomes = with_keep_alive(&mut self.source, submit).await?;
        let pairs = deliveries.into_iter().zip(outcomes);
        Ok(pairs.map(|(delivery, outcome)| Processed { delivery, outcome }).collect())
    }

    fn is_deferred(&self, Processed { delivery, outcome }: &Processed<S::Handle>) -> bool {
        match outcome {
            SourceOutcome::Stored(_) => false,
            SourceOutcome::Rejected(rejection) => {
                self.source.should_retry(&delivery.handle, rejection.reason)
            }
            SourceOutcome::Deferred(_) => true,
        }
    }

    async fn archive_rejected(
        &mut self,
        finished: &[Processed<S::Handle>],
    ) -> Result<(), Interruption> {
        let mut rejected = Vec::new();
        for Processed { delivery, outcome } in finished {
            if let SourceOutcome::Rejected(rejection) = outcome {
                rejected.push((&delivery.message, rejection));
            }
        }
        if rejected.is_empty() {
            return Ok(());
        }
        with_keep_alive(&mut self.source, self.committer.archive(&rejected)).await
    }

    async fn acknowledge(&mut self, finished: &[Processed<S::Handle>]) -> Result<(), Interruption> {
        let unsent = self.source.acknowledge(finished).await.map_err(Interruption::Disconnected)?;
        let mut failed = Vec::new();
        for Processed { delivery, outcome } in unsent.iter().filter_map(|&at| finished.get(at)) {
            // An archived message has no history to add to.
            if let SourceOutcome::Stored(seq) = outcome {
                failed.push((*seq, &delivery.message.receipt));
            }
        }
        if failed.is_empty() {
            return Ok(());
        }
        // The connection has probably been lost, and a failing `keep_alive` would cancel this
        // write.
        Ok(self.committer.record_failed_acks(&failed).await?)
    }
}

/// Awaits `work` while the source keeps its connection open. If the connection is lost, `work` is
/// dropped. That is safe: the batch will be delivered again, and what was committed is a duplicate.
async fn with_keep_alive<T>(
    source: &mut impl Source,
    work: impl Future<Output = Result<T, Stopped>>,
) -> Result<T, Interruption> {
    tokio::select! {
        biased;
        result = work => Ok(result?),
        error = source.keep_alive() => Err(Interruption::Disconnected(error)),
    }
}
