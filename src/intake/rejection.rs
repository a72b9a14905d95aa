use std::fmt;

use crate::{ledger::Fault, model::NotificationId};

/// Why a submission was not taken. It may quote the submission, so it is never logged.
#[derive(Clone, Debug)]
pub struct Rejection {
    pub fault: Fault,
    /// Where it could be read.
    pub id: Option<NotificationId>,
    pub field: Option<String>,
    why: String,
}

impl Rejection {
    pub fn of(fault: Fault, why: impl Into<String>) -> Self {
        Self { fault, id: None, field: None, why: why.into() }
    }

    pub fn malformed(why: impl Into<String>) -> Self {
        Self::of(Fault::Unparsable, why)
    }

    pub fn too_large() -> Self {
        Self::of(Fault::TooLarge, "a notification may be 5 MiB at most")
    }

    /// `why` continues a sentence that starts with the field's name.
    pub fn invalid(field: impl Into<String>, why: impl Into<String>) -> Self {
        Self { field: Some(field.into()), ..Self::of(Fault::InvalidField, why) }
    }

    pub fn because(self, fault: Fault) -> Self {
        Self { fault, ..self }
    }

    pub fn conflict() -> Self {
        let why = "is taken by a notification with other content; use a new ID for a new message";
        Self::invalid("id", why).because(Fault::Conflict)
    }

    pub fn about(self, id: &NotificationId) -> Self {
        Self { id: Some(id.clone()), ..self }
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.field {
            Some(field) => write!(f, "`{field}` {}", self.why),
            None => f.write_str(&self.why),
        }
    }
}
