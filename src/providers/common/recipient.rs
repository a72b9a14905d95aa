//! Whether a vendor's record names our recipient, however the vendor spells it.

use serde_json::Value;

use super::{json, phone::is_same_number};

/// Prefixes that say only that an address or a number follows.
const SCHEMES: [&str; 3] = ["mailto:", "tel:", "sms:"];

/// Whether a vendor record is for someone other than `to`. `named` is the record's recipient, or
/// its list of recipients. The answer is false if the record names no one.
pub fn names_another(named: &Value, to: &str) -> bool {
    let listed = named.as_array().map_or(std::slice::from_ref(named), Vec::as_slice);
    let names: Vec<_> = listed.iter().filter_map(json::scalar_text).collect();
    !names.is_empty() && !names.iter().any(|name| is_same_recipient(name, to))
}

pub fn is_same_recipient(one: &str, other: &str) -> bool {
    let one = normalise(one);
    let other = normalise(other);
    if one == other {
        return true;
    }
    if let (Some(one), Some(other)) = (one.rsplit_once('@'), other.rsplit_once('@')) {
        // A domain may be written in Unicode or in Punycode.
        let domain = url::Host::parse(one.1).ok();
        return one.0 == other.0 && domain.is_some() && domain == url::Host::parse(other.1).ok();
    }
    // A vendor may leave out the `whatsapp:` of `whatsapp:+15550100`.
    let without_channel = |text| str::strip_prefix(text, "whatsapp:").unwrap_or(text);
    is_same_number(without_channel(&one), without_channel(&other))
}

/// The recipient in lower case, without a display name or a scheme.
fn normalise(recipient: &str) -> String {
    let recipient = recipient.trim().to_lowercase();
    let mut bare = recipient.as_str();
    if let Some((name, address)) = bare.strip_suffix('>').and_then(|rest| rest.rsplit_once('<'))
        && address.contains('@')
        && !name.contains('>')
    {
        bare = address.trim();
    }
    SCHEMES.iter().find_map(|scheme| bare.strip_prefix(scheme)).unwrap_or(bare).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recipient_is_recognised_in_any_spelling() {
        let pairs = [
            ("+447400123456", "447400123456"),
            ("+447400123456", "0044 7400 123456"),
            ("+447400123456", "+44 (0)7400 123456"),
            ("+447400123456", "07400 123456"),
            ("+447400123456", "tel:+44-7400-123456"),
            ("+447400123456", "whatsapp:+447400123456"),
            ("447400123456", "07400123456"),
            ("+14155550134", "(415) 555-0134"),
            ("+390612345678", "06 1234 5678"),
            ("+8613900000000", "13900000000"),
            ("ada@shop.example", "\"Lovelace, Ada\" <ADA@Shop.example>"),
            ("ada@shop.example", " mailto:ada@shop.example "),
            ("ada@bücher.example", "ada@xn--bcher-kva.example"),
            ("User-1", "user-1"),
        ];
        for (one, other) in pairs {
            assert!(is_same_recipient(one, other) && is_same_recipient(other, one), "{other}");
        }
    }

    #[test]
    fn no_one_else_is_taken_for_our_recipient() {
        let pairs = [
            ("+447400123456", "+447400123457"),
            ("+447400123456", "+17400123456"),
            ("+447400123456", "+7400123456"),
            ("+447400123456", "17400123456"),
            ("+447400123456", "400123456"),
            ("+447400123456", "4474001234567"),
            ("+447400123456", "+4474****3456"),
            ("+447400123456", "447400123456@sms.example"),
            ("4155550134", "55550134"),
            ("ada@shop.example", "ada+1@shop.example"),
            ("ada@shop.example", "ada@shop.example.org"),
            ("ada@shop.example", "ada@shop.example <eve@shop.example>"),
            ("user-0012345678", "user-12345678"),
            ("00123", "123"),
        ];
        for (one, other) in pairs {
            assert!(!is_same_recipient(one, other) && !is_same_recipient(other, one), "{other}");
        }
    }
}
