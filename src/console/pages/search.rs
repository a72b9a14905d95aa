//! One box for every name that a notification has.

use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use strum::IntoEnumIterator;

use super::ROWS;
use crate::{
    console::{
        Result,
        fields::Fields,
        frame::Section,
        parts,
        parts::{age, answer, badge, filter_by_choice, link, more, nothing},
        session::Visitor,
        verb::{Verb, target},
    },
    model::State,
    ops::{View, notifications::search::Search},
};

const VERBS: [Verb; 5] = [Verb::Ask, Verb::Replay, Verb::Cancel, Verb::Assign, Verb::Ack];
const NO_MATCH: &str = "Nothing matches. The whole name must match, and a label is written \
    `NAME=VALUE`. A message from a queue or an outbox that could not be taken is in the archive.";

pub async fn show(visitor: Visitor, query: Fields) -> Result<Response> {
    let search =
        Search { text: query.get("q")?, state: query.get("state")?, cursor: query.get("cursor")? };
    let is_by_name = search.text.is_some() && search.cursor.is_none();
    let found = visitor.ops.search(search, ROWS).await?;
    if let ([only], true) = (&*found.items, is_by_name) {
        let page =
            link("notification", [("id", only.id.as_str()), ("tenant", only.tenant.as_str())]);
        return Ok(Redirect::to(&page).into_response());
    }
    let rows = html! { ul.card.rows { @for view in &found.items { (row(&visitor, view)) } } };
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
            @if visitor.may_act() { a.button href=(cancel_all(&query)) { "Stop a campaign…" } }
        }
        @if !found.items.is_empty() { (visitor.offer_for_ticked(&VERBS, rows)) }
        @else if is_by_name { (nothing(NO_MATCH)) }
        @else { (nothing("There are none.")) }
        (more(&query, "Older", found.next))
    };
    Ok(visitor.page(Section::Search, "Search", content).await.into_response())
}

/// The page that cancels what is PENDING, and has the label that was searched for.
fn cancel_all(query: &Fields) -> String {
    let label = query.text("q").map(str::trim).filter(|text| text.contains('='));
    link("cancel", [("state", "PENDING")].into_iter().chain(label.map(|it| ("label", it))))
}

fn row(visitor: &Visitor, view: &View) -> Markup {
    html! {
        li {
            (visitor.tick(&target(&view.id, Some(&view.tenant))))
            div.what {
                p { (parts::notification(view)) }
                p.quiet.small {
                    (parts::recipient_and_vendor(view)) ", "
                    (age(view.created_at, visitor.now())) " ago"
                }
            }
            div {
                p { (badge(view.state)) " " (answer(view).1) }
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
