//! Builds a lookup's requests and reads its pages, as the config's `lookup` table describes them.

use reqwest::{
    Method,
    header::{CACHE_CONTROL, HeaderValue},
};
use serde_json::Value;
use serde_json_path::JsonPath;
use url::Url;

use super::{
    header::{Header, request_with_headers},
    readers::{RecordReader, ReplyPattern, id_at, is_among, records_at, text_at},
    template::{FieldValues, Template},
};
use crate::{
    model::{IdempotencyKey, LookupFault, VendorRecord},
    providers::{
        common::recipient::names_another,
        lookup::{LookupCursor, LookupPage, LookupQuery},
        transport::{HttpReply, Request},
    },
};

pub struct LookupSpec {
    pub url: Template,
    pub headers: Vec<Header>,
    /// False if the vendor lists everything that a recipient was sent, and we pick out our own
    /// record.
    pub asks_by_key: bool,
    pub paging: Option<Paging>,
    /// The number of records on a full page, for a vendor that leaves `next` out of its last page.
    pub page_size: Option<usize>,
    pub records: JsonPath,
    pub record: RecordReader,
    /// The status words of a message that the vendor refused.
    pub failed: Vec<String>,
    /// The reply by which the vendor says that it has no such message, if that is not an empty
    /// list.
    pub absent: Option<ReplyPattern>,
}

pub enum Paging {
    /// Each page has the next one's URL.
    Link(JsonPath),
    /// Each page has a token for the next.
    Token { next: JsonPath, parameter: String },
    /// Pages are read by number until one is empty.
    Numbered { parameter: String, first: u32 },
}

impl LookupSpec {
    pub(super) fn request(&self, query: &LookupQuery, cursor: &LookupCursor) -> Option<Request> {
        let values = FieldValues::Lookup { key: query.key, to: query.message.to.first() };
        let first = self.url.url(&values).parse().ok()?;
        let mut request = request_with_headers(Method::GET, first, self.headers.iter(), &values)?;
        let url = request.url_mut();
        match (&self.paging, &cursor.token) {
            (Some(Paging::Link(_)), Some(link)) => *url = link.parse().ok()?,
            (Some(Paging::Token { parameter, .. }), Some(token)) => {
                set_parameter(url, parameter, token)
            }
            (Some(Paging::Numbered { parameter, first }), _) => {
                set_parameter(url, parameter, &first.saturating_add(cursor.page).to_string());
            }
            _ => {}
        }
        // A cache on the way could answer "absent" from before the message was recorded.
        request.headers_mut().entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-cache"));
        Some(request)
    }

    pub(super) fn read(
        &self,
        query: &LookupQuery,
        cursor: &LookupCursor,
        reply: &HttpReply,
    ) -> Result<LookupPage, LookupFault> {
        let body = reply.json();
        // After a link or a token, the `absent` reply could mean that the page has expired, and not
        // that the list has ended.
        let may_be_absent = cursor.token.is_none();
        if may_be_absent
            && self.absent.as_ref().is_some_and(|absent| absent.matches(reply.status, &body))
        {
            return Ok(LookupPage::last([]));
        }
        if !reply.is_success() {
            return Err(LookupFault::ErrorStatus);
        }
        let records = records_at(&self.records, &body).ok_or(LookupFault::Unreadable)?;
        let mut page = LookupPage::last([]);
        let mut next_cursor = cursor.clone();
        for record in &records {
            let Some(listed) = self.read_record(record, query).transpose() else { continue };
            if let Ok(VendorRecord::Accepted { message_id, .. }) = &listed {
                let identity = message_id.clone().unwrap_or_else(|| record.to_string());
                if cursor.has_seen(&identity) {
                    continue;
                }
                next_cursor.mark_seen(&identity);
            }
            page.records.push(listed);
        }
        if query.is_answered_by(&page) {
            return Ok(page);
        }
        // A 202 or a 206 says that the list is not the whole answer.
        if reply.status != 200 {
            return page.followed_by(Err(LookupFault::ErrorStatus));
        }
        page.followed_by(self.next_page(query, &next_cursor, &body, records.len()))
    }

