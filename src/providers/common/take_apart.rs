//! Turns mail that came as MIME into a notification's fields, for a vendor that takes only those.

use std::collections::{BTreeSet, HashMap};

use base64::{Engine, engine::general_purpose::STANDARD};

use super::mail;
use crate::{
    formats::mime::{Entity, Part, map_content_ids},
    model::{Attachment, Mailbox, Message},
};

/// These headers have a field of their own, or describe the encoding or earlier hops.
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
/// Of the headers that are not copied, these reach the reader through a field.
const READ_INTO_FIELDS: [&str; 3] = ["from", "subject", "reply-to"];
const ALTERNATIVE: &str = "multipart/alternative";
const PLAIN_CONTAINERS: [&str; 3] = ["multipart/mixed", ALTERNATIVE, "multipart/related"];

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
    let mut texts = Vec::new();
    let mut files = Vec::new();
    for part in mail.parts().map_err(|error| error.to_string())? {
        let is_opaque =
            |kind: &&String| kind.starts_with("multipart/") || kind.ends_with("pkcs7-mime");
        let container = part.within.iter().find(|kind| !PLAIN_CONTAINERS.contains(&kind.as_str()));
        if let Some(kind) = container.or(Some(&part.media_type).filter(is_opaque)) {
            return Err(format!("it has a part of type {kind}"));
        }
        let is_shown = !part.is_attachment && (part.filename.is_none() || is_alternative(&part));
        match part.media_type.as_str() {
            "text/plain" | "text/html" if is_shown => texts.push(part),
            // Mail programs also recognise an invitation that comes as a file.
            kind if is_alternative(&part) && kind != "text/calendar" => {
                return Err(format!("it has an alternative of type {kind}"));
            }
            _ => files.push(part),
        }
    }
    join_texts(&texts, &mut fields)?;
    attach(&files, &mut fields)?;
    // Vendors refuse a mail with no text, such as one that has only a file.
    if [&fields.body, &fields.html].into_iter().flatten().all(String::is_empty) {
        fields.body = Some(" ".into());
    }
    Ok(fields)
}

/// Builds the plain and the HTML version. A part that has no alternative must appear in each.
fn join_texts(parts: &[Part], fields: &mut Message) -> Result<(), String> {
    let is_html = |part: &Part| part.media_type == "text/html";
    let has_alternative = |part: &Part| part.within.iter().any(|kind| kind == ALTERNATIVE);
    let has_html = parts.iter().any(is_html);
    let has_plain_version = parts.iter().all(|part| !is_html(part) || has_alternative(part));
    let (mut plain, mut html) = (Vec::new(), Vec::new());
    let mut alternatives = BTreeSet::new();
    for part in parts {
        if is_alternative(part) && !alternatives.insert(&part.media_type) {
            return Err(format!("it has two alternatives of type {}", part.media_type));
        }
        let text = part
            .text()
            .ok_or("its text is not valid in the declared charset or transfer encoding")?;
        if is_html(part) {
            html.push(text);
            continue;
        }
        if has_html && !has_alternative(part) {
            let escaped = text.replace('&', "&amp;").replace('<', "&lt;");
            html.push(format!("<pre style=\"white-space: pre-wrap\">{escaped}</pre>"));
        } else if !has_plain_version {
            return Err("only some of its HTML has a plain-text alternative".into());
        }
        if has_plain_version {
            plain.push(text);
        }
    }
    let join = |texts: Vec<String>| (!texts.is_empty()).then(|| texts.join("\r\n"));
    (fields.body, fields.html) = (join(plain), join(html));
    Ok(())
}

fn is_alternative(part: &Part) -> bool {
    part.within.last().is_some_and(|kind| kind == ALTERNATIVE)
}

fn copy_headers(mail: &Entity, fields: &mut Message) -> Result<(), String> {
    let mut seen = BTreeSet::new();
    for header in &mail.headers {
        let name = header.name.to_ascii_lowercase();
        let is_copied = !NOT_COPIED.contains(&name.as_str()) && name != "message-id";
        if !is_copied && !READ_INTO_FIELDS.contains(&name.as_str()) {
            continue;
        }
        if !seen.insert(name) {
            return Err(format!("it has the header {} twice", header.name));
        }
        if !header.is_utf8() {
            return Err(format!("its header {} is neither UTF-8 nor encoded", header.name));
        }
        if is_copied {
            fields.headers.insert(header.name.into(), header.text());
        }
    }
    if mail.header("from").is_some_and(|from| from.addresses().len() > 1) {
        return Err("it has more than one address in From".into());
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
        let &index = by_id.get(id)?;
        let new_id = if mail::is_content_id(id) {
            id.into()
        } else {
            format!("image-{}@didsend", index + 1)
        };
        Some(new_ids.entry(index).or_insert(new_id).clone())
    };
    fields.html = fields.html.as_ref().map(|html| map_content_ids(html, rename));
    for (index, file) in files.iter().enumerate() {
        let bytes = file
            .bytes()
            .ok_or("one of its files is not valid in the declared transfer encoding")?;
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
