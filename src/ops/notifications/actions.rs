//! The actions that are one input to the state machine: resolve, ack, assign, note, cancel, commit
//! and rollback. `input_action` runs them.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use super::cancel::Cancel;
use super::input_action::InputAction;
use crate::{
    config::Role,
    model::{Decision, Input, ManualResolution, format_duration},
    ops::{
        context::Ops,
        error::{OpError, Result},
        parameters::DurationParam,
        principal::PRODUCERS_AND_OPERATORS,
    },
};

const DEFAULT_ACK_PERIOD: Duration = Duration::from_secs(86_400);
const MAX_ASSIGNEE_CHARS: usize = 64;

/// Records a manual resolution, or withdraws one.
#[derive(Clone, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Resolve {
    /// What you found
    #[arg(long = "as", value_enum, ignore_case = true)]
    #[serde(rename = "as")]
    pub outcome: ResolveAs,
    /// How you know. This note stays in the history
    #[arg(long, value_name = "TEXT")]
    pub note: String,
    /// With `--as sent`, the vendor's ID for the message. didsend uses it to match the vendor's
    /// later callbacks
    #[arg(long, value_name = "ID")]
    #[serde(default)]
    pub message_id: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schemars(rename = "Outcome")]
pub enum ResolveAs {
    /// The vendor accepted the message
    Sent,
    /// The message did not go out, and will not be tried again
    Failed,
    /// Withdraw an earlier resolution
    Unknown,
}

impl InputAction for Resolve {
    const NAME: &str = "resolve";
    const SUMMARY: &str = "Record by hand that a notification was sent or failed, or withdraw such \
                           a resolution";
    const DROPS_REPLAY_REQUEST: bool = true;

    fn to_input(&self, ops: &Ops) -> Result<Input> {
        let by = ops.actor();
        let note = self.note.clone();
        let message_id = self.message_id.as_deref().map(str::trim);
        let is_id = |id: &str| (1..=255).contains(&id.len()) && !id.contains(char::is_control);
        if message_id.is_some_and(|id| !is_id(id) || !matches!(self.outcome, ResolveAs::Sent)) {
            let why = "`message_id` goes only with `sent`, and is one line of up to 255 bytes";
            return Err(OpError::Invalid(why.into()));
        }
        Ok(match self.outcome {
            ResolveAs::Sent => Input::resolve_as_sent(message_id.map(String::from), by, note),
            ResolveAs::Failed => Input::Resolve { resolution: ManualResolution::Failed, by, note },
            ResolveAs::Unknown => Input::WithdrawResolution { by, note },
        })
    }

    fn note(&self) -> Option<&String> {
        Some(&self.note)
    }

    fn audit_detail(&self) -> Option<String> {
        Some(format!("as {}", self.outcome))
    }
}

/// Acknowledges a notification, so that alerts leave it out.
#[derive(Clone, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Ack {
    /// Why the notification can wait. This note stays in the history
    #[arg(long, value_name = "TEXT")]
    pub note: String,
    /// How long until the notification alerts again, if it is still UNKNOWN [default: 1d]
    #[arg(long = "for", value_name = "DURATION")]
    #[serde(rename = "for")]
    pub period: Option<DurationParam>,
}

impl InputAction for Ack {
    const NAME: &str = "ack";
    const SUMMARY: &str = "Acknowledge a notification, so that it stops alerting";

    fn to_input(&self, ops: &Ops) -> Result<Input> {
        let by = ops.actor();
        let period = self.period.as_ref().map_or(DEFAULT_ACK_PERIOD, |period| period.0);
        Ok(Input::Acknowledge { period, by, note: self.note.clone() })
    }

    fn note(&self) -> Option<&String> {
        Some(&self.note)
    }

    fn audit_detail(&self) -> Option<String> {
        self.period.as_ref().map(|period| format!("for {}", format_duration(period.0)))
    }
}

