//! Lists the UNKNOWN notifications, longest in doubt first, each with what would resolve it. Those
//! that raise no alert, because they are acknowledged or have expired, come after all the others.

use std::{fmt, str::FromStr};

use super::{explain, filter::Notifications, list::what_next, view::NotificationView};
use crate::{
    ledger::NotificationFilter,
    model::{Seq, Time, VendorName},
    ops::{context::Ops, error::Result, principal::STAFF, resource::Listable},
};

const SILENCED: &str = "silenced-";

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
    is_silenced: bool,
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
        let now = self.ledger.now();
        let mut found = Vec::new();
        for is_silenced in [false, true] {
            let is_behind_cursor =
                !is_silenced && query.after.is_some_and(|cursor| cursor.is_silenced);
            if is_behind_cursor || found.len() > limit as usize {
                continue;
            }
            let filter = NotificationFilter {
                tenant: self.tenant.clone(),
                vendor: query.vendor.clone(),
                assignee: query.assigned_to.as_deref().map(|name| self.assignee_named(name)),
                silenced_at: is_silenced.then_some(now),
                unsilenced_at: (!is_silenced).then_some(now),
                ..NotificationFilter::default()
            };
            let cursor = query.after.filter(|cursor| cursor.is_silenced == is_silenced);
            let mut after = cursor.map(|cursor| (cursor.unknown_since, cursor.seq));
            // A row that cannot be read is left out of its page, so one page may not be enough.
            while found.len() <= limit as usize {
                let page = self.ledger.list_in_doubt(&filter, after, limit + 1).await?;
                after = page
                    .items
                    .last()
                    .and_then(|last| Some((last.record.unknown_since()?, last.record.seq)));
                found.extend(page.items.into_iter().map(|stored| (is_silenced, stored)));
                if page.next.is_none() || after.is_none() {
                    break;
                }
            }
        }
        let has_more = found.len() > limit as usize;
        found.truncate(limit as usize);
        let next = found.last().filter(|_| has_more).and_then(|&(is_silenced, ref last)| {
            Some(TriageCursor {
                is_silenced,
                unknown_since: last.record.unknown_since()?,
                seq: last.record.seq,
            })
        });
        let controls = self.ledger.vendor_controls().await?;
        let mut views = Vec::new();
        for (_, stored) in found {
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
        let prefix = if self.is_silenced { SILENCED } else { "" };
        write!(f, "{prefix}{}-{}", self.unknown_since.millis(), self.seq.0)
    }
}

impl FromStr for TriageCursor {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_silenced = text.starts_with(SILENCED);
        let text = text.trim_start_matches(SILENCED);
        let (millis, seq) = text.split_once('-').unwrap_or((text, ""));
        Ok(Self {
            is_silenced,
            unknown_since: Time::from_millis(millis.parse()?),
            seq: Seq(seq.parse()?),
        })
    }
}
