//! Cancels every notification that matches a filter, ahead of the dispatcher.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Notifications, actions,
    actions::{Cancel, Word},
};
use crate::{
    ledger::{About, Change, Changed, Deed, Filter, LedgerError, Work},
    model::{Event, Objection, Record, Seq, State},
    ops::{
        OPERATORS, Offering, OpError, Operation, Ops, Result,
        resource::{Report, Target},
    },
};

/// Of the stopped rows this many are listed, and as many of the others.
const MOST_LISTED: usize = 10_000;
/// A ledger that is briefly unavailable must not end the cancel, since the rest would be sent.
const TRIES: u32 = 8;
const GAP_BETWEEN_TRIES: Duration = Duration::from_millis(500);

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct CancelAll {
    #[serde(flatten)]
    pub filter: Notifications,
    /// Needed if there is no filter.
    #[serde(default)]
    pub all: bool,
    #[serde(flatten)]
    pub cancel: Cancel,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Cancelled {
    /// How many this cancel made SKIPPED. They never go out.
    pub stopped: u64,
    /// How many were SENT, or had a call in flight or in doubt. They get no further call.
    pub too_late: u64,
    /// How many it marked as cancelled: the stopped ones, and those in flight or in doubt.
    pub done: u64,
    /// How many it could not change, as when a row cannot be read.
    pub refused: u64,
    /// How many were SENT or stopped already.
    pub skipped: u64,
    /// The states in which it left those that it marked.
    pub states: BTreeMap<String, u64>,
    /// Up to 10,000 of the stopped ones, and as many of the others.
    pub items: Vec<Report<String>>,
    /// How many are left out of `items`.
    pub unlisted: u64,
}

impl Operation for CancelAll {
    type Answer = Cancelled;

    fn offering() -> Offering {
        Offering::post(
            "/v1/bulk/notifications/cancel/all",
            "Cancel every notification that matches, before any more of them are sent",
            OPERATORS,
        )
    }

    async fn run(self, ops: &Ops) -> Result<Cancelled> {
        if !self.all && self.filter.matches_everything() {
            return Err(OpError::Invalid("say which: give a filter, or set `all`".into()));
        }
        let deed = ops.deed("cancel", About::Notification, self.cancel.note.as_ref())?;
        let (filter, cancel) = (self.filter.filter(ops), &self.cancel);
        let walk = |last| {
            let (report, listed, in_flight) = Default::default();
            Walk { ops, cancel, deed, last, report, listed, in_flight }.run(&filter)
        };
        ops.ledger.fence_matches(&filter, walk).await?
    }
}

struct Walk<'a> {
    ops: &'a Ops,
    cancel: &'a Cancel,
    deed: Deed,
    /// The highest number of a row that was there at the start.
    last: Seq,
    report: Cancelled,
    /// How many rows are listed, of the stopped ones (true) and of the others.
    listed: BTreeMap<bool, usize>,
    /// The rows in flight that are counted already, since a later pass can meet them again.
    in_flight: BTreeSet<Seq>,
}

