//! Reads the members of a JSON object one at a time, so that each error can name its field.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::rejection::Rejection;
use crate::{
    formats::json::{self, RawObject},
    model::Time,
};

const NESTING_LIMIT: usize = 32;
const TOO_DEEP: &str = "is nested more than 32 deep";
/// The most bytes of an unknown field's name that an error quotes.
const QUOTED_NAME_LIMIT: usize = 255;

pub struct Fields<'a> {
    object: RawObject<'a>,
    /// What goes before a field's name in an error, such as `order.`.
    prefix: &'static str,
}

impl<'a> Fields<'a> {
    pub fn new(object: RawObject<'a>, prefix: &'static str) -> Self {
        Self { object, prefix }
    }

    pub fn time(&self, name: &str) -> Result<Option<Time>, Rejection> {
        let parse = |text: String| {
            text.trim().parse().map_err(|_| {
                let shown = &text[..text.floor_char_boundary(40)];
                let problem = match jiff::fmt::temporal::Pieces::parse(text.trim()) {
                    Ok(pieces) if pieces.offset().is_none() => "has no time zone",
                    Ok(_) => "is out of range",
                    Err(_) => "is not an RFC 3339 time",
                };
                let fix = "write it as 2031-01-31T09:00:00Z, or with an offset such as +01:00";
                self.invalid(name, format!("is {shown:?}, which {problem}; {fix}"))
            })
        };
        self.text(name)?.map(parse).transpose()
    }

    /// Reads a string, or the digits of a JSON integer of any size.
    pub fn identifier(&self, name: &str) -> Result<Option<String>, Rejection> {
        match self.raw(name) {
            Some(digits) if json::is_integer(digits) => Ok(Some(digits.to_owned())),
            _ => self.get(name, "text or a whole number"),
        }
    }

    /// An empty string counts as absent, as an empty CSV cell does.
    pub fn text(&self, name: &str) -> Result<Option<String>, Rejection> {
        Ok(self.get::<String>(name, "text in quotes")?.filter(|text| !text.is_empty()))
    }

    /// If the value has the wrong type, the error says that it "must be `expected`".
    pub fn get<T: DeserializeOwned>(
        &self,
        name: &str,
        expected: &str,
    ) -> Result<Option<T>, Rejection> {
        let Some(raw) = self.raw(name) else { return Ok(None) };
        let value: Value = serde_json::from_str(raw).map_err(|error| match error.to_string() {
            cause if cause.starts_with("recursion limit") => self.invalid(name, TOO_DEEP),
            cause => self.invalid(name, format!("is not valid JSON: {cause}")),
        })?;
        check_storable(&value, 1).map_err(|why| self.invalid(name, why))?;
        serde_json::from_value(value)
            .map(Some)
            .map_err(|_| self.invalid(name, format!("must be {expected}")))
    }

    /// The field's JSON text. `null` counts as absent.
    pub fn raw(&self, name: &str) -> Option<&str> {
        self.object.get(name)
    }

    /// Rejects a field that is not in `known`, or that is given twice.
    pub fn allow_only(&self, known: &[&str]) -> Result<(), Rejection> {
        for (index, (name, _)) in self.object.members.iter().enumerate() {
            if !known.contains(&name.as_str()) {
                let name = &name[..name.floor_char_boundary(QUOTED_NAME_LIMIT)];
                return Err(self.invalid(name, format!("is not a field; {}", suggest(name, known))));
            }
            if self.object.members[..index].iter().any(|(earlier, _)| earlier == name) {
                return Err(self.invalid(name, "is given twice; keep one"));
            }
        }
        Ok(())
    }

    fn invalid(&self, name: &str, why: impl Into<String>) -> Rejection {
        Rejection::invalid(format!("{}{name}", self.prefix), why)
    }
}

/// Refuses a value that could not be stored, or passed to a vendor, exactly as it was submitted.
fn check_storable(value: &Value, depth: usize) -> Result<(), &'static str> {
    let check_text = |text: &str| {
        if text.contains('\0') { Err("must not contain NUL (\\u0000)") } else { Ok(()) }
    };
    match value {
        Value::Array(_) | Value::Object(_) if depth >= NESTING_LIMIT => Err(TOO_DEEP),
        Value::Array(items) => items.iter().try_for_each(|item| check_storable(item, depth + 1)),
        Value::Object(members) => members.iter().try_for_each(|(name, item)| {
            check_text(name).and_then(|()| check_storable(item, depth + 1))
        }),
        Value::String(string) => check_text(string),
        Value::Number(number)
            if number.is_f64() && number.as_f64().is_some_and(|n| n.abs() >= 2f64.powi(63)) =>
        {
            Err("holds a number too large to keep exactly; send it as text")
        }
        _ => Ok(()),
    }
}

/// Suggests the known field that `written` resembles, or else lists the known fields.
pub fn suggest(written: &str, known: &[&str]) -> String {
    let similarity = |field: &&str| strsim::jaro_winkler(&written.to_lowercase(), field);
    match known.iter().copied().max_by(|a, b| similarity(a).total_cmp(&similarity(b))) {
        Some(field) if similarity(&field) > 0.85 => format!("did you mean `{field}`?"),
        _ => format!("the fields are {}", known.join(", ")),
    }
}
