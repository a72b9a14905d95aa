//! Telnyx's requests, replies and webhooks.

use aws_lc_rs::signature::{ED25519, UnparsedPublicKey};
use base64::{Engine, engine::general_purpose::STANDARD};
use reqwest::Method;
use serde_json::{Value, json};
use url::Url;

use crate::{
    model::{
        CallReport, Callback, ConsentChange, DeliveryReport, Doubt, GroupKind, IdempotencyKey,
        LookupFault, Message, Record, RenderRequest, RenderedRequest, VendorRecord, Verdict,
    },
    providers::{
        adapter::{Adapter, UnsupportedField},
        callback::{CallbackRequest, OfflineVerifier},
        common::{
            field::Field,
            json::{self, Object},
            phone::country_prefix,
            refusal::{RefusalOf, sender_name, with_refusal_scope},
            text::is_digits,
            verifiers::{TOLERANCE, is_recent},
        },
        http::{Endpoint, HttpAdapter, with_header},
        lookup::{LookupCursor, LookupPage, LookupQuery},
        transport::{HttpReply, Request},
    },
};

/// A notification's options may not set these members of the request.
const RESERVED_OPTIONS: [&str; 4] = ["from", "to", "text", "webhook_url"];

const BLOCKED_BY_STOP: &str = "40300";

pub struct Telnyx {
    pub endpoint: Endpoint,
    /// The messaging profile for a notification that names none.
    pub profile: Option<String>,
    /// `None` if we ask for no webhooks.
    pub callback_url: Option<Url>,
}

/// Telnyx signs its timestamp, a `|` and the body with Ed25519.
pub struct TelnyxSignature {
    pub keys: Vec<[u8; 32]>,
}

impl OfflineVerifier for TelnyxSignature {
    fn is_genuine(&self, request: &CallbackRequest) -> bool {
        let Some(timestamp) = request.header("telnyx-timestamp") else { return false };
        let Some(encoded) = request.header("telnyx-signature-ed25519") else { return false };
        let Ok(signature) = STANDARD.decode(encoded) else { return false };
        let signed = [timestamp.as_bytes(), b"|", request.body].concat();
        is_recent(timestamp, TOLERANCE)
            && self.keys.iter().any(|key| {
                UnparsedPublicKey::new(&ED25519, key).verify(&signed, &signature).is_ok()
            })
    }
}

impl Telnyx {
    fn body(&self, message: &Message) -> Result<Object, UnsupportedField> {
        self.endpoint.check_only_fields(
            message,
            &[Field::From, Field::Body],
            "only `body` and `from`",
        )?;
        let is_number =
            message.to.first().strip_prefix('+').is_some_and(|digits| is_digits(digits, 7..=15));
        UnsupportedField::unless(
            is_number,
            "to",
            "must be a number in E.164 form, as in +15550100",
        )?;
        let sender = self.endpoint.sender(message);
        let has_profile = self.profile.is_some()
            || self.endpoint.option(message, "messaging_profile_id").is_some();
        if sender.is_none() && !has_profile {
            return Err(self.endpoint.no_sender());
        }
        let body = json::without_empty_members(json!({
            "from": sender,
            "messaging_profile_id": self.profile,
            "to": message.to,
            "text": message.body,
        }));
        self.endpoint.with_options(body, message, &RESERVED_OPTIONS)
    }

    /// What an error code is about. Telnyx does not document which status each comes with.
    fn refusal(&self, error: &Value, code: &str, message: &Message) -> Option<RefusalOf> {
        Some(match code {
            _ if error["source"]["pointer"] == "/from" && code.starts_with("100") => {
                RefusalOf::malformed_sender(message)
            }
            // The key, the account, its funds, or the limit on requests or on the queue.
            "10009" | "10010" | "10011" | "20001" | "20002" | "20003" | "20008" | "20012"
            | "20013" | "20014" | "20100" | "40314" | "40318" => RefusalOf::Account,
            "40305" | "40306" | "40307" | "40308" | "40315" | "40320" | "40325" | "40329"
            | "40330" => self.group(GroupKind::Sender, message),
            // The messaging profile is disabled, has no usable number, or has reached its limit.
            "40312" | "40321" | "40331" | "40333" => self.group(GroupKind::Stream, message),
            "40309" => self.group(GroupKind::Channel, message),
            "10002" | "10004" | "10016" | "40300" | "40301" | "40302" | "40304" | "40310"
            | "40316" | "40317" | "40319" | "40322" | "40328" => RefusalOf::Message,
            _ => return None,
        })
    }

    fn group(&self, kind: GroupKind, message: &Message) -> RefusalOf {
        match kind {
            GroupKind::Sender => self.endpoint.sender_group(message, sender_name),
            GroupKind::Stream => {
                let supplied = self
                    .endpoint
                    .option(message, "messaging_profile_id")
                    .and_then(json::scalar_text);
                RefusalOf::setting(kind, supplied, self.profile.clone(), message)
            }
            GroupKind::Channel => {
                let name =
                    country_prefix(message.to.first()).map(|prefix| format!("SMS to {prefix}"));
                RefusalOf::group(kind, name, message)
            }
            GroupKind::Template => RefusalOf::Recipient,
        }
    }
}

