//! Who did what, and why.

use maud::{Markup, html};

use super::page_of;
use crate::{
    console::{
        Result,
        fields::Fields,
        frame::Section,
        parts::{filter_by_text, moment, more, name, nothing},
        session::Visitor,
    },
    ledger::Logged,
    ops::monitoring::audit_log::Log,
};

pub async fn show(visitor: Visitor, query: Fields) -> Result<Markup> {
    let (by, action, id) = (query.get("by")?, query.get("action")?, query.get("id")?);
    let page = visitor.ops.run(page_of(Log { by, action, id, ..Log::default() }, &query)?).await?;
    let content = html! {
        header.title {
            div { h1 { "Action log" } p.quiet { "What operators have done, newest first." } }
            form.filters {
                (filter_by_text("By", "by", &query))
                (filter_by_text("Action", "action", &query))
                (filter_by_text("To ID", "id", &query))
                button { "Filter" }
            }
        }
        @if page.items.is_empty() { (nothing("There are none.")) } @else { (table(&page.items)) }
        (more(&query, "Older", page.next))
    };
    Ok(visitor.page(Section::Log, "Action log", content).await)
}

pub fn table(actions: &[Logged]) -> Markup {
    html! {
        div.card.flush {
            table.list {
                thead {
                    tr {
                        @for it in ["When", "Who", "Did", "To", "Note"] { th scope="col" { (it) } }
                    }
                }
                tbody {
                    @for Logged { at, deed, .. } in actions {
                        tr {
                            td.quiet.small { (moment(*at)) }
                            td { bdi { (deed.by.0) } }
                            td {
                                strong { (deed.action) } " " bdi {
                                    (deed.detail.as_deref().unwrap_or_default())
                                }
                            }
                            td {
                                @match &deed.id {
                                    Some(id) => (name(deed.subject, id, deed.tenant.as_ref())),
                                    None => (deed.subject),
                                }
                            }
                            td { bdi { (deed.note.as_deref().unwrap_or_default()) } }
                        }
                    }
                }
            }
        }
    }
}
