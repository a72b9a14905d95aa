//! Writes an e-mail as MIME. The same notification always gives the same bytes, so a resend has the
//! `Message-ID` of the first call.

use mail_builder::{
    MessageBuilder,
    headers::{
        Header, address::Address, content_type::ContentType, date::Date, raw::Raw, text::Text,
    },
    mime::MimePart,
};

use super::mail;
use crate::{
    formats::mime::Entity,
    model::{Attachment, IdempotencyKey, Mailbox, Message, RecipientKind, Record, bare_message_id},
    providers::adapter::UnsupportedField,
};

/// A header is folded only at spaces, and a line may have 998 bytes.
const LONGEST_WORD: usize = 900;
const BASE64_LINE: usize = 76;
const RESERVED_HEADERS: [&str; 6] = [
    "from",
    "subject",
    "mime-version",
    "content-type",
    "content-transfer-encoding",
    "content-disposition",
];

/// Refuses what [`write`] could not write as valid MIME. It assumes that [`mail::check`] has passed.
pub fn check(message: &Message) -> Result<(), UnsupportedField> {
    mail::refuse_headers(message, &RESERVED_HEADERS)?;
    if !mail::reply_to(message)?.is_empty() {
        mail::refuse_headers(message, &["reply-to"])?;
    }
    let is_valid_id = |id: &str| {
        id.contains('@') && id.bytes().all(|byte| byte.is_ascii_graphic() && !b"<>".contains(&byte))
    };
    let reason = "must have an `@` and no spaces, as in <order-1042@shop.example>";
    UnsupportedField::unless(
        own_message_id(message).is_none_or(is_valid_id),
        "headers.Message-ID",
        reason,
    )?;
    let headers = message
        .headers
        .iter()
        .map(|(name, value)| (format!("headers.{name}"), format!("{name}:{value}")));
    let fields =
        [("subject", &message.subject), ("from", &message.from), ("reply_to", &message.reply_to)];
    let fields = fields.into_iter().filter_map(|(field, text)| Some((field.into(), text.clone()?)));
    for (field, text) in headers.chain(fields) {
        let fits = text.split(' ').all(|word| word.len() <= LONGEST_WORD);
        let reason = "has over 900 bytes without a space, which no line of a header can hold";
        UnsupportedField::unless(fits, field, reason)?;
    }
    for (index, file) in message.attachments.iter().enumerate() {
        let content_type = mail::content_type(file);
        let is_valid = content_type.len() <= 255
            && content_type.contains('/')
            && content_type.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic())
            && !content_type.to_ascii_lowercase().starts_with("multipart/");
        let reason = "must be the media type of one file, as in application/pdf";
        UnsupportedField::unless(is_valid, format!("attachments[{index}].content_type"), reason)?;
    }
    Ok(())
}

/// The `Message-ID` that the producer gave, without its angle brackets.
pub fn own_message_id(message: &Message) -> Option<&str> {
    let mut headers = message.headers.iter();
    let (_, id) = headers.find(|(name, _)| name.eq_ignore_ascii_case("message-id"))?;
    Some(bare_message_id(id.trim())).filter(|id| !id.is_empty())
}

/// The key in a `Message-ID` that [`write`] made.
pub fn key_in_message_id(id: &str) -> Option<IdempotencyKey> {
    IdempotencyKey::recognise(bare_message_id(id).split_once('@')?.0)
}

/// `bcc` appears nowhere in the result.
pub fn write(record: &Record, message: &Message, from: &Mailbox) -> Vec<u8> {
    let domain = from.ascii_domain_address().rsplit('@').next().unwrap_or_default().to_owned();
    let id = own_message_id(message).map_or(format!("{}@{domain}", record.key), String::from);
    let first_call = record.delivery_state.first_call_at.unwrap_or(record.created_at);
    let date = Date::new(first_call.millis() / 1000);
    if let Some(whole) = &message.mime {
        let required = [
            ("From", encode_mailbox(from)),
            ("Date", date.to_rfc822()),
            ("Message-ID", format!("<{id}>")),
        ];
        return with_missing_headers(&whole.bytes, required, message);
    }
    let mut builder = MessageBuilder::new().from(address(from));
    let lists = [
        ("To", mail::mailboxes(message, RecipientKind::To).collect()),
        ("Cc", mail::mailboxes(message, RecipientKind::Cc).collect()),
        ("Reply-To", mail::reply_to(message).unwrap_or_default()),
    ];
    for (name, mailboxes) in lists.into_iter().filter(|(_, list): &(_, Vec<_>)| !list.is_empty()) {
        builder = builder.header(name, Address::new_list(mailboxes.iter().map(address).collect()));
    }
    if let Some(subject) = &message.subject {
        builder = builder.subject(subject.as_str());
    }
    builder = builder.message_id(id);

    let mut has_date = false;
    for (name, value) in &message.headers {
        builder = match name.to_ascii_lowercase().as_str() {
            "message-id" => continue,
            "date" => {
                has_date = true;
                builder.header("Date", Raw::new(value.as_str()))
            }
            _ if value.is_ascii() => builder.header(name.as_str(), Raw::new(value.as_str())),
            _ => builder.header(name.as_str(), Text::new(value.as_str())),
        };
    }
    if !has_date {
        builder = builder.date(date);
    }
    let mut mime = Vec::new();
    builder.body(body(record, message)).serialize(&mut mime);
    mime
}

