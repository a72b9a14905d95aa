//! Recipients: their kinds, and how their addresses are compared, masked, and checked against
//! `allow_recipients`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::mailbox::Mailbox;

/// The most recipients of one notification, counting `to`, `cc` and `bcc` together.
pub const MAX_RECIPIENTS: usize = 50;

/// The field of a notification that names a recipient.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum RecipientKind {
    To,
    Cc,
    Bcc,
}

/// One recipient of a notification, as the producer wrote it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipient {
    pub kind: RecipientKind,
    pub address: String,
}

/// The address in `ada@example.com` or `Ada <ada@example.com>`. Returns `None` for text that a mail
/// server could read as several recipients.
pub fn mail_address(to: &str) -> Option<&str> {
    Some(Mailbox::parse(to)?.address)
}

/// One spelling for all the ways in which an address can be written. An e-mail address loses its
/// display name and its capitals, and its domain is in Punycode. A phone number keeps only its digits.
pub fn canonical_address(to: &str) -> String {
    if let Some(mailbox) = Mailbox::parse(to) {
        return mailbox.ascii_domain_address().to_lowercase();
    }
    let to = to.trim();
    let digits: String = to.chars().filter(char::is_ascii_digit).collect();
    if to.chars().all(is_phone_char) && !digits.is_empty() { digits } else { to.to_lowercase() }
}

fn is_phone_char(c: char) -> bool {
    c.is_ascii_digit() || " +-().".contains(c)
}

/// Whether `text`, whose format is unknown, holds this canonical address, and not just as part of a
/// longer address.
pub fn mentions_address(text: &str, address: &str) -> bool {
    // The text is split in three ways: into phone numbers, e-mail addresses and quoted strings.
    let boundaries: [fn(char) -> bool; 3] =
        [|c| !is_phone_char(c), |c| !c.is_alphanumeric() && !"@._+-'".contains(c), |c| c == '"'];
    let is_the_address = |word: &str| {
        !word.is_empty() && canonical_address(word.trim_matches(['.', '\''])) == address
    };
    let text = unescaped(text);
    boundaries.into_iter().any(|boundary| text.split(boundary).any(is_the_address))
}

/// Decodes the `\uXXXX` escapes in text that may or may not be JSON. Any other escape, such as
/// `\n`, separates words, so it is replaced by a quote.
fn unescaped(text: &str) -> String {
    let mut pieces = text.split('\\');
    let mut decoded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let code =
            piece.strip_prefix('u').and_then(|hex| u32::from_str_radix(hex.get(..4)?, 16).ok());
        let (replacement, escape_len) = match code.and_then(char::from_u32) {
            Some(c) => (c, 5),
            None => ('"', 1),
        };
        decoded.push(replacement);
        decoded.extend(piece.chars().skip(escape_len));
    }
    decoded
}

/// Shows enough of a recipient to tell notifications apart, but too little to contact anyone.
pub fn mask_recipient(to: &str) -> String {
    match mail_address(to).and_then(|address| address.rsplit_once('@')) {
        Some((user, domain)) => format!("{user:.1}***@{domain}"),
        None => {
            let length = to.chars().count();
            let start = (length / 4).min(3);
            let end = (length / 3).min(4);
            format!("{to:.start$}***{}", to.chars().skip(length - end).collect::<String>())
        }
    }
}

/// The config's `allow_recipients`. Each pattern is a recipient with at most one `*`.
#[derive(Debug)]
pub struct AllowList(Vec<String>);

impl AllowList {
    /// The error is the position of the first pattern that cannot be used.
    pub fn new(patterns: Vec<String>) -> Result<Self, usize> {
        let is_invalid =
            |pattern: &String| pattern.trim().is_empty() || pattern.matches('*').count() > 1;
        if let Some(position) = patterns.iter().position(is_invalid) {
            return Err(position);
        }
        Ok(Self(patterns.iter().map(|pattern| pattern.trim().to_ascii_lowercase()).collect()))
    }

    pub fn allows(&self, to: &str) -> bool {
        // An `http` vendor could take a number or an address in the display name for the recipient.
        // Such a name is therefore kept, and the whole text has to match.
        let is_plain_name = |name: &String| !name.contains(|c: char| c.is_numeric() || c == '@');
        let to = match Mailbox::parse(to) {
            Some(mailbox) if mailbox.name.as_ref().is_none_or(is_plain_name) => mailbox.address,
            _ => to,
        };
        let to = to.to_ascii_lowercase();
        // `*` matches no separator and no `@`, so that a second recipient cannot hide in it.
        let is_harmless = |c: char| c.is_ascii_alphanumeric() || "._+-".contains(c);
        self.0.iter().any(|pattern| match pattern.split_once('*') {
            None => *pattern == to,
            Some((start, end)) => {
                let middle = to.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
                middle.is_some_and(|middle| middle.chars().all(is_harmless))
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_found_however_it_is_written_and_never_as_part_of_another() {
        let phone = canonical_address("+1 (555) 010-0");
        let mail = canonical_address("Ada <ADA@shop.example>");
        let has =
            |address: &str, texts: [&str; 3]| texts.map(|text| mentions_address(text, address));
        assert_eq!(
            has(&phone, [r#"{"to":"+15550100"#, r#""\u002B15550100""#, "to=1-555-0100&x"]),
            [true; 3]
        );
        assert_eq!(
            has(
                &mail,
                [
                    r"Ada \u003cada\u0040shop.example\u003e",
                    r"To:\nada@shop.example",
                    "Write to ada@shop.example."
                ]
            ),
            [true; 3]
        );
        assert_eq!(has(&phone, ["+155501001", "+415550100", ""]), [false; 3]);
        assert_eq!(
            has(&mail, ["Ada@Shop.example", "<ada@shop.example>,", "x ada@shop.example y"]),
            [true; 3]
        );
        assert_eq!(has(&mail, ["nada@shop.example", "ada@shop.example.org", "ada"]), [false; 3]);
    }

    #[test]
    fn a_mask_hides_part_of_even_the_shortest_recipient() {
        let masked = ["+447700900123", "Ada <ada@shop.example>", "é1", ""].map(mask_recipient);
        assert_eq!(masked, ["+44***0123", "a***@shop.example", "***", "***"]);
    }

    #[test]
    fn no_second_recipient_gets_past_the_allow_list() {
        let list = ["*@Shop.example", "+1555*", "+447700900123"].map(String::from);
        let list = AllowList::new(list.into()).unwrap();
        let allowed =
            ["Ada+1@shop.example", "Ada <ada@shop.example>", "+15550100", "+447700900123"];
        let barred = [
            "ada@shop.example.org",
            "ada@notshop.example",
            "eve@real.example,ada@shop.example",
            "eve@real.example ada@shop.example",
            "eve@real.example <ada@shop.example>",
            "ada@shop.example <eve@real.example>",
            "eve%real.example@shop.example",
            "+15550100,+447700900999",
            "+1555@real.example",
            "+4477009001234",
            "+447700900999 <ada@shop.example>",
            "ada@shop.example (+447700900999)",
            "\"eve@real.example\" <ada@shop.example>",
        ];
        assert_eq!(allowed.map(|to| list.allows(to)), [true; 4]);
        assert_eq!(barred.map(|to| list.allows(to)), [false; 13]);
    }
}
