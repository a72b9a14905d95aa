//! The page of replays that wait for a second operator.

use std::num::NonZeroU32;

use axum::response::{IntoResponse, Response};
use maud::{Markup, html};

use crate::{
    console::{
        action_forms::target,
        action_kind::ActionKind,
        correction::Correction,
        diff,
        error::Result,
        fields::Fields,
        lists::{has_more_pages, next_page_link, requested_page, restart_if_past_the_end},
        navigation::NavSection,
        parts::{definition_list, empty_state, note_text, resource_link},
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

pub async fn show(session: Session, query: Fields) -> Result<Response> {
    let list = List {
        limit: NonZeroU32::new(REQUESTS_PER_PAGE),
        ..requested_page(Approvals::default(), &query)?
    };
    let page = session.ops.run(list).await?;
    if let Some(redirect) = restart_if_past_the_end(&query, &page.items) {
        return Ok(redirect);
    }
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
        @else { (session.bulk_action_form(&[ActionKind::Approve, ActionKind::Reject], has_more_pages(&query, &page.next), list)) }
        (next_page_link(&query, "Older", page.next))
    };
    Ok(session.page(NavSection::Approvals, "Approvals", content).await.into_response())
}

async fn row(session: &Session, approval: &ApprovalView) -> Result<Markup> {
    Ok(html! {
        li {
            (session.row_checkbox(&target(approval.number, None)))
            p.what { "Request " (approval.number) }
            div.stack.close {
                (details(session, approval).await?)
                (definition_list([("Effect", approval.would.as_deref().map(sentence))]))
            }
        }
    })
}

/// Empty if the request is no longer waiting.
pub async fn details_of(session: &Session, number: &str) -> Result<Markup> {
    let Ok(id) = number.parse() else { return Ok(html! {}) };
    match session.ops.run(Show::<Approvals> { id }).await {
        Err(OpError::NotFound(_)) => Ok(html! {}),
        approval => details(session, &approval?).await,
    }
}

/// All that an approver agrees to: what is replayed, who asked and why, the risks, and the correction.
async fn details(session: &Session, approval: &ApprovalView) -> Result<Markup> {
    let ApprovalView { subject, tenant, id, requested_by, requested_at, request, .. } = approval;
    let correction = Correction::load(&session.ops, id, request["payload"].as_str()).await?;
    Ok(html! {
        p.tags {
            span {
                (resource_link(*subject, id, Some(tenant))) ", requested by " (requested_by.0) " "
                (age(*requested_at, session.now())) " ago"
            }
            @if request["accept_duplicate_risk"] == true { span.badge.failed { "risks a duplicate" } }
            @if request["despite_lookup"] == true { span.badge.failed { "despite the lookup" } }
        }
        (definition_list([("Note", request["note"].as_str().map(note_text))]))
        @if let Some(correction) = correction { (diff::render(&correction.archived, &correction.corrected)) }
    })
}
