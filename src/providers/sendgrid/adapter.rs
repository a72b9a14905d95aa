//! SendGrid's requests and replies.

use serde_json::{Value, json};

use super::{events, lookup};
use crate::{
    model::{
        CallReport, Callback, GroupKind, LookupFault, Mailbox, Message, RecipientKind, Record,
        RenderRequest, RenderedRequest, Verdict,
    },
    providers::{
        adapter::{Adapter, KEY_TAG, UnsupportedField},
        callback::CallbackRequest,
        common::{
            field::Field,
            json::{self, Object},
            mail,
            refusal::{RefusalOf, sender_name, with_refusal_scope},
        },
        http::{Endpoint, HttpAdapter},
        lookup::{LookupCursor, LookupPage, LookupQuery},
        transport::{HttpReply, Request},
    },
};

/// A notification's options may not set these members of the request. A lookup looks only around
/// the time of the call, so it could miss a message that `send_at` had scheduled.
const RESERVED_OPTIONS: [&str; 10] = [
    "personalizations",
    "from",
    "reply_to",
    "reply_to_list",
    "subject",
    "content",
    "attachments",
    "headers",
    "template_id",
    "send_at",
];
const RESERVED_HEADERS: [&str; 9] = [
    "x-sg-id",
    "x-sg-eid",
    "received",
    "dkim-signature",
    "content-type",
    "content-transfer-encoding",
    "from",
    "subject",
    "reply-to",
];

pub struct Sendgrid {
    pub endpoint: Endpoint,
}

impl Sendgrid {
    fn body(&self, message: &Message) -> Result<Object, UnsupportedField> {
        use Field::*;
        mail::check(message)?;
        mail::refuse_headers(message, &RESERVED_HEADERS)?;
        if message.vendor_template.is_some() {
            let carried = [Cc, Bcc, From, ReplyTo, Headers, Attachments, VendorTemplate, Data];
            let instead = "the subject and content from `vendor_template`";
            self.endpoint.check_only_fields(message, &carried, instead)?;
        } else {
            mail::check_content(message)?;
        }
        self.check_mail_settings(message)?;
        let recipients =
            |kind| mail::mailboxes(message, kind).map(|to| email(&to)).collect::<Value>();
        let mut personalization = json::without_empty_members(json!({
            "to": recipients(RecipientKind::To),
            "cc": recipients(RecipientKind::Cc),
            "bcc": recipients(RecipientKind::Bcc),
            "dynamic_template_data": message.data,
        }));
        personalization.insert("custom_args".into(), self.custom_args(message)?.into());
        // SendGrid wants the plain text first.
        let content = [("text/plain", &message.body), ("text/html", &message.html)]
            .into_iter()
            .filter_map(|(kind, text)| Some(json!({ "type": kind, "value": text.as_ref()? })));
        let attachments = message.attachments.iter().map(|file| {
            json::without_empty_members(json!({
                "filename": file.filename,
                "content": mail::without_line_breaks(&file.content),
                "type": mail::content_type(file),
                "disposition": if file.content_id.is_some() { "inline" } else { "attachment" },
                "content_id": file.content_id,
            }))
        });
        let body = json::without_empty_members(json!({
            "personalizations": [personalization],
            "from": email(&mail::sender(self.endpoint.sender(message), &self.endpoint.name)?),
            "reply_to_list": mail::reply_to(message)?.iter().map(email).collect::<Value>(),
            "subject": message.subject,
            "content": content.collect::<Value>(),
            "template_id": message.vendor_template,
            "headers": message.headers,
            "attachments": attachments.collect::<Value>(),
        }));
        let mut body = self.endpoint.with_options(body, message, &RESERVED_OPTIONS)?;
        body.retain(|name, _| !name.eq_ignore_ascii_case("custom_args"));
        Ok(body)
    }

    /// The producer's own custom arguments. Our key is added to them later.
    fn custom_args(&self, message: &Message) -> Result<Object, UnsupportedField> {
        let Some(given) = self.endpoint.option(message, "custom_args") else {
            return Ok(Object::new());
        };
        let is_own = |(name, value): (&String, &Value)| {
            !name.eq_ignore_ascii_case(KEY_TAG) && value.is_string()
        };
        given.as_object().filter(|given| given.iter().all(is_own)).cloned().ok_or_else(|| {
            let reason = format!("must be an object of text values, none named `{KEY_TAG}`");
            UnsupportedField::new(self.endpoint.option_field("custom_args"), reason)
        })
    }

