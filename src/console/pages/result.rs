//! The page that shows an action's progress, and then its result. The refusals come first.

use std::time::Duration;

use maud::{Markup, html};
use serde_json::json;

use crate::{
    console::{
        action_kind::ActionKind,
        error::Result,
        navigation::{NavSection, back_button},
        parts::{badge, resource_link},
        refused_form::{ACTION_PATH, form_again},
        saved_page::{Progress, RunStatus, SavedId},
        session::Session,
        text::{format_count, sentence},
    },
    ops::resource::{ItemResult, MAX_PAGE_SIZE, Target},
};

/// A run reports every second. After this much silence, its gateway is taken to have died.
const SILENCE_LIMIT: Duration = Duration::from_secs(30);

pub async fn page(session: &Session, id: SavedId, progress: &Progress) -> Result<Markup> {
    let Progress { form, total, done, refused, refusals, results, status, .. } = progress;
    let kind: ActionKind = form.require("verb")?;
    let count = |count: usize| format_count(count as u64);
    let tally = format!("{} done, {} refused", count(*done), count(*refused));
    let untouched = count(total.saturating_sub(done + refused));
    let is_request = matches!(kind, ActionKind::Replay | ActionKind::ReplayEntry)
        && session.ops.config.replay.need_approval;
    let (colour_class, title) = match status {
        RunStatus::Running { .. } => ("pending", format!("{tally}, {untouched} to go")),
        RunStatus::Stopped(_) => ("failed", format!("{tally}, {untouched} not reached")),
        // The colour is neutral, because a vendor that could not be asked also counts as done.
        RunStatus::Finished if *refused == 0 && kind == ActionKind::AskVendor => {
            ("pending", "The vendor's answers".into())
        }
        RunStatus::Finished if *refused == 0 && is_request => {
            ("pending", "Waiting for approval".into())
        }
        RunStatus::Finished if *refused == 0 && *done == 1 => ("sent", "Done".into()),
        RunStatus::Finished if *refused == 0 => ("sent", format!("Done, for all {}", count(*done))),
        RunStatus::Finished if *done == 0 => ("failed", "Refused".into()),
        RunStatus::Finished => ("unknown", tally),
    };
    let is_running = matches!(status, RunStatus::Running { .. });
    let content = html! {
        div #result.stack.column data-live[is_running] {
            h1.headline.(colour_class) { (title) }
            @match status {
                RunStatus::Running { reported_at } if *reported_at + SILENCE_LIMIT < session.now() => p.callout.failed {
                    "The gateway that runs this has gone silent, and may have stopped. A few more rows may have "
                    "been done than are counted here. The Log has all that was done."
                },
                RunStatus::Running { .. } => {
                    progress max=(total) value=(done + refused) {}
                    p.quiet { (kind.label()) " goes on if you leave this page." }
                    @if kind != ActionKind::Cancel {
                        (session.action_form(html! { button name="stop" value=(id.0) { "Stop" } }))
                    }
                }
                RunStatus::Stopped(why) => p.callout.failed { (sentence(&format!("it ended early, because {why}"))) },
                RunStatus::Finished => {}
            }
            (back_button(&session.back_url))
            (section(kind, "Refused", refusals, *refused))
            @if !is_running && (*refused > 0 || done < total) { (try_again(session, progress)) }
            (section(kind, "Done", results, *done))
        }
    };
    Ok(session.page(NavSection::of_url(&session.back_url), &title, content).await)
}

fn section(kind: ActionKind, heading: &str, rows: &[ItemResult<String>], count: usize) -> Markup {
    html! {
        @if count > 1 {
            h2 { (heading) ": " (format_count(count as u64)) @if count > rows.len() { ". The first " (rows.len()) " are listed." } }
        }
        @if count > 0 { (result_list(kind, rows, "refused")) }
    }
}

/// Gives back the note and the correction, in a form that reviews the refused rows again. If the run
/// ended early, it also has the rows that were not reached.
fn try_again(session: &Session, progress: &Progress) -> Markup {
    let mut form = progress.form.clone().without(&["selection", "all_matching", "shown_at"]);
    // This page shows what changed in each refused row, so that change must not refuse it again.
    let refused =
        progress.refusals.iter().map(|row| Target { revision: None, ..row.target.clone() });
    let left = refused.chain(progress.unreached.iter().cloned());
    let listed: Vec<_> = left.take(MAX_PAGE_SIZE as usize).collect();
    for target in &listed {
        form = form.with("row", json!(target));
    }
    let button = match progress.total - progress.done {
        1 => "Review it again…".into(),
        left if left == listed.len() => format!("Review the {left} that are left…"),
        _ => format!("Review {} of those that are left…", listed.len()),
    };
    form_again(session, ACTION_PATH, &form, &button)
}

pub fn result_list(kind: ActionKind, rows: &[ItemResult<String>], refused_label: &str) -> Markup {
    html! { ul.card.rows.reports { @for row in rows { (result_row(kind, row, refused_label, html! {})) } } }
}

/// A row that is refused gets `refused_label` as a badge.
pub fn result_row(
    kind: ActionKind,
    row: &ItemResult<String>,
    refused_label: &str,
    details: Markup,
) -> Markup {
    let ItemResult { target, state, reason, ok, result, .. } = row;
    html! {
        li {
            p.what {
                @match kind.target_kind() {
                    Some(resource) => (resource_link(resource, &target.id, target.tenant.as_ref())),
                    None => { "Request " (target.id) " " bdi.quiet { (reason.as_deref().unwrap_or_default()) } }
                }
                @if let Some(state) = state { " " (badge(state)) }
            }
            div.stack.close {
                p.note { @if !ok { span.badge.failed { (refused_label) } " " } (sentence(result)) }
                (details)
            }
        }
    }
}