/// Sets or clears the assignee of a notification or an archive entry.
#[derive(Clone, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Assign {
    /// Who should investigate
    #[arg(long, value_name = "NAME")]
    pub assignee: Option<String>,
    /// Remove the current assignee
    #[arg(long)]
    #[serde(default)]
    pub nobody: bool,
    /// The reason, which is kept in the log
    #[arg(long, value_name = "TEXT")]
    pub note: Option<String>,
}

impl Assign {
    /// Returns the new assignee, or `None` for nobody. Exactly one of the two must be given.
    pub fn validated_assignee(&self, ops: &Ops) -> Result<Option<String>> {
        match (self.assignee.as_deref().map(str::trim), self.nobody) {
            (None, true) => Ok(None),
            (Some(name), false) if (1..=MAX_ASSIGNEE_CHARS).contains(&name.chars().count()) => {
                Ok(Some(ops.assignee_named(name)))
            }
            _ => Err(OpError::Invalid(format!(
                "give either --assignee, with a name of up to {MAX_ASSIGNEE_CHARS} characters, or \
                 --nobody"
            ))),
        }
    }
}

impl InputAction for Assign {
    const NAME: &str = "assign";
    const SUMMARY: &str = "Say who is investigating";

    fn to_input(&self, ops: &Ops) -> Result<Input> {
        let by = ops.actor();
        Ok(Input::Assign { assignee: self.validated_assignee(ops)?, by, note: self.note.clone() })
    }

    fn note(&self) -> Option<&String> {
        self.note.as_ref()
    }

    fn audit_detail(&self) -> Option<String> {
        Some(format!("to {}", self.assignee.as_deref().unwrap_or("nobody")))
    }
}

/// Adds a note to a notification or an archive entry.
#[derive(Clone, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Note {
    /// What the next person should know. A note cannot be erased, so put no recipient in it
    #[arg(long, value_name = "TEXT")]
    pub note: String,
}

impl InputAction for Note {
    const NAME: &str = "note";
    const SUMMARY: &str = "Add a note";

    fn to_input(&self, ops: &Ops) -> Result<Input> {
        let by = ops.actor();
        Ok(Input::Note { by, note: self.note.clone() })
    }

    fn note(&self) -> Option<&String> {
        Some(&self.note)
    }
}

impl InputAction for Cancel {
    const NAME: &str = "cancel";
    const SUMMARY: &str = "Cancel a notification, so that no more calls are made to send it";
    const ROLES: &[Role] = PRODUCERS_AND_OPERATORS;
    const STOPS_SENDING: bool = true;

    fn to_input(&self, ops: &Ops) -> Result<Input> {
        let by = ops.actor();
        Ok(Input::Cancel { by, note: self.note.clone() })
    }

    fn note(&self) -> Option<&String> {
        self.note.as_ref()
    }
}

/// Commits a prepared message, so that it is sent.
#[derive(Clone, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Commit {
    /// The reason, which is kept in the log
    #[arg(long, value_name = "TEXT")]
    pub note: Option<String>,
}

impl InputAction for Commit {
    const NAME: &str = "commit";
    const SUMMARY: &str = "Commit a prepared message, so that it is sent";
    const ROLES: &[Role] = PRODUCERS_AND_OPERATORS;

    fn to_input(&self, ops: &Ops) -> Result<Input> {
        let by = ops.actor();
        Ok(Input::Decide { decision: Decision::Commit, by })
    }

    fn note(&self) -> Option<&String> {
        self.note.as_ref()
    }
}

/// Rolls back a prepared message, so that it is never sent.
#[derive(Clone, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Rollback {
    /// The reason, which is kept in the log
    #[arg(long, value_name = "TEXT")]
    pub note: Option<String>,
}

impl InputAction for Rollback {
    const NAME: &str = "rollback";
    const SUMMARY: &str = "Roll back a prepared message, so that it is never sent";
    const ROLES: &[Role] = PRODUCERS_AND_OPERATORS;

    fn to_input(&self, ops: &Ops) -> Result<Input> {
        let by = ops.actor();
        Ok(Input::Decide { decision: Decision::Rollback, by })
    }

    fn note(&self) -> Option<&String> {
        self.note.as_ref()
    }
}
