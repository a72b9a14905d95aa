//! The adapter for a vendor that the config describes.

use reqwest::header::HeaderName;
use serde_json::Value;
use strum::IntoEnumIterator;

use super::{
    body::{BodyNode, Encoding},
    header::request_with_headers,
    lookup::LookupSpec,
    readers::{CallbackReader, GroupBy, is_among},
    send::SendSpec,
    template::{FieldValues, SendValues, Template},
};
use crate::{
    model::{
        CallReport, Callback, GroupKind, LookupFault, Message, Record, RenderRequest,
        RenderedRequest, VendorName, VendorRecord,
    },
    providers::{
        adapter::{Adapter, UnsupportedField},
        callback::CallbackRequest,
        common::{
            field::{Field, HEAD_TEXT_LIMIT, field_text},
            mail,
            phone::country_prefix,
            refusal::{RefusalOf, sender_name, with_refusal_scope},
        },
        http::HttpAdapter,
        lookup::{LookupCursor, LookupPage, LookupQuery},
        transport::{HttpReply, Request},
    },
};

pub struct GenericHttp {
    pub name: VendorName,
    pub default_from: Option<String>,
    pub send: SendSpec,
    pub lookup: Option<LookupSpec>,
    pub callback: Option<CallbackReader>,
}

impl GenericHttp {
    fn values<'a>(&'a self, record: &'a Record, message: &'a Message) -> FieldValues<'a> {
        FieldValues::Send(SendValues {
            record,
            message,
            default_from: self.default_from.as_deref(),
            list_separator: self.send.list_separator.as_deref(),
            separates_images: self.send.carried.contains(&Field::InlineImages),
        })
    }

    fn check_files(&self, message: &Message) -> Result<(), UnsupportedField> {
        let name = &self.name;
        if !message.attachments.is_empty() && self.send.would_mangle_files() {
            let reason = format!(
                "cannot be carried by `{name}`, which would send them as text in a form; use \
                 `multipart` in [vendors.{name}.send], with `{{{{ attachments }}}}` as a whole field"
            );
            return Err(UnsupportedField::new("attachments", reason));
        }
        if !matches!(self.send.body, Some((Encoding::Multipart, _))) {
            return Ok(());
        }
        let image = message.attachments.iter().position(|file| file.content_id.is_some());
        if let Some(index) = image
            && !self.send.carried.contains(&Field::InlineImages)
        {
            let reason = format!(
                "cannot be carried by `{name}`; leave it out, or add `{{{{ inline_images }}}}` to \
                 [vendors.{name}.send]"
            );
            return Err(UnsupportedField::new(format!("attachments[{index}].content_id"), reason));
        }
        mail::check_attachments(message)
    }

    /// Checks the fields that go into a URL or a header, in the send or in the lookup.
    fn check_url_and_headers(&self, message: &Message) -> Result<(), UnsupportedField> {
        let in_headers = self.send.headers.iter().flat_map(|header| header.value.fields());
        let in_lookup = self.lookup.iter().flat_map(|lookup| lookup.url.fields());
        let mut length = 0;
        for field in self.send.url.fields().chain(in_headers).chain(in_lookup) {
            let text = field_text(field.in_message(message));
            length += text.len();
            let reason = match text.as_str() {
                "." | ".." => "goes into a URL or header, where it cannot be `.` or `..`",
                _ if length > HEAD_TEXT_LIMIT => {
                    "goes into a URL or header, which holds 6 KiB at most"
                }
                _ => continue,
            };
            return Err(UnsupportedField { field: field.to_string(), reason: reason.into() });
        }
        Ok(())
    }

    /// Options are merged into the body. They may not replace a member that holds a field or a
    /// credential.
    fn check_options(&self, message: &Message) -> Result<(), UnsupportedField> {
        let Some(options) = message.options.get(&self.name) else { return Ok(()) };
        let field = format!("options.{}", self.name);
        let Some((_, BodyNode::Table(body))) = &self.send.body else {
            let reason = format!("cannot be carried: a request to `{}` has no body", self.name);
            return Err(UnsupportedField { field, reason });
        };
        let is_reserved = |node: &BodyNode| {
            let has_field = |(_, text): &(_, &Template)| text.fields().next().is_some();
            node.has_credential() || node.templates("").iter().any(has_field)
        };
        for (name, _) in body.iter().filter(|(_, node)| is_reserved(node)) {
            if let Some(option) = options.keys().find(|option| option.eq_ignore_ascii_case(name)) {
                let reason = format!("would override `{name}`, which didsend sets; leave it out");
                return Err(UnsupportedField { field: format!("{field}.{option}"), reason });
            }
        }
        Ok(())
    }

    /// Who is held up by a refusal that matches a rule with this `group`.
    fn group(&self, group_by: &GroupBy, message: &Message) -> RefusalOf {
        match group_by {
            GroupBy::From => {
                let supplied = message.from.as_deref().map(sender_name);
                let configured = self.default_from.as_deref().map(sender_name);
                RefusalOf::setting(group_by.kind(), supplied, configured, message)
            }
            GroupBy::VendorTemplate => RefusalOf::template(message),
            GroupBy::Country => {
                let name = country_prefix(message.to.first())
                    .map(|prefix| format!("messages to {prefix}"));
                RefusalOf::group(group_by.kind(), name, message)
            }
            GroupBy::Option(name) => {
                let option = message.options.get(&self.name).and_then(|options| options.get(name));
                let supplied = option.map(|value| field_text(Some(value.clone())));
                RefusalOf::setting(group_by.kind(), supplied, self.configured_value(name), message)
            }
        }
    }

    /// The value in the config's body that an option with this name replaces.
    fn configured_value(&self, name: &str) -> Option<String> {
        let Some((_, BodyNode::Table(body))) = &self.send.body else { return None };
        match body.get(name)? {
            BodyNode::Constant(value) => Some(field_text(Some(value.clone()))),
            BodyNode::Text(template) => Some(template.text(|_| String::new())),
            _ => None,
        }
    }
}

