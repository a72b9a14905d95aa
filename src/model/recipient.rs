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

/// One spelling for all the ways in which an address is written: no display name, no capitals, and
/// of a phone number only the digits.
pub fn canonical_address(to: &str) -> String {
    let to = mail_address(to.trim()).unwrap_or(to.trim());
    let digits: String = to.chars().filter(char::is_ascii_digit).collect();
    if to.chars().all(is_in_numbers) && !digits.is_empty() { digits } else { to.to_lowercase() }
}

fn is_in_numbers(c: char) -> bool {
    c.is_ascii_digit() || " +-().".contains(c)
}

/// Whether a text of unknown form holds this canonical address as a whole.
pub fn mentions(text: &str, address: &str) -> bool {
    let boundaries: [fn(char) -> bool; 3] =
        [|c| !is_in_numbers(c), |c| !c.is_alphanumeric() && !"@._+-'".contains(c), |c| c == '"'];
    let is_it = |word: &str| {
        !word.is_empty() && canonical_address(word.trim_matches(['.', '\''])) == address
    };
    let text = unescaped(text);
    boundaries.into_iter().any(|boundary| text.split(boundary).any(is_it))
}

/// Reads JSON's escapes in text that need not be JSON. All but `\u` stand between words.
fn unescaped(text: &str) -> String {
    let mut pieces = text.split('\\');
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |mut text, piece| {
        let code =
            piece.strip_prefix('u').and_then(|it| u32::from_str_radix(it.get(..4)?, 16).ok());
        match code.and_then(char::from_u32) {
            Some(c) => text.extend([c].into_iter().chain(piece.chars().skip(5))),
            None => text.extend(['"'].into_iter().chain(piece.chars().skip(1))),
        }
        text
    })
}

/// Enough of a recipient to tell rows apart, and too little to reach anyone.
pub fn mask(to: &str) -> String {
    match mail_address(to).and_then(|address| address.split_once('@')) {
        Some((user, domain)) => format!("{user:.1}***@{domain}"),
        None => {
            let length = to.chars().count();
            let (start, end) = ((length / 4).min(3), (length / 3).min(4));
            format!("{to:.start$}***{}", to.chars().skip(length - end).collect::<String>())
        }
    }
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
    fn an_address_is_found_however_it_is_written_and_never_as_part_of_another() {
        let (phone, mail) =
            (canonical_address("+1 (555) 010-0"), canonical_address("Ada <ADA@shop.example>"));
        let has = |address: &str, texts: [&str; 3]| texts.map(|text| mentions(text, address));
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
        let masked = ["+447700900123", "Ada <ada@shop.example>", "é1", ""].map(mask);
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
        ];
        assert_eq!(allowed.map(|to| list.allows(to)), [true; 4]);
        assert_eq!(barred.map(|to| list.allows(to)), [false; 11]);
    }
}
