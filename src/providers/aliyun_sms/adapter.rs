//! Alibaba's requests and replies.

use std::time::Duration;

use jiff::{Timestamp, civil::Date, tz};
use reqwest::Method;
use serde_json::{Value, json};

use super::signature::{ACTION_HEADER, canonical_query};
use crate::{
    model::{
        CallReport, DeliveryReport, Doubt, GroupKind, LookupFault, Message, NoEffect, Record,
        RenderRequest, RenderedRequest, Time, VendorRecord, Verdict,
    },
    providers::{
        adapter::{Adapter, UnsupportedField},
        common::{
            field::{Field, HEAD_TEXT_LIMIT, field_text},
            json::{self, Object},
            refusal::{RefusalOf, with_refusal_scope},
            text::is_digits,
        },
        http::{Endpoint, HttpAdapter, with_header},
        lookup::{LookupCursor, LookupPage, LookupQuery},
        transport::{HttpReply, Request},
    },
};

const PAGE_SIZE: u32 = 50;
const CLOCK_SKEW: Duration = Duration::from_secs(900);
/// A notification's options may not set these members of the request.
const RESERVED_OPTIONS: [&str; 8] = [
    "PhoneNumbers",
    "SignName",
    "TemplateCode",
    "TemplateParam",
    "OutId",
    "Action",
    "Version",
    "Format",
];
/// The prefixes of the error codes that are about our account, credit, credentials or clock.
const ACCOUNT_ERRORS: [&str; 13] = [
    "isv.OUT_OF_SERVICE",
    "isv.AMOUNT_NOT_ENOUGH",
    "isv.ACCOUNT_",
    "isv.PRODUCT_UN",
    "isv.SECURITY_FROZEN_ACCOUNT",
    "isp.RAM_PERMISSION_DENY",
    "InvalidAccessKeyId",
    "InvalidTimeStamp",
    "InvalidAction",
    "InvalidVersion",
    "SignatureDoesNotMatch",
    "IncompleteSignature",
    "Forbidden",
];

pub struct AliyunSms {
    pub endpoint: Endpoint,
}

impl AliyunSms {
    fn parameters(&self, message: &Message) -> Result<Object, UnsupportedField> {
        let carried = [Field::From, Field::VendorTemplate, Field::Data];
        self.endpoint.check_only_fields(
            message,
            &carried,
            "only `vendor_template`, `data` and `from`",
        )?;
        // Alibaba takes only text as a template's values.
        let variables: Value = message
            .data
            .iter()
            .map(|(name, value)| (name.clone(), field_text(Some(value.clone()))))
            .collect();
        let parameters = json::without_empty_members(json!({
            "PhoneNumbers": phone_number(message.to.first())?,
            "SignName": self.endpoint.sender(message).ok_or_else(|| self.endpoint.no_sender())?,
            "TemplateCode": message.vendor_template,
            "TemplateParam": variables,
        }));
        let parameters = self.endpoint.with_options(parameters, message, &RESERVED_OPTIONS)?;
        let fits = json!(parameters).to_string().len() <= HEAD_TEXT_LIMIT;
        UnsupportedField::unless(fits, "data", "goes into a URL, which holds 6 KiB at most")?;
        Ok(parameters)
    }

    /// What an error code is about, if that is neither the message nor our whole account. In these
    /// codes, a signature is the sender's name, which Alibaba has to approve.
    fn refusal(&self, code: &str, message: &Message) -> Option<RefusalOf> {
        Some(match code.strip_prefix("isv.")? {
            "SMS_SIGNATURE_ILLEGAL"
            | "SMS_SIGN_ILLEGAL"
            | "SIGN_STATE_ILLEGAL"
            | "SIGN_NAME_ILLEGAL"
            | "SIGNATURE_BLACKLIST"
            | "SMS_SIGN_EMOJI_ILLEGAL" => self.group(GroupKind::Sender, message),
            "SMS_TEMPLATE_ILLEGAL" => self.group(GroupKind::Template, message),
            // The mainland has limits of its own, and refuses calls from IP addresses abroad.
            "DAY_LIMIT_CONTROL" | "MONTH_LIMIT_CONTROL" | "DENY_IP_RANGE" => {
                self.group(GroupKind::Channel, message)
            }
            // The limit for one number, a test signature, or a signature that does not suit the
            // template.
            "BUSINESS_LIMIT_CONTROL"
            | "SMS_TEST_NUMBER_LIMIT"
            | "SMS_TEST_SIGN_TEMPLATE_LIMIT"
            | "SMS_SIGNATURE_SCENE_ILLEGAL" => RefusalOf::Recipient,
            _ => return None,
        })
    }

