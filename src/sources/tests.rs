//! The driver's promises, checked with a fake source and a fake gateway on a paused clock.

use std::{
    collections::VecDeque,
    ops::Range,
    sync::{Mutex, MutexGuard},
    time::Duration,
};

use anyhow::anyhow;
use futures_util::future::BoxFuture;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::{
    budget::BudgetShare,
    context::{MailIntake, SourceContext},
    driver,
    health::SourceStatus,
    message::{SourceMessage, SourceOutcome, SourceRejection},
    source::{Connected, Delivery, Processed, ReceiveError, Source},
};
use crate::{
    ledger::{ArchiveReason, Backpressure, ByteBudget, LedgerError},
    model::{Seq, SourceName, SourceReceipt, Tenant, Time},
};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(3);
const COMMIT_TIME: Duration = Duration::from_millis(10);

/// What goes wrong in one test. The ranges are seconds since its start.
#[derive(Default)]
struct Scenario {
    /// What the sender has. Intake rejects the body `bad`.
    batches: Vec<Vec<&'static str>>,
    ledger_down: Range<u64>,
    archive_down: Range<u64>,
    at_limit: Range<u64>,
    /// The first heartbeat finds that the connection is lost.
    loses_connection: bool,
    /// The first `receive` is blocked.
    is_blocked_once: bool,
    /// No acknowledgement can be sent.
    acks_fail: bool,
}

/// What the driver did, in order.
#[derive(Default)]
struct Trace {
    events: Vec<String>,
    statuses: Vec<SourceStatus>,
    /// How many messages each commit had.
    commit_sizes: Vec<usize>,
}

