//! What surrounds every page, and the page for an error.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use maud::{DOCTYPE, Markup, html};

use super::{
    parts::{grouped, sentence},
    session::{PROOF, Visitor},
};
use crate::{api::Problem, ledger::LedgerError, ops::OpError};

#[derive(Clone, Copy, PartialEq, strum::Display)]
pub enum Section {
    Overview,
    Triage,
    Search,
    Archive,
    Approvals,
    Log,
}

impl Section {
    pub fn path(self) -> &'static str {
        match self {
            Self::Overview => "/console",
            Self::Triage => "/console/triage",
            Self::Search => "/console/search",
            Self::Archive => "/console/archive",
            Self::Approvals => "/console/approvals",
            Self::Log => "/console/log",
        }
    }
}

impl Visitor {
    pub async fn page(&self, section: Section, title: &str, content: Markup) -> Markup {
        // What an action has done must be shown even if the ledger has failed since.
        let waiting = self.ops.waiting().await.unwrap_or_default();
        let sections = [
            (Section::Overview, 0),
            (Section::Triage, waiting.unknown),
            (Section::Search, 0),
            (Section::Archive, waiting.archived),
            (Section::Approvals, waiting.approvals),
            (Section::Log, 0),
        ];
        let who = &self.ops.who;
        let bar = html! {
            nav #sections aria-label="Sections" data-follows {
                @for (it, count) in sections {
                    a href=(it.path()) aria-current=[(it == section).then_some("page")] {
                        (it)
                        @if count > 0 { " " span.count { (grouped(count)) } }
                    }
                }
            }
            form.find role="search" action=(Section::Search.path()) {
                input #find type="search" name="q" aria-label="Search" aria-keyshortcuts="/"
                    placeholder="ID, recipient, order…" autocomplete="off" spellcheck="false";
            }
            form.who method="post" action="/console/sign-out" {
                (self.proof_field())
                span { (who.actor.0) " " span.quiet { (who.role) } }
                button.plain { "Sign out" }
            }
        };
        document(title, bar, content)
    }

    pub fn proof_field(&self) -> Markup {
        html! { input type="hidden" name=(PROOF) value=(self.proof); }
    }
}

pub fn document(title: &str, bar: Markup, content: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · didsend" }
                link rel="icon" href="/console/icon.svg";
                link rel="stylesheet" href="/console/console.css";
                script type="module" src="/console/console.js" {}
            }
            body {
                a.skip href="#content" { "Skip to the content" }
                header.bar {
                    a.brand href="/console" { img src="/console/icon.svg" alt=""; "didsend" }
                    (bar)
                }
                p #stale role="alert" hidden {}
                main #content tabindex="-1" { (content) }
            }
        }
    }
}

/// An error, with the status and the words that the API would give it.
pub struct Trouble(Problem);

impl Trouble {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        Self(Problem::new(status, detail))
    }
}

impl From<Problem> for Trouble {
    fn from(problem: Problem) -> Self {
        Self(problem)
    }
}

impl From<OpError> for Trouble {
    fn from(error: OpError) -> Self {
        Self(error.into())
    }
}

impl From<LedgerError> for Trouble {
    fn from(error: LedgerError) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Trouble {
    fn into_response(self) -> Response {
        let Problem { title, detail, .. } = &self.0;
        let content = html! {
            section.card.narrow {
                h1 { (title) }
                p #trouble { (sentence(detail)) }
                p { a href="/console" { "Go to the overview" } }
            }
        };
        (self.0.code(), document(title, html! {}, content)).into_response()
    }
}
