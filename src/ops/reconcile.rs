//! Asks the vendor now, whether or not a gateway is running.

use std::collections::BTreeMap;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::{OpError, Ops, View, story};
use crate::{
    engine::{Line, Pacer},
    ledger::{Change, Filter, LedgerError, Stored, Task, Ticket, Work},
    model::{Actor, Evidence, NotificationId, Record, Seq, State, VendorName},
    vendor::{Cursor, Question},
};

const PAGE: u32 = 256;
/// Gentler than a gateway, which may be asking the same vendor.
const AT_ONCE: usize = 8;

#[derive(Serialize)]
pub struct Reconciled {
    /// What was done, and what came of it.
    pub result: String,
    #[serde(flatten)]
    pub view: View,
}

type Lines = BTreeMap<VendorName, Line>;

impl Ops<'_> {
    pub async fn reconcile(&self, id: &NotificationId, by: &Actor) -> anyhow::Result<Reconciled> {
        let (result, stored) = self.ask(&self.lines()?, self.find(id).await?, by).await?;
        Ok(Reconciled { result, view: self.in_full(stored).await? })
    }

    /// Every UNKNOWN row, newest first. `each` hears of one as soon as it is done.
    pub async fn reconcile_all(
        &self,
        by: &Actor,
        mut each: impl FnMut(Reconciled) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let lines = self.lines()?;
        let at_once = lines.values().map(|line| line.vendor.concurrency).fold(AT_ONCE, usize::min);
        let filter = Filter {
            tenant: self.tenant.clone(),
            state: Some(State::Unknown),
            ..Filter::default()
        };
        let mut cursor = None;
        loop {
            let page = self.ledger.page(&filter, cursor, PAGE).await?;
            let mut asked =
                stream::iter(page.items).map(|row| self.ask(&lines, row, by)).buffered(at_once);
            while let Some((result, stored)) = asked.try_next().await? {
                each(Reconciled { result, view: stored.into() })?;
            }
            cursor = page.next;
            if cursor.is_none() {
                return Ok(());
            }
        }
    }

    fn lines(&self) -> anyhow::Result<Lines> {
        let vendors = self.config.vendors.iter();
        vendors.map(|(name, vendor)| Ok((name.clone(), Line::new(vendor.clone())?))).collect()
    }

    /// Looks if the vendor can be asked about this row. Otherwise the only question it understands is a repeat.
    async fn ask(
        &self,
        lines: &Lines,
        stored: Stored,
        by: &Actor,
    ) -> Result<(String, Stored), OpError> {
        let Record { seq, vendor, .. } = &stored.record;
        let change = match lines.get(vendor) {
            None => Err(format!("Not asked: the vendor `{vendor}` is not in the config.")),
            Some(_) if stored.record.calls_made() == 0 => {
                Err("Not asked: no call has been made.".into())
            }
            Some(line) => {
                let (record, now) = (&stored.record, self.ledger.now());
                let message = self.ledger.message(*seq).await?;
                let question = Question::about(record, &message, &line.vendor.policy, now);
                match line.vendor.adapter.lookup_request(&question, &Cursor::default()) {
                    Some(_) => Ok(line
                        .look(Pacer::new(self.ledger), record, &message, now, Some(by.clone()))
                        .await),
                    None => self.repeat(line, *seq).await?,
                }
            }
        };
        let change = match change {
            Ok(change) => change,
            Err(why_not) => return Ok((why_not, stored)),
        };
        let changed =
            self.ledger.work(Work { changes: vec![change], claim: None }).await?.only_change()?;
        let told = changed.entries.iter().map(|entry| story::event(&entry.event));
        Ok((told.collect::<Vec<_>>().join(" "), Stored { record: changed.record, ..stored }))
    }

    async fn repeat(&self, line: &Line, seq: Seq) -> Result<Result<Change, String>, LedgerError> {
        let name = &line.vendor.name;
        if let Some(obstacle) = self
            .ledger
            .gates()
            .await?
            .get(name)
            .and_then(|it| story::obstacle(it, self.ledger.now()))
        {
            return Ok(Err(format!(
                "Not asked: only a repeat could tell, and `{name}` {obstacle}."
            )));
        }
        Pacer::new(self.ledger).wait(&line.vendor).await;
        let repeat = Change::new(seq, Evidence::RepeatNow(name.clone()));
        let mut worked = self.ledger.work(Work { changes: vec![repeat], claim: None }).await?;
        if let Some(Ticket { record, message, task: Task::Call { request, deadline } }) =
            worked.tickets.pop()
        {
            return Ok(Ok(line.call(&record, &message, request, deadline).await));
        }
        let obstacle =
            worked.only_change()?.objection.map(|why| why.to_string()).unwrap_or_default();
        Ok(Err(format!(
            "Not asked: the vendor has no lookup, and the call cannot be repeated: {obstacle}."
        )))
    }
}
