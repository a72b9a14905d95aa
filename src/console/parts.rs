//! The small pieces that pages share. `html!` escapes every value, so users' text stays text.

use std::fmt::Display;

use maud::{Markup, html};

use super::fields::Fields;
use crate::{
    ledger::About,
    model::{Contradiction, Delivery, Reason, State, Tenant, Time, spell_duration},
    ops::View,
};

pub fn link<'a>(page: &str, query: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
    format!("/console/{page}?{query}")
}

/// A link to a notification or an archive entry. Any other thing is only named.
pub fn name(about: About, id: &str, tenant: Option<&Tenant>) -> Markup {
    let owner = tenant.map(|it| ("tenant", it.as_str()));
    html! {
        @match about {
            About::Notification => a.id
                href=(link("notification", [("id", id)].into_iter().chain(owner))) {
                (id)
            },
            About::Archive => a href=(link("entry", [("number", id)])) { "Entry " (id) },
            _ => span.id { (id) },
        }
        @if let Some(tenant) = tenant.filter(|it| **it != Tenant::default()) {
            " " span.tag { (tenant) }
        }
    }
}

pub fn notification(view: &View) -> Markup {
    name(About::Notification, view.id.as_str(), Some(&view.tenant))
}

pub fn recipient_and_vendor(view: &View) -> Markup {
    html! { @if let Some(to) = &view.to { bdi { (to) } " " } "through " (view.vendor) }
}

/// The state of a notification or of an archive entry.
pub fn badge(state: impl Display) -> Markup {
    html! { span.badge.(state.to_string().to_lowercase()) { (state) } }
}

/// Answers "did the customer get it?", with the tone that suits the answer.
pub fn answer(view: &View) -> (State, &'static str) {
    let has_twin =
        view.replay_of.is_some() || matches!(view.reason, Reason::SameEffect | Reason::Stale);
    let (state, contradiction) = (view.state, view.contradiction);
    match (state, view.delivery) {
        _ if contradiction == Some(Contradiction::NotSentAfterAll) => {
            (State::Failed, "No: the vendor shows that no call had any effect")
        }
        _ if contradiction == Some(Contradiction::SecondMessage) => {
            (State::Failed, "It was sent more than once")
        }
        (State::Sent, Some(Delivery::Delivered)) => (state, "Yes: the vendor reports it delivered"),
        (State::Sent, Some(Delivery::Undelivered)) => {
            (State::Failed, "No: it was sent, and the vendor could not deliver it")
        }
        _ if view.reason == Reason::ResolvedSent => (state, "A person found that it was sent"),
        (State::Sent, None) => (state, "It was sent; there is no report of its delivery"),
        (State::Unknown, _) => (state, "Not known: it may or may not have gone out"),
        (State::Sending, _) => (state, "A call is under way"),
        (State::Prepared | State::Pending, _) => (state, "Not yet: it is waiting"),
        _ if view.replayed_as.is_some() => (state, "Not this one, but see its replay"),
        (State::Skipped, _) if has_twin => (state, "Not this one, but another may have told them"),
        _ if view.reason == Reason::ResolvedFailed => {
            (state, "A person found that it was not sent")
        }
        (State::Failed | State::Skipped, _) => (state, "No: it was not sent"),
    }
}

/// Our own words, in which backticks mark what can be typed.
pub fn prose(text: &str) -> Markup {
    // An odd one is part of what someone else wrote.
    let is_paired = text.matches('`').count().is_multiple_of(2);
    html! {
        @for (place, piece) in text.split(|it| is_paired && it == '`').enumerate() {
            @if place % 2 == 1 { code { (piece) } } @else { (piece) }
        }
    }
}

/// An error's message begins in lower case and has no full stop. A sentence stays as it is.
pub fn sentence(text: &str) -> Markup {
    if text.ends_with(['.', '?']) {
        return prose(text);
    }
    let mut letters = text.chars();
    let first = letters.next().map(|it| it.to_uppercase().to_string()).unwrap_or_default();
    prose(&format!("{first}{}.", letters.as_str()))
}

pub fn age(since: Time, now: Time) -> Markup {
    let age = now.since(since);
    html! {
        time datetime=(since) title=(since) {
            @if age.as_secs() == 0 { "0s" } @else { (spell_duration(age)) }
        }
    }
}

pub fn moment(time: Time) -> Markup {
    html! { time datetime=(time) { (time.to_string().replace('T', " ").replace('Z', " UTC")) } }
}

/// `1234567` as `1,234,567`.
pub fn grouped(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

/// Leaves out those that have no value.
pub fn facts(facts: impl IntoIterator<Item = (&'static str, Option<Markup>)>) -> Markup {
    html! {
        dl.facts {
            @for (name, value) in facts {
                @if let Some(value) = value { dt { (name) } dd { (value) } }
            }
        }
    }
}

pub fn literal(value: impl Display) -> Markup {
    html! { span.id { (value) } }
}

pub fn filter_by_choice(
    label: &str,
    name: &str,
    choices: impl IntoIterator<Item: Display>,
    query: &Fields,
) -> Markup {
    html! {
        label {
            (label)
            select name=(name) {
                option value="" { "Any" }
                @for choice in choices.into_iter().map(|it| it.to_string()) {
                    option selected[query.text(name) == Some(&choice)] { (choice) }
                }
            }
        }
    }
}

pub fn filter_by_text(label: &str, name: &str, query: &Fields) -> Markup {
    html! { label { (label) input name=(name) value=[query.text(name)] autocomplete="off"; } }
}

pub fn more(query: &Fields, label: &str, cursor: Option<impl Display>) -> Markup {
    html! {
        @if let Some(cursor) = cursor {
            p.more { a.button rel="next" href=(query.with("cursor", cursor)) { (label) } }
        }
    }
}

pub fn nothing(text: &str) -> Markup {
    html! { p.card.nothing { (prose(text)) } }
}
