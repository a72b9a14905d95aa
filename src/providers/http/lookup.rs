//! Asks an `http` vendor what it sent, as its config describes.

use reqwest::{
    Method,
    header::{CACHE_CONTROL, HeaderValue},
};
use serde_json::Value;
use serde_json_path::JsonPath;
use url::Url;

use super::{
    Header, Pattern, RecordReading, Template, Values,
    reading::{id_at, is_among, records_at, word_at},
};
use crate::{
    model::{IdempotencyKey, Listed, LookupFault},
    providers::{Cursor, Page, Question, Reply, Request, recipient::names_another},
};

pub struct Lookup {
    pub url: Template,
    pub headers: Vec<Header>,
    /// False where it lists all that a recipient was sent, and we pick out our own.
    pub asks_by_key: bool,
    pub paging: Option<Paging>,
    /// Of a full page, for a vendor that leaves `next` out of its last.
    pub page_size: Option<usize>,
    pub records: JsonPath,
    pub record: RecordReading,
    pub to: Option<JsonPath>,
    pub failed: Vec<String>,
    pub absent: Option<Pattern>,
}

pub enum Paging {
    /// Each page has the next one's URL.
    Link(JsonPath),
    /// Each page has a token for the next.
    Token { next: JsonPath, parameter: String },
    /// Pages are counted until one is empty.
    Numbered { parameter: String, first: u32 },
}

impl Lookup {
    pub(super) fn request(&self, question: &Question, cursor: &Cursor) -> Option<Request> {
        let values = Values::Lookup { key: question.key, to: &question.message.to };
        let first = self.url.url(&values).parse().ok()?;
        let mut request = super::request(Method::GET, first, self.headers.iter(), &values)?;
        let url = request.url_mut();
        match (&self.paging, &cursor.mark) {
            (Some(Paging::Link(_)), Some(link)) => *url = link.parse().ok()?,
            (Some(Paging::Token { parameter, .. }), Some(token)) => set(url, parameter, token),
            (Some(Paging::Numbered { parameter, first }), _) => {
                set(url, parameter, &first.saturating_add(cursor.page).to_string());
            }
            _ => {}
        }
        // An "absent" from a cache on the way would be older than it looks.
        request.headers_mut().entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-cache"));
        Some(request)
    }

    pub(super) fn read(
        &self,
        question: &Question,
        cursor: &Cursor,
        reply: &Reply,
    ) -> Result<Page, LookupFault> {
        let body = reply.json();
        // After a link or a token it could mean that the page has gone, not that the list has ended.
        let may_be_absent = cursor.mark.is_none();
        if may_be_absent && self.absent.as_ref().is_some_and(|it| it.matches(reply.status, &body)) {
            return Ok(Page::last([]));
        }
        if !reply.is_success() {
            return Err(LookupFault::ErrorStatus);
        }
        let records = records_at(&self.records, &body).ok_or(LookupFault::Unreadable)?;
        let (mut page, mut onward) = (Page::last([]), cursor.clone());
        for record in &records {
            let Some(listed) = self.read_record(record, question).transpose() else { continue };
            if let Ok(Listed::Accepted { message_id, .. }) = &listed {
                let identity = message_id.clone().unwrap_or_else(|| record.to_string());
                if cursor.has_counted(&identity) {
                    continue;
                }
                onward.count(&identity);
            }
            page.records.push(listed);
        }
        if question.is_answered_by(&page) {
            return Ok(page);
        }
        // A 202 or a 206 says that the list is not the whole answer.
        if reply.status != 200 {
            return page.followed_by(Err(LookupFault::ErrorStatus));
        }
        page.followed_by(self.next_page(question, &onward, &body, records.len()))
    }

    /// `length` is the number of records on the page at `cursor`.
    fn next_page(
        &self,
        question: &Question,
        cursor: &Cursor,
        body: &Value,
        length: usize,
    ) -> Result<Option<Cursor>, LookupFault> {
        let is_short = length < self.page_size.unwrap_or(1);
        Ok(match &self.paging {
            None => None,
            Some(Paging::Numbered { .. }) => (length > 0).then(|| cursor.then(None)),
            Some(Paging::Token { next, .. }) => {
                mark_at(next, body, is_short)?.map(|it| cursor.then(Some(it)))
            }
            Some(Paging::Link(next)) => match mark_at(next, body, is_short)? {
                Some(link) => Some(cursor.then(Some(self.follow(&link, question, cursor)?))),
                None => None,
            },
        })
    }

    /// Our credentials go with every request, so a link may not lead to another host.
    fn follow(
        &self,
        link: &str,
        question: &Question,
        cursor: &Cursor,
    ) -> Result<String, LookupFault> {
        let current = self.request(question, cursor).ok_or(LookupFault::Unreadable)?;
        let next = current.url().join(link).ok().filter(|it| it.origin() == current.url().origin());
        next.map(String::from).ok_or(LookupFault::ForeignPage)
    }

    /// `None` for a record that is rightly someone else's.
    fn read_record(
        &self,
        record: &Value,
        question: &Question,
    ) -> Result<Option<Listed>, LookupFault> {
        let word = |path: &Option<JsonPath>| path.as_ref().and_then(|path| word_at(path, record));
        let mentions_key = || record.to_string().to_lowercase().contains(&question.key.to_string());
        let is_ours = match &self.record.reference {
            Some(_) => {
                word(&self.record.reference).is_some_and(|it| it.parse() == Ok(question.key))
            }
            // Exposes a lookup that ignores its filter, even if the config does not say where the key is.
            None => !holds_a_key(record) || mentions_key(),
        };
        if !is_ours {
            let is_expected = !self.asks_by_key && record.is_object() && !mentions_key();
            return if is_expected { Ok(None) } else { Err(LookupFault::OtherReference) };
        }
        let named = self.to.as_ref().and_then(|path| path.query(record).first());
        if named.is_some_and(|named| names_another(named, &question.message.to)) {
            return Err(LookupFault::OtherRecipient);
        }
        let status = word_at(&self.record.status, record).ok_or(LookupFault::Unreadable)?;
        if is_among(&status, &self.failed) {
            return Ok(Some(Listed::Refused { code: status }));
        }
        let delivery = self.record.fate(&status).ok_or(LookupFault::UnknownStatusWord)?;
        Ok(Some(Listed::Accepted { message_id: id_at(&self.record.message_id, record), delivery }))
    }
}

fn holds_a_key(record: &Value) -> bool {
    let mut members = record.as_object().into_iter().flat_map(|members| members.values());
    members.any(|value| value.as_str().and_then(IdempotencyKey::recognise).is_some())
}

/// Null, `false` or empty text ends the list. Nothing at all may only mean that the path is wrong.
fn mark_at(path: &JsonPath, body: &Value, is_short: bool) -> Result<Option<String>, LookupFault> {
    match path.query(body).first() {
        None if !is_short => Err(LookupFault::NoNextPage),
        None | Some(Value::Null | Value::Bool(false)) => Ok(None),
        Some(Value::String(text)) => Ok(Some(text.clone()).filter(|text| !text.is_empty())),
        Some(Value::Number(number)) => Ok(Some(number.to_string())),
        Some(_) => Err(LookupFault::Unreadable),
    }
}

fn set(url: &mut Url, parameter: &str, value: &str) {
    let others: Vec<_> =
        url.query_pairs().into_owned().filter(|(name, _)| name != parameter).collect();
    url.query_pairs_mut().clear().extend_pairs(others).append_pair(parameter, value);
}
