//! One idea of who a recipient is, which intake, search, suppression, erasure and the allow list
//! share.
//!
//! | Form | Of `'07400 123456` in GB | Used for |
//! |---|---|---|
//! | Clean | `07400 123456` | What is stored and sent |
//! | Canonical | `07400123456` | The ledger's index. It does not depend on the config |
//! | Normal | `+447400123456` | Deciding whether two recipients are the same |

use std::{borrow::Cow, collections::BTreeSet};

use super::{
    mailbox::Mailbox,
    phone::{self, Region, is_phone_char},
};

/// Removes what copying and pasting adds: invisible marks, a spreadsheet's apostrophe, and in a phone
/// number unusual spaces, dashes and digits. A display name keeps its marks, because some
/// scripts need them.
pub fn clean_recipient(to: &str) -> Cow<'_, str> {
    if to.is_ascii() && !to.trim_start().starts_with('\'') {
        return to.into();
    }
    let to = to.trim_matches(|c: char| is_invisible(c) || c.is_whitespace());
    let (name, address) = to.split_at(to.rfind('<').unwrap_or(0));
    let address: String = address.chars().filter(|&c| !is_invisible(c)).collect();
    let (channel, number) = address.split_at(address.find(':').map_or(0, |colon| colon + 1));
    let number: String =
        number.trim_start_matches(['\'', '’', '‘']).chars().map(to_ascii).collect();
    if name.is_empty() && phone::digits_as_written(&number).is_some() {
        return format!("{channel}{}", number.trim()).into();
    }
    let address = address.trim_matches(['\'', '’', '‘']);
    if !address.contains('@') {
        return to.replace(is_invisible, "").into();
    }
    let name: String = name.chars().map(|c| if c.is_whitespace() { ' ' } else { c }).collect();
    (name + address).into()
}

fn is_invisible(c: char) -> bool {
    matches!(
        c,
        '\u{ad}' | '\u{61c}' | '\u{180e}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}'
            | '\u{2060}'..='\u{2069}' | '\u{feff}'
    )
}

/// The ASCII character that this one stands for in a phone number.
fn to_ascii(c: char) -> char {
    let shifted =
        |from: char, to: char| char::from_u32(c as u32 - from as u32 + to as u32).unwrap_or(c);
    match c {
        _ if c.is_whitespace() => ' ',
        '\u{2010}'..='\u{2015}' | '\u{2212}' => '-',
        '！'..='～' => shifted('！', '!'),
        '\u{660}'..='\u{669}' => shifted('\u{660}', '0'),
        '\u{6f0}'..='\u{6f9}' => shifted('\u{6f0}', '0'),
        _ => c,
    }
}

/// An e-mail address without its display name and capitals, and with its domain in Punycode. A phone
/// number's digits, after its `+` if it has one. Anything else, such as a device token, in lower
/// case.
pub fn canonical_address(to: &str) -> String {
    let to = clean_recipient(to);
    if let Some(mailbox) = Mailbox::parse(&to) {
        return mailbox.ascii_domain_address().trim_end_matches('.').to_lowercase();
    }
    phone::digits_as_written(to.trim()).unwrap_or_else(|| to.trim().to_lowercase())
}

/// The canonical address, with a phone number in E.164 form if its country can be told.
pub fn normal_address(to: &str, region: Option<Region>) -> String {
    let canonical = canonical_address(to);
    if !is_digits(&canonical) {
        return canonical;
    }
    phone::with_country_code(&canonical, region).unwrap_or(canonical)
}

/// The addresses whose suppression stops a message to this recipient. The first is the normal one.
pub fn suppressing_addresses(to: &str, region: Option<Region>) -> Vec<String> {
    let canonical = canonical_address(to);
    let number = canonical.strip_prefix("whatsapp:").unwrap_or(&canonical);
    let mut addresses = vec![normal_address(to, region)];
    if is_digits(number) {
        // The digits are sent as they are, and the vendor may read them as international.
        addresses
            .extend(Some(format!("+{number}")).filter(|number| phone::is_valid_number(number)));
    }
    addresses.push(number.into());
    // These are for an entry that was added before `default_region` was set.
    addresses.extend(region.map(|region| region.home_spellings(&addresses[0])).unwrap_or_default());
    addresses.dedup();
    addresses
}

/// Whether this is a phone number whose country cannot be told.
pub fn lacks_country_code(to: &str, region: Option<Region>) -> bool {
    is_digits(&normal_address(to, region))
}

