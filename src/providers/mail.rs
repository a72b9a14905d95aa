//! What any e-mail must be, whichever vendor sends it.

use base64::{Engine, engine::general_purpose::STANDARD};

use super::Uncarried;
use crate::model::{Attachment, Message, mail_address};

pub const ONE_ADDRESS: &str = "must be one e-mail address, as in ada@example.com";

pub fn check(message: &Message) -> Result<(), Uncarried> {
    let why = format!("{ONE_ADDRESS} or Ada <ada@example.com>, with no punctuation in the name");
    Uncarried::unless(mail_address(&message.to).is_some(), "to", why)?;
    let lines =
        [("from", &message.from), ("reply_to", &message.reply_to), ("subject", &message.subject)];
    for (field, text) in lines {
        check_line(field, text.as_deref().unwrap_or_default())?;
    }
    for (field, text) in &lines[..2] {
        let why = "must hold an e-mail address, as in Shop <shop@example.com>";
        Uncarried::unless(text.as_ref().is_none_or(|it| it.contains('@')), *field, why)?;
    }
    for (name, value) in &message.headers {
        let (field, lower) = (format!("headers.{name}"), name.to_ascii_lowercase());
        let is_name =
            !name.is_empty() && name.bytes().all(|it| it.is_ascii_graphic() && it != b':');
        Uncarried::unless(is_name, &field, "is no header's name; use letters, digits and `-`")?;
        let addresses = ["to", "cc", "bcc"].contains(&lower.trim_start_matches("resent-"));
        Uncarried::unless(!addresses, &field, "would add a recipient; send each a notification")?;
        check_line(&field, value)?;
    }
    for (index, Attachment { filename, content, content_type }) in
        message.attachments.iter().enumerate()
    {
        let field = |name| format!("attachments[{index}].{name}");
        Uncarried::unless(!filename.trim().is_empty(), field("filename"), "must not be empty")?;
        check_line(&field("filename"), filename)?;
        check_line(&field("content_type"), content_type.as_deref().unwrap_or_default())?;
        // `base64` and MIME encoders break their lines.
        let is_base64 = STANDARD.decode(content.replace(['\r', '\n'], "")).is_ok();
        Uncarried::unless(is_base64, field("content"), "must be the file's bytes in Base64")?;
    }
    Ok(())
}

/// For a message with no template.
pub fn check_content(message: &Message) -> Result<(), Uncarried> {
    let why = "is required, unless there is a `vendor_template`";
    Uncarried::unless(message.subject.is_some(), "subject", why)?;
    let why = "is required, unless there is `html` or a `vendor_template`";
    Uncarried::unless(message.body.is_some() || message.html.is_some(), "body", why)?;
    Uncarried::unless(message.data.is_empty(), "data", "needs a `vendor_template` to fill")
}

fn check_line(field: &str, text: &str) -> Result<(), Uncarried> {
    Uncarried::unless(
        !text.contains(['\r', '\n']),
        field,
        "goes into a header, so it must be one line",
    )
}
