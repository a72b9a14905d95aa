//! The UNKNOWN notifications, longest in doubt first.

use maud::{Markup, html};

use super::ROWS;
use crate::{
    console::{
        Result,
        fields::Fields,
        frame::Section,
        parts,
        parts::{age, filter_by_choice, filter_by_text, literal, more, nothing, prose},
        session::Visitor,
        verb::{Verb, target},
    },
    ops::{View, notifications::triage::Triage},
};

pub const VERBS: [Verb; 6] =
    [Verb::Ask, Verb::ResolveSent, Verb::ResolveFailed, Verb::Replay, Verb::Assign, Verb::Ack];

pub async fn show(visitor: Visitor, query: Fields) -> Result<Markup> {
    let (vendor, assigned_to) = (query.get("vendor")?, query.get("assigned_to")?);
    let is_narrowed = vendor.is_some() || assigned_to.is_some();
    let triage = Triage { vendor, assigned_to, after: query.get("cursor")? };
    let (views, next) = visitor.ops.triage(triage, ROWS).await?;
    let rows = html! { ul.card.rows { @for view in &views { (row(&visitor, view)) } } };
    let content = html! {
        header.title {
            div {
                h1 { "Triage" }
                p.quiet { "These may or may not have been sent. The longest in doubt is first." }
            }
            form.filters {
                (filter_by_choice("Vendor", "vendor", visitor.ops.config.vendors.keys(), &query))
                (filter_by_text("Assigned to", "assigned_to", &query))
                button { "Filter" }
            }
        }
        @if !views.is_empty() { (visitor.offer_for_ticked(&VERBS, rows)) }
        @else if is_narrowed { (nothing("Nothing like that is in doubt.")) }
        @else { (nothing("Nothing is in doubt.")) }
        (more(&query, "Younger doubts", next))
    };
    Ok(visitor.page(Section::Triage, "Triage", content).await)
}

fn row(visitor: &Visitor, view: &View) -> Markup {
    let (now, key) = (visitor.now(), ("Our key", Some(literal(view.idempotency_key))));
    html! {
        li {
            (visitor.tick(&target(&view.id, Some(&view.tenant))))
            div.what {
                p { (parts::notification(view)) }
                p.quiet.small { (parts::recipient_and_vendor(view)) }
                p.tags {
                    span.badge.unknown { (age(view.unknown_since.unwrap_or(now), now)) }
                    @if view.next_action.is_none() { span.badge.failed { "needs a person" } }
                    @if view.acknowledged_until.is_some_and(|it| now < it) {
                        span.tag { "acknowledged" }
                    }
                    @if let Some(assignee) = &view.assignee {
                        span.tag { "with " bdi { (assignee) } }
                    }
                }
            }
            (parts::facts(outlook(view).into_iter().chain([key])))
        }
    }
}

pub fn outlook(view: &View) -> [(&'static str, Option<Markup>); 2] {
    [("Why", view.why.as_deref().map(prose)), ("Next", view.what_next.as_deref().map(prose))]
}
