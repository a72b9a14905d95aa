//! The last steps that both kinds of replay share: checking that the order still needs the message,
//! and adding the new notification to the ledger.

use crate::{
    ledger::{
        Admission, AdmissionPayload, AdmissionRequest, NotificationFilter, ReplayOrigin, Routing,
    },
    model::{Notification, OrderingKey, ReplayError, Seq, Tenant, quoted},
    ops::{
        context::Ops,
        error::{OpError, Result},
        resource::{ActionResult, MAX_PAGE_SIZE},
    },
};

impl Ops {
    /// Fails if the message's order was cancelled, or another notification has made the message
    /// unnecessary. `replayed` is the notification being replayed, which cannot block itself.
    pub(in crate::ops) async fn validate_order(
        &self,
        tenant: &Tenant,
        ordering_key: &OrderingKey,
        replayed: Option<Seq>,
    ) -> Result<()> {
        let Some(order) = &ordering_key.order else { return Ok(()) };
        let watermarks = self.ledger.watermarks(tenant, &order.id).await?;
        if let Some(supersession) = watermarks.supersession_of(ordering_key) {
            return Err(ReplayError::from(supersession.stop_mark).into());
        }
        let filter = NotificationFilter {
            tenant: Some(tenant.clone()),
            order: Some(order.id.clone()),
            ..NotificationFilter::default()
        };
        let mut cursor = None;
        loop {
            let page = self.ledger.list_notifications(&filter, cursor, MAX_PAGE_SIZE).await?;
            for other in &page.items {
                if Some(other.record.seq) != replayed
                    && let Some(error) = ordering_key.replay_blocked_by(&other.record)
                {
                    return Err(error.into());
                }
            }
            if page.next.is_none() {
                return Ok(());
            }
            cursor = page.next;
        }
    }

    /// Adds a replay's new notification to the ledger. The same commit marks the original as
    /// replayed, and stores the audit entry.
    pub(in crate::ops) async fn admit_replay(
        &self,
        tenant: &Tenant,
        (notification, routing): (Notification, Routing),
        mut origin: ReplayOrigin,
    ) -> Result<ActionResult<()>> {
        let id = notification.id.clone();
        origin.audit_entry.detail = Some(format!("as {id}"));
        let request = AdmissionRequest {
            tenant: tenant.clone(),
            id: id.clone(),
            payload: AdmissionPayload::Routed(notification, routing),
            receipt: None,
            recipient_keys: Vec::new(),
            replay_origin: Some(origin.into()),
        };
        match self.ledger.admit(vec![request]).await?.pop() {
            Some(Admission::New(record)) => {
                let result = format!(
                    "It was replayed as {}, which is {} ({}).",
                    quoted(id.as_str()),
                    record.state(),
                    record.reason()
                );
                Ok(ActionResult { replay: Some(id), ..ActionResult::new(result, ()) })
            }
            Some(Admission::Refused(error)) => Err(error.into()),
            Some(Admission::Deferred(backpressure)) => Err(OpError::NotYet(format!(
                "it was not replayed: {backpressure}; try again later"
            ))),
            // The ledger already has a notification with the replay's ID.
            _ => Err(ReplayError::Replayed(id).into()),
        }
    }
}
