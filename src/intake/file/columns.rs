//! Maps a CSV's columns to a notification's fields, and turns a row into a notification's JSON.

use serde_json::{Map, Value, json};

use super::{
    campaign::Campaign,
    spreadsheet::{
        damage_to_number, is_changed_by_spreadsheets, is_formula_error, is_rounded_number,
        normalize_name, strip_text_formula,
    },
};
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

pub struct Columns {
    /// In order. `None` is a column with no name, whose cells must be empty.
    columns: Vec<Option<Column>>,
    /// The normalized names of the columns of the ID and the recipient.
    key_names: Vec<String>,
}

#[derive(PartialEq)]
struct Column {
    field: &'static str,
    member: Option<String>,
}

impl Columns {
    /// A header names `id` and `to`. A campaign's header may lack `id`.
    pub fn is_header(names: &[String], campaign: &Campaign) -> bool {
        let has = |field| {
            names.iter().any(|name| {
                Column::mapped(name, campaign).is_some_and(|column| column.field == field)
            })
        };
        has("to")
            && (has("id")
                || campaign.id_prefix.is_some()
                || !campaign.columns.is_empty()
                || campaign.defaults.contains_key("template"))
    }

    /// Reads the header. With a template, a column that is not a field is one of its variables.
    pub fn read(names: &[String], campaign: &Campaign) -> Result<Self, String> {
        for (ours, theirs) in &campaign.columns {
            if Column::named(ours).is_none() {
                return Err(format!(
                    "--column names `{ours}`, which is not a field; {}",
                    suggest(ours, &FIELDS)
                ));
            }
            if !names
                .iter()
                .any(|name| normalize_name(name.trim()) == normalize_name(theirs.trim()))
            {
                return Err(format!(
                    "--column names the column `{theirs}`, which the header does not have"
                ));
            }
        }
        let is_template = |name: &String| {
            Column::mapped(name, campaign).is_some_and(|column| column.field == "template")
        };
        let has_template =
            campaign.defaults.contains_key("template") || names.iter().any(is_template);
        let mut columns: Vec<Option<Column>> = Vec::new();
        let mut key_names = Vec::new();
        for name in names.iter().map(|name| name.trim()) {
            let column = match Column::mapped(name, campaign) {
                None if name.is_empty() => None,
                None if has_template => Some(Column::variable(name)),
                None => {
                    let suggestion = suggest(name, &FIELDS);
                    return Err(format!(
                        "the column `{name}` is not a field; remove it, or name it `labels.{name}` to keep it; {suggestion}"
                    ));
                }
                column => column,
            };
            if let Some(column) = &column {
                if columns.iter().flatten().any(|earlier| column.overlaps(earlier)) {
                    return Err(format!("the column `{name}` repeats an earlier one; keep one"));
                }
                // Another list's name would get past the people who have unsubscribed from this one.
                if column.field == "list" && campaign.defaults.contains_key("list") {
                    return Err(format!(
                        "both --list and the column `{name}` name a mailing list; leave out --list, or make the column a variable with --column data.list={name}"
                    ));
                }
                if matches!(column.field, "id" | "to") {
                    key_names.push(normalize_name(name));
                }
            }
            columns.push(column);
        }
        let columns = Self { columns, key_names };
        if !columns.has_ids() && campaign.id_prefix.is_none() {
            return Err("there is no column `id`, which keeps a row from being sent twice; give --id-prefix \
                        with a name for this campaign, or name a column with --column id=NAME".into());
        }
        Ok(columns)
    }

    pub fn has_ids(&self) -> bool {
        self.columns.iter().flatten().any(|column| column.field == "id")
    }

    pub fn is_another_header(&self, cells: &[String]) -> bool {
        let is_name = |cell: &String, name: &String| {
            cell.len() <= 255 && normalize_name(cell.trim()) == *name
        };
        self.key_names.iter().all(|name| cells.iter().any(|cell| is_name(cell, name)))
    }

    pub fn fragile_id(&self, cells: &[String]) -> Option<String> {
        let is_id =
            |column: &Option<Column>| column.as_ref().is_some_and(|column| column.field == "id");
        let id = cells.get(self.columns.iter().position(is_id)?)?.trim();
        if is_changed_by_spreadsheets(id) { Some(id.into()) } else { None }
    }

    pub fn to_json(&self, cells: &[String]) -> Result<Vec<u8>, Rejection> {
        // A separator within a cell moves the later cells along, even if the last of them is empty.
        // That cannot have happened if the last column is the text itself.
        let ends_in_text =
            matches!(self.columns.last(), Some(Some(Column { field: "body" | "html", .. })));
        if cells.len() > self.columns.len()
            && !ends_in_text
            && cells[self.columns.len()..].iter().all(|cell| cell.trim().is_empty())
        {
            return Err(Rejection::malformed(
                "the row has more cells than the header; if a cell holds the separator, put it in \
                 quotes, and otherwise remove the separator at the end",
            ));
        }
        let mut row = Map::new();
        for (index, cell) in cells.iter().enumerate().filter(|(_, cell)| !cell.trim().is_empty()) {
            let Some(Some(column)) = self.columns.get(index) else {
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
        Ok(Value::Object(row).to_string().into())
    }
}

impl Column {
    /// The field that --column gives this column to, or else the field of that name.
    fn mapped(name: &str, campaign: &Campaign) -> Option<Self> {
        let name = name.trim();
        let mut mapping = campaign.columns.iter();
        if let Some((ours, _)) =
            mapping.find(|(_, theirs)| normalize_name(theirs.trim()) == normalize_name(name))
        {
            return Self::named(ours);
        }
        let column = Self::named(name)?;
        let is_given_to_another =
            campaign.columns.iter().any(|(ours, _)| Self::named(ours).as_ref() == Some(&column));
        if is_given_to_another { None } else { Some(column) }
    }

    /// The column `First Name` is the template's `first_name`.
    fn variable(name: &str) -> Self {
        let name = name.to_lowercase();
        let words: Vec<_> =
            name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        Self { field: "data", member: Some(words.join("_")) }
    }

    /// Letter case and spacing make no difference: `Reply-To` and `replyTo` are `reply_to`.
    fn named(name: &str) -> Option<Self> {
        let (field, member) = match name.split_once('.') {
            Some((field, member)) => (field, Some(member.trim())),
            None => (name, None),
        };
        let (field, member) = match (normalize_name(field).as_str(), member) {
            ("language", None) => ("locale", None),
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
        let name = || {
            self.member
                .as_ref()
                .map_or(self.field.into(), |member| format!("{}.{member}", self.field))
        };
        if is_formula_error(cell) {
            let why = format!(
                "is {}, so its formula has failed; correct it in the spreadsheet",
                cell.trim()
            );
            return Err(Rejection::invalid(name(), why));
        }
        if CONTENT.contains(&self.field) {
            return Ok(json!(cell));
        }
        let cell = strip_text_formula(cell);
        let parse = |text: &str| json::parse(text.as_bytes(), VALUE_LIMIT);
        // Spreadsheets write TRUE and FALSE. Text that is not JSON is kept, for the parser to
        // reject.
        let scalar = || parse(&cell.to_lowercase()).unwrap_or_else(|_| json!(cell));
        let is_checked = self.field == "to" || (self.field == "id" && is_rounded_number(cell));
        if let Some(why) = damage_to_number(cell).filter(|_| is_checked) {
            return Err(Rejection::invalid(self.field, why));
        }
        match (self.field, self.member.as_deref()) {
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
