//! Alibaba Cloud SMS. Our key is the `OutId`, which it lists but cannot search by, so a lookup
//! reads everything that one number was sent on each day in question.

use std::{collections::BTreeMap, time::Duration};

use hmac::{Hmac, KeyInit, Mac};
use jiff::{Timestamp, civil::Date, tz};
use percent_encoding::utf8_percent_encode;
use reqwest::Method;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::{Position, Url};

use super::{
    Adapter, Cursor, Endpoint, Field, Page, Question, Reply, Request, Uncarried,
    endpoint::{is_digits, with_header},
    field::{HEAD_TEXT_LIMIT, IN_URL, field_text},
    json::{self, Object},
    refusal::{RefusalOf, scoped},
};
use crate::model::{
    CallReport, Compose, Delivery, Doubt, FixedRequest, GroupKind, Listed, LookupFault, Message,
    NoEffect, Record, Time, Verdict,
};

pub const BASE_URL: &str = "https://dysmsapi.aliyuncs.com";
const PAGE_SIZE: u32 = 50;
const CLOCK_SKEW: Duration = Duration::from_secs(900);
const RESERVED: [&str; 8] = [
    "PhoneNumbers",
    "SignName",
    "TemplateCode",
    "TemplateParam",
    "OutId",
    "Action",
    "Version",
    "Format",
];
/// The beginnings of the codes that are about our account, credit, credentials or clock.
const ABOUT_US: [&str; 13] = [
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
    pub access_key_id: String,
    pub access_key_secret: String,
}

impl AliyunSms {
    fn parameters(&self, message: &Message) -> Result<Object, Uncarried> {
        let carried = [Field::From, Field::VendorTemplate, Field::Data];
        self.endpoint.carries(message, &carried, "only `vendor_template`, `data` and `from`")?;
        // Alibaba takes only text as a template's values.
        let variables: Value = message
            .data
            .iter()
            .map(|(name, value)| (name.clone(), field_text(Some(value.clone()))))
            .collect();
        let parameters = json::present(json!({
            "PhoneNumbers": number(&message.to)?,
            "SignName": self.endpoint.sender(message).ok_or_else(|| self.endpoint.no_sender())?,
            "TemplateCode": message.vendor_template,
            "TemplateParam": variables,
        }));
        let parameters = self.endpoint.with_options(parameters, message, &RESERVED)?;
        let fits = json!(parameters).to_string().len() <= HEAD_TEXT_LIMIT;
        Uncarried::unless(fits, "data", "goes into a URL, which holds 6 KiB at most")?;
        Ok(parameters)
    }

    /// For the refusals that are about neither the message nor our whole account.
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
            // One number's limit, a test signature, or a signature that does not suit the template.
            "BUSINESS_LIMIT_CONTROL"
            | "SMS_TEST_NUMBER_LIMIT"
            | "SMS_TEST_SIGN_TEMPLATE_LIMIT"
            | "SMS_SIGNATURE_SCENE_ILLEGAL" => RefusalOf::Recipient,
            _ => return None,
        })
    }

    fn group(&self, kind: GroupKind, message: &Message) -> RefusalOf {
        match kind {
            // A stray space makes a signature invalid, so it makes another sender too.
            GroupKind::Sender => self.endpoint.sender_group(message, str::to_owned),
            GroupKind::Template => RefusalOf::template(message),
            GroupKind::Channel => {
                let is_mainland = number(&message.to).is_ok_and(is_mainland);
                let name = if is_mainland { "mainland SMS" } else { "international SMS" };
                RefusalOf::group(kind, Some(name.into()), message)
            }
            GroupKind::Stream => RefusalOf::Recipient,
        }
    }

    fn request(&self, action: &str, parameters: &Value) -> Option<Request> {
        let mut request = self.endpoint.request(Method::POST, &[], &[]);
        request.url_mut().set_query(Some(&canonical_query(parameters)?));
        let headers = BTreeMap::from([
            ("x-acs-action", action.to_owned()),
            ("x-acs-version", "2017-05-25".into()),
            ("x-acs-date", format!("{:.0}", Timestamp::now())),
            ("x-acs-signature-nonce", uuid::Uuid::new_v4().simple().to_string()),
        ]);
        let headers = sign(request.url(), headers, &self.access_key_id, &self.access_key_secret)?;
        let request = with_header(request, "content-length", "0")?;
        headers.iter().try_fold(request, |request, (name, value)| with_header(request, name, value))
    }
}

impl Compose for AliyunSms {
    fn compose(&self, record: &Record, message: &Message) -> Option<FixedRequest> {
        let mut parameters = self.parameters(message).ok()?;
        parameters.insert("OutId".into(), json!(record.key));
        Some(json::fixed(parameters))
    }