impl RenderRequest for GenericHttp {
    fn render(&self, record: &Record, message: &Message) -> Option<RenderedRequest> {
        self.check(message).ok()?;
        let values = self.values(record, message);
        let headers = self.send.headers.iter().filter(|header| header.is_rendered());
        let headers = headers
            .filter_map(|header| Some((header.name.to_string(), header.value.header(&values)?)));
        let mut body = self.send.body.as_ref().and_then(|(_, body)| body.render(&values));
        if let Some(Value::Object(body)) = &mut body
            && let Some(options) = message.options.get(&self.name)
        {
            body.extend(options.clone());
        }
        Some(RenderedRequest { headers: headers.collect(), body: body.unwrap_or_default() })
    }

    fn group_name(&self, kind: GroupKind, message: &Message) -> Option<String> {
        let mut groups = self.send.reader.rules.iter().filter_map(|rule| rule.group.as_ref());
        self.group(groups.find(|group_by| group_by.kind() == kind)?, message).group_name(kind)
    }
}

impl Adapter for GenericHttp {
    fn check(&self, message: &Message) -> Result<(), UnsupportedField> {
        let mut unsupported = Field::iter().filter(|field| !self.send.carried.contains(field));
        if let Some(field) = unsupported.find(|field| field.is_in(message)) {
            let reason = format!(
                "cannot be carried by `{name}`; leave it out, or add `{{{{ {field} }}}}` to \
                 [vendors.{name}.send]",
                name = self.name
            );
            return Err(UnsupportedField { field: field.to_string(), reason });
        }
        if message.to.all().len() > 1 && !self.send.takes_several_recipients() {
            return Err(UnsupportedField::several_recipients(&self.name));
        }
        self.check_files(message)?;
        self.check_url_and_headers(message)?;
        self.check_options(message)
    }

    fn knows_recipient_fields(&self) -> bool {
        false
    }

    fn read_status(&self, word: &str) -> Option<VendorRecord> {
        let lookup = self.lookup.as_ref()?;
        if let Some(delivery) = lookup.record.accepted_status(word) {
            Some(VendorRecord::Accepted { message_id: None, delivery })
        } else if is_among(word, &lookup.failed) {
            Some(VendorRecord::Refused { code: word.into() })
        } else {
            None
        }
    }

    fn read_callback(&self, request: &CallbackRequest) -> Option<Vec<Callback>> {
        self.callback.as_ref()?.read(&request.fields())
    }
}

impl HttpAdapter for GenericHttp {
    fn send_request(
        &self,
        record: &Record,
        message: &Message,
        rendered: RenderedRequest,
    ) -> Option<Request> {
        let values = self.values(record, message);
        let config_headers = self.send.headers.iter().filter(|header| !header.is_rendered());
        let url =
            self.send.constant_url.clone().or_else(|| self.send.url.url(&values).parse().ok())?;
        let mut request =
            request_with_headers(self.send.method.clone(), url, config_headers, &values)?;
        for (name, value) in rendered.headers {
            request.headers_mut().insert(HeaderName::try_from(name).ok()?, value.try_into().ok()?);
        }
        if let Some((encoding, template)) = &self.send.body {
            let mut body = rendered.body;
            template.add_credentials(&mut body, &values);
            encoding.set_body(&mut request, &body, &template.recipient_members())?;
        }
        Some(request)
    }

    fn read_send(&self, reply: &HttpReply, message: &Message) -> CallReport {
        let (report, group) = self.send.reader.read(reply);
        with_refusal_scope(report, group.map(|group_by| self.group(group_by, message)))
    }

    fn lookup_request(&self, query: &LookupQuery, cursor: &LookupCursor) -> Option<Request> {
        self.lookup.as_ref()?.request(query, cursor)
    }

    fn read_lookup(
        &self,
        query: &LookupQuery,
        cursor: &LookupCursor,
        reply: &HttpReply,
    ) -> Result<LookupPage, LookupFault> {
        self.lookup.as_ref().ok_or(LookupFault::Unreadable)?.read(query, cursor, reply)
    }

    fn lists_other_messages(&self, _: &LookupQuery) -> bool {
        self.lookup.as_ref().is_some_and(|lookup| !lookup.asks_by_key)
    }
}