    fn group(&self, kind: GroupKind, message: &Message) -> RefusalOf {
        match kind {
            // Alibaba refuses a sender with a stray space, so a sender's name is taken exactly as
            // it is.
            GroupKind::Sender => self.endpoint.sender_group(message, str::to_owned),
            GroupKind::Template => RefusalOf::template(message),
            GroupKind::Channel => {
                let is_mainland = phone_number(message.to.first()).is_ok_and(is_mainland);
                let name = if is_mainland { "mainland SMS" } else { "international SMS" };
                RefusalOf::group(kind, Some(name.into()), message)
            }
            GroupKind::Stream => RefusalOf::Recipient,
        }
    }

    fn request(&self, action: &str, parameters: &Value) -> Option<Request> {
        let mut request = self.endpoint.request(Method::POST, &[], &[]);
        request.url_mut().set_query(Some(&canonical_query(parameters)?));
        let request = with_header(request, "content-length", "0")?;
        with_header(request, ACTION_HEADER, action)
    }
}

impl RenderRequest for AliyunSms {
    fn render(&self, record: &Record, message: &Message) -> Option<RenderedRequest> {
        let mut parameters = self.parameters(message).ok()?;
        parameters.insert("OutId".into(), json!(record.key));
        Some(json::rendered_request(parameters))
    }

    fn group_name(&self, kind: GroupKind, message: &Message) -> Option<String> {
        self.group(kind, message).group_name(kind)
    }
}

impl Adapter for AliyunSms {
    fn check(&self, message: &Message) -> Result<(), UnsupportedField> {
        self.parameters(message).map(drop)
    }
}

impl HttpAdapter for AliyunSms {
    fn send_request(&self, _: &Record, _: &Message, rendered: RenderedRequest) -> Option<Request> {
        self.request("SendSms", &rendered.body)
    }

    /// The `Code` decides, and not the status. Most errors come in a 200, and a 400 may be about
    /// the way we signed the request.
    fn read_send(&self, reply: &HttpReply, message: &Message) -> CallReport {
        let body = reply.json();
        let code = json::scalar_text(&body["Code"]);
        let verdict = match code.as_deref() {
            _ if reply.status >= 500 => Verdict::of_status(reply.status),
            None => Verdict::of_status(reply.status),
            Some("OK") if reply.is_success() => Verdict::Sent,
            Some(code) if ACCOUNT_ERRORS.iter().any(|prefix| code.starts_with(prefix)) => {
                Verdict::NoEffect(NoEffect::AccessRefused)
            }
            Some(
                "isv.BUSINESS_LIMIT_CONTROL" | "isv.DAY_LIMIT_CONTROL" | "isv.MONTH_LIMIT_CONTROL",
            ) => Verdict::NoEffect(NoEffect::Throttled),
            Some(code) if code.starts_with("Throttling") => Verdict::NoEffect(NoEffect::Throttled),
            Some(code) if code.starts_with("isv.") && code != "isv.SYSTEM_ERROR" => {
                Verdict::NoEffect(NoEffect::Refused)
            }
            Some(_) if matches!(reply.status, 401..=405 | 429) => Verdict::of_status(reply.status),
            Some(_) => Verdict::Doubt(Doubt::AmbiguousReply),
        };
        let refusal = code.as_deref().and_then(|code| self.refusal(code, message));
        with_refusal_scope(reply.report(verdict, json::message_id(&body["BizId"]), code), refusal)
    }

    fn lookup_request(&self, query: &LookupQuery, cursor: &LookupCursor) -> Option<Request> {
        let parameters = json!({
            "PhoneNumber": phone_number(query.message.to.first()).ok()?,
            "SendDate": days(query).get(cursor.list)?.strftime("%Y%m%d").to_string(),
            "PageSize": PAGE_SIZE,
            "CurrentPage": cursor.page + 1,
        });
        self.request("QuerySendDetails", &parameters)
    }

