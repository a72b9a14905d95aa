//! Twilio's requests, replies and callbacks.

use reqwest::Method;
use serde_json::{Value, json};
use url::Url;

use super::opt_outs;
use super::{
    callback::CALLBACK_RETRIES,
    possible_matches::{CLOCK_SKEW, created_at, possible_match},
    refusals,
};
use crate::{
    model::{
        CallReport, Callback, ConsentChange, DeliveryReport, GroupKind, IdempotencyKey,
        LookupFault, Message, Record, RenderRequest, RenderedRequest, VendorRecord,
    },
    providers::{
        adapter::{Adapter, UnsupportedField},
        callback::CallbackRequest,
        common::{
            field::{Field, field_text},
            json::{self, Object},
            refusal::with_refusal_scope,
            text::is_digits,
        },
        http::{Endpoint, HttpAdapter, with_header},
        lookup::{LookupCursor, LookupPage, LookupQuery},
        transport::{HttpReply, Request},
    },
};

const BODY_LIMIT: usize = 1600;

/// The longest `ValidityPeriod` that Twilio takes, which is also its default.
const MAX_VALIDITY_SECONDS: u64 = 36_000;
/// Options may not set these. An `ApplicationSid` would replace our callback URL with its own.
const RESERVED_OPTIONS: [&str; 7] =
    ["To", "From", "Body", "ContentSid", "ContentVariables", "StatusCallback", "ApplicationSid"];

pub struct Twilio {
    pub endpoint: Endpoint,
    pub account_sid: String,
    /// `None` if we ask for no callbacks.
    pub callback_url: Option<Url>,
}

/// Whether the text is one of Twilio's IDs: the two letters of `prefix`, and 32 hex digits.
pub fn is_sid(text: &str, prefix: &str) -> bool {
    text.strip_prefix(prefix)
        .is_some_and(|digits| digits.len() == 32 && hex::decode(digits).is_ok())
}

impl Twilio {
    fn form(&self, message: &Message) -> Result<Object, UnsupportedField> {
        let content: &[_] = match &message.vendor_template {
            Some(_) => &[Field::From, Field::VendorTemplate, Field::Data],
            None => &[Field::From, Field::Body],
        };
        self.endpoint.check_only_fields(
            message,
            content,
            "either `body`, or `vendor_template` with `data`",
        )?;
        let reason = "must be a number in E.164 form, as in +15550100, or whatsapp:+15550100";
        UnsupportedField::unless(is_recipient(message.to.first()), "to", reason)?;
        let fits = message.body.as_ref().is_none_or(|body| body.chars().count() <= BODY_LIMIT);
        UnsupportedField::unless(fits, "body", "may hold 1,600 characters at most")?;
        let is_template = message.vendor_template.as_ref().is_none_or(|sid| is_sid(sid, "HX"));
        UnsupportedField::unless(
            is_template,
            "vendor_template",
            "must be a Content SID: HX and 32 hex digits",
        )?;

        let sender = self.endpoint.sender(message);
        let service = sender.filter(|sender| is_sid(sender, "MG"));
        let has_service_option = self.endpoint.option(message, "MessagingServiceSid").is_some();
        if sender.is_none() && !has_service_option {
            return Err(self.endpoint.no_sender());
        }
        let names_service_twice = has_service_option && service.is_some() && message.from.is_some();
        UnsupportedField::unless(
            !names_service_twice,
            "from",
            "names a Messaging Service, as an option does; keep one",
        )?;
        let from = if service.is_some() { None } else { sender };
        let variables = message
            .data
            .iter()
            .map(|(name, value)| (name.clone(), field_text(Some(value.clone()))));
        let form = json::without_empty_members(json!({
            "To": message.to,
            "From": from,
            "MessagingServiceSid": service,
            "Body": message.body,
            "ContentSid": message.vendor_template,
            "ContentVariables": variables.collect::<Value>(),
        }));
        self.endpoint.with_options(form, message, &RESERVED_OPTIONS)
    }

    fn request(&self, method: Method, resource: &[&str], parameters: &[(&str, &str)]) -> Request {
        let path = [&["2010-04-01", "Accounts", &self.account_sid], resource].concat();
        self.endpoint.request(method, &path, parameters)
    }
}

impl RenderRequest for Twilio {
    fn render(&self, _: &Record, message: &Message) -> Option<RenderedRequest> {
        self.form(message).ok().map(json::rendered_request)
    }

    fn group_name(&self, kind: GroupKind, message: &Message) -> Option<String> {
        refusals::group(&self.endpoint, kind, message).group_name(kind)
    }
}

impl Adapter for Twilio {
    fn check(&self, message: &Message) -> Result<(), UnsupportedField> {
        self.form(message).map(drop)
    }

    fn read_inbound_text(&self, request: &CallbackRequest) -> Option<Vec<ConsentChange>> {
        opt_outs::read_inbound_text(&request.fields())
    }

    fn read_callback(&self, request: &CallbackRequest) -> Option<Vec<Callback>> {
        let form = request.fields();
        let sid = json::message_id(&form["MessageSid"])?;
        let status = json::scalar_text(&form["MessageStatus"])?;
        let mut parameters = form_urlencoded::parse(request.query.unwrap_or_default().as_bytes());
        let key = parameters
            .find(|(name, _)| name == "key")
            .and_then(|(_, key)| IdempotencyKey::recognise(&key));
        let callback = accepted_status(&status)
            .map(|delivery| opt_outs::report_of_error(&form["ErrorCode"]).unwrap_or(delivery))
            .map(|delivery| Callback::new(key, Some(sid), status, delivery));
        Some(callback.into_iter().collect())
    }
}

