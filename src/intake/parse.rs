//! From JSON to a notification. Nothing here depends on the config.

use std::{collections::BTreeMap, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, MapAccess, Visitor},
};
use serde_json::{Value, error::Category, value::RawValue};

use super::Rejection;
use crate::{
    formats::json::{Unfit, expect_at_most},
    ledger::Fault,
    model::{Message, Notification, NotificationId, Order, Priority, Time},
};

pub const SIZE_LIMIT: usize = 5 << 20;
/// Once parsed, this many take about as much room as `SIZE_LIMIT`.
pub const VALUE_LIMIT: usize = 20_000;
const NESTING_LIMIT: usize = 32;
const RECIPIENT_LIMIT: usize = 512;
/// For text that is indexed: labels, an order's ID, an effect.
const NAME_LIMIT: usize = 255;
const LABEL_LIMIT: usize = 32;

pub const FIELDS: [&str; 21] = [
    "id",
    "to",
    "body",
    "subject",
    "html",
    "vendor_template",
    "data",
    "from",
    "reply_to",
    "headers",
    "attachments",
    "options",
    "route",
    "order",
    "effect",
    "send_at",
    "expires_at",
    "priority",
    "labels",
    "schema_version",
    "prepare",
];

pub fn parse(json: &[u8]) -> Result<Notification, Rejection> {
    if json.len() > SIZE_LIMIT {
        return Err(Rejection::too_large());
    }
    let weight = expect_at_most(json, VALUE_LIMIT).map_err(|why| match why {
        Unfit::TooManyValues(_) => Rejection::of(Fault::TooLarge, format!("a notification {why}")),
        Unfit::ReservedName => Rejection::malformed(format!("a notification {why}")),
    })?;
    let fields: Fields = serde_json::from_slice(json).map_err(|error| match error.classify() {
        Category::Data => Rejection::malformed("a notification must be a JSON object"),
        _ => Rejection::malformed(format!("this is not valid JSON: {error} of the notification")),
    })?;
    // Another schema may have other fields, so this comes first.
    if fields.raw("schema_version").is_some_and(|version| version != "1") {
        let why = "must be 1, the only one there is";
        return Err(Rejection::invalid("schema_version", why).because(Fault::UnsupportedSchema));
    }
    let id = fields.identifier("id")?.ok_or_else(|| required("id"))?;
    let id: NotificationId = id.parse().map_err(|why| Rejection::invalid("id", why))?;
    fields.notification(id.clone(), weight).map_err(|rejection| rejection.about(&id))
}

/// An object's members, still as text, so that each error can name its field.
pub(super) struct Fields<'a> {
    prefix: &'static str,
    pub members: Vec<(String, &'a RawValue)>,
}

