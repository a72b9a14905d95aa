//! The config's types of value, and the checks that several tables share. In any text value,
//! `${NAME}` is replaced by that environment variable, and `${file:PATH}` by that file's content.

use std::{net::SocketAddr, time::Duration};

use serde::{Deserialize, Deserializer, de};
use serde_json_path::JsonPath;
use url::Url;

use super::{config_files, diagnostic::Diagnostic, signature::SigningKey};
use crate::model::{Delays, Rate};

/// Declares a newtype that is read from text, after `${NAME}` has been filled in.
macro_rules! from_text {
    ($(#[$doc:meta])* $name:ident($inner:ty), $parse:expr) => {
        $(#[$doc])*
        #[derive(Clone)]
        pub struct $name(pub $inner);

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                let written = <String as serde::Deserialize>::deserialize(from)?;
                let text = $crate::formats::config_values::expand(&written)
                    .map_err(serde::de::Error::custom)?;
                $parse(text.as_str()).map(Self).map_err(serde::de::Error::custom)
            }
        }
    };
}

pub(crate) use from_text;

from_text!(Text(String), |text: &str| Ok::<_, String>(text.to_owned()));
from_text!(
    /// Text that is not empty, and has no control character and no space at either end.
    Credential(String),
    |text: &str| match text {
        "" => Err("is empty; check what its variable or file holds"),
        _ if text.trim() != text || text.contains(char::is_control) => {
            Err("holds a line break, or a space at one end; check what its variable or file holds")
        }
        _ => Ok(text.to_owned()),
    }
);
from_text!(
    /// A duration, such as `10s`.
    DurationValue(Duration),
    parse_duration
);
from_text!(
    /// A rate, such as `100/s`.
    RateValue(Rate),
    parse_rate
);
from_text!(WebUrl(Url), parse_url);
from_text!(
    /// An address to listen on.
    Address(SocketAddr),
    |text: &str| {
        let text = text.replace("localhost:", "127.0.0.1:");
        text.parse().map_err(|_| "must be an IP address and a port, as in \"127.0.0.1:8080\"")
    }
);
from_text!(JsonPathValue(JsonPath), |text: &str| {
    // The parser's time doubles with each level of nesting.
    if text.matches(['[', '(']).count() > 10 {
        return Err("is too intricate; a JSONPath may open 10 brackets at most".into());
    }
    JsonPath::parse(text).map_err(|error| format!("is not a JSONPath such as \"$.id\": {error}"))
});

from_text!(SigningSecret(SigningKey), str::parse);

/// One credential, or a list of them while a new one replaces an old one. It is never empty.
pub struct Credentials(pub Vec<String>);

/// This does not use [`OneOrMore`], whose error would hide what is wrong with a credential, such as
/// a variable that is not set.
impl<'de> Deserialize<'de> for Credentials {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(CredentialsVisitor)
    }
}

struct CredentialsVisitor;

impl<'de> de::Visitor<'de> for CredentialsVisitor {
    type Value = Credentials;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a string or a list")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Credentials, E> {
        let credential = Credential::deserialize(de::value::StrDeserializer::<E>::new(text))?;
        Ok(Credentials(vec![credential.0]))
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut list: A) -> Result<Credentials, A::Error> {
        let mut credentials = Vec::new();
        while let Some(Credential(credential)) = list.next_element()? {
            credentials.push(credential);
        }
        if credentials.is_empty() {
            return Err(de::Error::custom("is an empty list; give at least one credential"));
        }
        Ok(Credentials(credentials))
    }
}

/// One value, or a list of them.
#[derive(Deserialize)]
#[serde(untagged, expecting = "must be one value of the right kind, or a list of them")]
pub enum OneOrMore<T> {
    More(Vec<T>),
    One(T),
}

