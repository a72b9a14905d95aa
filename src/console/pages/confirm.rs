//! The page before an action, which states its risk, and the page after it.

use maud::{Markup, html};

use super::archive::{self, Correction};
use crate::{
    console::{
        diff,
        parts::{badge, name, sentence},
        session::Visitor,
        verb::{Verb, hidden},
    },
    model::State,
    ops::resource::Report,
};

type Row = Report<String>;

pub async fn ask(
    visitor: &Visitor,
    verb: Verb,
    rows: &[Row],
    correction: Option<&Correction>,
) -> Markup {
    let allowed: Vec<_> = rows.iter().filter(|it| it.ok).collect();
    let (section, _) = verb.home();
    let back = html! { a.button href=(section.path()) data-back { "Go back" } };
    let form = html! {
        input type="hidden" name="verb" value=(verb);
        input type="hidden" name="confirmed" value="yes";
        @for row in &allowed { (hidden(&row.target)) }
        @if let Some(it) = correction { input type="hidden" name="payload" value=(it.corrected); }
        div.card.stack {
            (questions(visitor, verb, &allowed))
            div.buttons {
                button.main.grave[verb.is_grave()] {
                    (verb.label())
                    @if rows.len() > 1 { ": " (allowed.len()) " of " (rows.len()) }
                }
                (back)
            }
        }
    };
    let content = html! {
        div.stack.column {
            h1 { (verb.label()) "?" }
            @if allowed.is_empty() {
                p.callout.failed { "This cannot be done, for the reason below." }
            } @else {
                p #risk.callout.(if verb.is_grave() { "unknown" } else { "pending" }) {
                    (verb.risk())
                }
            }
            (table(verb, rows, "left out"))
            @if let Some(it) = correction {
                section.card { (diff::show(&it.archived, &it.corrected)) }
            }
            @match (correction, rows) {
                _ if !allowed.is_empty() => (visitor.form(form)),
                (Some(it), [row]) => section.card {
                    (archive::editor(visitor, &row.target, &it.corrected))
                },
                _ => div.buttons { (back) },
            }
        }
    };
    visitor.page(section, verb.label(), content).await
}

fn questions(visitor: &Visitor, verb: Verb, rows: &[&Row]) -> Markup {
    let in_doubt =
        rows.iter().filter(|it| it.state.as_deref() == Some(State::Unknown.into())).count();
    html! {
        @if let Verb::Assign | Verb::AssignEntry = verb {
            label {
                "To whom " span.quiet { "(leave it empty for nobody)" }
                input name="assignee" value=(visitor.ops.who.actor.0) maxlength="64"
                    list="operators";
            }
            datalist #operators {
                @for it in visitor.ops.config.operators.keys() { option { (it) } }
            }
        }
        @if verb == Verb::Ack && in_doubt > 0 {
            label {
                "It alerts again, if it is still UNKNOWN, after"
                select name="for" {
                    @for it in ["1h", "8h", "1d", "7d"] { option selected[it == "1d"] { (it) } }
                }
            }
        }
        label {
            "What you found, or why "
            span.quiet {
                "(" @if !verb.needs_note() { "optional; " }
                "kept for good, so leave out personal data)"
            }
            textarea name="note" rows="2" maxlength="2000" required[verb.needs_note()] {}
        }
        @if verb == Verb::Replay {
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

pub async fn tell(visitor: &Visitor, verb: Verb, rows: &[Row]) -> Markup {
    let (done, (section, _)) = (rows.iter().filter(|it| it.ok).count(), verb.home());
    let (tone, title) = match rows.len() - done {
        // A vendor that cannot be asked is no refusal, and no success.
        0 if verb == Verb::Ask => ("pending", "What came of asking".into()),
        0 => ("sent", "Done".into()),
        _ if done == 0 => ("failed", "Refused".into()),
        refused => ("unknown", format!("{done} done, {refused} refused")),
    };
    let content = html! {
        div.stack.column {
            h1.headline.(tone) { (title) }
            (table(verb, rows, "refused"))
            div.buttons { a.button.main href=(section.path()) autofocus { "Back to " (section) } }
        }
    };
    visitor.page(section, &title, content).await
}

pub fn table(verb: Verb, rows: &[Row], refused: &str) -> Markup {
    html! {
        ul.card.rows.reports {
            @for Report { target, state, reason, ok, result } in rows {
                li {
                    p.what {
                        @match verb.home().1 {
                            Some(about) => (name(about, &target.id, target.tenant.as_ref())),
                            None => {
                                "Request " (target.id) " "
                                bdi.quiet { (reason.as_deref().unwrap_or_default()) }
                            }
                        }
                        @if let Some(state) = state { " " (badge(state)) }
                    }
                    p { @if !ok { span.badge.failed { (refused) } " " } (sentence(result)) }
                }
            }
        }
    }
}
