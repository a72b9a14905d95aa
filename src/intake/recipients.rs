//! Reads a notification's `to`, `cc` and `bcc`.

use std::collections::HashSet;

use serde::Deserialize;

use super::{fields::Fields, rejection::Rejection};
use crate::model::{MAX_RECIPIENTS, Mailbox, canonical_address};

const RECIPIENT_LIMIT: usize = 512;

#[derive(Default)]
pub struct Recipients {
    pub to: Vec<String>,
    pub cc: Vec<String>,
    pub bcc: Vec<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum TextOrList {
    Text(String),
    List(Vec<String>),
}

/// An address that is given twice is kept only where it first appears, so it gets one copy.
pub fn read_recipients(fields: &Fields) -> Result<Recipients, Rejection> {
    let mut recipients = Recipients {
        to: read_list(fields, "to")?,
        cc: read_list(fields, "cc")?,
        bcc: read_list(fields, "bcc")?,
    };
    let Recipients { to, cc, bcc } = &mut recipients;
    if to.len() <= 1 && cc.is_empty() && bcc.is_empty() {
        return Ok(recipients);
    }
    let mut seen = HashSet::new();
    for (field, list) in [("to", to), ("cc", cc), ("bcc", bcc)] {
        if let Some(index) = list.iter().position(|address| Mailbox::parse(address).is_none()) {
            let field = if list.len() > 1 { format!("{field}[{index}]") } else { field.into() };
            let why = "must be one e-mail address, as in \"Lovelace, Ada\" <ada@example.com>; only \
                       an e-mail can have several recipients, and they go in a list";
            return Err(Rejection::invalid(field, why));
        }
        list.retain(|address| seen.insert(canonical_address(address)));
        if seen.len() > MAX_RECIPIENTS {
            return Err(too_many(field));
        }
    }
    Ok(recipients)
}

/// Blank text counts as absent, as an empty CSV cell does.
fn read_list(fields: &Fields, field: &str) -> Result<Vec<String>, Rejection> {
    let expected = "a recipient as text in quotes, or a list of e-mail addresses; a number would \
                    lose its plus sign and zeros";
    let list = match fields.get(field, expected)? {
        Some(TextOrList::List(list)) => list,
        Some(TextOrList::Text(text)) if !text.trim().is_empty() => vec![text],
        _ => Vec::new(),
    };
    if list.len() > MAX_RECIPIENTS {
        return Err(too_many(field));
    }
    for recipient in &list {
        let why = if recipient.len() > RECIPIENT_LIMIT {
            "must be at most 512 bytes"
        } else if recipient.contains(char::is_control) {
            "must be one line of text"
        } else if recipient.trim().is_empty() {
            "has an empty entry; remove it"
        } else {
            continue;
        };
        return Err(Rejection::invalid(field, why));
    }
    Ok(list)
}

fn too_many(field: &str) -> Rejection {
    let why = format!(
        "has too many recipients: `to`, `cc` and `bcc` may have {MAX_RECIPIENTS} in all; send \
         several notifications"
    );
    Rejection::invalid(field, why)
}
