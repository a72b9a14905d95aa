//! The triage page, which lists the UNKNOWN notifications. The longest in doubt comes first.

use axum::response::{IntoResponse, Response};
use maud::{Markup, html};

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
        parts::{definition_list, empty_state, notification_link, recipient_and_vendor},
        session::Session,
        text::{age, literal, prose, timestamp},
    },
    ops::{NotificationView, notifications::triage::TriageQuery},
};

pub const ACTIONS: [ActionKind; 6] = [
    ActionKind::AskVendor,
    ActionKind::ResolveSent,
    ActionKind::ResolveFailed,
    ActionKind::Replay,
    ActionKind::Assign,
    ActionKind::Ack,
];

pub async fn show(session: Session, query: Fields) -> Result<Response> {
    let vendor = query.filter("vendor")?;
    let assigned_to = query.filter("assigned_to")?;
    let is_filtered = vendor.is_some() || assigned_to.is_some();
    let triage = TriageQuery { vendor, assigned_to, after: query.get("cursor")? };
    let (views, next) = session.ops.triage(triage, PAGE_SIZE).await?;
    if let Some(redirect) = restart_if_past_the_end(&query, &views) {
        return Ok(redirect);
    }
    let rows = html! { ul.card.rows { @for view in &views { (row(&session, view)) } } };
    let content = html! {
        header.title {
            div {
                h1 { "Triage" }
                p.quiet { "These may or may not have been sent. The longest in doubt is first, and the acknowledged are last." }
            }
            form.filters {
                (filter_by_choice("Vendor", "vendor", session.ops.config.vendors.keys(), &query))
                (filter_by_choice("Assigned to", "assigned_to", session.ops.config.operators.keys(), &query))
                button { "Filter" }
            }
        }
        @if !views.is_empty() { (session.bulk_action_form(&ACTIONS, has_more_pages(&query, &next), rows)) }
        @else if is_filtered { (empty_state("No notification in doubt matches these filters.")) }
        @else { (empty_state("Nothing is in doubt.")) }
        (next_page_link(&query, "Next page", next))
    };
    Ok(session.page(NavSection::Triage, "Triage", content).await.into_response())
}

fn row(session: &Session, view: &NotificationView) -> Markup {
    let now = session.now();
    let key = ("Our key", Some(literal(view.idempotency_key)));
    html! {
        li {
            (session.row_checkbox(&notification_target(view)))
            div.what {
                p { (notification_link(view)) }
                p.quiet.small { (recipient_and_vendor(view)) }
                p.tags {
                    span.badge.unknown { (age(view.unknown_since.unwrap_or(now), now)) }
                    @if let Some(until) = view.acknowledged_until.filter(|until| now < *until) {
                        span.tag { "acknowledged until " (timestamp(until)) }
                    } @else if view.needs_operator(now) {
                        span.badge.failed { "needs a person" }
                    }
                    @if let Some(assignee) = &view.assignee {
                        span.tag { "with " bdi { (assignee) } }
                    }
                }
            }
            (definition_list(why_and_next(view).into_iter().chain([key])))
        }
    }
}

pub fn why_and_next(view: &NotificationView) -> [(&'static str, Option<Markup>); 2] {
    [("Why", view.why.as_deref().map(prose)), ("Next", view.what_next.as_deref().map(prose))]
}