/// Mail that came as MIME is passed on as it is. Only the unsubscribe headers are added, and those
/// that every mail must have, if it lacks them.
fn with_missing_headers(bytes: &[u8], required: [(&str, String); 3], message: &Message) -> Vec<u8> {
    let present = Entity::parse(bytes).map(|mail| mail.headers).unwrap_or_default();
    let wanted = required.iter().map(|(name, value)| (*name, value));
    let added = message.headers.iter().map(|(name, value)| (name.as_str(), value));
    let missing =
        wanted.chain(added).filter(|(name, _)| !present.iter().any(|header| header.is(name)));
    let head: String = missing.map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    [head.as_bytes(), bytes].concat()
}

/// A mailbox as it stands in a header, in ASCII and on one line.
pub fn encode_mailbox(mailbox: &Mailbox) -> String {
    if mailbox.name.is_none() {
        return mailbox.ascii_domain_address().into();
    }
    let mut header = Vec::new();
    address(mailbox).write_header(&mut header, 0);
    String::from_utf8_lossy(&header).replace("\r\n\t", " ").replace("\r\n", "")
}

fn address(mailbox: &Mailbox) -> Address<'static> {
    Address::new_address(mailbox.name.clone(), mailbox.ascii_domain_address().into_owned())
}

/// Nests the parts as mail programs expect: mixed(alternative(text, related(HTML, images)), files).
fn body<'a>(record: &Record, message: &'a Message) -> MimePart<'a> {
    let multipart = |subtype: &str, mut parts: Vec<MimePart<'a>>| {
        if parts.len() == 1 {
            return parts.remove(0);
        }
        // Neither Base64 nor quoted-printable can hold `=_`, and a body cannot hold its own key.
        let boundary = format!("=_{}", record.key.derive(subtype).simple());
        let mut content_type = ContentType::new(format!("multipart/{subtype}"));
        if subtype == "related" {
            content_type = content_type.attribute("type", "text/html");
        }
        MimePart::new(content_type.attribute("boundary", boundary), parts)
    };
    let is_related = |file: &&Attachment| file.content_id.is_some() && message.html.is_some();
    let (images, files): (Vec<_>, Vec<_>) = message.attachments.iter().partition(is_related);

    let mut alternatives = Vec::new();
    if message.body.is_some() || message.html.is_none() {
        alternatives.push(MimePart::new("text/plain", message.body.as_deref().unwrap_or_default()));
    }
    if let Some(html) = &message.html {
        let html = MimePart::new("text/html", html.as_str());
        alternatives.push(multipart(
            "related",
            [html].into_iter().chain(images.into_iter().map(file_part)).collect(),
        ));
    }
    let content = multipart("alternative", alternatives);
    multipart("mixed", [content].into_iter().chain(files.into_iter().map(file_part)).collect())
}

/// The content stays in Base64, so even a text file arrives with exactly its own bytes.
fn file_part(file: &Attachment) -> MimePart<'_> {
    let base64 = mail::without_line_breaks(&file.content);
    let lines = base64.as_bytes().chunks(BASE64_LINE).collect::<Vec<_>>().join(&b"\r\n"[..]);
    let disposition = if file.content_id.is_some() { "inline" } else { "attachment" };
    let disposition = ContentType::new(disposition).attribute("filename", file.filename.as_str());
    let mut content_type = mail::content_type(file);
    // RFC 2046 forbids Base64 for an attached e-mail that is labelled as one.
    if content_type.to_ascii_lowercase().starts_with("message/") {
        content_type = "application/octet-stream";
    }
    let part = MimePart::new(content_type, lines)
        .header("Content-Disposition", disposition)
        .transfer_encoding("base64");
    match &file.content_id {
        Some(id) => part.cid(id.as_str()),
        None => part,
    }
}
