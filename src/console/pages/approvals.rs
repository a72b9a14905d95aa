//! The page of replays that wait for a second operator.

use std::num::NonZeroU32;

use maud::{Markup, html};

use crate::{
    console::{
        action_forms::target,
        action_kind::ActionKind,
        correction::Correction,
        diff,
        error::Result,
        fields::Fields,
        lists::{next_page_link, requested_page},
        navigation::NavSection,
        parts::{definition_list, empty_state, resource_link},
        session::Session,
        text::{age, sentence},
    },
    ops::{
        OpError,
        replays::approvals::{ApprovalView, Approvals},
        resource::{List, Show},
    },
};

/// Fewer than on other pages, because each request is checked again and may hold a whole message.
const REQUESTS_PER_PAGE: u32 = 25;

pub async fn show(session: Session, query: Fields) -> Result<Markup> {
    let list = List {
        limit: NonZeroU32::new(REQUESTS_PER_PAGE),
        ..requested_page(Approvals::default(), &query)?
    };
    let page = session.ops.run(list).await?;
    let mut rows = Vec::new();
    for ApprovalView { number: id, .. } in page.items {
        match session.ops.run(Show::<Approvals> { id }).await {
            // The request was approved or rejected after the list was read.
            Err(OpError::NotFound(_)) => {}
            request => rows.push(row(&session, &request?).await?),
        }
    }
    let list = html! { ul.card.rows { @for row in &rows { (row) } } };
    let content = html! {
        header.title {
            div {
                h1 { "Approvals" }
                p.quiet {
                    "Replays that wait for a second operator. Nothing is sent until one approves."
                }
            }
        }
        @if rows.is_empty() { (empty_state("No replay is waiting.")) }
        @else { (session.bulk_action_form(&[ActionKind::Approve, ActionKind::Reject], list)) }
        (next_page_link(&query, "Older", page.next))
    };
    Ok(session.page(NavSection::Approvals, "Approvals", content).await)
}

async fn row(session: &Session, approval: &ApprovalView) -> Result<Markup> {
    let ApprovalView { number, subject, tenant, id, requested_by, requested_at, request, would } =
        approval;
    let correction = Correction::load(&session.ops, id, request["payload"].as_str()).await?;
    let note = request["note"].as_str().map(|note| html! { bdi { (note) } });
    Ok(html! {
        li {
            (session.row_checkbox(&target(number, None)))
            div.what {
                p { (resource_link(*subject, id, Some(tenant))) }
                p.quiet.small {
                    "Request " (number) ", by " (requested_by.0) ", "
                    (age(*requested_at, session.now())) " ago"
                }
                p.tags {
                    @if request["accept_duplicate_risk"] == true {
                        span.badge.failed { "risks a duplicate" }
                    }
                    @if request["despite_lookup"] == true {
                        span.badge.failed { "despite the lookup" }
                    }
                }
            }
            div.stack {
                (definition_list([("Note", note), ("Effect", would.as_deref().map(sentence))]))
                @if let Some(correction) = correction {
                    (diff::render(&correction.archived, &correction.corrected))
                }
            }
        }
    })
}