    fn group_name(&self, kind: GroupKind, message: &Message) -> Option<String> {
        self.group(kind, message).name_as(kind)
    }
}

impl Adapter for AliyunSms {
    fn check(&self, message: &Message) -> Result<(), Uncarried> {
        self.parameters(message).map(drop)
    }

    fn send_request(&self, _: &Record, _: &Message, fixed: FixedRequest) -> Option<Request> {
        self.request("SendSms", &fixed.body)
    }

    /// `Code` decides: most errors come in a 200, and a 400 may be about our signature.
    fn read_send(&self, reply: &Reply, message: &Message) -> CallReport {
        let body = reply.json();
        let code = json::word(&body["Code"]);
        let verdict = match code.as_deref().filter(|_| reply.status < 500) {
            None => Verdict::of_status(reply.status),
            Some("OK") if reply.is_success() => Verdict::Sent,
            Some(code) if ABOUT_US.iter().any(|it| code.starts_with(it)) => {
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
        scoped(reply.report(verdict, json::message_id(&body["BizId"]), code), refusal)
    }

    fn lookup_request(&self, question: &Question, cursor: &Cursor) -> Option<Request> {
        let parameters = json!({
            "PhoneNumber": number(&question.message.to).ok()?,
            "SendDate": days(question).get(cursor.list)?.strftime("%Y%m%d").to_string(),
            "PageSize": PAGE_SIZE,
            "CurrentPage": cursor.page + 1,
        });
        self.request("QuerySendDetails", &parameters)
    }

    fn read_lookup(
        &self,
        question: &Question,
        cursor: &Cursor,
        reply: &Reply,
    ) -> Result<Page, LookupFault> {
        let body = reply.answer()?;
        if body["Code"] != "OK" {
            return Err(LookupFault::ErrorStatus);
        }
        let total = json::word(&body["TotalCount"]).and_then(|it| it.parse::<u32>().ok());
        let left = total.ok_or(LookupFault::Unreadable)?.saturating_sub(cursor.page * PAGE_SIZE);
        let rows =
            body["SmsSendDetailDTOs"]["SmsSendDetailDTO"].as_array().map_or(&[][..], Vec::as_slice);
        let (mut page, mut onward) = (Page::last([]), cursor.clone());
        for row in rows.iter().filter(|row| json::key(&row["OutId"]) == Some(question.key)) {
            // A record has no ID, so the second at which it was sent stands in for one.
            let sent_at = row["SendDate"].as_str();
            if !sent_at.is_some_and(|sent_at| cursor.has_counted(sent_at)) {
                page.records.push(read_record(row));
                onward.count(sent_at.unwrap_or_default());
            }
        }
        if question.is_answered_by(&page) {
            return Ok(page);
        }
        // A page with fewer rows than the total promises may be missing ours.
        let is_whole =
            rows.len() >= left.min(PAGE_SIZE) as usize && rows.iter().all(Value::is_object);
        page.followed_by(if !is_whole {
            Err(LookupFault::Unreadable)
        } else if left > PAGE_SIZE {
            Ok(Some(onward.then(None)))
        } else {
            Ok(Some(onward.next_list()).filter(|next| next.list < days(question).len()))
        })
    }

    fn lists_others(&self, _: &Question) -> bool {
        true
    }
}

/// A row has no `BizId`.
fn read_record(row: &Value) -> Result<Listed, LookupFault> {
    let delivery = match json::word(&row["SendStatus"]).as_deref() {
        Some("1") => None,
        Some("2") => Some(Delivery::Undelivered),
        Some("3") => Some(Delivery::Delivered),
        _ => return Err(LookupFault::UnknownStatusWord),
    };
    Ok(Listed::Accepted { message_id: None, delivery })
}

fn is_mainland(digits: &str) -> bool {
    digits.starts_with('1') && is_digits(digits, 11..=11)
}

/// As the lookup wants it: 11 digits on the mainland, and elsewhere with the country's code.
fn number(to: &str) -> Result<&str, Uncarried> {
    let abroad = to.strip_prefix('+').or(to.strip_prefix("00"));
    let why = "has the country code 1, and Alibaba would read it as a number in mainland China";
    Uncarried::unless(!abroad.is_some_and(is_mainland), "to", why)?;
    let digits = abroad.unwrap_or(to);
    Uncarried::unless(
        is_digits(digits, 7..=15),
        "to",
        "must be one phone number, as in +8613900000000",
    )?;
    Ok(digits.strip_prefix("86").filter(|rest| is_mainland(rest)).unwrap_or(digits))
}

/// Alibaba does not say whose days it means. China's come first, and then any that only UTC adds.
fn days(Question { period: (first, last), now, .. }: &Question) -> Vec<Date> {
    let mut days = Vec::new();
    for zone in [tz::offset(8), tz::Offset::UTC] {
        let day = |time: Time| {
            zone.to_datetime(Timestamp::from_millisecond(time.millis()).unwrap_or_default()).date()
        };
        let (first, last) =
            (day(*first - CLOCK_SKEW), day((*last + CLOCK_SKEW).min(*now).max(*first)));
        let span = first.series(jiff::Span::new().days(1)).take_while(|day| *day <= last);
        days.extend(span.filter(|day| !days.contains(day)).collect::<Vec<_>>());
    }
    days
}

fn canonical_query(parameters: &Value) -> Option<String> {
    let escape = |text: &str| utf8_percent_encode(text, IN_URL).to_string();
    let pairs = parameters.as_object()?.iter().filter(|(_, value)| !value.is_null());
    let pairs = pairs.map(|(name, value)| {
        format!("{}={}", escape(name), escape(&field_text(Some(value.clone()))))
    });
    Some(pairs.collect::<Vec<_>>().join("&"))
}

/// Completes the headers of a POST with no body, by Alibaba's signature method V3.
fn sign(
    url: &Url,
    mut headers: BTreeMap<&'static str, String>,
    id: &str,
    secret: &str,
) -> Option<BTreeMap<&'static str, String>> {
    const METHOD: &str = "ACS3-HMAC-SHA256";
    let digest = |text: &str| hex::encode(Sha256::digest(text));
    headers.insert("host", url[Position::BeforeHost..Position::AfterPort].into());
    headers.insert("x-acs-content-sha256", digest(""));
    let lines: String = headers.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
    let names = headers.keys().copied().collect::<Vec<_>>().join(";");
    let canonical = ["POST", url.path(), url.query()?, &lines, &names, &digest("")].join("\n");
    let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).ok()?;
    let signature = hex::encode(
        mac.chain_update(format!("{METHOD}\n{}", digest(&canonical))).finalize().into_bytes(),
    );
    headers.insert(
        "authorization",
        format!("{METHOD} Credential={id},SignedHeaders={names},Signature={signature}"),
    );
    // The client writes it from the URL, and HTTP/2 takes no second one.
    headers.remove("host");
    Some(headers)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The figures are the sample that Alibaba publishes.
    #[test]
    fn alibabas_published_request_gets_its_published_signature() {
        let image = "win2019_1809_x64_dtc_zh-cn_40G_alibase_20230811.vhd";
        let query =
            canonical_query(&json!({ "RegionId": "cn-shanghai", "ImageId": image })).unwrap();
        let url = format!("https://ecs.cn-shanghai.aliyuncs.com/?{query}").parse().unwrap();
        let headers = BTreeMap::from([
            ("x-acs-action", "RunInstances".into()),
            ("x-acs-version", "2014-05-26".into()),
            ("x-acs-date", "2023-10-26T10:22:32Z".into()),
            ("x-acs-signature-nonce", "3156853299f313e23d1673dc12e1703d".into()),
        ]);

        let signed = sign(&url, headers, "id", "YourAccessKeySecret").unwrap();

        let signature = signed["authorization"].rsplit('=').next();
        assert_eq!(
            signature,
            Some("06563a9e1b43f5dfe96b81484da74bceab24a1d853912eee15083a6f0f3283c0")
        );
    }

    #[test]
    fn a_call_near_midnight_is_sought_on_every_day_that_could_hold_it_and_on_none_to_come() {
        let (message, key) = (Message::default(), uuid::Uuid::nil().to_string().parse().unwrap());
        let sought = |called: &str, asked_after| {
            let called: Time = called.parse().unwrap();
            let (period, now) = (
                (called, called + Duration::from_secs(600)),
                called + Duration::from_secs(asked_after),
            );
            let days = days(&Question {
                key,
                message: &message,
                message_id: None,
                period,
                now,
                counts_all: false,
            });
            days.iter().map(|day| day.day()).collect::<Vec<_>>()
        };

        assert_eq!(sought("2031-01-10T12:00:00+08:00", 86_400), [10]);
        assert_eq!(sought("2031-01-10T23:58:00+08:00", 60), [10]);
        assert_eq!(sought("2031-01-10T23:58:00+08:00", 3600), [10, 11]);
        assert_eq!(sought("2031-01-11T00:02:00+08:00", 3600), [10, 11]);
        assert_eq!(sought("2031-01-11T03:00:00+08:00", 3600), [11, 10]);
    }
}