    /// In sandbox mode SendGrid sends nothing, and `bcc` would add a recipient.
    fn check_mail_settings(&self, message: &Message) -> Result<(), UnsupportedField> {
        let Some(settings) = self.endpoint.option(message, "mail_settings") else { return Ok(()) };
        let is_on =
            |name: &str| !matches!(settings[name]["enable"], Value::Null | Value::Bool(false));
        let reason =
            "may not turn on `sandbox_mode` or `bcc`; use `didsend mock`, or the field `bcc`";
        let field = self.endpoint.option_field("mail_settings");
        UnsupportedField::unless(!is_on("sandbox_mode") && !is_on("bcc"), field, reason)
    }

    /// SendGrid's errors have no codes, so their field and text have to tell them apart.
    fn refusal(&self, error: &Value, message: &Message) -> Option<RefusalOf> {
        let field = error["field"].as_str().unwrap_or_default();
        if error["message"].as_str()?.contains("verified Sender Identity") {
            Some(self.group(GroupKind::Sender, message))
        } else if field == "from" || field.starts_with("from.") {
            Some(RefusalOf::malformed_sender(message))
        } else if field == "template_id" {
            Some(self.group(GroupKind::Template, message))
        } else {
            None
        }
    }

    fn group(&self, kind: GroupKind, message: &Message) -> RefusalOf {
        match kind {
            GroupKind::Sender => self.endpoint.sender_group(message, sender_name),
            GroupKind::Template => RefusalOf::template(message),
            GroupKind::Stream | GroupKind::Channel => RefusalOf::Recipient,
        }
    }
}

/// SendGrid does not quote a name itself, and refuses one with a bare comma or semicolon.
fn email(mailbox: &Mailbox) -> Value {
    let name = mailbox.name.as_ref().map(|name| match name.contains([',', ';']) {
        true => format!("\"{}\"", name.replace('\\', "\\\\").replace('"', "\\\"")),
        false => name.clone(),
    });
    json::without_empty_members(json!({ "email": mailbox.ascii_domain_address(), "name": name }))
        .into()
}

impl RenderRequest for Sendgrid {
    fn render(&self, record: &Record, message: &Message) -> Option<RenderedRequest> {
        let mut body = self.body(message).ok()?;
        body.get_mut("personalizations")?[0]["custom_args"][KEY_TAG] = json!(record.key);
        Some(json::rendered_request(body))
    }

    fn group_name(&self, kind: GroupKind, message: &Message) -> Option<String> {
        self.group(kind, message).group_name(kind)
    }
}

impl Adapter for Sendgrid {
    fn check(&self, message: &Message) -> Result<(), UnsupportedField> {
        self.body(message).map(drop)
    }

    fn read_callback(&self, request: &CallbackRequest) -> Option<Vec<Callback>> {
        Some(request.fields().as_array()?.iter().filter_map(events::read_event).collect())
    }
}

impl HttpAdapter for Sendgrid {
    fn send_request(&self, _: &Record, _: &Message, rendered: RenderedRequest) -> Option<Request> {
        Some(self.endpoint.post_json(&["v3", "mail", "send"], &rendered.body))
    }

    /// A success is a 202 with no body, and with the message's ID in a header.
    fn read_send(&self, reply: &HttpReply, message: &Message) -> CallReport {
        let id = reply.header("x-message-id").and_then(|id| json::message_id(&id.into()));
        let verdict = if reply.status == 202 {
            reply.usual_verdict(&id)
        } else {
            Verdict::of_status(reply.status)
        };
        let body = reply.json();
        let error = &body["errors"][0];
        let report = reply.report(verdict, id, json::scalar_text(&error["field"]));
        with_refusal_scope(report, self.refusal(error, message))
    }

    fn lookup_request(&self, query: &LookupQuery, cursor: &LookupCursor) -> Option<Request> {
        lookup::request(&self.endpoint, query, cursor)
    }

    fn read_lookup(
        &self,
        query: &LookupQuery,
        cursor: &LookupCursor,
        reply: &HttpReply,
    ) -> Result<LookupPage, LookupFault> {
        lookup::read(query, cursor, &reply.lookup_body()?)
    }

    fn lists_other_messages(&self, _: &LookupQuery) -> bool {
        true
    }
}
