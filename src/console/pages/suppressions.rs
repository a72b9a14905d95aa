//! The suppression list: who gets no messages and why, and the forms that change it.

use std::io::Cursor;

use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use strum::IntoEnumIterator;

use crate::{
    api::export,
    console::{
        error::Result,
        fields::Fields,
        lists::{
            filter_by_choice, filter_by_text, next_page_link, requested_page,
            restart_if_past_the_end,
        },
        navigation::{NavSection, back_button},
        parts::{empty_state, page_url, resource_link},
        posted_form::PostedForm,
        saved_page::{SavedId, SavedPage},
        session::Session,
        text::{prose, timestamp},
    },
    ledger::{ResourceKind, Suppression},
    model::{SuppressionReason, Tenant},
    ops::{
        Ops,
        notifications::search::without_decoration,
        resource::{List, export::ExportFormat},
        run_to_completion,
        suppressions::{
            AddSuppression, ImportReport, ImportSuppressions, RemoveSuppression, Suppressions,
        },
    },
};

const TITLE: &str = "Suppressions";

pub async fn show(session: Session, query: Fields) -> Result<Response> {
    let ops = session.ops.clone().scoped_to(query.get("tenant")?).await?;
    let filter = Suppressions {
        to: query.filter("to")?,
        reason: query.get("reason")?,
        list: query.filter("list")?,
        ..Default::default()
    };
    if query.text("export").is_some() {
        let download = [("content-disposition", "attachment; filename=suppressions.csv")];
        return Ok((
            download,
            export(ops, List { filter, ..List::default() }, ExportFormat::Csv).await?,
        )
            .into_response());
    }
    let is_filtered = filter != Suppressions::default() || ops.tenant.is_some();
    let mut page = ops.run(requested_page(filter.clone(), &query)?).await?;
    if page.items.is_empty() && filter.to.is_some() {
        let to = filter.to.as_deref().map(without_decoration);
        page = ops.run(requested_page(Suppressions { to, ..filter }, &query)?).await?;
    }
    let result: Option<String> = match query.get("done")? {
        Some(id) => SavedId(id).find(&session.ops).await?,
        None => None,
    };
    if let Some(redirect) = restart_if_past_the_end(&query, &page.items) {
        return Ok(redirect);
    }
    let content = html! {
        header.title {
            div { h1 { (TITLE) } p.quiet { "These addresses get no messages, or none of one mailing list." } }
            form.filters {
                (filter_by_text("Address or number", "to", &query))
                (filter_by_choice("Reason", "reason", SuppressionReason::iter(), &query))
                (filter_by_text("List", "list", &query))
                @if session.ops.config.tenants.len() > 1 {
                    (filter_by_choice("Tenant", "tenant", session.ops.config.tenants.keys(), &query))
                }
                button { "Filter" }
                a.button href=(query.link_with("export", "csv")) { "Export" }
            }
        }
        @if let Some(result) = result { div #done.callout.pending { p { (prose(&result)) } } }
        @if !page.items.is_empty() { (table(&session, &page.items)) }
        @else if is_filtered { (empty_state("No entry matches these filters. Type an address in full, and a number with its country code.")) }
        @else { (empty_state("No address is suppressed.")) }
        (next_page_link(&query, "Older", page.next))
        @if session.is_operator() { (add_forms(&session)) }
    };
    Ok(session.page(NavSection::Suppressions, TITLE, content).await.into_response())
}

fn table(session: &Session, entries: &[Suppression]) -> Markup {
    html! {
        div.card.flush {
            table.list {
                thead { tr { @for heading in ["Address", "Stops", "Why", "Since", "Added by", "Action"] { th scope="col" { (heading) } } } }
                tbody {
                    @for entry in entries {
                        tr {
                            td {
                                bdi { (entry.address.as_deref().unwrap_or("(erased)")) }
                                @if entry.tenant != Tenant::default() { " " span.tag { (entry.tenant) } }
                            }
                            td { (entry.list.as_ref().map_or("everything", |list| list.as_str())) }
                            td {
                                strong { (entry.reason) } " " bdi { (entry.note.as_deref().unwrap_or_default()) }
                                @if let Some(id) = &entry.notification_id {
                                    (resource_link(ResourceKind::Notification, id.as_str(), Some(&entry.tenant)))
                                }
                            }
                            td.quiet.small { (timestamp(entry.since)) }
                            td { bdi { (entry.added_by.as_deref().unwrap_or_default()) } }
                            td { @if session.is_operator() { (remove_form(session, entry)) } }
                        }
                    }
                }
            }
        }
    }
}

/// The form is folded away, so that removing an entry takes two clicks.
fn remove_form(session: &Session, entry: &Suppression) -> Markup {
    html! {
        details {
            summary { "Remove…" }
            form.stack method="post" action="/console/suppressions" {
                (session.csrf_field())
                input type="hidden" name="back" value=(session.back_url);
                input type="hidden" name="tenant" value=(entry.tenant);
                @if let Some(list) = &entry.list { input type="hidden" name="list" value=(list); }
                @match &entry.address {
                    Some(address) => input type="hidden" name="address" value=(address);,
                    None => label { "The address, which was erased" input name="address" required autocomplete="off"; },
                }
                label { "Why" input name="note" maxlength="2000" autocomplete="off"; }
                button.danger name="verb" value="remove" { "Send to them again" }
            }
        }
    }
}

fn add_forms(session: &Session) -> Markup {
    let tenants = &session.ops.config.tenants;
    let shared_fields = html! {
        (session.csrf_field())
        input type="hidden" name="back" value=(session.back_url);
        @if tenants.len() > 1 {
            label { "Tenant" select name="tenant" required { option value="" { "Choose" } @for tenant in tenants.keys() { option { (tenant) } } } }
        }
        label { "Reason" select name="reason" { @for reason in SuppressionReason::iter().rev() { option { (reason) } } } }
        label {
            "Only this mailing list " span.quiet { "(if you leave this empty, receipts and login codes stop too)" }
            input name="list" pattern="[A-Za-z0-9_\\-]+" maxlength="64" autocomplete="off";
        }
        label { "Note " span.quiet { "(it is never erased, so leave out personal data)" } input name="note" maxlength="2000" autocomplete="off"; }
    };
    html! {
        form #add.card.stack method="post" action="/console/suppressions" {
            h2 { "Suppress an address" }
            label { "Address or number" input name="address" required autocomplete="off"; }
            (shared_fields)
            div.buttons { button.main name="verb" value="add" { "Suppress" } }
        }
        form #import.card.stack method="post" action="/console/suppressions" {
            h2 { "Import a list" }
            label { "Paste one address on each line, or rows from a spreadsheet with their header" textarea name="rows" rows="4" required {} }
            (shared_fields)
            div.buttons { button.main name="verb" value="import" { "Import" } }
        }
    }
}

