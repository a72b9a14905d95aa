//! The `http` kind: any vendor's API, as the config describes it.

mod body;
mod groups;
mod lookup;
mod reading;
mod template;

use reqwest::{
    Method, Url,
    header::{CONTENT_TYPE, HeaderName, HeaderValue},
};
use serde_json::Value;
use strum::IntoEnumIterator;

use self::template::Values;
pub use self::{
    body::{Encoding, Node},
    groups::GroupBy,
    lookup::{Lookup, Paging},
    reading::{CallbackReading, Meaning, Pattern, RecordReading, Rule, SendReading, is_among},
    template::Template,
};
use super::{
    Adapter, Cursor, Field, Incoming, Page, Question, Reply, Request, Uncarried,
    field::{HEAD_TEXT_LIMIT, field_text},
    refusal::scoped,
};
use crate::model::{
    CallReport, Callback, Compose, FixedRequest, GroupKind, Listed, LookupFault, Message, Record,
    VendorName,
};

pub struct Http {
    pub name: VendorName,
    pub default_from: Option<String>,
    pub send: Send,
    pub lookup: Option<Lookup>,
    pub callback: Option<CallbackReading>,
}

pub struct Send {
    pub method: Method,
    pub url: Template,
    /// Parsed once, if it holds no field.
    pub constant_url: Option<Url>,
    pub headers: Vec<Header>,
    pub body: Option<(Encoding, Node)>,
    pub reading: SendReading,
    /// Every field that the templates name.
    pub carried: Vec<Field>,
}

#[derive(Clone)]
pub struct Header {
    pub name: HeaderName,
    pub value: Template,
}

impl Header {
    /// Any other header may be a credential, so it is read from the config at each call.
    fn is_fixed(&self) -> bool {
        self.value.fields().next().is_some() && self.value.environment_values().next().is_none()
    }
}

impl Send {
    /// Every template in the request, with the place where it lands.
    pub fn templates(&self) -> Vec<(String, &Template)> {
        let headers =
            self.headers.iter().map(|header| (format!("header/{}", header.name), &header.value));
        let body =
            self.body.iter().flat_map(|(encoding, body)| body.templates(encoding.content_type()));
        [("url".to_owned(), &self.url)].into_iter().chain(headers).chain(body).collect()
    }
}

impl Http {
    fn values<'a>(&'a self, record: &'a Record, message: &'a Message) -> Values<'a> {
        Values::Send { record, message, default_from: self.default_from.as_deref() }
    }

    fn check_head(&self, message: &Message) -> Result<(), Uncarried> {
        let in_headers = self.send.headers.iter().flat_map(|header| header.value.fields());
        let in_lookup = self.lookup.iter().flat_map(|lookup| lookup.url.fields());
        let mut length = 0;
        for field in self.send.url.fields().chain(in_headers).chain(in_lookup) {
            let text = field_text(field.in_message(message));
            length += text.len();
            let why = match text.as_str() {
                "." | ".." => "goes into a URL or header, where it cannot be `.` or `..`",
                _ if length > HEAD_TEXT_LIMIT => {
                    "goes into a URL or header, which holds 6 KiB at most"
                }
                _ => continue,
            };
            return Err(Uncarried { field: field.to_string(), why: why.into() });
        }
        Ok(())
    }

    fn check_options(&self, message: &Message) -> Result<(), Uncarried> {
        if let Some(options) = message.options.get(&self.name) {
            let field = format!("options.{}", self.name);
            let Some((_, Node::Table(body))) = &self.send.body else {
                let why = format!("cannot be carried: a request to `{}` has no body", self.name);
                return Err(Uncarried { field, why });
            };
            let is_ours = |node: &Node| {
                let has_field = |(_, text): &(_, &Template)| text.fields().next().is_some();
                node.has_credential() || node.templates("").iter().any(has_field)
            };
            for (name, _) in body.iter().filter(|(_, node)| is_ours(node)) {
                if let Some(option) =
                    options.keys().find(|option| option.eq_ignore_ascii_case(name))
                {
                    let why = format!("would override `{name}`, which didsend sets; leave it out");
                    return Err(Uncarried { field: format!("{field}.{option}"), why });
                }
            }
        }
        Ok(())
    }
}

