//! Mailgun's requests and replies.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::events;
use crate::{
    formats::mime::Entity,
    model::{
        CallReport, Callback, GroupKind, LookupFault, Mailbox, Message, NoEffect, RecipientKind,
        Record, RenderRequest, RenderedRequest, Verdict, bare_message_id, mail_address,
    },
    providers::{
        adapter::{Adapter, KEY_TAG, UnsupportedField},
        callback::CallbackRequest,
        common::{
            field::Field,
            json::{self, Object},
            mail, mime,
            refusal::{RefusalOf, with_refusal_scope},
        },
        http::{Endpoint, HttpAdapter},
        lookup::{LookupCursor, LookupPage, LookupQuery},
        transport::{HttpReply, Request},
    },
};

/// A notification's options may not set these fields. `recipient-variables` would turn one message
/// into one for each recipient, and test mode would send nothing.
const RESERVED_OPTIONS: [&str; 14] = [
    "from",
    "to",
    "cc",
    "bcc",
    "subject",
    "text",
    "html",
    "attachment",
    "inline",
    "template",
    "t:variables",
    "v:didsend",
    "recipient-variables",
    "o:testmode",
];

/// These would replace the variable that holds our key, or split the message.
const RESERVED_HEADERS: [&str; 2] = ["x-mailgun-variables", "x-mailgun-recipient-variables"];

pub struct Mailgun {
    pub endpoint: Endpoint,
    pub domain: String,
}

impl Mailgun {
    fn form(&self, message: &Message) -> Result<Object, UnsupportedField> {
        use Field::*;
        mail::check(message)?;
        mail::refuse_headers(message, &RESERVED_HEADERS)?;
        if let Some(whole) = &message.mime {
            return self.form_for_whole_mail(message, &whole.bytes);
        }
        if message.vendor_template.is_some() {
            let carried =
                [Cc, Bcc, From, ReplyTo, Subject, Headers, Attachments, VendorTemplate, Data];
            self.endpoint.check_only_fields(
                message,
                &carried,
                "the content from `vendor_template`",
            )?;
        } else {
            mail::check_content(message)?;
        }
        let mut options = message.options.get(&self.endpoint.name).into_iter().flatten();
        if let Some((name, _)) =
            options.find(|(name, _)| name.to_ascii_lowercase().starts_with("h:"))
        {
            return Err(UnsupportedField::new(
                self.endpoint.option_field(name),
                "is a header; put it in `headers`",
            ));
        }
        let files = |is_inline: bool| {
            let files =
                message.attachments.iter().filter(|file| file.content_id.is_some() == is_inline);
            json!(files.collect::<Vec<_>>())
        };
        let data = (!message.data.is_empty()).then(|| json!(message.data).to_string());
        let mut form = json::without_empty_members(json!({
            "from": self.endpoint.sender(message).ok_or_else(|| self.endpoint.no_sender())?,
            "to": mail::recipient_list(message, RecipientKind::To),
            "cc": mail::recipient_list(message, RecipientKind::Cc),
            "bcc": mail::recipient_list(message, RecipientKind::Bcc),
            "h:Reply-To": message.reply_to,
            "subject": message.subject,
            "text": message.body,
            "html": message.html,
            "template": message.vendor_template,
            "t:variables": data,
            "attachment": files(false),
            "inline": files(true),
        }));
        if message.reply_to.is_some() {
            mail::refuse_headers(message, &["reply-to"])?;
        }
        form.extend(
            message.headers.iter().map(|(name, value)| (format!("h:{name}"), json!(value))),
        );
        self.endpoint.with_options(form, message, &RESERVED_OPTIONS)
    }