impl Walk<'_> {
    async fn run(mut self, filter: &Filter) -> Result<Cancelled> {
        let mut passes = vec![filter.clone()];
        if filter.state == Some(State::Pending) && filter.reason.is_none() {
            // A row whose call is refused becomes PENDING again, so those in flight are marked too.
            // The last two passes find what a claim took just as the fence was being set.
            let sending = Filter { state: Some(State::Sending), ..filter.clone() };
            passes = vec![sending.clone(), filter.clone(), sending, filter.clone()];
        }
        let mut unreadable = BTreeSet::new();
        for filter in &passes {
            if let Err(error) = self.pass(filter, &mut unreadable).await {
                let stopped = self.report.stopped;
                return Err(OpError::Broken(anyhow::anyhow!(
                    "the cancel was cut off after it had stopped {stopped}, and the rest are being \
                     sent; run it again: {error}"
                )));
            }
        }
        Ok(self.report)
    }

    /// `failed` holds the rows that could not be changed, so that each is reported once.
    async fn pass(&mut self, filter: &Filter, failed: &mut BTreeSet<Seq>) -> Result<()> {
        let (ledger, mut after) = (&self.ops.ledger, Seq(0));
        while after < self.last {
            let rows = with_retries(|| ledger.matches(filter, after)).await?;
            let Some(last) = rows.last() else { break };
            after = last.seq;
            let mut open = Vec::new();
            for row in rows {
                if row.seq > self.last
                    || self.in_flight.contains(&row.seq)
                    || failed.contains(&row.seq)
                {
                    continue;
                }
                match row.record {
                    Some(it) if it.state() == State::Sent || it.facts.stop.is_some() => {
                        self.count(&it, None);
                    }
                    Some(record) => open.push(record),
                    None => {
                        failed.insert(row.seq);
                        let why = "its stored state cannot be read; see `didsend ledger verify`";
                        self.count_failure(row.id, &row.tenant, why);
                    }
                }
            }
            if !open.is_empty() {
                self.cancel_each(&open, failed).await?;
                ledger.let_others_write().await;
            }
        }
        Ok(())
    }

    /// In one commit, unless one of the rows spoils that.
    async fn cancel_each(&mut self, records: &[Record], failed: &mut BTreeSet<Seq>) -> Result<()> {
        match self.commit(records).await {
            Err(OpError::Ledger(error)) if error.may_be_one_jobs_fault() => {}
            result => return result,
        }
        for record in records {
            match self.commit(std::slice::from_ref(record)).await {
                Err(OpError::Ledger(error)) if error.may_be_one_jobs_fault() => {
                    failed.insert(record.seq);
                    let (id, tenant) = (record.id.to_string(), record.tenant.as_str());
                    self.count_failure(id, tenant, &error.to_string());
                }
                result => result?,
            }
        }
        Ok(())
    }

    /// No revision is expected: whatever has happened to a row meanwhile, it is still unwanted.
    async fn commit(&mut self, records: &[Record]) -> Result<()> {
        let evidence = self.cancel.evidence(self.ops.actor())?;
        let change = |record: &Record| {
            let (tenant, id) = (Some(record.tenant.clone()), Some(record.id.to_string()));
            let deed = Some(Box::new(Deed { tenant, id, ..self.deed.clone() }));
            Change { deed, ..Change::new(record.seq, evidence.clone()) }
        };
        let work = || Work { changes: records.iter().map(change).collect(), claim: None };
        let worked = with_retries(|| self.ops.ledger.work(work())).await?;
        for (record, changed) in records.iter().zip(worked.changed) {
            match changed {
                Some(changed) => self.count(&changed.record, Some(&changed)),
                None => {
                    let why = "it has just been removed, or can no longer be read";
                    self.count_failure(record.id.to_string(), record.tenant.as_str(), why);
                }
            }
        }
        Ok(())
    }

    fn count(&mut self, record: &Record, changed: Option<&Changed>) {
        let (state, entries) = (record.state(), changed.map_or(&[][..], |it| &it.entries));
        let is_marked = entries.iter().any(|entry| matches!(entry.event, Event::Cancelled { .. }));
        // A FAILED row is refused if its replay was sent.
        let went_out = state == State::Sent || changed.is_some_and(|it| it.objection.is_some());
        let is_stopped = is_marked && state == State::Skipped;
        self.report.stopped += u64::from(is_stopped);
        self.report.too_late += u64::from(went_out || state.is_open());
        if state == State::Sending {
            self.in_flight.insert(record.seq);
        }
        if is_marked {
            self.report.done += 1;
            *self.report.states.entry(state.to_string()).or_default() += 1;
        } else {
            self.report.skipped += 1;
        }
        if self.has_room_to_list(is_stopped) {
            let result = if is_marked {
                Ok(actions::tell(entries))
            } else if went_out {
                Err(Objection::TooLateToCancel.into())
            } else {
                Err(OpError::Refused("it is so already".into()))
            };
            self.report.items.push(Report::of(Notifications::brief_of(record), result).spelled());
        }
    }

    fn count_failure(&mut self, id: String, tenant: &str, why: &str) {
        self.report.refused += 1;
        if self.has_room_to_list(false) {
            let target = Target { id, tenant: tenant.parse().ok(), revision: None };
            self.report.items.push(Report::unseen(target, Err(OpError::Refused(why.into()))));
        }
    }

    fn has_room_to_list(&mut self, is_stopped: bool) -> bool {
        let listed = self.listed.entry(is_stopped).or_default();
        if *listed == MOST_LISTED {
            self.report.unlisted += 1;
            return false;
        }
        *listed += 1;
        true
    }
}

async fn with_retries<T, F: Future<Output = Result<T, LedgerError>>>(
    attempt: impl Fn() -> F,
) -> Result<T, LedgerError> {
    for _ in 1..TRIES {
        match attempt().await {
            Err(LedgerError::Unavailable(_) | LedgerError::Contended) => {}
            result => return result,
        }
        tokio::time::sleep(GAP_BETWEEN_TRIES).await;
    }
    attempt().await
}

impl Cancelled {
    /// For people.
    pub fn summary(&self) -> String {
        let Self { stopped, too_late, refused, .. } = self;
        let mut text = match too_late {
            0 => format!("Stopped {stopped}. It was too late for none."),
            _ => format!(
                "Stopped {stopped}. It was too late for {too_late}, which went out or may have."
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