impl Fields<'_> {
    fn notification(&self, id: NotificationId, size: usize) -> Result<Notification, Rejection> {
        self.allow_only(&FIELDS)?;
        let (send_at, expires_at) = (self.time("send_at")?, self.time("expires_at")?);
        if send_at.zip(expires_at).is_some_and(|(send_at, expires_at)| expires_at <= send_at) {
            return Err(Rejection::invalid("expires_at", "must be later than `send_at`"));
        }
        let priority = self.text("priority")?.map(|word| word.parse::<Priority>()).transpose();
        let priority =
            priority.map_err(|_| Rejection::invalid("priority", "must be high, normal or low"))?;
        let (message, labels) = (self.message()?, self.labels()?);
        Ok(Notification {
            id,
            message,
            send_at,
            expires_at,
            priority: priority.unwrap_or_default(),
            labels,
            size,
            prepare: self.get("prepare", "true or false")?.unwrap_or(false),
        })
    }

    fn message(&self) -> Result<Message, Rejection> {
        let attachments =
            "a list of objects with `filename`, `content` and, if wanted, `content_type`";
        let order = self.order()?;
        let mut message = Message {
            to: self.recipient()?.unwrap_or_default(),
            body: self.text("body")?,
            subject: self.text("subject")?,
            html: self.text("html")?,
            vendor_template: self.text("vendor_template")?,
            data: self.get("data", "an object")?.unwrap_or_default(),
            from: self.text("from")?,
            reply_to: self.text("reply_to")?,
            headers: self.get("headers", "an object of text values")?.unwrap_or_default(),
            attachments: self.get("attachments", attachments)?.unwrap_or_default(),
            options: self
                .get("options", "an object with an object for each vendor")?
                .unwrap_or_default(),
            route: self.text("route")?,
            order,
            effect: self.text("effect")?.map(|effect| short("effect", effect)).transpose()?,
        };
        message.options.retain(|_, options| !options.is_empty());
        if message.is_bare() {
            let Message { order, effect, route, .. } = message.clone();
            let cancels = order.as_ref().is_some_and(|order| order.cancelled);
            let bare = Message { order, effect, route, ..Message::default() };
            return if cancels && message == bare { Ok(bare) } else { Err(required("to")) };
        }
        let content = [&message.body, &message.subject, &message.html, &message.vendor_template];
        if content.into_iter().flatten().all(|text| text.trim().is_empty()) {
            let why = "is required, unless there is `subject`, `html` or `vendor_template`";
            return Err(Rejection::invalid("body", why).because(Fault::MissingField));
        }
        Ok(message)
    }

    fn recipient(&self) -> Result<Option<String>, Rejection> {
        let one = "one recipient, as text in quotes; a number would lose its plus sign and zeros";
        match self.get::<String>("to", one)?.filter(|to| !to.trim().is_empty()) {
            Some(to) if to.len() > RECIPIENT_LIMIT => {
                Err(Rejection::invalid("to", "must be at most 512 bytes"))
            }
            Some(to) if to.contains(char::is_control) => {
                Err(Rejection::invalid("to", "must be one line of text"))
            }
            to => Ok(to),
        }
    }

    fn order(&self) -> Result<Option<Order>, Rejection> {
        let Some(raw) = self.raw("order") else { return Ok(None) };
        let order: Fields = serde_json::from_str(raw).map_err(|_| {
            Rejection::invalid("order", "must be an object, as in {\"id\": \"1042\"}")
        })?;
        let order = Fields { prefix: "order.", ..order };
        order.allow_only(&["id", "version", "cancelled"])?;
        let id = order
            .identifier("id")?
            .filter(|id| !id.trim().is_empty())
            .ok_or_else(|| required("order.id"))?;
        Ok(Some(Order {
            id: short("order.id", id)?,
            version: order.get("version", "a whole number")?,
            cancelled: order.get("cancelled", "true or false")?.unwrap_or(false),
        }))
    }

    fn labels(&self) -> Result<BTreeMap<String, String>, Rejection> {
        let labels: BTreeMap<String, String> =
            self.get("labels", "an object of text values")?.unwrap_or_default();
        if labels.len() > LABEL_LIMIT {
            return Err(Rejection::invalid(
                "labels",
                format!("may hold {LABEL_LIMIT} pairs at most"),
            ));
        }
        labels
            .into_iter()
            .map(|(name, value)| Ok((short("labels", name)?, short("labels", value)?)))
            .collect()
    }

    fn time(&self, name: &str) -> Result<Option<Time>, Rejection> {
        let parse = |text: String| {
            text.trim().parse().map_err(|_| {
                let shown = &text[..text.floor_char_boundary(40)];
                let trouble = match jiff::fmt::temporal::Pieces::parse(text.trim()) {
                    Ok(pieces) if pieces.offset().is_none() => "has no time zone",
                    Ok(_) => "is out of range",
                    Err(_) => "is not an RFC 3339 time",
                };
                let fix = "write it as 2031-01-31T09:00:00Z, or with an offset such as +01:00";
                self.invalid(name, format!("is {shown:?}, which {trouble}; {fix}"))
            })
        };
        self.text(name)?.map(parse).transpose()
    }

    /// Text, or a JSON integer of any size, read as its digits.
    pub fn identifier(&self, name: &str) -> Result<Option<String>, Rejection> {
        let is_integer =
            |raw: &&str| raw.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
        match self.raw(name).filter(is_integer) {
            Some(digits) => Ok(Some(digits.to_owned())),
            None => self.get(name, "text or a whole number"),
        }
    }

    /// Empty text counts as absent, as an empty cell does.
    fn text(&self, name: &str) -> Result<Option<String>, Rejection> {
        Ok(self.get::<String>(name, "text in quotes")?.filter(|text| !text.is_empty()))
    }

    fn get<T: DeserializeOwned>(&self, name: &str, expected: &str) -> Result<Option<T>, Rejection> {
        let Some(raw) = self.raw(name) else { return Ok(None) };
        let value: Value = serde_json::from_str(raw).map_err(|error| match error.to_string() {
            cause if cause.starts_with("recursion limit") => self.invalid(name, TOO_DEEP),
            cause => self.invalid(name, format!("is not valid JSON: {cause}")),
        })?;
        storable(&value, 1).map_err(|why| self.invalid(name, why))?;
        serde_json::from_value(value)
            .map(Some)
            .map_err(|_| self.invalid(name, format!("must be {expected}")))
    }

    pub fn raw(&self, name: &str) -> Option<&str> {
        let (_, raw) = self.members.iter().find(|(member, _)| member == name)?;
        Some(raw.get()).filter(|raw| *raw != "null")
    }

    fn allow_only(&self, known: &[&str]) -> Result<(), Rejection> {
        for (index, (name, _)) in self.members.iter().enumerate() {
            if !known.contains(&name.as_str()) {
                let name = &name[..name.floor_char_boundary(NAME_LIMIT)];
                return Err(self.invalid(name, format!("is not a field; {}", suggest(name, known))));
            }
            if self.members[..index].iter().any(|(earlier, _)| earlier == name) {
                return Err(self.invalid(name, "is given twice; keep one"));
            }
        }
        Ok(())
    }

    fn invalid(&self, name: &str, why: impl Into<String>) -> Rejection {
        Rejection::invalid(format!("{}{name}", self.prefix), why)
    }
}

