//! The filter controls and the paging that the list pages share.

use std::{fmt::Display, num::NonZeroU32};

use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};

use super::{error::Result, fields::Fields};
use crate::ops::resource::List;

pub const PAGE_SIZE: u32 = 100;

/// Returns the operation that reads one page of a list, starting at the query's cursor.
pub fn requested_page<L>(filter: L, query: &Fields) -> Result<List<L>> {
    Ok(List { filter, limit: NonZeroU32::new(PAGE_SIZE), cursor: query.get("cursor")? })
}

/// A later page is empty once its rows have been dealt with, though earlier pages may not be. This
/// then leads to the first page, so that the list is not shown as empty.
pub fn restart_if_past_the_end<T>(query: &Fields, rows: &[T]) -> Option<Response> {
    if !rows.is_empty() || query.text("cursor").is_none() {
        return None;
    }
    Some(Redirect::to(&format!("?{}", query.clone().without(&["cursor"]).encode())).into_response())
}

/// Whether the list has any page but this one.
pub fn has_more_pages<T>(query: &Fields, next: &Option<T>) -> bool {
    next.is_some() || query.text("cursor").is_some()
}

pub fn filter_by_choice(
    label: &str,
    name: &str,
    choices: impl IntoIterator<Item: Display>,
    query: &Fields,
) -> Markup {
    let choices = choices.into_iter().map(|choice| (choice.to_string(), choice.to_string()));
    filter_by_labelled_choice(label, name, choices.collect(), query.text(name))
}

/// `choices` has the value and the label of each. A `chosen` value that is not among them is added,
/// so that no filter is in force unseen.
pub fn filter_by_labelled_choice(
    label: &str,
    name: &str,
    mut choices: Vec<(String, String)>,
    chosen: Option<&str>,
) -> Markup {
    let chosen = chosen.map(str::trim).filter(|chosen| !chosen.is_empty());
    let is_chosen = |value: &str| chosen.is_some_and(|chosen| chosen.eq_ignore_ascii_case(value));
    if let Some(chosen) = chosen
        && !choices.iter().any(|(value, _)| is_chosen(value))
    {
        choices.push((chosen.into(), chosen.into()));
    }
    html! {
        label {
            (label)
            select name=(name) {
                option value="" { "Any" }
                @for (value, text) in &choices { option value=(value) selected[is_chosen(value)] { (text) } }
            }
        }
    }
}

pub fn filter_by_text(label: &str, name: &str, query: &Fields) -> Markup {
    html! { label { (label) input name=(name) value=[query.text(name)] autocomplete="off"; } }
}

pub fn next_page_link(query: &Fields, label: &str, cursor: Option<impl Display>) -> Markup {
    html! {
        @if let Some(cursor) = cursor {
            p.more { a.button rel="next" href=(query.link_with("cursor", cursor)) { (label) } }
        }
    }
}
