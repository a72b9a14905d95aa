//! Infobip's requests, replies, logs and delivery reports.

use reqwest::Method;
use serde_json::{Value, json};
use url::Url;

use super::statuses::{self, Rejection, Status};
use crate::{
    model::{
        CallReport, Callback, DeliveryReport, Doubt, GroupKind, LookupFault, Message, NoEffect,
        Record, RenderRequest, RenderedRequest, VendorRecord, Verdict,
    },
    providers::{
        adapter::{Adapter, UnsupportedField},
        callback::{CallbackRequest, OfflineVerifier},
        common::{
            field::Field,
            json::{self, Object},
            phone::country_prefix,
            recipient::names_another,
            refusal::{RefusalOf, sender_name, with_refusal_scope},
            text::is_digits,
            verifiers::{hmac_sha256, is_hmac_of},
        },
        http::{Endpoint, HttpAdapter},
        lookup::{LookupCursor, LookupPage, LookupQuery},
        transport::{HttpReply, Request},
    },
};

/// A notification's options may not set these members of the message.
const RESERVED_OPTIONS: [&str; 4] = ["sender", "destinations", "content", "webhooks"];
/// A log with this many records may have more.
const LOG_LIMIT: usize = 1000;

pub struct Infobip {
    pub endpoint: Endpoint,
    /// Where delivery reports go. `None` if we ask for none.
    pub reports: Option<(Url, ReportTokens)>,
}

/// Infobip does not sign a delivery report, but returns our `callbackData` in it. We put an HMAC of
/// the message's ID there, so a report that someone has seen is no use for forging another's.
#[derive(Clone)]
pub struct ReportTokens {
    /// The first makes new tokens.
    pub secrets: Vec<String>,
}

impl OfflineVerifier for ReportTokens {
    fn is_genuine(&self, request: &CallbackRequest) -> bool {
        let has_token = |report: &Value| {
            let token = report["callbackData"].as_str().and_then(|token| hex::decode(token).ok());
            let id = report["messageId"].as_str();
            token
                .zip(id)
                .is_some_and(|(token, id)| is_hmac_of(&token, id.as_bytes(), &self.secrets))
        };
        let post = request.fields();
        post["results"]
            .as_array()
            .is_some_and(|reports| !reports.is_empty() && reports.iter().all(has_token))
    }
}

impl Infobip {
    fn message(&self, message: &Message) -> Result<Object, UnsupportedField> {
        self.endpoint.check_only_fields(
            message,
            &[Field::From, Field::Body],
            "only `body` and `from`",
        )?;
        let to = message.to.first();
        let digits = to.strip_prefix('+').unwrap_or(to);
        let reason = "must be a number with its country's code, as in +15550100";
        UnsupportedField::unless(
            is_digits(digits, 7..=15) && !digits.starts_with('0'),
            "to",
            reason,
        )?;
        let body = json::without_empty_members(json!({
            "sender": self.endpoint.sender(message),
            "destinations": [{ "to": digits }],
            "content": { "text": message.body },
        }));
        self.endpoint.with_options(body, message, &RESERVED_OPTIONS)
    }

    fn group(&self, kind: GroupKind, message: &Message) -> RefusalOf {
        match kind {
            GroupKind::Sender => self.endpoint.sender_group(message, sender_name),
            GroupKind::Channel => {
                let number = format!("+{}", message.to.first().trim_start_matches('+'));
                RefusalOf::group(
                    kind,
                    country_prefix(&number).map(|prefix| format!("SMS to {prefix}")),
                    message,
                )
            }
            GroupKind::Stream | GroupKind::Template => RefusalOf::Recipient,
        }
    }
}

impl RenderRequest for Infobip {
    fn render(&self, record: &Record, message: &Message) -> Option<RenderedRequest> {
        let mut body = self.message(message).ok()?;
        body.get_mut("destinations")?[0]["messageId"] = json!(record.key);
        Some(json::rendered_request(body))
    }

    fn group_name(&self, kind: GroupKind, message: &Message) -> Option<String> {
        self.group(kind, message).group_name(kind)
    }
}

impl Adapter for Infobip {
    fn check(&self, message: &Message) -> Result<(), UnsupportedField> {
        self.message(message).map(drop)
    }

    fn read_callback(&self, request: &CallbackRequest) -> Option<Vec<Callback>> {
        let read = |report: &Value| {
            let (delivery, is_rejection) = match statuses::read(report)? {
                Status::Accepted(delivery) => (delivery, false),
                Status::Rejected(Rejection::Unclear) => return None,
                Status::Rejected(_) => (DeliveryReport::UNDELIVERED, true),
            };
            let id = &report["messageId"];
            let callback = Callback::new(
                json::idempotency_key(id),
                json::message_id(id),
                statuses::name(report)?,
                delivery,
            );
            Some(Callback { is_rejection, ..callback })
        };
        Some(request.fields()["results"].as_array()?.iter().filter_map(read).collect())
    }
}

