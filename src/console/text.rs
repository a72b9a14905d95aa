//! Formats text, times and numbers. `html!` escapes every value, so text from users cannot become
//! markup.

use std::fmt::Display;

use maud::{Markup, html};

use super::advice;
use crate::model::{Time, format_duration};

/// Shows text that didsend wrote. Anything between backticks is shown as code.
pub fn prose(text: &str) -> Markup {
    let text = &advice::with_buttons_for_commands(text);
    // An odd number of backticks means that the text quotes someone else, so they are left alone.
    let is_paired = text.matches('`').count().is_multiple_of(2);
    html! {
        @for (index, piece) in text.split(|c| is_paired && c == '`').enumerate() {
            @if index % 2 == 1 { code { (piece) } } @else { (piece) }
        }
    }
}

/// Turns an error message into a sentence, with a capital letter and a full stop. Text that already
/// ends like a sentence is not changed.
pub fn sentence(text: &str) -> Markup {
    if text.ends_with(['.', '?']) {
        return prose(text);
    }
    let mut letters = text.chars();
    let first = letters.next().map(|c| c.to_uppercase().to_string()).unwrap_or_default();
    prose(&format!("{first}{}.", letters.as_str()))
}

pub fn age(since: Time, now: Time) -> Markup {
    let age = now.since(since);
    html! {
        time datetime=(since) title=(since) {
            @if age.as_secs() == 0 { "0s" } @else { (format_duration(age)) }
        }
    }
}

pub fn timestamp(time: Time) -> Markup {
    html! { time datetime=(time) { (time.to_string().replace('T', " ").replace('Z', " UTC")) } }
}

/// Formats `1234567` as `1,234,567`.
pub fn format_count(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

/// Shows a value in the style of an ID.
pub fn literal(value: impl Display) -> Markup {
    html! { span.id { (value) } }
}
