//! What puts a recipient on the suppression list, and how a call leaves them out.

use std::borrow::Cow;

use super::{
    delivery::{RecipientDelivery, RecipientHash},
    message::Message,
    recipient::RecipientKind,
    suppression_reason::SuppressionReason,
};

/// A reason to suppress one of a notification's recipients, which a vendor has just reported.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SuppressionCause {
    /// The recipient's position in [`Message::recipients`].
    pub recipient: usize,
    /// Whom the vendor named, if anyone. A record with one recipient cannot check that itself.
    pub named: Option<RecipientHash>,
    pub reason: SuppressionReason,
}

impl Message {
    /// The message as the vendor gets it. `recipients` is from the notification's delivery state.
    pub fn without_suppressed(&self, recipients: &[RecipientDelivery]) -> Cow<'_, Self> {
        if recipients.iter().all(|recipient| recipient.suppressed.is_none()) {
            return Cow::Borrowed(self);
        }
        let kept = |wanted: RecipientKind| -> Vec<String> {
            let all = self.recipients().zip(recipients);
            let kept =
                all.filter(|((kind, _), known)| *kind == wanted && known.suppressed.is_none());
            kept.map(|((_, address), _)| address.into()).collect()
        };
        Cow::Owned(Self {
            to: kept(RecipientKind::To).into(),
            cc: kept(RecipientKind::Cc),
            bcc: kept(RecipientKind::Bcc),
            ..self.clone()
        })
    }
}
