//! Postmark. Our key is a metadata field, which it can search by and returns in its webhooks.

use reqwest::Method;
use serde_json::{Value, json};

use super::{
    Adapter, Cursor, Endpoint, Field, Incoming, KEY_TAG, Page, Question, Reply, Request, Uncarried,
    endpoint::with_header,
    json::{self, Object},
    mail,
    recipient::names_another,
    refusal::{RefusalOf, scoped, sender_name},
};
use crate::model::{
    CallReport, Callback, Compose, Delivery, Doubt, FixedRequest, GroupKind, Listed, LookupFault,
    Message, Record, Verdict,
};

pub const BASE_URL: &str = "https://api.postmarkapp.com";
const RESERVED: [&str; 13] = [
    "From",
    "To",
    "Cc",
    "Bcc",
    "Subject",
    "TextBody",
    "HtmlBody",
    "ReplyTo",
    "Headers",
    "Attachments",
    "TemplateId",
    "TemplateAlias",
    "TemplateModel",
];
/// Postmark calls these bounces too, though the message may well have arrived.
const NO_FAILURE: [&str; 10] = [
    "Transient",
    "AutoResponder",
    "Subscribe",
    "Unsubscribe",
    "AddressChange",
    "SpamNotification",
    "SpamComplaint",
    "OpenRelayTest",
    "ChallengeVerification",
    "Unknown",
];

pub struct Postmark {
    pub endpoint: Endpoint,
    pub server_token: String,
    pub message_stream: String,
}

impl Postmark {
    fn body(&self, message: &Message) -> Result<Object, Uncarried> {
        use Field::*;
        mail::check(message)?;
        match message.vendor_template {
            Some(_) => {
                let carried = [From, ReplyTo, Headers, Attachments, VendorTemplate, Data];
                self.endpoint.carries(
                    message,
                    &carried,
                    "the subject and content from `vendor_template`",
                )?;
            }
            None => mail::check_content(message)?,
        }
        let headers =
            message.headers.iter().map(|(name, value)| json!({ "Name": name, "Value": value }));
        let attachments = message.attachments.iter().map(|it| {
            let content_type = it.content_type.as_deref().unwrap_or("application/octet-stream");
            json!({ "Name": it.filename, "Content": it.content, "ContentType": content_type })
        });
        let mut body = json::present(json!({
            "From": self.endpoint.sender(message).ok_or_else(|| self.endpoint.no_sender())?,
            "To": message.to,
            "ReplyTo": message.reply_to,
            "Subject": message.subject,
            "TextBody": message.body,
            "HtmlBody": message.html,
            "Headers": headers.collect::<Value>(),
            "Attachments": attachments.collect::<Value>(),

        }));
        if let Some(template) = &message.vendor_template {
            // An alias starts with a letter.
            body.extend([match template.parse::<u64>() {
                Ok(id) => ("TemplateId".into(), id.into()),
                Err(_) => ("TemplateAlias".into(), json!(template)),
            }]);
            body.insert("TemplateModel".into(), json!(message.data));
        }
        let mut body = self.endpoint.with_options(body, message, &RESERVED)?;
        // The lookup depends on these two, so each goes in the one spelling that Postmark documents.
        let sought_by = [
            ("Metadata", json!(self.metadata(message)?)),
            ("MessageStream", json!(self.stream(message)?)),
        ];
        for (member, value) in sought_by {
            body.retain(|name, _| !name.eq_ignore_ascii_case(member));
            body.insert(member.into(), value);
        }
        Ok(body)
    }

    /// The producer's own, with room left for our key.
    fn metadata(&self, message: &Message) -> Result<Object, Uncarried> {
        let Some(given) = self.endpoint.option(message, "Metadata") else {
            return Ok(Object::new());
        };
        let fits = |it: &&Object| {
            it.len() < 10 && !it.keys().any(|name| name.eq_ignore_ascii_case(KEY_TAG))
        };
        given.as_object().filter(fits).cloned().ok_or_else(|| {
            let why =
                format!("must be an object of at most 9 fields, none of them named `{KEY_TAG}`");
            Uncarried::new(self.endpoint.option_field("Metadata"), why)
        })
    }

    fn stream<'a>(&'a self, message: &'a Message) -> Result<&'a str, Uncarried> {
        let given = self.endpoint.option(message, "MessageStream");
        given
            .map_or(Some(&*self.message_stream), Value::as_str)
            .filter(|it| !it.trim().is_empty())
            .ok_or_else(|| {
                Uncarried::new(
                    self.endpoint.option_field("MessageStream"),
                    "must be a stream's ID, as text",
                )
            })
    }

    /// Nearly every refusal is a 422, whatever it is about.
    fn refusal(&self, code: &str, text: &str, message: &Message) -> Option<RefusalOf> {
        // As in "Invalid 'From' address: ...".
        let field = text.split('\'').nth(1);
        Some(match code {
            // The token, credit, the account's approval, the server, and the list of allowed IPs.
            "10" | "405" | "412" | "413" | "422" | "1480" => RefusalOf::Account,
            // The sender signature is missing or unconfirmed.
            "400" | "401" => self.group(GroupKind::Sender, message),
            "300" | "403" if field == Some("From") => RefusalOf::malformed_sender(message),
            "1235" | "1236" => self.group(GroupKind::Stream, message),
            "1101" => self.group(GroupKind::Template, message),
            _ => return None,
        })
    }

    fn group(&self, kind: GroupKind, message: &Message) -> RefusalOf {
        match kind {
            GroupKind::Sender => self.endpoint.sender_group(message, sender_name),
            GroupKind::Stream => {
                let stream = self.stream(message).ok().map(str::to_owned);
                RefusalOf::setting(kind, stream, Some(self.message_stream.clone()), message)
            }
            GroupKind::Template => RefusalOf::template(message),
            GroupKind::Channel => RefusalOf::Recipient,
        }
    }

