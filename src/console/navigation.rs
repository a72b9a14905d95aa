//! The navigation bar, which is on every page that a signed-in user sees.

use maud::{Markup, html};
use strum::IntoEnumIterator;

use super::{document::document, session::Session, text::format_count};

/// A link in the navigation bar. The variant's name is the link's text.
#[derive(Clone, Copy, PartialEq, strum::Display, strum::EnumIter)]
pub enum NavSection {
    Overview,
    Triage,
    Mine,
    Search,
    Campaigns,
    Archive,
    Approvals,
    Suppressions,
    Log,
}

impl NavSection {
    /// The section that a page belongs to.
    pub fn of_url(url: &str) -> Self {
        match url.split('?').next().unwrap_or_default() {
            "/console/notification" => Self::Search,
            "/console/entry" => Self::Archive,
            path => Self::iter().find(|section| section.path() == path).unwrap_or(Self::Overview),
        }
    }

    pub fn path(self) -> &'static str {
        match self {
            Self::Overview => "/console",
            Self::Triage => "/console/triage",
            Self::Mine => "/console/mine",
            Self::Campaigns => "/console/campaigns",
            Self::Search => "/console/search",
            Self::Archive => "/console/archive",
            Self::Approvals => "/console/approvals",
            Self::Suppressions => "/console/suppressions",
            Self::Log => "/console/log",
        }
    }
}

impl Session {
    /// Returns a whole page: the navigation bar, with `current` highlighted, and then the content.
    pub async fn page(&self, current: NavSection, title: &str, content: Markup) -> Markup {
        // An error is ignored, because an action's result must be shown even if the ledger has
        // failed since the action.
        let counts = self.ops.attention_counts().await.unwrap_or_default();
        let sections = [
            (NavSection::Overview, 0),
            (NavSection::Triage, counts.unknown),
            (NavSection::Mine, 0),
            (NavSection::Search, 0),
            (NavSection::Campaigns, 0),
            (NavSection::Archive, counts.archived),
            (NavSection::Approvals, counts.approvals),
            (NavSection::Suppressions, 0),
            (NavSection::Log, 0),
        ];
        let principal = &self.ops.principal;
        let bar = html! {
            nav #sections aria-label="Sections" data-follows {
                @for (section, count) in sections {
                    a href=(section.path()) aria-current=[(section == current).then_some("page")] {
                        (section)
                        @if count > 0 { " " span.count { (format_count(count)) } }
                    }
                }
            }
            form.find role="search" action=(NavSection::Search.path()) {
                input #find type="search" name="q" aria-label="Search" aria-keyshortcuts="/"
                    placeholder="ID, recipient, order…" autocomplete="off" spellcheck="false";
            }
            form.who method="post" action="/console/sign-out" {
                (self.csrf_field())
                span { (principal.actor.0) " " span.quiet { (principal.role) } }
                button.plain { "Sign out" }
            }
        };
        document(title, bar, content)
    }
}

/// The button that leaves a result page.
pub fn back_button(url: &str) -> Markup {
    let page = match url.split('?').next().unwrap_or_default() {
        "/console/notification" => "the notification".into(),
        "/console/entry" => "the entry".into(),
        "/console/alert" => "the alert".into(),
        _ => NavSection::of_url(url).to_string(),
    };
    html! { div.buttons { a.button.main href=(url) { "Back to " (page) } } }
}
