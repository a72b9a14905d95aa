//! An `http` vendor: its `send` table, and how its other tables must agree with that.

use std::collections::BTreeMap;

use reqwest::{
    Method,
    header::{HeaderName, HeaderValue},
};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::{callback::CallbackSection, kinds::Built, lookup::LookupSection, vendor_values};
use crate::{
    formats::{
        config_values,
        config_values::{OneOrMore, Path, Span},
        diagnostic::Remark,
    },
    model::VendorName,
    providers::{
        Field,
        http::{
            Encoding, GroupBy, Header, Http, Lookup, Meaning, Node, Pattern, Rule, Send,
            SendReading, Template,
        },
    },
};

pub type Headers = BTreeMap<String, String>;
type Table = serde_json::Map<String, Value>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SendSection {
    url: String,
    method: Option<String>,
    #[serde(default)]
    headers: Headers,
    json: Option<Table>,
    form: Option<Table>,
    message_id: Option<Path>,
    #[serde(default)]
    replies: Vec<ReplySection>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ReplySection {
    status: OneOrMore<u16>,
    path: Option<Path>,
    equals: Option<OneOrMore<Value>>,
    means: Meaning,
    group: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IdempotencySection {
    pub header: Option<String>,
    pub window: Span,
}

pub fn check(
    name: &VendorName,
    default_from: Option<String>,
    send: SendSection,
    idempotency: Option<IdempotencySection>,
    (lookup, callback): (Option<LookupSection>, Option<CallbackSection>),
    warnings: &mut Vec<Remark>,
) -> Result<Built, Remark> {
    let key_window = idempotency.as_ref().map(|section| section.window.0);
    let timing = lookup.as_ref().map(|lookup| lookup.timing(None)).transpose()?;
    let (lock, callback) = callback.map(CallbackSection::describe).transpose()?.unzip();
    let by_reference = callback.as_ref().is_some_and(|it| it.record.reference.is_some());
    let needs_key = [
        ("idempotency", idempotency.is_some()),
        ("lookup.url", lookup.is_some()),
        ("callback.reference", by_reference),
    ];
    let key_header = idempotency.and_then(|section| section.header);
    let (send, url) = send.check(key_header.as_deref())?;
    let lookup = lookup.map(|lookup| lookup.check(&send, &url, warnings)).transpose()?;

    let refuse = |key, text: &str| Err(Remark::new(key, text));
    if !send.carried.contains(&Field::To) {
        return refuse(
            "send",
            "never carries the recipient; put `{{ to }}` in its json, form or url",
        );
    }
    if default_from.is_some() && !send.carried.contains(&Field::From) {
        return refuse("from", "is never sent; put `{{ from }}` in `send`, or remove this key");
    }
    if let Some((key, _)) = needs_key.into_iter().find(|(_, needs)| *needs)
        && !send.carried.contains(&Field::IdempotencyKey)
    {
        let text = "relies on a key that the send never carries; put `{{ idempotency_key }}` in \
                    `send`, where the vendor takes a reference, or set `idempotency.header`";
        return refuse(key, text);
    }
    let content = [Field::Body, Field::Subject, Field::Html, Field::VendorTemplate];
    if !content.iter().any(|field| send.carried.contains(field)) {
        return refuse("send", "carries no content; put `{{ body }}` in its json, form or url");
    }
    let mismatch = lookup
        .as_ref()
        .filter(|it| it.asks_by_key)
        .and_then(|it| key_mismatch(&send, it, key_header.as_deref()));
    warnings.extend(mismatch.map(|text| Remark::new("lookup.url", text)));

    let templates = send.templates();
    let mut endpoint = vec![send.url.url_with(|field| format!("{{{field}}}"))];
    for (place, template) in templates.iter().filter(|(_, template)| has_key(template)) {
        endpoint.push(format!("{place}={}", template.text(|field| format!("{{{field}}}"))));
    }
    let of_lookup =
        lookup.iter().flat_map(|it| it.headers.iter().map(|h| &h.value).chain([&it.url]));
    let all = templates.iter().map(|(_, template)| *template).chain(of_lookup);
    // A short value is no secret, and blanking it would mangle replies.
    let secrets = all.flat_map(Template::environment_values).filter(|value| value.len() >= 8);
    let secrets = secrets
        .flat_map(|value| [value.to_owned()].into_iter().chain(config_values::tokens_in(value)))
        .collect();
    let adapter = Http { name: name.clone(), default_from, send, lookup, callback };
    Ok(Built {
        endpoint,
        secrets,
        key_window,
        timing,
        lock,
        callback_has_key: by_reference,
        ..Built::new(adapter, &url)
    })
}

fn has_key(template: &Template) -> bool {
    template.fields().any(|field| field == Field::IdempotencyKey)
}

/// A lookup that asks for what was never sent finds every message absent.
fn key_mismatch(send: &Send, lookup: &Lookup, key_header: Option<&str>) -> Option<&'static str> {
    let spelled = |template: &Template| template.text(|field| format!("{{{field}}}"));
    let key_header = key_header.map(|name| format!("header/{}", name.to_lowercase()));
    let mut places = send.templates();
    places.retain(|(place, template)| has_key(template) && Some(place) != key_header.as_ref());
    let asked = lookup.headers.iter().map(|header| &header.value).chain([&lookup.url]);
    let asked: String = asked.map(spelled).collect();
    let asked = percent_encoding::percent_decode_str(&asked).decode_utf8_lossy();
    if places.is_empty() {
        return Some(
            "asks by a key that is sent only in `idempotency.header`; if the vendor searches by a \
             reference, put `{{ idempotency_key }}` there too",
        );
    }
    let agrees = places.iter().any(|(place, it)| place == "url" || asked.contains(&spelled(it)));
    (!agrees).then_some(
        "asks for the bare key, but `send` puts other text around it; write the same in both",
    )
}

impl SendSection {
    fn check(self, key_header: Option<&str>) -> Result<(Send, Url), Remark> {
        let (url, sample) = url("send.url", &self.url)?;
        let method = match self.method.map(|method| method.to_uppercase()).as_deref() {
            None | Some("POST") => Method::POST,
            Some("PUT") => Method::PUT,
            Some("GET") if self.json.is_none() && self.form.is_none() => Method::GET,
            Some(_) => {
                return Err(Remark::new("send.method", "must be POST, PUT, or GET with no body"));
            }
        };
        let mut headers = headers("send.headers", &self.headers)?;
        if let Some(name) = key_header {
            let header = header("idempotency.header", name, "{{ idempotency_key }}")?;
            headers.retain(|other| other.name != header.name);
            headers.push(header);
        }
        let body = match (self.json, self.form) {
            (Some(_), Some(_)) => {
                return Err(Remark::new("send", "has `json` and `form`; keep one"));
            }
            (Some(json), None) => Some((Encoding::Json, node("send.json", Value::Object(json))?)),
            (None, Some(form)) => Some((Encoding::Form, node("send.form", Value::Object(form))?)),
            (None, None) => None,
        };
        let rules = self.replies.into_iter().enumerate().map(|(index, rule)| rule.check(index));
        let rules: Vec<_> = rules.collect::<Result<_, _>>()?;
        if self.message_id.is_none() && !rules.iter().any(|rule| rule.means == Meaning::Sent) {
            let text = "has no way to recognise success; add `message_id`, as in \"$.id\", or a \
                        rule in `replies` that means \"sent\"";
            return Err(Remark::new("send", text));
        }
        let reading = SendReading { message_id: self.message_id.map(|path| path.0), rules };
        let constant_url =
            Some(url.url_with(|_| String::new())).filter(|_| url.fields().count() == 0);
        let constant_url = constant_url.and_then(|url| url.parse().ok());
        let mut send =
            Send { method, url, constant_url, headers, body, reading, carried: Vec::new() };
        send.carried =
            send.templates().iter().flat_map(|(_, template)| template.fields()).collect();
        check_groups(&send)?;
        Ok((send, sample))
    }
}

impl ReplySection {
    fn check(self, index: usize) -> Result<Rule, Remark> {
        let key = format!("send.replies[{index}]");
        let pattern = pattern(&key, self.status, self.path, self.equals)?;
        let is_success = |status: &u16| (200..300).contains(status);
        let against_its_status = match self.means {
            Meaning::Sent => !pattern.statuses.iter().all(is_success),
            Meaning::Doubt => false,
            _ => pattern.statuses.iter().any(is_success),
        };
        if against_its_status && pattern.path.is_none() {
            let text = "says the opposite of its status, so it needs proof from the body; add `path` and `equals`";
            return Err(Remark::new(key, text));
        }
        let Some(group) = self.group else {
            return Ok(Rule { pattern, means: self.means, group: None });
        };
        let refuse = |text| Err(Remark::new(format!("{key}.group"), text));
        if !matches!(self.means, Meaning::AccessRefused | Meaning::Throttled) {
            return refuse("is only for a rule that means \"access_refused\" or \"throttled\"");
        }
        let group = match (group.as_str(), group.strip_prefix("options.")) {
            ("from", _) => GroupBy::From,
            ("vendor_template", _) => GroupBy::VendorTemplate,
            ("country", _) => GroupBy::Country,
            (_, Some(name)) if !name.is_empty() => GroupBy::Option(name.to_owned()),
            _ => {
                return refuse(
                    "must be \"from\", \"vendor_template\", \"country\", or an option, as in \"options.stream\"",
                );
            }
        };
        Ok(Rule { pattern, means: self.means, group: Some(group) })
    }
}

/// A rule can only name a group by something that the vendor is sent.
fn check_groups(send: &Send) -> Result<(), Remark> {
    let mut first_option = None;
    for (index, rule) in send.reading.rules.iter().enumerate() {
        let mistake = match &rule.group {
            Some(GroupBy::From) if !send.carried.contains(&Field::From) => {
                "is never sent; put `{{ from }}` in `send`"
            }
            Some(GroupBy::VendorTemplate) if !send.carried.contains(&Field::VendorTemplate) => {
                "is never sent; put `{{ vendor_template }}` in `send`"
            }
            Some(GroupBy::Option(_)) if send.body.is_none() => {
                "is never sent, because options go in the body; add `json` or `form`"
            }
            Some(GroupBy::Option(name)) if *first_option.get_or_insert(name) != name => {
                "names a second option; a vendor's groups can go by only one"
            }
            _ => continue,
        };
        return Err(Remark::new(format!("send.replies[{index}].group"), mistake));
    }
    Ok(())
}

/// The template, and a sample of what it renders.
pub fn url(key: &str, source: &str) -> Result<(Template, Url), Remark> {
    let template = vendor_values::template(key, source)?;
    let sample = |fill: &str| config_values::parse_url(&template.url_with(|_| fill.into()));
    let (one, other) = sample("1")
        .and_then(|one| Ok((one, sample("2")?)))
        .map_err(|text| Remark::new(key, text))?;
    if one.origin() != other.origin() {
        return Err(Remark::new(key, "has a field in its host; keep fields to the path and query"));
    }
    if !one.username().is_empty() || one.password().is_some() {
        return Err(Remark::new(
            key,
            "has a user or password; send an Authorization header instead",
        ));
    }
    if one.fragment().is_some() {
        return Err(Remark::new(
            key,
            "has a `#`, and what follows it is never sent; write it as %23",
        ));
    }
    Ok((template, one))
}

pub fn headers(key: &str, headers: &Headers) -> Result<Vec<Header>, Remark> {
    headers.iter().map(|(name, value)| header(&format!("{key}.{name}"), name, value)).collect()
}

fn header(key: &str, name: &str, source: &str) -> Result<Header, Remark> {
    let refuse = |text| Remark::new(key, text);
    let name = HeaderName::try_from(name)
        .map_err(|_| refuse("a header's name takes letters, digits and `-`"))?;
    let value = vendor_values::template(key, source)?;
    HeaderValue::try_from(value.text(|_| String::new())).map_err(|_| {
        refuse("holds a line break or a control character; check what its variables hold")
    })?;
    Ok(Header { name, value })
}

fn node(key: &str, value: Value) -> Result<Node, Remark> {
    Ok(match value {
        Value::String(source) => {
            let template = vendor_values::template(key, &source)?;
            let name = key.rsplit('.').next().unwrap_or_default().to_lowercase();
            let named_so =
                ["key", "secret", "token", "pass", "auth"].iter().any(|word| name.contains(word));
            let from_environment = template.environment_values().next().is_some();
            if from_environment || (named_so && template.fields().next().is_none()) {
                Node::Credential(template)
            } else {
                Node::Text(template)
            }
        }
        Value::Array(items) => {
            Node::List(items.into_iter().map(|item| node(key, item)).collect::<Result<_, _>>()?)
        }
        Value::Object(entries) => {
            let entry =
                |(name, value)| Ok((String::clone(&name), node(&format!("{key}.{name}"), value)?));
            Node::Table(entries.into_iter().map(entry).collect::<Result<_, _>>()?)
        }
        constant => Node::Constant(constant),
    })
}

pub fn pattern(
    key: &str,
    statuses: OneOrMore<u16>,
    path: Option<Path>,
    equals: Option<OneOrMore<Value>>,
) -> Result<Pattern, Remark> {
    let (statuses, equals): (Vec<_>, _) =
        (statuses.into(), equals.map(|values| words(values.into())));
    if statuses.is_empty() || !statuses.iter().all(|status| (200..600).contains(status)) {
        return Err(Remark::new(format!("{key}.status"), "must be an HTTP status from 200 to 599"));
    }
    if equals.as_ref().is_some_and(|equals| equals.is_empty() || path.is_none()) {
        return Err(Remark::new(
            format!("{key}.equals"),
            "needs at least one value, and a `path` to find it at",
        ));
    }
    Ok(Pattern { statuses, path: path.map(|path| path.0), equals: equals.unwrap_or_default() })
}

/// A vendor's code may be `42` or `"42"`; both are compared as text.
pub fn words(values: Vec<Value>) -> Vec<String> {
    values
        .into_iter()
        .map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
        .collect()
}
