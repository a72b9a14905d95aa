//! What the command line adds to every row of a file: defaults, names for its columns, and IDs.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json, value::RawValue};

use crate::{formats::json::check_limits, intake::parse::VALUE_LIMIT};

/// Stands for a hash of the recipient, which only the ledger can make. It is as long as that hash.
pub const ID_PLACEHOLDER: &str = "(from the recipient)";

#[derive(Clone, Default)]
pub struct Campaign {
    /// The fields for a row that lacks them. `labels` is merged with the row's own.
    pub defaults: Map<String, Value>,
    /// Pairs of one of our fields, and the name of the column that has it.
    pub columns: Vec<(String, String)>,
    /// Goes before each row's ID. A row in a file with no IDs gets [`ID_PLACEHOLDER`] after it.
    pub id_prefix: Option<String>,
}

type Members = BTreeMap<String, Box<RawValue>>;

impl Campaign {
    /// Returns a row's JSON with the defaults and the prefix. Text that is not an object is returned
    /// as it is, for the parser to explain. `has_ids` is false if the file has no column of IDs.
    pub(super) fn apply(&self, json: Vec<u8>, has_ids: bool) -> Vec<u8> {
        if (self.defaults.is_empty() && self.id_prefix.is_none())
            || check_limits(&json, VALUE_LIMIT).is_err()
        {
            return json;
        }
        let Ok(mut row) = serde_json::from_slice::<Members>(&json) else { return json };
        row.retain(|_, value| value.get() != "null");
        let read =
            |row: &Members, name: &str| serde_json::from_str::<Value>(row.get(name)?.get()).ok();
        let mut added = self.defaults.clone();
        added.retain(|name, _| !row.contains_key(name));
        if let (Some(Value::Object(own)), Some(Value::Object(given))) =
            (read(&row, "labels"), self.defaults.get("labels"))
        {
            added.insert("labels".into(), given.clone().into_iter().chain(own).collect());
        }
        if let Some(prefix) = &self.id_prefix {
            let suffix = match (read(&row, "id"), read(&row, "to")) {
                (Some(Value::String(id)), _) => Some(id),
                (Some(Value::Number(_)), _) => row.get("id").map(|id| id.get().into()),
                (None, Some(Value::String(_))) if !has_ids => Some(ID_PLACEHOLDER.into()),
                _ => None,
            };
            added.extend(suffix.map(|suffix| ("id".into(), json!(format!("{prefix}{suffix}")))));
        }
        row.extend(added.iter().filter_map(|(name, value)| {
            Some((name.clone(), serde_json::value::to_raw_value(value).ok()?))
        }));
        serde_json::to_vec(&row).unwrap_or(json)
    }
}
