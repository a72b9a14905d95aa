//! Turns mail that came as MIME into a notification's fields, for a vendor that takes only those.

use std::collections::{BTreeSet, HashMap};

use base64::{Engine, engine::general_purpose::STANDARD};

use super::mail;
use crate::{
    formats::mime::{Entity, Part, map_content_ids},
    model::{Attachment, Mailbox, Message},
};

/// These headers have a field of their own, or describe the bytes, or the way that they came here.
const NOT_COPIED: [&str; 21] = [
    "from",
    "to",
    "cc",
    "subject",
    "reply-to",
    "date",
    "mime-version",
    "content-type",
    "content-transfer-encoding",
    "content-disposition",
    "content-length",
    "content-id",
    "received",
    "return-path",
    "dkim-signature",
    "authentication-results",
    "arc-seal",
    "arc-message-signature",
    "arc-authentication-results",
    "x-mailer",
    "user-agent",
];
const PLAIN_CONTAINERS: [&str; 3] =
    ["multipart/mixed", "multipart/alternative", "multipart/related"];

/// The message as an operator is shown it. Mail that cannot be taken apart is shown as its source.
pub fn for_display(message: Message) -> Message {
    let Some(mime) = &message.mime else { return message };
    take_apart(&message).unwrap_or_else(|_| Message {
        body: Some(String::from_utf8_lossy(&mime.bytes).into()),
        mime: None,
        ..message.clone()
    })
}

/// The error says what would be lost.
pub fn take_apart(message: &Message) -> Result<Message, String> {
    let mut fields = message.clone();
    let Some(mime) = fields.mime.take() else { return Ok(fields) };
    let mail = Entity::parse(&mime.bytes).map_err(|error| error.to_string())?;
    copy_headers(&mail, &mut fields)?;
    let mut files = Vec::new();
    for part in mail.parts().map_err(|error| error.to_string())? {
        let is_opaque =
            |kind: &&String| kind.starts_with("multipart/") || kind.ends_with("pkcs7-mime");
        let container = part.within.iter().find(|kind| !PLAIN_CONTAINERS.contains(&kind.as_str()));
        if let Some(kind) = container.or(Some(&part.media_type).filter(is_opaque)) {
            return Err(format!("it has a part of type {kind}"));
        }
        let is_shown = !part.is_attachment && part.filename.is_none();
        let is_alternative = part.within.last().is_some_and(|kind| kind == "multipart/alternative");
        let slot = match part.media_type.as_str() {
            "text/plain" if is_shown => &mut fields.body,
            "text/html" if is_shown => &mut fields.html,
            // Mail programs also recognise an invitation that comes as a file.
            kind if is_alternative && kind != "text/calendar" => {
                return Err(format!("it has an alternative of type {kind}"));
            }
            _ => {
                files.push(part);
                continue;
            }
        };
        let text =
            part.text().ok_or("its text does not fit its charset or its transfer encoding")?;
        slot.get_or_insert_default().push_str(&text);
    }
    attach(&files, &mut fields)?;
    // Vendors refuse a mail with no text, such as one that has only a file.
    if [&fields.body, &fields.html].into_iter().flatten().all(String::is_empty) {
        fields.body = Some(" ".into());
    }
    Ok(fields)
}

fn copy_headers(mail: &Entity, fields: &mut Message) -> Result<(), String> {
    let mut seen = BTreeSet::new();
    for header in &mail.headers {
        let name = header.name.to_ascii_lowercase();
        if NOT_COPIED.contains(&name.as_str()) || name == "message-id" {
            continue;
        }
        if !seen.insert(name) {
            return Err(format!("it has the header {} twice", header.name));
        }
        fields.headers.insert(header.name.into(), header.text());
    }
    let reply_to: Vec<_> =
        mail.header("reply-to").map(|header| header.addresses()).unwrap_or_default();
    let reply_to = reply_to.iter().filter_map(|to| {
        Some(Mailbox { name: to.name().map(Into::into), address: to.address()? }.to_string())
    });
    fields.reply_to = Some(reply_to.collect::<Vec<_>>().join(", ")).filter(|list| !list.is_empty());
    Ok(())
}

/// A file stays an inline image only if the HTML refers to it.
fn attach(files: &[Part], fields: &mut Message) -> Result<(), String> {
    let by_id: HashMap<_, _> = files
        .iter()
        .enumerate()
        .filter_map(|(index, file)| Some((file.content_id.as_deref()?, index)))
        .collect();
    let mut new_ids = HashMap::new();
    let rename = |id: &str| {
        let Some(&index) = by_id.get(id) else { return id.to_owned() };
        let new_id = if mail::is_content_id(id) {
            id.into()
        } else {
            format!("image-{}@didsend", index + 1)
        };
        new_ids.entry(index).or_insert(new_id).clone()
    };
    fields.html = fields.html.as_ref().map(|html| map_content_ids(html, rename));
    for (index, file) in files.iter().enumerate() {
        let bytes = file.bytes().ok_or("one of its files does not fit its transfer encoding")?;
        let parameters = [("charset", &file.charset), ("method", &file.method)];
        let parameters: String = parameters
            .iter()
            .filter_map(|(name, value)| Some(format!("; {name}={}", value.as_ref()?)))
            .collect();
        fields.attachments.push(Attachment {
            filename: file.filename.as_ref().map_or_else(
                || default_name(index, &file.media_type),
                |name| name.replace(char::is_control, " "),
            ),
            content: STANDARD.encode(bytes),
            content_type: Some(
                format!("{}{parameters}", file.media_type).replace(char::is_control, ""),
            ),
            content_id: new_ids.remove(&index),
        });
    }
    Ok(())
}

fn default_name(index: usize, media_type: &str) -> String {
    let extension = match media_type {
        "text/plain" => "txt",
        "text/calendar" => "ics",
        "message/rfc822" => "eml",
        "image/jpeg" => "jpg",
        _ => mime_guess::get_mime_extensions_str(media_type)
            .and_then(<[_]>::first)
            .map_or("bin", |known| known),
    };
    format!("attachment-{}.{extension}", index + 1)
}
