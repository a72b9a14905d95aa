//! Maps a CSV's columns to a notification's fields, and turns a row into a notification's JSON.

use serde_json::{Map, Value, json};

use super::spreadsheet::{is_rounded_number, normalize_name, strip_text_formula};
use crate::{
    formats::json,
    intake::{
        fields::suggest,
        parse::{FIELDS, VALUE_LIMIT},
        rejection::Rejection,
    },
    model::Mailbox,
};

/// The fields that hold an object. A column such as `labels.campaign` fills one member.
const OBJECTS: [&str; 4] = ["labels", "data", "headers", "order"];
/// The fields whose cells are taken exactly as they are.
const CONTENT: [&str; 3] = ["body", "subject", "html"];

/// The columns, in order. `None` is a column with no name, whose cells must be empty.
pub struct Columns(Vec<Option<Column>>);

#[derive(PartialEq)]
struct Column {
    field: &'static str,
    member: Option<String>,
}

impl Columns {
    pub fn is_header(names: &[String]) -> bool {
        let has = |field| {
            names.iter().any(|name| Column::named(name).is_some_and(|column| column.field == field))
        };
        has("id") && has("to")
    }

    /// Reads the header.
    pub fn read(names: &[String]) -> Result<Self, String> {
        let mut columns: Vec<Option<Column>> = Vec::new();
        for name in names.iter().map(|name| name.trim()) {
            let column = Column::named(name);
            if column.is_none() && !name.is_empty() {
                let suggestion = suggest(name, &FIELDS);
                return Err(format!(
                    "the column `{name}` is not a field; remove it, or name it `labels.{name}` to keep it; {suggestion}"
                ));
            }
            if let Some(column) = &column
                && columns.iter().flatten().any(|earlier| column.overlaps(earlier))
            {
                return Err(format!("the column `{name}` repeats an earlier one; keep one"));
            }
            columns.push(column);
        }
        Ok(Self(columns))
    }

    pub fn is_repeated_header(&self, cells: &[String]) -> bool {
        cells.len() == self.0.len()
            && cells.iter().zip(&self.0).all(|(cell, column)| Column::named(cell) == *column)
    }

    pub fn to_json(&self, cells: &[String]) -> Result<String, Rejection> {
        let mut row = Map::new();
        for (index, cell) in cells.iter().enumerate().filter(|(_, cell)| !cell.trim().is_empty()) {
            let Some(Some(column)) = self.0.get(index) else {
                return Err(Rejection::malformed(format!(
                    "cell {} is under no column; if a cell holds the separator, put it in quotes",
                    index + 1
                )));
            };
            let value = column.value(cell)?;
            let slot = row.entry(column.field).or_insert(Value::Null);
            match &column.member {
                Some(member) => slot[member] = value,
                None => *slot = value,
            }
        }
        Ok(Value::Object(row).to_string())
    }
}

impl Column {
    /// Letter case and spacing make no difference: `Reply-To` and `replyTo` are `reply_to`.
    fn named(name: &str) -> Option<Self> {
        let (field, member) = match name.split_once('.') {
            Some((field, member)) => (field, Some(member.trim())),
            None => (name, None),
        };
        let (field, member) = match (normalize_name(field).as_str(), member) {
            ("orderid", None) => ("order", Some("id".to_owned())),
            ("orderversion", None) => ("order", Some("version".to_owned())),
            ("ordercancelled", None) => ("order", Some("cancelled".to_owned())),
            ("order", member) => ("order", member.map(normalize_name)),
            (field, member) => (
                FIELDS.into_iter().find(|known| normalize_name(known) == field)?,
                member.map(str::to_owned),
            ),
        };
        if member.is_some() && !OBJECTS.contains(&field) {
            return None;
        }
        Some(Self { field, member })
    }

    /// Whether both columns fill the same value, as `labels` and `labels.campaign` do.
    fn overlaps(&self, other: &Self) -> bool {
        self.field == other.field
            && (self.member == other.member || self.member.is_none() || other.member.is_none())
    }

    fn value(&self, cell: &str) -> Result<Value, Rejection> {
        if CONTENT.contains(&self.field) {
            return Ok(json!(cell));
        }
        let cell = strip_text_formula(cell);
        let parse = |text: &str| json::parse(text.as_bytes(), VALUE_LIMIT);
        // Spreadsheets write TRUE and FALSE. Text that is not JSON is kept, for the parser to
        // reject.
        let scalar = || parse(&cell.to_lowercase()).unwrap_or_else(|_| json!(cell));
        match (self.field, self.member.as_deref()) {
            ("id" | "to", _) if is_rounded_number(cell) => Err(Rejection::invalid(
                self.field,
                format!(
                    "is {cell}: a spreadsheet has rounded it; format the column as text and export again"
                ),
            )),
            ("to" | "cc" | "bcc", _) if cell.starts_with("[\"") => {
                parse(cell).map_err(|why| Rejection::invalid(self.field, why))
            }
            // Two addresses in `to` may be a slip that shows one customer another's mail, so only
            // these two take a plain list. Outlook separates addresses with semicolons.
            ("cc" | "bcc", _) => {
                let with_commas = cell.trim_end_matches([';', ',', ' ']).replace(';', ",");
                let list = Mailbox::parse_list(cell).or_else(|| Mailbox::parse_list(&with_commas));
                Ok(list.map_or(json!(cell), |list| list.iter().map(Mailbox::to_string).collect()))
            }
            ("order", None) if !cell.starts_with('{') => Ok(json!({ "id": cell })),
            ("order", Some("version" | "cancelled")) | ("schema_version" | "prepare", _) => {
                Ok(scalar())
            }
            ("labels" | "data" | "headers" | "order" | "attachments" | "options", None) => {
                parse(cell).map_err(|why| Rejection::invalid(self.field, why))
            }
            _ => Ok(json!(cell)),
        }
    }
}
