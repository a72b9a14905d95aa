//! Alibaba Cloud SMS: signed queries, errors inside a 200, and a list by number and day.

use std::collections::BTreeMap;

use hmac::{Hmac, KeyInit, Mac};
use serde_json::json;
use sha2::{Digest, Sha256};
use wiremock::{Request, ResponseTemplate};

use super::*;

const ID: &str = "mock-access-key-id";
const SECRET: &str = "mock-access-key-secret";

pub struct AliyunSms;

impl VendorApi for AliyunSms {
    fn settings(&self) -> &'static [(&'static str, &'static str)] {
        &[
            ("ALIYUN_ACCESS_KEY_ID", ID),
            ("ALIYUN_ACCESS_KEY_SECRET", SECRET),
            ("ALIYUN_SIGN_NAME", "模拟商店"),
        ]
    }

    fn is_authentic(&self, request: &Request) -> bool {
        let is_signed =
            |name: &&str| name.starts_with("x-acs-") || ["host", "content-type"].contains(name);
        let mut names: Vec<_> =
            request.headers.keys().map(|name| name.as_str()).filter(is_signed).collect();
        names.sort_unstable();
        let lines: String =
            names.iter().map(|name| format!("{name}:{}\n", header(request, name))).collect();
        let sorted: BTreeMap<_, _> = request.url.query_pairs().collect();
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(sorted).finish();
        let query = query.replace('+', "%20").replace('*', "%2A").replace("%7E", "~");
        let names = names.join(";");
        let body = hex::encode(Sha256::digest(&request.body));
        let canonical = format!("{}\n/\n{query}\n{lines}\n{names}\n{body}", request.method);
        let signed = format!("ACS3-HMAC-SHA256\n{}", hex::encode(Sha256::digest(canonical)));
        Hmac::<Sha256>::new_from_slice(SECRET.as_bytes()).is_ok_and(|mac| {
            let signature = hex::encode(mac.chain_update(signed).finalize().into_bytes());
            header(request, "authorization")
                == format!(
                    "ACS3-HMAC-SHA256 Credential={ID},SignedHeaders={names},Signature={signature}"
                )
        })
    }

    fn is_send(&self, request: &Request) -> bool {
        header(request, "x-acs-action") == "SendSms"
    }

    fn read(&self, request: &Request) -> Option<LoggedMessage> {
        let query = query(request);
        let values = non_empty(&query["TemplateParam"]).unwrap_or("{}");
        serde_json::from_str::<BTreeMap<String, String>>(values)
            .ok()
            .and(non_empty(&query["SignName"]))?;
        let to = non_empty(&query["PhoneNumbers"])?.trim_start_matches("+86");
        Some(LoggedMessage::new(text(&query["OutId"]), to, non_empty(&query["TemplateCode"])?))
    }

    fn message_id(&self, number: usize) -> String {
        format!("9{number:017}^0")
    }

    fn accepted(&self, entry: &LoggedMessage) -> ResponseTemplate {
        reply(200, json!({ "Code": "OK", "Message": "OK", "BizId": entry.message.id }))
    }

    fn refusal(&self, why: Refusal) -> ResponseTemplate {
        let (status, code) = match why {
            Refusal::Throttled => (200, "isv.BUSINESS_LIMIT_CONTROL"),
            Refusal::Credentials => (400, "SignatureDoesNotMatch"),
            _ => (200, "isv.MOBILE_NUMBER_ILLEGAL"),
        };
        reply(status, json!({ "Code": code, "Message": code }))
    }

    /// As in the real API, dates are in China's time zone, the total is a string, and the records
    /// have no `BizId`.
    fn look_up(&self, request: &Request, log: &MessageLog) -> Option<ResponseTemplate> {
        if header(request, "x-acs-action") != "QuerySendDetails" {
            return None;
        }
        let query = query(request);
        let (Some(size @ 1..=50), Some(number @ 1..)) =
            (number(&query["PageSize"]), number(&query["CurrentPage"]))
        else {
            return Some(reply(200, json!({ "Code": "isv.INVALID_PARAMETERS" })));
        };
        let mut all = log.visible(text(&query["PhoneNumber"]));
        all.retain(|entry| {
            query["SendDate"]
                == jiff::tz::offset(8).to_datetime(entry.at).strftime("%Y%m%d").to_string()
        });
        let rows = page(&all, size, number - 1).iter().map(|LoggedMessage { message, bounced, .. }| {
            let status = if *bounced { 2 } else { 3 };
            json!({ "OutId": message.reference, "PhoneNum": message.to, "SendStatus": status, "Content": message.body })
        });
        let rows = json!({ "SmsSendDetailDTO": rows.collect::<Value>() });
        Some(reply(
            200,
            json!({ "Code": "OK", "TotalCount": all.len().to_string(), "SmsSendDetailDTOs": rows }),
        ))
    }
}
