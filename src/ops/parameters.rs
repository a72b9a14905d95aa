//! Parameters that several operations share. Each is written the same way in a flag, a query
//! string and JSON.

use std::{fmt, str::FromStr, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

use super::error::{OpError, Result};
use crate::{
    config::{one_of, parse_duration},
    model::Time,
};

const MAX_NOTE_CHARS: usize = 2000;

/// Declares a newtype that is parsed from text with `$parse`, and serialized with its `Display`.
macro_rules! text_parameter {
    ($name:ident($inner:ty), $parse:expr) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(try_from = "String", into = "String")]
        #[schemars(inline, with = "String")]
        pub struct $name(pub $inner);

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                $parse(text).map(Self).map_err(String::from)
            }
        }

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }

        impl From<$name> for String {
            fn from(value: $name) -> Self {
                value.to_string()
            }
        }
    };
}

text_parameter!(DurationParam(Duration), parse_duration);
text_parameter!(PageCursor(i64), parse_cursor);
text_parameter!(NameValue((String, String)), parse_name_value);

impl fmt::Display for DurationParam {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}ms", self.0.as_millis())
    }
}

impl fmt::Display for PageCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for NameValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, value) = &self.0;
        write!(f, "{name}={value}")
    }
}

fn parse_cursor(text: &str) -> Result<i64, &'static str> {
    text.parse().map_err(|_| "pass the last page's `next`")
}

/// Parses `NAME=VALUE`, or else `NAME:VALUE`.
pub fn parse_name_value(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').or(text.split_once(':')).ok_or("write it as NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

pub fn parse_time(text: &str) -> Result<Time, &'static str> {
    text.parse().map_err(|_| "write it with its zone, as in 2031-01-31T09:00:00Z")
}

/// Parses a variant's name. The error lists the valid names.
pub fn parse_enum<T: FromStr + IntoEnumIterator + fmt::Display>(text: &str) -> Result<T, String> {
    text.parse().map_err(|_| format!("use one of {}", one_of(T::iter())))
}

/// The part of a list's filter that selects by age.
#[derive(Clone, Default, PartialEq, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct AgeFilter {
    /// Only those that are at least this old, such as 15m
    #[arg(long, value_name = "DURATION")]
    pub older_than: Option<DurationParam>,
    /// Only those that are at most this old
    #[arg(long, value_name = "DURATION")]
    pub newer_than: Option<DurationParam>,
}

impl AgeFilter {
    /// Returns the latest time that matches, and then the earliest.
    pub fn bounds(&self, now: Time) -> (Option<Time>, Option<Time>) {
        let ago = |age: &Option<DurationParam>| age.as_ref().map(|age| now - age.0);
        (ago(&self.older_than), ago(&self.newer_than))
    }
}

/// Rejects an operator's note that is blank or too long.
pub fn validate_note(text: &str) -> Result<String> {
    if text.trim().is_empty() || text.chars().count() > MAX_NOTE_CHARS {
        return Err(OpError::Invalid(format!(
            "a note must say what you found, or why, in at most {MAX_NOTE_CHARS} characters"
        )));
    }
    Ok(text.into())
}
