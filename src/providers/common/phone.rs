//! Phone numbers: which country one is in, and whether two spellings are the same number.

/// The calling codes with two digits. 1 and 7 have one digit, and all others have three.
const TWO_DIGIT_CODES: [u8; 44] = [
    20, 27, 30, 31, 32, 33, 34, 36, 39, 40, 41, 43, 44, 45, 46, 47, 48, 49, 51, 52, 53, 54, 55, 56,
    57, 58, 60, 61, 62, 63, 64, 65, 66, 81, 82, 84, 86, 90, 91, 92, 93, 94, 95, 98,
];
/// The ranges of +44 that belong to Guernsey, Jersey and the Isle of Man.
const CROWN_DEPENDENCIES: [&str; 19] = [
    "1481", "7781", "7839", "79111", "79117", "1534", "7509", "77003", "77007", "77008", "7797",
    "7829", "7937", "1624", "74576", "7524", "7620", "7624", "7924",
];
/// Anything shorter is a short code or an ID, and has only one spelling.
const FEWEST_DIGITS: usize = 7;

struct Number {
    /// Without the `+` or `00`.
    digits: String,
    /// The number was written with a `+` or `00`, so it starts with a calling code.
    is_international: bool,
}

impl Number {
    fn parse(text: &str) -> Option<Self> {
        let is_punctuation = |c: char| c.is_whitespace() || "-.()/".contains(c);
        let mut compact = text.replace(is_punctuation, "");
        if compact.starts_with('+') || compact.starts_with("00") {
            // As in +44 (0)7400 123456, where the 0 is dialled only at home.
            compact = text.replace("(0)", "").replace(is_punctuation, "");
        }
        let international = compact.strip_prefix('+').or(compact.strip_prefix("00"));
        let digits = international.unwrap_or(&compact);
        if digits.len() < FEWEST_DIGITS || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        Some(Self { digits: digits.to_owned(), is_international: international.is_some() })
    }

    /// Splits the number into its calling code and the national number.
    fn split(&self) -> (&str, &str) {
        let has_two_digit_code =
            self.digits[..2].parse().is_ok_and(|code| TWO_DIGIT_CODES.contains(&code));
        let length = match self.digits.as_bytes()[0] {
            b'1' | b'7' => 1,
            _ if has_two_digit_code => 2,
            _ => 3,
        };
        self.digits.split_at(length)
    }

    /// Whether this number is `full` as it would be written within its own country.
    fn is_national_form_of(&self, full: &Self) -> bool {
        let is_long = full.digits.len() > 10 && !full.digits.starts_with('0');
        if self.is_international || !(full.is_international || is_long) {
            return false;
        }
        let (_, national) = full.split();
        self.digits == national || self.digits.strip_prefix('0') == Some(national)
    }
}

/// If both numbers have a calling code, every digit must agree. Otherwise one may be the national
/// form of the other.
pub(super) fn is_same_number(one: &str, other: &str) -> bool {
    let Some(one) = Number::parse(one) else { return false };
    let Some(other) = Number::parse(other) else { return false };
    one.digits == other.digits || one.is_national_form_of(&other) || other.is_national_form_of(&one)
}

/// The start of an international number that tells its country, such as `+33`. Where countries
/// share a calling code, the prefix includes the range, as in `+1 876`. So one country may have
/// several prefixes.
pub fn country_prefix(to: &str) -> Option<String> {
    let number = Number::parse(to).filter(|number| number.is_international)?;
    let (code, national) = number.split();
    let range = match code {
        "1" | "262" => &national[..3],
        "7" | "599" => &national[..1],
        "44" => {
            CROWN_DEPENDENCIES.into_iter().find(|range| national.starts_with(range)).unwrap_or("")
        }
        _ => "",
    };
    Some(format!("+{code} {range}").trim_end().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_prefix_spans_two_countries() {
        let prefixes = [
            ("+33612345678", Some("+33")),
            ("00353 85 123 4567", Some("+353")),
            ("+14155550134", Some("+1 415")),
            ("+18765550134", Some("+1 876")),
            ("+77010000000", Some("+7 7")),
            ("+79010000000", Some("+7 9")),
            ("+447400123456", Some("+44")),
            ("+447781123456", Some("+44 7781")),
            ("07400123456", None),
            ("+4", None),
        ];
        for (number, prefix) in prefixes {
            assert_eq!(country_prefix(number).as_deref(), prefix, "{number}");
        }
    }
}
