//! Returns a notification that was set aside to its queue, once it can be read again.

use std::sync::Arc;

use crate::{
    ledger::{
        error::{LedgerError, Result},
        handle::Ledger,
        query::NotificationFilter,
        requests::{Change, WorkRequest},
    },
    model::{Input, Original, Record, Seq},
};

impl Ledger {
    /// Returns the record if the notification can now be read. The notification is first given the
    /// inputs that it missed while it was set aside.
    pub async fn put_back(&self, seq: Seq) -> Result<Option<Arc<Record>>> {
        let record = match self.check_readable(seq).await {
            Ok(Some(record)) => record,
            Ok(None) | Err(LedgerError::Unreadable(_)) => return Ok(None),
            Err(error) => return Err(error),
        };
        let mut missed = vec![Input::WasSetAside {
            clock_step: self.last_clock_step().await?.size_for(seq),
            data_loss_window: self.mode().await?.ensure_writable()?,
        }];
        missed.extend(self.missed_cancellation(&record).await?);
        missed.push(Input::PutBack);
        let changes = missed.into_iter().map(|input| Change::new(seq, input)).collect();
        Ok(Some(self.work(WorkRequest { changes, claim: None }).await?.only_change()?.record))
    }

    /// The cancellation that a replay gets if one of its originals was sent after all, or
    /// cancelled.
    async fn missed_cancellation(&self, replay: &Record) -> Result<Option<Input>> {
        let mut original = replay.delivery_state.replay_of.clone();
        while let Some(Original::Notification(id)) = original {
            let filter = NotificationFilter {
                tenant: Some(replay.tenant.clone()),
                id: Some(id),
                ..NotificationFilter::default()
            };
            let Some(found) = self.list_notifications(&filter, None, 1).await?.items.pop() else {
                break;
            };
            if let Some(cancel) = found.record.replay_cancellation() {
                return Ok(Some(cancel));
            }
            original = found.record.delivery_state.replay_of;
        }
        Ok(None)
    }
}
