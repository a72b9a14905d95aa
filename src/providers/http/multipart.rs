//! Writes a `multipart/form-data` body.
//!
//! reqwest's encoder draws a random boundary. A repeat under an idempotency key must send the same
//! bytes, so the boundary here is a hash of the parts.

use reqwest::header::CONTENT_TYPE;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::providers::{
    common::{field::field_text, json::Object, mail},
    transport::Request,
};

/// A list becomes one part for each of its items, and an object with `filename` and `content`
/// becomes a file. `None` if that content is not Base64, or its `content_type` is not one line.
pub fn set_body(request: &mut Request, fields: &Object) -> Option<()> {
    let mut parts = Vec::new();
    for (name, value) in fields {
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        for value in values.iter().filter(|value| !value.is_null()) {
            parts.push(part(name, value)?);
        }
    }
    let hash = parts.iter().fold(Sha256::new(), Digest::chain_update).finalize();
    let boundary = hex::encode(&hash[..20]);
    let mut body = Vec::with_capacity(parts.iter().map(|part| part.len() + 128).sum());
    for part in parts {
        body.extend(format!("--{boundary}\r\n").bytes());
        body.extend(part);
        body.extend(b"\r\n");
    }
    body.extend(format!("--{boundary}--\r\n").bytes());
    let content_type = format!("multipart/form-data; boundary={boundary}");
    request.headers_mut().insert(CONTENT_TYPE, content_type.try_into().ok()?);
    *request.body_mut() = Some(body.into());
    Some(())
}

fn part(name: &str, value: &Value) -> Option<Vec<u8>> {
    let disposition = format!("Content-Disposition: form-data; name=\"{}\"", escape(name));
    let (Some(filename), Some(content)) = (value["filename"].as_str(), value["content"].as_str())
    else {
        return Some(format!("{disposition}\r\n\r\n{}", field_text(Some(value.clone()))).into());
    };
    let content_type = value["content_type"].as_str().unwrap_or(mail::type_by_name(filename));
    if content_type.contains(char::is_control) {
        return None;
    }
    // A form has no Content-ID, so vendors take an inline image's file name for it.
    let filename = escape(value["content_id"].as_str().unwrap_or(filename));
    let head =
        format!("{disposition}; filename=\"{filename}\"\r\nContent-Type: {content_type}\r\n\r\n");
    Some([head.into_bytes(), mail::decode(content)?].concat())
}

/// Escapes a name as browsers do. A final backslash would otherwise escape the closing quote.
fn escape(name: &str) -> String {
    name.replace('"', "%22").replace('\r', "%0D").replace('\n', "%0A").replace('\\', "%5C")
}
