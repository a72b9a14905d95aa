//! Twilio Programmable Messaging. It has no key and no reference, so our key travels in the
//! callback's URL, which Twilio signs.

mod hints;
mod refusals;

use reqwest::Method;
use serde_json::{Value, json};
use url::Url;

use self::hints::{CLOCK_SKEW, created_at, hint};
use super::{
    Adapter, Cursor, Endpoint, Field, Incoming, Page, Question, Reply, Request, Uncarried,
    endpoint::{basic, is_digits, with_header},
    field::field_text,
    json::{self, Object},
    refusal::scoped,
};
use crate::model::{
    CallReport, Callback, Compose, Delivery, FixedRequest, GroupKind, IdempotencyKey, Listed,
    LookupFault, Message, Record,
};

pub const BASE_URL: &str = "https://api.twilio.com";
const BODY_LIMIT: usize = 1600;
/// Twilio's connection overrides, which go in the callback URL's fragment: retry five times, after
/// any failure. Twilio gives up after 15 s in all, so one read may take only 5 s of that.
pub(super) const CALLBACK_RETRIES: &str = "#rc=5&rp=all&rt=5000";
/// In seconds. It is also Twilio's default.
const LONGEST_VALIDITY: u64 = 36_000;
/// An `ApplicationSid` brings a callback URL of its own.
const RESERVED: [&str; 7] =
    ["To", "From", "Body", "ContentSid", "ContentVariables", "StatusCallback", "ApplicationSid"];

pub struct Twilio {
    pub endpoint: Endpoint,
    pub account_sid: String,
    /// The account's SID and auth token, or an API key's SID and secret.
    pub username: String,
    pub password: String,
    pub callback_url: Option<Url>,
}

/// Two letters and 32 hex digits.
pub fn is_sid(text: &str, prefix: &str) -> bool {
    text.strip_prefix(prefix).is_some_and(|it| it.len() == 32 && hex::decode(it).is_ok())
}

impl Twilio {
    fn form(&self, message: &Message) -> Result<Object, Uncarried> {
        let content: &[_] = match &message.vendor_template {
            Some(_) => &[Field::From, Field::VendorTemplate, Field::Data],
            None => &[Field::From, Field::Body],
        };
        self.endpoint.carries(
            message,
            content,
            "either `body`, or `vendor_template` with `data`",
        )?;
        let why = "must be a number in E.164 form, as in +15550100, or whatsapp:+15550100";
        Uncarried::unless(is_recipient(&message.to), "to", why)?;
        let fits = message.body.as_ref().is_none_or(|body| body.chars().count() <= BODY_LIMIT);
        Uncarried::unless(fits, "body", "may hold 1,600 characters at most")?;
        let is_template = message.vendor_template.as_ref().is_none_or(|it| is_sid(it, "HX"));
        Uncarried::unless(
            is_template,
            "vendor_template",
            "must be a Content SID: HX and 32 hex digits",
        )?;

        let sender = self.endpoint.sender(message);
        let service = sender.filter(|sender| is_sid(sender, "MG"));
        let other_service = self.endpoint.option(message, "MessagingServiceSid").is_some();
        if sender.is_none() && !other_service {
            return Err(self.endpoint.no_sender());
        }
        let twice = other_service && service.is_some() && message.from.is_some();
        Uncarried::unless(
            !twice,
            "from",
            "names a Messaging Service, as an option does; keep one",
        )?;
        let variables = message
            .data
            .iter()
            .map(|(name, value)| (name.clone(), field_text(Some(value.clone()))));
        let form = json::present(json!({
            "To": message.to,
            "From": sender.filter(|_| service.is_none()),
            "MessagingServiceSid": service,
            "Body": message.body,
            "ContentSid": message.vendor_template,
            "ContentVariables": variables.collect::<Value>(),
        }));
        self.endpoint.with_options(form, message, &RESERVED)
    }

    fn request(
        &self,
        method: Method,
        resource: &[&str],
        query: &[(&str, &str)],
    ) -> Option<Request> {
        let path = [&["2010-04-01", "Accounts", &self.account_sid], resource].concat();
        let credentials = format!("Basic {}", basic(&self.username, &self.password));
        with_header(self.endpoint.request(method, &path, query), "authorization", &credentials)
    }
}

impl Compose for Twilio {
    fn compose(&self, _: &Record, message: &Message) -> Option<FixedRequest> {
        self.form(message).ok().map(json::fixed)
    }

    fn group_name(&self, kind: GroupKind, message: &Message) -> Option<String> {
        self.group(kind, message).name_as(kind)
    }
}

impl Adapter for Twilio {
    fn check(&self, message: &Message) -> Result<(), Uncarried> {
        self.form(message).map(drop)
    }

