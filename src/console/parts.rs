//! Small components that pages share: links, badges and definition lists.

use std::{collections::BTreeMap, fmt::Display};

use maud::{Markup, html};

use super::text::{format_count, prose};
use crate::{
    ledger::ResourceKind,
    model::{Contradiction, DeliveryOutcome, Duplicate, Reason, State, Tenant},
    ops::NotificationView,
};

/// The order of the tiles that count the notifications in each state.
const TILES: [State; 7] = [
    State::Unknown,
    State::Failed,
    State::Sent,
    State::Sending,
    State::Pending,
    State::Prepared,
    State::Skipped,
];

pub fn page_url<'a>(page: &str, query: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
    format!("/console/{page}?{query}")
}

/// The URL if it is a page of the console, so that a crafted link cannot lead to another site.
pub fn console_url(url: Option<&str>) -> Option<&str> {
    url.filter(|url| url.starts_with("/console") && url.bytes().all(|byte| byte.is_ascii_graphic()))
}

/// A link to a notification or an archive entry. Any other resource has no page, so its ID is
/// shown as text.
pub fn resource_link(kind: ResourceKind, id: &str, tenant: Option<&Tenant>) -> Markup {
    let tenant_parameter = tenant.map(|tenant| ("tenant", tenant.as_str()));
    html! {
        @match kind {
            ResourceKind::Notification => a.id
                href=(page_url("notification", [("id", id)].into_iter().chain(tenant_parameter))) {
                (id)
            },
            ResourceKind::Archive => a href=(page_url("entry", [("number", id)])) { "Entry " (id) },
            _ => span.id { (id) },
        }
        @if let Some(tenant) = tenant.filter(|tenant| **tenant != Tenant::default()) {
            " " span.tag { (tenant) }
        }
    }
}

pub fn notification_link(view: &NotificationView) -> Markup {
    resource_link(ResourceKind::Notification, view.id.as_str(), Some(&view.tenant))
}

pub fn recipient_and_vendor(view: &NotificationView) -> Markup {
    html! {
        @if let Some(to) = &view.to {
            bdi { (to) } " "
            @if view.recipients.len() > 1 { "and " (view.recipients.len() - 1) " more, " }
        }
        "through " (view.vendor)
    }
}

/// Shows the state of a notification or of an archive entry.
pub fn badge(state: impl Display) -> Markup {
    html! { span.badge.(state.to_string().to_lowercase()) { (state) } }
}

/// Answers the question "did the recipient get it?". The state only chooses the answer's colour, so
/// a SENT notification that was not delivered gets the colour of FAILED.
pub fn delivery_answer(view: &NotificationView) -> (State, &'static str) {
    let has_related_notification =
        view.replay_of.is_some() || matches!(view.reason, Reason::SameEffect | Reason::Stale);
    let state = view.state;
    let contradiction = view.contradiction;
    match (state, view.delivery) {
        _ if contradiction == Some(Contradiction::NotSentAfterAll) => {
            (State::Failed, "No: the vendor shows that no call sent it")
        }
        _ if view.duplicate == Some(Duplicate::Confirmed) => {
            (State::Failed, "It was sent more than once: the vendor has two messages or more")
        }
        (State::Sent, _) if view.duplicate == Some(Duplicate::Possible) => {
            (State::Unknown, "It was sent, and may have been sent twice")
        }
        _ if view.reason == Reason::Suppressed => {
            (state, "No: the recipient is on the suppression list")
        }
        (State::Sent, Some(DeliveryOutcome::Delivered))
            if view.recipients.iter().any(|known| known.complained) =>
        {
            (state, "Yes, and it was marked as spam")
        }
        (State::Sent, Some(DeliveryOutcome::Delivered)) => {
            (state, "Yes: the vendor reports it delivered")
        }
        (State::Sent, Some(DeliveryOutcome::Undelivered)) if view.recipients.len() > 1 => {
            (State::Failed, "Not every recipient: see the list under Details")
        }
        (State::Sent, None) if view.recipients.iter().any(|known| known.delivery.is_some()) => {
            (state, "Some recipients did, and there is no report yet for the others")
        }
        (State::Sent, Some(DeliveryOutcome::Undelivered)) => {
            (State::Failed, "No: it was sent, and the vendor could not deliver it")
        }
        _ if view.reason == Reason::ResolvedSent => (state, "A person found that it was sent"),
        (State::Sent, None) => (state, "It was sent; there is no report of its delivery"),
        (State::Unknown, _) => (state, "Not known: it may or may not have gone out"),
        (State::Sending, _) => (state, "A call is under way"),
        (State::Prepared | State::Pending, _) => (state, "Not yet: it is waiting"),
        _ if view.replayed_as.is_some() => (state, "Not this one, but see its replay"),
        (State::Skipped, _) if has_related_notification => {
            (state, "Not this one, but another may have told them")
        }
        _ if view.reason == Reason::ResolvedFailed => {
            (state, "A person found that it was not sent")
        }
        (State::Failed | State::Skipped, _) => (state, "No: it was not sent"),
    }
}

/// Lists names and values, leaving out the fields that have no value.
pub fn definition_list(fields: impl IntoIterator<Item = (&'static str, Option<Markup>)>) -> Markup {
    html! {
        dl.facts {
            @for (name, value) in fields {
                @if let Some(value) = value { dt { (name) } dd { (value) } }
            }
        }
    }
}

pub fn empty_state(text: &str) -> Markup {
    html! { p.card.nothing { (prose(text)) } }
}

/// An operator's note, with its line breaks.
pub fn note_text(note: &str) -> Markup {
    html! { bdi.note { (note) } }
}

/// A tile for each state, with its count and a link to its notifications.
pub fn state_tiles(counts: &BTreeMap<State, u64>, list_url: impl Fn(State) -> String) -> Markup {
    html! {
        ul.tiles aria-label="Notifications by state" {
            @for state in TILES {
                @let count = counts.get(&state).copied().unwrap_or(0);
                li.(state.to_string().to_lowercase()).none[count == 0] {
                    a.card href=(list_url(state)) { span { (state) } " " strong { (format_count(count)) } }
                }
            }
        }
    }
}
