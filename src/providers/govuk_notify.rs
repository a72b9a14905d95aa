//! GOV.UK Notify, for SMS and e-mail. Our key is the `reference`, which it can search by and
//! returns in its callbacks.

use std::{str::FromStr, time::SystemTime};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::Method;
use serde_json::{Value, json};
use sha2::Sha256;
use uuid::Uuid;

use super::{
    Adapter, Cursor, Endpoint, Field, Incoming, Page, Question, Reply, Request, Uncarried,
    endpoint::{is_digits, with_header},
    json::{self, Object},
    mail,
    recipient::names_another,
    refusal::{RefusalOf, scoped},
};
use crate::model::{
    CallReport, Callback, Compose, Delivery, FixedRequest, GroupKind, Listed, LookupFault, Message,
    Record, mail_address,
};

pub const BASE_URL: &str = "https://api.notifications.service.gov.uk";
const RESERVED: [&str; 5] =
    ["phone_number", "email_address", "template_id", "personalisation", "reference"];
/// Its smoke-test recipients, to which it answers 201 and stores nothing.
const SIMULATED: [&str; 6] = [
    "7700900000",
    "7700900111",
    "7700900222",
    "simulate-delivered@notifications.service.gov.uk",
    "simulate-delivered-2@notifications.service.gov.uk",
    "simulate-delivered-3@notifications.service.gov.uk",
];

pub struct GovukNotify {
    pub endpoint: Endpoint,
    pub api_key: ApiKey,
}

/// `{name}-{service}-{secret}`, where the last two are UUIDs.
pub struct ApiKey {
    pub service: String,
    pub secret: String,
}

impl FromStr for ApiKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let uuid = |from_end: usize| {
            let start = text.len().checked_sub(from_end)?;
            text.get(start..start + 36).filter(|it| is_uuid(it)).map(str::to_owned)
        };
        let (service, secret) = uuid(73)
            .zip(uuid(36))
            .ok_or("must be the whole key as Notify shows it: a name and two UUIDs")?;
        Ok(Self { service, secret })
    }
}

pub fn is_uuid(text: &str) -> bool {
    text.len() == 36 && Uuid::try_parse(text).is_ok()
}

impl GovukNotify {
    fn body(&self, message: &Message) -> Result<Object, Uncarried> {
        let Message { to, from, reply_to, .. } = message;
        // Senders are set up in Notify, and chosen by ID.
        let (address, field, given, member, sender) = if is_email(message) {
            Uncarried::unless(mail_address(to) == Some(to), "to", mail::ONE_ADDRESS)?;
            ("email_address", Field::ReplyTo, reply_to, "email_reply_to_id", reply_to.as_deref())
        } else {
            let is_number = is_digits(&plain_recipient(to), 6..=15);
            Uncarried::unless(is_number, "to", "must be one phone number or one e-mail address")?;
            ("phone_number", Field::From, from, "sms_sender_id", self.endpoint.sender(message))
        };
        let instead = "only `vendor_template` and `data` (where a file goes too), with `from` for \
                       an SMS or `reply_to` for an e-mail";
        self.endpoint.carries(message, &[Field::VendorTemplate, Field::Data, field], instead)?;
        let is_template = message.vendor_template.as_deref().is_some_and(is_uuid);
        Uncarried::unless(
            is_template,
            "vendor_template",
            "must be a template's ID, which is a UUID",
        )?;
        let why = "must be the ID of one that is set up in Notify, which is a UUID";
        Uncarried::unless(sender.is_none_or(is_uuid), field.to_string(), why)?;
        let body = json::present(json!({
            address: to,
            member: sender,
            "template_id": message.vendor_template,
            "personalisation": message.data,
        }));
        let reserved: Vec<_> = RESERVED.into_iter().chain(given.as_ref().map(|_| member)).collect();
        self.endpoint.with_options(body, message, &reserved)
    }

