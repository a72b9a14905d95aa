//! Reads an e-mail address, with or without a display name.

use std::{borrow::Cow, fmt};

use email_address::{EmailAddress, Options};
use mail_parser::{Address, HeaderValue, parsers::MessageStream};

/// One e-mail address and its display name, as in `"Lovelace, Ada" <ada@example.com>`.
#[derive(Clone, Debug, PartialEq)]
pub struct Mailbox<'a> {
    /// Without its quotes and escapes.
    pub name: Option<String>,
    pub address: &'a str,
}

impl<'a> Mailbox<'a> {
    /// `None` unless the text is exactly one mailbox.
    pub fn parse(text: &'a str) -> Option<Self> {
        match Self::parse_list(text)?.as_mut_slice() {
            [only] => Some(Self { name: only.name.take(), address: only.address }),
            _ => None,
        }
    }

    /// Reads mailboxes that are separated by commas. `None` unless each of them is valid.
    pub fn parse_list(text: &'a str) -> Option<Vec<Self>> {
        let text = text.trim();
        if !text.contains('@') || text.contains(char::is_control) {
            return None;
        }
        if is_address(text) {
            return Some(vec![Self { name: None, address: text }]);
        }
        let header = format!("{text}\n");
        let HeaderValue::Address(Address::List(list)) =
            MessageStream::new(header.as_bytes()).parse_address()
        else {
            return None;
        };
        // The parser is made for received mail, so it repairs what it can. A repair could change
        // who gets the message, so the address must stand in the text as the parser returns it.
        let read = |parsed: &mail_parser::Addr| {
            let address = parsed.address().filter(|address| is_address(address))?;
            let start = text.rfind(address)?;
            let name = parsed.name().filter(|name| !name.trim().is_empty());
            // Outside quotes, a server could take `eve@example.com <ada@example.com>` for Eve.
            let is_unclear = |name: &str| {
                name.contains(char::is_control) || (name.contains('@') && !text.contains('"'))
            };
            if name.is_some_and(is_unclear) {
                return None;
            }
            Some(Self { name: name.map(Into::into), address: &text[start..start + address.len()] })
        };
        let mailboxes = list.iter().map(read).collect::<Option<Vec<_>>>()?;
        let last = mailboxes.last()?.address;
        let is_closed = text.ends_with(['>', ')']) || text.ends_with(last);
        let has_open_bracket = text.ends_with(&format!("<{last}"));
        if is_closed && !has_open_bracket { Some(mailboxes) } else { None }
    }

    /// The address with its domain in Punycode, which needs no support from a mail server.
    pub fn ascii_domain_address(&self) -> Cow<'a, str> {
        match self.address.rsplit_once('@') {
            Some((user, domain)) if !domain.is_ascii() => match url::Host::parse(domain) {
                Ok(domain) => format!("{user}@{domain}").into(),
                Err(_) => self.address.into(),
            },
            _ => self.address.into(),
        }
    }
}

/// Writes the mailbox so that no vendor can read it as several.
impl fmt::Display for Mailbox<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address = self.address;
        match &self.name {
            None => f.write_str(address),
            Some(name) if name.chars().all(|c| c.is_alphanumeric() || " -'".contains(c)) => {
                write!(f, "{name} <{address}>")
            }
            Some(name) => {
                write!(f, "\"{}\" <{address}>", name.replace('\\', "\\\\").replace('"', "\\\""))
            }
        }
    }
}

/// Some addresses in real use break the standard, such as `ada..l@docomo.ne.jp`. So an address
/// also counts if it has nothing that could split it.
fn is_address(text: &str) -> bool {
    let is_word = |word: &str| {
        !word.is_empty()
            && !word.contains(|c: char| c.is_whitespace() || "@,;:<>()\\\"".contains(c))
    };
    let is_plain = text
        .split_once('@')
        .is_some_and(|(user, domain)| is_word(user) && is_word(domain) && domain.contains('.'));
    is_plain
        || EmailAddress::parse_with_options(text, Options::default().without_display_text()).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_valid_form_of_a_mailbox_is_read_and_can_be_written_again() {
        let forms = [
            ("ada@example.com", None, "ada@example.com"),
            (" <ada@example.com> ", None, "ada@example.com"),
            ("Ada K. Lovelace <ada@example.com>", Some("Ada K. Lovelace"), "ada@example.com"),
            (r#""Lovelace, Ada" <ada@example.com>"#, Some("Lovelace, Ada"), "ada@example.com"),
            (r#""Ada \"A\" L" <ada@example.com>"#, Some(r#"Ada "A" L"#), "ada@example.com"),
            (r#""a@b.example" <ada@example.com>"#, Some("a@b.example"), "ada@example.com"),
            ("ada@example.com (Ada)", Some("Ada"), "ada@example.com"),
            ("Ada (work) <ada@example.com>", Some("Ada (work)"), "ada@example.com"),
            ("=?utf-8?Q?Zo=C3=AB?= <zoe@example.com>", Some("Zoë"), "zoe@example.com"),
            ("Zoë <zoë@bücher.example>", Some("Zoë"), "zoë@bücher.example"),
            (r#""ada, l"@example.com"#, None, r#""ada, l"@example.com"#),
            (r#"Ada <"ada l"@example.com>"#, Some("Ada"), r#""ada l"@example.com"#),
            ("o'brien+tag@example.com", None, "o'brien+tag@example.com"),
            ("ada@[192.0.2.1]", None, "ada@[192.0.2.1]"),
            ("root@localhost", None, "root@localhost"),
            ("ada..l@docomo.example", None, "ada..l@docomo.example"),
        ];
        for (text, name, address) in forms {
            let mailbox = Mailbox::parse(text).expect(text);
            assert_eq!((mailbox.name.as_deref(), mailbox.address), (name, address));
            assert_eq!(Mailbox::parse(&mailbox.to_string()), Some(mailbox));
        }
    }

    #[test]
    fn text_that_is_not_exactly_one_mailbox_is_refused() {
        let texts = [
            "ada",
            "ada@",
            "@example.com",
            "ada@example.com, eve@example.com",
            "ada@example.com; eve@example.com",
            "ada@example.com eve@example.com",
            "<ada@example.com><eve@example.com>",
            "<ada@example.c><om>",
            "Lovelace, Ada <ada@example.com>",
            "eve@example.com <ada@example.com>",
            "Ada <ada@example.com",
            "Team: ada@example.com;",
            "ada@example.com\r\nRCPT TO:<eve@example.com>",
            "=?utf-8?Q?a=0D=0ABcc:_e?= <ada@example.com>",
        ];
        for text in texts {
            assert_eq!(Mailbox::parse(text), None, "{text}");
        }
    }
}
