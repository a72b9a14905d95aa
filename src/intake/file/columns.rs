//! What a CSV's columns mean, and how a row of cells becomes a notification's JSON.

use serde_json::{Map, Value, json};

use crate::intake::{
    Rejection,
    parse::{FIELDS, suggest},
};

/// The fields that hold an object. A column such as `labels.campaign` fills one member.
const OBJECTS: [&str; 4] = ["labels", "data", "headers", "order"];
const CONTENT: [&str; 3] = ["body", "subject", "html"];

/// `None` stands for a column with no name, which must stay empty.
pub struct Columns(Vec<Option<Column>>);

#[derive(PartialEq)]
struct Column {
    field: &'static str,
    member: Option<String>,
}

impl Columns {
    pub fn is_header(names: &[String]) -> bool {
        let has = |field| {
            names.iter().any(|name| Column::named(name).is_some_and(|it| it.field == field))
        };
        has("id") && has("to")
    }

    pub fn read(names: &[String]) -> Result<Self, String> {
        let mut columns = Vec::new();
        for name in names.iter().map(|name| name.trim()) {
            let column = Column::named(name);
            if column.is_none() && !name.is_empty() {
                let hint = suggest(name, &FIELDS);
                return Err(format!(
                    "the column `{name}` is not a field; remove it, or name it `labels.{name}` to keep it; {hint}"
                ));
            }
            let clashes = |(one, other): (&Column, &Column)| {
                one == other
                    || (one.field == other.field
                        && (one.member.is_none() || other.member.is_none()))
            };
            if columns
                .iter()
                .flatten()
                .any(|other| column.as_ref().zip(Some(other)).is_some_and(clashes))
            {
                return Err(format!("the column `{name}` repeats an earlier one; keep one"));
            }
            columns.push(column);
        }
        Ok(Self(columns))
    }

    pub fn is_repeated_in(&self, cells: &[String]) -> bool {
        cells.len() == self.0.len()
            && cells.iter().zip(&self.0).all(|(cell, it)| Column::named(cell) == *it)
    }

    pub fn json(&self, cells: &[String]) -> Result<String, Rejection> {
        let mut row = Map::new();
        for (index, cell) in cells.iter().enumerate().filter(|(_, cell)| !cell.trim().is_empty()) {
            let Some(Some(column)) = self.0.get(index) else {
                return Err(Rejection::malformed(format!(
                    "cell {} is under no column; if a cell holds the separator, put it in quotes",
                    index + 1
                )));
            };
            let (slot, value) =
                (row.entry(column.field).or_insert(Value::Null), column.value(cell)?);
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
        let (field, member) =
            name.split_once('.').map_or((name, None), |(f, m)| (f, Some(m.trim())));
        let (field, member) = match (letters(field).as_str(), member) {
            ("orderid", None) => ("order", Some("id".to_owned())),
            ("orderversion", None) => ("order", Some("version".to_owned())),
            ("ordercancelled", None) => ("order", Some("cancelled".to_owned())),
            ("order", member) => ("order", member.map(letters)),
            (field, member) => (
                FIELDS.into_iter().find(|known| letters(known) == field)?,
                member.map(str::to_owned),
            ),
        };
        (member.is_none() || OBJECTS.contains(&field)).then_some(Self { field, member })
    }

    fn value(&self, cell: &str) -> Result<Value, Rejection> {
        if CONTENT.contains(&self.field) {
            return Ok(json!(cell));
        }
        let cell = unguarded(cell);
        let parse = |text: &str| {
            crate::formats::json::parse(text.as_bytes(), crate::intake::parse::VALUE_LIMIT)
        };
        let scalar = || parse(&cell.to_lowercase()).unwrap_or_else(|_| json!(cell));
        match (self.field, self.member.as_deref()) {
            ("id" | "to", _) if is_rounded_number(cell) => Err(Rejection::invalid(
                self.field,
                format!(
                    "is {cell}: a spreadsheet has rounded it; format the column as text and export again"
                ),
            )),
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

/// Such as `4.47701E+11`.
pub fn is_rounded_number(cell: &str) -> bool {
    cell.to_uppercase().contains("E+") && cell.replace(',', ".").parse::<f64>().is_ok()
}

/// A column's name, without its letter case and spacing.
pub fn letters(name: &str) -> String {
    name.to_lowercase().replace([' ', '\u{a0}', '_', '-'], "")
}

/// `="007"` is how a CSV asks a spreadsheet to leave the zeros alone.
pub fn unguarded(cell: &str) -> &str {
    let cell = cell.trim();
    cell.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell)
}
