//! The UNKNOWN notifications, longest in doubt first, each with what would settle it.

use std::{fmt, str::FromStr};

use super::{Notifications, explain};
use crate::{
    ledger::Filter,
    model::{Seq, Time, VendorName},
    ops::{Ops, Result, STAFF, View, resource::Listed},
};

#[derive(Default)]
pub struct Triage {
    pub vendor: Option<VendorName>,
    pub assigned_to: Option<String>,
    pub after: Option<Place>,
}

/// Where a page ends. It holds its place though the rows before it are settled meanwhile.
#[derive(Clone, Copy)]
pub struct Place(Time, Seq);

impl Ops {
    /// Also says where the next page starts, if there is one.
    pub async fn triage(&self, triage: Triage, limit: u32) -> Result<(Vec<View>, Option<Place>)> {
        self.who.expect(STAFF)?;
        let Triage { vendor, assigned_to: assignee, after } = triage;
        let filter = Filter { tenant: self.tenant.clone(), vendor, assignee, ..Filter::default() };
        let page = self.ledger.doubts(&filter, after.map(|it| (it.0, it.1)), limit).await?;
        let last = page.items.last().and_then(|it| it.record.unknown_since());
        let next = last.zip(page.next).map(|(since, seq)| Place(since, Seq(seq)));
        let (gates, mut views) = (self.ledger.gates().await?, Vec::new());
        for row in page.items {
            let why = Some(explain::why(&row.record));
            let what_next = Some(self.what_next(&row.record, gates.get(&row.record.vendor)).await?);
            views.push(View { why, what_next, ..Notifications::default().item(self, row) });
        }
        Ok((views, next))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.0.millis(), self.1.0)
    }
}

impl FromStr for Place {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (since, seq) = text.split_once('-').unwrap_or((text, ""));
        Ok(Self(Time::from_millis(since.parse()?), Seq(seq.parse()?)))
    }
}
