//! Parses a notification from JSON. Nothing here depends on the config.

use std::collections::BTreeMap;

use serde_json::error::Category;

use super::{
    fields::Fields,
    recipients::{Recipients, read_recipients},
    rejection::Rejection,
};
use crate::{
    formats::json::{JsonLimitError, check_limits},
    ledger::ArchiveReason,
    model::{Message, Notification, NotificationId, Order, Priority, TraceParent},
};

/// The most bytes of JSON in one notification. It has room for 10 MiB of attachments in Base64.
pub const SIZE_LIMIT: usize = 14 << 20;
/// The most JSON values in one notification. Once parsed, they take about 5 MiB.
pub const VALUE_LIMIT: usize = 20_000;
/// The most characters in text that is indexed: a label, an order's ID or an effect.
const INDEXED_TEXT_LIMIT: usize = 255;
const LABEL_LIMIT: usize = 32;

/// Every field that a notification may have.
pub const FIELDS: [&str; 27] = [
    "id",
    "traceparent",
    "to",
    "cc",
    "bcc",
    "body",
    "subject",
    "html",
    "template",
    "locale",
    "list",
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
    let weight = check_limits(json, VALUE_LIMIT).map_err(|why| match why {
        JsonLimitError::TooManyValues(_) => {
            Rejection::new(ArchiveReason::TooLarge, format!("a notification {why}"))
        }
        JsonLimitError::ReservedName => Rejection::malformed(format!("a notification {why}")),
    })?;
    let object = serde_json::from_slice(json).map_err(|error| match error.classify() {
        Category::Data => Rejection::malformed("a notification must be a JSON object"),
        _ => Rejection::malformed(format!("this is not valid JSON: {error} of the notification")),
    })?;
    let fields = Fields::new(object, "");
    // Another version of the schema may have other fields, so the version is checked first.
    if fields.raw("schema_version").is_some_and(|version| version != "1") {
        let why = "must be 1, the only one there is";
        return Err(
            Rejection::invalid("schema_version", why).with_reason(ArchiveReason::UnsupportedSchema)
        );
    }
    let id = fields.identifier("id")?.ok_or_else(|| missing_field("id"))?;
    let id: NotificationId = id.parse().map_err(|why| Rejection::invalid("id", why))?;
    read_notification(&fields, id.clone(), weight).map_err(|rejection| rejection.with_id(&id))
}

fn read_notification(
    fields: &Fields,
    id: NotificationId,
    size: usize,
) -> Result<Notification, Rejection> {
    fields.allow_only(&FIELDS)?;
    let send_at = fields.time("send_at")?;
    let expires_at = fields.time("expires_at")?;
    if let (Some(send_at), Some(expires_at)) = (send_at, expires_at)
        && expires_at <= send_at
    {
        return Err(Rejection::invalid("expires_at", "must be later than `send_at`"));
    }
    let priority = fields.text("priority")?.map(|word| word.parse::<Priority>()).transpose();
    let priority =
        priority.map_err(|_| Rejection::invalid("priority", "must be high, normal or low"))?;
    let message = read_message(fields)?;
    let labels = read_labels(fields)?;
    Ok(Notification {
        id,
        message,
        send_at,
        expires_at,
        priority,
        labels,
        size,
        trace_parent: fields.text(TraceParent::NAME)?.as_deref().and_then(TraceParent::parse),
        prepare: fields.get("prepare", "true or false")?.unwrap_or(false),
    })
}

