//! The checks that every e-mail must pass, and its parts in the forms that vendors take.

use std::borrow::Cow;

use base64::{Engine, engine::general_purpose::STANDARD};

use crate::{
    formats::diagnostic::Diagnostic,
    model::{Attachment, Mailbox, Message, RecipientKind, VendorName},
    providers::{adapter::UnsupportedField, build::BuildContext},
};

pub const ONE_ADDRESS: &str = "must be one e-mail address, as in ada@example.com";
const ONE_SENDER: &str = "must be one e-mail address, as in \"Shop, Inc.\" <shop@example.com>";
/// The lowest limit of any vendor, which is that of SES.
const CONTENT_ID_LIMIT: usize = 78;

/// Checks the addresses, headers and attachments.
pub fn check(message: &Message) -> Result<(), UnsupportedField> {
    if let Some((kind, _)) = message.recipients().find(|(_, to)| Mailbox::parse(to).is_none()) {
        let reason = format!(
            "{ONE_ADDRESS} or \"Lovelace, Ada\" <ada@example.com>; put a name with punctuation in \
             quotes, and several recipients in a list"
        );
        return Err(UnsupportedField::new(kind.to_string(), reason));
    }
    let lines =
        [("from", &message.from), ("reply_to", &message.reply_to), ("subject", &message.subject)];
    for (field, text) in lines {
        check_line(field, text.as_deref().unwrap_or_default())?;
    }
    for (field, text) in [("from", &message.from), ("reply_to", &message.reply_to)] {
        let reason = "must hold an e-mail address, as in Shop <shop@example.com>";
        UnsupportedField::unless(
            text.as_ref().is_none_or(|text| text.contains('@')),
            field,
            reason,
        )?;
    }
    for (name, value) in &message.headers {
        let field = format!("headers.{name}");
        let lower = name.to_ascii_lowercase();
        let is_name =
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_graphic() && byte != b':');
        UnsupportedField::unless(
            is_name,
            &field,
            "is not a valid header name; use letters, digits and `-`",
        )?;
        let adds_recipient = ["to", "cc", "bcc"].contains(&lower.trim_start_matches("resent-"));
        UnsupportedField::unless(
            !adds_recipient,
            &field,
            "would add a recipient; use `to`, `cc` or `bcc`",
        )?;
        check_line(&field, value)?;
    }
    check_attachments(message)
}

pub fn check_attachments(message: &Message) -> Result<(), UnsupportedField> {
    for (index, file) in message.attachments.iter().enumerate() {
        let field = |name| format!("attachments[{index}].{name}");
        let has_name = !file.filename.trim().is_empty();
        UnsupportedField::unless(has_name, field("filename"), "must not be empty")?;
        check_line(&field("filename"), &file.filename)?;
        check_line(&field("content_type"), file.content_type.as_deref().unwrap_or_default())?;
        let reason = "must be the file's bytes in Base64";
        UnsupportedField::unless(decode(&file.content).is_some(), field("content"), reason)?;
        let Some(id) = &file.content_id else { continue };
        let reason =
            "must be 1 to 78 letters, digits or `.-_@+=$`, with no `cid:` or `<>`, as in logo";
        UnsupportedField::unless(is_content_id(id), field("content_id"), reason)?;
        let mut earlier = message.attachments[..index].iter();
        let is_unique = earlier.all(|other| other.content_id != file.content_id);
        UnsupportedField::unless(is_unique, field("content_id"), "is given to two images")?;
    }
    Ok(())
}

pub fn is_content_id(id: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b".-_@+=$".contains(&byte);
    (1..=CONTENT_ID_LIMIT).contains(&id.len()) && id.bytes().all(is_allowed)
}

/// The `base64` command and MIME encoders break their output into lines, and some vendors refuse
/// that.
pub fn without_line_breaks(base64: &str) -> Cow<'_, str> {
    let has_break = base64.as_bytes().contains(&b'\n') || base64.as_bytes().contains(&b'\r');
    if has_break { base64.replace(['\r', '\n'], "").into() } else { base64.into() }
}

