//! Lists the UNKNOWN notifications, longest in doubt first, each with what would resolve it.

use std::{fmt, str::FromStr};

use super::{explain, filter::Notifications, list::what_next, view::NotificationView};
use crate::{
    ledger::NotificationFilter,
    model::{Seq, Time, VendorName},
    ops::{context::Ops, error::Result, principal::STAFF, resource::Listable},
};

#[derive(Default)]
pub struct TriageQuery {
    pub vendor: Option<VendorName>,
    pub assigned_to: Option<String>,
    pub after: Option<TriageCursor>,
}

/// The sort key of the last notification on a page. Unlike an offset, it stays valid when earlier
/// notifications are resolved and leave the list.
#[derive(Clone, Copy)]
pub struct TriageCursor {
    unknown_since: Time,
    seq: Seq,
}

impl Ops {
    /// Returns one page, and the cursor for the next page if there is one.
    pub async fn triage(
        &self,
        query: TriageQuery,
        limit: u32,
    ) -> Result<(Vec<NotificationView>, Option<TriageCursor>)> {
        self.principal.require_role(STAFF)?;
        let filter = NotificationFilter {
            tenant: self.tenant.clone(),
            vendor: query.vendor,
            assignee: query.assigned_to,
            ..NotificationFilter::default()
        };
        let after = query.after.map(|cursor| (cursor.unknown_since, cursor.seq));
        let page = self.ledger.list_in_doubt(&filter, after, limit).await?;
        let last_unknown_since = page.items.last().and_then(|last| last.record.unknown_since());
        let next = match (last_unknown_since, page.next) {
            (Some(unknown_since), Some(seq)) => Some(TriageCursor { unknown_since, seq: Seq(seq) }),
            _ => None,
        };
        let controls = self.ledger.vendor_controls().await?;
        let mut views = Vec::new();
        for stored in page.items {
            let record = &stored.record;
            let why = Some(explain::why(record));
            let what_next = Some(what_next(self, record, controls.get(&record.vendor)).await?);
            let view = Notifications::default().to_item(self, stored);
            views.push(NotificationView { why, what_next, ..view });
        }
        Ok((views, next))
    }
}

impl fmt::Display for TriageCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.unknown_since.millis(), self.seq.0)
    }
}

impl FromStr for TriageCursor {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (millis, seq) = text.split_once('-').unwrap_or((text, ""));
        Ok(Self { unknown_since: Time::from_millis(millis.parse()?), seq: Seq(seq.parse()?) })
    }
}
