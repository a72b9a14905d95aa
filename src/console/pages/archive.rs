//! The archive of messages that could not be accepted: the list, and the page for one entry.

use axum::response::{IntoResponse, Response};
use clap::ValueEnum;
use maud::{Markup, html};

use super::log;
use crate::{
    console::{
        action_forms::target,
        action_kind::ActionKind,
        correction::{as_shown, editor},
        error::Result,
        fields::Fields,
        lists::{
            filter_by_choice, filter_by_text, has_more_pages, next_page_link, requested_page,
            restart_if_past_the_end,
        },
        navigation::NavSection,
        parts::{badge, definition_list, empty_state, resource_link},
        session::Session,
        text::{age, format_count, literal, sentence, timestamp},
    },
    ledger::{ArchiveState, ArchivedMessage, ResourceKind},
    ops::{
        archive::{Archive, ArchiveEntryView},
        resource::Show,
    },
};

const BULK_ACTIONS: [ActionKind; 3] =
    [ActionKind::ReplayEntry, ActionKind::AckEntry, ActionKind::AssignEntry];
/// A larger message is too big to edit in a browser's text box.
const MAX_EDITABLE_BYTES: u64 = 256 << 10;

pub fn read_filter(query: &Fields) -> Result<Archive> {
    Ok(Archive {
        state: query.filter("state")?,
        source: query.filter("source")?,
        event_id: query.filter("id")?,
        assigned_to: query.filter("assigned_to")?,
        ..Default::default()
    })
}

pub async fn list(session: Session, query: Fields) -> Result<Response> {
    let filter = read_filter(&query)?;
    let empty_text = if filter == Archive::default() {
        "The archive is empty."
    } else {
        "No entry matches these filters."
    };
    let page = session.ops.run(requested_page(filter, &query)?).await?;
    if let Some(redirect) = restart_if_past_the_end(&query, &page.items) {
        return Ok(redirect);
    }
    let config = &session.ops.config;
    let rows = html! { ul.card.rows { @for entry in &page.items { (row(&session, entry)) } } };
    let content = html! {
        header.title {
            div {
                h1 { "Archive" }
                p.quiet {
                    "Messages from a queue or an outbox that didsend could not accept."
                }
            }
            form.filters {
                (filter_by_choice("State", "state", ArchiveState::value_variants(), &query))
                (filter_by_choice("Source", "source", config.sources.iter().map(|source| &source.name), &query))
                (filter_by_choice("Assigned to", "assigned_to", config.operators.keys(), &query))
                (filter_by_text("Event ID", "id", &query))
                button { "Filter" }
            }
        }
        @if page.items.is_empty() { (empty_state(empty_text)) }
        @else {
            (session.bulk_action_form(&BULK_ACTIONS, has_more_pages(&query, &page.next), rows))
        }
        (next_page_link(&query, "Older", page.next))
    };
    Ok(session.page(NavSection::Archive, "Archive", content).await.into_response())
}

fn row(session: &Session, entry: &ArchivedMessage) -> Markup {
    let number = entry.number.to_string();
    html! {
        li {
            (session.row_checkbox(&target(entry.number, None)))
            div.what {
                p { (resource_link(ResourceKind::Archive, &number, Some(&entry.tenant))) }
                p.quiet.small {
                    "from " (entry.source) ", " (age(entry.last_at, session.now())) " ago"
                }
            }
            div {
                p.tags {
                    (badge(entry.state)) span.tag { (entry.reason) }
                    @if let Some(assignee) = &entry.assignee {
                        span.tag { "with " bdi { (assignee) } }
                    }
                    @if let Some(id) = &entry.metadata.event_id { (literal(id)) }
                }
                @if !entry.last_error.is_empty() { p.small { (sentence(&entry.last_error)) } }
            }
        }
    }
}

pub async fn show(session: Session, query: Fields) -> Result<Markup> {
    let detail = session.ops.run(Show::<Archive> { id: query.require("number")? }).await?;
    let entry = &detail.entry;
    let title = format!("Entry {}", entry.number);
    let actions: &[ActionKind] = if entry.state == ArchiveState::Open {
        &[ActionKind::AckEntry, ActionKind::AssignEntry, ActionKind::NoteEntry]
    } else {
        &[ActionKind::AssignEntry, ActionKind::NoteEntry]
    };
    let content = html! {
        h1 { (title) " " (badge(entry.state)) }
        div.callout.(entry.state) {
            p.answer { "didsend could not accept it: " (entry.reason) }
            @if !entry.last_error.is_empty() { p { (sentence(&entry.last_error)) } }
            @if let Some(id) = &entry.replayed_as {
                p {
                    "It was replayed as "
                    (resource_link(ResourceKind::Notification, id.as_str(), None)) "."
                }
            }
        }
        (session.action_buttons(&target(entry.number, None), actions))
        div.columns {
            section.card { h2 { "Message" } (message(&session, &detail)) }
            section.card { h2 { "Details" } (details(entry)) }
        }
        @if !detail.log.is_empty() { (log::table(&detail.log)) }
    };
    Ok(session.page(NavSection::Archive, &title, content).await)
}

fn message(session: &Session, detail: &ArchiveEntryView) -> Markup {
    let ArchivedMessage { number, size, state, erased, .. } = detail.entry;
    html! {
        @match detail.raw().map(|bytes| as_shown(&bytes)) {
            None if erased => p.quiet { "Its bytes are erased." },
            None => p.quiet { "A viewer does not see it." },
            Some(_) if size > MAX_EDITABLE_BYTES => p {
                "It is too large to edit here. Save it with " code {
                    "didsend archive show " (number) " --raw"
                }
                ", and pass the correction to " code { "didsend archive replay" } "."
            },
            Some(text) if state == ArchiveState::Replayed => pre { (text) },
            Some(text) => (editor(session, &target(number, None), &text, None)),
        }
    }
}

fn details(entry: &ArchivedMessage) -> Markup {
    definition_list([
        ("Source", Some(literal(&entry.source))),
        ("Tenant", Some(literal(&entry.tenant))),
        ("Claims to be for", entry.metadata.claimed_tenant.as_ref().map(literal)),
        ("Event ID", entry.metadata.event_id.as_ref().map(literal)),
        ("Outbox row", entry.outbox_id.as_ref().map(literal)),
        ("Order", entry.metadata.order.as_ref().map(literal)),
        ("Times seen", Some(literal(format_count(entry.count)))),
        ("First", Some(timestamp(entry.first_at))),
        ("Last", (entry.count > 1).then(|| timestamp(entry.last_at))),
        ("Bytes", Some(literal(format_count(entry.size)))),
        ("SHA-256", (!entry.erased).then(|| literal(&entry.sha256))),
        ("Assigned to", entry.assignee.as_ref().map(literal)),
    ])
}
