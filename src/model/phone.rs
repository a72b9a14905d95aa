//! Phone numbers, and the ways in which people write them.
//!
//! A number that starts with `+` needs no knowledge of any country, so the usual notification never
//! loads libphonenumber's tables.

use std::{collections::BTreeSet, str::FromStr};

use phonenumber::{Mode, PhoneNumber, country, metadata::DATABASE};

/// Anything shorter is a short code or an extension, which no other spelling can stand for.
const SHORTEST_NUMBER: usize = 7;
const LONGEST_NUMBER: usize = 18;
/// Every other calling code has three digits, except 1 and 7.
const TWO_DIGIT_CODES: [u8; 44] = [
    20, 27, 30, 31, 32, 33, 34, 36, 39, 40, 41, 43, 44, 45, 46, 47, 48, 49, 51, 52, 53, 54, 55, 56,
    57, 58, 60, 61, 62, 63, 64, 65, 66, 81, 82, 84, 86, 90, 91, 92, 93, 94, 95, 98,
];

/// The countries whose numbers have eleven digits and no leading 0, and so look international.
const LONG_NATIONAL_NUMBERS: [country::Id; 2] = [country::Id::CN, country::Id::BR];

/// The config's `default_region`: the country in which a number without a country code is read.
#[derive(Clone, Copy, Debug)]
pub struct Region(country::Id);

impl Region {
    /// The digits that someone in this region might write for a number in E.164 form. A foreign
    /// number has none.
    pub fn home_spellings(self, number: &str) -> Vec<String> {
        let Some(country) = DATABASE.by_id(self.0.as_ref()) else { return Vec::new() };
        let Some(national) = number.strip_prefix(&format!("+{}", country.country_code())) else {
            return Vec::new();
        };
        let with_prefix = country.national_prefix().map(|prefix| format!("{prefix}{national}"));
        with_prefix.into_iter().chain([national.into()]).collect()
    }
}

impl FromStr for Region {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let why = "must be a country's two-letter ISO code, such as \"GB\" or \"US\"";
        let country: country::Id = text.trim().to_ascii_uppercase().parse().map_err(|_| why)?;
        // The tables load on first use. Load them with the config, and not inside a transaction.
        DATABASE.by_id(country.as_ref());
        Ok(Self(country))
    }
}

pub fn is_phone_char(c: char) -> bool {
    c.is_ascii_digit() || " +-()./".contains(c)
}

/// A number's digits, after its `+` if it has one. `None` if the text is not written like a number.
pub fn digits_as_written(text: &str) -> Option<String> {
    let rest = text.trim_start_matches(['(', ' ']).strip_prefix('+');
    if !text.chars().all(is_phone_char) || rest.unwrap_or(text).contains('+') {
        return None;
    }
    let digits_of = |text: &str| text.chars().filter(char::is_ascii_digit).collect::<String>();
    let Some(rest) = rest else { return Some(digits_of(text)).filter(|digits| !digits.is_empty()) };
    // The 0 of `+44 (0)7400` and `+44 07400` is dialled only at home. In Italy it is part of the
    // number, which the library knows.
    let number = format!("+{}", digits_of(&rest.replace("(0)", "")));
    if national_part(&number[1..]).starts_with('0')
        && let Some(parsed) = parse(&number, None).filter(PhoneNumber::is_valid)
    {
        return Some(e164(&parsed));
    }
    Some(number).filter(|number| number.len() > 1)
}

