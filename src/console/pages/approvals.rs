//! The replays that wait for a second operator.

use std::num::NonZeroU32;

use maud::{Markup, html};

use super::{archive::Correction, page_of};
use crate::{
    console::{
        Result, diff,
        fields::Fields,
        frame::Section,
        parts::{age, facts, more, name, nothing, sentence},
        session::Visitor,
        verb::{Verb, target},
    },
    ops::{
        OpError,
        replays::approvals::{ApprovalView, Approvals},
        resource::{List, Show},
    },
};

/// Each is checked afresh, and may hold a whole message.
const REQUESTS: u32 = 25;

pub async fn show(visitor: Visitor, query: Fields) -> Result<Markup> {
    let list = List { limit: NonZeroU32::new(REQUESTS), ..page_of(Approvals::default(), &query)? };
    let (page, mut rows) = (visitor.ops.run(list).await?, Vec::new());
    for ApprovalView { number: id, .. } in page.items {
        match visitor.ops.run(Show::<Approvals> { id }).await {
            // Someone has decided it since.
            Err(OpError::NotFound(_)) => {}
            request => rows.push(row(&visitor, &request?).await?),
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
        @if rows.is_empty() { (nothing("No replay is waiting.")) }
        @else { (visitor.offer_for_ticked(&[Verb::Approve, Verb::Reject], list)) }
        (more(&query, "Older", page.next))
    };
    Ok(visitor.page(Section::Approvals, "Approvals", content).await)
}

async fn row(visitor: &Visitor, approval: &ApprovalView) -> Result<Markup> {
    let ApprovalView { number, subject, tenant, id, requested_by, requested_at, request, would } =
        approval;
    let correction = Correction::of(&visitor.ops, id, request["payload"].as_str()).await?;
    let note = request["note"].as_str().map(|note| html! { bdi { (note) } });
    Ok(html! {
        li {
            (visitor.tick(&target(number, None)))
            div.what {
                p { (name(*subject, id, Some(tenant))) }
                p.quiet.small {
                    "Request " (number) ", by " (requested_by.0) ", "
                    (age(*requested_at, visitor.now())) " ago"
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
                (facts([("Note", note), ("Effect", would.as_deref().map(sentence))]))
                @if let Some(it) = correction { (diff::show(&it.archived, &it.corrected)) }
            }
        }
    })
}
