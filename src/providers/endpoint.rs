//! What the adapters of named vendors share: an address, a sender, and the checks on a message.

use base64::{Engine, engine::general_purpose::STANDARD};
use reqwest::{
    Method,
    header::{ACCEPT, CACHE_CONTROL, CONTENT_TYPE, HeaderValue},
};
use serde_json::Value;
use strum::IntoEnumIterator;
use url::Url;

use super::{Field, Request, Uncarried, json::Object, refusal::RefusalOf};
use crate::model::{GroupKind, Message, VendorName};

const JSON: HeaderValue = HeaderValue::from_static("application/json");

pub struct Endpoint {
    pub name: VendorName,
    pub base: Url,
    pub default_from: Option<String>,
}

impl Endpoint {
    /// Each segment and value is escaped. No cache on the way may answer in the vendor's place.
    pub(super) fn request(&self, method: Method, path: &[&str], query: &[(&str, &str)]) -> Request {
        let mut url = self.base.clone();
        if let (Ok(mut segments), [_, ..]) = (url.path_segments_mut(), path) {
            segments.pop_if_empty().extend(path);
        }
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        let mut request = Request::new(method, url);
        request.headers_mut().insert(ACCEPT, JSON);
        request.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
        request
    }

    pub(super) fn post_json(&self, path: &[&str], body: &Value) -> Request {
        let mut request = self.request(Method::POST, path, &[]);
        request.headers_mut().insert(CONTENT_TYPE, JSON);
        *request.body_mut() = Some(body.to_string().into());
        request
    }

    pub(super) fn sender<'a>(&'a self, message: &'a Message) -> Option<&'a str> {
        message.from.as_deref().or(self.default_from.as_deref())
    }

    /// Whom a refusal of the message's sender is about. `name` gives each sender one spelling.
    pub(super) fn sender_group(&self, message: &Message, name: fn(&str) -> String) -> RefusalOf {
        let supplied = message.from.as_deref().map(name);
        let configured = self.default_from.as_deref().map(name);
        RefusalOf::setting(GroupKind::Sender, supplied, configured, message)
    }

    pub(super) fn no_sender(&self) -> Uncarried {
        Uncarried::new(
            "from",
            format!("is required; give one, or set `from` in [vendors.{}]", self.name),
        )
    }

    /// Refuses any field but the recipient and these. `instead` says what the vendor does take.
    pub(super) fn carries(
        &self,
        message: &Message,
        carried: &[Field],
        instead: &str,
    ) -> Result<(), Uncarried> {
        let mut others =
            Field::iter().filter(|field| *field != Field::To && !carried.contains(field));
        match others.find(|field| field.in_message(message).is_some()) {
            Some(field) => {
                let why = format!("cannot be carried by `{}`, which takes {instead}", self.name);
                Err(Uncarried::new(field.to_string(), why))
            }
            None => Ok(()),
        }
    }

    /// In any letter case, since some vendors read names that way.
    pub(super) fn option<'a>(&self, message: &'a Message, name: &str) -> Option<&'a Value> {
        let mut options = message.options.get(&self.name)?.iter();
        options.find(|(option, _)| option.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    /// Adds the message's options. They replace a default, and never a `reserved` member.
    pub(super) fn with_options(
        &self,
        mut body: Object,
        message: &Message,
        reserved: &[&str],
    ) -> Result<Object, Uncarried> {
        let mut seen = std::collections::HashSet::new();
        let options = message.options.get(&self.name).into_iter().flatten();
        for (name, _) in options.clone() {
            let is_reserved = reserved.iter().any(|it| it.eq_ignore_ascii_case(name));
            let why =
                "would change the recipients, our key or a field of the notification; leave it out";
            Uncarried::unless(!is_reserved, self.option_field(name), why)?;
            let why = "is given twice, in different letter case; keep one";
            Uncarried::unless(
                seen.insert(name.to_ascii_lowercase()),
                self.option_field(name),
                why,
            )?;
        }
        body.retain(|name, _| !seen.contains(&name.to_ascii_lowercase()));
        body.extend(options.map(|(name, value)| (name.clone(), value.clone())));
        Ok(body)
    }

    pub(super) fn option_field(&self, name: &str) -> String {
        format!("options.{}.{name}", self.name)
    }
}

pub(super) fn with_header(
    mut request: Request,
    name: &'static str,
    value: &str,
) -> Option<Request> {
    request.headers_mut().insert(name, value.try_into().ok()?);
    Some(request)
}

pub(super) fn basic(username: &str, password: &str) -> String {
    STANDARD.encode(format!("{username}:{password}"))
}

/// Whether it is `length` ASCII digits, and nothing else.
pub(super) fn is_digits(text: &str, length: std::ops::RangeInclusive<usize>) -> bool {
    length.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit())
}
