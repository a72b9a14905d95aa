//! The console's search box: finds notifications by a text that may be any kind of identifier.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::{filter::Notifications, view::NotificationView};
use crate::{
    config::Role,
    ledger::NotificationFilter,
    model::{RecipientQuery, Seq, State, VendorName},
    ops::{
        context::Ops,
        error::Result,
        parameters::{PageCursor, parse_name_value},
        principal::STAFF,
        resource::{ListPage, Resource},
    },
};

/// A part of an ID is searched for among this many of the newest notifications.
pub const PARTIAL_SEARCH_DEPTH: i64 = 100_000;
/// The name of the label that campaigns usually have.
pub const CAMPAIGN_LABEL: &str = "campaign";
/// How many of a label's values are compared with a text that matches none exactly.
const MAX_LABEL_VALUES: usize = 10_000;
const SUMMARY_CHARS: usize = 80;

#[derive(Clone, Default)]
pub struct SearchQuery {
    /// A notification ID, order ID, recipient, `NAME=VALUE` label, vendor message ID or idempotency
    /// key. With no text, every notification matches.
    pub text: Option<String>,
    pub state: Option<State>,
    pub vendor: Option<VendorName>,
    pub assigned_to: Option<String>,
    pub cursor: Option<PageCursor>,
}

/// How well the notifications that were found match the query.
#[derive(Clone, Copy, PartialEq)]
pub enum MatchQuality {
    Exact,
    /// They match the text, but not the other filters.
    HiddenByFilters,
    /// They match another spelling or a part of the text, whatever the other filters are.
    Near,
}

impl Ops {
    /// Returns one page of matches, newest first. If nothing matches, it returns the first page of
    /// what nearly does.
    pub async fn search(
        &self,
        query: SearchQuery,
        limit: u32,
    ) -> Result<(MatchQuality, ListPage<NotificationView>)> {
        let any_spelling = |recipient: &RecipientQuery| &recipient.near() | &recipient.certain;
        let exact = self.find_by_text(&query, any_spelling, limit).await?;
        let Some(text) =
            query.text.as_deref().filter(|_| exact.items.is_empty() && query.cursor.is_none())
        else {
            return Ok((MatchQuality::Exact, exact));
        };
        let unfiltered = SearchQuery { text: Some(text.into()), ..SearchQuery::default() };
        let hidden = self.find_by_text(&unfiltered, any_spelling, limit).await?;
        if !hidden.items.is_empty() {
            return Ok((MatchQuality::HiddenByFilters, hidden));
        }
        Ok((MatchQuality::Near, self.find_near(text, limit).await?))
    }

    /// Like [`Self::search`], for an action. It leaves out every match that is only near.
    pub async fn search_without_near_matches(
        &self,
        query: SearchQuery,
        limit: u32,
    ) -> Result<ListPage<NotificationView>> {
        self.find_by_text(&query, |recipient| recipient.certain.clone(), limit).await
    }

    /// The labels in use that differ from this text only in letter case. Text with no `=` is taken
    /// for the name of a campaign.
    pub async fn labels_like(&self, text: &str) -> Result<Vec<(String, String)>> {
        self.principal.require_role(STAFF)?;
        let (name, value) = text.split_once('=').unwrap_or((CAMPAIGN_LABEL, text));
        let (name, wanted) = (name.trim(), value.trim().to_lowercase());
        let mut labels = Vec::new();
        for name in BTreeSet::from([name.to_owned(), name.to_lowercase()]) {
            let values = self.ledger.label_values(&name, MAX_LABEL_VALUES).await?;
            let alike = values.into_iter().filter(|value| value.to_lowercase() == wanted);
            labels.extend(alike.map(|value| (name.clone(), value)));
        }
        Ok(labels)
    }

    /// The subject or else the start of the body, if the caller may see the content.
    pub async fn content_summary(&self, view: &NotificationView) -> Option<String> {
        if self.principal.role != Role::Operator || view.sensitive {
            return None;
        }
        let ops = Ops { tenant: Some(view.tenant.clone()), ..self.clone() };
        let seq = Notifications::find(&ops, &view.id).await.ok()?.record.seq;
        let message = self.ledger.bare_message(seq).await.ok()?;
        let text = message.subject.or(message.body).or(message.vendor_template)?;
        let ellipsis = if text.chars().nth(SUMMARY_CHARS).is_some() { "…" } else { "" };
        Some(format!("{text:.SUMMARY_CHARS$}{ellipsis}"))
    }

