//! The triage page, which lists the UNKNOWN notifications. The longest in doubt comes first.

use maud::{Markup, html};

use crate::{
    console::{
        action_forms::target,
        action_kind::ActionKind,
        error::Result,
        fields::Fields,
        lists::{PAGE_SIZE, filter_by_choice, filter_by_text, next_page_link},
        navigation::NavSection,
        parts::{definition_list, empty_state, notification_link, recipient_and_vendor},
        session::Session,
        text::{age, literal, prose},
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

pub async fn show(session: Session, query: Fields) -> Result<Markup> {
    let vendor = query.get("vendor")?;
    let assigned_to = query.get("assigned_to")?;
    let is_filtered = vendor.is_some() || assigned_to.is_some();
    let triage = TriageQuery { vendor, assigned_to, after: query.get("cursor")? };
    let (views, next) = session.ops.triage(triage, PAGE_SIZE).await?;
    let rows = html! { ul.card.rows { @for view in &views { (row(&session, view)) } } };
    let content = html! {
        header.title {
            div {
                h1 { "Triage" }
                p.quiet { "These may or may not have been sent. The longest in doubt is first." }
            }
            form.filters {
                (filter_by_choice("Vendor", "vendor", session.ops.config.vendors.keys(), &query))
                (filter_by_text("Assigned to", "assigned_to", &query))
                button { "Filter" }
            }
        }
        @if !views.is_empty() { (session.bulk_action_form(&ACTIONS, rows)) }
        @else if is_filtered { (empty_state("Nothing like that is in doubt.")) }
        @else { (empty_state("Nothing is in doubt.")) }
        (next_page_link(&query, "Younger doubts", next))
    };
    Ok(session.page(NavSection::Triage, "Triage", content).await)
}

fn row(session: &Session, view: &NotificationView) -> Markup {
    let now = session.now();
    let key = ("Our key", Some(literal(view.idempotency_key)));
    html! {
        li {
            (session.row_checkbox(&target(&view.id, Some(&view.tenant))))
            div.what {
                p { (notification_link(view)) }
                p.quiet.small { (recipient_and_vendor(view)) }
                p.tags {
                    span.badge.unknown { (age(view.unknown_since.unwrap_or(now), now)) }
                    @if view.next_action.is_none() { span.badge.failed { "needs a person" } }
                    @if view.acknowledged_until.is_some_and(|until| now < until) {
                        span.tag { "acknowledged" }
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