impl RenderRequest for Telnyx {
    /// A repeat must have the same bytes, so the webhook's URL is part of what is stored.
    fn render(&self, record: &Record, message: &Message) -> Option<RenderedRequest> {
        let mut body = self.body(message).ok()?;
        if let Some(url) = &self.callback_url {
            body.insert("webhook_url".into(), format!("{url}?key={}", record.key).into());
        }
        Some(json::rendered_request(body))
    }

    fn group_name(&self, kind: GroupKind, message: &Message) -> Option<String> {
        self.group(kind, message).group_name(kind)
    }
}

impl Adapter for Telnyx {
    fn check(&self, message: &Message) -> Result<(), UnsupportedField> {
        self.body(message).map(drop)
    }

    fn read_inbound_text(&self, request: &CallbackRequest) -> Option<Vec<ConsentChange>> {
        let post = request.fields();
        if post["data"]["event_type"] != "message.received" {
            return None;
        }
        let message = &post["data"]["payload"];
        let from = message["from"]["phone_number"].as_str()?.to_owned();
        Some(match message["autoresponse_type"].as_str() {
            Some("STOP") => vec![ConsentChange::Stop(from)],
            Some("START") => vec![ConsentChange::Start(from)],
            _ => Vec::new(),
        })
    }

    /// The signature does not cover the URL that was posted to, so our key is read from the body's
    /// copy of that URL.
    fn read_callback(&self, request: &CallbackRequest) -> Option<Vec<Callback>> {
        let post = request.fields();
        post["data"]["event_type"].as_str()?;
        let message = &post["data"]["payload"];
        let key_in = |url: &Value| IdempotencyKey::recognise(url.as_str()?.rsplit_once("?key=")?.1);
        let key = key_in(&message["webhook_url"]).or(key_in(&post["meta"]["delivered_to"]));
        let callback = read_status(message).map(|(status, delivery)| {
            Callback::new(key, json::message_id(&message["id"]), status, delivery)
        });
        Some(callback.into_iter().collect())
    }
}

impl HttpAdapter for Telnyx {
    fn send_request(
        &self,
        record: &Record,
        _: &Message,
        rendered: RenderedRequest,
    ) -> Option<Request> {
        let request = self.endpoint.post_json(&["v2", "messages"], &rendered.body);
        with_header(request, "idempotency-key", &record.key.to_string())
    }

    fn read_send(&self, reply: &HttpReply, message: &Message) -> CallReport {
        let body = reply.json();
        let id = json::message_id(&body["data"]["id"]);
        let error = &body["errors"][0];
        let code = json::scalar_text(&error["code"]);
        let refusal = code.as_deref().and_then(|code| self.refusal(error, code, message));
        let verdict = match reply.status {
            // Telnyx also answers 422, with a code that it does not document, if our key was used
            // with other content. That earlier request was sent.
            422 if refusal.is_none() => Verdict::Doubt(Doubt::AmbiguousReply),
            // Telnyx remembers only successes, so after its own failure a repeat would run anew.
            500..600 if code.is_some() => Verdict::Doubt(Doubt::UncoveredFailure),
            _ => reply.usual_verdict(&id),
        };
        let mut report = with_refusal_scope(reply.report(verdict, id, code), refusal);
        if report.verdict.is_refusal() && report.code.as_deref() == Some(BLOCKED_BY_STOP) {
            report.refused_recipients.push(DeliveryReport::OPTED_OUT_EARLIER);
        }
        report
    }

    /// Telnyx cannot be searched, so it can be asked only about a message whose ID we know.
    fn lookup_request(&self, query: &LookupQuery, _: &LookupCursor) -> Option<Request> {
        Some(self.endpoint.request(Method::GET, &["v2", "messages", query.message_id?], &[]))
    }

    fn read_lookup(
        &self,
        query: &LookupQuery,
        _: &LookupCursor,
        reply: &HttpReply,
    ) -> Result<LookupPage, LookupFault> {
        let body = reply.lookup_body()?;
        let message_id = json::message_id(&body["data"]["id"]);
        if message_id.as_deref() != query.message_id {
            return Err(LookupFault::Unreadable);
        }
        let (_, delivery) = read_status(&body["data"]).ok_or(LookupFault::UnknownStatusWord)?;
        Ok(LookupPage::last([Ok(VendorRecord::Accepted { message_id, delivery })]))
    }
}

/// `None` unless the message has the status of one that we sent and Telnyx accepted.
fn read_status(message: &Value) -> Option<(String, DeliveryReport)> {
    let status = json::scalar_text(&message["to"][0]["status"])?;
    let delivery = match (status.as_str(), message["errors"][0]["code"].as_str()) {
        ("queued" | "sending" | "sent" | "delivery_unconfirmed", _) => DeliveryReport::PENDING,
        ("delivered" | "read", _) => DeliveryReport::DELIVERED,
        ("sending_failed" | "delivery_failed", Some("40012")) => DeliveryReport::HARD_BOUNCE,
        ("sending_failed" | "delivery_failed", Some(BLOCKED_BY_STOP)) => {
            DeliveryReport::OPTED_OUT_EARLIER
        }
        ("expired", _) => DeliveryReport::SOFT_BOUNCE,
        ("sending_failed" | "delivery_failed", _) => DeliveryReport::UNDELIVERED,
        _ => return None,
    };
    Some((status, delivery))
}
