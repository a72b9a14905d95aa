//! The failure archive: its list, one entry, and that entry's correction.

use clap::ValueEnum;
use maud::{Markup, html};

use super::{log, page_of};
use crate::{
    console::{
        Result,
        fields::{Fields, wrong},
        frame::Section,
        parts::{
            age, badge, facts, filter_by_choice, filter_by_text, grouped, literal, moment, more,
            name, nothing, sentence,
        },
        session::Visitor,
        verb::{Verb, hidden, target},
    },
    ledger::{About, Archived, EntryState},
    ops::{
        OpError, Ops,
        archive::{Archive, ArchiveEntry},
        resource::{Show, Target},
    },
};

const BULK_VERBS: [Verb; 3] = [Verb::ReplayEntry, Verb::AckEntry, Verb::AssignEntry];
/// Past this, a browser's text box is no place to edit it.
const LARGEST_EDITED: u64 = 256 << 10;

pub struct Correction {
    pub archived: String,
    pub corrected: String,
}

impl Correction {
    /// `None` if the text is as it was shown. A browser respells line breaks and bytes that are not
    /// text, and that must not pass for a correction.
    pub async fn of(ops: &Ops, number: &str, text: Option<&str>) -> Result<Option<Self>> {
        let Some(corrected) = text.map(|it| as_shown(it.as_bytes())) else { return Ok(None) };
        let id = number.parse().map_err(|why| wrong("row", why))?;
        let archived = match ops.run(Show::<Archive> { id }).await {
            // Retention has removed it, and the replay's own checks will say so.
            Err(OpError::NotFound(_)) => String::new(),
            entry => as_shown(&entry?.raw().unwrap_or_default()),
        };
        Ok(Some(Self { archived, corrected })
            .filter(|it| it.archived.trim() != it.corrected.trim()))
    }
}

fn as_shown(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes)
        .replace("\r\n", "\n")
        .replace('\r', "\n")
        .replace('\0', "\u{fffd}")
}

pub async fn list(visitor: Visitor, query: Fields) -> Result<Markup> {
    let filter =
        Archive { state: query.get("state")?, event_id: query.get("id")?, ..Default::default() };
    let page = visitor.ops.run(page_of(filter, &query)?).await?;
    let rows = html! { ul.card.rows { @for entry in &page.items { (row(&visitor, entry)) } } };
    let content = html! {
        header.title {
            div {
                h1 { "Archive" }
                p.quiet {
                    "Messages from a queue or an outbox that could not be taken as they were."
                }
            }
            form.filters {
                (filter_by_choice("State", "state", EntryState::value_variants(), &query))
                (filter_by_text("Event ID", "id", &query))
                button { "Filter" }
            }
        }
        @if page.items.is_empty() { (nothing("There are none.")) }
        @else {
            (visitor.offer_for_ticked(&BULK_VERBS, rows))
        }
        (more(&query, "Older", page.next))
    };
    Ok(visitor.page(Section::Archive, "Archive", content).await)
}

fn row(visitor: &Visitor, entry: &Archived) -> Markup {
    html! {
        li {
            (visitor.tick(&target(entry.number, None)))
            div.what {
                p { (name(About::Archive, &entry.number.to_string(), Some(&entry.tenant))) }
                p.quiet.small {
                    "from " (entry.source) ", " (age(entry.last_at, visitor.now())) " ago"
                }
            }
            div {
                p.tags {
                    (badge(entry.state)) span.tag { (entry.reason) }
                    @if let Some(assignee) = &entry.assignee {
                        span.tag { "with " bdi { (assignee) } }
                    }
                    @if let Some(id) = &entry.legible.event_id { (literal(id)) }
                }
                @if !entry.last_error.is_empty() { p.small { (sentence(&entry.last_error)) } }
            }
        }
    }
}

pub async fn show(visitor: Visitor, query: Fields) -> Result<Markup> {
    let detail = visitor.ops.run(Show::<Archive> { id: query.require("number")? }).await?;
    let (entry, title) = (&detail.entry, format!("Entry {}", detail.entry.number));
    let verbs = [Verb::AckEntry, Verb::AssignEntry, Verb::NoteEntry];
    let verbs = &verbs[usize::from(entry.state != EntryState::Open)..];
    let content = html! {
        h1 { (title) " " (badge(entry.state)) }
        div.callout.(entry.state) {
            p.answer { "It was not taken: " (entry.reason) }
            @if !entry.last_error.is_empty() { p { (sentence(&entry.last_error)) } }
            @if let Some(id) = &entry.replayed_as {
                p { "It was replayed as " (name(About::Notification, id.as_str(), None)) "." }
            }
        }
        (visitor.offer(&target(entry.number, None), verbs))
        div.columns {
            section.card { h2 { "Message" } (message(&visitor, &detail)) }
            section.card { h2 { "Details" } (details(entry)) }
        }
        @if !detail.log.is_empty() { (log::table(&detail.log)) }
    };
    Ok(visitor.page(Section::Archive, &title, content).await)
}

fn message(visitor: &Visitor, detail: &ArchiveEntry) -> Markup {
    let Archived { number, size, state, erased, .. } = detail.entry;
    html! {
        @match detail.raw().map(|it| as_shown(&it)) {
            None if erased => p.quiet { "Its bytes are erased." },
            None => p.quiet { "A viewer does not see it." },
            Some(_) if size > LARGEST_EDITED => p {
                "It is too large to edit here. Save it with " code {
                    "didsend archive show " (number) " --raw"
                }
                ", and pass the correction to " code { "didsend archive replay" } "."
            },
            Some(text) if state == EntryState::Replayed => pre { (text) },
            Some(text) => (editor(visitor, &target(number, None), &text)),
        }
    }
}

pub fn editor(visitor: &Visitor, target: &Target<String>, text: &str) -> Markup {
    visitor.form(html! {
        (hidden(target))
        div.stack {
            label {
                "Correct it here. Or leave it, if it is the config that you have corrected."
                textarea.code name="payload" rows="10" spellcheck="false" required { (text) }
            }
            div.buttons {
                button.main name="verb" value=(Verb::ReplayEntry) { "Review the replay…" }
            }
        }
    })
}

fn details(entry: &Archived) -> Markup {
    facts([
        ("Source", Some(literal(&entry.source))),
        ("Tenant", Some(literal(&entry.tenant))),
        ("Claims to be for", entry.legible.claimed_tenant.as_ref().map(literal)),
        ("Event ID", entry.legible.event_id.as_ref().map(literal)),
        ("Outbox row", entry.outbox_id.as_ref().map(literal)),
        ("Order", entry.legible.order.as_ref().map(literal)),
        ("Times seen", Some(literal(grouped(entry.count)))),
        ("First", Some(moment(entry.first_at))),
        ("Last", (entry.count > 1).then(|| moment(entry.last_at))),
        ("Bytes", Some(literal(grouped(entry.size)))),
        ("SHA-256", (!entry.erased).then(|| literal(&entry.sha256))),
        ("Assigned to", entry.assignee.as_ref().map(literal)),
    ])
}
