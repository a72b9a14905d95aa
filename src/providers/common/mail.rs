//! The checks that every e-mail must pass, whichever vendor sends it.

use base64::{Engine, engine::general_purpose::STANDARD};

use crate::{
    model::{Attachment, Message, mail_address},
    providers::adapter::UnsupportedField,
};

pub const ONE_ADDRESS: &str = "must be one e-mail address, as in ada@example.com";

/// Checks the addresses, headers and attachments.
pub fn check(message: &Message) -> Result<(), UnsupportedField> {
    let reason = format!("{ONE_ADDRESS} or Ada <ada@example.com>, with no punctuation in the name");
    UnsupportedField::unless(mail_address(&message.to).is_some(), "to", reason)?;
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
            "is no header's name; use letters, digits and `-`",
        )?;
        let adds_recipient = ["to", "cc", "bcc"].contains(&lower.trim_start_matches("resent-"));
        UnsupportedField::unless(
            !adds_recipient,
            &field,
            "would add a recipient; send each a notification",
        )?;
        check_line(&field, value)?;
    }
    for (index, Attachment { filename, content, content_type }) in
        message.attachments.iter().enumerate()
    {
        let field = |name| format!("attachments[{index}].{name}");
        UnsupportedField::unless(
            !filename.trim().is_empty(),
            field("filename"),
            "must not be empty",
        )?;
        check_line(&field("filename"), filename)?;
        check_line(&field("content_type"), content_type.as_deref().unwrap_or_default())?;
        // The `base64` command and MIME encoders break their output into lines.
        let is_base64 = STANDARD.decode(content.replace(['\r', '\n'], "")).is_ok();
        UnsupportedField::unless(
            is_base64,
            field("content"),
            "must be the file's bytes in Base64",
        )?;
    }
    Ok(())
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
