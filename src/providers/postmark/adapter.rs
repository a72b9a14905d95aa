//! Postmark's requests, replies and webhooks.

use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    model::{
        CallReport, Callback, DeliveryReport, Doubt, GroupKind, LookupFault, Message,
        RecipientKind, Record, RenderRequest, RenderedRequest, VendorRecord, Verdict,
        canonical_address, mentions_address,
    },
    providers::{
        adapter::{Adapter, KEY_TAG, UnsupportedField},
        callback::CallbackRequest,
        common::{
            field::Field,
            json::{self, Object},
            mail,
            recipient::names_another,
            refusal::{RefusalOf, sender_name, with_refusal_scope},
        },
        http::{Endpoint, HttpAdapter},
        lookup::{LookupCursor, LookupPage, LookupQuery},
        transport::{HttpReply, Request},
    },
};

/// A notification's options may not set these members of the request.
const RESERVED_OPTIONS: [&str; 13] = [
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
/// Postmark reports these types as bounces too, though the message may well have arrived.
const HARMLESS_BOUNCES: [&str; 10] = [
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

const SIZE_LIMIT: usize = 10 << 20;

pub struct Postmark {
    pub endpoint: Endpoint,
    /// The stream for a notification that names none.
    pub message_stream: String,
}

impl Postmark {
    fn body(&self, message: &Message) -> Result<Object, UnsupportedField> {
        use Field::*;
        mail::check(message)?;
        self.check_size(message)?;
        match message.vendor_template {
            Some(_) => {
                let carried = [Cc, Bcc, From, ReplyTo, Headers, Attachments, VendorTemplate, Data];
                self.endpoint.check_only_fields(
                    message,
                    &carried,
                    "the subject and content from `vendor_template`",
                )?;
            }
            None => mail::check_content(message)?,
        }
        let headers =
            message.headers.iter().map(|(name, value)| json!({ "Name": name, "Value": value }));
        let attachments = message.attachments.iter().map(|file| {
            json::without_empty_members(json!({
                "Name": file.filename,
                "Content": file.content,
                "ContentType": mail::content_type(file),
                "ContentID": file.content_id.as_ref().map(|id| format!("cid:{id}")),
            }))
        });
        let recipients = |kind| {
            let list = mail::recipient_list(message, kind);
            if list.is_empty() { None } else { Some(list.join(", ")) }
        };
        let mut body = json::without_empty_members(json!({
            "From": self.endpoint.sender(message).ok_or_else(|| self.endpoint.no_sender())?,
            "To": recipients(RecipientKind::To),
            "Cc": recipients(RecipientKind::Cc),
            "Bcc": recipients(RecipientKind::Bcc),
            "ReplyTo": message.reply_to,
            "Subject": message.subject,
            "TextBody": message.body,
            "HtmlBody": message.html,
            "Headers": headers.collect::<Value>(),
            "Attachments": attachments.collect::<Value>(),
        }));
        if let Some(template) = &message.vendor_template {
            // An alias always starts with a letter, so a number is an ID.
            match template.parse::<u64>() {
                Ok(id) => body.insert("TemplateId".into(), id.into()),
                Err(_) => body.insert("TemplateAlias".into(), json!(template)),
            };
            body.insert("TemplateModel".into(), json!(message.data));
        }
        let mut body = self.endpoint.with_options(body, message, &RESERVED_OPTIONS)?;
        // The lookup depends on these two members, so each is sent in exactly the spelling that
        // Postmark documents.
        let searched_members = [
            ("Metadata", json!(self.metadata(message)?)),
            ("MessageStream", json!(self.stream(message)?)),
        ];
        for (member, value) in searched_members {
            body.retain(|name, _| !name.eq_ignore_ascii_case(member));
            body.insert(member.into(), value);
        }
        Ok(body)
    }

    fn check_size(&self, message: &Message) -> Result<(), UnsupportedField> {
        let files = message.attachments.iter().map(|file| &file.content);
        let size: usize = files.chain(&message.body).chain(&message.html).map(String::len).sum();
        let field = if message.attachments.is_empty() { "body" } else { "attachments" };
        let name = &self.endpoint.name;
        let reason =
            format!("is too large for `{name}`, which takes 10 MB in all, counted in Base64");
        UnsupportedField::unless(size <= SIZE_LIMIT, field, reason)
    }

    /// The producer's own metadata. Postmark takes 10 fields, and our key needs one.
    fn metadata(&self, message: &Message) -> Result<Object, UnsupportedField> {
        let Some(given) = self.endpoint.option(message, "Metadata") else {
            return Ok(Object::new());
        };
        let fits = |fields: &&Object| {
            fields.len() < 10 && !fields.keys().any(|name| name.eq_ignore_ascii_case(KEY_TAG))
        };
        given.as_object().filter(fits).cloned().ok_or_else(|| {
            let reason =
                format!("must be an object of at most 9 fields, none of them named `{KEY_TAG}`");
            UnsupportedField::new(self.endpoint.option_field("Metadata"), reason)
        })
    }

    fn stream<'a>(&'a self, message: &'a Message) -> Result<&'a str, UnsupportedField> {
        let given = self.endpoint.option(message, "MessageStream");
        given
            .map_or(Some(&*self.message_stream), Value::as_str)
            .filter(|stream| !stream.trim().is_empty())
            .ok_or_else(|| {
                UnsupportedField::new(
                    self.endpoint.option_field("MessageStream"),
                    "must be a stream's ID, as text",
                )
            })
    }

    /// What an error code is about. The status does not tell, since nearly every refusal is a 422.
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
}

impl RenderRequest for Postmark {
    fn render(&self, record: &Record, message: &Message) -> Option<RenderedRequest> {
        let mut body = self.body(message).ok()?;
        body.get_mut("Metadata")?.as_object_mut()?.insert(KEY_TAG.into(), json!(record.key));
        Some(json::rendered_request(body))
    }

    fn group_name(&self, kind: GroupKind, message: &Message) -> Option<String> {
        self.group(kind, message).group_name(kind)
    }
}

impl Adapter for Postmark {
    fn check(&self, message: &Message) -> Result<(), UnsupportedField> {
        self.body(message).map(drop)
    }

    fn read_callback(&self, request: &CallbackRequest) -> Option<Vec<Callback>> {
        let event = request.fields();
        let status = json::scalar_text(&event["RecordType"])?;
        let delivery = match status.as_str() {
            "Delivery" | "Open" | "Click" => DeliveryReport::DELIVERED,
            "SpamComplaint" => DeliveryReport::COMPLAINT,
            // A bounce or a complaint comes as a record of its own too.
            "SubscriptionChange"
                if event["SuppressSending"] == true
                    && event["SuppressionReason"] == "ManualSuppression"
                    && event["Origin"] == "Recipient" =>
            {
                DeliveryReport::OPT_OUT
            }
            "Bounce" => read_bounce(event["Type"].as_str().unwrap_or_default()),
            _ => return Some(Vec::new()),
        };
        let delivery = delivery.about(event["Recipient"].as_str().or(event["Email"].as_str()));
        let key = json::idempotency_key(&event["Metadata"][KEY_TAG]);
        let message_id = json::message_id(&event["MessageID"]);
        Some(vec![Callback::new(key, message_id, status, delivery)])
    }
}

impl HttpAdapter for Postmark {
    fn send_request(
        &self,
        _: &Record,
        message: &Message,
        rendered: RenderedRequest,
    ) -> Option<Request> {
        let path: &[_] =
            if message.vendor_template.is_some() { &["email", "withTemplate"] } else { &["email"] };
        Some(self.endpoint.post_json(path, &rendered.body))
    }

    /// During a delay in its service, Postmark accepts a message with no `ErrorCode` at all.
    fn read_send(&self, reply: &HttpReply, message: &Message) -> CallReport {
        let body = reply.json();
        let id = json::message_id(&body["MessageID"]);
        let code = json::scalar_text(&body["ErrorCode"]).filter(|code| code != "0");
        let verdict = match code.as_deref() {
            Some(_) if reply.is_success() => Verdict::Doubt(Doubt::AmbiguousReply),
            _ => reply.usual_verdict(&id),
        };
        let text = body["Message"].as_str().unwrap_or_default();
        let refusal = code.as_deref().and_then(|code| self.refusal(code, text, message));
        let report = with_refusal_scope(reply.report(verdict, id, code), refusal);
        if report.verdict != Verdict::Sent {
            return report;
        }
        CallReport { refused_recipients: inactive_recipients(text, message), ..report }
    }

    /// A lookup has two steps. The search by key finds the message, and then the message's details
    /// tell whether it was delivered.
    fn lookup_request(&self, query: &LookupQuery, cursor: &LookupCursor) -> Option<Request> {
        Some(match cursor.token.as_deref().or(query.id_to_ask_by()) {
            Some(id) => {
                self.endpoint.request(Method::GET, &["messages", "outbound", id, "details"], &[])
            }
            None => {
                let tag = format!("metadata_{KEY_TAG}");
                let key = query.key.to_string();
                let stream = self.stream(&query.message).ok()?;
                let parameters =
                    [("count", "50"), ("offset", "0"), (&tag, &key), ("messagestream", stream)];
                self.endpoint.request(Method::GET, &["messages", "outbound"], &parameters)
            }
        })
    }

    fn read_lookup(
        &self,
        query: &LookupQuery,
        cursor: &LookupCursor,
        reply: &HttpReply,
    ) -> Result<LookupPage, LookupFault> {
        let body = reply.lookup_body()?;
        if let Some(id) = cursor.token.as_deref().or(query.id_to_ask_by()) {
            if body["MessageID"] != id {
                return Err(LookupFault::Unreadable);
            }
            let events = body["MessageEvents"].as_array().ok_or(LookupFault::Unreadable)?;
            return Ok(LookupPage::last(query.message.recipients().map(|(_, to)| {
                let delivery = read_events(events, to);
                Ok(VendorRecord::Accepted { message_id: Some(id.into()), delivery })
            })));
        }
        let messages = body["Messages"].as_array().ok_or(LookupFault::Unreadable)?;
        if messages.is_empty() && json::scalar_text(&body["TotalCount"]).as_deref() != Some("0") {
            return Err(LookupFault::Unreadable);
        }
        let records: Vec<_> = messages.iter().map(|listed| read_record(listed, query)).collect();
        if query.seeks_duplicates {
            // The details would list one of these messages a second time.
            return Ok(LookupPage::last(records));
        }
        let found = records.iter().find_map(|record| match record {
            Ok(VendorRecord::Accepted { message_id, .. }) => message_id.clone(),
            _ => None,
        });
        Ok(LookupPage { records, next: found.map(|id| cursor.next_page(Some(id))) })
    }
}

fn read_bounce(kind: &str) -> DeliveryReport {
    match kind {
        "HardBounce" | "BadEmailAddress" => DeliveryReport::HARD_BOUNCE,
        "SpamComplaint" => DeliveryReport::COMPLAINT,
        "SoftBounce" | "DnsError" => DeliveryReport::SOFT_BOUNCE,
        _ if HARMLESS_BOUNCES.contains(&kind) => DeliveryReport::PENDING,
        _ => DeliveryReport::UNDELIVERED,
    }
}

/// Postmark leaves out a recipient who has bounced or complained before. If others remain, the call
/// succeeds, and only the text of the reply names those who were left out.
fn inactive_recipients(text: &str, message: &Message) -> Vec<DeliveryReport> {
    let Some((_, inactive)) = text.split_once("inactive addresses:") else { return Vec::new() };
    let recipients = message.recipients().map(|(_, to)| to);
    let left_out = recipients.filter(|to| mentions_address(inactive, &canonical_address(to)));
    left_out.map(|to| DeliveryReport::UNDELIVERED.about(to)).collect()
}

/// What a message's events say of one recipient. A bounce after a delivery may be only an
/// out-of-office reply. The events do not say, so the outcome is then left open.
fn read_events(events: &[Value], to: &str) -> DeliveryReport {
    let has = |kind: &str| {
        events.iter().any(|event| event["Type"] == kind && !names_another(&event["Recipient"], to))
    };
    match (has("Delivered"), has("Bounced")) {
        (true, false) => DeliveryReport::DELIVERED.about(to),
        (false, true) => DeliveryReport::UNDELIVERED.about(to),
        _ => DeliveryReport::PENDING,
    }
}

fn read_record(listed: &Value, query: &LookupQuery) -> Result<VendorRecord, LookupFault> {
    if json::idempotency_key(&listed["Metadata"][KEY_TAG]) != Some(query.key) {
        return Err(LookupFault::OtherReference);
    }
    if names_another(&listed["Recipients"], query.message.to.first()) {
        return Err(LookupFault::OtherRecipient);
    }
    match listed["Status"].as_str().map(str::to_ascii_lowercase).as_deref() {
        Some("queued" | "sent" | "processed") => Ok(VendorRecord::Accepted {
            message_id: json::message_id(&listed["MessageID"]),
            delivery: DeliveryReport::PENDING,
        }),
        _ => Err(LookupFault::UnknownStatusWord),
    }
}
