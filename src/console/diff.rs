//! Shows, word by word, what a correction changes in an archived message.

use std::time::{Duration, Instant};

use maud::{Markup, html};
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

/// A diff that runs out of time is still correct, but marks more text as changed.
const DIFF_TIMEOUT: Duration = Duration::from_millis(200);
/// How many unchanged words are shown on each side of a change.
const CONTEXT_WORDS: usize = 150;

pub fn render(archived: &str, corrected: &str) -> Markup {
    let old = words(archived);
    let new = words(corrected);
    let deadline = Some(Instant::now() + DIFF_TIMEOUT);
    let changes = capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline);
    let changes: Vec<_> = changes.iter().map(|change| change.as_tag_tuple()).collect();
    html! {
        div.diff {
            strong.small { "− Archived" }
            pre {
                @for (tag, range, _) in changes.iter().filter(|(tag, ..)| *tag != DiffTag::Insert) {
                    @let words = &old[range.clone()];
                    @if *tag == DiffTag::Equal { (unchanged(words)) }
                    @else { del { (words.concat()) } }
                }
            }
            strong.small { "+ Corrected" }
            pre {
                @for (tag, _, range) in changes.iter().filter(|(tag, ..)| *tag != DiffTag::Delete) {
                    @let words = &new[range.clone()];
                    @if *tag == DiffTag::Equal { (unchanged(words)) }
                    @else { ins { (words.concat()) } }
                }
            }
        }
    }
}

fn unchanged(words: &[&str]) -> Markup {
    html! {
        @if words.len() > 3 * CONTEXT_WORDS {
            (words[..CONTEXT_WORDS].concat())
            span.gap { "unchanged text left out" }
            (words[words.len() - CONTEXT_WORDS..].concat())
        } @else {
            (words.concat())
        }
    }
}

/// Splits text into words. A message is usually one line of JSON with no spaces, so every character
/// that is not a letter or a digit separates words, and counts as a word itself.
fn words(text: &str) -> Vec<&str> {
    let is_separator = |c: char| !c.is_alphanumeric();
    let pieces = text.split_inclusive(is_separator).flat_map(|piece| {
        let (word, separator) = piece.split_at(piece.trim_end_matches(is_separator).len());
        [word, separator]
    });
    pieces.filter(|piece| !piece.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_words_that_changed_are_marked_even_in_a_long_message() {
        let filler = "na ".repeat(5000);
        let old = format!(r#"{{"a":"{filler}","text":1}}"#);
        let new = format!(r#"{{"a":"{filler}","body":1}}"#);

        let shown = render(&old, &new).into_string();

        assert!(shown.contains("<del>text</del>") && shown.contains("<ins>body</ins>"), "{shown}");
        assert_eq!((shown.matches("<del>").count(), shown.matches("<ins>").count()), (1, 1));
        assert!(shown.len() < filler.len() / 4);
    }
}
