//! What a correction changes in an archived message.

use std::time::{Duration, Instant};

use maud::{Markup, html};
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

/// Past this the diff is still right, and only coarser.
const PATIENCE: Duration = Duration::from_millis(200);
/// How many unchanged words are shown on each side of a change.
const CONTEXT: usize = 150;

pub fn show(archived: &str, corrected: &str) -> Markup {
    let (old, new) = (words(archived), words(corrected));
    let deadline = Some(Instant::now() + PATIENCE);
    let changes = capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline);
    let changes: Vec<_> = changes.iter().map(|it| it.as_tag_tuple()).collect();
    html! {
        div.diff {
            strong.small { "− Archived" }
            pre {
                @for (tag, range, _) in changes.iter().filter(|it| it.0 != DiffTag::Insert) {
                    @let words = &old[range.clone()];
                    @if *tag == DiffTag::Equal { (unchanged(words)) }
                    @else { del { (words.concat()) } }
                }
            }
            strong.small { "+ Corrected" }
            pre {
                @for (tag, _, range) in changes.iter().filter(|it| it.0 != DiffTag::Delete) {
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
        @if words.len() > 3 * CONTEXT {
            (words[..CONTEXT].concat())
            span.gap { "unchanged text left out" }
            (words[words.len() - CONTEXT..].concat())
        } @else {
            (words.concat())
        }
    }
}

/// A message is usually one line of JSON with no spaces, so each mark counts as a word.
fn words(text: &str) -> Vec<&str> {
    let is_mark = |it: char| !it.is_alphanumeric();
    let pieces = text.split_inclusive(is_mark).flat_map(|piece| {
        let (word, mark) = piece.split_at(piece.trim_end_matches(is_mark).len());
        [word, mark]
    });
    pieces.filter(|it| !it.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_words_that_changed_are_marked_even_in_a_long_message() {
        let filler = "na ".repeat(5000);
        let (old, new) =
            (format!(r#"{{"a":"{filler}","text":1}}"#), format!(r#"{{"a":"{filler}","body":1}}"#));

        let shown = show(&old, &new).into_string();

        assert!(shown.contains("<del>text</del>") && shown.contains("<ins>body</ins>"), "{shown}");
        assert_eq!((shown.matches("<del>").count(), shown.matches("<ins>").count()), (1, 1));
        assert!(shown.len() < filler.len() / 4);
    }
}
