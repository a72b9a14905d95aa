//! SES's requests and replies.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::events;
use crate::{
    model::{
        CallReport, Callback, Doubt, GroupKind, Mailbox, Message, NoEffect, RecipientKind, Record,
        RenderRequest, RenderedRequest, Verdict, canonical_address, mentions_address,
    },
    providers::{
        adapter::{Adapter, KEY_TAG, UnsupportedField},
        callback::CallbackRequest,
        common::{
            field::Field,
            json::{self, Object},
            mail, mime,
            refusal::{RefusalOf, sender_name, with_refusal_scope},
        },
        http::{Endpoint, HttpAdapter},
        transport::{HttpReply, Request},
    },
};

/// A notification's options may not set these members of the request. Another configuration set
/// might not publish the events that settle a lost reply.
const RESERVED_OPTIONS: [&str; 5] =
    ["FromEmailAddress", "Destination", "ReplyToAddresses", "Content", "ConfigurationSetName"];

pub struct Ses {
    pub endpoint: Endpoint,
    pub configuration_set: Option<String>,
}

impl Ses {
    /// The request has no `Content` yet, unless it names a template. The MIME is written at each
    /// call, so that a stored request does not hold the attachments a second time.
    fn body(&self, message: &Message) -> Result<Object, UnsupportedField> {
        use Field::*;
        mail::check(message)?;
        let from = mail::sender(self.endpoint.sender(message), &self.endpoint.name)?;
        let reply_to = mail::reply_to(message)?;
        if message.vendor_template.is_some() {
            let carried = [Cc, Bcc, From, ReplyTo, Headers, Attachments, VendorTemplate, Data];
            let instead = "the subject and content from `vendor_template`";
            self.endpoint.check_only_fields(message, &carried, instead)?;
        } else if message.mime.is_none() {
            mail::check_content(message)?;
            mime::check(message)?;
        }
        let encode = |field: &str, mailbox: &Mailbox| {
            let reason = "is not ASCII before its `@`, which SES cannot send";
            UnsupportedField::unless(mailbox.ascii_domain_address().is_ascii(), field, reason)?;
            Ok(mime::encode_mailbox(mailbox))
        };
        let recipients = |kind: RecipientKind| {
            // Without a template, the names are in the MIME, and this is only the envelope.
            let shown = |mailbox| match message.vendor_template {
                Some(_) => mailbox,
                None => Mailbox { name: None, ..mailbox },
            };
            let mailboxes = mail::mailboxes(message, kind).map(shown);
            mailboxes
                .map(|mailbox| encode(&kind.to_string(), &mailbox))
                .collect::<Result<Vec<_>, _>>()
        };
        let reply_to = reply_to.iter().map(|mailbox| encode("reply_to", mailbox));
        let body = json::without_empty_members(json!({
            "FromEmailAddress": encode("from", &from)?,
            "Destination": json::without_empty_members(json!({
                "ToAddresses": recipients(RecipientKind::To)?,
                "CcAddresses": recipients(RecipientKind::Cc)?,
                "BccAddresses": recipients(RecipientKind::Bcc)?,
            })),
            "ReplyToAddresses": reply_to.collect::<Result<Vec<_>, UnsupportedField>>()?,
            "ConfigurationSetName": self.configuration_set,
            "Content": message.vendor_template.as_deref().map(|name| template_content(name, message)),
        }));
        let mut body = self.endpoint.with_options(body, message, &RESERVED_OPTIONS)?;
        body.retain(|name, _| !name.eq_ignore_ascii_case("EmailTags"));
        body.insert("EmailTags".into(), self.tags(message)?.into());
        Ok(body)
    }

    /// The producer's own tags. Our key is added to them later.
    fn tags(&self, message: &Message) -> Result<Vec<Value>, UnsupportedField> {
        let Some(given) = self.endpoint.option(message, "EmailTags") else { return Ok(Vec::new()) };
        let is_own = |tag: &Value| {
            tag["Name"].as_str().is_some_and(|name| !name.eq_ignore_ascii_case(KEY_TAG))
        };
        given.as_array().filter(|tags| tags.iter().all(is_own)).cloned().ok_or_else(|| {
            let reason = format!(
                "must be a list of objects with `Name` and `Value`, none named `{KEY_TAG}`"
            );
            UnsupportedField::new(self.endpoint.option_field("EmailTags"), reason)
        })
    }

