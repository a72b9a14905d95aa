//! The keys of an `http` vendor, and how its other tables must agree with its `send` table.

use reqwest::header::AUTHORIZATION;
use serde::Deserialize;
use url::Url;

use super::{callback::CallbackSection, lookup::LookupSection, send::SendSection};
use crate::{
    formats::{
        config_values::{self, DurationValue, required},
        diagnostic::Diagnostic,
    },
    providers::{
        build::{BuildContext, BuiltVendor, KindSection},
        common::{
            field::Field,
            oauth2::{OAuth2, OAuth2Section},
        },
        generic_http::{
            adapter::GenericHttp, lookup::LookupSpec, send::SendSpec, template::Template,
        },
        http::HttpApi,
    },
};

/// A shorter value from the environment is not a secret, and blanking it would mangle replies.
const MIN_SECRET_LENGTH: usize = 8;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HttpSection {
    send: Option<SendSection>,
    idempotency: Option<IdempotencySection>,
    lookup: Option<LookupSection>,
    callback: Option<CallbackSection>,
    oauth2: Option<OAuth2Section>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct IdempotencySection {
    header: Option<String>,
    window: DurationValue,
}

impl KindSection for HttpSection {
    fn build(self: Box<Self>, context: &mut BuildContext) -> Result<BuiltVendor, Diagnostic> {
        let send = required("send", self.send)?;
        let key_window = self.idempotency.as_ref().map(|section| section.window.0);
        let key_header = self.idempotency.and_then(|section| section.header);
        let timing = self.lookup.as_ref().map(LookupSection::timing).transpose()?;
        let (callback_verifier, callback) =
            self.callback.map(CallbackSection::check).transpose()?.unzip();
        let callback_has_key =
            callback.as_ref().is_some_and(|callback| callback.record.reference.is_some());
        let (send, url) = send.check(key_header.as_deref())?;
        let lookup =
            self.lookup.map(|lookup| lookup.check(&send, &url, context.warnings)).transpose()?;

        let relies_on_key = if key_window.is_some() {
            Some("idempotency")
        } else if lookup.is_some() {
            Some("lookup.url")
        } else if callback_has_key {
            Some("callback.reference")
        } else {
            None
        };
        check_carried_fields(&send, context.default_from.is_some(), relies_on_key)?;
        if let Some(lookup) = &lookup
            && lookup.asks_by_key
            && let Some(text) = key_mismatch(&send, lookup, key_header.as_deref())
        {
            context.warnings.push(Diagnostic::new("lookup.url", text));
        }

        if send.would_mangle_files() {
            let text = "would send attachments as text in a form, so a notification that has any is \
                        refused; use `multipart`, with `{{ attachments }}` as a whole field";
            context.warnings.push(Diagnostic::new("send", text));
        }
        let oauth2 = self.oauth2.map(OAuth2Section::check).transpose()?;
        if oauth2.is_some() {
            check_token_destination(&send, &url, lookup.as_ref())?;
        }

        let mut identity_parts = identity_parts(&send);
        identity_parts.extend(oauth2.as_ref().map(|oauth2| oauth2.client_id.clone()));
        let mut secrets = secrets(&send, lookup.as_ref());
        secrets.extend(oauth2.iter().flat_map(OAuth2::secrets));
        let adapter = GenericHttp {
            name: context.name.clone(),
            default_from: context.default_from.clone(),
            send,
            lookup,
            callback,
        };
        let api = match oauth2 {
            Some(oauth2) => HttpApi::new(adapter).authenticated_by(oauth2),
            None => HttpApi::new(adapter),
        };
        Ok(BuiltVendor {
            identity_parts,
            secrets,
            key_window,
            lookup: timing,
            callback_verifier,
            callback_has_key,
            ..api.into_vendor(&url)
        })
    }
}

/// The token goes with the send and with the lookup, in their `Authorization` header.
fn check_token_destination(
    send: &SendSpec,
    send_url: &Url,
    lookup: Option<&LookupSpec>,
) -> Result<(), Diagnostic> {
    if send.headers.iter().any(|header| header.name == AUTHORIZATION) {
        return Err(Diagnostic::new(
            "send.headers",
            "has `Authorization`, which `oauth2` sets; remove it",
        ));
    }
    let lookup_url = lookup.and_then(|lookup| lookup.url.url_with(placeholder).parse::<Url>().ok());
    if lookup_url.is_some_and(|url| url.origin() != send_url.origin()) {
        let text = "is on another host than `send.url`, and would be given the `oauth2` token; use \
                    the same host";
        return Err(Diagnostic::new("lookup.url", text));
    }
    Ok(())
}

/// `relies_on_key` is the first config key, if any, that needs the send to carry our key.
fn check_carried_fields(
    send: &SendSpec,
    has_default_from: bool,
    relies_on_key: Option<&str>,
) -> Result<(), Diagnostic> {
    if !send.carried.contains(&Field::To) {
        let text = "never carries the recipient; put `{{ to }}` in its json, form or url";
        return Err(Diagnostic::new("send", text));
    }
    if has_default_from && !send.carried.contains(&Field::From) {
        let text = "is never sent; put `{{ from }}` in `send`, or remove this key";
        return Err(Diagnostic::new("from", text));
    }
    if let Some(config_key) = relies_on_key
        && !send.carried.contains(&Field::IdempotencyKey)
    {
        let text = "needs the idempotency key, but `send` never includes it; put `{{ \
                    idempotency_key }}` in `send`, where the vendor takes a reference, or set \
                    `idempotency.header`";
        return Err(Diagnostic::new(config_key, text));
    }
    let content = [Field::Body, Field::Subject, Field::Html, Field::VendorTemplate];
    if !content.iter().any(|field| send.carried.contains(field)) {
        let text = "carries no content; put `{{ body }}` in its json, form or url";
        return Err(Diagnostic::new("send", text));
    }
    Ok(())
}

/// The URL, and each place in the request that carries our key.
fn identity_parts(send: &SendSpec) -> Vec<String> {
    let mut parts = vec![send.url.url_with(placeholder)];
    for (place, template) in send.templates() {
        if has_key(template) {
            parts.push(format!("{place}={}", template.text(placeholder)));
        }
    }
    parts
}

/// Any value from the environment may be a credential, and so may part of a URL that one holds.
fn secrets(send: &SendSpec, lookup: Option<&LookupSpec>) -> Vec<String> {
    let mut templates: Vec<_> =
        send.templates().into_iter().map(|(_, template)| template).collect();
    if let Some(lookup) = lookup {
        templates.extend(lookup.headers.iter().map(|header| &header.value));
        templates.push(&lookup.url);
    }
    let mut secrets = Vec::new();
    for value in templates.into_iter().flat_map(Template::environment_values) {
        if value.len() >= MIN_SECRET_LENGTH {
            secrets.push(value.to_owned());
            secrets.extend(config_values::url_tokens(value));
        }
    }
    secrets
}

/// Returns a warning if the lookup seems to ask for a key that the send does not give the vendor.
/// Such a lookup would find every message absent.
fn key_mismatch(
    send: &SendSpec,
    lookup: &LookupSpec,
    key_header: Option<&str>,
) -> Option<&'static str> {
    let key_header = key_header.map(|name| format!("header/{}", name.to_lowercase()));
    let mut places = send.templates();
    places.retain(|(place, template)| has_key(template) && Some(place) != key_header.as_ref());
    if places.is_empty() {
        return Some(
            "searches by the idempotency key, which is sent only in `idempotency.header`; if the \
             vendor searches by a reference, put `{{ idempotency_key }}` in that field of `send` \
             too",
        );
    }
    let asked = lookup.headers.iter().map(|header| &header.value).chain([&lookup.url]);
    let asked: String = asked.map(|template| template.text(placeholder)).collect();
    let asked = percent_encoding::percent_decode_str(&asked).decode_utf8_lossy();
    let agrees = places
        .iter()
        .any(|(place, template)| place == "url" || asked.contains(&template.text(placeholder)));
    if agrees {
        return None;
    }
    Some(
        "searches for the idempotency key alone, but `send` puts other text around the key; write \
         it the same way in both",
    )
}

fn has_key(template: &Template) -> bool {
    template.fields().any(|field| field == Field::IdempotencyKey)
}

/// Stands for a field when a template is shown as text, as in `{to}`.
fn placeholder(field: Field) -> String {
    format!("{{{field}}}")
}
