//! Splits a message into its JSON and the bytes of its attachments, and joins them again.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::json::json;
use crate::{
    ledger::error::{LedgerError, Result},
    model::{Attachment, Message},
};

#[derive(Default)]
pub struct EncodedMessage {
    /// The `content` of each attachment is empty here.
    pub json: String,
    pub attachments: Vec<EncodedAttachment>,
}

pub struct EncodedAttachment {
    /// False if the text was not canonical Base64. It is then kept as it came, because the vendor
    /// and the payload hash must get the same text back.
    pub is_decoded: bool,
    pub content: Vec<u8>,
}

/// The message is the same afterwards. It is borrowed mutably so that no attachment is copied.
pub fn encode(message: &mut Message) -> EncodedMessage {
    let take = |attachment: &mut Attachment| std::mem::take(&mut attachment.content);
    let texts: Vec<_> = message.attachments.iter_mut().map(take).collect();
    let mut encoded = EncodedMessage { json: json(message), attachments: Vec::new() };
    for (attachment, text) in message.attachments.iter_mut().zip(texts) {
        encoded.attachments.push(match BASE64_STANDARD.decode(&text) {
            Ok(content) => EncodedAttachment { is_decoded: true, content },
            Err(_) => EncodedAttachment { is_decoded: false, content: text.clone().into_bytes() },
        });
        attachment.content = text;
    }
    // A whole mail has no attachments of its own, and is stored in their place.
    let whole = message
        .mime
        .iter()
        .map(|mime| EncodedAttachment { is_decoded: true, content: mime.bytes.to_vec() });
    encoded.attachments.extend(whole);
    encoded
}

/// `stored` has whether each attachment is decoded, and its bytes.
pub fn restore_attachments(message: &mut Message, stored: &[(bool, &[u8])]) -> Result<()> {
    let damaged = || LedgerError::Unreadable("one of its attachments is missing or damaged".into());
    if let Some(mime) = &mut message.mime {
        mime.bytes = stored.first().ok_or_else(damaged)?.1.into();
        return Ok(());
    }
    if stored.len() != message.attachments.len() {
        return Err(damaged());
    }
    for (attachment, &(is_decoded, content)) in message.attachments.iter_mut().zip(stored) {
        attachment.content = if is_decoded {
            BASE64_STANDARD.encode(content)
        } else {
            str::from_utf8(content).map_err(|_| damaged())?.to_owned()
        };
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_attachment_comes_back_as_the_text_that_was_submitted() {
        let attachment = |content: &str| Attachment {
            filename: "a".into(),
            content: content.into(),
            content_type: None,
            content_id: None,
        };
        let texts = ["SGk=", "SGk", "SGl=", "SG\nk=", "", "é"];
        let original = Message { attachments: texts.map(attachment).into(), ..Message::default() };

        let encoded = encode(&mut original.clone());

        assert_eq!(encoded.attachments[0].content, b"Hi");
        let mut message: Message = serde_json::from_str(&encoded.json).unwrap();
        let stored: Vec<_> =
            encoded.attachments.iter().map(|one| (one.is_decoded, &*one.content)).collect();
        assert!(restore_attachments(&mut message, &stored[1..]).is_err());
        restore_attachments(&mut message, &stored).unwrap();
        assert_eq!(message, original);
    }
}