const TOO_DEEP: &str = "is nested more than 32 deep";

/// Refuses what could not be stored, or sent on, exactly as it came.
fn storable(value: &Value, depth: usize) -> Result<(), &'static str> {
    let text = |text: &str| {
        if text.contains('\0') { Err("must not contain NUL (\\u0000)") } else { Ok(()) }
    };
    match value {
        Value::Array(_) | Value::Object(_) if depth >= NESTING_LIMIT => Err(TOO_DEEP),
        Value::Array(items) => items.iter().try_for_each(|item| storable(item, depth + 1)),
        Value::Object(members) => members
            .iter()
            .try_for_each(|(name, item)| text(name).and_then(|()| storable(item, depth + 1))),
        Value::String(string) => text(string),
        Value::Number(number)
            if number.is_f64() && number.as_f64().is_some_and(|n| n.abs() >= 2f64.powi(63)) =>
        {
            Err("holds a number too large to keep exactly; send it as text")
        }
        _ => Ok(()),
    }
}

pub(super) fn suggest(written: &str, known: &[&str]) -> String {
    let likeness = |field: &&str| strsim::jaro_winkler(&written.to_lowercase(), field);
    match known.iter().copied().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(field) if likeness(&field) > 0.85 => format!("did you mean `{field}`?"),
        _ => format!("the fields are {}", known.join(", ")),
    }
}

fn short(field: &str, text: String) -> Result<String, Rejection> {
    if text.chars().count() > NAME_LIMIT {
        return Err(Rejection::invalid(
            field,
            format!("holds text longer than {NAME_LIMIT} characters"),
        ));
    }
    Ok(text)
}

fn required(field: &str) -> Rejection {
    Rejection::invalid(field, "is required").because(Fault::MissingField)
}

impl<'de> Deserialize<'de> for Fields<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Members;

        impl<'de> Visitor<'de> for Members {
            type Value = Fields<'de>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let members = std::iter::from_fn(|| map.next_entry().transpose());
                Ok(Fields { prefix: "", members: members.collect::<Result<_, _>>()? })
            }
        }

        deserializer.deserialize_map(Members)
    }
}
