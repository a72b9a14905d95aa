//! Recipients: their kinds, and how their addresses are masked, and checked against
//! `allow_recipients`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    address::normal_address,
    mailbox::Mailbox,
    phone::{Region, is_valid_number},
};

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
pub struct AllowList {
    patterns: Vec<String>,
    region: Option<Region>,
}

impl AllowList {
    /// The error is the position of the first pattern that cannot be used.
    pub fn new(patterns: Vec<String>, region: Option<Region>) -> Result<Self, usize> {
        let is_invalid =
            |pattern: &String| pattern.trim().is_empty() || pattern.matches('*').count() > 1;
        if let Some(position) = patterns.iter().position(is_invalid) {
            return Err(position);
        }
        let normalize = |pattern: &String| match pattern.contains('*') {
            true => pattern.trim().to_ascii_lowercase(),
            false => normal_address(pattern, region),
        };
        Ok(Self { patterns: patterns.iter().map(normalize).collect(), region })
    }

    pub fn allows(&self, to: &str) -> bool {
        // An `http` vendor could take a number or an address in the display name for the recipient.
        let is_plain_name = |name: &String| !name.contains(|c: char| c.is_numeric() || c == '@');
        let to = match Mailbox::parse(to) {
            Some(mailbox) if mailbox.name.as_ref().is_none_or(is_plain_name) => mailbox.address,
            Some(_) => return false,
            None => to,
        };
        let normal = normal_address(to, self.region);
        // Two numbers with a space between them would make one long number, which is not valid.
        self.patterns.contains(&normal)
            || self.fits_a_wildcard(&to.to_ascii_lowercase())
            || (self.fits_a_wildcard(&normal) && (normal.contains('@') || is_valid_number(&normal)))
    }

    fn fits_a_wildcard(&self, to: &str) -> bool {
        // `*` matches no separator and no `@`, so that a second recipient cannot hide in it.
        let is_harmless = |c: char| c.is_ascii_alphanumeric() || "._+-".contains(c);
        self.patterns.iter().filter_map(|pattern| pattern.split_once('*')).any(|(start, end)| {
            let middle = to.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
            middle.is_some_and(|middle| middle.chars().all(is_harmless))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mask_hides_part_of_even_the_shortest_recipient() {
        let masked = ["+447700900123", "Ada <ada@shop.example>", "é1", ""].map(mask_recipient);
        assert_eq!(masked, ["+44***0123", "a***@shop.example", "***", "***"]);
    }

    #[test]
    fn no_second_recipient_gets_past_the_allow_list() {
        let list = ["*@Shop.example", "+1555*", "+447700900123"].map(String::from);
        let list = AllowList::new(list.into(), None).unwrap();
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
