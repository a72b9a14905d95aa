//! The kinds of parameter that are written as text, the same way in a flag, a query and JSON.

use std::{fmt, str::FromStr, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

use super::{OpError, Result};
use crate::{
    config::{one_of, parse_duration},
    model::Time,
};

const NOTE_LIMIT: usize = 2000;

/// Declares a newtype that is read from text with `$parse`, and written with its `Display`.
macro_rules! as_text {
    ($(#[$doc:meta])* $name:ident($inner:ty), $parse:expr) => {
        $(#[$doc])*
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

as_text!(Period(Duration), parse_duration);
as_text!(Cursor(i64), |text: &str| text.parse().map_err(|_| "pass the last page's `next`"));
as_text!(Pair((String, String)), parse_pair);

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}ms", self.0.as_millis())
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for Pair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.0.0, self.0.1)
    }
}

pub fn parse_pair(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').or(text.split_once(':')).ok_or("write it as NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

pub fn parse_time(text: &str) -> Result<Time, &'static str> {
    text.parse().map_err(|_| "write it with its zone, as in 2031-01-31T09:00:00Z")
}

pub fn parse_word<T: FromStr + IntoEnumIterator + fmt::Display>(text: &str) -> Result<T, String> {
    text.parse().map_err(|_| format!("use one of {}", one_of(T::iter())))
}

#[derive(Clone, Default, PartialEq, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Age {
    /// From at least this long ago, such as 15m
    #[arg(long, value_name = "DURATION")]
    pub older_than: Option<Period>,
    /// From at most this long ago
    #[arg(long, value_name = "DURATION")]
    pub newer_than: Option<Period>,
}

impl Age {
    /// The latest time that fits, and the earliest.
    pub fn bounds(&self, now: Time) -> (Option<Time>, Option<Time>) {
        let ago = |period: &Option<Period>| period.as_ref().map(|period| now - period.0);
        (ago(&self.older_than), ago(&self.newer_than))
    }
}

pub fn note(text: &str) -> Result<String> {
    match !text.trim().is_empty() && text.chars().count() <= NOTE_LIMIT {
        true => Ok(text.into()),
        false => Err(OpError::Invalid(format!(
            "a note must say what you found, or why, in at most {NOTE_LIMIT} characters"
        ))),
    }
}
