//! The console's search box: finds notifications by a text that may be any kind of identifier.

use std::{cmp::Reverse, collections::BTreeMap};

use super::view::NotificationView;
use crate::{
    ledger::NotificationFilter,
    model::{RecipientQuery, State},
    ops::{
        context::Ops,
        error::Result,
        parameters::{PageCursor, parse_name_value},
        principal::STAFF,
        resource::ListPage,
    },
};

pub struct SearchQuery {
    /// A notification ID, order ID, recipient, `NAME=VALUE` label, vendor message ID or idempotency
    /// key. With no text, every notification matches.
    pub text: Option<String>,
    pub state: Option<State>,
    pub cursor: Option<PageCursor>,
}

impl Ops {
    /// Returns one page of matches, newest first.
    pub async fn search(
        &self,
        query: SearchQuery,
        limit: u32,
    ) -> Result<ListPage<NotificationView>> {
        self.principal.require_role(STAFF)?;
        let base = NotificationFilter {
            tenant: self.tenant.clone(),
            state: query.state,
            ..NotificationFilter::default()
        };
        let text = query.text.as_deref().map(str::trim).filter(|text| !text.is_empty());
        let recipient = text.map(|text| self.recipient(text));
        let filters = match text.zip(recipient.as_ref()) {
            Some((text, recipient)) => filters_for_text(text, recipient, &base),
            None => vec![base],
        };

        // The map merges the filters' pages: it sorts them newest first, and removes duplicates.
        let mut found = BTreeMap::new();
        let mut has_more = false;
        let before = query.cursor.map(|cursor| cursor.0);
        for filter in filters {
            let page = self.ledger.list_notifications(&filter, before, limit).await?;
            has_more |= page.next.is_some();
            found.extend(page.items.into_iter().map(|stored| (Reverse(stored.record.seq), stored)));
        }
        has_more |= found.len() > limit as usize;
        let matches: Vec<_> = found.into_values().take(limit as usize).collect();
        let next = match matches.last() {
            Some(last) if has_more => Some(PageCursor(last.record.seq.0)),
            _ => None,
        };

        let items = matches.into_iter().map(|stored| {
            let mut view = NotificationView::from(stored);
            view.mask_recipients(recipient.as_ref());
            view
        });
        Ok(ListPage { items: items.collect(), next })
    }
}

/// Returns a filter for each kind of identifier that `text` could be. They are queried separately
/// because each is then one index seek, which a single query with `OR` would not be.
fn filters_for_text(
    text: &str,
    recipient: &RecipientQuery,
    base: &NotificationFilter,
) -> Vec<NotificationFilter> {
    let mut filters = vec![
        NotificationFilter {
            addresses: Some(&recipient.near() | &recipient.certain),
            ..base.clone()
        },
        NotificationFilter { order: Some(text.into()), ..base.clone() },
        NotificationFilter { vendor_message_id: Some(text.into()), ..base.clone() },
    ];
    if let Ok(id) = text.parse() {
        filters.push(NotificationFilter { id: Some(id), ..base.clone() });
    }
    if let Ok(key) = text.parse() {
        filters.push(NotificationFilter { key: Some(key), ..base.clone() });
    }
    if let Ok((name, value)) = parse_name_value(text) {
        let label = (name.trim().into(), value.trim().into());
        filters.push(NotificationFilter { label: Some(label), ..base.clone() });
    }
    filters
}