pub fn decode(base64: &str) -> Option<Vec<u8>> {
    STANDARD.decode(&*without_line_breaks(base64)).ok()
}

/// The file's `content_type`, or else the type that its name suggests. A mail program shows an
/// inline image only if it is declared as one.
pub fn content_type(file: &Attachment) -> &str {
    file.content_type.as_deref().unwrap_or_else(|| type_by_name(&file.filename))
}

pub fn type_by_name(filename: &str) -> &'static str {
    mime_guess::from_path(filename).first_raw().unwrap_or("application/octet-stream")
}

/// The recipients of one kind. [`check`] has made sure that each can be read.
pub fn mailboxes(message: &Message, kind: RecipientKind) -> impl Iterator<Item = Mailbox<'_>> {
    message.recipients_of_kind(kind).iter().filter_map(|text| Mailbox::parse(text))
}

/// The recipients of one kind, each written so that a vendor cannot read it as several.
pub fn recipient_list(message: &Message, kind: RecipientKind) -> Vec<String> {
    mailboxes(message, kind).map(|mailbox| mailbox.to_string()).collect()
}

/// The sender, for a vendor whose requests need its name and address apart.
pub fn sender<'a>(
    from: Option<&'a str>,
    vendor: &VendorName,
) -> Result<Mailbox<'a>, UnsupportedField> {
    let from = from.ok_or_else(|| UnsupportedField::no_sender(vendor))?;
    Mailbox::parse(from).ok_or_else(|| UnsupportedField::new("from", ONE_SENDER))
}

pub fn reply_to(message: &Message) -> Result<Vec<Mailbox<'_>>, UnsupportedField> {
    let Some(text) = &message.reply_to else { return Ok(Vec::new()) };
    let reason = "must be e-mail addresses with commas between them, as in help@example.com";
    Mailbox::parse_list(text).ok_or_else(|| UnsupportedField::new("reply_to", reason))
}

/// Checks the config's `from`, for a vendor that uses [`sender`].
pub fn check_default_sender(context: &BuildContext) -> Result<(), Diagnostic> {
    match &context.default_from {
        Some(from) if Mailbox::parse(from).is_none() => Err(Diagnostic::new("from", ONE_SENDER)),
        _ => Ok(()),
    }
}

/// Refuses a header that the vendor sets itself. `reserved` is in lower case.
pub fn refuse_headers(message: &Message, reserved: &[&str]) -> Result<(), UnsupportedField> {
    match message.headers.keys().find(|name| reserved.contains(&&*name.to_ascii_lowercase())) {
        Some(name) => Err(UnsupportedField::new(
            format!("headers.{name}"),
            "is set from the notification's other fields, or by the vendor; leave it out",
        )),
        None => Ok(()),
    }
}

/// Whether a vendor's search is sure to match this address. None of them documents how it treats
/// capitals, quotes or other alphabets.
pub fn is_searchable(address: &str) -> bool {
    let is_plain =
        |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"@._+-".contains(&byte);
    address.bytes().all(is_plain)
}

/// Checks that a message with no `vendor_template` has content of its own.
pub fn check_content(message: &Message) -> Result<(), UnsupportedField> {
    let reason = "is required, unless there is a `vendor_template`";
    UnsupportedField::unless(message.subject.is_some(), "subject", reason)?;
    let reason = "is required, unless there is `html` or a `vendor_template`";
    UnsupportedField::unless(message.body.is_some() || message.html.is_some(), "body", reason)?;
    UnsupportedField::unless(message.data.is_empty(), "data", "needs a `vendor_template` to fill")
}

fn check_line(field: &str, text: &str) -> Result<(), UnsupportedField> {
    UnsupportedField::unless(
        !text.contains(['\r', '\n']),
        field,
        "goes into a header, so it must be one line",
    )
}
