//! Lists exactly the notifications that one alert counts.

use super::{filter::Notifications, view::NotificationView};
use crate::{
    engine::alerts::{AlertKind, backlog_alerts},
    ledger::NotificationFilter,
    model::VendorName,
    ops::{
        context::Ops,
        error::{OpError, Result},
        parameters::PageCursor,
        principal::STAFF,
        resource::{ListPage, Listable},
    },
};

pub struct AlertedNotifications {
    /// Continues the words "these notifications have".
    pub problem: String,
    pub page: ListPage<NotificationView>,
    /// The IDs of the page's other notifications, which cannot be read.
    pub unreadable: Vec<String>,
}

impl Ops {
    /// Returns one page, newest first.
    pub async fn alerted_notifications(
        &self,
        kind: AlertKind,
        vendor: &VendorName,
        cursor: Option<PageCursor>,
        limit: u32,
    ) -> Result<AlertedNotifications> {
        self.principal.require_role(STAFF)?;
        let mut alerts = backlog_alerts(&self.config, vendor, None, self.ledger.now()).into_iter();
        let alert = alerts.find(|alert| alert.kind == kind).ok_or_else(|| {
            OpError::NotFound(format!("that alert counts no notifications of `{vendor}`"))
        })?;
        let before = cursor.map(|cursor| cursor.0);
        let mut listed = self.ledger.list_backlog(alert.backlog, vendor, before, limit + 1).await?;
        let has_more = listed.len() > limit as usize;
        listed.truncate(limit as usize);
        let next = listed.last().filter(|_| has_more).map(|(seq, _)| PageCursor(seq.0));

        let seqs = Some(listed.iter().map(|(seq, _)| *seq).collect());
        let filter = NotificationFilter { seqs, ..NotificationFilter::default() };
        let readable = self.ledger.list_notifications(&filter, None, limit).await?.items;
        listed.retain(|(seq, _)| readable.iter().all(|stored| stored.record.seq != *seq));
        let items =
            readable.into_iter().map(|stored| Notifications::default().to_item(self, stored));
        Ok(AlertedNotifications {
            problem: alert.problem,
            page: ListPage { items: items.collect(), next },
            unreadable: listed.into_iter().map(|(_, id)| id).collect(),
        })
    }
}
