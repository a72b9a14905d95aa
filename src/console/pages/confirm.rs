//! The confirmation page, which states an action's risk and shows the rows that it applies to.

use maud::{Markup, html};

use super::{
    approvals,
    result::result_row,
    selection::{Selection, Summary},
};
use crate::{
    console::{
        action::{ParsedAction, read_targets},
        action_forms::target_field,
        action_kind::ActionKind,
        correction::editor,
        diff,
        error::Result,
        fields::Fields,
        navigation::{NavSection, back_button},
        parts::{note_text, recipient_and_vendor},
        saved_page::SavedId,
        session::Session,
        text::format_count,
    },
    ledger::ResourceKind,
    ops::{
        notifications::Notifications,
        resource::{ItemResult, Listable, Resource},
    },
};

/// How many rows of a selection are previewed.
const SAMPLE_SIZE: usize = 10;

/// The rows are previewed anew each time that the page is loaded.
pub async fn page(session: &Session, id: SavedId, form: &Fields) -> Result<Markup> {
    let ops = &session.ops;
    let mut shown_at = session.now();
    let selection: Option<Selection> = match form.get("selection")? {
        Some(id) => Some(SavedId(id).load(ops).await?),
        None => None,
    };
    let shown = match &selection {
        Some(selection) => selection.targets.iter().take(SAMPLE_SIZE).cloned().collect(),
        None => read_targets(form)?,
    };
    let action = ParsedAction::read(ops, form, &shown).await?;
    let ParsedAction { kind, correction, .. } = &action;
    let mut rows = action.preview(ops, &shown).await?;
    rows.sort_by_key(|row| row.ok);
    let (list, mut summary) = describe_rows(session, *kind, &rows).await?;
    let allowed: Vec<_> = rows.iter().filter(|row| row.ok).collect();

    let mut count = if rows.len() > 1 {
        format!(": {} of {}", allowed.len(), rows.len())
    } else {
        String::new()
    };
    let mut targets = html! { @for row in &allowed { (target_field(&row.target)) } };
    let is_every_match = selection.is_some();
    if let Some(selection) = selection {
        count = format!(": up to {}", format_count(selection.targets.len() as u64));
        summary = selection.summary;
        shown_at = selection.listed_at;
        targets = html! {
            @for name in ["selection", "all_matching"] { input type="hidden" name=(name) value=[form.text(name)]; }
        };
    }
    let can_be_done = is_every_match || !allowed.is_empty();

    // The browser's Back keeps the rows ticked. On a second try it would not lead to the list.
    let back = html! { a.button href=(session.back_url) data-back[form.text("again").is_none()] { "Go back" } };
    let confirmation = html! {
        input type="hidden" name="verb" value=(kind);
        input type="hidden" name="confirmed" value=(id.0);
        input type="hidden" name="shown_at" value=(shown_at);
        (targets)
        @if let Some(correction) = correction { input type="hidden" name="payload" value=(correction.corrected); }
        div.card.stack {
            (questions(session, *kind, summary.in_doubt, form))
            div.buttons { button.main.danger[kind.is_dangerous()] { (kind.label()) (count) } (back) }
        }
    };
    let content = html! {
        div.stack.column {
            h1 { (kind.label()) "?" }
            @if can_be_done {
                p #risk.callout.(if kind.is_dangerous() { "unknown" } else { "pending" }) { (kind.risk()) }
            } @else {
                p.callout.failed { "This cannot be done, for the reason below." }
            }
            @if (is_every_match || rows.len() > 1) && !summary.groups.is_empty() {
                (summary.render())
            }
            @if is_every_match {
                p.quiet {
                    "The first " (rows.len()) " are below. Each row is checked when its turn comes, and is refused if the "
                    "action does not apply to it. A row that starts to match after now is not included."
                    @if kind.target_kind().is_none() { " Replays from the archive are left out; tick those one by one." }
                }
            }
            (list)
            @if let Some(correction) = correction {
                section.card { (diff::render(&correction.archived, &correction.corrected)) }
            }
            @if can_be_done {
                (session.action_form(confirmation))
            } @else {
                @if let (Some(correction), [row]) = (correction, &rows[..]) {
                    section.card { (editor(session, &row.target, &correction.corrected, form.text("note"))) }
                } @else if let Some(note) = form.typed("note") {
                    p.card { "Your note: " (note_text(&note)) }
                }
                div.buttons { (back) }
            }
        }
    };
    Ok(session.page(NavSection::of_url(&session.back_url), kind.label(), content).await)
}

