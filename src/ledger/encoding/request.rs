//! Writes a rendered request without a second copy of the message's attachments.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::json::{from_json, json};
use crate::{
    ledger::error::{LedgerError, Result},
    model::{Attachment, Message, RenderedRequest},
};

#[derive(Serialize, Deserialize)]
struct StoredRequest {
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    headers: BTreeMap<String, String>,
    body: Value,
    /// For each place in the body where an attachment's content belongs, its JSON pointer and the
    /// attachment's position. The body has null there.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    attachments: BTreeMap<String, usize>,
}

pub fn encode(request: &RenderedRequest, message: &Message) -> String {
    let mut attachments = BTreeMap::new();
    let body = leave_out(&request.body, &mut String::new(), &message.attachments, &mut attachments);
    json(&StoredRequest { headers: request.headers.clone(), body, attachments })
}

/// `message` must have its attachments.
pub fn decode(text: &str, message: &Message) -> Result<RenderedRequest> {
    let StoredRequest { headers, mut body, attachments } = from_json("request", text)?;
    for (pointer, position) in attachments {
        let (Some(place), Some(attachment)) =
            (body.pointer_mut(&pointer), message.attachments.get(position))
        else {
            return Err(LedgerError::Unreadable("its stored request lacks an attachment".into()));
        };
        *place = attachment.content.as_str().into();
    }
    Ok(RenderedRequest { headers, body })
}

/// Copies `value`, which is at `pointer`, and notes in `places` each attachment that it leaves out.
fn leave_out(
    value: &Value,
    pointer: &mut String,
    attachments: &[Attachment],
    places: &mut BTreeMap<String, usize>,
) -> Value {
    if let Value::String(text) = value
        && let Some(position) = attachments.iter().position(|known| known.content == *text)
    {
        places.insert(pointer.clone(), position);
        return Value::Null;
    }
    let mut copy_child = |name: &str, child| {
        let length = pointer.len();
        pointer.extend(["/", &name.replace('~', "~0").replace('/', "~1")]);
        let copy = leave_out(child, pointer, attachments, places);
        pointer.truncate(length);
        copy
    };
    match value {
        Value::Array(items) if !attachments.is_empty() => {
            items.iter().enumerate().map(|(at, item)| copy_child(&at.to_string(), item)).collect()
        }
        Value::Object(members) if !attachments.is_empty() => {
            members.iter().map(|(name, member)| (name.clone(), copy_child(name, member))).collect()
        }
        other => other.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_request_is_stored_without_its_attachments_and_comes_back_unchanged() {
        let attachment = |content: &str| Attachment {
            filename: "a".into(),
            content: content.into(),
            content_type: None,
            content_id: None,
        };
        let attachments = vec![attachment("Zmlyc3Q="), attachment("c2Vjb25k")];
        let message = Message { attachments, ..Message::default() };
        let body = json!({ "a/~b": [{ "data": "c2Vjb25k" }, "Zmlyc3Q=", null], "price": 1.0 });
        let request = RenderedRequest { headers: [("x".into(), "y".into())].into(), body };

        let text = encode(&request, &message);

        assert!(!text.contains("Zmlyc3Q=") && !text.contains("c2Vjb25k"), "{text}");
        assert_eq!(decode(&text, &message).unwrap(), request);
        assert!(decode(&text, &Message::default()).is_err());
    }
}
