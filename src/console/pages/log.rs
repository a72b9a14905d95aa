//! The audit log's page: what each operator did, and why.

use maud::{Markup, html};

use crate::{
    console::{
        error::Result,
        fields::Fields,
        lists::{filter_by_text, next_page_link, requested_page},
        navigation::NavSection,
        parts::{empty_state, resource_link},
        session::Session,
        text::timestamp,
    },
    ledger::StoredAuditEntry,
    ops::monitoring::audit_log::AuditLog,
};

pub async fn show(session: Session, query: Fields) -> Result<Markup> {
    let filter = AuditLog {
        by: query.get("by")?,
        action: query.get("action")?,
        id: query.get("id")?,
        ..AuditLog::default()
    };
    let page = session.ops.run(requested_page(filter, &query)?).await?;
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
        @if page.items.is_empty() { (empty_state("There are none.")) }
        @else { (table(&page.items)) }
        (next_page_link(&query, "Older", page.next))
    };
    Ok(session.page(NavSection::Log, "Action log", content).await)
}

pub fn table(entries: &[StoredAuditEntry]) -> Markup {
    html! {
        div.card.flush {
            table.list {
                thead {
                    tr {
                        @for heading in ["When", "Who", "Did", "To", "Note"] {
                            th scope="col" { (heading) }
                        }
                    }
                }
                tbody {
                    @for StoredAuditEntry { at, entry, .. } in entries {
                        tr {
                            td.quiet.small { (timestamp(*at)) }
                            td { bdi { (entry.by.0) } }
                            td {
                                strong { (entry.action) } " " bdi {
                                    (entry.detail.as_deref().unwrap_or_default())
                                }
                            }
                            td {
                                @match &entry.id {
                                    Some(id) => {
                                        (resource_link(entry.subject, id, entry.tenant.as_ref()))
                                    }
                                    None => (entry.subject),
                                }
                            }
                            td { bdi { (entry.note.as_deref().unwrap_or_default()) } }
                        }
                    }
                }
            }
        }
    }
}
