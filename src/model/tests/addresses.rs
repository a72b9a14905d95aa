//! Which spellings of a phone number or an e-mail address are the same recipient.

use crate::model::*;

fn region(code: &str) -> Option<Region> {
    Some(code.parse().unwrap())
}

#[test]
fn a_number_in_arabic_or_persian_digits_is_sent_in_ascii_digits() {
    assert_eq!(clean_recipient("+٢٠١٠١٢٣٤٥٦٧٨"), "+201012345678");
    assert_eq!(clean_recipient("whatsapp:+۹۸۹۱۲۳۴۵۶۷۸۹"), "whatsapp:+989123456789");
}

#[test]
fn a_suppression_under_any_spelling_of_a_number_stops_a_message_to_it() {
    assert_eq!(
        suppressing_addresses("07400 123456", region("GB")),
        ["+447400123456", "07400123456", "7400123456"]
    );
    assert_eq!(
        suppressing_addresses("whatsapp:+447400123456", None),
        ["whatsapp:+447400123456", "+447400123456"]
    );
    assert_eq!(suppressing_addresses("Ada <ADA@example.com>", region("GB")), ["ada@example.com"]);
}

#[test]
fn a_national_number_lacks_a_country_code_unless_the_config_has_a_region() {
    assert_eq!(
        [None, region("GB")].map(|at| lacks_country_code("07400 123456", at)),
        [true, false]
    );
}

#[test]
fn a_short_code_or_a_word_is_neither_an_address_nor_a_number() {
    let texts = ["ada@example.com", "555-0100", "whatsapp:+15550100", "123456", "unknown"];
    assert_eq!(texts.map(is_address_or_number), [true, true, true, false, false]);
}

#[test]
fn a_text_mentions_a_recipient_under_any_certain_spelling() {
    let query = RecipientQuery::new("+44 7400 123456", region("GB"));

    let texts = ["to=07400123456", "/send/+447400123456/1", "to=07400123457"];
    assert_eq!(texts.map(|text| query.is_mentioned_in(text)), [true, true, false]);
}

#[test]
fn an_international_domain_is_the_same_as_its_punycode() {
    assert_eq!(canonical_address("Zoë@Bücher.example"), "zoë@xn--bcher-kva.example");
}

#[test]
fn a_number_is_found_between_letters_in_a_path_and_as_a_quoted_token() {
    let phone = canonical_address("+1 555 0100");

    assert!(mentions_address("tel +1 (555) 0100 ext", &phone));
    assert!(mentions_address("v2/+1 555 0100/7", &phone));
    assert!(mentions_address(r#"{"to":"device:A1=="}"#, "device:a1=="));
}

#[test]
fn text_with_a_letter_or_a_misplaced_plus_is_not_read_as_a_number() {
    for text in ["order 1234567", "1234567+8", "+ -"] {
        assert_eq!(canonical_address(text), text);
    }
}

#[test]
fn ten_digits_that_are_valid_at_home_are_not_read_as_a_foreign_number() {
    // With a + before them, these digits are a valid number in Norway.
    assert_eq!(normal_address("4721234567", region("IN")), "+914721234567");
}

#[test]
fn eleven_digits_have_a_country_code_unless_they_are_a_national_number_of_china_or_brazil() {
    let numbers = ["33612345678", "13812345678", "11961234567"];
    assert_eq!(numbers.map(|number| lacks_country_code(number, None)), [false, true, true]);
}

#[test]
fn a_display_name_is_quoted_only_if_it_needs_to_be() {
    for text in ["Ada O'Brien-King <ada@example.com>", r#""Lovelace, Ada" <ada@example.com>"#] {
        assert_eq!(Mailbox::parse(text).unwrap().to_string(), text);
    }
}

#[test]
fn an_ascii_domain_is_sent_as_it_was_written() {
    let address = Mailbox::parse("ada@Example.COM").unwrap().ascii_domain_address();
    assert_eq!(address, "ada@Example.COM");
}
