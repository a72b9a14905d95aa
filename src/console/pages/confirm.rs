//! The confirmation page, which states an action's risk, and the page that shows its result.

use maud::{Markup, html};

use crate::{
    console::{
        action_forms::target_field,
        action_kind::ActionKind,
        correction::{Correction, editor},
        diff,
        parts::{badge, resource_link},
        session::Session,
        text::sentence,
    },
    model::State,
    ops::resource::ItemResult,
};

pub async fn confirmation_page(
    session: &Session,
    kind: ActionKind,
    rows: &[ItemResult<String>],
    correction: Option<&Correction>,
) -> Markup {
    let allowed: Vec<_> = rows.iter().filter(|row| row.ok).collect();
    let section = kind.section();
    let back = html! { a.button href=(section.path()) data-back { "Go back" } };
    let form = html! {
        input type="hidden" name="verb" value=(kind);
        input type="hidden" name="confirmed" value="yes";
        @for row in &allowed { (target_field(&row.target)) }
        @if let Some(correction) = correction {
            input type="hidden" name="payload" value=(correction.corrected);
        }
        div.card.stack {
            (questions(session, kind, &allowed))
            div.buttons {
                button.main.grave[kind.is_dangerous()] {
                    (kind.label())
                    @if rows.len() > 1 { ": " (allowed.len()) " of " (rows.len()) }
                }
                (back)
            }
        }
    };
    let content = html! {
        div.stack.column {
            h1 { (kind.label()) "?" }
            @if allowed.is_empty() {
                p.callout.failed { "This cannot be done, for the reason below." }
            } @else {
                p #risk.callout.(if kind.is_dangerous() { "unknown" } else { "pending" }) {
                    (kind.risk())
                }
            }
            (result_list(kind, rows, "left out"))
            @if let Some(correction) = correction {
                section.card { (diff::render(&correction.archived, &correction.corrected)) }
            }
            @match (correction, rows) {
                _ if !allowed.is_empty() => (session.action_form(form)),
                (Some(correction), [row]) => section.card {
                    (editor(session, &row.target, &correction.corrected))
                },
                _ => div.buttons { (back) },
            }
        }
    };
    session.page(section, kind.label(), content).await
}

/// The fields that the operator fills in before confirming.
fn questions(session: &Session, kind: ActionKind, rows: &[&ItemResult<String>]) -> Markup {
    let in_doubt =
        rows.iter().filter(|row| row.state.as_deref() == Some(State::Unknown.into())).count();
    html! {
        @if let ActionKind::Assign | ActionKind::AssignEntry = kind {
            label {
                "To whom " span.quiet { "(leave it empty for nobody)" }
                input name="assignee" value=(session.ops.principal.actor.0) maxlength="64"
                    list="operators";
            }
            datalist #operators {
                @for name in session.ops.config.operators.keys() { option { (name) } }
            }
        }
        @if kind == ActionKind::Ack && in_doubt > 0 {
            label {
                "It alerts again, if it is still UNKNOWN, after"
                select name="for" {
                    @for period in ["1h", "8h", "1d", "7d"] {
                        option selected[period == "1d"] { (period) }
                    }
                }
            }
        }
        label {
            "What you found, or why "
            span.quiet {
                "(" @if !kind.needs_note() { "optional; " }
                "kept for good, so leave out personal data)"
            }
            textarea name="note" rows="2" maxlength="2000" required[kind.needs_note()] {}
        }
        @if kind == ActionKind::Replay {
            @if in_doubt > 0 {
                label.check {
                    input type="checkbox" name="accept_duplicate_risk" required;
                    strong {
                        "I accept that "
                        @if in_doubt == 1 { "a recipient" } @else { (in_doubt) " recipients" }
                        " may get the message twice."
                    }
                }
            }
            label.check {
                input type="checkbox" name="despite_lookup";
                span {
                    "Go on even if the vendor's lookup fails, or lists a message like it "
                    code { "--despite-lookup" }
                }
            }
        }
    }
}

pub async fn result_page(
    session: &Session,
    kind: ActionKind,
    rows: &[ItemResult<String>],
) -> Markup {
    let done = rows.iter().filter(|row| row.ok).count();
    let section = kind.section();
    let (colour_class, title) = match rows.len() - done {
        // The colour is neutral, because a vendor that could not be asked also counts as done.
        0 if kind == ActionKind::AskVendor => ("pending", "What came of asking".into()),
        0 => ("sent", "Done".into()),
        _ if done == 0 => ("failed", "Refused".into()),
        refused => ("unknown", format!("{done} done, {refused} refused")),
    };
    let content = html! {
        div.stack.column {
            h1.headline.(colour_class) { (title) }
            (result_list(kind, rows, "refused"))
            div.buttons { a.button.main href=(section.path()) autofocus { "Back to " (section) } }
        }
    };
    session.page(section, &title, content).await
}

/// Lists the result for each target. A target that is refused gets `refused_label` as a badge.
pub fn result_list(kind: ActionKind, rows: &[ItemResult<String>], refused_label: &str) -> Markup {
    html! {
        ul.card.rows.reports {
            @for ItemResult { target, state, reason, ok, result } in rows {
                li {
                    p.what {
                        @match kind.target_kind() {
                            Some(resource) => {
                                (resource_link(resource, &target.id, target.tenant.as_ref()))
                            }
                            None => {
                                "Request " (target.id) " "
                                bdi.quiet { (reason.as_deref().unwrap_or_default()) }
                            }
                        }
                        @if let Some(state) = state { " " (badge(state)) }
                    }
                    p {
                        @if !ok { span.badge.failed { (refused_label) } " " }
                        (sentence(result))
                    }
                }
            }
        }
    }
}
