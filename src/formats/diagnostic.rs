//! An error or a warning about one key of the config.

use std::fmt;

/// What is wrong with one key, and how to put it right.
#[derive(Debug)]
pub struct Diagnostic {
    /// The key's path, such as `vendors.acme.timeout`. Empty or `.` for the file as a whole.
    pub key: String,
    /// Continues a sentence that starts with the key. It never quotes a secret.
    pub text: String,
}

impl Diagnostic {
    pub fn new(key: impl Into<String>, text: impl Into<String>) -> Self {
        Self { key: key.into(), text: text.into() }
    }

    /// Puts the name of the enclosing table in front of the key.
    pub fn within(self, table: &str) -> Self {
        Self { key: format!("{table}.{}", self.key), ..self }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.key.as_str() {
            "" | "." => write!(f, "{}", self.text),
            key => write!(f, "{key}: {}", self.text),
        }
    }
}
