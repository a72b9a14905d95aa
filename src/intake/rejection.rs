//! Why intake did not accept a submission.

use std::fmt;

use crate::{ledger::ArchiveReason, model::NotificationId};

/// The text of a rejection may quote the submission, so it is never logged.
#[derive(Clone, Debug)]
pub struct Rejection {
    pub reason: ArchiveReason,
    /// The submission's ID, if it could be read.
    pub id: Option<NotificationId>,
    /// The field that is wrong, if the rejection is about one field.
    pub field: Option<String>,
    why: String,
}

impl Rejection {
    pub fn new(reason: ArchiveReason, why: impl Into<String>) -> Self {
        Self { reason, id: None, field: None, why: why.into() }
    }

    pub fn malformed(why: impl Into<String>) -> Self {
        Self::new(ArchiveReason::Unparsable, why)
    }

    pub fn too_large() -> Self {
        Self::new(
            ArchiveReason::TooLarge,
            "a notification may be 14 MiB at most, which is enough for 10 MiB of attachments",
        )
    }

    /// `why` continues a sentence that starts with the field's name.
    pub fn invalid(field: impl Into<String>, why: impl Into<String>) -> Self {
        Self { field: Some(field.into()), ..Self::new(ArchiveReason::InvalidField, why) }
    }

    pub fn with_reason(self, reason: ArchiveReason) -> Self {
        Self { reason, ..self }
    }

    pub fn conflict() -> Self {
        let why = "is taken by a notification with other content; use a new ID for a new message";
        Self::invalid("id", why).with_reason(ArchiveReason::Conflict)
    }

    /// Names the header in place of the field, for a sender who knows only the mail.
    pub fn with_header_name(mut self) -> Self {
        let header = match self.field.as_deref() {
            Some("id") => "X-Didsend-Id` or `Message-ID",
            Some("route") => "X-Didsend-Route",
            Some("priority") => "X-Didsend-Priority",
            Some("list") => "X-Didsend-List",
            Some("labels") => "X-Didsend-Labels",
            Some("subject") => "Subject",
            Some("to" | "cc" | "bcc") => "RCPT TO",
            other => match other.and_then(|field| field.strip_prefix("headers.")) {
                Some(name) => name,
                None => return self,
            },
        };
        self.field = Some(header.into());
        self
    }

    pub fn with_id(self, id: &NotificationId) -> Self {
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
