//! Cancels every notification that matches a filter. The filter is chosen on one page and confirmed on
//! the next, so that the confirm button never stands beside a filter that has been edited.

use std::num::NonZeroU32;

use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};

use super::{campaigns::similar_labels, result::result_list, selection::Summary};
use crate::{
    console::{
        action_kind::ActionKind,
        error::Result,
        fields::Fields,
        lists::{PAGE_SIZE, filter_by_choice, filter_by_text},
        navigation::{NavSection, back_button},
        parts::page_url,
        posted_form::PostedForm,
        saved_page::{SavedId, SavedPage},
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
        resource::{ItemResult, List, MAX_PAGE_SIZE, Preview},
        run_to_completion,
    },
};

const TITLE: &str = "Cancel all that match";
const ROWS_SHOWN: u32 = 10;
const MAX_COUNTED: u64 = 10_000;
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
    let content = if filter.matches_everything() || query.text("edit").is_some() {
        filter_form(&query)
    } else {
        confirmation(&session, &ops, filter, &query).await?
    };
    let content = html! { div.stack.column { h1 { (TITLE) } (content) } };
    Ok(session.page(NavSection::Search, TITLE, content).await)
}

fn filter_form(query: &Fields) -> Markup {
    html! {
        form.card.stack {
            p { "A notification must match every filter that you give. Nothing is cancelled until you confirm on the next page." }
            (filter_by_choice("State", "state", OPEN_STATES, query))
            @for (label, name) in TEXT_FILTERS { (filter_by_text(label, name, query)) }
            input type="hidden" name="draft" value=[query.text("draft")];
            div.buttons { button.main { "Show what matches" } }
        }
    }
}

fn given_filters(fields: &Fields) -> Vec<(&'static str, &str)> {
    let names = TEXT_FILTERS.map(|(_, name)| name).into_iter().chain(["state"]);
    names.filter_map(|name| Some((name, fields.text(name)?))).collect()
}

async fn confirmation(
    session: &Session,
    ops: &Ops,
    filter: Notifications,
    query: &Fields,
) -> Result<Markup> {
    let list = List { filter: filter.clone(), limit: NonZeroU32::new(ROWS_SHOWN), cursor: None };
    let preview = ops.run(Preview { list, id: None, action: Cancel { note: None } }).await?;
    let rows: Vec<_> = preview.items.into_iter().map(ItemResult::with_text_id).collect();
    if rows.is_empty() {
        let similar = similar_labels(ops, query).await?;
        return Ok(
            html! { p.callout.unknown { "No notification matches all of these filters." } (similar) (filter_form(query)) },
        );
    }
    let (summary, has_more) = summarise(ops, filter).await?;
    let note: Option<String> = match query.get("draft")? {
        Some(id) => SavedId(id).find(&session.ops).await?,
        None => None,
    };
    let filters = given_filters(query);
    Ok(html! {
        div #risk.callout.unknown {
            p {
                "This cancels every notification that has "
                @for (index, (name, value)) in filters.iter().enumerate() {
                    @if index > 0 { " and " }
                    (name.replace('_', " ")) " " strong { bdi { (value) } }
                }
                " when you confirm. Until then, sending goes on. " (ActionKind::Cancel.risk())
            }
        }
        @if has_more { p { strong { "More than " (format_count(MAX_COUNTED)) " match." } " The newest of them are:" } }
        (summary.render())
        form.card.stack method="post" action="/console/cancel" {
            (session.csrf_field())
            @for (name, value) in &filters { input type="hidden" name=(name) value=(value); }
            label {
                "Why " span.quiet { "(optional; it is never erased, so leave out personal data)" }
                textarea name="note" rows="2" maxlength="2000" { (note.unwrap_or_default()) }
            }
            div.buttons {
                button.main.danger { "Cancel them all" }
                button name="edit" value="yes" { "Change the filter" }
            }
        }
        p.quiet { "These are the newest matches." }
        (result_list(ActionKind::Cancel, &rows, "left out"))
    })
}

/// Counts the matches by state, vendor and tenant. Also returns whether there were too many to count.
async fn summarise(ops: &Ops, filter: Notifications) -> Result<(Summary, bool)> {
    let mut summary = Summary::default();
    let mut cursor = None;
    for _ in 0..MAX_COUNTED / u64::from(MAX_PAGE_SIZE) {
        let page = ops
            .run(List { filter: filter.clone(), limit: None, cursor }.with_largest_page())
            .await?;
        page.items.iter().for_each(|view| summary.add_notification(view));
        cursor = page.next;
        if cursor.is_none() {
            break;
        }
    }
    Ok((summary, cursor.is_some()))
}

pub async fn submit(posted: PostedForm) -> Response {
    let is_edit = posted.form.text("edit").is_some();
    posted.answer(if is_edit { edit_filter(&posted).await } else { cancel(&posted).await }).await
}

/// Leads back to the filter, and saves the note for the next confirmation.
async fn edit_filter(PostedForm { session, form, .. }: &PostedForm) -> Result<Response> {
    let draft = SavedId::random();
    draft.save(&session.ops, &form.typed("note").unwrap_or_default()).await?;
    let draft = draft.0.to_string();
    let query = given_filters(form).into_iter().chain([("edit", "yes"), ("draft", &draft)]);
    Ok(Redirect::to(&page_url("cancel", query)).into_response())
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