/// Lists the rows, each with all that the operator is about to confirm. The summary counts those
/// that the action is allowed on.
async fn describe_rows(
    session: &Session,
    kind: ActionKind,
    rows: &[ItemResult<String>],
) -> Result<(Markup, Summary)> {
    let mut summary = Summary::default();
    let mut items = Vec::new();
    for row in rows {
        let mut details = html! {};
        if kind.target_kind().is_none() {
            details = approvals::details_of(session, &row.target.id).await?;
        } else if kind.target_kind() == Some(ResourceKind::Notification)
            && let Ok(id) = row.target.id.parse()
        {
            let ops = session.ops.clone().scoped_to(row.target.tenant.clone()).await?;
            if let Ok(stored) = Notifications::find(&ops, &id).await {
                let view = Notifications::default().to_item(&ops, stored);
                if row.ok {
                    summary.add_notification(&view);
                }
                details = html! { p.quiet.small { (recipient_and_vendor(&view)) } };
            }
        }
        items.push(result_row(kind, row, "left out", details));
    }
    Ok((html! { ul.card.rows.reports { @for item in items { (item) } } }, summary))
}

/// The fields that the operator fills in before confirming. `typed` has their earlier answers, if
/// this is another try. A risk must be accepted anew each time.
fn questions(session: &Session, kind: ActionKind, in_doubt: u64, typed: &Fields) -> Markup {
    let is_again = typed.text("again").is_some();
    let assignee =
        if is_again { typed.text("assignee") } else { Some(&*session.ops.principal.actor.0) };
    html! {
        @if let ActionKind::Assign | ActionKind::AssignEntry = kind {
            label {
                "To whom"
                select name="assignee" {
                    option value="" { "Nobody" }
                    @for name in session.ops.config.operators.keys() {
                        option selected[assignee == Some(name.as_str())] { (name) }
                    }
                }
            }
        }
        @if kind == ActionKind::Ack && in_doubt > 0 {
            label {
                "It alerts again, if it is still UNKNOWN, after"
                select name="for" {
                    @for period in ["1h", "8h", "1d", "7d"] {
                        option selected[period == typed.text("for").unwrap_or("1d")] { (period) }
                    }
                }
            }
        }
        label {
            "What you found, or why "
            span.quiet {
                "(" @if !kind.needs_note() { "optional; " }
                "it is never erased, so leave out personal data)"
            }
            textarea name="note" rows="2" maxlength="2000" required[kind.needs_note()] {
                (typed.typed("note").unwrap_or_default())
            }
        }
        @if kind == ActionKind::Replay {
            @if in_doubt > 0 {
                label.check {
                    input type="checkbox" name="accept_duplicate_risk" required;
                    strong {
                        "I accept that "
                        @if in_doubt == 1 { "a recipient" } @else { (format_count(in_doubt)) " recipients" }
                        " may get the message twice."
                    }
                }
            }
            label.check {
                input type="checkbox" name="despite_lookup";
                span { "Go on even if the vendor's lookup fails, or lists a message like it." }
            }
        }
    }
}

/// Stands in for a confirmation that has been used, when the operator goes back to it.
pub async fn already_confirmed(session: &Session, result: SavedId) -> Markup {
    let title = "You have already confirmed this";
    let content = html! {
        div.stack.column {
            h1 { (title) }
            div.buttons { a.button href=(result.url()) { "See the result" } }
            (back_button(&session.back_url))
        }
    };
    session.page(NavSection::of_url(&session.back_url), title, content).await
}
