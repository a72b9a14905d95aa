//! `[vendors.NAME.lookup]`: how far a lookup is trusted and, for an `http` vendor, how it is read.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::{http, http::Headers, vendor_values};
use crate::{
    formats::{
        config_values::{OneOrMore, Path, Span, required},
        diagnostic::Remark,
    },
    model::{LookupPolicy, OnAbsent},
    providers::{
        Field, Kind,
        http::{Header, Lookup, Paging, RecordReading, Send, is_among},
    },
};

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LookupSection {
    url: Option<String>,
    headers: Option<Headers>,
    pages: Option<PagesSection>,
    records: Option<Path>,
    status: Option<Path>,
    message_id: Option<Path>,
    reference: Option<Path>,
    to: Option<Path>,
    sent: Option<Vec<Value>>,
    failed: Option<Vec<Value>>,
    delivered: Option<Vec<Value>>,
    undelivered: Option<Vec<Value>>,
    absent: Option<AbsentSection>,
    settle: Option<Span>,
    settle_unwitnessed: Option<Span>,
    retention: Option<Span>,
    #[serde(default)]
    on_absent: OnAbsent,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PagesSection {
    next: Option<Path>,
    parameter: Option<String>,
    first: Option<u32>,
    size: Option<usize>,
}

/// A bare status could come from any proxy, so the body is required.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AbsentSection {
    status: OneOrMore<u16>,
    path: Path,
    equals: OneOrMore<Value>,
}

/// `settle`, and the rest of what the rules need to know of a lookup.
pub type Timing = (Duration, LookupPolicy);

impl LookupSection {
    /// A named vendor has defaults for `settle` and `retention`.
    pub fn timing(&self, defaults: Option<(Duration, Duration)>) -> Result<Timing, Remark> {
        let (span, (settle, retention)) =
            (|it: &Option<Span>| it.as_ref().map(|span| span.0), defaults.unzip());
        let settle = required("lookup.settle", span(&self.settle).or(settle))?;
        let retention = required("lookup.retention", span(&self.retention).or(retention))?;
        let settle_unwitnessed = span(&self.settle_unwitnessed).unwrap_or(settle * 10);
        if settle_unwitnessed < settle {
            return Err(Remark::new(
                "lookup.settle_unwitnessed",
                "must be at least as long as `settle`",
            ));
        }
        Ok((settle, LookupPolicy { settle_unwitnessed, retention, on_absent: self.on_absent }))
    }

    /// A named vendor's adapter knows its API, so only the timing can be set.
    pub fn timing_only(
        &self,
        kind: Kind,
        defaults: (Duration, Duration),
    ) -> Result<Timing, Remark> {
        let keys = [
            ("url", self.url.is_some()),
            ("headers", self.headers.is_some()),
            ("pages", self.pages.is_some()),
            ("records", self.records.is_some()),
            ("status", self.status.is_some()),
            ("message_id", self.message_id.is_some()),
            ("reference", self.reference.is_some()),
            ("to", self.to.is_some()),
            ("sent", self.sent.is_some()),
            ("failed", self.failed.is_some()),
            ("delivered", self.delivered.is_some()),
            ("undelivered", self.undelivered.is_some()),
            ("absent", self.absent.is_some()),
        ];
        vendor_values::not_for(kind, keys).map_err(|remark| remark.within("lookup"))?;
        self.timing(Some(defaults))
    }

