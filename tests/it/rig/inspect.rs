//! Reads the results of a test: JSON from the API or a command, and the mock's record.

use mock_provider::MockProvider;
use serde_json::Value;

/// The recipient of each message that this vendor delivered, in order of delivery.
pub fn recipients_of(mock: &MockProvider) -> Vec<String> {
    mock.record().delivered.into_iter().map(|message| message.to).collect()
}

/// The entries in a notification's history that record this kind of event.
pub fn history_entries<'a>(record: &'a Value, event: &str) -> Vec<&'a Value> {
    record["history"].as_array().unwrap().iter().filter(|entry| entry["event"] == event).collect()
}

/// The states that a notification went through, with consecutive duplicates removed.
pub fn state_history(record: &Value) -> Vec<&str> {
    let history = record["history"].as_array().unwrap().iter();
    let mut states: Vec<_> = history.map(|entry| entry["state"].as_str().unwrap()).collect();
    states.dedup();
    states
}

/// The values of these fields of an object, as an array.
pub fn pick<const N: usize>(object: &Value, names: [&str; N]) -> Value {
    names.iter().map(|&name| object[name].clone()).collect()
}

/// Applies [`pick`] to each of a list's `items`.
pub fn pick_each<const N: usize>(list: &Value, names: [&str; N]) -> Value {
    list["items"].as_array().unwrap().iter().map(|item| pick(item, names)).collect()
}

pub fn timestamp(value: &Value) -> jiff::Timestamp {
    value.as_str().unwrap().parse().unwrap()
}

#[track_caller]
pub fn assert_contains(text: impl AsRef<str>, parts: &[&str]) {
    for part in parts {
        assert!(text.as_ref().contains(part), "{part:?} is not in:\n{}", text.as_ref());
    }
}
