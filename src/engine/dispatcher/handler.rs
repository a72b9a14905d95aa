//! Starts the calls that a worker has claimed, and logs and counts their verdicts.

use std::{sync::Arc, time::Duration};

use tokio::{task::JoinSet, time::Instant};

use super::{
    concurrency::{CallBatchId, ConcurrencyLimiter},
    health::add_group_signals,
};
use crate::{
    engine::{
        gateway::Gateway,
        vendor_client::VendorClient,
        worker::{
            JobHandler, Unrecorded, WarningLimiter, claim_size, log_if_doubt_resolved,
            message_to_look_up,
        },
    },
    ledger::{Change, ClaimedJob, LeaseGuard, Task},
    model::{
        CallReport, HealthSignal, Input, NoEffect, Record, RefusalGroup, Time, Upload,
        UploadLimiter, UploadRoom, Verdict, WorkKind,
    },
};

/// Makes the calls to one vendor, and the probes that test the vendor while its breaker is open.
pub struct Dispatcher {
    gateway: Arc<Gateway>,
    client: Arc<VendorClient>,
    concurrency: ConcurrencyLimiter,
    uploads: UploadLimiter,
}

pub enum DispatchOutput {
    Call(EndedCall),
    /// The breaker's probe was a lookup, which risks no message.
    ReadProbe {
        passed: bool,
    },
    /// The probe was not made, because its message could not be read.
    UnreadProbe(Box<Change>),
}

pub struct EndedCall {
    /// Holds the call's report. It is boxed to keep the output of a task small.
    change: Box<Change>,
    lease: LeaseGuard,
    batch: CallBatchId,
    /// By the ledger's clock.
    began: Time,
    duration: Duration,
    /// Present if the message was large enough to count against the upload limit.
    upload: Option<Upload>,
    tested_groups: Vec<RefusalGroup>,
}

impl Dispatcher {
    pub fn new(gateway: Arc<Gateway>, client: Arc<VendorClient>) -> Self {
        Self {
            concurrency: ConcurrencyLimiter::new(client.config.concurrency),
            uploads: UploadLimiter::new(client.config.policy.timeout),
            gateway,
            client,
        }
    }

    /// Spawns the task of one job. The inner futures are large, so they are boxed to keep tokio
    /// from copying them several times.
    fn spawn(
        &self,
        ClaimedJob { record, content, task, reservation }: ClaimedJob,
        batch: CallBatchId,
        upload: Option<Upload>,
        running: &mut JoinSet<DispatchOutput>,
    ) {
        let client = self.client.clone();
        let gateway = self.gateway.clone();
        match task {
            Task::Call { deadline, lease, tested_groups, .. } => {
                running.spawn(async move {
                    let started = Instant::now();
                    let change =
                        Box::pin(client.call(&gateway.ledger, &record, content, deadline)).await;
                    drop(reservation);
                    let duration = started.elapsed();
                    gateway.metrics.time_call(&record, duration);
                    DispatchOutput::Call(EndedCall {
                        duration,
                        change: Box::new(change),
                        lease,
                        batch,
                        began: record.last_called_at(),
                        upload,
                        tested_groups,
                    })
                });
            }
            Task::ReadProbe => {
                running.spawn(async move {
                    let _reservation = reservation;
                    let message = match message_to_look_up(&gateway.ledger, &record, content).await
                    {
                        Ok(message) => message,
                        Err(change) => return DispatchOutput::UnreadProbe(change),
                    };
                    let now = gateway.ledger.now();
                    let passed = Box::pin(client.lookup_works(&record, &message, now)).await;
                    DispatchOutput::ReadProbe { passed }
                });
            }
            Task::Lookup { .. } | Task::CheckBack => {
                unreachable!("a claim for calls gives only calls and probes")
            }
        }
    }
}

impl JobHandler for Dispatcher {
    const KIND: WorkKind = WorkKind::Calls;

    /// A call that was dropped would leave its notification in doubt.
    const FINISHES_JOBS_ON_DRAIN: bool = true;

    type Output = DispatchOutput;

    fn free_slots(&self, running: usize) -> usize {
        claim_size(self.concurrency.free_slots(running), self.client.config.concurrency)
    }

    fn upload_room(&self) -> UploadRoom {
        self.uploads.room()
    }

    fn start(&mut self, jobs: Vec<ClaimedJob>, running: &mut JoinSet<DispatchOutput>) {
        // A claim gives either calls or a single read probe, which needs no batch.
        let batch = match jobs.first() {
            Some(ClaimedJob { record, task: Task::Call { .. }, .. }) => {
                self.concurrency.begin_batch(jobs.len(), record.last_called_at())
            }
            _ => CallBatchId::default(),
        };
        let sizes: Vec<_> = jobs.iter().map(upload_size).collect();
        let uploads = self.uploads.begin(&sizes);
        for (job, upload) in jobs.into_iter().zip(uploads) {
            self.spawn(job, batch, upload, running);
        }
    }

    fn finish(&mut self, output: DispatchOutput, unrecorded: &mut Unrecorded) {
        let signals = &mut unrecorded.health_signals;
        let call = match output {
            DispatchOutput::Call(call) => call,
            DispatchOutput::ReadProbe { passed } => {
                signals.push(HealthSignal::ReadProbe { passed });
                return;
            }
            DispatchOutput::UnreadProbe(change) => return unrecorded.changes.push(*change),
        };
        if let Input::CallEnded { report, .. } = &call.change.input {
            self.concurrency.end_call(call.batch, call.began, report, signals);
            add_group_signals(call.tested_groups, call.began, report, signals);
            if let Some(upload) = call.upload {
                self.uploads.end(upload, report.verdict, call.duration);
            }
        }
        unrecorded.leases.push(call.lease);
        unrecorded.changes.push(*call.change);
    }

    fn report(&self, change: &Change, record: Option<&Record>, warnings: &mut WarningLimiter) {
        let Input::CallEnded { number, report } = &change.input else { return };
        let Some(record) = record else {
            tracing::error!(
                seq = change.seq.0,
                call = number,
                outcome = %report.verdict.reason(),
                message_id = report.message_id,
                "a call ended, and its notification cannot be read to record that"
            );
            self.gateway.unsaved_reports.keep(change.clone());
            return;
        };
        log_if_doubt_resolved(record);
        self.gateway.metrics.count_call(record, report.verdict);
        if report.verdict == Verdict::Sent {
            self.gateway.metrics.time_until_sent(record);
        }
        log_call(record, *number, report, warnings);
    }
}

fn upload_size(job: &ClaimedJob) -> usize {
    match job.task {
        Task::Call { size, .. } => size,
        _ => 0,
    }
}

fn log_call(record: &Record, call: u32, report: &CallReport, warnings: &mut WarningLimiter) {
    use NoEffect::{AccessRefused, ConnectionFailed, NotAllowed, Unsendable};

    let vendor = record.vendor.as_str();
    let tenant = record.tenant.as_str();
    let id = record.id.as_str();
    let outcome = report.verdict.reason();
    let status = report.status;
    match report.verdict {
        Verdict::Doubt(_) => {
            tracing::info!(vendor, tenant, id, call, %outcome, status, "call in doubt");
        }
        Verdict::NoEffect(ConnectionFailed | AccessRefused | Unsendable | NotAllowed)
            if warnings.allow() =>
        {
            tracing::warn!(vendor, tenant, id, %outcome, status, "calls are not getting through, and will be retried; `didsend show` has the cause");
        }
        _ => {
            tracing::debug!(vendor, tenant, id, call, %outcome, status, state = %record.state(), "call ended");
        }
    }
}
