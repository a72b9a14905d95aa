//! The search page. One box finds notifications by ID, order, recipient, label or the vendor's
//! message ID.

use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use strum::IntoEnumIterator;

use crate::{
    console::{
        action_forms::target,
        action_kind::ActionKind,
        error::Result,
        fields::Fields,
        lists::{PAGE_SIZE, filter_by_choice, next_page_link},
        navigation::NavSection,
        parts::{
            badge, delivery_answer, empty_state, notification_link, page_url, recipient_and_vendor,
        },
        session::Session,
        text::age,
    },
    model::State,
    ops::{NotificationView, notifications::search::SearchQuery},
};

const BULK_ACTIONS: [ActionKind; 5] = [
    ActionKind::AskVendor,
    ActionKind::Replay,
    ActionKind::Cancel,
    ActionKind::Assign,
    ActionKind::Ack,
];
const NO_MATCH: &str = "Nothing matches. The whole name must match, and a label is written \
    `NAME=VALUE`. A message from a queue or an outbox that could not be taken is in the archive.";

pub async fn show(session: Session, query: Fields) -> Result<Response> {
    let search = SearchQuery {
        text: query.get("q")?,
        state: query.get("state")?,
        cursor: query.get("cursor")?,
    };
    let is_new_text_search = search.text.is_some() && search.cursor.is_none();
    let found = session.ops.search(search, PAGE_SIZE).await?;
    if is_new_text_search && let [only] = found.items.as_slice() {
        let page =
            page_url("notification", [("id", only.id.as_str()), ("tenant", only.tenant.as_str())]);
        return Ok(Redirect::to(&page).into_response());
    }
    let rows = html! { ul.card.rows { @for view in &found.items { (row(&session, view)) } } };
    let content = html! {
        h1 { "Search" }
        form.filters {
            label.wide {
                "ID, order, recipient, label, or the vendor's message ID"
                input type="search" name="q" value=[query.text("q")] autocomplete="off"
                    spellcheck="false";
            }
            (filter_by_choice("State", "state", State::iter(), &query))
            button.main { "Search" }
            @if session.is_operator() {
                a.button href=(cancel_all_url(&query)) { "Stop a campaign…" }
            }
        }
        @if !found.items.is_empty() { (session.bulk_action_form(&BULK_ACTIONS, rows)) }
        @else if is_new_text_search { (empty_state(NO_MATCH)) }
        @else { (empty_state("There are none.")) }
        (next_page_link(&query, "Older", found.next))
    };
    Ok(session.page(NavSection::Search, "Search", content).await.into_response())
}

/// Links to the page that cancels all PENDING notifications. If the search was for a label, that
/// label becomes a filter too.
fn cancel_all_url(query: &Fields) -> String {
    let label = query.text("q").map(str::trim).filter(|text| text.contains('='));
    page_url(
        "cancel",
        [("state", "PENDING")].into_iter().chain(label.map(|label| ("label", label))),
    )
}

fn row(session: &Session, view: &NotificationView) -> Markup {
    html! {
        li {
            (session.row_checkbox(&target(&view.id, Some(&view.tenant))))
            div.what {
                p { (notification_link(view)) }
                p.quiet.small {
                    (recipient_and_vendor(view)) ", "
                    (age(view.created_at, session.now())) " ago"
                }
            }
            div {
                p { (badge(view.state)) " " (delivery_answer(view).1) }
                p.quiet.small {
                    (view.reason)
                    @if let Some(order) = &view.order { " · order " bdi { (order.id) } }
                    @if let Some(effect) = &view.effect { " · " bdi { (effect) } }
                    @for (name, value) in &view.labels { " · " bdi { (name) "=" (value) } }
                }
            }
        }
    }
}
