//! The filter controls and the paging that the list pages share.

use std::{fmt::Display, num::NonZeroU32};

use maud::{Markup, html};

use super::{error::Result, fields::Fields};
use crate::ops::resource::List;

pub const PAGE_SIZE: u32 = 100;

/// Returns the operation that reads one page of a list, starting at the query's cursor.
pub fn requested_page<L>(filter: L, query: &Fields) -> Result<List<L>> {
    Ok(List { filter, limit: NonZeroU32::new(PAGE_SIZE), cursor: query.get("cursor")? })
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
                @for choice in choices.into_iter().map(|choice| choice.to_string()) {
                    option selected[query.text(name) == Some(&choice)] { (choice) }
                }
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
