//! Cancels every notification that matches a filter.
//!
//! The ledger first blocks the dispatcher from claiming the matches, so that none is sent while the
//! cancel works through them.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use super::cancel::CancelAll;
use super::{cancel::Cancel, explain, input_action::InputAction, list::record_info};
use crate::{
    ledger::{
        AuditEntry, Change, ChangeResult, LedgerError, NotificationFilter, ResourceKind,
        WorkRequest,
    },
    model::{HistoryEvent, Record, Seq, State, TransitionError},
    ops::{
        context::Ops,
        error::{OpError, Result},
        operation::{EndpointSpec, Operation},
        principal::PRODUCERS_AND_OPERATORS,
        resource::{ItemResult, Target},
    },
};

/// The report lists at most this many stopped notifications, and as many others.
const MAX_LISTED: usize = 10_000;
/// How often a ledger request is tried. A brief outage must not end the cancel, because the
/// remaining notifications would then be sent.
const MAX_TRIES: u32 = 8;
const RETRY_DELAY: Duration = Duration::from_millis(500);

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Cancelled")]
pub struct CancelReport {
    /// How many notifications this cancel made SKIPPED. They will never be sent.
    pub stopped: u64,
    /// How many were SENT, or had a call in flight or in doubt. They get no further call.
    pub too_late: u64,
    /// How many were marked as cancelled: the stopped ones, and those in flight or in doubt.
    pub done: u64,
    /// How many could not be changed, for example because they cannot be read.
    pub refused: u64,
    /// How many were already SENT or stopped.
    pub skipped: u64,
    /// The notifications that were marked as cancelled, counted by their state afterwards.
    pub states: BTreeMap<String, u64>,
    /// Up to 10,000 of the stopped notifications, and up to 10,000 of the others.
    pub items: Vec<ItemResult<String>>,
    /// How many notifications are left out of `items`.
    pub unlisted: u64,
}

impl CancelReport {
    /// The report in words.
    pub fn summary(&self) -> String {
        let Self { stopped, too_late, refused, .. } = self;
        let mut text = match too_late {
            0 => format!("Stopped {stopped}."),
            _ => format!(
                "Stopped {stopped}. It was too late to stop {too_late}, which were sent or may \
                 have been."
            ),
        };
        if *refused > 0 {
            text += &format!(
                " {refused} could not be cancelled, and may still be sent. `didsend ledger verify` \
                 names those that cannot be read; stop each with `didsend ledger repair ID`."
            );
        }
        text
    }
}

impl Operation for CancelAll {
    type Output = CancelReport;

    fn endpoint() -> EndpointSpec {
        EndpointSpec::post(
            "/v1/bulk/notifications/cancel/all",
            "Cancel every notification that matches, before any more of them are sent",
            PRODUCERS_AND_OPERATORS,
        )
    }

    async fn run(self, ops: &Ops) -> Result<CancelReport> {
        if !self.all && self.filter.matches_everything() {
            return Err(OpError::Invalid("say what to cancel: give a filter, or set `all`".into()));
        }
        let audit_entry =
            ops.audit_entry("cancel", ResourceKind::Notification, self.cancel.note.as_ref())?;
        let filter = self.filter.ledger_filter(ops);
        let cancel_matches =
            |last_seq| Canceller::new(ops, &self.cancel, audit_entry, last_seq).run(&filter);
        ops.ledger.with_matches_blocked(&filter, cancel_matches).await?
    }
}

/// The state of one `CancelAll` while it runs.
struct Canceller<'a> {
    ops: &'a Ops,
    cancel: &'a Cancel,
    /// Copied for each notification, with that notification's tenant and ID.
    audit_entry: AuditEntry,
    /// The newest notification when the cancel began. Later ones are left alone.
    last_seq: Seq,
    report: CancelReport,
    /// How many of the report's items are stopped notifications.
    listed_stopped: usize,
    /// How many of the report's items are not.
    listed_others: usize,
    /// Notifications that were counted with a call in flight. A later pass must not count them
    /// again.
    in_flight: BTreeSet<Seq>,
    /// Notifications that could not be changed. A later pass must not report them again.
    failed: BTreeSet<Seq>,
}

impl<'a> Canceller<'a> {
    fn new(ops: &'a Ops, cancel: &'a Cancel, audit_entry: AuditEntry, last_seq: Seq) -> Self {
        Self {
            ops,
            cancel,
            audit_entry,
            last_seq,
            report: CancelReport::default(),
            listed_stopped: 0,
            listed_others: 0,
            in_flight: BTreeSet::new(),
            failed: BTreeSet::new(),
        }
    }

    async fn run(mut self, filter: &NotificationFilter) -> Result<CancelReport> {
        let passes = if filter.state == Some(State::Pending) && filter.reason.is_none() {
            // A SENDING notification becomes PENDING again if its call is refused, so those are
            // cancelled too. The last two passes catch what was claimed just as the block began.
            let sending = NotificationFilter { state: Some(State::Sending), ..filter.clone() };
            vec![sending.clone(), filter.clone(), sending, filter.clone()]
        } else {
            vec![filter.clone()]
        };
        for filter in &passes {
            if let Err(error) = self.run_pass(filter).await {
                let stopped = self.report.stopped;
                return Err(OpError::Internal(anyhow::anyhow!(
                    "the cancel was cut off after it had stopped {stopped}, and the rest are being \
                     sent; run it again: {error}"
                )));
            }
        }
        Ok(self.report)
    }

