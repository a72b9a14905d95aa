//! Who a message is for, and who may be sent one.

/// The address in `ada@example.com` or `Ada <ada@example.com>`. Text that a mail server could read
/// as several recipients has none.
pub fn mail_address(to: &str) -> Option<&str> {
    let (name, address) = to.strip_suffix('>').map_or(Some(("", to)), |it| it.split_once('<'))?;
    let (user, domain) = address.split_once('@')?;
    let is_plain = |text: &str| !text.contains(['@', ',', ';', ':', '<', '>', '(', ')', '\\']);
    let is_word = |text: &str| {
        is_plain(text)
            && !text.is_empty()
            && !text.contains(|c: char| c.is_whitespace() || c == '"')
    };
    (is_plain(name) && is_word(user) && is_word(domain) && domain.contains('.')).then_some(address)
}

/// `allow_recipients`: each pattern is a recipient, with at most one `*`.
#[derive(Debug)]
pub struct AllowList(Vec<String>);

impl AllowList {
    /// The error is the position of the first pattern that cannot be used.
    pub fn new(patterns: Vec<String>) -> Result<Self, usize> {
        match patterns.iter().position(|it| it.trim().is_empty() || it.matches('*').count() > 1) {
            Some(position) => Err(position),
            None => Ok(Self(patterns.iter().map(|it| it.trim().to_ascii_lowercase()).collect())),
        }
    }

    pub fn allows(&self, to: &str) -> bool {
        // To an SMS vendor, a number in the name could be the recipient.
        let has_number =
            to.split_once('<').is_some_and(|(name, _)| name.contains(char::is_numeric));
        let to = mail_address(to).filter(|_| !has_number).unwrap_or(to).to_ascii_lowercase();
        // No separator and no `@`, so that a second recipient cannot hide in the part that varies.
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
        ];
        assert_eq!(allowed.map(|to| list.allows(to)), [true; 4]);
        assert_eq!(barred.map(|to| list.allows(to)), [false; 11]);
    }
}
