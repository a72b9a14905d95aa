//! Cancels every notification that matches a filter. One page previews the matches, and another
//! shows the result.

use axum::response::Response;
use maud::{Markup, html};

use super::result::result_list;
use crate::{
    console::{
        action_kind::ActionKind,
        error::Result,
        fields::Fields,
        lists::{PAGE_SIZE, filter_by_choice, filter_by_text, requested_page},
        navigation::{NavSection, back_button},
        parts::{empty_state, page_url},
        posted_form::PostedForm,
        saved_page::SavedPage,
        session::Session,
        text::format_count,
    },
    model::State,
    ops::{
        OPERATORS, Ops,
        notifications::{
            Notifications,
            actions::Cancel,
            cancel_all::{CancelAll, CancelReport},
        },
        parameters::AgeFilter,
        resource::{ItemResult, Preview},
        run_to_completion,
    },
};

const TITLE: &str = "Cancel all that match";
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
        label: fields.filter("label")?,
        vendor: fields.filter("vendor")?,
        order: fields.filter("order")?,
        age: AgeFilter { newer_than: fields.filter("newer_than")?, older_than: None },
        ..Default::default()
    };
    Ok((session.ops.clone().scoped_to(fields.filter("tenant")?).await?, filter))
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
        (result_list(ActionKind::Cancel, &rows[..rows.len().min(ROWS_SHOWN)], "left out"))
    }
}

pub async fn submit(posted: PostedForm) -> Response {
    posted.answer(cancel(&posted).await).await
}

async fn cancel(PostedForm { session, form, .. }: &PostedForm) -> Result<Response> {
    let (ops, filter) = read_filter(session, form).await?;
    let cancel = Cancel { note: form.typed("note") };
    // The cancel must reach every match, even if the browser disconnects.
    let cancelling = async move { ops.run(CancelAll { filter, all: false, cancel }).await };
    let mut report = run_to_completion(cancelling).await?;
    report.items.retain(|item| item.state != Some(State::Skipped.to_string()));
    report.items.truncate(PAGE_SIZE as usize);
    let back_url = match form.text("label") {
        Some(label) => page_url("campaigns", [("label", label)]),
        None => NavSection::Search.path().into(),
    };
    let page = result_page(session, &report, &back_url).await;
    Ok(SavedPage::Cancelled { report, back_url }.redirect_or_show(&session.ops, page).await)
}

/// The report's items are the notifications that were not stopped.
pub async fn result_page(session: &Session, report: &CancelReport, back_url: &str) -> Markup {
    let colour_class = if report.too_late + report.refused == 0 { "sent" } else { "unknown" };
    let content = html! {
        div.stack.column {
            h1.headline.(colour_class) { (report.summary()) }
            @if report.refused > 0 {
                p.callout.failed { (format_count(report.refused)) " could not be changed." }
            }
            (back_button(back_url))
            @if !report.items.is_empty() { (result_list(ActionKind::Cancel, &report.items, "not stopped")) }
        }
    };
    session.page(NavSection::of_url(back_url), TITLE, content).await
}
