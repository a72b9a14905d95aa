//! A message as a source received it, and what intake made of it.

use crate::{
    ledger::{ArchiveReason, Backpressure},
    model::{NotificationId, Seq, SourceReceipt},
};

/// A message that is not parsed yet, with what its source knows about it.
pub struct SourceMessage {
    /// The notification's JSON. If the message is rejected, the archive keeps these bytes.
    pub body: Vec<u8>,
    pub receipt: SourceReceipt,
    /// Set if the source already knows that the body is not a usable notification.
    pub rejection: Option<SourceRejection>,
    /// Set if the message may count as a duplicate of a stored notification, but not as a new one.
    /// A bad signature goes here, so that rotating a secret does not archive redeliveries.
    pub rejection_unless_duplicate: Option<SourceRejection>,
    /// The tenant that is named outside the body, as in a header. The message is rejected if this
    /// is not the source's tenant.
    pub claimed_tenant: Option<String>,
    pub declared_id: Option<DeclaredId>,
    /// The values of [`crate::formats::signature::HEADERS`]. The archive keeps them, so that a
    /// redrive can verify the signature again.
    pub signature: [Option<String>; 3],
    /// The `traceparent` header, if the sender gave one.
    pub trace_parent: Option<String>,
}

impl SourceMessage {
    pub fn new(body: Vec<u8>, receipt: SourceReceipt) -> Self {
        Self {
            body,
            receipt,
            rejection: None,
            rejection_unless_duplicate: None,
            claimed_tenant: None,
            declared_id: None,
            signature: Default::default(),
            trace_parent: None,
        }
    }
}

/// A notification ID that is given outside the body. The body must have the same ID.
pub struct DeclaredId {
    pub id: String,
    /// The error if the two IDs differ. It continues a sentence that starts with "`id`".
    pub mismatch_error: &'static str,
}

/// Why a message cannot be accepted. The text may quote the message, so it is never logged.
pub struct SourceRejection {
    pub reason: ArchiveReason,
    pub text: String,
    /// The ID of the notification, if it is known.
    pub id: Option<NotificationId>,
    /// The field that is wrong, if the rejection is about one field.
    pub field: Option<String>,
}

impl SourceRejection {
    pub fn new(reason: ArchiveReason, text: impl Into<String>) -> Self {
        Self { reason, text: text.into(), id: None, field: None }
    }
}

/// What intake did with one message.
pub enum SourceOutcome {
    /// The ledger holds the notification, which is either new or a duplicate.
    Stored(Seq),
    Rejected(SourceRejection),
    /// Nothing was stored, because the tenant is at a limit.
    Deferred(Backpressure),
}
