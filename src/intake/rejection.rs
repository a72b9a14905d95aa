use std::fmt;

use crate::model::NotificationId;

/// Why a submission was not taken. It may quote the submission, so it is never logged.
#[derive(Debug)]
pub struct Rejection {
    pub fault: Fault,
    /// Where it could be read.
    pub id: Option<NotificationId>,
    pub field: Option<String>,
    why: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Malformed,
    TooLarge,
    Invalid,
    Conflict,
}

impl Rejection {
    pub fn malformed(why: impl Into<String>) -> Self {
        Self { fault: Fault::Malformed, id: None, field: None, why: why.into() }
    }

    pub fn too_large() -> Self {
        Self { fault: Fault::TooLarge, ..Self::malformed("a notification may be 5 MiB at most") }
    }

    /// `why` continues a sentence that starts with the field's name.
    pub fn invalid(field: impl Into<String>, why: impl Into<String>) -> Self {
        Self { fault: Fault::Invalid, id: None, field: Some(field.into()), why: why.into() }
    }

    pub fn conflict() -> Self {
        let why = "is taken by a notification with other content; use a new ID for a new message";
        Self { fault: Fault::Conflict, ..Self::invalid("id", why) }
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
