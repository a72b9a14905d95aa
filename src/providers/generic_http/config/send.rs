//! `[vendors.NAME.send]`: the request that sends a message, and the rules for its reply.

use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::values::{Headers, header, headers, node, pattern, url};
use crate::{
    formats::{
        config_values::{JsonPathValue, OneOrMore},
        diagnostic::Diagnostic,
    },
    providers::{
        common::field::Field,
        generic_http::{
            body::Encoding,
            readers::{GroupBy, Meaning, ReplyReader, ReplyRule},
            send::SendSpec,
        },
    },
};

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
    multipart: Option<Table>,
    list_separator: Option<String>,
    message_id: Option<JsonPathValue>,
    message_id_header: Option<String>,
    #[serde(default)]
    replies: Vec<ReplySection>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ReplySection {
    status: OneOrMore<u16>,
    path: Option<JsonPathValue>,
    equals: Option<OneOrMore<Value>>,
    means: Meaning,
    group: Option<String>,
}

impl SendSection {
    /// Also returns a sample of the URL. `key_header` is the config's `idempotency.header`.
    pub fn check(self, key_header: Option<&str>) -> Result<(SendSpec, Url), Diagnostic> {
        let (url, sample) = url("send.url", &self.url)?;
        let bodies = [
            ("send.json", Encoding::Json, self.json),
            ("send.form", Encoding::Form, self.form),
            ("send.multipart", Encoding::Multipart, self.multipart),
        ];
        let mut bodies =
            bodies.into_iter().filter_map(|(key, encoding, table)| Some((key, encoding, table?)));
        let body = match (bodies.next(), bodies.next()) {
            (Some((key, encoding, table)), None) => Some((encoding, node(key, table.into())?)),
            (None, _) => None,
            (Some((one, ..)), Some((other, ..))) => {
                let text = format!("has `{one}` and `{other}`; keep one").replace("send.", "");
                return Err(Diagnostic::new("send", text));
            }
        };
        let method = match self.method.map(|method| method.to_uppercase()).as_deref() {
            None | Some("POST") => Method::POST,
            Some("PUT") => Method::PUT,
            Some("GET") if body.is_none() => Method::GET,
            Some(_) => {
                return Err(Diagnostic::new(
                    "send.method",
                    "must be POST, PUT, or GET with no body",
                ));
            }
        };
        let mut headers = headers("send.headers", &self.headers)?;
        if let Some(name) = key_header {
            let header = header("idempotency.header", name, "{{ idempotency_key }}")?;
            headers.retain(|other| other.name != header.name);
            headers.push(header);
        }
        let rules = self.replies.into_iter().enumerate().map(|(index, rule)| rule.check(index));
        let rules: Vec<_> = rules.collect::<Result<_, _>>()?;
        if let Some(name) = &self.message_id_header {
            header("send.message_id_header", name, "")?;
            if self.message_id.is_some() {
                return Err(Diagnostic::new(
                    "send",
                    "has `message_id` and `message_id_header`; keep one",
                ));
            }
        }
        let reads_id = self.message_id.is_some() || self.message_id_header.is_some();
        if !reads_id && !rules.iter().any(|rule| rule.means == Meaning::Sent) {
            let text = "has no way to recognise success; add `message_id`, as in \"$.id\", or \
                        `message_id_header`, or a rule in `replies` that means \"sent\"";
            return Err(Diagnostic::new("send", text));
        }
        let reader = ReplyReader {
            message_id: self.message_id.map(|path| path.0),
            message_id_header: self.message_id_header,
            rules,
        };
        let has_field = url.fields().next().is_some();
        let constant_url =
            if has_field { None } else { url.url_with(|_| String::new()).parse().ok() };
        let mut send = SendSpec {
            method,
            url,
            constant_url,
            headers,
            body,
            reader,
            carried: Vec::new(),
            list_separator: self.list_separator,
        };
        send.carried =
            send.templates().iter().flat_map(|(_, template)| template.fields()).collect();
        check_groups(&send)?;
        Ok((send, sample))
    }
}

impl ReplySection {
    fn check(self, index: usize) -> Result<ReplyRule, Diagnostic> {
        let key = format!("send.replies[{index}]");
        let pattern = pattern(&key, self.status, self.path, self.equals)?;
        let is_success = |status: &u16| (200..300).contains(status);
        let contradicts_status = match self.means {
            Meaning::Sent => !pattern.statuses.iter().all(is_success),
            Meaning::Doubt => false,
            _ => pattern.statuses.iter().any(is_success),
        };
        if contradicts_status && pattern.path.is_none() {
            let text = "gives this HTTP status the opposite of its usual meaning, so it needs \
                        proof from the reply's body; add `path` and `equals`";
            return Err(Diagnostic::new(key, text));
        }
        let Some(group) = self.group else {
            return Ok(ReplyRule { pattern, means: self.means, group: None });
        };
        let refuse = |text| Err(Diagnostic::new(format!("{key}.group"), text));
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
        Ok(ReplyRule { pattern, means: self.means, group: Some(group) })
    }
}

/// A rule may name a group only by a field or option that is sent to the vendor.
fn check_groups(send: &SendSpec) -> Result<(), Diagnostic> {
    let mut first_option = None;
    for (index, rule) in send.reader.rules.iter().enumerate() {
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
                "names a second option; a vendor's refusals can be grouped by only one option"
            }
            _ => continue,
        };
        return Err(Diagnostic::new(format!("send.replies[{index}].group"), mistake));
    }
    Ok(())
}