    fn send_request(&self, record: &Record, _: &Message, fixed: FixedRequest) -> Option<Request> {
        let mut form = form_urlencoded::Serializer::new(String::new());
        let fields = fixed.body.as_object()?;
        for (name, value) in fields {
            // A list is the same name several times.
            let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            for value in values.iter().filter(|value| !value.is_null()) {
                form.append_pair(name, &field_text(Some(value.clone())));
            }
        }
        // Not fixed, so that a retry follows a change of `public_url`.
        if let Some(url) = &self.callback_url {
            let url = format!("{url}?key={}{CALLBACK_RETRIES}", record.key);
            form.append_pair("StatusCallback", &url);
        }
        if !fields.keys().any(|name| name.eq_ignore_ascii_case("ValidityPeriod"))
            && let Some(seconds) = validity_period(record)
        {
            form.append_pair("ValidityPeriod", &seconds.to_string());
        }
        let mut request = self.request(Method::POST, &["Messages.json"], &[])?;
        *request.body_mut() = Some(form.finish().into());
        with_header(request, "content-type", "application/x-www-form-urlencoded")
    }

    fn read_send(&self, reply: &Reply, message: &Message) -> CallReport {
        let body = reply.json();
        let sid = json::message_id(&body["sid"]);
        let code = json::word(&body["code"]);
        let refusal = code.as_deref().and_then(|code| self.refusal(code, message));
        scoped(reply.report(reply.usual_verdict(&sid), sid, code), refusal)
    }

    fn lookup_request(&self, question: &Question, cursor: &Cursor) -> Option<Request> {
        if let Some(sid) = question.message_id {
            return self.request(Method::GET, &["Messages", &format!("{sid}.json")], &[]);
        }
        // No `DateSent`: it would hide a message that is still queued.
        let query = [("To", question.message.to.as_str()), ("PageSize", "100")];
        let mut request = self.request(Method::GET, &["Messages.json"], &query)?;
        if let Some(query) = &cursor.mark {
            request.url_mut().set_query(Some(query));
        }
        Some(request)
    }

    fn read_lookup(
        &self,
        question: &Question,
        cursor: &Cursor,
        reply: &Reply,
    ) -> Result<Page, LookupFault> {
        let body = reply.answer()?;
        if let Some(sid) = question.message_id {
            let status = body["status"].as_str().filter(|_| body["sid"] == sid);
            let delivery = fate(status.ok_or(LookupFault::Unreadable)?)
                .ok_or(LookupFault::UnknownStatusWord)?;
            return Ok(Page::last([Ok(Listed::Accepted {
                message_id: Some(sid.into()),
                delivery,
            })]));
        }
        let messages = body["messages"].as_array().ok_or(LookupFault::Unreadable)?;
        let records =
            messages.iter().filter_map(|it| hint(it, question)).map(|it| Ok(Listed::Likely(it)));
        // A number's list goes back 400 days, and Twilio promises no order.
        let is_old =
            |it: &Value| created_at(it).is_some_and(|at| at + CLOCK_SKEW < question.period.0);
        let is_newest_first =
            messages.first().and_then(created_at) > messages.last().and_then(created_at);
        let link = body["next_page_uri"]
            .as_str()
            .filter(|_| !(is_newest_first && messages.iter().all(is_old)));
        let next = link
            .and_then(|link| link.split_once('?'))
            .map(|(_, query)| cursor.then(Some(query.into())));
        Ok(Page { records: records.collect(), next })
    }

    fn lists_others(&self, question: &Question) -> bool {
        question.message_id.is_none()
    }

    fn read_callback(&self, incoming: &Incoming) -> Option<Vec<Callback>> {
        let form = incoming.fields();
        let (sid, status) =
            (json::message_id(&form["MessageSid"])?, json::word(&form["MessageStatus"])?);
        let mut query = form_urlencoded::parse(incoming.query.unwrap_or_default().as_bytes());
        let key = query
            .find(|(name, _)| name == "key")
            .and_then(|(_, key)| IdempotencyKey::recognise(&key));
        let callback =
            fate(&status).map(|delivery| Callback { key, message_id: Some(sid), status, delivery });
        Some(callback.into_iter().collect())
    }
}

/// The seconds from this call to `expires_at`, by the ledger's clock, if Twilio can take them.
fn validity_period(record: &Record) -> Option<u64> {
    let (expires_at, called_at) = (record.expires_at?, record.last_called_at());
    let seconds = expires_at.since(called_at).as_secs().max(1);
    if called_at < expires_at && seconds <= LONGEST_VALIDITY { Some(seconds) } else { None }
}

fn is_recipient(to: &str) -> bool {
    let is_word = |text: &str| {
        !text.is_empty() && text.bytes().all(|it| it.is_ascii_alphanumeric() || b"+.".contains(&it))
    };
    match to.split_once(':') {
        Some((channel, address)) => is_word(channel) && is_word(address),
        None => to.strip_prefix('+').is_some_and(|digits| is_digits(digits, 7..=15)),
    }
}

/// `None` for a status that no outgoing message has.
fn fate(status: &str) -> Option<Option<Delivery>> {
    match status {
        "accepted" | "scheduled" | "queued" | "sending" | "sent" | "partially_delivered" => {
            Some(None)
        }
        "delivered" | "read" => Some(Some(Delivery::Delivered)),
        "failed" | "undelivered" | "canceled" => Some(Some(Delivery::Undelivered)),
        _ => None,
    }
}
