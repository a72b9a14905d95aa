//! Cancels every notification that matches a filter. One page previews the matches, and another
//! shows the result.

use axum::body::Body;
use maud::{Markup, html};

use super::confirm;
use crate::{
    console::{
        action_kind::ActionKind,
        error::Result,
        fields::Fields,
        lists::{PAGE_SIZE, filter_by_choice, filter_by_text, requested_page},
        navigation::NavSection,
        parts::empty_state,
        session::Session,
        text::format_count,
    },
    model::State,
    ops::{
        OPERATORS, Ops,
        notifications::{Notifications, actions::Cancel, cancel_all::CancelAll},
        parameters::AgeFilter,
        resource::{ItemResult, Preview},
        run_to_completion,
    },
};

const TITLE: &str = "Cancel all that match";
const FORM_LIMIT: usize = 64 << 10;
const ROWS_SHOWN: usize = 10;
const OPEN_STATES: [State; 3] = [State::Pending, State::Prepared, State::Unknown];
/// The label and the field name of each filter.
const TEXT_FILTERS: [(&str, &str); 5] = [
    ("Label, as NAME=VALUE", "label"),
    ("Vendor", "vendor"),
    ("Order", "order"),
    ("Tenant", "tenant"),
    ("Newer than, such as 15m", "newer_than"),
];

/// Returns the filter, and an `Ops` that is limited to the chosen tenant. A viewer is refused.
async fn read_filter(session: &Session, fields: &Fields) -> Result<(Ops, Notifications)> {
    session.ops.principal.require_role(OPERATORS)?;
    let filter = Notifications {
        state: fields.get("state")?,
        label: fields.get("label")?,
        vendor: fields.get("vendor")?,
        order: fields.get("order")?,
        age: AgeFilter { newer_than: fields.get("newer_than")?, older_than: None },
        ..Default::default()
    };
    Ok((session.ops.clone().scoped_to(fields.get("tenant")?).await?, filter))
}

pub async fn show(session: Session, query: Fields) -> Result<Markup> {
    let (ops, filter) = read_filter(&session, &query).await?;
    let matches = if filter.matches_everything() {
        empty_state("Choose a state, or give another filter.")
    } else {
        let list = requested_page(filter, &query)?;
        let action = Cancel { note: None };
        let preview = ops.run(Preview { list, id: None, action }).await?;
        let rows: Vec<_> = preview.items.into_iter().map(ItemResult::with_text_id).collect();
        confirmation(&session, &query, &rows, preview.next.is_some())
    };
    let content = html! {
        div.stack.column {
            h1 { (TITLE) "?" }
            form.filters {
                (filter_by_choice("State", "state", OPEN_STATES, &query))
                @for (label, name) in TEXT_FILTERS { (filter_by_text(label, name, &query)) }
                button { "Show what matches" }
            }
            (matches)
        }
    };
    Ok(session.page(NavSection::Search, TITLE, content).await)
}

fn confirmation(
    session: &Session,
    query: &Fields,
    rows: &[ItemResult<String>],
    has_more: bool,
) -> Markup {
    if rows.is_empty() {
        return empty_state("Nothing matches.");
    }
    let names = TEXT_FILTERS.map(|(_, name)| name).into_iter().chain(["state"]);
    let filters: Vec<_> = names.filter_map(|name| Some((name, query.text(name)?))).collect();
    html! {
        p #risk.callout.unknown {
            "This cancels whatever has "
            @for (index, (name, value)) in filters.iter().enumerate() {
                @if index > 0 { " and " }
                (name.replace('_', " ")) " " strong { bdi { (value) } }
            }
            " when you confirm. Until then, sending goes on. " (ActionKind::Cancel.risk())
        }
        form method="post" action="/console/cancel" {
            (session.csrf_field())
            @for (name, value) in &filters { input type="hidden" name=(name) value=(value); }
            div.card.stack {
                label {
                    "Why " span.quiet { "(optional; kept for good, so leave out personal data)" }
                    textarea name="note" rows="2" maxlength="2000" {}
                }
                div.buttons { button.main.grave { "Cancel them all" } }
            }
        }
        p.quiet {
            "Matching now: " @if has_more { "more than " } (rows.len()) ". The newest come first."
        }
        (confirm::result_list(ActionKind::Cancel, &rows[..rows.len().min(ROWS_SHOWN)], "left out"))
    }
}

pub async fn submit(session: Session, body: Body) -> Result<Markup> {
    session.ops.principal.require_role(OPERATORS)?;
    let form = Fields::from_form(body, FORM_LIMIT).await?;
    session.check_csrf_token(&form)?;
    let (ops, filter) = read_filter(&session, &form).await?;
    let cancel = Cancel { note: form.text("note").map(|text| text.replace("\r\n", "\n")) };
    // The cancel must reach every match, even if the browser disconnects.
    let cancelling = async move { ops.run(CancelAll { filter, all: false, cancel }).await };
    let cancelled = run_to_completion(cancelling).await?;

    let summary = cancelled.summary();
    let skipped = Some(State::Skipped.to_string());
    let not_stopped = cancelled.items.into_iter().filter(|item| item.state != skipped);
    let not_stopped: Vec<_> = not_stopped.take(PAGE_SIZE as usize).collect();
    let colour_class = if cancelled.too_late + cancelled.refused == 0 { "sent" } else { "unknown" };
    let content = html! {
        div.stack.column {
            h1.headline.(colour_class) { (summary) }
            @if cancelled.refused > 0 {
                p.callout.failed { (format_count(cancelled.refused)) " could not be changed." }
            }
            @if !not_stopped.is_empty() {
                (confirm::result_list(ActionKind::Cancel, &not_stopped, "not stopped"))
            }
            div.buttons {
                a.button.main href=(NavSection::Search.path()) autofocus { "Back to Search" }
            }
        }
    };
    Ok(session.page(NavSection::Search, TITLE, content).await)
}
