//! The actions that the console offers, with the label of each and the risk that it states.

use super::navigation::NavSection;
use crate::ledger::ResourceKind;

/// A form sends this in its `verb` field. The variants that end in `Entry` act on archive entries.
#[derive(Clone, Copy, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum ActionKind {
    #[strum(serialize = "ask")]
    AskVendor,
    ResolveSent,
    ResolveFailed,
    /// Withdraws a manual resolution.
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

impl ActionKind {
    pub fn label(self) -> &'static str {
        match self {
            Self::AskVendor => "Ask the vendor",
            Self::ResolveSent => "Resolve as sent",
            Self::ResolveFailed => "Resolve as failed",
            Self::Withdraw => "Withdraw the resolution",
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

    /// The warning on the confirmation page.
    pub fn risk(self) -> &'static str {
        match self {
            Self::AskVendor => {
                "This cannot cause a duplicate. If the vendor has no lookup, the call is repeated \
                 with the same idempotency key, which sends the message if it never arrived."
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
                "This resolves nothing, and no state changes. An UNKNOWN notification stops \
                 alerting for a while. A failure or a contradiction stops alerting permanently."
            }
            Self::Cancel => {
                "No further call is made, and this cannot be undone. A call that was made already \
                 may still have sent it."
            }
            Self::Commit => {
                "This sends the message without waiting for its producer. Make sure that what it announces \
                 has happened."
            }
            Self::Rollback => {
                "The message will never be sent, even if its producer commits it later."
            }
            Self::Assign | Self::AssignEntry => "This only says who is looking into it.",
            Self::Note | Self::NoteEntry => "This changes nothing else.",
            Self::ReplayEntry => {
                "This sends the message as it was archived, or as it is corrected below. A \
                 correction's signature is not checked. If its producer has sent it again under \
                 another ID, the recipient gets it twice."
            }
            Self::AckEntry => {
                "It stops alerting, and is not sent. A request to replay it is dropped."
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
                "Calls start again on every gateway, and the circuit breaker closes. If the vendor \
                 is still down, more notifications may become UNKNOWN."
            }
        }
    }

    /// Whether a mistake can lose a message or send it twice.
    pub fn is_dangerous(self) -> bool {
        use ActionKind::*;
        !matches!(self, AskVendor | Ack | Assign | AssignEntry | Note | NoteEntry | Reject)
    }

    pub fn needs_note(self) -> bool {
        use ActionKind::*;
        !matches!(
            self,
            AskVendor
                | Cancel
                | Commit
                | Rollback
                | Assign
                | AssignEntry
                | Approve
                | Pause
                | Resume
        )
    }

    /// The section to go back to after the action, if its form names no page.
    pub fn section(self) -> NavSection {
        use ActionKind::*;
        match self {
            ReplayEntry | AckEntry | AssignEntry | NoteEntry => NavSection::Archive,
            Approve | Reject => NavSection::Approvals,
            Pause | Resume => NavSection::Overview,
            _ => NavSection::Triage,
        }
    }

    /// What the action's targets are. It is `None` for approval requests, which have no page of
    /// their own to link to.
    pub fn target_kind(self) -> Option<ResourceKind> {
        use ActionKind::*;
        match self {
            ReplayEntry | AckEntry | AssignEntry | NoteEntry => Some(ResourceKind::Archive),
            Approve | Reject => None,
            Pause | Resume => Some(ResourceKind::Vendor),
            _ => Some(ResourceKind::Notification),
        }
    }
}