impl<T> From<OneOrMore<T>> for Vec<T> {
    fn from(values: OneOrMore<T>) -> Self {
        match values {
            OneOrMore::More(values) => values,
            OneOrMore::One(value) => vec![value],
        }
    }
}

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    const TEN_YEARS: Duration = Duration::from_secs(3650 * 86_400);
    // humantime reads a capital M as a month, but here it would be a typo for a minute.
    match humantime::parse_duration(&text.to_lowercase()) {
        Ok(duration) if duration <= TEN_YEARS => Ok(duration),
        Ok(_) => Err(format!("`{text}` is too long; the most is 3650d")),
        Err(_) => {
            Err(format!("`{text}` is not a duration; write one as 500ms, 10s, 5m, 24h or 7d"))
        }
    }
}

/// Parses a rate such as `100/s`, `600/m` or `5/10s`.
pub fn parse_rate(text: &str) -> Result<Rate, String> {
    let rate = text.split_once('/').and_then(|(count, per)| {
        let one = if per.trim().starts_with(|c: char| c.is_ascii_digit()) { "" } else { "1" };
        Some(Rate {
            count: count.trim().parse().ok()?,
            per: parse_duration(&format!("{one}{}", per.trim())).ok()?,
        })
    });
    rate.filter(|rate| rate.count > 0 && rate.interval() >= Duration::from_micros(1))
        .ok_or_else(|| format!("`{text}` is not a rate; write one as 100/s, 600/m or 5/10s"))
}

/// Lists names with commas, for a message that offers a choice.
pub fn one_of(names: impl IntoIterator<Item: ToString>) -> String {
    names.into_iter().map(|name| name.to_string()).collect::<Vec<_>>().join(", ")
}

pub fn parse_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| "must be a whole URL that starts with https:// or http://".into())
}

pub fn required<T>(key: &str, value: Option<T>) -> Result<T, Diagnostic> {
    value.ok_or_else(|| Diagnostic::new(key, "is missing; add it"))
}

/// Refuses the first of these keys that is present, because it belongs to another `kind`.
pub fn only_for<const N: usize>(kind: &str, keys: [(&str, bool); N]) -> Result<(), Diagnostic> {
    match keys.into_iter().find(|(_, is_present)| *is_present) {
        Some((key, _)) => {
            Err(Diagnostic::new(key, format!("is only for kind = \"{kind}\"; remove it")))
        }
        None => Ok(()),
    }
}

/// The keys in `signing_secrets`, which must have at least one.
pub fn signing_keys(secrets: Option<Vec<SigningSecret>>) -> Result<Vec<SigningKey>, Diagnostic> {
    let secrets = required("signing_secrets", secrets.filter(|secrets| !secrets.is_empty()))?;
    Ok(secrets.into_iter().map(|secret| secret.0).collect())
}

/// Refuses a URL that has a user name or a password.
pub fn url_without_user(key: &str, url: Url) -> Result<Url, Diagnostic> {
    if !url.username().is_empty() || url.password().is_some() {
        let text = "has a user or password, which would never be sent; remove it";
        return Err(Diagnostic::new(key, text));
    }
    Ok(url)
}

/// The parts of a URL's path and query that are long enough to be a credential. An error page may
/// echo such a part without the rest of the URL.
pub fn url_tokens(url: &str) -> impl Iterator<Item = String> {
    let (_scheme, rest) = url.split_once("://").unwrap_or_default();
    let (_host, tail) = rest.split_once(['/', '?']).unwrap_or_default();
    tail.split(['/', '?', '&', '=']).filter(|part| part.len() >= 12).map(str::to_owned)
}

/// Checks a base URL, which is one that paths are added to.
pub fn base_url(key: &str, url: Url) -> Result<Url, Diagnostic> {
    if url.query().is_some() || url.fragment().is_some() {
        let text = "must end with its host or path; remove the `?` or `#` and what follows";
        return Err(Diagnostic::new(key, text));
    }
    url_without_user(key, url)
}

/// The duration, which must not be zero, or the default if none is given.
pub fn positive_duration(
    key: &str,
    span: Option<DurationValue>,
    default: Duration,
) -> Result<Duration, Diagnostic> {
    match span {
        Some(DurationValue(duration)) if duration.as_millis() == 0 => {
            Err(Diagnostic::new(key, "must be at least 1ms"))
        }
        span => Ok(span.map_or(default, |span| span.0)),
    }
}