impl Compose for Http {
    fn compose(&self, record: &Record, message: &Message) -> Option<FixedRequest> {
        self.check(message).ok()?;
        let values = self.values(record, message);
        let fixed = self.send.headers.iter().filter(|header| header.is_fixed());
        let headers = fixed.filter_map(|h| Some((h.name.to_string(), h.value.header(&values)?)));
        let mut body = self.send.body.as_ref().and_then(|(_, body)| body.fix(&values));
        if let (Some(Value::Object(body)), Some(options)) =
            (&mut body, message.options.get(&self.name))
        {
            body.extend(options.clone());
        }
        Some(FixedRequest { headers: headers.collect(), body: body.unwrap_or_default() })
    }

    fn group_name(&self, kind: GroupKind, message: &Message) -> Option<String> {
        let mut groups = self.send.reading.rules.iter().filter_map(|rule| rule.group.as_ref());
        self.group(groups.find(|by| by.kind() == kind)?, message).name_as(kind)
    }
}

impl Adapter for Http {
    fn check(&self, message: &Message) -> Result<(), Uncarried> {
        let mut uncarried = Field::iter().filter(|field| !self.send.carried.contains(field));
        if let Some(field) = uncarried.find(|field| field.in_message(message).is_some()) {
            let why = format!(
                "cannot be carried by `{name}`; leave it out, or add `{{{{ {field} }}}}` to \
                 [vendors.{name}.send]",
                name = self.name
            );
            return Err(Uncarried { field: field.to_string(), why });
        }
        self.check_head(message)?;
        self.check_options(message)
    }

    fn send_request(
        &self,
        record: &Record,
        message: &Message,
        fixed: FixedRequest,
    ) -> Option<Request> {
        let values = self.values(record, message);
        let unfixed = self.send.headers.iter().filter(|header| !header.is_fixed());
        let url =
            self.send.constant_url.clone().or_else(|| self.send.url.url(&values).parse().ok())?;
        let mut request = request(self.send.method.clone(), url, unfixed, &values)?;
        for (name, value) in fixed.headers {
            request.headers_mut().insert(HeaderName::try_from(name).ok()?, value.try_into().ok()?);
        }
        if let Some((encoding, template)) = &self.send.body {
            let mut body = fixed.body;
            template.add_credentials(&mut body, &values);
            let content_type = HeaderValue::from_static(encoding.content_type());
            request.headers_mut().entry(CONTENT_TYPE).or_insert(content_type);
            *request.body_mut() = Some(encoding.encode(body).into());
        }
        Some(request)
    }

    fn read_send(&self, reply: &Reply, message: &Message) -> CallReport {
        let (report, group) = self.send.reading.read(reply);
        scoped(report, group.map(|by| self.group(by, message)))
    }

    fn knows_its_fields(&self) -> bool {
        false
    }

    fn lookup_request(&self, question: &Question, cursor: &Cursor) -> Option<Request> {
        self.lookup.as_ref()?.request(question, cursor)
    }

    fn read_status(&self, word: &str) -> Option<Listed> {
        let lookup = self.lookup.as_ref()?;
        let accepted = lookup
            .record
            .fate(word)
            .map(|delivery| Listed::Accepted { message_id: None, delivery });
        accepted.or_else(|| {
            is_among(word, &lookup.failed).then(|| Listed::Refused { code: word.into() })
        })
    }

    fn read_lookup(
        &self,
        question: &Question,
        cursor: &Cursor,
        reply: &Reply,
    ) -> Result<Page, LookupFault> {
        self.lookup.as_ref().ok_or(LookupFault::Unreadable)?.read(question, cursor, reply)
    }

    fn lists_others(&self, _: &Question) -> bool {
        self.lookup.as_ref().is_some_and(|lookup| !lookup.asks_by_key)
    }

    fn read_callback(&self, incoming: &Incoming) -> Option<Vec<Callback>> {
        self.callback.as_ref()?.read(&incoming.fields())
    }
}

fn request<'a>(
    method: Method,
    url: Url,
    headers: impl Iterator<Item = &'a Header>,
    values: &Values,
) -> Option<Request> {
    let mut request = Request::new(method, url);
    for header in headers {
        if let Some(value) = header.value.header(values) {
            request.headers_mut().insert(header.name.clone(), value.try_into().ok()?);
        }
    }
    Some(request)
}