    pub fn check(
        self,
        send: &Send,
        send_url: &Url,
        warnings: &mut Vec<Remark>,
    ) -> Result<Lookup, Remark> {
        let (url, sample) = http::url("lookup.url", &required("lookup.url", self.url)?)?;
        let is_credential = |header: &&Header| {
            header.value.fields().next().is_none() && header.name != reqwest::header::CONTENT_TYPE
        };
        let mut inherited: Vec<_> = send.headers.iter().filter(is_credential).cloned().collect();
        if self.headers.is_none() && !inherited.is_empty() && sample.origin() != send_url.origin() {
            let text = "is on another host than `send.url`, so it gets none of those headers; set `lookup.headers`";
            warnings.push(Remark::new("lookup.url", text));
            inherited.clear();
        }
        let headers =
            self.headers.map_or(Ok(inherited), |own| http::headers("lookup.headers", &own))?;
        let fields: Vec<_> =
            url.fields().chain(headers.iter().flat_map(|h| h.value.fields())).collect();
        let asks_by_key = fields.contains(&Field::IdempotencyKey);
        let can_be_scanned =
            fields.contains(&Field::To) && self.reference.is_some() && self.pages.is_some();
        let foreign =
            fields.iter().any(|field| !matches!(field, Field::IdempotencyKey | Field::To));
        if foreign || !(asks_by_key || can_be_scanned) {
            let text = "must ask by `{{ idempotency_key }}`, or else by `{{ to }}` with `reference` \
                        and `pages` set, and may name no other field";
            return Err(Remark::new("lookup.url", text));
        }
        let paths = [self.status, self.message_id, self.reference];
        let record = record_reading(paths, [self.sent, self.delivered, self.undelivered])
            .map_err(|remark| remark.within("lookup"))?;
        let failed = http::words(self.failed.unwrap_or_default());
        if let Some(word) = failed.iter().find(|word| is_among(word, &record.sent)) {
            return Err(Remark::new(
                "lookup.failed",
                format!("`{word}` is in `sent` too; keep it in one"),
            ));
        }
        let absent = self
            .absent
            .map(|it| http::pattern("lookup.absent", it.status, Some(it.path), Some(it.equals)));
        Ok(Lookup {
            url,
            headers,
            asks_by_key,
            page_size: self.pages.as_ref().and_then(|pages| pages.size),
            paging: self.pages.map(PagesSection::check).transpose()?,
            records: required("lookup.records", self.records)?.0,
            record,
            to: self.to.map(|path| path.0),
            failed,
            absent: absent.transpose()?,
        })
    }
}

impl PagesSection {
    /// `first` has no default: a wrong guess would skip a page, and find its messages absent.
    fn check(self) -> Result<Paging, Remark> {
        match (self.next, self.parameter.filter(|it| !it.is_empty()), self.first) {
            (Some(next), None, None) => Ok(Paging::Link(next.0)),
            (Some(next), Some(parameter), None) => Ok(Paging::Token { next: next.0, parameter }),
            (None, Some(parameter), Some(first)) => Ok(Paging::Numbered { parameter, first }),
            _ => Err(Remark::new(
                "lookup.pages",
                "give `next` for a link, `next` and `parameter` for a token, or `parameter` and \
                 `first` for numbered pages",
            )),
        }
    }
}

/// What a lookup and a callback both say of a message.
pub fn record_reading(
    [status, message_id, reference]: [Option<Path>; 3],
    [sent, delivered, undelivered]: [Option<Vec<Value>>; 3],
) -> Result<RecordReading, Remark> {
    let sent = http::words(required("sent", sent)?);
    if sent.is_empty() {
        return Err(Remark::new("sent", "is empty; list each status of an accepted message"));
    }
    let fate = |key: &str, own: Option<Vec<Value>>, usual: &[&str]| {
        let Some(own) = own.map(http::words) else {
            return Ok(usual.iter().map(|&word| word.into()).collect());
        };
        match own.iter().find(|word| !is_among(word, &sent)) {
            Some(word) => {
                Err(Remark::new(key, format!("`{word}` means accepted; add it to `sent`")))
            }
            None => Ok(own),
        }
    };
    Ok(RecordReading {
        status: required("status", status)?.0,
        message_id: message_id.map(|path| path.0),
        reference: reference.map(|path| path.0),
        delivered: fate("delivered", delivered, &["delivered"])?,
        undelivered: fate("undelivered", undelivered, &["undelivered", "bounced"])?,
        sent,
    })
}