    /// Notify calls most errors `BadRequestError`, so their text has to tell them apart.
    fn refusal(&self, error: &Value, message: &Message) -> Option<RefusalOf> {
        let text = error["message"].as_str().unwrap_or_default();
        let starts = |beginnings: &[&str]| beginnings.iter().any(|start| text.starts_with(start));
        let is_about_international = starts(&[
            "Exceeded send limits (international_sms:",
            "Cannot send to international mobile numbers",
        ]);
        let is_about_channel = starts(&[
            "Exceeded send limits (sms:",
            "Exceeded send limits (email:",
            "Service is not allowed to send",
        ]);
        // Trial mode and a team-only key allow some recipients, and a database error names no cause.
        let is_about_some = starts(&[
            "Can’t send to this recipient",
            "Can't send to this recipient",
            "Send files by email has not been set up",
            "No result found",
        ]);
        if is_about_some || (is_about_international && !is_international(&message.to)) {
            Some(RefusalOf::Recipient)
        } else if is_about_international || is_about_channel {
            Some(self.group(GroupKind::Channel, message))
        } else if starts(&["Template not found", "Template has been deleted"]) {
            Some(self.group(GroupKind::Template, message))
        } else if starts(&["sms_sender_id ", "email_reply_to_id "])
            && text.contains("does not exist")
        {
            Some(self.group(GroupKind::Sender, message))
        } else {
            None
        }
    }

    /// A limit on all SMS holds the two groups of SMS, each from its own first refusal.
    fn group(&self, kind: GroupKind, message: &Message) -> RefusalOf {
        let id = |field: &Option<String>, option: &str| {
            let option = self.endpoint.option(message, option).and_then(Value::as_str);
            field.as_deref().or(option).map(str::to_ascii_lowercase)
        };
        let name = match kind {
            GroupKind::Sender if is_email(message) => id(&message.reply_to, "email_reply_to_id"),
            GroupKind::Sender => {
                let configured = self.endpoint.default_from.as_deref().map(str::to_ascii_lowercase);
                let supplied = id(&message.from, "sms_sender_id");
                return RefusalOf::setting(kind, supplied, configured, message);
            }
            GroupKind::Template => message.vendor_template.as_deref().map(str::to_ascii_lowercase),
            GroupKind::Channel if is_email(message) => Some("e-mail".into()),
            GroupKind::Channel if is_international(&message.to) => Some("international SMS".into()),
            GroupKind::Channel => Some("UK SMS".into()),
            GroupKind::Stream => None,
        };
        RefusalOf::group(kind, name, message)
    }

    /// A token is good for 30 s, so each request has its own.
    fn authorised(&self, request: Request) -> Option<Request> {
        let now = SystemTime::UNIX_EPOCH.elapsed().ok()?.as_secs();
        let parts = [
            json!({ "typ": "JWT", "alg": "HS256" }),
            json!({ "iss": self.api_key.service, "iat": now }),
        ];
        let signed = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let mac = Hmac::<Sha256>::new_from_slice(self.api_key.secret.as_bytes()).ok()?;
        let signature = URL_SAFE_NO_PAD.encode(mac.chain_update(&signed).finalize().into_bytes());
        with_header(request, "authorization", &format!("Bearer {signed}.{signature}"))
    }
}

impl Compose for GovukNotify {
    fn compose(&self, record: &Record, message: &Message) -> Option<FixedRequest> {
        let mut body = self.body(message).ok()?;
        body.insert("reference".into(), json!(record.key));
        Some(json::fixed(body))
    }

    fn group_name(&self, kind: GroupKind, message: &Message) -> Option<String> {
        self.group(kind, message).name_as(kind)
    }
}

impl Adapter for GovukNotify {
    fn check(&self, message: &Message) -> Result<(), Uncarried> {
        self.body(message).map(drop)
    }

    fn send_request(&self, _: &Record, message: &Message, fixed: FixedRequest) -> Option<Request> {
        let channel = if is_email(message) { "email" } else { "sms" };
        self.authorised(self.endpoint.post_json(&["v2", "notifications", channel], &fixed.body))
    }

