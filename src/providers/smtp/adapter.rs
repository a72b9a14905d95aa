//! Which messages SMTP can carry, and the envelope that each is sent in.

use std::borrow::Cow;

use serde_json::json;

use crate::{
    model::{GroupKind, Mailbox, Message, Record, RenderRequest, RenderedRequest, VendorName},
    providers::{
        adapter::{Adapter, UnsupportedField},
        common::{
            json, mail, mime,
            refusal::{RefusalOf, sender_name},
        },
    },
};

/// The refusal group of the messages that a server without SMTPUTF8 cannot take.
const NEEDS_SMTPUTF8: &str = "addresses that need SMTPUTF8";

pub struct Smtp {
    pub name: VendorName,
    pub default_from: Option<String>,
    /// Where bounces go, if not to the sender.
    pub envelope_from: Option<String>,
}

/// One message, as a mail transaction carries it.
pub struct Mail<'a> {
    pub sender: String,
    /// In the order of [`Message::recipients`].
    pub recipients: Vec<Cow<'a, str>>,
    pub needs_smtputf8: bool,
    pub mime: Vec<u8>,
}

impl Smtp {
    pub fn sender<'a>(&'a self, message: &'a Message) -> Option<&'a str> {
        message.from.as_deref().or(self.default_from.as_deref())
    }

    /// `None` if the stored request is damaged.
    pub fn mail<'a>(
        &self,
        record: &Record,
        message: &'a Message,
        rendered: &RenderedRequest,
    ) -> Option<Mail<'a>> {
        let from = Mailbox::parse(rendered.body["from"].as_str()?)?;
        let sender = Mailbox::parse(rendered.body["envelope_from"].as_str()?)?;
        let recipients =
            message.recipients().map(|(_, to)| Some(Mailbox::parse(to)?.ascii_domain_address()));
        Some(Mail {
            sender: sender.ascii_domain_address().into(),
            recipients: recipients.collect::<Option<_>>()?,
            needs_smtputf8: self.needs_smtputf8(message),
            mime: mime::write(record, message, &from),
        })
    }

    /// Only the part before the `@` can need it, because a domain is sent in Punycode.
    fn needs_smtputf8(&self, message: &Message) -> bool {
        let senders = self
            .sender(message)
            .into_iter()
            .chain(self.envelope_from.as_deref().or(return_path(message)));
        let others = message.recipients().map(|(_, to)| to).chain(message.reply_to.as_deref());
        let mut mailboxes = senders
            .chain(others)
            .filter(|text| !text.is_ascii())
            .flat_map(Mailbox::parse_list)
            .flatten();
        mailboxes.any(|mailbox| !mailbox.ascii_domain_address().is_ascii())
    }

    pub fn group(&self, kind: GroupKind, message: &Message) -> RefusalOf {
        match kind {
            GroupKind::Sender => {
                let supplied = message.from.as_deref().map(sender_name);
                let configured = self.default_from.as_deref().map(sender_name);
                RefusalOf::setting(kind, supplied, configured, message)
            }
            GroupKind::Channel if self.needs_smtputf8(message) => {
                RefusalOf::group(kind, Some(NEEDS_SMTPUTF8.into()), message)
            }
            GroupKind::Channel | GroupKind::Stream | GroupKind::Template => RefusalOf::Recipient,
        }
    }
}

fn return_path(message: &Message) -> Option<&str> {
    message.mime.as_ref()?.return_path.as_deref()
}

impl RenderRequest for Smtp {
    /// Only the senders come from the config. The MIME is written from the message at each call.
    fn render(&self, _: &Record, message: &Message) -> Option<RenderedRequest> {
        self.check(message).ok()?;
        let from = self.sender(message)?;
        let envelope_from = self.envelope_from.as_deref().or(return_path(message)).unwrap_or(from);
        let body = json!({ "from": from, "envelope_from": envelope_from });
        Some(json::rendered_request(json::without_empty_members(body)))
    }

    fn group_name(&self, kind: GroupKind, message: &Message) -> Option<String> {
        self.group(kind, message).group_name(kind)
    }
}

impl Adapter for Smtp {
    fn takes_whole_mail(&self) -> bool {
        true
    }

    fn check(&self, message: &Message) -> Result<(), UnsupportedField> {
        let name = &self.name;
        mail::check(message)?;
        if message.mime.is_some() {
            return mail::sender(self.sender(message), name).map(drop);
        }
        let reason = format!("cannot be carried by `{name}`, because SMTP has no templates");
        UnsupportedField::unless(message.vendor_template.is_none(), "vendor_template", reason)?;
        let reason = "cannot be carried, because SMTP has no options; use `headers`";
        UnsupportedField::unless(
            !message.options.contains_key(name),
            format!("options.{name}"),
            reason,
        )?;
        UnsupportedField::unless(message.subject.is_some(), "subject", "is required")?;
        let has_text = message.body.is_some() || message.html.is_some();
        UnsupportedField::unless(has_text, "body", "is required, unless there is `html`")?;
        let reason = "cannot be carried, because SMTP has no templates";
        UnsupportedField::unless(message.data.is_empty(), "data", reason)?;
        mail::sender(self.sender(message), name)?;
        mime::check(message)
    }
}
