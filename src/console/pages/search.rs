//! The search page. One box finds notifications by ID, order, recipient, label or the vendor's
//! message ID.

use std::num::NonZeroU32;

use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use strum::IntoEnumIterator;

use crate::{
    console::{
        action_forms::notification_target,
        action_kind::ActionKind,
        error::Result,
        fields::Fields,
        lists::{
            PAGE_SIZE, filter_by_choice, has_more_pages, next_page_link, restart_if_past_the_end,
        },
        navigation::NavSection,
        parts::{
            badge, delivery_answer, empty_state, notification_link, page_url, recipient_and_vendor,
        },
        session::Session,
        text::{format_count, timestamp},
    },
    model::State,
    ops::{
        NotificationView,
        archive::Archive,
        notifications::search::{MatchQuality, PARTIAL_SEARCH_DEPTH, SearchQuery},
        resource::List,
    },
};

pub const BULK_ACTIONS: [ActionKind; 5] = [
    ActionKind::AskVendor,
    ActionKind::Replay,
    ActionKind::Cancel,
    ActionKind::Assign,
    ActionKind::Ack,
];

pub fn read_query(query: &Fields) -> Result<SearchQuery> {
    Ok(SearchQuery {
        text: query.filter("q")?,
        state: query.filter("state")?,
        vendor: query.filter("vendor")?,
        assigned_to: query.filter("assigned_to")?,
        cursor: query.get("cursor")?,
    })
}

/// Everything that is assigned to the operator, in any state.
pub async fn mine(session: Session) -> Redirect {
    Redirect::to(&page_url("search", [("assigned_to", &*session.ops.principal.actor.0)]))
}

pub async fn show(session: Session, query: Fields) -> Result<Response> {
    let search = read_query(&query)?;
    let (quality, found) = session.ops.search(search.clone(), PAGE_SIZE).await?;
    if let Some(redirect) = restart_if_past_the_end(&query, &found.items) {
        return Ok(redirect);
    }
    let in_archive = archive_link(&session, &search).await?;
    let is_exact = quality == MatchQuality::Exact;
    let is_new_text_search = search.text.is_some() && search.cursor.is_none();
    if let [only] = found.items.as_slice()
        && is_exact
        && is_new_text_search
        && in_archive.is_none()
    {
        let page =
            page_url("notification", [("id", only.id.as_str()), ("tenant", only.tenant.as_str())]);
        return Ok(Redirect::to(&page).into_response());
    }
    let is_mine = search.assigned_to.as_ref() == Some(&session.ops.principal.actor.0);
    let section = if is_mine { NavSection::Mine } else { NavSection::Search };
    let rows = rows(&session, &found.items).await;
    let config = &session.ops.config;
    let label = search.text.as_deref().filter(|text| text.contains('='));
    let cancel_filter = [
        ("edit", Some("yes")),
        ("label", label),
        ("vendor", query.text("vendor")),
        ("state", query.text("state")),
    ];
    let cancel_filter = cancel_filter.into_iter().filter_map(|(name, value)| Some((name, value?)));
    let content = html! {
        h1 { @if is_mine { "Assigned to you" } @else { "Search" } }
        form.filters {
            label.wide {
                "ID, order, recipient, label, or the vendor's message ID"
                input type="search" name="q" value=[query.text("q")] autocomplete="off"
                    spellcheck="false";
            }
            (filter_by_choice("State", "state", State::iter(), &query))
            (filter_by_choice("Vendor", "vendor", config.vendors.keys(), &query))
            (filter_by_choice("Assigned to", "assigned_to", config.operators.keys(), &query))
            button.main { "Search" }
            @if session.is_operator() && !is_mine {
                a.button href=(page_url("cancel", cancel_filter)) { "Cancel by filter…" }
            }
            @if let Some(label) = label { a.button href=(page_url("campaigns", [("label", label)])) { "Progress" } }
        }
        @if let Some(link) = &in_archive { (link) }
        @if found.items.is_empty() {
            (empty_state(&no_match_text(&search)))
        } @else {
            @match quality {
                MatchQuality::Exact => {}
                MatchQuality::HiddenByFilters => p #inexact.callout.unknown {
                    span { "Nothing matches with " (names_of_filters(&search)) ". Without it, these match. "
                    a href=(page_url("search", [("q", query.text("q").unwrap_or_default())])) { "Search without filters" } }
                },
                MatchQuality::Near => p #inexact.callout.unknown {
                    "Nothing matches exactly. These match another spelling of the text, or have it as a part of their ID or order."
                    @if found.next.is_some() { " Only the newest are shown." }
                },
            }
            (session.bulk_action_form(&BULK_ACTIONS, is_exact && has_more_pages(&query, &found.next), rows))
        }
        @if is_exact { (next_page_link(&query, "Older", found.next)) }
    };
    Ok(session.page(section, &section.to_string(), content).await.into_response())
}