impl HttpAdapter for Twilio {
    fn send_request(
        &self,
        record: &Record,
        _: &Message,
        rendered: RenderedRequest,
    ) -> Option<Request> {
        let mut form = form_urlencoded::Serializer::new(String::new());
        let fields = rendered.body.as_object()?;
        for (name, value) in fields {
            // A list is sent by repeating the name for each value.
            let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            for value in values.iter().filter(|value| !value.is_null()) {
                form.append_pair(name, &field_text(Some(value.clone())));
            }
        }
        // The URL is not part of the rendered request, so that a retry follows a change of
        // `public_url`.
        if let Some(url) = &self.callback_url {
            let url = format!("{url}?key={}{CALLBACK_RETRIES}", record.key);
            form.append_pair("StatusCallback", &url);
        }
        if !fields.keys().any(|name| name.eq_ignore_ascii_case("ValidityPeriod"))
            && let Some(seconds) = validity_period(record)
        {
            form.append_pair("ValidityPeriod", &seconds.to_string());
        }
        let mut request = self.request(Method::POST, &["Messages.json"], &[]);
        *request.body_mut() = Some(form.finish().into());
        with_header(request, "content-type", "application/x-www-form-urlencoded")
    }

    fn read_send(&self, reply: &HttpReply, message: &Message) -> CallReport {
        let body = reply.json();
        let sid = json::message_id(&body["sid"]);
        let code = json::scalar_text(&body["code"]);
        let refusal =
            code.as_deref().and_then(|code| refusals::refusal(&self.endpoint, code, message));
        let mut report =
            with_refusal_scope(reply.report(reply.usual_verdict(&sid), sid, code), refusal);
        if report.verdict.is_refusal() {
            report.refused_recipients.extend(opt_outs::report_of_error(&body["code"]));
        }
        report
    }

    /// Fetches the message if we know its SID. Otherwise lists what was sent to the number.
    fn lookup_request(&self, query: &LookupQuery, cursor: &LookupCursor) -> Option<Request> {
        if let Some(sid) = query.message_id {
            return Some(self.request(Method::GET, &["Messages", &format!("{sid}.json")], &[]));
        }
        // A filter on `DateSent` would hide a message that is still queued.
        let parameters = [("To", query.message.to.first()), ("PageSize", "100")];
        let mut request = self.request(Method::GET, &["Messages.json"], &parameters);
        if let Some(page_query) = &cursor.token {
            request.url_mut().set_query(Some(page_query));
        }
        Some(request)
    }

    fn read_lookup(
        &self,
        query: &LookupQuery,
        cursor: &LookupCursor,
        reply: &HttpReply,
    ) -> Result<LookupPage, LookupFault> {
        let body = reply.lookup_body()?;
        if let Some(sid) = query.message_id {
            if body["sid"] != sid {
                return Err(LookupFault::Unreadable);
            }
            let status = body["status"].as_str().ok_or(LookupFault::Unreadable)?;
            let delivery = accepted_status(status).ok_or(LookupFault::UnknownStatusWord)?;
            let record = VendorRecord::Accepted { message_id: Some(sid.into()), delivery };
            return Ok(LookupPage::last([Ok(record)]));
        }
        let messages = body["messages"].as_array().ok_or(LookupFault::Unreadable)?;
        let matches = messages.iter().filter_map(|listed| possible_match(listed, query));
        let mut page = LookupPage::last(matches.map(VendorRecord::PossibleMatch).map(Ok));

        // A number's list goes back 400 days, so we stop once a whole page is too old to hold our
        // message. Twilio promises no order, so that is safe only if the newest come first.
        let is_too_old =
            |listed: &Value| created_at(listed).is_some_and(|at| at + CLOCK_SKEW < query.period.0);
        let is_newest_first =
            messages.first().and_then(created_at) > messages.last().and_then(created_at);
        if is_newest_first && messages.iter().all(is_too_old) {
            return Ok(page);
        }
        let link = body["next_page_uri"].as_str().unwrap_or_default();
        if let Some((_, page_query)) = link.split_once('?') {
            page.next = Some(cursor.next_page(Some(page_query.into())));
        }
        Ok(page)
    }

    fn lists_other_messages(&self, query: &LookupQuery) -> bool {
        query.message_id.is_none()
    }
}

/// The seconds from this call until `expires_at`, by the ledger's clock. `None` if Twilio cannot
/// take that value.
fn validity_period(record: &Record) -> Option<u64> {
    let expires_at = record.expires_at?;
    let called_at = record.last_called_at();
    let seconds = expires_at.since(called_at).as_secs().max(1);
    if called_at < expires_at && seconds <= MAX_VALIDITY_SECONDS { Some(seconds) } else { None }
}

fn is_recipient(to: &str) -> bool {
    let is_word = |text: &str| {
        !text.is_empty()
            && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+.".contains(&byte))
    };
    match to.split_once(':') {
        Some((channel, address)) => is_word(channel) && is_word(address),
        None => to.strip_prefix('+').is_some_and(|digits| is_digits(digits, 7..=15)),
    }
}

/// Reads a status word. `None` if it is not the status of an accepted message.
fn accepted_status(status: &str) -> Option<DeliveryReport> {
    match status {
        "accepted" | "scheduled" | "queued" | "sending" | "sent" | "partially_delivered" => {
            Some(DeliveryReport::PENDING)
        }
        "delivered" | "read" => Some(DeliveryReport::DELIVERED),
        "failed" | "undelivered" | "canceled" => Some(DeliveryReport::UNDELIVERED),
        _ => None,
    }
}
