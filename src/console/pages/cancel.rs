//! Cancels every notification that matches a filter: a page that shows what does, and its result.

use axum::body::Body;
use maud::{Markup, html};

use super::{confirm, page_of};
use crate::{
    console::{
        Result,
        fields::Fields,
        frame::Section,
        parts::{filter_by_choice, filter_by_text, grouped, nothing},
        session::Visitor,
        verb::Verb,
    },
    model::State,
    ops::{
        OPERATORS, Ops,
        notifications::{Notifications, actions::Cancel, cancel_all::CancelAll},
        parameters::Age,
        resource::{Preview, Report},
        to_the_end,
    },
};

const TITLE: &str = "Cancel all that match";
const FORM_LIMIT: usize = 64 << 10;
const ROWS_SHOWN: usize = 10;
const OPEN_STATES: [State; 3] = [State::Pending, State::Prepared, State::Unknown];
/// Each field's label and name.
const TEXT_FILTERS: [(&str, &str); 5] = [
    ("Label, as NAME=VALUE", "label"),
    ("Vendor", "vendor"),
    ("Order", "order"),
    ("Tenant", "tenant"),
    ("Newer than, such as 15m", "newer_than"),
];

async fn read(visitor: &Visitor, fields: &Fields) -> Result<(Ops, Notifications)> {
    visitor.ops.who.expect(OPERATORS)?;
    let filter = Notifications {
        state: fields.get("state")?,
        label: fields.get("label")?,
        vendor: fields.get("vendor")?,
        order: fields.get("order")?,
        age: Age { newer_than: fields.get("newer_than")?, older_than: None },
        ..Default::default()
    };
    Ok((visitor.ops.clone().narrowed(fields.get("tenant")?).await?, filter))
}

pub async fn show(visitor: Visitor, query: Fields) -> Result<Markup> {
    let (ops, filter) = read(&visitor, &query).await?;
    let matches = if filter.matches_everything() {
        nothing("Choose a state, or give another filter.")
    } else {
        let (list, action) = (page_of(filter, &query)?, Cancel { note: None });
        let preview = ops.run(Preview { list, id: None, action }).await?;
        let rows: Vec<_> = preview.items.into_iter().map(Report::spelled).collect();
        ask(&visitor, &query, &rows, preview.next.is_some())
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
    Ok(visitor.page(Section::Search, TITLE, content).await)
}

fn ask(visitor: &Visitor, query: &Fields, rows: &[Report<String>], has_more: bool) -> Markup {
    if rows.is_empty() {
        return nothing("Nothing matches.");
    }
    let names = TEXT_FILTERS.map(|(_, name)| name).into_iter().chain(["state"]);
    let filters: Vec<_> = names.filter_map(|name| Some((name, query.text(name)?))).collect();
    html! {
        p #risk.callout.unknown {
            "This cancels whatever has "
            @for (place, (name, value)) in filters.iter().enumerate() {
                @if place > 0 { " and " }
                (name.replace('_', " ")) " " strong { bdi { (value) } }
            }
            " when you confirm. Until then, sending goes on. " (Verb::Cancel.risk())
        }
        form method="post" action="/console/cancel" {
            (visitor.proof_field())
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
        (confirm::table(Verb::Cancel, &rows[..rows.len().min(ROWS_SHOWN)], "left out"))
    }
}

pub async fn submit(visitor: Visitor, body: Body) -> Result<Markup> {
    visitor.ops.who.expect(OPERATORS)?;
    let form = Fields::of_form(body, FORM_LIMIT).await?;
    visitor.expect_own(&form)?;
    let (ops, filter) = read(&visitor, &form).await?;
    let cancel = Cancel { note: form.text("note").map(|text| text.replace("\r\n", "\n")) };
    let cancelling = async move { ops.run(CancelAll { filter, all: false, cancel }).await };
    let cancelled = to_the_end(cancelling).await?;

    let summary = cancelled.summary();
    let skipped = Some(State::Skipped.to_string());
    let others = cancelled.items.into_iter().filter(|it| it.state != skipped);
    let others: Vec<_> = others.take(super::ROWS as usize).collect();
    let tone = if cancelled.too_late + cancelled.refused == 0 { "sent" } else { "unknown" };
    let content = html! {
        div.stack.column {
            h1.headline.(tone) { (summary) }
            @if cancelled.refused > 0 {
                p.callout.failed { (grouped(cancelled.refused)) " could not be changed." }
            }
            @if !others.is_empty() { (confirm::table(Verb::Cancel, &others, "not stopped")) }
            div.buttons {
                a.button.main href=(Section::Search.path()) autofocus { "Back to Search" }
            }
        }
    };
    Ok(visitor.page(Section::Search, TITLE, content).await)
}
