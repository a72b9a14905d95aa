//! Reads a vendor's replies and callbacks as its config describes them.

use serde::Deserialize;
use serde_json::Value;
use serde_json_path::JsonPath;

use super::GroupBy;
use crate::{
    model::{CallReport, Callback, Delivery, Doubt, NoEffect, RefusalScope, Verdict},
    providers::{Reply, json},
};

/// A status and, if there is a `path`, something in the JSON body.
#[derive(Debug)]
pub struct Pattern {
    pub statuses: Vec<u16>,
    pub path: Option<JsonPath>,
    /// Any value will do if this is empty.
    pub equals: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Meaning {
    Sent,
    Refused,
    Throttled,
    RecipientThrottled,
    AccessRefused,
    NotProcessed,
    Doubt,
}

#[derive(Debug)]
pub struct Rule {
    pub pattern: Pattern,
    pub means: Meaning,
    /// Narrows `Throttled` or `AccessRefused` from our account to a group.
    pub group: Option<GroupBy>,
}

#[derive(Debug)]
pub struct SendReading {
    pub message_id: Option<JsonPath>,
    /// The first that matches decides.
    pub rules: Vec<Rule>,
}

/// Where one message's facts are, in a lookup or a callback.
#[derive(Debug)]
pub struct RecordReading {
    pub status: JsonPath,
    pub message_id: Option<JsonPath>,
    pub reference: Option<JsonPath>,
    pub sent: Vec<String>,
    pub delivered: Vec<String>,
    pub undelivered: Vec<String>,
}

#[derive(Debug)]
pub struct CallbackReading {
    pub records: JsonPath,
    pub record: RecordReading,
}

impl Pattern {
    pub(super) fn matches(&self, status: u16, body: &Value) -> bool {
        let expected = |word: String| self.equals.is_empty() || self.equals.contains(&word);
        self.statuses.contains(&status)
            && self.path.as_ref().is_none_or(|path| word_at(path, body).is_some_and(expected))
    }
}

impl SendReading {
    /// Also returns the group that the matching rule names.
    pub fn read(&self, reply: &Reply) -> (CallReport, Option<&GroupBy>) {
        let body = reply.json();
        let message_id = id_at(&self.message_id, &body);
        let rule = self.rules.iter().find(|rule| rule.pattern.matches(reply.status, &body));
        let verdict = match rule.map(|rule| rule.means) {
            Some(Meaning::Sent) => Verdict::Sent,
            Some(Meaning::Refused) => Verdict::NoEffect(NoEffect::Refused),
            Some(Meaning::Throttled | Meaning::RecipientThrottled) => {
                Verdict::NoEffect(NoEffect::Throttled)
            }
            Some(Meaning::AccessRefused) => Verdict::NoEffect(NoEffect::AccessRefused),
            Some(Meaning::NotProcessed) => Verdict::NoEffect(NoEffect::NotProcessed),
            Some(Meaning::Doubt) => Verdict::Doubt(Doubt::AmbiguousReply),
            None => reply.usual_verdict(&message_id),
        };
        let code = rule.and_then(|rule| word_at(rule.pattern.path.as_ref()?, &body));
        let scope = match rule.map(|rule| rule.means) {
            Some(Meaning::RecipientThrottled) => RefusalScope::Recipient,
            _ => RefusalScope::Account,
        };
        let report = CallReport { scope, ..reply.report(verdict, message_id, code) };
        (report, rule.and_then(|rule| rule.group.as_ref()))
    }
}

impl RecordReading {
    /// `None` if the status is not that of an accepted message.
    pub(super) fn fate(&self, status: &str) -> Option<Option<Delivery>> {
        let undelivered = is_among(status, &self.undelivered).then_some(Delivery::Undelivered);
        let delivered = is_among(status, &self.delivered).then_some(Delivery::Delivered);
        is_among(status, &self.sent).then_some(undelivered.or(delivered))
    }
}

impl CallbackReading {
    pub fn read(&self, body: &Value) -> Option<Vec<Callback>> {
        let RecordReading { status, message_id, reference, .. } = &self.record;
        let named = |record: &&Value| {
            let key = reference.as_ref().and_then(|path| path.query(record).first());
            let (status, message_id) = (word_at(status, record)?, id_at(message_id, record));
            (key.is_some() || message_id.is_some())
                .then(|| (key.and_then(json::key), message_id, status))
        };
        let records = records_at(&self.records, body)?;
        let named: Vec<_> = records.iter().filter_map(named).collect();
        // With a wrong path nothing is found in any record, and the vendor must not be told 200.
        let is_understood = records.is_empty() || !named.is_empty();
        let callbacks = named.into_iter().filter_map(|(key, message_id, status)| {
            Some(Callback { key, message_id, delivery: self.record.fate(&status)?, status })
        });
        is_understood.then(|| callbacks.collect())
    }
}

pub fn is_among(status: &str, words: &[String]) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(status))
}

/// An array's items, or whatever else is there. `None` if nothing is.
pub(super) fn records_at<'a>(path: &JsonPath, body: &'a Value) -> Option<Vec<&'a Value>> {
    match path.query(body).all().as_slice() {
        [] | [Value::Null] => None,
        [Value::Array(records)] => Some(records.iter().collect()),
        records => Some(records.to_vec()),
    }
}

pub(super) fn word_at(path: &JsonPath, json: &Value) -> Option<String> {
    json::word(path.query(json).first()?)
}

pub(super) fn id_at(path: &Option<JsonPath>, json: &Value) -> Option<String> {
    json::message_id(path.as_ref()?.query(json).first()?)
}