impl HttpAdapter for Infobip {
    /// The token is a credential, so it is added here and is not stored.
    fn send_request(
        &self,
        record: &Record,
        _: &Message,
        rendered: RenderedRequest,
    ) -> Option<Request> {
        let mut message = rendered.body;
        if let Some((url, tokens)) = &self.reports {
            let token = hex::encode(hmac_sha256(
                tokens.secrets.first()?,
                record.key.to_string().as_bytes(),
            ));
            let webhooks = json!({ "delivery": { "url": url.as_str() }, "contentType": "application/json", "callbackData": token });
            message.as_object_mut()?.insert("webhooks".into(), webhooks);
        }
        Some(self.endpoint.post_json(&["sms", "3", "messages"], &json!({ "messages": [message] })))
    }

    /// Infobip rejects a message within a 200.
    fn read_send(&self, reply: &HttpReply, message: &Message) -> CallReport {
        let body = reply.json();
        if !reply.is_success() {
            let is_about_sender = body["violations"][0]["property"]
                .as_str()
                .is_some_and(|name| name.ends_with("sender"));
            let report = reply.report(
                Verdict::of_status(reply.status),
                None,
                json::scalar_text(&body["errorCode"]),
            );
            return with_refusal_scope(
                report,
                is_about_sender.then(|| RefusalOf::malformed_sender(message)),
            );
        }
        let sent = &body["messages"][0];
        let id = json::message_id(&sent["messageId"]);
        let refused = |reason, refusal| (Verdict::NoEffect(reason), Some(refusal));
        let (verdict, refusal) = match statuses::read(sent) {
            None => (Verdict::Doubt(Doubt::UnreadableReply), None),
            Some(Status::Accepted(_)) => (reply.usual_verdict(&id), None),
            Some(Status::Rejected(rejection)) => match rejection {
                Rejection::Message => refused(NoEffect::Refused, RefusalOf::Message),
                Rejection::Account => refused(NoEffect::AccessRefused, RefusalOf::Account),
                Rejection::Group(kind) => {
                    refused(NoEffect::AccessRefused, self.group(kind, message))
                }
                Rejection::Flooding => refused(NoEffect::Throttled, RefusalOf::Recipient),
                Rejection::Other => refused(NoEffect::AccessRefused, RefusalOf::Recipient),
                Rejection::Unclear => (Verdict::Doubt(Doubt::AmbiguousReply), None),
            },
        };
        with_refusal_scope(reply.report(verdict, id, statuses::name(sent)), refusal)
    }

    /// This asks the logs, because Infobip's reports API gives each report only once.
    fn lookup_request(&self, query: &LookupQuery, _: &LookupCursor) -> Option<Request> {
        let parameters =
            [("messageId", &*query.key.to_string()), ("limit", &LOG_LIMIT.to_string())];
        Some(self.endpoint.request(Method::GET, &["sms", "3", "logs"], &parameters))
    }

    fn read_lookup(
        &self,
        query: &LookupQuery,
        _: &LookupCursor,
        reply: &HttpReply,
    ) -> Result<LookupPage, LookupFault> {
        let body = reply.lookup_body()?;
        let logs = body["results"].as_array().ok_or(LookupFault::Unreadable)?;
        let mut page =
            LookupPage::last(logs.iter().filter_map(|log| read_log(log, query).transpose()));
        if logs.len() >= LOG_LIMIT {
            page.records.push(Err(LookupFault::TooManyPages));
        }
        // Infobip answered our call with success, and rejected the message afterwards.
        let is_rejected = |log: &Value| matches!(statuses::read(log), Some(Status::Rejected(why)) if why != Rejection::Unclear);
        if let (Some(id), [only]) = (query.id_to_ask_by(), logs.as_slice())
            && is_rejected(only)
            && only["messageId"] == id
        {
            let record = VendorRecord::Accepted {
                message_id: Some(id.into()),
                delivery: DeliveryReport::UNDELIVERED,
            };
            page.records = vec![Ok(record)];
        }
        Ok(page)
    }
}

/// `None` for a call that Infobip rejected for a reason that may pass. That call sent nothing, and
/// does not stand in the way of another.
fn read_log(log: &Value, query: &LookupQuery) -> Result<Option<VendorRecord>, LookupFault> {
    if json::idempotency_key(&log["messageId"]) != Some(query.key) {
        return Err(LookupFault::OtherReference);
    }
    if names_another(&log["destination"], query.message.to.first()) {
        return Err(LookupFault::OtherRecipient);
    }
    Ok(match statuses::read(log) {
        // A duplicate has the same ID. Records are counted one by one only if they have none.
        Some(Status::Accepted(delivery)) if query.seeks_duplicates => {
            Some(VendorRecord::Accepted { message_id: None, delivery })
        }
        Some(Status::Accepted(delivery)) => {
            Some(VendorRecord::Accepted { message_id: Some(query.key.to_string()), delivery })
        }
        Some(Status::Rejected(Rejection::Message)) => {
            Some(VendorRecord::Refused { code: statuses::name(log).unwrap_or_default() })
        }
        Some(Status::Rejected(Rejection::Unclear)) | None => {
            return Err(LookupFault::UnknownStatusWord);
        }
        Some(Status::Rejected(_)) => None,
    })
}
