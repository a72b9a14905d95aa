//! Picks, from the messages that Twilio lists for a number, those that may be ours. They lack our
//! key, so they are shown to an operator and are never evidence.

use std::time::Duration;

use jiff::fmt::rfc2822::DateTimeParser;
use serde_json::Value;

use crate::{
    model::{PossibleMatch, Time},
    providers::{common::json, lookup::LookupQuery},
};

pub const CLOCK_SKEW: Duration = Duration::from_secs(60);

pub fn created_at(listed: &Value) -> Option<Time> {
    let at = DateTimeParser::new().parse_timestamp(listed["date_created"].as_str()?).ok()?;
    Some(Time::from_millis(at.as_millisecond()))
}

pub fn possible_match(listed: &Value, query: &LookupQuery) -> Option<PossibleMatch> {
    let (first, last) = query.period;
    let created_at =
        created_at(listed).filter(|at| (first - CLOCK_SKEW..=last + CLOCK_SKEW).contains(at))?;
    let ours = query.message.body.as_deref().unwrap_or_default();
    let theirs = listed["body"].as_str().unwrap_or_default();
    // Twilio's redaction empties the body, and a trial account puts words in front of it.
    let is_alike = theirs.is_empty() || wording(theirs).ends_with(&wording(ours));
    if !is_alike || listed["direction"] != "outbound-api" {
        return None;
    }
    let message_id = json::message_id(&listed["sid"])?;
    let status = json::scalar_text(&listed["status"])?;
    Some(PossibleMatch { message_id, status, created_at })
}

/// The letters and digits of a text, without its links. Twilio's Smart Encoding replaces
/// punctuation, spaces and full-width characters, and its link shortening replaces links.
fn wording(text: &str) -> String {
    let plain: String = text.chars().map(to_half_width).flat_map(char::to_lowercase).collect();
    let plain = plain.replace('¼', "1/4").replace('½', "1/2").replace('¾', "3/4");
    let mut wording = String::new();
    let mut is_in_link = false;
    for (at, c) in plain.char_indices() {
        if ["http://", "https://", "www."].iter().any(|start| plain[at..].starts_with(start)) {
            is_in_link = true;
        } else if c.is_whitespace() {
            is_in_link = false;
        }
        // Unicode counts these as letters, though they are used as quotes, accents and `!`.
        let is_mark = matches!(c, '\u{2b0}'..='\u{2ff}' | '\u{1c3}');
        if c.is_alphanumeric() && !is_mark && !is_in_link {
            wording.push(c);
        }
    }
    wording
}

/// A full-width character's ASCII form.
fn to_half_width(c: char) -> char {
    match c {
        '\u{ff01}'..='\u{ff5e}' => char::from_u32(u32::from(c) - 0xfee0).unwrap_or(c),
        _ => c,
    }
}
