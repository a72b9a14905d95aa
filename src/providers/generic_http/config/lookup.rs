//! `[vendors.NAME.lookup]`: how to ask the vendor, how to read its answer, and how far to trust it.

use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::values::{self, Headers, record_reader};
use crate::{
    formats::{
        config_values::{DurationValue, JsonPathValue, OneOrMore, RateValue, required},
        diagnostic::Diagnostic,
    },
    model::OnAbsent,
    providers::{
        build::LookupTiming,
        common::{field::Field, sections::LookupTimingSection},
        generic_http::{
            header::Header,
            lookup::{LookupSpec, Paging},
            readers::is_among,
            send::SendSpec,
        },
    },
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LookupSection {
    url: Option<String>,
    headers: Option<Headers>,
    pages: Option<PagesSection>,
    records: Option<JsonPathValue>,
    status: Option<JsonPathValue>,
    message_id: Option<JsonPathValue>,
    reference: Option<JsonPathValue>,
    to: Option<JsonPathValue>,
    sent: Option<Vec<Value>>,
    failed: Option<Vec<Value>>,
    delivered: Option<Vec<Value>>,
    undelivered: Option<Vec<Value>>,
    hard_bounce: Option<Vec<Value>>,
    soft_bounce: Option<Vec<Value>>,
    complaint: Option<Vec<Value>>,
    opt_out: Option<Vec<Value>>,
    absent: Option<AbsentSection>,
    settle: Option<DurationValue>,
    #[serde(rename = "settle_unwitnessed")]
    settle_without_canary: Option<DurationValue>,
    retention: Option<DurationValue>,
    #[serde(default)]
    on_absent: OnAbsent,
    rate: Option<RateValue>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PagesSection {
    next: Option<JsonPathValue>,
    parameter: Option<String>,
    first: Option<u32>,
    size: Option<usize>,
}

/// The reply that means "no such message". A bare status could come from any proxy, so a value in
/// the body is required too.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AbsentSection {
    status: OneOrMore<u16>,
    path: JsonPathValue,
    equals: OneOrMore<Value>,
}

impl LookupSection {
    /// We know nothing of this vendor, so `settle` and `retention` have no defaults.
    pub fn timing(&self) -> Result<LookupTiming, Diagnostic> {
        let section = LookupTimingSection {
            settle: self.settle.clone(),
            settle_without_canary: self.settle_without_canary.clone(),
            retention: self.retention.clone(),
            on_absent: self.on_absent,
            rate: self.rate.clone(),
        };
        section.check()
    }

    /// Unless the table has headers of its own, the lookup uses those headers of `send` that have
    /// no field in them, since those are the credentials.
    pub fn check(
        self,
        send: &SendSpec,
        send_url: &Url,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<LookupSpec, Diagnostic> {
        let (url, sample) = values::url("lookup.url", &required("lookup.url", self.url)?)?;
        let is_credential = |header: &&Header| {
            header.value.fields().next().is_none() && header.name != reqwest::header::CONTENT_TYPE
        };
        let mut inherited: Vec<_> = send.headers.iter().filter(is_credential).cloned().collect();
        if self.headers.is_none() && !inherited.is_empty() && sample.origin() != send_url.origin() {
            let text = "is on another host than `send.url`, so it gets none of those headers; set `lookup.headers`";
            warnings.push(Diagnostic::new("lookup.url", text));
            inherited.clear();
        }
        let headers =
            self.headers.map_or(Ok(inherited), |own| values::headers("lookup.headers", &own))?;
        let fields: Vec<_> =
            url.fields().chain(headers.iter().flat_map(|header| header.value.fields())).collect();
        let asks_by_key = fields.contains(&Field::IdempotencyKey);
        let can_be_scanned =
            fields.contains(&Field::To) && self.reference.is_some() && self.pages.is_some();
        let has_other_field =
            fields.iter().any(|field| !matches!(field, Field::IdempotencyKey | Field::To));
        if has_other_field || !(asks_by_key || can_be_scanned) {
            let text = "must ask by `{{ idempotency_key }}`, or else by `{{ to }}` with `reference` \
                        and `pages` set, and may name no other field";
            return Err(Diagnostic::new("lookup.url", text));
        }
        let paths = [self.status, self.message_id, self.reference, self.to];
        let record = record_reader(
            paths,
            [
                self.sent,
                self.delivered,
                self.undelivered,
                self.hard_bounce,
                self.soft_bounce,
                self.complaint,
                self.opt_out,
            ],
        )
        .map_err(|error| error.within("lookup"))?;
        let failed = values::words(self.failed.unwrap_or_default());
        if let Some(word) = failed.iter().find(|word| is_among(word, &record.sent)) {
            return Err(Diagnostic::new(
                "lookup.failed",
                format!("`{word}` is in `sent` too; keep it in one"),
            ));
        }
        let absent = self.absent.map(|absent| {
            values::pattern("lookup.absent", absent.status, Some(absent.path), Some(absent.equals))
        });
        Ok(LookupSpec {
            url,
            headers,
            asks_by_key,
            page_size: self.pages.as_ref().and_then(|pages| pages.size),
            paging: self.pages.map(PagesSection::check).transpose()?,
            records: required("lookup.records", self.records)?.0,
            record,
            failed,
            absent: absent.transpose()?,
        })
    }
}

impl PagesSection {
    /// `first` has no default, because a wrong guess would skip a page and find its messages
    /// absent.
    fn check(self) -> Result<Paging, Diagnostic> {
        match (self.next, self.parameter.filter(|name| !name.is_empty()), self.first) {
            (Some(next), None, None) => Ok(Paging::Link(next.0)),
            (Some(next), Some(parameter), None) => Ok(Paging::Token { next: next.0, parameter }),
            (None, Some(parameter), Some(first)) => Ok(Paging::Numbered { parameter, first }),
            _ => Err(Diagnostic::new(
                "lookup.pages",
                "give `next` for a link, `next` and `parameter` for a token, or `parameter` and \
                 `first` for numbered pages",
            )),
        }
    }
}