fn read_message(fields: &Fields) -> Result<Message, Rejection> {
    let expected_attachments = "a list of objects with `filename`, `content` and, if wanted, `content_type` and `content_id`";
    let order = read_order(fields)?;
    let Recipients { to, cc, bcc } = read_recipients(fields)?;
    let list = fields.text("list")?.map(|list| list.parse()).transpose();
    let mut message = Message {
        to: to.into(),
        cc,
        bcc,
        body: fields.text("body")?,
        subject: fields.text("subject")?,
        html: fields.text("html")?,
        vendor_template: fields.text("vendor_template")?,
        data: fields.get("data", "an object")?.unwrap_or_default(),
        from: fields.text("from")?,
        reply_to: fields.text("reply_to")?,
        headers: fields.get("headers", "an object of text values")?.unwrap_or_default(),
        attachments: fields.get("attachments", expected_attachments)?.unwrap_or_default(),
        options: fields
            .get("options", "an object with an object for each vendor")?
            .unwrap_or_default(),
        template: fields.text("template")?,
        locale: fields.text("locale")?,
        list: list.map_err(|why| Rejection::invalid("list", format!("cannot be used: {why}")))?,
        route: fields.text("route")?,
        mime: None,
        is_content_removed: false,
        order,
        effect: fields.text("effect")?.map(|effect| check_length("effect", effect)).transpose()?,
    };
    message.options.retain(|_, options| !options.is_empty());
    if message.is_bare_cancellation() {
        // A message may lack a recipient only if it cancels an order, and has no content.
        let Message { order, effect, route, .. } = message.clone();
        let cancels = order.as_ref().is_some_and(|order| order.cancelled);
        let bare = Message { order, effect, route, ..Message::default() };
        return if cancels && message == bare { Ok(bare) } else { Err(missing_field("to")) };
    }
    let content = [
        &message.body,
        &message.subject,
        &message.html,
        &message.template,
        &message.vendor_template,
    ];
    if content.into_iter().flatten().all(|text| text.trim().is_empty()) {
        let why = "is required, unless there is `subject`, `html`, `template` or `vendor_template`";
        return Err(Rejection::invalid("body", why).with_reason(ArchiveReason::MissingField));
    }
    if message.list.is_some() && message.has_several_recipients() {
        let why = "needs exactly one recipient, because the unsubscribe link is theirs; send each a notification";
        return Err(Rejection::invalid("list", why));
    }
    if message.template.is_none() && message.locale.is_some() {
        return Err(Rejection::invalid("locale", "needs a `template` to choose a language for"));
    }
    if message.template.is_some() && message.vendor_template.is_some() {
        return Err(Rejection::invalid(
            "template",
            "cannot be used with `vendor_template`; keep one",
        ));
    }
    Ok(message)
}

fn read_order(fields: &Fields) -> Result<Option<Order>, Rejection> {
    let Some(raw) = fields.raw("order") else { return Ok(None) };
    let object = serde_json::from_str(raw)
        .map_err(|_| Rejection::invalid("order", "must be an object, as in {\"id\": \"1042\"}"))?;
    let order = Fields::new(object, "order.");
    order.allow_only(&["id", "version", "cancelled"])?;
    let id = order
        .identifier("id")?
        .filter(|id| !id.trim().is_empty())
        .ok_or_else(|| missing_field("order.id"))?;
    Ok(Some(Order {
        id: check_length("order.id", id)?,
        version: order.get("version", "a whole number")?,
        cancelled: order.get("cancelled", "true or false")?.unwrap_or(false),
    }))
}

fn read_labels(fields: &Fields) -> Result<BTreeMap<String, String>, Rejection> {
    let labels: BTreeMap<String, String> =
        fields.get("labels", "an object of text values")?.unwrap_or_default();
    if labels.len() > LABEL_LIMIT {
        return Err(Rejection::invalid("labels", format!("may hold {LABEL_LIMIT} pairs at most")));
    }
    labels
        .into_iter()
        .map(|(name, value)| Ok((check_length("labels", name)?, check_length("labels", value)?)))
        .collect()
}

fn check_length(field: &str, text: String) -> Result<String, Rejection> {
    if text.chars().count() > INDEXED_TEXT_LIMIT {
        return Err(Rejection::invalid(
            field,
            format!("holds text longer than {INDEXED_TEXT_LIMIT} characters"),
        ));
    }
    Ok(text)
}

fn missing_field(field: &str) -> Rejection {
    Rejection::invalid(field, "is required").with_reason(ArchiveReason::MissingField)
}