/// Runs the driver, and tells it to stop after a minute.
async fn run(scenario: Scenario) -> Trace {
    let gateway = FakeGateway {
        name: "orders".parse().unwrap(),
        tenant: Tenant::default(),
        budget: ByteBudget::default().add_holder(),
        stop: CancellationToken::new(),
        start: Instant::now(),
        trace: Mutex::default(),
        scenario,
    };
    let source = FakeSource {
        gateway: &gateway,
        queued: gateway.scenario.batches.iter().cloned().collect(),
        next_heartbeat: Instant::now() + HEARTBEAT_INTERVAL,
        loses_connection: gateway.scenario.loses_connection,
        is_blocked: gateway.scenario.is_blocked_once,
        received: None,
    };
    tokio::join!(driver::run(source, &gateway), async {
        sleep(Duration::from_secs(60)).await;
        gateway.stop.cancel();
    });
    gateway.trace.into_inner().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_message_is_acknowledged_only_after_its_commit() {
    let scenario = Scenario { batches: vec![vec!["a"]], ledger_down: 0..1, ..Default::default() };

    let trace = run(scenario).await;

    assert_eq!(trace.without_heartbeats(), ["connect", "commit a", "ack a", "disconnect"]);
    assert_eq!(trace.statuses, [SourceStatus::Up, SourceStatus::Paused, SourceStatus::Up]);
}

#[tokio::test(start_paused = true)]
async fn a_rejected_message_is_acknowledged_only_after_it_is_archived() {
    let batches = vec![vec!["bad", "a"]];

    let trace = run(Scenario { batches, archive_down: 0..1, ..Default::default() }).await;

    assert_eq!(
        trace.without_heartbeats(),
        ["connect", "commit a", "archive bad", "ack bad", "ack a", "disconnect"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_stop_while_the_ledger_is_down_acknowledges_nothing() {
    let scenario = Scenario { batches: vec![vec!["a"]], ledger_down: 0..99, ..Default::default() };

    let trace = run(scenario).await;

    assert_eq!(trace.without_heartbeats(), ["connect", "disconnect"]);
    assert!(trace.events.iter().any(|event| event == "heartbeat"));
}

#[tokio::test(start_paused = true)]
async fn a_source_keeps_its_connection_alive_while_its_tenant_is_at_a_limit() {
    let scenario = Scenario { batches: vec![vec!["a"]], at_limit: 0..7, ..Default::default() };

    let trace = run(scenario).await;

    assert_eq!(
        trace.events,
        ["connect", "heartbeat", "heartbeat", "commit a", "ack a", "disconnect"]
    );
    assert_eq!(trace.statuses, [SourceStatus::Up, SourceStatus::Paused, SourceStatus::Up]);
}

#[tokio::test(start_paused = true)]
async fn a_connection_that_is_lost_at_a_limit_is_opened_again_and_loses_no_message() {
    let batches = vec![vec!["a"]];
    let scenario =
        Scenario { batches, at_limit: 0..5, loses_connection: true, ..Default::default() };

    let trace = run(scenario).await;

    assert_eq!(
        trace.without_heartbeats(),
        ["connect", "disconnect", "connect", "commit a", "ack a", "disconnect"]
    );
    assert!(trace.statuses.contains(&SourceStatus::Down));
}

#[tokio::test(start_paused = true)]
async fn a_blocked_receive_is_tried_again_on_the_same_connection() {
    let batches = vec![vec!["a"]];

    let trace = run(Scenario { batches, is_blocked_once: true, ..Default::default() }).await;

    assert_eq!(trace.events, ["connect", "commit a", "ack a", "disconnect"]);
    assert_eq!(trace.statuses, [SourceStatus::Up, SourceStatus::Paused, SourceStatus::Up]);
}

#[tokio::test(start_paused = true)]
async fn an_acknowledgement_that_cannot_be_sent_is_recorded_for_stored_messages() {
    let batches = vec![vec!["bad", "a"]];

    let trace = run(Scenario { batches, acks_fail: true, ..Default::default() }).await;

    assert_eq!(trace.events, ["connect", "commit a", "archive bad", "ack_failed a", "disconnect"]);
}

#[tokio::test(start_paused = true)]
async fn a_commit_holds_at_most_8_mib_or_else_a_single_message() {
    let of_mib = |size: usize| &*"x".repeat(size << 20).leak();
    let batches = vec![vec!["a", of_mib(3), of_mib(3), of_mib(3), of_mib(9), "b", "c"]];

    let trace = run(Scenario { batches, ..Default::default() }).await;

    assert_eq!(trace.commit_sizes, [3, 1, 1, 2]);
}

impl Trace {
    fn without_heartbeats(&self) -> Vec<&str> {
        self.events.iter().map(String::as_str).filter(|event| *event != "heartbeat").collect()
    }
}

struct FakeGateway {
    name: SourceName,
    tenant: Tenant,
    budget: BudgetShare,
    stop: CancellationToken,
    start: Instant,
    scenario: Scenario,
    trace: Mutex<Trace>,
}

impl FakeGateway {
    fn trace(&self) -> MutexGuard<'_, Trace> {
        self.trace.lock().unwrap()
    }

    fn record(&self, event: impl Into<String>) {
        self.trace().events.push(event.into());
    }

    fn is_during(&self, seconds: &Range<u64>) -> bool {
        seconds.contains(&self.start.elapsed().as_secs())
    }

    /// Takes the time of a commit, and fails during the outage.
    async fn write(&self, outage: &Range<u64>) -> Result<(), LedgerError> {
        sleep(COMMIT_TIME).await;
        if self.is_during(outage) {
            return Err(LedgerError::Unavailable("it is down".into()));
        }
        Ok(())
    }

    fn admit(&self, message: &SourceMessage) -> SourceOutcome {
        if message.body == b"bad" {
            return SourceOutcome::Rejected(SourceRejection::new(ArchiveReason::Unparsable, "bad"));
        }
        if self.is_during(&self.scenario.at_limit) {
            return SourceOutcome::Deferred(Backpressure::Backlog(1));
        }
        self.record(format!("commit {}", String::from_utf8_lossy(&message.body)));
        SourceOutcome::Stored(Seq(1))
    }
}

impl SourceContext for FakeGateway {
    fn latest_config(&self) -> Option<std::sync::Arc<dyn std::any::Any + Send + Sync>> {
        None
    }

    fn may_be_sensitive(&self, _: &[u8]) -> bool {
        false
    }

    fn mail_intake(&self) -> &dyn MailIntake {
        unreachable!("the driver takes no mail")
    }

    fn name(&self) -> &SourceName {
        &self.name
    }

    fn tenant(&self) -> &Tenant {
        &self.tenant
    }

    fn now(&self) -> Time {
        "2031-01-31T09:00:00Z".parse().unwrap()
    }

    fn budget(&self) -> &BudgetShare {
        &self.budget
    }

    fn stop(&self) -> &CancellationToken {
        &self.stop
    }

    fn report_health(&self, status: SourceStatus, _: Option<String>) {
        let statuses = &mut self.trace().statuses;
        if statuses.last() != Some(&status) {
            statuses.push(status);
        }
    }

    fn submit<'a>(
        &'a self,
        messages: &'a [&'a SourceMessage],
    ) -> BoxFuture<'a, Result<Vec<SourceOutcome>, LedgerError>> {
        Box::pin(async move {
            self.write(&self.scenario.ledger_down).await?;
            self.trace().commit_sizes.push(messages.len());
            Ok(messages.iter().map(|message| self.admit(message)).collect())
        })
    }

    fn archive<'a>(
        &'a self,
        rejected: &'a [(&'a SourceMessage, &'a SourceRejection)],
    ) -> BoxFuture<'a, Result<(), LedgerError>> {
        Box::pin(async move {
            self.write(&self.scenario.archive_down).await?;
            for (message, _) in rejected {
                self.record(format!("archive {}", String::from_utf8_lossy(&message.body)));
            }
            Ok(())
        })
    }

    fn record_failed_acks<'a>(
        &'a self,
        failed: &'a [(Seq, &'a SourceReceipt)],
    ) -> BoxFuture<'a, Result<(), LedgerError>> {
        Box::pin(async move {
            for (_, receipt) in failed {
                self.record(format!("ack_failed {}", receipt.message_id.as_ref().unwrap()));
            }
            Ok(())
        })
    }
}

