//! Replays a notification, if nothing shows that it would be a duplicate or out of date.
//!
//! An UNKNOWN notification is resent under its own ID, at the accepted risk of a duplicate. A
//! FAILED one is copied to a new notification.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    action::ReplayAction,
    duplicate_check::{look_up_at_each_vendor, look_up_originals},
};
use crate::{
    intake,
    ledger::{
        AuditEntry, Change, NotificationFilter, ReplayOrigin, ResourceKind, Routing,
        StoredNotification,
    },
    model::{
        Authorization, Input, Notification, Original, Reason, Record, ReplayError, ReplayKind,
        State, Time, VendorName, quoted,
    },
    ops::{
        context::Ops,
        error::{OpError, Result},
        notifications::Notifications,
        resource::ActionResult,
    },
};

#[derive(Clone, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Replay {
    /// Why the notification should be sent again. This note stays in the history
    #[arg(long, value_name = "TEXT")]
    pub note: String,
    /// Accept that the recipient may get the message twice. This is required for an UNKNOWN
    /// notification
    #[arg(long)]
    #[serde(default)]
    pub accept_duplicate_risk: bool,
    /// Replay even if the vendor's lookup fails, cannot rule out an earlier send, or lists a
    /// similar message
    #[arg(long)]
    #[serde(default)]
    pub despite_lookup: bool,
}

impl ReplayAction for Replay {
    type Resource = Notifications;
    const RESOURCE_KIND: ResourceKind = ResourceKind::Notification;
    const SUMMARY: &str = "Send an UNKNOWN or FAILED notification again";

    fn note(&self) -> &String {
        &self.note
    }

    async fn require_still_wanted(
        _: &Ops,
        stored: &StoredNotification,
        requested_at: Time,
    ) -> Result<()> {
        if stored.record.created_at > requested_at {
            return Err(OpError::Refused(
                "retention has removed its notification, and a new one has that ID".into(),
            ));
        }
        Ok(())
    }

    async fn validate(&self, ops: &Ops, stored: &StoredNotification) -> Result<String> {
        let record = &stored.record;
        let kind = record.may_replay(ops.ledger.now())?;
        ops.validate_order(&record.tenant, &record.ordering_key, Some(record.seq)).await?;
        let caveat = if ops.config.policies.of(&record.vendor).can_be_asked() {
            ", unless the vendor shows that it was sent"
        } else {
            ", and the vendor cannot be asked first"
        };
        match kind {
            ReplayKind::NewNotification => {
                let (notification, _) = copy_for_replay(ops, stored).await?;
                Ok(format!(
                    "It would be sent again as {}{caveat}.",
                    quoted(notification.id.as_str())
                ))
            }
            ReplayKind::Resend if self.accept_duplicate_risk => {
                let vendor = vendor_for_resend(ops, record).await?;
                Ok(format!(
                    "It would be sent once more, through `{vendor}`{caveat}. The recipient may get \
                     it twice."
                ))
            }
            ReplayKind::Resend => Err(OpError::Refused(
                "it was not replayed: it is UNKNOWN, so its recipient may have it already; to \
                 send it anyway, pass --accept-duplicate-risk"
                    .into(),
            )),
        }
    }

    /// Every answer is recorded as evidence. So the notification becomes SENT if a vendor has the
    /// message, or PENDING if the vendor is proved never to have got it, and then needs no replay.
    async fn check_with_vendors(
        &self,
        ops: &Ops,
        mut stored: StoredNotification,
        revision: &mut Option<u32>,
    ) -> Result<StoredNotification> {
        stored.record.may_replay(ops.ledger.now())?;
        let originals_blocker = look_up_originals(ops, &stored.record).await?;
        let own_blocker = look_up_at_each_vendor(ops, &mut stored.record, revision).await?;
        match (stored.record.state(), originals_blocker.or(own_blocker)) {
            (State::Sent, _) => Err(OpError::Refused(
                "it was not replayed: the vendor has the message, so it is now SENT".into(),
            )),
            (State::Pending, _) => Err(OpError::Refused(
                "it needs no replay: the vendor never got it, so it is now PENDING and didsend \
                 will send it automatically"
                    .into(),
            )),
            (_, Some(blocker)) if !self.despite_lookup => Err(OpError::NotYet(format!(
                "it was not replayed: {blocker}; try again later, or pass --despite-lookup"
            ))),
            _ => Ok(stored),
        }
    }

    async fn execute(
        &self,
        ops: &Ops,
        stored: StoredNotification,
        revision: Option<u32>,
        authorization: Authorization,
        mut audit_entry: AuditEntry,
    ) -> Result<ActionResult<StoredNotification>> {
        let record = &stored.record;
        if record.state() == State::Unknown {
            audit_entry.detail = Some("at the accepted risk of a duplicate".into());
            let vendor = vendor_for_resend(ops, record).await?;
            let change = Change {
                revision,
                audit_entry: Some(audit_entry.into()),
                ..Change::new(record.seq, Input::Resend(authorization, vendor))
            };
            return ops.apply_change(stored, change).await;
        }
        let origin = ReplayOrigin {
            original: Original::Notification(record.id.clone()),
            parent: Some(record.seq),
            revision,
            authorization,
            audit_entry,
        };
        let copy = copy_for_replay(ops, &stored).await?;
        let admitted = ops.admit_replay(&record.tenant, copy, origin).await?;
        // Read the original again, because it now names its replay.
        let filter =
            NotificationFilter { seqs: Some(vec![record.seq]), ..NotificationFilter::default() };
        let updated = ops.ledger.list_notifications(&filter, None, 1).await?.items.pop();
        Ok(admitted.with_resource(updated.unwrap_or(stored)))
    }
}

/// Builds the new notification that replays a FAILED one, and routes it under the current config.
async fn copy_for_replay(
    ops: &Ops,
    stored: &StoredNotification,
) -> Result<(Notification, Routing)> {
    let record = &stored.record;
    let mut message = ops.ledger.message(record.seq).await?.ok_or(ReplayError::Erased)?;
    let route = record.route.clone().unwrap_or_else(|| (&record.vendor).into());
    message.route = Some(route.to_string());
    let mut routing = intake::route(&ops.config, &record.tenant, &message).map_err(|why| {
        OpError::NotYet(format!(
            "it was not replayed, because the current config refuses it: {why}"
        ))
    })?;
    // The vendor may have refused the message because the recipient opted out. The replay therefore
    // stays with that vendor, and cannot reach the recipient through a backup.
    if record.reason() == Reason::Refused {
        routing.vendor = record.vendor.clone();
        routing.route = None;
    }
    let notification = Notification {
        id: record.replay_id(),
        size: crate::formats::json::weight(serde_json::json!(message).to_string().as_bytes())
            + message.mime.as_ref().map_or(0, |mime| 2 * mime.bytes.len()),
        message,
        send_at: record.send_at,
        expires_at: record.expires_at,
        priority: Some(record.priority),
        labels: stored.labels.clone(),
        prepare: false,
        trace_parent: record.delivery_state.trace_parent.clone(),
    };
    Ok((notification, routing))
}

async fn vendor_for_resend(ops: &Ops, record: &Record) -> Result<VendorName> {
    let controls = ops.ledger.vendor_controls().await?;
    Ok(record.vendor_for_resend(&ops.config.policies, &controls, ops.ledger.now()).clone())
}
