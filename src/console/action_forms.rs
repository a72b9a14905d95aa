//! The buttons and checkboxes that start an action.
//!
//! A button changes nothing by itself: it leads to the confirmation page, which states the risk.
//! A viewer is shown no buttons.

use maud::{Markup, html};
use serde_json::json;

use super::{action_kind::ActionKind, navigation::NavSection, session::Session};
use crate::{
    model::Tenant,
    ops::{NotificationView, resource::Target},
};

pub fn target(id: impl ToString, tenant: Option<&Tenant>) -> Target<String> {
    Target { id: id.to_string(), tenant: tenant.cloned(), revision: None }
}

/// The revision lets an action notice what has happened since the notification was shown.
pub fn notification_target(view: &NotificationView) -> Target<String> {
    Target { revision: Some(view.revision), ..target(&view.id, Some(&view.tenant)) }
}

/// A hidden field that names a target. It holds JSON, because a browser would change a raw line
/// break in an ID.
pub fn target_field(target: &Target<String>) -> Markup {
    html! { input type="hidden" name="row" value=(json!(target)); }
}

impl Session {
    pub fn action_form(&self, content: Markup) -> Markup {
        html! {
            form method="post" action="/console/act" {
                (self.csrf_field())
                input type="hidden" name="back" value=(self.back_url);
                (content)
                // A live page must not change with every refresh, so only the archive's forms have this.
                // It comes last, so that the confirmation page's own value wins.
                @if NavSection::of_url(&self.back_url) == NavSection::Archive {
                    input type="hidden" name="shown_at" value=(self.now());
                }
            }
        }
    }

    /// Buttons that act on one target.
    pub fn action_buttons(&self, target: &Target<String>, kinds: &[ActionKind]) -> Markup {
        html! {
            @if self.is_operator() {
                (self.action_form(html! {
                    (target_field(target))
                    div.buttons { (buttons(kinds)) }
                }))
            }
        }
    }

    /// Wraps rows that each have a [`Self::row_checkbox`]. The buttons act on the selected rows or, if
    /// the list `has_more_pages`, on every match.
    pub fn bulk_action_form(
        &self,
        kinds: &[ActionKind],
        has_more_pages: bool,
        rows: Markup,
    ) -> Markup {
        let bar = html! {
            div.buttons.bulk {
                label.all hidden { input type="checkbox" data-all; span data-ticked { "All" } }
                @if has_more_pages {
                    label.check { input type="checkbox" name="all_matching"; "Every match, on all pages" }
                }
                (buttons(kinds))
            }
        };
        if self.is_operator() { self.action_form(html! { (bar) (rows) }) } else { rows }
    }

    pub fn row_checkbox(&self, target: &Target<String>) -> Markup {
        html! {
            @if self.is_operator() {
                label.tick {
                    input type="checkbox" name="row" value=(json!(target))
                        aria-label={ "Select " (target.id) };
                }
            }
        }
    }
}

fn buttons(kinds: &[ActionKind]) -> Markup {
    html! { @for kind in kinds { button name="verb" value=(kind) { (kind.label()) "…" } } }
}
