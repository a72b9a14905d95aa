//! Turns a notification whose next step has started into a job for a worker.

use std::sync::Arc;

use super::unit_of_work::UnitOfWork;
use crate::{
    ledger::{
        error::Result,
        requests::{ClaimedJob, Task},
        rows::json,
        store::Transaction,
        tables::notifications::Content,
    },
    model::{Record, RefusalGroup, RenderRequest, Time},
};

/// The step that has started for one notification.
pub(super) enum StartedStep {
    Call {
        size: usize,
        /// The refusal groups for which this call is the probe.
        tested_groups: Vec<RefusalGroup>,
    },
    Lookup {
        not_before: Time,
    },
    CheckBack,
    /// The breaker's probe, which does not change the notification.
    ReadProbe,
}

pub(super) struct StartedNotification {
    pub step: StartedStep,
    pub record: Arc<Record>,
    pub content: Content,
}

impl UnitOfWork<'_> {
    /// The only call that a change can start is a repeat that an operator has asked for.
    pub async fn job_for_requested_repeat(
        &mut self,
        transaction: &mut Transaction<'_>,
        record: Arc<Record>,
    ) -> Result<ClaimedJob> {
        let fingerprint = self.context.policies.of(&record.vendor).identity.fingerprint;
        let content =
            transaction.contents(&[(record.seq, fingerprint)]).await?.take(&record, fingerprint)?;
        let step = StartedStep::Call { size: 0, tested_groups: Vec::new() };
        Ok(self.create_job(StartedNotification { step, record, content }, None))
    }

    /// Without a `renderer`, a call can only reuse a stored request.
    pub fn create_job(
        &mut self,
        started: StartedNotification,
        renderer: Option<&dyn RenderRequest>,
    ) -> ClaimedJob {
        let StartedNotification { step, record, content: Content { message, request_to_reuse } } =
            started;
        let policy = self.context.policies.of(&record.vendor);
        let task = match step {
            StartedStep::Call { size, tested_groups } => {
                // A new request is stored with the claim, in case this call ends in doubt.
                let request = request_to_reuse.or_else(|| {
                    let request = renderer?.render(&record, &message)?;
                    let fingerprint = policy.identity.fingerprint;
                    self.writes.requests.push((record.seq, fingerprint, json(&request)));
                    Some(request)
                });
                let lease = self.context.local_calls.hold(&record);
                Task::Call {
                    request,
                    deadline: self.began + policy.timeout,
                    lease,
                    size,
                    tested_groups,
                }
            }
            StartedStep::Lookup { not_before } => {
                Task::Lookup { began: self.now, wait: not_before.since(self.now) }
            }
            StartedStep::CheckBack => Task::CheckBack,
            StartedStep::ReadProbe => Task::ReadProbe,
        };
        ClaimedJob { record, message, task }
    }
}