/// Like a broker, it delivers a batch again if it is disconnected before it has answered.
struct FakeSource<'a> {
    gateway: &'a FakeGateway,
    queued: VecDeque<Vec<&'static str>>,
    received: Option<Vec<&'static str>>,
    next_heartbeat: Instant,
    loses_connection: bool,
    is_blocked: bool,
}

impl Source for FakeSource<'_> {
    type Handle = &'static str;

    async fn connect(&mut self) -> anyhow::Result<Connected> {
        self.gateway.record("connect");
        Ok(Connected::Now)
    }

    async fn wait_for_messages(&mut self) -> anyhow::Result<()> {
        if self.queued.is_empty() {
            std::future::pending::<()>().await;
        }
        Ok(())
    }

    async fn receive(&mut self) -> Result<Vec<Delivery<&'static str>>, ReceiveError> {
        if std::mem::take(&mut self.is_blocked) {
            return Err(ReceiveError::Blocked(anyhow!("its content cannot be read")));
        }
        self.received = self.queued.pop_front();
        let deliveries = self.received.iter().flatten().map(|&body| {
            let receipt = SourceReceipt {
                source: self.gateway.name.clone(),
                message_id: Some(body.into()),
                redelivered: false,
                delivery_count: None,
                received_at: self.gateway.now(),
            };
            let reservation = self.gateway.budget.charge(body.len());
            Delivery {
                message: SourceMessage::new(body.into(), receipt),
                handle: body,
                reservation,
            }
        });
        Ok(deliveries.collect())
    }

    async fn keep_alive(&mut self) -> anyhow::Error {
        loop {
            sleep_until(self.next_heartbeat).await;
            self.next_heartbeat += HEARTBEAT_INTERVAL;
            if std::mem::take(&mut self.loses_connection) {
                return anyhow!("the connection was reset");
            }
            self.gateway.record("heartbeat");
        }
    }

    async fn acknowledge(
        &mut self,
        committed: &[Processed<&'static str>],
    ) -> anyhow::Result<Vec<usize>> {
        self.received = None;
        if self.gateway.scenario.acks_fail {
            return Ok((0..committed.len()).collect());
        }
        for processed in committed {
            self.gateway.record(format!("ack {}", processed.delivery.handle));
        }
        Ok(Vec::new())
    }

    async fn disconnect(&mut self) {
        self.gateway.record("disconnect");
        if let Some(batch) = self.received.take() {
            self.queued.push_front(batch);
        }
    }
}
