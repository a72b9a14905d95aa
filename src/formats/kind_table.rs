//! Reads a config table whose `kind` decides which other keys it may have, such as
//! `[vendors.NAME]` or `[sources.NAME]`.
//!
//! Serde's own tools for this, `flatten` and `tag`, would lose the key and the line of a mistake.
//! So the table is split before serde sees it: into the keys that every kind has, and the rest.

use std::collections::BTreeMap;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_path_to_error::{Path, Segment};
use toml::{
    Spanned,
    de::{DeTable, DeValue, ValueDeserializer},
};

use super::{config_values, diagnostic::Diagnostic};

/// A table of the config file that serde has not read yet. It knows where each value was written.
pub type RawTable<'a> = Spanned<DeValue<'a>>;
/// Serde's error for a table, with the path of the key and its place in the file.
pub type TableError = serde_path_to_error::Error<toml::de::Error>;
/// Reads the keys that belong to one kind.
pub type ReadKeys<T> = fn(RawTable) -> Result<T, TableError>;
/// Named tables as the first pass over the file reads them. That pass checks only that each name is
/// valid and holds a table.
pub type UnreadTables<Name> = BTreeMap<Name, BTreeMap<String, IgnoredAny>>;

/// A mistake in the config file, and its line if that is known.
#[derive(Debug)]
pub struct Mistake {
    pub line: Option<usize>,
    pub diagnostic: Diagnostic,
}

impl Mistake {
    /// `text` is the whole config file.
    pub fn at(text: &str, error: &toml::de::Error, diagnostic: Diagnostic) -> Self {
        let preceding = error.span().and_then(|span| text.get(..span.start));
        Self { line: preceding.map(|preceding| preceding.matches('\n').count() + 1), diagnostic }
    }
}

pub fn deserialize<T: DeserializeOwned>(table: RawTable) -> Result<T, TableError> {
    serde_path_to_error::deserialize(ValueDeserializer::from(table))
}

/// Calls `read` for each table under `section` in `text`, which is the whole config file.
pub fn read_each<Name: Clone + Ord + ToString, T>(
    text: &str,
    section: &str,
    unread: &UnreadTables<Name>,
    common_keys: &[&str],
    read: impl Fn(KindTable) -> Result<T, Mistake>,
) -> Result<BTreeMap<Name, T>, Mistake> {
    // The first pass has reported any syntax error already.
    let (document, _) = DeTable::parse_recoverable(text);
    let mut results = BTreeMap::new();
    let Some(tables) = document.get_ref().get(section) else { return Ok(results) };
    for name in unread.keys() {
        let spelling = name.to_string();
        let Some(table) = tables.get_ref().get(spelling.as_str()) else {
            let text = "must be a table, as in { key = \"value\" }";
            return Err(Mistake { line: None, diagnostic: Diagnostic::new(section, text) });
        };
        let path = format!("{section}.{spelling}");
        results.insert(name.clone(), read(KindTable { text, path, table, common_keys })?);
    }
    Ok(results)
}

/// One named table.
pub struct KindTable<'a> {
    text: &'a str,
    path: String,
    table: &'a RawTable<'a>,
    common_keys: &'a [&'a str],
}

impl KindTable<'_> {
    /// Reads the keys that every kind has.
    pub fn read_common<T: DeserializeOwned>(&self) -> Result<T, Mistake> {
        deserialize(self.only(|key| self.common_keys.contains(&key))).map_err(|error| {
            self.mistake(&error, config_values::describe_serde_error(error.inner().message()))
        })
    }

    /// Reads the other keys. For a key that the kind does not have, `of_another_kind` may return a
    /// better message than "unknown key".
    pub fn read_own<T>(
        &self,
        read: ReadKeys<T>,
        of_another_kind: impl FnOnce(&Path) -> Option<String>,
    ) -> Result<T, Mistake> {
        read(self.only(|key| !self.common_keys.contains(&key))).map_err(|error| {
            let mut message = error.inner().message().to_owned();
            if is_unknown_key(&error) {
                if let Some(better) = of_another_kind(error.path()) {
                    return self.mistake(&error, better);
                }
                // Serde lists only the kind's keys, but the user may have meant a common key.
                if error.path().iter().count() == 1 {
                    message.extend(self.common_keys.iter().map(|key| format!(", `{key}`")));
                }
            }
            self.mistake(&error, config_values::describe_serde_error(&message))
        })
    }

    fn only(&self, is_wanted: impl Fn(&str) -> bool) -> RawTable<'_> {
        let mut wanted = DeTable::new();
        for (key, value) in self.table.get_ref().as_table().into_iter().flatten() {
            if is_wanted(key.get_ref()) {
                wanted.insert(key.clone(), value.clone());
            }
        }
        Spanned::new(self.table.span(), DeValue::Table(wanted))
    }

    fn mistake(&self, error: &TableError, message: String) -> Mistake {
        let key = match error.path().iter().next() {
            Some(_) => format!("{}.{}", self.path, error.path()),
            None => self.path.clone(),
        };
        Mistake::at(self.text, error.inner(), Diagnostic::new(key, message))
    }
}

/// Whether a kind has the key at this path. We give the kind a table with only that key, and see
/// whether it calls the key unknown. Any complaint about the value means that it knows the key.
pub fn has_key<T>(read: ReadKeys<T>, path: &Path) -> bool {
    let mut value = DeValue::Boolean(true);
    for segment in path.iter().rev() {
        let Segment::Map { key } = segment else { return false };
        let mut table = DeTable::new();
        table.insert(Spanned::new(0..0, key.into()), Spanned::new(0..0, value));
        value = DeValue::Table(table);
    }
    !read(Spanned::new(0..0, value)).is_err_and(|error| is_unknown_key(&error))
}

fn is_unknown_key(error: &TableError) -> bool {
    error.inner().message().starts_with("unknown field")
}
