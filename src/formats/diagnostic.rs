//! An error or a warning about one key of the config.

use std::fmt;

/// What is wrong with one key, and how to put it right.
#[derive(Debug)]
pub struct Remark {
    pub key: String,
    pub text: String,
}

impl Remark {
    pub fn new(key: impl Into<String>, text: impl Into<String>) -> Self {
        Self { key: key.into(), text: text.into() }
    }

    pub fn within(self, table: &str) -> Self {
        Self { key: format!("{table}.{}", self.key), ..self }
    }
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.key.as_str() {
            "" | "." => write!(f, "{}", self.text),
            key => write!(f, "{key}: {}", self.text),
        }
    }
}