    async fn find_by_text(
        &self,
        query: &SearchQuery,
        addresses_of: impl Fn(&RecipientQuery) -> BTreeSet<String>,
        limit: u32,
    ) -> Result<ListPage<NotificationView>> {
        let base = NotificationFilter {
            tenant: self.tenant.clone(),
            state: query.state,
            vendor: query.vendor.clone(),
            assignee: query.assigned_to.as_deref().map(|name| self.assignee_named(name)),
            ..NotificationFilter::default()
        };
        let text = query.text.as_deref().map(str::trim).filter(|text| !text.is_empty());
        let recipient = text.map(|text| self.recipient(text));
        let filters = match text.zip(recipient.as_ref()) {
            Some((text, recipient)) => filters_for_text(text, addresses_of(recipient), &base),
            None => vec![base],
        };
        self.find_any(filters, recipient.as_ref(), query.cursor.as_ref(), limit).await
    }

    async fn find_near(&self, text: &str, limit: u32) -> Result<ListPage<NotificationView>> {
        let base =
            NotificationFilter { tenant: self.tenant.clone(), ..NotificationFilter::default() };
        let bare = without_decoration(text);
        let recipient = self.recipient(&bare);
        let spellings = BTreeSet::from([
            bare.to_lowercase(),
            bare.to_uppercase(),
            format!("#{bare}"),
            bare.clone(),
        ]);
        let addresses = &recipient.near() | &recipient.certain;
        let mut filters: Vec<_> = spellings
            .iter()
            .flat_map(|text| filters_for_text(text, addresses.clone(), &base))
            .collect();
        for label in self.labels_like(&bare).await? {
            filters.push(NotificationFilter { label: Some(label), ..base.clone() });
        }
        if bare.is_empty() {
            filters.clear();
        } else if let Some(newest) =
            self.ledger.list_notifications(&base, None, 1).await?.items.pop()
        {
            filters.push(NotificationFilter {
                id_contains: Some(bare.to_ascii_lowercase()),
                numbered_above: Some(Seq(newest.record.seq.0 - PARTIAL_SEARCH_DEPTH)),
                ..base
            });
        }
        self.find_any(filters, Some(&recipient), None, limit).await
    }

    /// One page of the notifications that match any of the filters. Every recipient but `known` is
    /// masked.
    async fn find_any(
        &self,
        filters: Vec<NotificationFilter>,
        known: Option<&RecipientQuery>,
        cursor: Option<&PageCursor>,
        limit: u32,
    ) -> Result<ListPage<NotificationView>> {
        self.principal.require_role(STAFF)?;
        // The map merges the filters' pages: it sorts them newest first, and removes duplicates.
        let mut found = BTreeMap::new();
        let mut has_more = false;
        let before = cursor.map(|cursor| cursor.0);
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
            view.mask_recipients(known);
            view
        });
        Ok(ListPage { items: items.collect(), next })
    }
}

/// Removes what comes along when an identifier is copied from a link, a ticket or a mail.
pub fn without_decoration(text: &str) -> String {
    let is_decoration = |c: char| c.is_whitespace() || "#\"'“”‘’`<>()[].,;:".contains(c);
    let mut bare = text.trim_matches(is_decoration);
    for prefix in ["mailto:", "tel:", "sms:", "order "] {
        if bare.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix)) {
            bare = bare[prefix.len()..]
                .split('?')
                .next()
                .unwrap_or_default()
                .trim_matches(is_decoration);
        }
    }
    percent_encoding::percent_decode_str(bare).decode_utf8_lossy().replace('\0', "")
}

/// Returns a filter for each kind of identifier that `text` could be. They are queried separately
/// because each is then one index seek, which a single query with `OR` would not be.
fn filters_for_text(
    text: &str,
    addresses: BTreeSet<String>,
    base: &NotificationFilter,
) -> Vec<NotificationFilter> {
    let mut filters = vec![
        NotificationFilter { addresses: Some(addresses), ..base.clone() },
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
