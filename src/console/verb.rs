//! The console's buttons, and what is said before each one takes effect.

use maud::{Markup, html};
use serde_json::json;

use super::{frame::Section, session::Visitor};
use crate::{ledger::About, model::Tenant, ops::resource::Target};

#[derive(Clone, Copy, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum Verb {
    Ask,
    ResolveSent,
    ResolveFailed,
    Withdraw,
    Replay,
    Ack,
    Cancel,
    Commit,
    Rollback,
    Assign,
    Note,
    ReplayEntry,
    AckEntry,
    AssignEntry,
    NoteEntry,
    Approve,
    Reject,
    Pause,
    Resume,
}

impl Verb {
    pub fn label(self) -> &'static str {
        match self {
            Self::Ask => "Ask the vendor",
            Self::ResolveSent => "Resolve as sent",
            Self::ResolveFailed => "Resolve as failed",
            Self::Withdraw => "Withdraw the finding",
            Self::Replay | Self::ReplayEntry => "Replay",
            Self::Ack | Self::AckEntry => "Acknowledge",
            Self::Cancel => "Cancel sending",
            Self::Commit => "Commit",
            Self::Rollback => "Roll back",
            Self::Assign | Self::AssignEntry => "Assign",
            Self::Note | Self::NoteEntry => "Add a note",
            Self::Approve => "Approve",
            Self::Reject => "Reject",
            Self::Pause => "Pause",
            Self::Resume => "Resume",
        }
    }

    pub fn risk(self) -> &'static str {
        match self {
            Self::Ask => {
                "This cannot cause a duplicate. A vendor with a key and no lookup is asked by \
                 repeating the call, which does send a message that never arrived."
            }
            Self::ResolveSent => {
                "If you are wrong, the recipient gets nothing, and no alert may ever say so. Do \
                 this once you have seen the message in the vendor's own records."
            }
            Self::ResolveFailed => {
                "If you are wrong, a later replay is a duplicate. Do this once the vendor's own \
                 records show that it never went out. It is not sent again by itself."
            }
            Self::Withdraw => {
                "The notification goes back to what the evidence says. If that shows that it \
                 never went out, it may now be sent."
            }
            Self::Replay => {
                "This sends a message to a person. The vendor is asked first, if it can be. If it \
                 is UNKNOWN, it may have gone out already, and its recipient may get it twice."
            }
            Self::Ack => {
                "This settles nothing, and no state changes. An UNKNOWN notification leaves its \
                 alert for a while. A failure or a contradiction leaves its alert for good."
            }
            Self::Cancel => {
                "No further call is made, and this cannot be undone. A call that was made already \
                 may still have sent it."
            }
            Self::Commit => {
                "This sends the message in its producer's place. Make sure that what it announces \
                 has happened."
            }
            Self::Rollback => {
                "The message will never be sent, even if its producer commits it later."
            }
            Self::Assign | Self::AssignEntry => "This only says who is looking into it.",
            Self::Note | Self::NoteEntry => "This changes nothing else.",
            Self::ReplayEntry => {
                "This sends the message as it was archived, or as it is corrected below, and \
                 checks no correction's signature. If its producer has sent it again under \
                 another ID, the recipient gets it twice."
            }
            Self::AckEntry => {
                "It leaves its alert, and is not sent. A request to replay it is dropped."
            }
            Self::Approve => {
                "The checks run again, and then the message is sent. Where a duplicate was \
                 risked, you accept that risk too."
            }
            Self::Reject => "Nothing is sent, and the request is gone.",
            Self::Pause => {
                "No gateway sends through this vendor until someone resumes it. Its notifications \
                 wait, or move to a backup on their route, and may expire meanwhile."
            }
            Self::Resume => {
                "Calls start again on every gateway, and the breaker closes. If the vendor is \
                 still down, more calls may fall into doubt."
            }
        }
    }

    /// Whether a mistake can lose a message or send it twice.
    pub fn is_grave(self) -> bool {
        use Verb::*;
        !matches!(self, Ask | Ack | Assign | AssignEntry | Note | NoteEntry | Reject)
    }

    pub fn needs_note(self) -> bool {
        use Verb::*;
        !matches!(
            self,
            Ask | Cancel | Commit | Rollback | Assign | AssignEntry | Approve | Pause | Resume
        )
    }

    /// The section that it belongs to, and what its rows are. A request has no page of its own.
    pub fn home(self) -> (Section, Option<About>) {
        use Verb::*;
        match self {
            ReplayEntry | AckEntry | AssignEntry | NoteEntry => {
                (Section::Archive, Some(About::Archive))
            }
            Approve | Reject => (Section::Approvals, None),
            Pause | Resume => (Section::Overview, Some(About::Vendor)),
            _ => (Section::Triage, Some(About::Notification)),
        }
    }
}

pub fn target(id: impl ToString, tenant: Option<&Tenant>) -> Target<String> {
    Target { id: id.to_string(), tenant: tenant.cloned(), revision: None }
}

/// As JSON, since a browser would change a line break in an ID.
pub fn hidden(target: &Target<String>) -> Markup {
    html! { input type="hidden" name="row" value=(json!(target)); }
}

/// Each button only leads to the page that states the risk. A viewer gets none.
impl Visitor {
    pub fn form(&self, content: Markup) -> Markup {
        html! { form method="post" action="/console/act" { (self.proof_field()) (content) } }
    }

    pub fn offer(&self, target: &Target<String>, verbs: &[Verb]) -> Markup {
        html! {
            @if self.may_act() {
                (self.form(html! { (hidden(target)) div.buttons { (buttons(verbs)) } }))
            }
        }
    }

    /// Around rows that each have a [`Self::tick`].
    pub fn offer_for_ticked(&self, verbs: &[Verb], rows: Markup) -> Markup {
        let bar = html! {
            div.buttons.bulk {
                label.all hidden { input type="checkbox" data-all; span data-ticked { "All" } }
                (buttons(verbs))
            }
        };
        if self.may_act() { self.form(html! { (bar) (rows) }) } else { rows }
    }

    pub fn tick(&self, target: &Target<String>) -> Markup {
        html! {
            @if self.may_act() {
                label.tick {
                    input type="checkbox" name="row" value=(json!(target))
                        aria-label={ "Select " (target.id) };
                }
            }
        }
    }
}

fn buttons(verbs: &[Verb]) -> Markup {
    html! { @for verb in verbs { button name="verb" value=(verb) { (verb.label()) "…" } } }
}