    /// `length` is the number of records on the page at `cursor`.
    fn next_page(
        &self,
        query: &LookupQuery,
        cursor: &LookupCursor,
        body: &Value,
        length: usize,
    ) -> Result<Option<LookupCursor>, LookupFault> {
        let is_short = length < self.page_size.unwrap_or(1);
        Ok(match &self.paging {
            None => None,
            Some(Paging::Numbered { .. }) if length == 0 => None,
            Some(Paging::Numbered { .. }) => Some(cursor.next_page(None)),
            Some(Paging::Token { next, .. }) => {
                next_page_at(next, body, is_short)?.map(|token| cursor.next_page(Some(token)))
            }
            Some(Paging::Link(next)) => match next_page_at(next, body, is_short)? {
                Some(link) => {
                    Some(cursor.next_page(Some(self.resolve_link(&link, query, cursor)?)))
                }
                None => None,
            },
        })
    }

    /// Makes the link absolute. Our credentials go with every request, so a link to another host is
    /// refused.
    fn resolve_link(
        &self,
        link: &str,
        query: &LookupQuery,
        cursor: &LookupCursor,
    ) -> Result<String, LookupFault> {
        let current = self.request(query, cursor).ok_or(LookupFault::Unreadable)?;
        let next =
            current.url().join(link).ok().filter(|url| url.origin() == current.url().origin());
        next.map(String::from).ok_or(LookupFault::ForeignPage)
    }

    /// `None` for the record of another message, in a list that is expected to have those.
    fn read_record(
        &self,
        record: &Value,
        query: &LookupQuery,
    ) -> Result<Option<VendorRecord>, LookupFault> {
        let word = |path: &Option<JsonPath>| path.as_ref().and_then(|path| text_at(path, record));
        let mentions_key = || record.to_string().to_lowercase().contains(&query.key.to_string());
        let is_ours = match &self.record.reference {
            Some(_) => word(&self.record.reference)
                .is_some_and(|reference| reference.parse() == Ok(query.key)),
            // The config does not say where our key is. A record with another of our keys still
            // shows that the vendor ignored the filter.
            None => !has_any_key(record) || mentions_key(),
        };
        if !is_ours {
            let is_expected = !self.asks_by_key && record.is_object() && !mentions_key();
            return if is_expected { Ok(None) } else { Err(LookupFault::OtherReference) };
        }
        let named = self.record.to.as_ref().and_then(|path| path.query(record).first());
        let mut recipients = query.message.recipients();
        if named.is_some_and(|named| recipients.all(|(_, to)| names_another(named, to))) {
            return Err(LookupFault::OtherRecipient);
        }
        let status = text_at(&self.record.status, record).ok_or(LookupFault::Unreadable)?;
        if is_among(&status, &self.failed) {
            return Ok(Some(VendorRecord::Refused { code: status }));
        }
        let delivery =
            self.record.accepted_status(&status).ok_or(LookupFault::UnknownStatusWord)?;
        Ok(Some(VendorRecord::Accepted {
            message_id: id_at(&self.record.message_id, record),
            delivery: self.record.about_recipient(delivery, record),
        }))
    }
}

fn has_any_key(record: &Value) -> bool {
    let mut members = record.as_object().into_iter().flat_map(|members| members.values());
    members.any(|value| value.as_str().and_then(IdempotencyKey::recognise).is_some())
}

/// The link or token of the next page. Null, `false` or empty text ends the list. A missing value
/// ends it only on a short page, since otherwise the path may simply be wrong.
fn next_page_at(
    path: &JsonPath,
    body: &Value,
    is_short: bool,
) -> Result<Option<String>, LookupFault> {
    match path.query(body).first() {
        None if !is_short => Err(LookupFault::NoNextPage),
        None | Some(Value::Null | Value::Bool(false)) => Ok(None),
        Some(Value::String(text)) => Ok(Some(text.clone()).filter(|text| !text.is_empty())),
        Some(Value::Number(number)) => Ok(Some(number.to_string())),
        Some(_) => Err(LookupFault::Unreadable),
    }
}

fn set_parameter(url: &mut Url, parameter: &str, value: &str) {
    let others: Vec<_> =
        url.query_pairs().into_owned().filter(|(name, _)| name != parameter).collect();
    url.query_pairs_mut().clear().extend_pairs(others).append_pair(parameter, value);
}
