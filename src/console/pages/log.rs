//! The audit log's page: what each operator did, and why.

use std::collections::BTreeSet;

use axum::response::{IntoResponse, Response};
use jiff::{civil::DateTime, tz::TimeZone};
use maud::{Markup, html};

use crate::{
    console::{
        error::Result,
        fields::{Fields, invalid_field},
        lists::{
            filter_by_choice, filter_by_labelled_choice, filter_by_text, next_page_link,
            requested_page, restart_if_past_the_end,
        },
        navigation::NavSection,
        parts::{empty_state, note_text, page_url, resource_link},
        session::Session,
        text::timestamp,
    },
    ledger::StoredAuditEntry,
    model::Time,
    ops::monitoring::audit_log::{ACTIONS, AuditLog, action_named},
};

pub async fn show(session: Session, query: Fields) -> Result<Response> {
    let filter = AuditLog {
        by: query.filter("by")?,
        action: query.filter("action")?,
        id: query.get::<String>("id")?.filter(|id| !id.trim().is_empty()),
        since: read_period(&query, "since")?.map(|(start, _)| start),
        until: read_period(&query, "until")?.map(|(_, end)| end),
        ..AuditLog::default()
    };
    let empty_text = if filter == AuditLog::default() {
        "No operator has done anything yet."
    } else {
        "No action matches these filters."
    };
    let action = filter.action.as_deref().map(action_named);
    let page = session.ops.run(requested_page(filter, &query)?).await?;
    if let Some(redirect) = restart_if_past_the_end(&query, &page.items) {
        return Ok(redirect);
    }
    let mut people: BTreeSet<_> =
        session.ops.config.operators.keys().map(ToString::to_string).collect();
    people.extend(session.ops.ledger.recent_actors().await?);
    let actions = ACTIONS.map(|(name, label)| (name.into(), label.into()));
    let content = html! {
        header.title {
            div { h1 { "Action log" } p.quiet { "What operators have done, newest first." } }
            form.filters {
                (filter_by_choice("By", "by", people, &query))
                (filter_by_labelled_choice("Action", "action", actions.into(), action.as_deref()))
                (filter_by_text("Exact ID", "id", &query))
                @for (label, name) in [("From (UTC)", "since"), ("Until (UTC)", "until")] {
                    label.time { (label) input type="datetime-local" name=(name) value=[query.text(name)]; }
                }
                button { "Filter" }
            }
        }
        @if page.items.is_empty() {
            @if let Some(id) = query.text("id") {
                p.callout.unknown { span {
                    "The ID must be exact, including its letter case. "
                    a href=(page_url("search", [("q", id)])) { "Search for notifications like it" }
                } }
            }
            (empty_state(empty_text))
        } @else { (table(&page.items)) }
        (next_page_link(&query, "Older", page.next))
    };
    Ok(session.page(NavSection::Log, "Action log", content).await.into_response())
}

/// The first and the last moment of the day or the minute that a field gives, in UTC unless it has a
/// zone.
fn read_period(query: &Fields, name: &str) -> Result<Option<(Time, Time)>> {
    let Some(text) = query.filter::<String>(name)? else { return Ok(None) };
    if let Ok(time) = text.parse::<Time>() {
        return Ok(Some((time, time)));
    }
    let start = text.parse::<DateTime>().and_then(|civil| TimeZone::UTC.to_timestamp(civil));
    let start =
        start.map_err(|_| invalid_field(name, "write it as 2031-01-31 09:00"))?.as_millisecond();
    let length = if text.contains(':') { 60_000 } else { 86_400_000 };
    Ok(Some((Time::from_millis(start), Time::from_millis(start + length - 1))))
}

fn action_label(action: &str) -> &str {
    ACTIONS.iter().find(|(name, _)| *name == action).map_or(action, |(_, label)| label)
}

pub fn table(entries: &[StoredAuditEntry]) -> Markup {
    html! {
        div.card.flush {
            table.list {
                thead {
                    tr {
                        @for heading in ["When", "Who", "Did", "To", "Note"] {
                            th scope="col" { (heading) }
                        }
                    }
                }
                tbody {
                    @for StoredAuditEntry { at, entry, .. } in entries {
                        tr {
                            td.quiet.small { (timestamp(*at)) }
                            td { bdi { (entry.by.0) } }
                            td {
                                strong { (action_label(&entry.action)) } " " bdi {
                                    (entry.detail.as_deref().unwrap_or_default())
                                }
                            }
                            td {
                                @match &entry.id {
                                    Some(id) => {
                                        (resource_link(entry.subject, id, entry.tenant.as_ref()))
                                    }
                                    None => (entry.subject),
                                }
                            }
                            td { (note_text(entry.note.as_deref().unwrap_or_default())) }
                        }
                    }
                }
            }
        }
    }
}