    fn authorised(&self, request: Request) -> Option<Request> {
        with_header(request, "x-postmark-server-token", &self.server_token)
    }
}

impl Compose for Postmark {
    fn compose(&self, record: &Record, message: &Message) -> Option<FixedRequest> {
        let mut body = self.body(message).ok()?;
        body.get_mut("Metadata")?.as_object_mut()?.insert(KEY_TAG.into(), json!(record.key));
        Some(json::fixed(body))
    }

    fn group_name(&self, kind: GroupKind, message: &Message) -> Option<String> {
        self.group(kind, message).name_as(kind)
    }
}

impl Adapter for Postmark {
    fn check(&self, message: &Message) -> Result<(), Uncarried> {
        self.body(message).map(drop)
    }

    fn send_request(&self, _: &Record, message: &Message, fixed: FixedRequest) -> Option<Request> {
        let path: &[_] =
            if message.vendor_template.is_some() { &["email", "withTemplate"] } else { &["email"] };
        self.authorised(self.endpoint.post_json(path, &fixed.body))
    }

    /// During a delay in its service, Postmark accepts a message with no `ErrorCode` at all.
    fn read_send(&self, reply: &Reply, message: &Message) -> CallReport {
        let body = reply.json();
        let id = json::message_id(&body["MessageID"]);
        let code = json::word(&body["ErrorCode"]).filter(|code| code != "0");
        let verdict = match code.as_deref() {
            Some(_) if reply.is_success() => Verdict::Doubt(Doubt::AmbiguousReply),
            _ => reply.usual_verdict(&id),
        };
        let text = body["Message"].as_str().unwrap_or_default();
        let refusal = code.as_deref().and_then(|code| self.refusal(code, text, message));
        scoped(reply.report(verdict, id, code), refusal)
    }

    /// The search finds a message, and only its details tell whether it arrived.
    fn lookup_request(&self, question: &Question, cursor: &Cursor) -> Option<Request> {
        self.authorised(match cursor.mark.as_deref().or(question.sought_id()) {
            Some(id) => {
                self.endpoint.request(Method::GET, &["messages", "outbound", id, "details"], &[])
            }
            None => {
                let (tag, key) = (format!("metadata_{KEY_TAG}"), question.key.to_string());
                let stream = self.stream(question.message).ok()?;
                let query =
                    [("count", "50"), ("offset", "0"), (&tag, &key), ("messagestream", stream)];
                self.endpoint.request(Method::GET, &["messages", "outbound"], &query)
            }
        })
    }

    fn read_lookup(
        &self,
        question: &Question,
        cursor: &Cursor,
        reply: &Reply,
    ) -> Result<Page, LookupFault> {
        let body = reply.answer()?;
        if let Some(id) = cursor.mark.as_deref().or(question.sought_id()) {
            let events = body["MessageEvents"].as_array().filter(|_| body["MessageID"] == id);
            let events = events.ok_or(LookupFault::Unreadable)?;
            let has = |kind: &str| events.iter().any(|event| event["Type"] == kind);
            // A bounce after a delivery may be only an out-of-office reply, and these events do not say.
            let delivery = match (has("Delivered"), has("Bounced")) {
                (true, false) => Some(Delivery::Delivered),
                (false, true) => Some(Delivery::Undelivered),
                _ => None,
            };
            return Ok(Page::last([Ok(Listed::Accepted {
                message_id: Some(id.into()),
                delivery,
            })]));
        }
        let messages = body["Messages"].as_array().ok_or(LookupFault::Unreadable)?;
        if messages.is_empty() && json::word(&body["TotalCount"]).as_deref() != Some("0") {
            return Err(LookupFault::Unreadable);
        }
        let records: Vec<_> = messages.iter().map(|it| read_record(it, question)).collect();
        if question.counts_all {
            // The details would list one of these messages a second time.
            return Ok(Page::last(records));
        }
        let found = records.iter().find_map(|record| match record {
            Ok(Listed::Accepted { message_id, .. }) => message_id.clone(),
            _ => None,
        });
        Ok(Page { records, next: found.map(|id| cursor.then(Some(id))) })
    }

    fn read_callback(&self, incoming: &Incoming) -> Option<Vec<Callback>> {
        let event = incoming.fields();
        let status = json::word(&event["RecordType"])?;
        let delivery = match status.as_str() {
            "Delivery" | "Open" | "Click" | "SpamComplaint" => Some(Delivery::Delivered),
            "Bounce" if NO_FAILURE.iter().any(|kind| event["Type"] == *kind) => None,
            "Bounce" => Some(Delivery::Undelivered),
            _ => return Some(Vec::new()),
        };
        let (key, message_id) =
            (json::key(&event["Metadata"][KEY_TAG]), json::message_id(&event["MessageID"]));
        Some(vec![Callback { key, message_id, status, delivery }])
    }
}

fn read_record(listed: &Value, question: &Question) -> Result<Listed, LookupFault> {
    if json::key(&listed["Metadata"][KEY_TAG]) != Some(question.key) {
        return Err(LookupFault::OtherReference);
    }
    if names_another(&listed["Recipients"], &question.message.to) {
        return Err(LookupFault::OtherRecipient);
    }
    match listed["Status"].as_str().map(str::to_ascii_lowercase).as_deref() {
        Some("queued" | "sent" | "processed") => Ok(Listed::Accepted {
            message_id: json::message_id(&listed["MessageID"]),
            delivery: None,
        }),
        _ => Err(LookupFault::UnknownStatusWord),
    }
}
