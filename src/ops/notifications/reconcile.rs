//! Asks the vendor about a notification now, whether or not a gateway is running.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{explain, filter::Notifications};
use crate::{
    engine::{RateLimitWaiter, VendorClient},
    ledger::{
        AuditEntry, Change, ClaimedJob, Ledger, ResourceKind, StoredNotification, Task, WorkRequest,
    },
    model::{Input, Record, State, VendorName},
    ops::{
        context::Ops,
        error::Result,
        resource::{Action, ActionResult, Resource},
    },
    providers::LookupQuery,
};

#[derive(Clone, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Reconcile {
    /// The reason, which is kept in the log
    #[arg(long, value_name = "TEXT")]
    pub note: Option<String>,
}

impl Action<Notifications> for Reconcile {
    const NAME: &str = "reconcile";
    const SUMMARY: &str = "Ask the vendor now";

    async fn dry_run(&self, ops: &Ops, stored: &StoredNotification) -> Result<String> {
        let record = &stored.record;
        let vendor = &record.vendor;
        if record.state() != State::Unknown {
            return Ok(format!("`{vendor}` would be asked, if it has a lookup."));
        }
        let policy = ops.config.policies.of(vendor);
        if policy.can_be_asked() {
            return Ok(format!("`{vendor}` would be asked."));
        }
        Ok(match record.may_repeat(policy, ops.ledger.now()) {
            Ok(()) => {
                format!("The call to `{vendor}` would be repeated with the same idempotency key.")
            }
            Err(why) => format!("`{vendor}` has no lookup, and would not be asked: {why}."),
        })
    }

    /// Makes a lookup if the vendor offers one for this notification, and otherwise repeats the
    /// call under the same idempotency key. Neither can send a duplicate, so the revision is not
    /// checked.
    async fn perform(
        &self,
        ops: &Ops,
        stored: StoredNotification,
        _: Option<u32>,
    ) -> Result<ActionResult<StoredNotification>> {
        let info = Notifications::info(&stored);
        let audit_entry =
            info.audit_entry(ops, "reconcile", ResourceKind::Notification, self.note.as_ref())?;
        match ask_vendor(ops, &stored.record, Box::new(audit_entry)).await? {
            Asked::Yes(change) => ops.apply_change(stored, *change).await,
            Asked::No(why) => {
                Ok(ActionResult::new(format!("The vendor was not asked: {why}."), stored))
            }
        }
    }
}

/// Whether the vendor was asked.
enum Asked {
    /// Holds the vendor's answer, which is yet to be committed.
    Yes(Box<Change>),
    /// Holds the reason.
    No(String),
}

async fn ask_vendor(ops: &Ops, record: &Record, audit_entry: Box<AuditEntry>) -> Result<Asked> {
    let Some(vendor) = ops.config.vendors.get(&record.vendor) else {
        return Ok(Asked::No(format!("the vendor `{}` is not in the config", record.vendor)));
    };
    if record.last_call_number() == 0 {
        return Ok(Asked::No("no call has been made".into()));
    }
    if record.is_erased() {
        return Ok(Asked::No("its recipient and content are erased".into()));
    }
    if let Some(lookup) = ops.lookup_now(record, &vendor.name).await? {
        return Ok(Asked::Yes(Box::new(Change { audit_entry: Some(audit_entry), ..lookup })));
    }
    let client = ops.vendor_clients.get_or_create(vendor)?;
    repeat_call(&ops.ledger, &client, record, audit_entry).await
}

impl Ops {
    /// Looks the notification up at `vendor`, which may be its current vendor or an earlier one,
    /// and returns the answer as a change to commit. Returns `None` if the vendor is not in the
    /// config, the message is erased, or the vendor has no lookup for this notification.
    pub(in crate::ops) async fn lookup_now(
        &self,
        record: &Record,
        vendor: &VendorName,
    ) -> Result<Option<Change>> {
        let Some(message) = self.ledger.message(record.seq).await? else { return Ok(None) };
        let Some(vendor) = self.config.vendors.get(vendor) else { return Ok(None) };
        // The lookup is built from the record's vendor, so use a copy that names this vendor.
        let record = &Record { vendor: vendor.name.clone(), ..record.clone() };
        let now = self.ledger.now();
        let query = LookupQuery::about(record, &message, &vendor.policy, now);
        if !vendor.factory.can_look_up(&query) {
            return Ok(None);
        }
        let client = self.vendor_clients.get_or_create(vendor)?;
        let rate_limit = RateLimitWaiter::new(&self.ledger);
        // The future is large, and each caller would hold a copy of it on the stack.
        Ok(Some(
            Box::pin(client.lookup(rate_limit, record, &message, now, Some(self.actor()))).await,
        ))
    }
}

/// Repeats the call under the same idempotency key, if the vendor is taking calls and the rules
/// allow a repeat. As with any call, the intent is committed before the call is made.
async fn repeat_call(
    ledger: &Ledger,
    client: &VendorClient,
    record: &Record,
    audit_entry: Box<AuditEntry>,
) -> Result<Asked> {
    let name = &client.config.name;
    if let Some(control) = ledger.vendor_controls().await?.get(name)
        && let Some(blocker) = explain::vendor_blocker(control, ledger.now())
    {
        return Ok(Asked::No(format!(
            "the only way to find out is to repeat the call, and `{name}` {blocker}"
        )));
    }
    RateLimitWaiter::new(ledger).wait(&client.config).await;
    let repeat = Change {
        audit_entry: Some(audit_entry),
        ..Change::new(record.seq, Input::RepeatNow(name.clone()))
    };
    let mut committed = ledger.work(WorkRequest { changes: vec![repeat], claim: None }).await?;
    // `_lease` is bound so that the lease is held until the call ends.
    if let Some(ClaimedJob {
        record,
        content,
        task: Task::Call { deadline, lease: _lease, .. },
        ..
    }) = committed.jobs.pop()
    {
        return Ok(Asked::Yes(Box::new(client.call(ledger, &record, content, deadline).await)));
    }
    let why = committed.only_change()?.error.map(|error| error.to_string()).unwrap_or_default();
    Ok(Asked::No(format!("the vendor has no lookup, and the call cannot be repeated: {why}")))
}
