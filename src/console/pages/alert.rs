//! The page behind an alert's Look button: exactly the notifications that the alert counts.

use axum::response::{IntoResponse, Response};
use maud::html;

use super::{runbook, search, triage};
use crate::{
    console::{
        action_kind::ActionKind,
        error::Result,
        fields::Fields,
        lists::{PAGE_SIZE, has_more_pages, next_page_link, restart_if_past_the_end},
        navigation::NavSection,
        parts::empty_state,
        session::Session,
        text::literal,
    },
    engine::alerts::AlertKind,
    ops::{Ops, notifications::alerted::AlertedNotifications, parameters::PageCursor},
};

pub async fn read_page(
    ops: &Ops,
    query: &Fields,
    cursor: Option<PageCursor>,
    limit: u32,
) -> Result<AlertedNotifications> {
    Ok(ops
        .alerted_notifications(query.require("alert")?, &query.require("vendor")?, cursor, limit)
        .await?)
}

pub async fn show(session: Session, query: Fields) -> Result<Response> {
    let kind: AlertKind = query.require("alert")?;
    let AlertedNotifications { problem, page, unreadable } =
        read_page(&session.ops, &query, query.get("cursor")?, PAGE_SIZE).await?;
    if unreadable.is_empty()
        && let Some(redirect) = restart_if_past_the_end(&query, &page.items)
    {
        return Ok(redirect);
    }
    let actions: &[ActionKind] = match kind {
        AlertKind::AgedUnknown | AlertKind::LookupFailing => &triage::ACTIONS,
        AlertKind::Undecided => &[ActionKind::Commit, ActionKind::Rollback, ActionKind::Assign],
        _ => &search::BULK_ACTIONS,
    };
    let title = <&str>::from(kind);
    let rows = search::rows(&session, &page.items).await;
    let content = html! {
        header.title {
            div {
                h1 { "The " code { (title) } " alert for " (query.text("vendor").unwrap_or_default()) }
                p.quiet { "These notifications have " (problem) ". " (runbook::link(&session.ops.config, kind)) }
            }
        }
        @if !unreadable.is_empty() {
            ul.card { @for id in &unreadable { li { (literal(id)) " cannot be read." } } }
        }
        @if !page.items.is_empty() { (session.bulk_action_form(actions, has_more_pages(&query, &page.next), rows)) }
        @else if unreadable.is_empty() { (empty_state("This alert no longer counts any notification.")) }
        (next_page_link(&query, "Older", page.next))
    };
    Ok(session.page(NavSection::Overview, title, content).await.into_response())
}
