//! Listing notifications, and showing one.

pub mod actions;
pub mod cancel_all;
pub mod erase;
pub mod explain;
pub mod reconcile;
pub mod search;
pub mod triage;
pub mod view;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    ANYONE, EntryView, OpError, Ops, Result, View,
    parameters::{Age, Pair, parse_word},
    resource::{Brief, Listed, Subject},
};
use crate::{
    config::{Role, one_of},
    ledger::{About, ApprovalFilter, Filter, Page, Stored},
    model::{Gate, NotificationId, Reason, Record, State, VendorName, mask},
};

#[derive(Clone, Default, PartialEq, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Notifications {
    /// PREPARED, PENDING, SENDING, SENT, UNKNOWN, FAILED or SKIPPED
    #[arg(long, value_parser = parse_word::<State>)]
    pub state: Option<State>,
    /// With this reason code, such as `attempts_spent`
    #[arg(long, value_parser = parse_word::<Reason>)]
    pub reason: Option<Reason>,
    /// To this recipient, however it was spelled
    #[arg(long, value_name = "RECIPIENT")]
    pub to: Option<String>,
    /// About this order
    #[arg(long, value_name = "ID")]
    pub order: Option<String>,
    /// With this label, as NAME=VALUE
    #[arg(long, value_name = "NAME=VALUE")]
    pub label: Option<Pair>,
    /// Through this vendor
    #[arg(long, value_name = "NAME")]
    pub vendor: Option<VendorName>,
    /// Known to the vendor by this ID
    #[arg(long, value_name = "ID")]
    pub vendor_message_id: Option<String>,
    /// Assigned to this person
    #[arg(long, value_name = "NAME")]
    pub assigned_to: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    pub age: Age,
    /// Give recipients in full. A viewer may not
    #[arg(skip)]
    #[serde(default)]
    pub reveal: bool,
}

impl Notifications {
    pub(super) fn filter(&self, ops: &Ops) -> Filter {
        let (it, (created_before, created_after)) =
            (self.clone(), self.age.bounds(ops.ledger.now()));
        Filter {
            tenant: ops.tenant.clone(),
            state: it.state,
            reason: it.reason,
            to: it.to,
            order: it.order,
            label: it.label.map(|pair| pair.0),
            vendor: it.vendor,
            vendor_message_id: it.vendor_message_id,
            assignee: it.assigned_to,
            created_before,
            created_after,
            ..Filter::default()
        }
    }

    pub fn matches_everything(&self) -> bool {
        *self == Self { reveal: self.reveal, ..Self::default() }
    }

    pub(super) fn brief_of(record: &Record) -> Brief<NotificationId> {
        Brief {
            id: record.id.clone(),
            tenant: record.tenant.clone(),
            revision: record.facts.entries,
            state: record.state().to_string(),
            reason: record.reason().to_string(),
        }
    }
}

impl Listed for Notifications {
    const PATH: &str = "notifications";
    const NOUN: &str = "notification";
    const READERS: &[Role] = ANYONE;
    const COLUMNS: &str = "id tenant to state reason delivery route vendor vendor_message_id vendor_code \
        idempotency_key attempts created_at sent_at unknown_since next_action next_action_at contradiction \
        priority order.id order.version effect labels assignee replay_of replayed_as erasure revision";
    type Row = Stored;
    type Item = View;

    async fn rows(&self, ops: &Ops, before: Option<i64>, limit: u32) -> Result<Page<Stored>> {
        if self.reveal {
            ops.who.expect(&[Role::Producer, Role::Operator])?;
        }
        Ok(ops.ledger.page(&self.filter(ops), before, limit).await?)
    }

    /// Whoever searches by a recipient knows it already.
    fn item(&self, _: &Ops, row: Stored) -> View {
        let (view, is_known) = (View::from(row), self.reveal || self.to.is_some());
        View { to: view.to.map(|to| if is_known { to } else { mask(&to) }), ..view }
    }
}

impl Subject for Notifications {
    type Id = NotificationId;
    type Detail = View;

    async fn find(ops: &Ops, id: &NotificationId) -> Result<Stored> {
        const TENANTS_SHOWN: u32 = 20;
        let filter =
            Filter { tenant: ops.tenant.clone(), id: Some(id.clone()), ..Filter::default() };
        let mut found = ops.ledger.page(&filter, None, TENANTS_SHOWN).await?.items;
        if found.len() > 1 {
            let tenants = one_of(found.iter().map(|stored| &stored.record.tenant));
            return Err(OpError::Invalid(format!(
                "several tenants have a notification with that ID; choose one with --tenant: {tenants}"
            )));
        }
        found.pop().ok_or_else(|| {
            OpError::NotFound(format!("no notification has the ID {:?}", id.as_str()))
        })
    }

    /// A reply may echo the content, so a viewer sees neither.
    async fn detail(ops: &Ops, stored: Stored) -> Result<View> {
        let (Ops { ledger, who, .. }, record) = (ops, &stored.record);
        let mut history: Vec<_> =
            ledger.history(record).await?.into_iter().map(EntryView::from).collect();
        if who.role == Role::Viewer {
            history.iter_mut().for_each(|entry| entry.reply = None);
        }
        let content =
            if who.role == Role::Operator { ledger.message(record.seq).await? } else { None };
        let next = ops.what_next(record, ledger.gates().await?.get(&record.vendor)).await?;
        Ok(View {
            why: Some(explain::why(record)),
            what_next: Some(next),
            history: Some(history),
            content,
            ..stored.into()
        })
    }

    fn brief(Stored { record, .. }: &Stored) -> Brief<NotificationId> {
        Self::brief_of(record)
    }
}

impl Ops {
    pub(super) async fn what_next(&self, record: &Record, gate: Option<&Gate>) -> Result<String> {
        let next = explain::next(
            record,
            &self.config,
            gate.unwrap_or(&Gate::default()),
            self.ledger.now(),
        );
        if self.who.role == Role::Producer {
            return Ok(next);
        }
        let filter = ApprovalFilter {
            subject: Some(About::Notification),
            tenant: Some(record.tenant.clone()),
            id: Some(record.id.to_string()),
            ..Default::default()
        };
        Ok(match self.ledger.approvals(&filter, None, 1).await?.items.pop() {
            None => next,
            Some(it) => format!(
                "{} has asked for a replay, which waits for approval as request {}. Until then: {next}",
                it.requested_by.0, it.number
            ),
        })
    }
}
