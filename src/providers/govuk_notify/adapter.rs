//! Notify's requests, replies and callbacks.

use reqwest::Method;
use serde_json::{Value, json};

use super::api_key::is_uuid;
use crate::{
    model::{
        CallReport, Callback, DeliveryReport, GroupKind, LookupFault, Message, Record,
        RenderRequest, RenderedRequest, VendorRecord, mail_address,
    },
    providers::{
        adapter::{Adapter, UnsupportedField},
        callback::CallbackRequest,
        common::{
            field::Field,
            json::{self, Object},
            mail,
            recipient::names_another,
            refusal::{RefusalOf, with_refusal_scope},
            text::is_digits,
        },
        http::{Endpoint, HttpAdapter},
        lookup::{LookupCursor, LookupPage, LookupQuery},
        transport::{HttpReply, Request},
    },
};

/// A notification's options may not set these members of the request.
const RESERVED_OPTIONS: [&str; 5] =
    ["phone_number", "email_address", "template_id", "personalisation", "reference"];
/// Notify answers 201 for these recipients, and stores nothing.
const SMOKE_TEST_RECIPIENTS: [&str; 6] = [
    "7700900000",
    "7700900111",
    "7700900222",
    "simulate-delivered@notifications.service.gov.uk",
    "simulate-delivered-2@notifications.service.gov.uk",
    "simulate-delivered-3@notifications.service.gov.uk",
];

pub struct GovukNotify {
    pub endpoint: Endpoint,
}

impl GovukNotify {
    fn body(&self, message: &Message) -> Result<Object, UnsupportedField> {
        let Message { from, reply_to, .. } = message;
        let to = message.to.first();
        // Senders are set up in Notify, and chosen by ID. An e-mail names its sender in `reply_to`,
        // and an SMS in `from`.
        let (recipient_member, field, own_sender, sender_member, sender) = if is_email(message) {
            UnsupportedField::unless(mail_address(to) == Some(to), "to", mail::ONE_ADDRESS)?;
            ("email_address", Field::ReplyTo, reply_to, "email_reply_to_id", reply_to.as_deref())
        } else {
            let is_number = is_digits(&normalise_recipient(to), 6..=15);
            UnsupportedField::unless(
                is_number,
                "to",
                "must be one phone number or one e-mail address",
            )?;
            ("phone_number", Field::From, from, "sms_sender_id", self.endpoint.sender(message))
        };
        let instead = "only `vendor_template` and `data` (where a file goes too), with `from` for \
                       an SMS or `reply_to` for an e-mail";
        self.endpoint.check_only_fields(
            message,
            &[Field::VendorTemplate, Field::Data, field],
            instead,
        )?;
        let is_template = message.vendor_template.as_deref().is_some_and(is_uuid);
        UnsupportedField::unless(
            is_template,
            "vendor_template",
            "must be a template's ID, which is a UUID",
        )?;
        let reason = "must be the ID of one that is set up in Notify, which is a UUID";
        UnsupportedField::unless(sender.is_none_or(is_uuid), field.to_string(), reason)?;
        let body = json::without_empty_members(json!({
            recipient_member: to,
            sender_member: sender,
            "template_id": message.vendor_template,
            "personalisation": message.data,
        }));
        let mut reserved = RESERVED_OPTIONS.to_vec();
        // An option may replace the config's sender, but not the message's own.
        if own_sender.is_some() {
            reserved.push(sender_member);
        }
        self.endpoint.with_options(body, message, &reserved)
    }

    /// What an error is about. Notify names most errors `BadRequestError`, so their text has to
    /// tell them apart.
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
        // Trial mode and a team-only key allow only some recipients. "No result found" is a
        // database error that names no cause.
        let is_about_recipient = starts(&[
            "Can’t send to this recipient",
            "Can't send to this recipient",
            "Send files by email has not been set up",
            "No result found",
        ]);
        if is_about_recipient || (is_about_international && !is_international(message.to.first())) {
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

    /// UK SMS and international SMS are two groups. If Notify limits all SMS, each group is held
    /// from its own first refusal.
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
            GroupKind::Channel if is_international(message.to.first()) => {
                Some("international SMS".into())
            }
            GroupKind::Channel => Some("UK SMS".into()),
            GroupKind::Stream => None,
        };
        RefusalOf::group(kind, name, message)
    }
}

impl RenderRequest for GovukNotify {
    fn render(&self, record: &Record, message: &Message) -> Option<RenderedRequest> {
        let mut body = self.body(message).ok()?;
        body.insert("reference".into(), json!(record.key));
        Some(json::rendered_request(body))
    }

    fn group_name(&self, kind: GroupKind, message: &Message) -> Option<String> {
        self.group(kind, message).group_name(kind)
    }
}

impl Adapter for GovukNotify {
    fn check(&self, message: &Message) -> Result<(), UnsupportedField> {
        self.body(message).map(drop)
    }

