//! Reads a vendor's replies, records and callbacks, as its config describes them.

use serde::Deserialize;
use serde_json::Value;
use serde_json_path::JsonPath;

use crate::{
    model::{
        CallReport, Callback, DeliveryReport, Doubt, GroupKind, NoEffect, RefusalScope, Verdict,
    },
    providers::{common::json, transport::HttpReply},
};

/// Matches a reply by its status and, if there is a `path`, by a value in its JSON body.
#[derive(Debug)]
pub struct ReplyPattern {
    pub statuses: Vec<u16>,
    pub path: Option<JsonPath>,
    /// The values that match. If this is empty, any value at `path` matches.
    pub equals: Vec<String>,
}

/// What a rule says that a matching reply proves.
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
pub struct ReplyRule {
    pub pattern: ReplyPattern,
    pub means: Meaning,
    /// Narrows `Throttled` or `AccessRefused` from our account to a group.
    pub group: Option<GroupBy>,
}

/// What the notifications in a refusal group have in common.
#[derive(Clone, Debug, PartialEq)]
pub enum GroupBy {
    From,
    VendorTemplate,
    Country,
    /// The value of the option with this name.
    Option(String),
}

impl GroupBy {
    pub fn kind(&self) -> GroupKind {
        match self {
            Self::From => GroupKind::Sender,
            Self::VendorTemplate => GroupKind::Template,
            Self::Country => GroupKind::Channel,
            Self::Option(_) => GroupKind::Stream,
        }
    }
}

#[derive(Debug)]
pub struct ReplyReader {
    pub message_id: Option<JsonPath>,
    pub message_id_header: Option<String>,
    /// The first rule that matches decides.
    pub rules: Vec<ReplyRule>,
}

/// Where a record in a lookup or a callback has its fields, and what its status words mean.
#[derive(Debug)]
pub struct RecordReader {
    pub status: JsonPath,
    pub message_id: Option<JsonPath>,
    pub reference: Option<JsonPath>,
    pub to: Option<JsonPath>,
    pub sent: Vec<String>,
    /// What some of the words in `sent` say of the delivery. The first list that has a word counts.
    pub reports: Vec<(Vec<String>, DeliveryReport)>,
}

#[derive(Debug)]
pub struct CallbackReader {
    pub records: JsonPath,
    pub record: RecordReader,
}

impl ReplyPattern {
    pub(super) fn matches(&self, status: u16, body: &Value) -> bool {
        let expected = |word: String| self.equals.is_empty() || self.equals.contains(&word);
        self.statuses.contains(&status)
            && self.path.as_ref().is_none_or(|path| text_at(path, body).is_some_and(expected))
    }
}

impl ReplyReader {
    /// Also returns the group that the matching rule names.
    pub fn read(&self, reply: &HttpReply) -> (CallReport, Option<&GroupBy>) {
        let body = reply.json();
        let message_id = match &self.message_id_header {
            Some(name) => reply.header(name).and_then(|id| json::message_id(&id.into())),
            None => id_at(&self.message_id, &body),
        };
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
        let code = rule.and_then(|rule| text_at(rule.pattern.path.as_ref()?, &body));
        let scope = match rule.map(|rule| rule.means) {
            Some(Meaning::RecipientThrottled) => RefusalScope::Recipient,
            _ => RefusalScope::Account,
        };
        let report = CallReport { scope, ..reply.report(verdict, message_id, code) };
        (report, rule.and_then(|rule| rule.group.as_ref()))
    }
}

impl RecordReader {
    /// Makes the report one about the recipient that the record names, if it names exactly one.
    pub fn about_recipient(&self, report: DeliveryReport, record: &Value) -> DeliveryReport {
        match self.to.as_ref().and_then(|path| records_at(path, record)).as_deref() {
            Some([only]) => report.about(only.as_str()),
            _ => report,
        }
    }

    /// Reads a status word. `None` if it is not the status of an accepted message.
    pub fn accepted_status(&self, status: &str) -> Option<DeliveryReport> {
        if !is_among(status, &self.sent) {
            return None;
        }
        let listed = self.reports.iter().find(|(words, _)| is_among(status, words));
        Some(listed.map_or(DeliveryReport::PENDING, |(_, report)| *report))
    }
}

impl CallbackReader {
    /// `None` if the body has records and none of them can be read. That is what a wrong path in
    /// the config looks like, and the vendor must then not be told 200.
    pub fn read(&self, body: &Value) -> Option<Vec<Callback>> {
        let records = records_at(&self.records, body)?;
        let mut is_understood = records.is_empty();
        let mut callbacks = Vec::new();
        for record in records {
            let Some(status) = text_at(&self.record.status, record) else { continue };
            let reference =
                self.record.reference.as_ref().and_then(|path| path.query(record).first());
            let message_id = id_at(&self.record.message_id, record);
            if reference.is_none() && message_id.is_none() {
                continue;
            }
            is_understood = true;
            if let Some(delivery) = self.record.accepted_status(&status) {
                let key = reference.and_then(json::idempotency_key);
                let delivery = self.record.about_recipient(delivery, record);
                callbacks.push(Callback::new(key, message_id, status, delivery));
            }
        }
        if is_understood { Some(callbacks) } else { None }
    }
}

pub fn is_among(status: &str, words: &[String]) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(status))
}

/// The items of the array at `path`, or else whatever values the path finds. `None` if it finds
/// nothing.
pub(super) fn records_at<'a>(path: &JsonPath, body: &'a Value) -> Option<Vec<&'a Value>> {
    match path.query(body).all().as_slice() {
        [] | [Value::Null] => None,
        [Value::Array(records)] => Some(records.iter().collect()),
        records => Some(records.to_vec()),
    }
}

pub(super) fn text_at(path: &JsonPath, json: &Value) -> Option<String> {
    json::scalar_text(path.query(json).first()?)
}

pub(super) fn id_at(path: &Option<JsonPath>, json: &Value) -> Option<String> {
    json::message_id(path.as_ref()?.query(json).first()?)
}