/// Whether this is an e-mail address or a phone number, and not any other text.
pub fn is_address_or_number(text: &str) -> bool {
    let text = clean_recipient(text);
    let number = phone::digits_as_written(text.trim().trim_start_matches("whatsapp:"));
    Mailbox::parse(&text).is_some() || number.is_some_and(|number| number.len() >= 7)
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// A recipient whom someone has named, as the canonical addresses under which the ledger may have
/// them.
pub struct RecipientQuery {
    canonical: String,
    normal: String,
    /// These are the same person.
    pub certain: BTreeSet<String>,
}

impl RecipientQuery {
    pub fn new(text: &str, region: Option<Region>) -> Self {
        let canonical = canonical_address(text);
        let normal = normal_address(text, region);
        let mut certain = BTreeSet::from([canonical.clone(), normal.clone()]);
        if normal.strip_prefix('+').is_some_and(is_digits) {
            let spellings = phone::spellings_without_plus(&normal).into_iter();
            certain.extend(spellings.filter(|digits| normal_address(digits, region) == normal));
            certain.insert(format!("whatsapp:{normal}"));
        }
        Self { canonical, normal, certain }
    }

    pub fn is_certain(&self, to: &str) -> bool {
        self.certain.contains(&canonical_address(to))
    }

    /// The numbers that may be the same, or may be someone else's in another country. Only a search
    /// may use these.
    pub fn near(&self) -> BTreeSet<String> {
        let mut near = BTreeSet::new();
        if self.normal.strip_prefix('+').is_some_and(is_digits) {
            near.extend(phone::spellings_without_plus(&self.normal));
        }
        if is_digits(&self.canonical) {
            // A `+` that is not escaped in a URL arrives as a space.
            near.insert(format!("+{}", self.canonical));
            near.extend(phone::in_any_country(&self.canonical));
        }
        &near - &self.certain
    }

    /// Whether `text`, whose format is unknown, holds this recipient.
    pub fn is_mentioned_in(&self, text: &str) -> bool {
        any_word(text, |word| self.certain.contains(word))
    }
}

/// Whether `text`, whose format is unknown, holds this canonical address.
pub fn mentions_address(text: &str, address: &str) -> bool {
    any_word(text, |word| word == address)
}

/// Tests the canonical form of each whole address or number in `text`.
fn any_word(text: &str, is_wanted: impl Fn(&str) -> bool) -> bool {
    // The text is split in three ways: into phone numbers, e-mail addresses and quoted strings.
    let boundaries: [fn(char) -> bool; 3] = [
        |c| !is_phone_char(c) || c == '/',
        |c| !c.is_alphanumeric() && !"@._+-'".contains(c),
        |c| c == '"',
    ];
    let is_the_address = |word: &str| {
        !word.is_empty() && is_wanted(&canonical_address(word.trim_matches(['.', '\''])))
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
            has(&phone, [r#"{"to":"+15550100"#, r#""\u002B15550100""#, "to=+1-555-0100&x"]),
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
    fn what_pasting_adds_is_removed_and_nothing_else_is() {
        let cases = [
            ("\u{202a}+44\u{a0}7400\u{2011}123456\u{202c}", "+44 7400-123456"),
            ("'+447400123456", "+447400123456"),
            ("＋４４７４００１２３４５６", "+447400123456"),
            ("whatsapp:\u{200e}+447400123456", "whatsapp:+447400123456"),
            ("\u{feff}ada@\u{200b}example.com\u{a0}", "ada@example.com"),
            ("علی\u{200c}رضا\u{a0}<ali@example.com\u{200f}>", "علی\u{200c}رضا <ali@example.com>"),
            ("'ada@example.com", "ada@example.com"),
            ("'o'brien@example.com'", "o'brien@example.com"),
            ("dEvice–Token:1", "dEvice–Token:1"),
        ];
        for (pasted, clean) in cases {
            assert_eq!(clean_recipient(pasted), clean);
        }
    }

    #[test]
    fn a_number_is_certain_only_if_its_country_is() {
        let cases = [
            ("+44 (0)7400 123456", None, "+447400123456", "certain"),
            ("+44 07400 123456", None, "+447400123456", "certain"),
            ("0044 7400 123456", None, "+447400123456", "certain"),
            ("+447400123456", None, "447400123456", "certain"),
            ("+447400123456", None, "whatsapp:+447400123456", "certain"),
            ("07400 123456", Some("GB"), "+447400123456", "certain"),
            ("07700 900123", Some("GB"), "+447700900123", "certain"),
            ("+447400123456", Some("gb"), "07400-123456", "certain"),
            ("(415) 555-0134", Some("US"), "+14155550134", "certain"),
            ("07400 123456", None, "+447400123456", "near"),
            ("+447400123456", None, "07400123456", "near"),
            ("(415) 555-0134", None, "+14155550134", "near"),
            ("(415) 555-0134", None, "+4155550134", "near"),
            ("07400 123456", Some("GB"), "+917400123456", "near"),
            ("+917400123456", Some("GB"), "07400123456", "near"),
            ("13124567890", Some("CN"), "+13124567890", "near"),
            ("131 2456 7890", None, "+13124567890", "near"),
            ("447400123456", Some("DE"), "+447400123456", "certain"),
            ("8 912 345-67-89", None, "+79123456789", "near"),
            ("+14155550134", Some("US"), "+4155550134", "other"),
            ("+390236618300", None, "+39236618300", "other"),
            ("+447400123456", None, "+917400123456", "other"),
            ("12345", None, "+4412345", "other"),
        ];
        for (typed, region, stored, expected) in cases {
            let query = RecipientQuery::new(typed, region.map(|code| code.parse().unwrap()));
            let is_near = query.near().contains(&canonical_address(stored));
            let found = if query.is_certain(stored) {
                "certain"
            } else if is_near {
                "near"
            } else {
                "other"
            };
            assert_eq!(found, expected, "{typed} in {region:?}, and {stored}");
        }
    }
}
