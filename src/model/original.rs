//! What a replayed notification was made from.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ids::NotificationId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Original {
    /// A FAILED notification.
    Notification(NotificationId),
    /// A message that could not be accepted, and was redriven from the archive.
    Archived(Correction),
}

/// The archived message that a notification was made from. Equal hashes mean that only the config
/// changed. Once the entry or the notification is erased, `original_sha256` is empty, and `sha256`
/// is empty or `corrected`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Correction {
    pub archive_entry: i64,
    pub original_id: Option<String>,
    pub original_sha256: String,
    pub sha256: String,
}

impl Original {
    pub fn without_hashes(&self) -> Self {
        match self {
            Self::Notification(_) => self.clone(),
            Self::Archived(correction) => Self::Archived(correction.without_hashes()),
        }
    }
}

impl Correction {
    /// The form that is kept after an erasure. It still shows whether the message was corrected,
    /// but nobody can use it to test a guess at the erased content.
    pub fn without_hashes(&self) -> Self {
        let sha256 = if self.sha256 == self.original_sha256 { "" } else { "corrected" };
        Self { original_sha256: String::new(), sha256: sha256.into(), ..self.clone() }
    }
}
