//! Values that several tables of an `http` vendor have. `key` always names the value in an error.

use std::collections::BTreeMap;

use reqwest::header::{HeaderName, HeaderValue};
use serde_json::Value;
use url::Url;

use crate::{
    formats::{
        config_values::{self, JsonPathValue, OneOrMore, required},
        diagnostic::Diagnostic,
    },
    model::{ComplaintOrOptOut, DeliveryReport},
    providers::generic_http::{
        body::BodyNode,
        header::Header,
        readers::{RecordReader, ReplyPattern, is_among},
        template::Template,
    },
};

pub type Headers = BTreeMap<String, String>;

fn template(key: &str, source: &str) -> Result<Template, Diagnostic> {
    Template::parse(source).map_err(|text| Diagnostic::new(key, text))
}

/// A URL's template, and a sample of the URLs that it gives.
pub fn url(key: &str, source: &str) -> Result<(Template, Url), Diagnostic> {
    let template = template(key, source)?;
    let sample = |fill: &str| {
        config_values::parse_url(&template.url_with(|_| fill.into()))
            .map_err(|text| Diagnostic::new(key, text))
    };
    let one = sample("1")?;
    let other = sample("2")?;
    if one.origin() != other.origin() {
        return Err(Diagnostic::new(
            key,
            "has a field in its host; keep fields to the path and query",
        ));
    }
    if !one.username().is_empty() || one.password().is_some() {
        return Err(Diagnostic::new(
            key,
            "has a user or password; send an Authorization header instead",
        ));
    }
    if one.fragment().is_some() {
        return Err(Diagnostic::new(
            key,
            "has a `#`, and what follows it is never sent; write it as %23",
        ));
    }
    Ok((template, one))
}

pub fn headers(key: &str, headers: &Headers) -> Result<Vec<Header>, Diagnostic> {
    headers.iter().map(|(name, value)| header(&format!("{key}.{name}"), name, value)).collect()
}

pub fn header(key: &str, name: &str, source: &str) -> Result<Header, Diagnostic> {
    let refuse = |text| Diagnostic::new(key, text);
    let name = HeaderName::try_from(name)
        .map_err(|_| refuse("a header's name takes letters, digits and `-`"))?;
    let value = template(key, source)?;
    HeaderValue::try_from(value.text(|_| String::new())).map_err(|_| {
        refuse("holds a line break or a control character; check what its variables hold")
    })?;
    Ok(Header { name, value })
}

/// Parses a body. A string counts as a credential if it reads the environment, or if it has no
/// field and its name suggests a credential.
pub fn node(key: &str, value: Value) -> Result<BodyNode, Diagnostic> {
    Ok(match value {
        Value::String(source) => {
            let template = template(key, &source)?;
            let name = key.rsplit('.').next().unwrap_or_default().to_lowercase();
            let is_named_like_credential =
                ["key", "secret", "token", "pass", "auth"].iter().any(|word| name.contains(word));
            let from_environment = template.environment_values().next().is_some();
            if from_environment || (is_named_like_credential && template.fields().next().is_none())
            {
                BodyNode::Credential(template)
            } else {
                BodyNode::Text(template)
            }
        }
        Value::Array(items) => {
            BodyNode::List(items.into_iter().map(|item| node(key, item)).collect::<Result<_, _>>()?)
        }
        Value::Object(entries) => {
            let entry =
                |(name, value)| Ok((String::clone(&name), node(&format!("{key}.{name}"), value)?));
            BodyNode::Table(entries.into_iter().map(entry).collect::<Result<_, _>>()?)
        }
        constant => BodyNode::Constant(constant),
    })
}

pub fn pattern(
    key: &str,
    statuses: OneOrMore<u16>,
    path: Option<JsonPathValue>,
    equals: Option<OneOrMore<Value>>,
) -> Result<ReplyPattern, Diagnostic> {
    let statuses: Vec<_> = statuses.into();
    let equals = equals.map(|values| words(values.into()));
    if statuses.is_empty() || !statuses.iter().all(|status| (200..600).contains(status)) {
        return Err(Diagnostic::new(
            format!("{key}.status"),
            "must be an HTTP status from 200 to 599",
        ));
    }
    if equals.as_ref().is_some_and(|equals| equals.is_empty() || path.is_none()) {
        return Err(Diagnostic::new(
            format!("{key}.equals"),
            "needs at least one value, and a `path` to find it at",
        ));
    }
    Ok(ReplyPattern { statuses, path: path.map(|path| path.0), equals: equals.unwrap_or_default() })
}

/// A vendor's code may be written as `42` or `"42"`, so codes are compared as text.
pub fn words(values: Vec<Value>) -> Vec<String> {
    values
        .into_iter()
        .map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
        .collect()
}

/// Reads the keys that describe one record, which `lookup` and `callback` both have.
pub fn record_reader(
    [status, message_id, reference, to]: [Option<JsonPathValue>; 4],
    [sent, delivered, undelivered, hard_bounce, soft_bounce, complaint, opt_out]: [Option<Vec<Value>>;
        7],
) -> Result<RecordReader, Diagnostic> {
    let sent = words(required("sent", sent)?);
    if sent.is_empty() {
        return Err(Diagnostic::new("sent", "is empty; list each status of an accepted message"));
    }
    let outcome_words = |key: &str, own: Option<Vec<Value>>, usual: &[&str]| {
        let Some(own) = own.map(words) else {
            return Ok(usual.iter().map(|&word| word.into()).collect());
        };
        match own.iter().find(|word| !is_among(word, &sent)) {
            Some(word) => {
                Err(Diagnostic::new(key, format!("`{word}` means accepted; add it to `sent`")))
            }
            None => Ok(own),
        }
    };
    Ok(RecordReader {
        status: required("status", status)?.0,
        message_id: message_id.map(|path| path.0),
        reference: reference.map(|path| path.0),
        to: to.map(|path| path.0),
        reports: vec![
            (
                outcome_words("hard_bounce", hard_bounce, &["hard_bounce"])?,
                DeliveryReport::HARD_BOUNCE,
            ),
            (
                outcome_words("soft_bounce", soft_bounce, &["soft_bounce"])?,
                DeliveryReport::SOFT_BOUNCE,
            ),
            (outcome_words("complaint", complaint, &["complained"])?, DeliveryReport::COMPLAINT),
            (
                outcome_words("opt_out", opt_out, &["unsubscribed"])?,
                DeliveryReport::PENDING.with(ComplaintOrOptOut::OptOut),
            ),
            (
                outcome_words("undelivered", undelivered, &["undelivered", "bounced"])?,
                DeliveryReport::UNDELIVERED,
            ),
            (outcome_words("delivered", delivered, &["delivered"])?, DeliveryReport::DELIVERED),
        ],
        sent,
    })
}
