//! Puts someone's own text, such as a note or an ID, inside a sentence.

/// The text in double quotes, as it was typed. Only the characters that could disguise the rest of
/// the sentence are escaped: controls other than line breaks and tabs, and changes of direction.
pub fn quoted(text: impl AsRef<str>) -> String {
    let mut quoted = String::from('"');
    for c in text.as_ref().chars() {
        let changes_direction = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if changes_direction || (c.is_control() && !matches!(c, '\n' | '\t')) {
            quoted.extend(c.escape_default());
        } else {
            quoted.push(c);
        }
    }
    quoted + "\""
}
