//! An operator's correction to an archived message, and the form in which it is written.

use maud::{Markup, html};

use super::{
    action_forms::target_field, action_kind::ActionKind, error::Result, fields::invalid_field,
    session::Session,
};
use crate::ops::{
    OpError, Ops,
    archive::Archive,
    resource::{Show, Target},
};

#[derive(Clone)]
pub struct Correction {
    pub archived: String,
    pub corrected: String,
}

impl Correction {
    /// Pairs the submitted text with the archived message. Returns `None` if no text was submitted,
    /// or if the operator did not change it.
    pub async fn load(ops: &Ops, number: &str, text: Option<&str>) -> Result<Option<Self>> {
        let Some(corrected) = text.map(|text| as_shown(text.as_bytes())) else { return Ok(None) };
        let id = number.parse().map_err(|why| invalid_field("row", why))?;
        let archived = match ops.run(Show::<Archive> { id }).await {
            // Retention has removed the entry. The replay's own checks will report that.
            Err(OpError::NotFound(_)) => String::new(),
            entry => as_shown(&entry?.raw().unwrap_or_default()),
        };
        if archived.trim() == corrected.trim() {
            return Ok(None);
        }
        Ok(Some(Self { archived, corrected }))
    }
}

/// A browser changes line breaks, and bytes that are not text. This makes the same changes, so that
/// they are not mistaken for a correction.
pub fn as_shown(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes)
        .replace("\r\n", "\n")
        .replace('\r', "\n")
        .replace('\0', "\u{fffd}")
}

/// `note` is one that was typed for an earlier try.
pub fn editor(
    session: &Session,
    target: &Target<String>,
    text: &str,
    note: Option<&str>,
) -> Markup {
    session.action_form(html! {
        (target_field(target))
        @if let Some(note) = note { input type="hidden" name="note" value=(note); }
        div.stack {
            label {
                "Correct the message here. If you have corrected the config instead, leave the message as it is."
                textarea.code name="payload" rows="10" spellcheck="false" required { (text) }
            }
            div.buttons {
                button.main name="verb" value=(ActionKind::ReplayEntry) { "Review the replay…" }
            }
        }
    })
}
