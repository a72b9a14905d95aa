//! Notifications as a resource: lists them, and shows one with its history.

use super::{
    explain,
    filter::Notifications,
    view::{HistoryEntryView, NotificationView},
};
use crate::{
    config::{Role, one_of},
    ledger::{ApprovalFilter, NotificationFilter, ResourceKind, ResultPage, StoredNotification},
    model::{NotificationId, Record, VendorControl, mask_recipient},
    ops::{
        context::Ops,
        error::{OpError, Result},
        principal::{ANYONE, PRODUCERS_AND_OPERATORS},
        resource::{Listable, Resource, ResourceInfo},
    },
    providers::for_display,
};

/// When several tenants use the same ID, the error names at most this many of them.
const MAX_TENANTS_NAMED: u32 = 20;

impl Listable for Notifications {
    const PATH: &str = "notifications";
    const NOUN: &str = "notification";
    const READ_ROLES: &[Role] = ANYONE;
    const EXPORT_COLUMNS: &str = "id tenant to state reason delivery route vendor \
        vendor_message_id vendor_code idempotency_key attempts created_at sent_at unknown_since \
        next_action next_action_at contradiction priority order.id order.version effect labels \
        assignee replay_of replayed_as erasure revision";
    type Stored = StoredNotification;
    type Item = NotificationView;

    async fn fetch_page(
        &self,
        ops: &Ops,
        before: Option<i64>,
        limit: u32,
    ) -> Result<ResultPage<StoredNotification>> {
        if self.reveal {
            ops.principal.require_role(PRODUCERS_AND_OPERATORS)?;
        }
        let mut filter = self.ledger_filter(ops);
        if let (Some(addresses), Some(recipient)) = (&mut filter.addresses, self.recipient(ops)) {
            addresses.append(&mut recipient.near());
        }
        Ok(ops.ledger.list_notifications(&filter, before, limit).await?)
    }

    fn to_item(&self, ops: &Ops, stored: StoredNotification) -> NotificationView {
        let mut view = NotificationView::from(stored);
        if !self.reveal {
            view.mask_recipients(self.recipient(ops).as_ref());
        }
        view
    }
}

impl Resource for Notifications {
    type Id = NotificationId;
    type Detail = NotificationView;

    async fn find(ops: &Ops, id: &NotificationId) -> Result<StoredNotification> {
        let filter = NotificationFilter {
            tenant: ops.tenant.clone(),
            id: Some(id.clone()),
            ..NotificationFilter::default()
        };
        let mut found =
            ops.ledger.list_notifications(&filter, None, MAX_TENANTS_NAMED).await?.items;
        if found.len() > 1 {
            let tenants = one_of(found.iter().map(|stored| &stored.record.tenant));
            return Err(OpError::Invalid(format!(
                "several tenants have a notification with that ID; choose one with --tenant: \
                 {tenants}"
            )));
        }
        found.pop().ok_or_else(|| OpError::unknown_notification(id))
    }

    /// Only an operator sees the content, and no one sees a sensitive one. A viewer does not see the vendor's replies either,
    /// because a reply may echo the content.
    async fn detail(ops: &Ops, stored: StoredNotification) -> Result<NotificationView> {
        let ledger = &ops.ledger;
        let role = ops.principal.role;
        let record = &stored.record;
        let mut history: Vec<_> =
            ledger.history(record).await?.into_iter().map(HistoryEntryView::from).collect();
        if role == Role::Viewer {
            for entry in &mut history {
                entry.reply = None;
            }
        }
        let shows_content =
            role == Role::Operator && record.has_content() && !record.delivery_state.is_sensitive;
        let content = if shows_content { ledger.message(record.seq).await? } else { None };
        let content = content.map(for_display);
        let controls = ledger.vendor_controls().await?;
        let what_next = what_next(ops, record, controls.get(&record.vendor)).await?;
        Ok(NotificationView {
            why: Some(explain::why(record)),
            what_next: Some(what_next),
            history: Some(history),
            content,
            ..stored.into()
        })
    }

    fn info(stored: &StoredNotification) -> ResourceInfo<NotificationId> {
        record_info(&stored.record)
    }

    fn why_only_near(&self, ops: &Ops, stored: &StoredNotification) -> Option<String> {
        let wanted = self.recipient(ops)?;
        if stored.recipients.iter().any(|to| wanted.is_certain(&to.address)) {
            return None;
        }
        let to = mask_recipient(&stored.recipients.first()?.address);
        Some(format!(
            "Its recipient is {to}, who may be someone else. To include it, give the number as it \
             is written in the notification."
        ))
    }
}

pub(super) fn record_info(record: &Record) -> ResourceInfo<NotificationId> {
    ResourceInfo {
        id: record.id.clone(),
        tenant: record.tenant.clone(),
        revision: record.delivery_state.history_len,
        state: record.state().to_string(),
        reason: record.reason().to_string(),
    }
}

/// Says what happens next to the notification. Staff are also told if a replay waits for approval.
pub(super) async fn what_next(
    ops: &Ops,
    record: &Record,
    control: Option<&VendorControl>,
) -> Result<String> {
    let next = explain::next_step(
        record,
        &ops.config,
        control.unwrap_or(&VendorControl::default()),
        ops.ledger.now(),
    );
    if ops.principal.role == Role::Producer {
        return Ok(next);
    }
    let filter = ApprovalFilter {
        subject: Some(ResourceKind::Notification),
        tenant: Some(record.tenant.clone()),
        id: Some(record.id.to_string()),
        ..Default::default()
    };
    Ok(match ops.ledger.list_approvals(&filter, None, 1).await?.items.pop() {
        None => next,
        Some(request) => format!(
            "{} has asked for a replay, which waits for approval as request {}. Without that replay: {next}",
            request.requested_by.0, request.number
        ),
    })
}
