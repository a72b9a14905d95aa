//! The `Adapter` trait: what we know of a vendor without any I/O, whatever its protocol.

use super::callback::CallbackRequest;
use crate::model::{Callback, ConsentChange, Message, RenderRequest, VendorName, VendorRecord};

/// The name of the tag or metadata field that carries our key, at vendors that have such fields.
pub const KEY_TAG: &str = "didsend";

pub trait Adapter: RenderRequest {
    /// Refuses a message unless the vendor would get every field of it.
    fn check(&self, message: &Message) -> Result<(), UnsupportedField>;

    /// Whether the vendor takes an e-mail as MIME. If not, mail that came by SMTP is taken apart
    /// before the adapter sees it.
    fn takes_whole_mail(&self) -> bool {
        false
    }

    /// Whether the adapter knows which of the vendor's fields name a recipient, and refuses options
    /// that set them. If it does not, `allow_recipients` searches every option for an address.
    fn knows_recipient_fields(&self) -> bool {
        true
    }

    /// What a status word in the vendor's statement means, if the config defines that word.
    fn read_status(&self, _word: &str) -> Option<VendorRecord> {
        None
    }

    /// Reads an authenticated callback, and leaves out events that are not about an accepted
    /// message. `None` if the request is not one of this vendor's callbacks at all.
    fn read_callback(&self, _request: &CallbackRequest) -> Option<Vec<Callback>> {
        None
    }

    /// Reads an authenticated callback that brings a text from a recipient. The list is empty unless
    /// the text is STOP or START. `None` if the callback is of another kind.
    fn read_inbound_text(&self, _request: &CallbackRequest) -> Option<Vec<ConsentChange>> {
        None
    }
}

/// A field of a message that the vendor cannot take as it is.
#[derive(Debug)]
pub struct UnsupportedField {
    pub field: String,
    /// Continues a sentence that starts with the field's name.
    pub reason: String,
}

impl UnsupportedField {
    pub fn new(field: impl Into<String>, reason: impl Into<String>) -> Self {
        Self { field: field.into(), reason: reason.into() }
    }

    /// For a message that has no sender, when the config has no default either.
    pub fn no_sender(vendor: &VendorName) -> Self {
        Self::new("from", format!("is required; give one, or set `from` in [vendors.{vendor}]"))
    }

    pub fn several_recipients(vendor: &VendorName) -> Self {
        let reason =
            format!("is a list, and `{vendor}` takes one recipient; send each a notification");
        Self::new("to", reason)
    }

    /// Fails with this field and reason, unless the field is supported.
    pub fn unless(
        is_supported: bool,
        field: impl Into<String>,
        reason: impl Into<String>,
    ) -> Result<(), Self> {
        if is_supported { Ok(()) } else { Err(Self::new(field, reason)) }
    }
}
