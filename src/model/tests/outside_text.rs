//! Text from outside that the rules keep or quote.

use crate::model::*;

#[test]
fn quoted_text_is_as_it_was_typed_except_for_what_could_disguise_a_sentence() {
    assert_eq!(quoted("Zoë's \"note\"\n\tend"), "\"Zoë's \"note\"\n\tend\"");
    assert_eq!(quoted("a\u{1b}[2J\u{202e}b"), r#""a\u{1b}[2J\u{202e}b""#);
}

#[test]
fn a_traceparent_loses_the_fields_of_a_later_version_and_a_malformed_one_is_ignored() {
    let valid = format!("00-{}-{}-01", "a".repeat(32), "b".repeat(16));
    let read = |text: &str| TraceParent::parse(text).map(|parent| parent.as_str().to_owned());

    assert_eq!(read(&format!("{valid}-more")), Some(valid.clone()));
    assert_eq!(read(&valid.replace('a', "z")), None);
    assert_eq!(read(&valid[1..]), None);
}
