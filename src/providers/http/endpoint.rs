//! A vendor's base URL and default sender, with helpers that build requests and check messages.

use std::collections::HashSet;

use reqwest::{
    Method,
    header::{ACCEPT, CACHE_CONTROL, CONTENT_TYPE, HeaderValue},
};
use serde_json::Value;
use strum::IntoEnumIterator;
use url::Url;

use super::multipart;
use crate::{
    formats::{
        config_values::{self, WebUrl},
        diagnostic::Diagnostic,
    },
    model::{GroupKind, Message, VendorName},
    providers::{
        adapter::UnsupportedField,
        build::BuildContext,
        common::{field::Field, json::Object, refusal::RefusalOf},
        transport::Request,
    },
};

const JSON: HeaderValue = HeaderValue::from_static("application/json");

pub struct Endpoint {
    pub name: VendorName,
    pub base: Url,
    pub default_from: Option<String>,
}

impl Endpoint {
    pub fn new(context: &BuildContext, base: Url) -> Self {
        Self { name: context.name.clone(), base, default_from: context.default_from.clone() }
    }

    /// An endpoint at the config's `base_url`, or else at the vendor's usual URL.
    pub fn at_base_url(
        context: &BuildContext,
        base_url: Option<WebUrl>,
        usual_url: &str,
    ) -> Result<Self, Diagnostic> {
        let url = match base_url {
            Some(url) => url.0,
            None => config_values::parse_url(usual_url)
                .map_err(|text| Diagnostic::new("base_url", text))?,
        };
        Ok(Self::new(context, config_values::base_url("base_url", url)?))
    }

    /// A request to `path` below the base URL. Each segment and value is escaped. The request
    /// forbids any cache on the way to answer in the vendor's place.
    pub fn request(&self, method: Method, path: &[&str], query: &[(&str, &str)]) -> Request {
        let mut url = self.base.clone();
        if !path.is_empty()
            && let Ok(mut segments) = url.path_segments_mut()
        {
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

    pub fn post_json(&self, path: &[&str], body: &Value) -> Request {
        let mut request = self.request(Method::POST, path, &[]);
        request.headers_mut().insert(CONTENT_TYPE, JSON);
        *request.body_mut() = Some(body.to_string().into());
        request
    }

    /// `None` if a file's content is not Base64.
    pub fn post_multipart(&self, path: &[&str], fields: &Object) -> Option<Request> {
        let mut request = self.request(Method::POST, path, &[]);
        multipart::set_body(&mut request, fields)?;
        Some(request)
    }

    pub fn sender<'a>(&'a self, message: &'a Message) -> Option<&'a str> {
        message.from.as_deref().or(self.default_from.as_deref())
    }

    /// Who is held up if the vendor refuses this message's sender. `normalise` gives each sender
    /// one spelling.
    pub fn sender_group(&self, message: &Message, normalise: fn(&str) -> String) -> RefusalOf {
        let supplied = message.from.as_deref().map(normalise);
        let configured = self.default_from.as_deref().map(normalise);
        RefusalOf::setting(GroupKind::Sender, supplied, configured, message)
    }

    /// The error for a message that has no sender, when the config has no default either.
    pub fn no_sender(&self) -> UnsupportedField {
        UnsupportedField::no_sender(&self.name)
    }

    /// Refuses a message with any field other than `to` and those in `carried`. `instead` tells the
    /// producer what the vendor does take. `to` may be a list only if the vendor carries `cc`.
    pub fn check_only_fields(
        &self,
        message: &Message,
        carried: &[Field],
        instead: &str,
    ) -> Result<(), UnsupportedField> {
        if message.to.all().len() > 1 && !carried.contains(&Field::Cc) {
            return Err(UnsupportedField::several_recipients(&self.name));
        }
        let mut others =
            Field::iter().filter(|field| *field != Field::To && !carried.contains(field));
        match others.find(|field| field.is_in(message)) {
            Some(field) => {
                let reason = format!("cannot be carried by `{}`, which takes {instead}", self.name);
                Err(UnsupportedField::new(field.to_string(), reason))
            }
            None => Ok(()),
        }
    }

    /// The message's option with this name, in any letter case, since some vendors read names that
    /// way.
    pub fn option<'a>(&self, message: &'a Message, name: &str) -> Option<&'a Value> {
        let mut options = message.options.get(&self.name)?.iter();
        options.find(|(option, _)| option.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    /// Adds the message's options to a request body. An option may replace a default in the body,
    /// but is refused if it names a `reserved` member.
    pub fn with_options(
        &self,
        mut body: Object,
        message: &Message,
        reserved: &[&str],
    ) -> Result<Object, UnsupportedField> {
        let mut seen = HashSet::new();
        let options = message.options.get(&self.name).into_iter().flatten();
        for (name, _) in options.clone() {
            let is_reserved = reserved.iter().any(|member| member.eq_ignore_ascii_case(name));
            let reason =
                "would change the recipients, our key or a field of the notification; leave it out";
            UnsupportedField::unless(!is_reserved, self.option_field(name), reason)?;
            let reason = "is given twice, in different letter case; keep one";
            UnsupportedField::unless(
                seen.insert(name.to_ascii_lowercase()),
                self.option_field(name),
                reason,
            )?;
        }
        body.retain(|name, _| !seen.contains(&name.to_ascii_lowercase()));
        body.extend(options.map(|(name, value)| (name.clone(), value.clone())));
        Ok(body)
    }

    /// The name by which an error refers to this option.
    pub fn option_field(&self, name: &str) -> String {
        format!("options.{}.{name}", self.name)
    }
}

/// `None` if the value is not valid in a header.
pub fn with_header(mut request: Request, name: &'static str, value: &str) -> Option<Request> {
    request.headers_mut().insert(name, value.try_into().ok()?);
    Some(request)
}