/// The number in E.164 form, given only its digits. `None` if its country cannot be told.
pub fn with_country_code(digits: &str, region: Option<Region>) -> Option<String> {
    if !(SHORTEST_NUMBER..=LONGEST_NUMBER).contains(&digits.len()) {
        return None;
    }
    let at_home = region.and_then(|region| parse(digits, Some(region)));
    if let Some(number) = at_home.as_ref().filter(|number| number.is_valid()) {
        // 447400123456 is valid in Germany too, but a German would write it with a 0 first.
        let is_abroad = digits.len() > 10
            && !is_written_at_home(number, digits)
            && is_valid_number(&format!("+{digits}"));
        if !is_abroad {
            return Some(e164(number));
        }
    }
    let is_long_national = |id| {
        parse(digits, Some(Region(id)))
            .is_some_and(|number| number.is_valid() && is_written_at_home(&number, digits))
    };
    if region.is_none()
        && digits.len() == 11
        && LONG_NATIONAL_NUMBERS.into_iter().any(is_long_national)
    {
        return None;
    }
    if let Some(rest) = digits.strip_prefix("00") {
        return Some(format!("+{rest}"));
    }
    // Many vendors take a number with its country code and no `+`. Up to ten digits are more likely
    // to be a national number, except after North America's 1.
    if !digits.starts_with('0') && (digits.len() > 10 || digits.starts_with('1')) {
        return Some(format!("+{digits}"));
    }
    // A test number is not valid, and is still read as one of the region's.
    at_home.as_ref().map(e164)
}

fn is_written_at_home(number: &PhoneNumber, digits: &str) -> bool {
    number
        .format()
        .mode(Mode::National)
        .to_string()
        .chars()
        .filter(char::is_ascii_digit)
        .eq(digits.chars())
}

/// Whether a number in E.164 form can exist.
pub fn is_valid_number(number: &str) -> bool {
    parse(number, None).is_some_and(|number| number.is_valid())
}

/// The digits that someone might write for a number in E.164 form, at home or abroad.
pub fn spellings_without_plus(number: &str) -> Vec<String> {
    let digits = number.trim_start_matches('+');
    let national = national_part(digits);
    let from_abroad = ["", "00", "011"].map(|prefix| format!("{prefix}{digits}"));
    let at_home = ["", "0", "8", "06"].map(|prefix| format!("{prefix}{national}"));
    from_abroad
        .into_iter()
        .chain(at_home)
        .filter(|digits| digits.len() >= SHORTEST_NUMBER)
        .collect()
}

/// Every number that these digits could be, if they were dialled at home in some country.
pub fn in_any_country(digits: &str) -> BTreeSet<String> {
    let mut nationals = BTreeSet::from([digits, digits.trim_start_matches('0')]);
    // Russia and its neighbours dial 8 where most countries dial 0, and Hungary dials 06.
    nationals.extend(["8", "06"].iter().filter_map(|prefix| digits.strip_prefix(prefix)));
    nationals.retain(|national| (SHORTEST_NUMBER..=LONGEST_NUMBER).contains(&national.len()));
    let codes: BTreeSet<_> = DATABASE.iter().map(|country| country.country_code()).collect();
    let mut numbers = BTreeSet::new();
    for national in nationals {
        numbers.extend([national.into(), format!("0{national}"), format!("+{national}")]);
        for code in &codes {
            numbers.extend([format!("+{code}{national}"), format!("{code}{national}")]);
        }
    }
    numbers
}

/// The digits after the calling code.
fn national_part(digits: &str) -> &str {
    let first_two = digits.get(..2).and_then(|code| code.parse().ok());
    let code_length = match first_two {
        _ if digits.starts_with(['1', '7']) => 1,
        Some(code) if TWO_DIGIT_CODES.contains(&code) => 2,
        _ => 3,
    };
    digits.get(code_length..).unwrap_or_default()
}

fn parse(text: &str, region: Option<Region>) -> Option<PhoneNumber> {
    if text.len() > LONGEST_NUMBER {
        return None;
    }
    phonenumber::parse(region.map(|region| region.0), text).ok()
}

fn e164(number: &PhoneNumber) -> String {
    number.format().mode(Mode::E164).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_calling_code_that_the_library_knows_is_split_from_its_number() {
        for country in DATABASE.iter() {
            assert_eq!(national_part(&format!("{}1234567", country.country_code())), "1234567");
        }
    }
}
