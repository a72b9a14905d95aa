//! Turns a notification whose next step has started into a job for a worker.

use std::sync::Arc;

use super::unit_of_work::UnitOfWork;
use crate::{
    ledger::{
        byte_budget::Reservation,
        requests::{ClaimedJob, Content, FixedRequest, Task},
    },
    model::{Message, Record, RefusalGroup, RenderRequest, Time},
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
    /// Without its attachments' content. `None` if it was too large to read with the claim.
    pub message: Option<Message>,
    pub reservation: Option<Reservation>,
}

impl UnitOfWork<'_> {
    /// The only call that a change can start is a repeat that an operator has asked for.
    pub fn job_for_requested_repeat(&self, record: Arc<Record>) -> ClaimedJob {
        let task = self.call_task(&record, 0, Vec::new());
        ClaimedJob { record, content: None, task, reservation: None }
    }

    pub fn create_job(
        &mut self,
        started: StartedNotification,
        renderer: &dyn RenderRequest,
    ) -> ClaimedJob {
        let StartedNotification { step, record, message, reservation } = started;
        let mut content = message.map(|message| Content { message, stored_request: None });
        let task = match step {
            StartedStep::Call { size, tested_groups } => {
                content =
                    content.and_then(|content| self.ready_for_call(&record, content, renderer));
                self.call_task(&record, size, tested_groups)
            }
            StartedStep::Lookup { not_before } => {
                Task::Lookup { began: self.now, wait: not_before.since(self.now) }
            }
            StartedStep::CheckBack => Task::CheckBack,
            StartedStep::ReadProbe => Task::ReadProbe,
        };
        ClaimedJob { record, content, task, reservation }
    }

    fn call_task(&self, record: &Record, size: usize, tested_groups: Vec<RefusalGroup>) -> Task {
        Task::Call {
            deadline: self.began + self.context.policies.of(&record.vendor).timeout,
            lease: self.context.local_calls.hold(record),
            size,
            tested_groups,
        }
    }

    /// Returns `None` if the call needs more than the claim has read: attachments, or an earlier
    /// call's request.
    fn ready_for_call(
        &mut self,
        record: &Record,
        mut content: Content,
        renderer: &dyn RenderRequest,
    ) -> Option<Content> {
        let policy = self.context.policies.of(&record.vendor);
        let message = &content.message.without_suppressed(&record.delivery_state.recipients);
        if message.has_separate_bytes() || record.must_reuse_request(policy.identity.fingerprint) {
            return None;
        }
        // A repeat under the key must send the same bytes, even after a crash. Storing them with
        // the claim saves the job a commit of its own.
        if policy.has_idempotency_key()
            && let Some(request) = renderer.render(record, message)
            && let Some(fixed) = FixedRequest::new(record, &request, &content.message)
        {
            self.writes.requests.insert((record.seq, fixed.fingerprint), fixed.encoded);
            content.stored_request = Some(request);
        }
        Some(content)
    }
}