pub async fn submit(posted: PostedForm) -> Response {
    posted.answer(change_list(&posted).await).await
}

async fn change_list(PostedForm { session, form, .. }: &PostedForm) -> Result<Response> {
    let ops: Ops = session.ops.clone().scoped_to(form.get("tenant")?).await?;
    let list = form.filter("list")?;
    let note = form.get("note")?;
    let reason = form.get("reason")?;
    if form.text("verb") == Some("import") {
        let rows = Cursor::new(form.require::<String>("rows")?);
        let import = ImportSuppressions { reason, list, note, column: None };
        let report = run_to_completion(async move { import.run(&ops, rows).await }).await?;
        let page = import_page(session, &report).await;
        return Ok(SavedPage::Imported(report).redirect_or_show(&session.ops, page).await);
    }
    let address = form.require::<String>("address")?.trim().into();
    let change = if form.text("verb") == Some("remove") {
        ops.run(RemoveSuppression { address, list, note }).await?
    } else {
        ops.run(AddSuppression { address, reason, list, note }).await?
    };
    // The change is made, so a failure to save its description must not be shown as a refusal.
    let done = SavedId::random();
    drop(done.save(&session.ops, &change.result).await);
    // The list keeps its filters.
    let back_query =
        form.text("back").and_then(|url| url.split_once('?')).map_or("", |(_, query)| query);
    let query = Fields::parse(back_query.as_bytes())?.without(&["done"]).with("done", done.0);
    Ok(Redirect::to(&page_url("suppressions", query.pairs())).into_response())
}

pub async fn import_page(session: &Session, report: &ImportReport) -> Markup {
    let content = html! {
        div.stack.column {
            h1.headline.(if report.rejected == 0 { "sent" } else { "unknown" }) { (report.summary()) }
            @for warning in &report.warnings { p.callout.unknown { (prose(warning)) } }
            @if !report.problems.is_empty() {
                ul.card { @for problem in &report.problems { li { "Line " (problem.line) ": " (prose(&problem.detail)) } } }
            }
            (back_button(NavSection::Suppressions.path()))
        }
    };
    session.page(NavSection::Suppressions, TITLE, content).await
}
