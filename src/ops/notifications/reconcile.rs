//! Asks the vendor now, whether or not a gateway is running.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Notifications, explain};
use crate::{
    engine::{Line, Pacer},
    ledger::{About, Change, Deed, Stored, Task, Ticket, Work},
    model::{Evidence, Record, State, VendorName},
    ops::{
        OpError, Ops, Result,
        resource::{Action, Done, Subject},
    },
    providers::{Cursor, Question},
};

#[derive(Clone, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Reconcile {
    /// Why
    #[arg(long, value_name = "TEXT")]
    pub note: Option<String>,
}

impl Action<Notifications> for Reconcile {
    const NAME: &str = "reconcile";
    const SUMMARY: &str = "Ask the vendor now";

    async fn foresee(&self, ops: &Ops, Stored { record, .. }: &Stored) -> Result<String> {
        let (vendor, policy) = (&record.vendor, ops.config.policies.of(&record.vendor));
        Ok(match record.may_repeat(policy, ops.ledger.now()) {
            _ if record.state() != State::Unknown => {
                format!("`{vendor}` would be asked, if it can be.")
            }
            _ if policy.has_read() => format!("`{vendor}` would be asked."),
            Ok(()) => format!("`{vendor}` would be asked by a repeat under the same key."),
            Err(why) => format!("`{vendor}` has no lookup, and would not be asked: {why}."),
        })
    }

    /// Looks if the vendor can be asked about this row. Otherwise the only question that it
    /// understands is a repeat. Either is harmless at any revision.
    async fn perform(&self, ops: &Ops, row: Stored, _: Option<u32>) -> Result<Done<Stored>> {
        let brief = Notifications::brief(&row);
        let deed =
            Box::new(brief.deed(ops, "reconcile", About::Notification, self.note.as_ref())?);
        let record = &row.record;
        let change = match ops.config.vendors.get(&record.vendor) {
            None => Err(format!("the vendor `{}` is not in the config", record.vendor)),
            Some(_) if record.calls_made() == 0 => Err("no call has been made".into()),
            Some(_) if record.is_erased() => Err("its recipient and content are erased".into()),
            Some(vendor) => match ops.look(record, &vendor.name).await? {
                Some(look) => Ok(Change { deed: Some(deed), ..look }),
                None => repeat(ops, &*ops.lines.to(vendor)?, record, deed).await?,
            },
        };
        match change {
            Ok(change) => ops.record(row, change).await,
            Err(why) => Ok(Done::new(format!("Not asked: {why}."), row)),
        }
    }
}

impl Ops {
    /// Asks one of the vendors that it has been with. `None` if that cannot be asked about it.
    pub async fn look(&self, record: &Record, vendor: &VendorName) -> Result<Option<Change>> {
        let (Some(vendor), Some(message)) =
            (self.config.vendors.get(vendor), self.ledger.message(record.seq).await?)
        else {
            return Ok(None);
        };
        let (record, now) =
            (&Record { vendor: vendor.name.clone(), ..record.clone() }, self.ledger.now());
        let question = Question::about(record, &message, &vendor.policy, now);
        if vendor.adapter.lookup_request(&question, &Cursor::default()).is_none() {
            return Ok(None);
        }
        let (line, pacer) = (self.lines.to(vendor)?, Pacer::new(&self.ledger));
        Ok(Some(line.look(pacer, record, &message, now, Some(self.actor())).await))
    }
}

/// The inner error says why no repeat was made.
async fn repeat(
    Ops { ledger, .. }: &Ops,
    line: &Line,
    record: &Record,
    deed: Box<Deed>,
) -> Result<Result<Change, String>, OpError> {
    let name = &line.vendor.name;
    if let Some(obstacle) =
        ledger.gates().await?.get(name).and_then(|it| explain::obstacle(it, ledger.now()))
    {
        return Ok(Err(format!("only a repeat could tell, and `{name}` {obstacle}")));
    }
    Pacer::new(ledger).wait(&line.vendor).await;
    let repeat =
        Change { deed: Some(deed), ..Change::new(record.seq, Evidence::RepeatNow(name.clone())) };
    let mut worked = ledger.work(Work { changes: vec![repeat], claim: None }).await?;
    if let Some(Ticket {
        record,
        message,
        task: Task::Call { request, deadline, lease: _held, .. },
    }) = worked.tickets.pop()
    {
        return Ok(Ok(line.call(&record, &message, request, deadline).await));
    }
    let obstacle = worked.only_change()?.objection.map(|why| why.to_string()).unwrap_or_default();
    Ok(Err(format!("the vendor has no lookup, and the call cannot be repeated: {obstacle}")))
}