    /// Its documentation says to send again after a 500, but the message may be stored by then.
    fn read_send(&self, reply: &Reply, message: &Message) -> CallReport {
        let body = reply.json();
        let id = json::message_id(&body["id"]);
        let error = &body["errors"][0];
        let report = reply.report(reply.usual_verdict(&id), id, json::word(&error["error"]));
        scoped(report, self.refusal(error, message))
    }

    fn lookup_request(&self, question: &Question, _: &Cursor) -> Option<Request> {
        let query = [("reference", &*question.key.to_string())];
        self.authorised(self.endpoint.request(Method::GET, &["v2", "notifications"], &query))
    }

    /// `links.next` is on every page that is not empty, and is never needed: any record on the
    /// first page is either an acceptance or a fault, and its 250 are enough to show a duplicate.
    fn read_lookup(
        &self,
        question: &Question,
        _: &Cursor,
        reply: &Reply,
    ) -> Result<Page, LookupFault> {
        let body = reply.answer()?;
        let listed = body["notifications"].as_array().ok_or(LookupFault::Unreadable)?;
        Ok(Page::last(listed.iter().map(|it| read_record(it, question))))
    }

    fn is_listed(&self, message: &Message) -> bool {
        !SIMULATED.contains(&plain_recipient(&message.to).as_str())
    }

    /// It also calls back about texts received and letters returned, which have no `status`.
    fn read_callback(&self, incoming: &Incoming) -> Option<Vec<Callback>> {
        let receipt = Some(incoming.fields()).filter(Value::is_object)?;
        let (key, message_id) =
            (json::key(&receipt["reference"]), json::message_id(&receipt["id"]));
        let callback = json::word(&receipt["status"]).and_then(|status| {
            Some(Callback { key, message_id, delivery: fate(&status)?, status })
        });
        Some(callback.into_iter().collect())
    }
}

fn is_email(message: &Message) -> bool {
    message.to.contains('@')
}

/// Notify's limit and permission cover every number outside +44. It reads a number with no
/// calling code as British if it can, even after a stray `+` or zeros.
fn is_international(to: &str) -> bool {
    let compact = to.replace([' ', '(', ')', '-'], "");
    let digits = compact.replace('+', "");
    let digits = digits.trim_start_matches('0');
    let has_calling_code = compact.starts_with('+') || compact.starts_with("00");
    let is_national = digits.len() <= 10 && (digits.starts_with('7') || !has_calling_code);
    !to.contains('@') && !digits.starts_with("44") && !is_national
}

/// One spelling for a recipient: Notify reads 07700 900123 and +447700900123 as the same.
fn plain_recipient(to: &str) -> String {
    if to.contains('@') {
        return to.to_lowercase();
    }
    let digits = to.replace([' ', '(', ')', '-', '+'], "");
    let digits = digits.trim_start_matches('0');
    digits.strip_prefix("44").unwrap_or(digits).trim_start_matches('0').to_owned()
}

fn read_record(listed: &Value, question: &Question) -> Result<Listed, LookupFault> {
    if json::key(&listed["reference"]) != Some(question.key) {
        return Err(LookupFault::OtherReference);
    }
    let to = &question.message.to;
    let is_another = |named: &Value| {
        // Notify forgives more than other vendors do, such as `+07700900123`.
        names_another(named, to) && named.as_str().map(plain_recipient) != Some(plain_recipient(to))
    };
    if is_another(&listed["phone_number"]) || is_another(&listed["email_address"]) {
        return Err(LookupFault::OtherRecipient);
    }
    let delivery =
        listed["status"].as_str().and_then(fate).ok_or(LookupFault::UnknownStatusWord)?;
    Ok(Listed::Accepted { message_id: json::message_id(&listed["id"]), delivery })
}

/// `None` for a status that no SMS or e-mail has.
fn fate(status: &str) -> Option<Option<Delivery>> {
    match status {
        "created" | "sending" | "pending" | "sent" => Some(None),
        "delivered" => Some(Some(Delivery::Delivered)),
        "permanent-failure" | "temporary-failure" | "technical-failure" | "validation-failed" => {
            Some(Some(Delivery::Undelivered))
        }
        _ => None,
    }
}
