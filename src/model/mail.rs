//! An e-mail that came by SMTP.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// One SMTP transaction, as the listener received it.
pub struct ReceivedMail {
    /// The address in MAIL FROM, unless that was empty.
    pub sender: Option<String>,
    /// The addresses in RCPT TO. Only these get the mail.
    pub recipients: Vec<String>,
    /// The message. Each of its lines ends in CRLF.
    pub bytes: Vec<u8>,
}

/// The MIME that a notification came with. It is the notification's content.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WholeMail {
    /// A hash of what a reader would see. It stays the same when the sender builds the mail again.
    pub digest: [u8; 16],
    /// Where the sender wants bounces to go.
    pub return_path: Option<String>,
    /// The ledger stores these beside the attachments, so they are empty until those are loaded.
    #[serde(skip)]
    pub bytes: Arc<[u8]>,
}
