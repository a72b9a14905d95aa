//! The runbooks, which are built into the program. They need no session and no ledger, because
//! they are public, and are wanted most when the ledger is down.

use axum::{extract::Path, http::StatusCode};
use include_dir::{Dir, include_dir};
use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::{
    config::Config,
    console::{
        document::document,
        error::{ErrorPage, Result},
    },
    engine::alerts::AlertKind,
};

static RUNBOOKS: Dir = include_dir!("$CARGO_MANIFEST_DIR/runbooks");

/// Links to the team's own runbook if `alerts.runbooks` is a URL, and otherwise to ours.
pub fn link(config: &Config, kind: AlertKind) -> Markup {
    let own = config.alerts.runbooks.as_str();
    let is_url = own.starts_with("http://") || own.starts_with("https://");
    let folder = if is_url { own } else { "/console/runbooks/" };
    html! { a href={ (folder) (kind.runbook_file()) } { "Runbook" } }
}

pub async fn show(Path(name): Path<String>) -> Result<Markup> {
    let text = RUNBOOKS.get_file(&name).and_then(|file| file.contents_utf8());
    let text =
        text.ok_or_else(|| ErrorPage::new(StatusCode::NOT_FOUND, "there is no such runbook"))?;
    let title = text.lines().next().unwrap_or_default().trim_start_matches("# ");
    let bar = html! { a href="/console" { "Back to Overview" } };
    Ok(document(title, bar, html! { article.card.stack.column.runbook { (to_html(text)) } }))
}

/// Only the runbooks are served, so a link to any other file of the project becomes that file's name.
fn to_html(markdown: &str) -> Markup {
    let mut other_file = None;
    let events =
        Parser::new_ext(markdown, Options::ENABLE_TABLES).filter_map(|event| match event {
            Event::Start(Tag::Link { dest_url, .. }) if dest_url.starts_with("../") => {
                other_file = Some(format!(" (see {})", &dest_url[3..]));
                None
            }
            Event::End(TagEnd::Link) if other_file.is_some() => {
                other_file.take().map(|name| Event::Text(name.into()))
            }
            event => Some(event),
        });
    let mut events: Vec<_> = events.collect();
    add_anchors(&mut events);
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events.into_iter());
    PreEscaped(html)
}

/// Gives each heading the anchor that GitHub gives it, so that a link to a part of a runbook works.
fn add_anchors(events: &mut [Event]) {
    for index in 1..events.len() {
        if let [Event::Start(Tag::Heading { id, .. }), Event::Text(text)] =
            &mut events[index - 1..=index]
        {
            let mut anchor = text.to_lowercase().replace(' ', "-");
            anchor.retain(|character| character.is_alphanumeric() || character == '-');
            *id = Some(anchor.into());
        }
    }
}