    /// Scans the matches of `filter` a page at a time, oldest first, and cancels them.
    async fn run_pass(&mut self, filter: &NotificationFilter) -> Result<()> {
        let ledger = &self.ops.ledger;
        let mut after = Seq(0);
        while after < self.last_seq {
            let page = with_retries(|| ledger.scan(filter, after)).await?;
            let Some(last) = page.last() else { break };
            after = last.seq;
            let mut to_cancel = Vec::new();
            for scanned in page {
                if scanned.seq > self.last_seq
                    || self.in_flight.contains(&scanned.seq)
                    || self.failed.contains(&scanned.seq)
                {
                    continue;
                }
                let Some(record) = scanned.record else {
                    self.failed.insert(scanned.seq);
                    let why = "its stored state cannot be read; see `didsend ledger verify`";
                    self.report_failure(scanned.id, &scanned.tenant, why);
                    continue;
                };
                if record.state() == State::Sent || record.delivery_state.stop_mark.is_some() {
                    self.report_result(&record, None);
                } else {
                    to_cancel.push(record);
                }
            }
            if !to_cancel.is_empty() {
                self.cancel_page(&to_cancel).await?;
                ledger.let_others_write().await;
            }
        }
        Ok(())
    }

    /// Cancels the notifications in one commit. If one of them may have made that commit fail,
    /// cancels them one at a time instead, so that the others are still stopped.
    async fn cancel_page(&mut self, records: &[Record]) -> Result<()> {
        match self.commit_cancels(records).await {
            Err(OpError::Ledger(error)) if error.may_be_caused_by_one_request() => {}
            result => return result,
        }
        for record in records {
            match self.commit_cancels(std::slice::from_ref(record)).await {
                Err(OpError::Ledger(error)) if error.may_be_caused_by_one_request() => {
                    self.failed.insert(record.seq);
                    self.report_failure(
                        record.id.to_string(),
                        record.tenant.as_str(),
                        &error.to_string(),
                    );
                }
                result => result?,
            }
        }
        Ok(())
    }

    /// The changes name no revision, because a notification that has changed since the scan must
    /// still be cancelled.
    async fn commit_cancels(&mut self, records: &[Record]) -> Result<()> {
        let input = self.cancel.to_input(self.ops)?;
        let change = |record: &Record| {
            let audit_entry = AuditEntry {
                tenant: Some(record.tenant.clone()),
                id: Some(record.id.to_string()),
                ..self.audit_entry.clone()
            };
            Change {
                audit_entry: Some(Box::new(audit_entry)),
                ..Change::new(record.seq, input.clone())
            }
        };
        let request = || WorkRequest { changes: records.iter().map(change).collect(), claim: None };
        let committed = with_retries(|| self.ops.ledger.work(request())).await?;
        for (record, changed) in records.iter().zip(committed.changed) {
            match changed {
                Some(changed) => self.report_result(&changed.record, Some(&changed)),
                None => {
                    let why = "it has just been removed, or can no longer be read";
                    self.report_failure(record.id.to_string(), record.tenant.as_str(), why);
                }
            }
        }
        Ok(())
    }

    /// Adds a notification to the report. `changed` is `None` if no cancel was tried, because the
    /// notification was already SENT or stopped.
    fn report_result(&mut self, record: &Record, changed: Option<&ChangeResult>) {
        let state = record.state();
        let entries = changed.map_or(&[][..], |changed| &changed.entries);
        let is_marked =
            entries.iter().any(|entry| matches!(entry.event, HistoryEvent::Cancelled { .. }));
        // The cancel of a FAILED notification is refused if its replay was sent.
        let was_sent =
            state == State::Sent || changed.is_some_and(|changed| changed.error.is_some());
        let is_stopped = is_marked && state == State::Skipped;
        if is_stopped {
            self.report.stopped += 1;
        }
        if was_sent || state.is_open() {
            self.report.too_late += 1;
        }
        if state == State::Sending {
            self.in_flight.insert(record.seq);
        }
        if is_marked {
            self.report.done += 1;
            *self.report.states.entry(state.to_string()).or_default() += 1;
        } else {
            self.report.skipped += 1;
        }
        if self.reserve_list_item(is_stopped) {
            let result = if is_marked {
                Ok(explain::describe_entries(entries))
            } else if was_sent {
                Err(TransitionError::TooLateToCancel.into())
            } else {
                Err(OpError::Refused("it is already cancelled or stopped".into()))
            };
            let item = ItemResult::for_resource(record_info(record), result);
            self.report.items.push(item.with_text_id());
        }
    }

    /// Adds a notification that could not be changed to the report.
    fn report_failure(&mut self, id: String, tenant: &str, why: &str) {
        self.report.refused += 1;
        if self.reserve_list_item(false) {
            let target = Target { id, tenant: tenant.parse().ok(), revision: None };
            let item = ItemResult::for_target(target, Err(OpError::Refused(why.into())));
            self.report.items.push(item);
        }
    }

    /// Returns whether the report has room for another item, and counts the item as listed or not.
    fn reserve_list_item(&mut self, is_stopped: bool) -> bool {
        let listed = if is_stopped { &mut self.listed_stopped } else { &mut self.listed_others };
        if *listed == MAX_LISTED {
            self.report.unlisted += 1;
            return false;
        }
        *listed += 1;
        true
    }
}

/// Tries a ledger request again while the ledger is unavailable or contended, up to `MAX_TRIES`.
async fn with_retries<T, F: Future<Output = Result<T, LedgerError>>>(
    request: impl Fn() -> F,
) -> Result<T, LedgerError> {
    for _ in 1..MAX_TRIES {
        match request().await {
            Err(LedgerError::Unavailable(_) | LedgerError::Contended) => {}
            result => return result,
        }
        tokio::time::sleep(RETRY_DELAY).await;
    }
    request().await
}