/// Checks a list of delays between tries. The last delay is used for every further try.
pub fn delays(
    key: &str,
    spans: &[DurationValue],
    warnings: &mut Vec<Diagnostic>,
) -> Result<Delays, Diagnostic> {
    let last = spans
        .last()
        .ok_or_else(|| Diagnostic::new(key, "needs at least one delay, as in [\"5s\"]"))?;
    if last.0 < Duration::from_secs(1) {
        let text = "the last delay is used for every later try, so under 1s it floods a vendor \
                    that is down; end the list with a longer delay";
        warnings.push(Diagnostic::new(key, text));
    }
    Ok(Delays(spans.iter().map(|span| span.0).collect()))
}

/// A part of a text value: either what the config says, or what a variable or a secret file holds.
pub enum Piece<'a> {
    Source(&'a str),
    Environment(String),
}

/// Splits a text value at each `${NAME}` and `${file:PATH}`, and reads their values.
pub fn pieces(mut source: &str) -> Result<Vec<Piece<'_>>, String> {
    let mut pieces = Vec::new();
    while let Some((before, rest)) = source.split_once("${") {
        // `$${` is a literal `${`, and `${{ field }}` is a dollar sign before a field.
        if before.ends_with('$') || rest.starts_with('{') {
            let kept = before.len() + usize::from(rest.starts_with('{'));
            pieces.push(Piece::Source(&source[..kept]));
            source = &source[before.len() + 1..];
            continue;
        }
        let (name, rest) = rest.split_once('}').ok_or("a `${` is never closed; add `}`")?;
        let value = match name.strip_prefix("file:") {
            Some(path) => config_files::read_secret(path)?,
            None => std::env::var(name).map_err(|_| {
                format!(
                    "the environment variable {name} is not set; set it, as in `export {name}=...`"
                )
            })?,
        };
        pieces.extend([Piece::Source(before), Piece::Environment(value)]);
        source = rest;
    }
    pieces.push(Piece::Source(source));
    Ok(pieces)
}

/// The text with each `${NAME}` and `${file:PATH}` replaced by its value.
pub fn expand(source: &str) -> Result<String, String> {
    Ok(pieces(source)?.iter().fold(String::new(), |text, piece| match piece {
        Piece::Source(source) => text + source,
        Piece::Environment(value) => text + value,
    }))
}

/// Rewrites serde's message for a mistake in our own words, with the fix.
pub fn describe_serde_error(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    if message.starts_with("unknown field") {
        let written = quoted.next().unwrap_or_default();
        let known: Vec<_> = quoted.collect();
        let likeness = |key: &&&str| strsim::jaro_winkler(written, key);
        return match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
            Some(key) if likeness(&key) > 0.85 => format!("unknown key; did you mean `{key}`?"),
            _ => format!("unknown key; remove it, or use one of {}", known.join(", ")),
        };
    }
    if message.starts_with("missing field") {
        return format!("`{}` is missing; add it", quoted.next().unwrap_or_default());
    }
    // The value that was found is left out, in case it is a secret.
    match message.strip_prefix("invalid type: ").and_then(|rest| rest.rsplit_once(", expected ")) {
        Some((_, "a string")) => {
            "must be text in quotes; a duration needs its unit too, as in \"10s\", and a rate as in \"10/s\"".into()
        }
        Some((_, "a string or a list")) => "must be text in quotes, or a list of such texts".into(),
        Some((_, "a boolean")) => "must be true or false, with no quotes".into(),
        Some((_, "a sequence")) => "must be a list, in [ and ]".into(),
        Some((_, "u16" | "u32" | "u64" | "usize")) => "must be a whole number, with no quotes".into(),
        Some(_) => "must be a table, as in { key = \"value\" }".into(),
        None => message.replace("unknown variant", "unknown value"),
    }
}