    /// What an error of the 400 status is about. `None` if we do not know the error.
    fn refusal(&self, name: &str, text: &str, message: &Message) -> Option<RefusalOf> {
        Some(match name {
            // The text lists the identities that failed. In the sandbox, a recipient can be one.
            "MessageRejected" if text.contains("not verified") => {
                let from = self.endpoint.sender(message).map(canonical_address).unwrap_or_default();
                if mentions_address(text, &from) {
                    self.group(GroupKind::Sender, message)
                } else {
                    RefusalOf::Recipient
                }
            }
            "MailFromDomainNotVerifiedException" => self.group(GroupKind::Sender, message),
            "NotFoundException" | "BadRequestException" if text.contains("onfiguration set") => {
                RefusalOf::Account
            }
            "NotFoundException" if message.vendor_template.is_some() => {
                self.group(GroupKind::Template, message)
            }
            "MessageRejected" | "BadRequestException" | "ValidationException" => RefusalOf::Message,
            "AccountSuspendedException"
            | "SendingPausedException"
            | "LimitExceededException"
            | "ThrottlingException"
            | "RequestExpired"
            | "IncompleteSignature"
            | "IncompleteSignatureException"
            | "ExpiredTokenException" => RefusalOf::Account,
            _ => return None,
        })
    }

    fn group(&self, kind: GroupKind, message: &Message) -> RefusalOf {
        match kind {
            GroupKind::Sender => self.endpoint.sender_group(message, sender_name),
            GroupKind::Template => RefusalOf::template(message),
            GroupKind::Stream | GroupKind::Channel => RefusalOf::Recipient,
        }
    }
}

fn template_content(name: &str, message: &Message) -> Value {
    let headers =
        message.headers.iter().map(|(name, value)| json!({ "Name": name, "Value": value }));
    let attachments = message.attachments.iter().map(|file| {
        json::without_empty_members(json!({
            "FileName": file.filename,
            "RawContent": mail::without_line_breaks(&file.content),
            "ContentType": mail::content_type(file),
            "ContentTransferEncoding": "BASE64",
            "ContentDisposition": if file.content_id.is_some() { "INLINE" } else { "ATTACHMENT" },
            "ContentId": file.content_id,
        }))
    });
    let member = if name.starts_with("arn:") { "TemplateArn" } else { "TemplateName" };
    let template = json::without_empty_members(json!({
        member: name,
        "TemplateData": json!(message.data).to_string(),
        "Headers": headers.collect::<Value>(),
        "Attachments": attachments.collect::<Value>(),
    }));
    json!({ "Template": template })
}

/// The name of an error, which AWS may write as `namespace#Name:uri`.
fn error_name(reply: &HttpReply, body: &Value) -> Option<String> {
    let in_body = || ["code", "Code", "__type"].iter().find_map(|member| body[member].as_str());
    let full = reply.header("x-amzn-errortype").or_else(in_body)?;
    json::scalar_text(&full.split(':').next()?.rsplit('#').next()?.into())
}

impl RenderRequest for Ses {
    fn render(&self, record: &Record, message: &Message) -> Option<RenderedRequest> {
        let mut body = self.body(message).ok()?;
        body.get_mut("EmailTags")?
            .as_array_mut()?
            .push(json!({ "Name": KEY_TAG, "Value": record.key }));
        Some(json::rendered_request(body))
    }

    fn group_name(&self, kind: GroupKind, message: &Message) -> Option<String> {
        self.group(kind, message).group_name(kind)
    }
}

impl Adapter for Ses {
    fn takes_whole_mail(&self) -> bool {
        true
    }

    fn check(&self, message: &Message) -> Result<(), UnsupportedField> {
        self.body(message).map(drop)
    }

    fn read_callback(&self, request: &CallbackRequest) -> Option<Vec<Callback>> {
        events::read_post(&request.fields())
    }
}

impl HttpAdapter for Ses {
    fn send_request(
        &self,
        record: &Record,
        message: &Message,
        rendered: RenderedRequest,
    ) -> Option<Request> {
        let mut body = rendered.body;
        if body.get("Content").is_none() {
            let from = Mailbox::parse(body["FromEmailAddress"].as_str()?)?;
            let data = STANDARD.encode(mime::write(record, message, &from));
            body["Content"]["Raw"]["Data"] = data.into();
        }
        Some(self.endpoint.post_json(&["v2", "email", "outbound-emails"], &body))
    }

    /// AWS is reported to say that SES can send a message although its call failed, without saying
    /// for which errors. So a 400 counts as a refusal only if it is one that SES documents.
    fn read_send(&self, reply: &HttpReply, message: &Message) -> CallReport {
        let body = reply.json();
        let id = json::message_id(&body["MessageId"]);
        let name = error_name(reply, &body);
        let text = body["message"].as_str().or(body["Message"].as_str()).unwrap_or_default();
        let refusal = name.as_deref().and_then(|name| self.refusal(name, text, message));
        let verdict = match (reply.status, name.as_deref()) {
            (400, Some("ThrottlingException" | "LimitExceededException")) => {
                Verdict::NoEffect(NoEffect::Throttled)
            }
            (400 | 422, _) if refusal.is_none() => Verdict::Doubt(Doubt::AmbiguousReply),
            _ => reply.usual_verdict(&id),
        };
        with_refusal_scope(reply.report(verdict, id, name), refusal)
    }
}