    /// Notify also calls back about texts received and letters returned, which have no `status`.
    fn read_callback(&self, request: &CallbackRequest) -> Option<Vec<Callback>> {
        let receipt = request.fields();
        if !receipt.is_object() {
            return None;
        }
        let key = json::idempotency_key(&receipt["reference"]);
        let message_id = json::message_id(&receipt["id"]);
        let callback = json::scalar_text(&receipt["status"]).and_then(|status| {
            let delivery = accepted_status(&status)?;
            Some(Callback::new(key, message_id, status, delivery))
        });
        Some(callback.into_iter().collect())
    }
}

impl HttpAdapter for GovukNotify {
    fn send_request(
        &self,
        _: &Record,
        message: &Message,
        rendered: RenderedRequest,
    ) -> Option<Request> {
        let channel = if is_email(message) { "email" } else { "sms" };
        Some(self.endpoint.post_json(&["v2", "notifications", channel], &rendered.body))
    }

    /// Notify's documentation says to send again after a 500. The message may already be stored by
    /// then, so a 500 is doubt.
    fn read_send(&self, reply: &HttpReply, message: &Message) -> CallReport {
        let body = reply.json();
        let id = json::message_id(&body["id"]);
        let error = &body["errors"][0];
        let report = reply.report(reply.usual_verdict(&id), id, json::scalar_text(&error["error"]));
        with_refusal_scope(report, self.refusal(error, message))
    }

    fn is_hidden_from_lookup(&self, message: &Message) -> bool {
        SMOKE_TEST_RECIPIENTS.contains(&normalise_recipient(message.to.first()).as_str())
    }

    fn lookup_request(&self, query: &LookupQuery, _: &LookupCursor) -> Option<Request> {
        let parameters = [("reference", &*query.key.to_string())];
        Some(self.endpoint.request(Method::GET, &["v2", "notifications"], &parameters))
    }

    /// Only the first page is read, although every page that is not empty has `links.next`. Any
    /// record on that page is either an acceptance or a fault, and its 250 records are enough to
    /// show a duplicate.
    fn read_lookup(
        &self,
        query: &LookupQuery,
        _: &LookupCursor,
        reply: &HttpReply,
    ) -> Result<LookupPage, LookupFault> {
        let body = reply.lookup_body()?;
        let listed = body["notifications"].as_array().ok_or(LookupFault::Unreadable)?;
        Ok(LookupPage::last(listed.iter().map(|record| read_record(record, query))))
    }
}

fn is_email(message: &Message) -> bool {
    message.to.first().contains('@')
}

/// Whether Notify's limit and permission for international SMS cover this number, as they do every
/// number outside +44. Notify reads a number with no calling code as British if it can, even after
/// a stray `+` or zeros.
fn is_international(to: &str) -> bool {
    let compact = to.replace([' ', '(', ')', '-'], "");
    let digits = compact.replace('+', "");
    let digits = digits.trim_start_matches('0');
    let has_calling_code = compact.starts_with('+') || compact.starts_with("00");
    let is_national = digits.len() <= 10 && (digits.starts_with('7') || !has_calling_code);
    !to.contains('@') && !digits.starts_with("44") && !is_national
}

/// Gives each recipient one spelling. Notify reads 07700 900123 and +447700900123 as the same
/// number.
fn normalise_recipient(to: &str) -> String {
    if to.contains('@') {
        return to.to_lowercase();
    }
    let digits = to.replace([' ', '(', ')', '-', '+'], "");
    let digits = digits.trim_start_matches('0');
    digits.strip_prefix("44").unwrap_or(digits).trim_start_matches('0').to_owned()
}

fn read_record(listed: &Value, query: &LookupQuery) -> Result<VendorRecord, LookupFault> {
    if json::idempotency_key(&listed["reference"]) != Some(query.key) {
        return Err(LookupFault::OtherReference);
    }
    let to = query.message.to.first();
    let is_another = |named: &Value| {
        // Notify accepts more spellings than other vendors do, such as `+07700900123`.
        names_another(named, to)
            && named.as_str().map(normalise_recipient) != Some(normalise_recipient(to))
    };
    if is_another(&listed["phone_number"]) || is_another(&listed["email_address"]) {
        return Err(LookupFault::OtherRecipient);
    }
    let delivery = listed["status"]
        .as_str()
        .and_then(accepted_status)
        .ok_or(LookupFault::UnknownStatusWord)?;
    Ok(VendorRecord::Accepted { message_id: json::message_id(&listed["id"]), delivery })
}

/// Reads a status word. `None` if it is not the status of an accepted message.
fn accepted_status(status: &str) -> Option<DeliveryReport> {
    match status {
        "created" | "sending" | "pending" | "sent" => Some(DeliveryReport::PENDING),
        "delivered" => Some(DeliveryReport::DELIVERED),
        "permanent-failure" => Some(DeliveryReport::HARD_BOUNCE),
        "temporary-failure" => Some(DeliveryReport::SOFT_BOUNCE),
        "technical-failure" | "validation-failed" => Some(DeliveryReport::UNDELIVERED),
        _ => None,
    }
}
