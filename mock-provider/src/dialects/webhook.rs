//! A receiver of Standard Webhooks, which verifies them with the standard's own library.

use wiremock::{Request, ResponseTemplate};

use super::*;

const SECRET: &str = "whsec_bW9jayB3ZWJob29rIHNpZ25pbmcgc2VjcmV0";

pub struct Webhook;

impl VendorApi for Webhook {
    fn settings(&self) -> &'static [(&'static str, &'static str)] {
        &[("WEBHOOK_SECRET", SECRET)]
    }

    fn is_authentic(&self, request: &Request) -> bool {
        standardwebhooks::Webhook::new(SECRET)
            .is_ok_and(|webhook| webhook.verify(&request.body, &request.headers).is_ok())
    }

    fn is_send(&self, request: &Request) -> bool {
        request.method == "POST"
    }

    fn read(&self, request: &Request) -> Option<LoggedMessage> {
        let data = &json_body(request)["data"];
        Some(LoggedMessage::new(
            header(request, "webhook-id"),
            non_empty(&data["to"])?,
            text(&data["body"]),
        ))
    }

    fn key_header(&self) -> Option<&'static str> {
        Some("webhook-id")
    }

    fn accepted(&self, _: &LoggedMessage) -> ResponseTemplate {
        ResponseTemplate::new(200).set_body_string("taken")
    }

    fn refusal(&self, why: Refusal) -> ResponseTemplate {
        Dialect::Plain.refusal(why)
    }
}