    fn read_lookup(
        &self,
        query: &LookupQuery,
        cursor: &LookupCursor,
        reply: &HttpReply,
    ) -> Result<LookupPage, LookupFault> {
        let body = reply.lookup_body()?;
        if body["Code"] != "OK" {
            return Err(LookupFault::ErrorStatus);
        }
        let total =
            json::scalar_text(&body["TotalCount"]).and_then(|total| total.parse::<u32>().ok());
        let remaining =
            total.ok_or(LookupFault::Unreadable)?.saturating_sub(cursor.page * PAGE_SIZE);
        let records =
            body["SmsSendDetailDTOs"]["SmsSendDetailDTO"].as_array().map_or(&[][..], Vec::as_slice);
        let mut page = LookupPage::last([]);
        let mut next_cursor = cursor.clone();
        for record in records
            .iter()
            .filter(|record| json::idempotency_key(&record["OutId"]) == Some(query.key))
        {
            // A record has no ID, so the second at which it was sent stands in for one.
            let sent_at = record["SendDate"].as_str();
            if !sent_at.is_some_and(|sent_at| cursor.has_seen(sent_at)) {
                page.records.push(read_record(record));
                next_cursor.mark_seen(sent_at.unwrap_or_default());
            }
        }
        if query.is_answered_by(&page) {
            return Ok(page);
        }
        // A page with fewer records than the total promises may be missing ours.
        let is_whole = records.len() >= remaining.min(PAGE_SIZE) as usize
            && records.iter().all(Value::is_object);
        page.followed_by(if !is_whole {
            Err(LookupFault::Unreadable)
        } else if remaining > PAGE_SIZE {
            Ok(Some(next_cursor.next_page(None)))
        } else {
            Ok(Some(next_cursor.next_list()).filter(|next| next.list < days(query).len()))
        })
    }

    fn lists_other_messages(&self, _: &LookupQuery) -> bool {
        true
    }
}

/// A listed record has no `BizId`, so it gives no message ID.
fn read_record(record: &Value) -> Result<VendorRecord, LookupFault> {
    let delivery = match json::scalar_text(&record["SendStatus"]).as_deref() {
        Some("1") => DeliveryReport::PENDING,
        Some("2") => DeliveryReport::UNDELIVERED,
        Some("3") => DeliveryReport::DELIVERED,
        _ => return Err(LookupFault::UnknownStatusWord),
    };
    Ok(VendorRecord::Accepted { message_id: None, delivery })
}

fn is_mainland(digits: &str) -> bool {
    digits.starts_with('1') && is_digits(digits, 11..=11)
}

/// The number as the lookup wants it: 11 digits on the mainland, and with its calling code
/// elsewhere.
fn phone_number(to: &str) -> Result<&str, UnsupportedField> {
    let international = to.strip_prefix('+').or(to.strip_prefix("00"));
    let reason = "has the country code 1, and Alibaba would read it as a number in mainland China";
    UnsupportedField::unless(!international.is_some_and(is_mainland), "to", reason)?;
    let digits = international.unwrap_or(to);
    UnsupportedField::unless(
        is_digits(digits, 7..=15),
        "to",
        "must be one phone number, as in +8613900000000",
    )?;
    Ok(digits.strip_prefix("86").filter(|rest| is_mainland(rest)).unwrap_or(digits))
}

/// The days on which the message could be listed. Alibaba does not say which time zone its days are
/// in, so China's days come first, and then any further day in UTC.
fn days(query: &LookupQuery) -> Vec<Date> {
    let (first, last) = query.period;
    let earliest = first - CLOCK_SKEW;
    let latest = (last + CLOCK_SKEW).min(query.now).max(first);
    let mut days = Vec::new();
    for zone in [tz::offset(8), tz::Offset::UTC] {
        let day_of = |time: Time| {
            zone.to_datetime(Timestamp::from_millisecond(time.millis()).unwrap_or_default()).date()
        };
        let last_day = day_of(latest);
        let series = day_of(earliest).series(jiff::Span::new().days(1));
        for day in series.take_while(|day| *day <= last_day) {
            if !days.contains(&day) {
                days.push(day);
            }
        }
    }
    days
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_near_midnight_is_sought_on_every_day_that_could_hold_it_and_on_none_to_come() {
        let message = Message::default();
        let key = uuid::Uuid::nil().to_string().parse().unwrap();
        let days_searched = |called: &str, asked_after| {
            let called: Time = called.parse().unwrap();
            let period = (called, called + Duration::from_secs(600));
            let now = called + Duration::from_secs(asked_after);
            let days = days(&LookupQuery {
                key,
                message: std::borrow::Cow::Borrowed(&message),
                message_id: None,
                period,
                now,
                seeks_duplicates: false,
            });
            days.iter().map(|day| day.day()).collect::<Vec<_>>()
        };

        assert_eq!(days_searched("2031-01-10T12:00:00+08:00", 86_400), [10]);
        assert_eq!(days_searched("2031-01-10T23:58:00+08:00", 60), [10]);
        assert_eq!(days_searched("2031-01-10T23:58:00+08:00", 3600), [10, 11]);
        assert_eq!(days_searched("2031-01-11T00:02:00+08:00", 3600), [10, 11]);
        assert_eq!(days_searched("2031-01-11T03:00:00+08:00", 3600), [11, 10]);
    }
}