fn names_of_filters(search: &SearchQuery) -> String {
    let filters = [
        ("State", search.state.is_some()),
        ("Vendor", search.vendor.is_some()),
        ("Assigned to", search.assigned_to.is_some()),
    ];
    let names: Vec<_> = filters
        .iter()
        .filter(|(_, is_set)| *is_set)
        .map(|(name, _)| format!("the {name} filter"))
        .collect();
    names.join(" or ")
}

fn no_match_text(search: &SearchQuery) -> String {
    match (&search.text, names_of_filters(search)) {
        (Some(_), _) => format!(
            "Nothing matches. Type a recipient in full, and a label as `NAME=VALUE`. A part of an ID or an order is found only \
             among the newest {} notifications. An erased recipient cannot be found.",
            format_count(PARTIAL_SEARCH_DEPTH.unsigned_abs())
        ),
        (None, filters) if filters.is_empty() => "The ledger has no notifications.".into(),
        (None, _) => "No notification matches these filters.".into(),
    }
}

/// A message that could not be accepted is not a notification, so the search would not find it.
async fn archive_link(session: &Session, search: &SearchQuery) -> Result<Option<Markup>> {
    let filter = Archive {
        event_id: search.text.clone(),
        assigned_to: search.assigned_to.clone(),
        ..Archive::default()
    };
    if filter == Archive::default() {
        return Ok(None);
    }
    let filters = [("id", &search.text), ("assigned_to", &search.assigned_to)];
    let url = page_url(
        "archive",
        filters.into_iter().filter_map(|(name, value)| Some((name, value.as_deref()?))),
    );
    let found =
        session.ops.run(List { filter, limit: Some(NonZeroU32::MIN), cursor: None }).await?;
    Ok((!found.items.is_empty()).then(|| html! { p.callout.unknown { a href=(url) { "The archive has matching messages too." } } }))
}

pub async fn rows(session: &Session, views: &[NotificationView]) -> Markup {
    html! { ul.card.rows { @for view in views { (row(session, view, session.ops.content_summary(view).await)) } } }
}

fn row(session: &Session, view: &NotificationView, summary: Option<String>) -> Markup {
    html! {
        li {
            (session.row_checkbox(&notification_target(view)))
            div.what {
                p { (notification_link(view)) }
                p.quiet.small { (recipient_and_vendor(view)) }
                p.quiet.small { (timestamp(view.created_at)) }
            }
            div {
                @if let Some(summary) = summary { p.subject { bdi { (summary) } } }
                p { (badge(view.state)) " " (delivery_answer(view).1) }
                p.quiet.small {
                    (view.reason)
                    @if let Some(order) = &view.order { " · order " bdi { (order.id) } }
                    @if let Some(effect) = &view.effect { " · " bdi { (effect) } }
                    @for (name, value) in &view.labels { " · " bdi { (name) "=" (value) } }
                    @if let Some(assignee) = &view.assignee { " · with " bdi { (assignee) } }
                }
            }
        }
    }
}