    /// `to` is the envelope here. The MIME is added at each call, with `from` if it has no sender.
    fn form_for_whole_mail(
        &self,
        message: &Message,
        bytes: &[u8],
    ) -> Result<Object, UnsupportedField> {
        let headers = Entity::parse(bytes).map(|mail| mail.headers).unwrap_or_default();
        if let Some(header) =
            headers.iter().find(|header| RESERVED_HEADERS.iter().any(|name| header.is(name)))
        {
            return Err(UnsupportedField::new(
                format!("headers.{}", header.name),
                "would replace our key at Mailgun; leave it out",
            ));
        }
        let from = mail::sender(self.endpoint.sender(message), &self.endpoint.name)?;
        let to: Vec<_> = message.recipients().filter_map(|(_, to)| mail_address(to)).collect();
        Ok(json::without_empty_members(json!({ "from": from.to_string(), "to": to })))
    }

    /// Mailgun's errors have no codes, so their text has to tell them apart.
    fn refusal(text: &str, message: &Message) -> Option<RefusalOf> {
        if text.contains("is not allowed to send") || text.starts_with("Domain not found") {
            Some(RefusalOf::Account)
        } else if text.trim_start_matches('\'').starts_with("from") {
            Some(RefusalOf::malformed_sender(message))
        } else if message.vendor_template.is_some() && text.to_lowercase().starts_with("template") {
            Some(RefusalOf::template(message))
        } else {
            None
        }
    }
}

impl RenderRequest for Mailgun {
    fn render(&self, record: &Record, message: &Message) -> Option<RenderedRequest> {
        let mut form = self.form(message).ok()?;
        form.insert(format!("v:{KEY_TAG}"), json!(record.key));
        Some(json::rendered_request(form))
    }

    fn group_name(&self, kind: GroupKind, message: &Message) -> Option<String> {
        RefusalOf::template(message).group_name(kind)
    }
}

impl Adapter for Mailgun {
    fn takes_whole_mail(&self) -> bool {
        true
    }

    fn check(&self, message: &Message) -> Result<(), UnsupportedField> {
        self.form(message).map(drop)
    }

    fn read_callback(&self, request: &CallbackRequest) -> Option<Vec<Callback>> {
        let post = request.fields();
        let event = post.get("event-data").filter(|event| event.is_object())?;
        Some(events::read_event(event).into_iter().collect())
    }
}

impl HttpAdapter for Mailgun {
    fn send_request(
        &self,
        record: &Record,
        message: &Message,
        mut rendered: RenderedRequest,
    ) -> Option<Request> {
        let form = rendered.body.as_object_mut()?;
        if message.mime.is_none() {
            return self.endpoint.post_multipart(&["v3", &self.domain, "messages"], form);
        }
        let from = form.remove("from")?;
        let content =
            STANDARD.encode(mime::write(record, message, &Mailbox::parse(from.as_str()?)?));
        form.insert("message".into(), json!({ "filename": "message.mime", "content": content }));
        self.endpoint.post_multipart(&["v3", &self.domain, "messages.mime"], form)
    }

    /// Mailgun answers 200 with no ID at a wrong path, and 420 when a domain is over its limit.
    fn read_send(&self, reply: &HttpReply, message: &Message) -> CallReport {
        let body = reply.json();
        // Its events write the ID without these angle brackets.
        let id =
            body["id"].as_str().and_then(|id| json::message_id(&Value::from(bare_message_id(id))));
        let text = body["message"].as_str().unwrap_or_default();
        let verdict = match reply.status {
            420 if text.contains("limit exceeded") => Verdict::NoEffect(NoEffect::Throttled),
            _ => reply.usual_verdict(&id),
        };
        with_refusal_scope(reply.report(verdict, id, None), Self::refusal(text, message))
    }

    fn lookup_request(&self, query: &LookupQuery, cursor: &LookupCursor) -> Option<Request> {
        events::lookup_request(&self.endpoint, &self.domain, query, cursor)
    }

    fn read_lookup(
        &self,
        query: &LookupQuery,
        cursor: &LookupCursor,
        reply: &HttpReply,
    ) -> Result<LookupPage, LookupFault> {
        events::read_lookup(query, cursor, &reply.lookup_body()?)
    }

    fn lists_other_messages(&self, _: &LookupQuery) -> bool {
        true
    }
}
