//! Finds notifications by a text that may be any of their names.

use std::{cmp::Reverse, collections::BTreeMap};

use super::Notifications;
use crate::{
    ledger::Filter,
    model::{State, canonical_address},
    ops::{
        Ops, Result, STAFF, View,
        parameters::{Cursor, parse_pair},
        resource::{Listed, Page},
    },
};

pub struct Search {
    /// An ID, order, recipient, `NAME=VALUE` label, vendor's message ID or key.
    pub text: Option<String>,
    pub state: Option<State>,
    pub cursor: Option<Cursor>,
}

impl Ops {
    /// Newest first.
    pub async fn search(&self, search: Search, limit: u32) -> Result<Page<View>> {
        self.who.expect(STAFF)?;
        let any = Filter { tenant: self.tenant.clone(), state: search.state, ..Filter::default() };
        let text = search.text.as_deref().map(str::trim).filter(|text| !text.is_empty());
        let (before, mut found, mut has_more) =
            (search.cursor.map(|it| it.0), BTreeMap::new(), false);
        for filter in text.map_or(vec![any.clone()], |text| readings(text, &any)) {
            let page = self.ledger.page(&filter, before, limit).await?;
            has_more |= page.next.is_some();
            found.extend(page.items.into_iter().map(|it| (Reverse(it.record.seq), it)));
        }
        has_more |= found.len() > limit as usize;
        let rows: Vec<_> = found.into_values().take(limit as usize).collect();
        let next = rows.last().filter(|_| has_more).map(|it| Cursor(it.record.seq.0));
        let items = rows.into_iter().map(|row| {
            let reveal = text.map(canonical_address) == Some(canonical_address(&row.to));
            Notifications { reveal, ..Default::default() }.item(self, row)
        });
        Ok(Page { items: items.collect(), next })
    }
}

/// Each is one seek of an index, which a single query with `OR` would not be.
fn readings(text: &str, any: &Filter) -> Vec<Filter> {
    let (any, whole) = (|| any.clone(), || Some(text.to_owned()));
    let label =
        parse_pair(text).ok().map(|(name, value)| (name.trim().into(), value.trim().into()));
    let readings = [
        Some(Filter { to: whole(), ..any() }),
        Some(Filter { order: whole(), ..any() }),
        Some(Filter { vendor_message_id: whole(), ..any() }),
        text.parse().ok().map(|id| Filter { id: Some(id), ..any() }),
        text.parse().ok().map(|key| Filter { key: Some(key), ..any() }),
        label.map(|label| Filter { label: Some(label), ..any() }),
    ];
    readings.into_iter().flatten().collect()
}
