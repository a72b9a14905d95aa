//! Amazon SES v2: requests signed with SigV4, no key and no lookup, and events signed by SNS.

use std::sync::LazyLock;

use aws_lc_rs::{
    rand::SystemRandom,
    signature::{RSA_PKCS1_SHA256, RsaKeyPair},
};
use mail_parser::MessageParser;
use serde_json::json;
use sha2::{Digest, Sha256};
use wiremock::{Request, ResponseTemplate};

use super::*;

const KEY_ID: &str = "mock-ses-access-key-id";
const SECRET: &str = "mock-ses-secret-access-key";
const TOPIC: &str = "arn:aws:sns:eu-west-1:000000000000:mock-ses-events";
const CERTIFICATE_PATH: &str = "/SimpleNotificationService-0123456789abcdef.pem";

/// The key that signs as SNS, and its certificate. Each process makes its own.
static SNS: LazyLock<Option<(RsaKeyPair, String)>> = LazyLock::new(|| {
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).ok()?;
    let certificate = rcgen::CertificateParams::default().self_signed(&key).ok()?;
    Some((RsaKeyPair::from_pkcs8(key.serialized_der()).ok()?, certificate.pem()))
});

pub struct Ses;

impl VendorApi for Ses {
    fn settings(&self) -> &'static [(&'static str, &'static str)] {
        &[
            ("AWS_REGION", "eu-west-1"),
            ("AWS_ACCESS_KEY_ID", KEY_ID),
            ("AWS_SECRET_ACCESS_KEY", SECRET),
            ("SES_TOPIC_ARN", TOPIC),
            ("SES_FROM", "shop@shop.example"),
        ]
    }

    fn is_authentic(&self, request: &Request) -> bool {
        let date = header(request, "x-amz-date");
        let offered = header(request, "authorization");
        let names = offered
            .split("SignedHeaders=")
            .nth(1)
            .and_then(|rest| rest.split(',').next())
            .unwrap_or_default();
        let headers: String =
            names.split(';').map(|name| format!("{name}:{}\n", header(request, name))).collect();
        let hash = |bytes: &[u8]| hex::encode(Sha256::digest(bytes));
        let canonical =
            format!("POST\n{}\n\n{headers}\n{names}\n{}", request.url.path(), hash(&request.body));
        let scope = format!("{date:.8}/eu-west-1/ses/aws4_request");
        let signed = format!("AWS4-HMAC-SHA256\n{date}\n{scope}\n{}", hash(canonical.as_bytes()));
        let key = format!("AWS4{SECRET}").into_bytes();
        let signature = hex::encode(
            scope.split('/').chain([&*signed]).fold(key, |key, part| hmac_sha256(&key, part)),
        );
        names.contains("host")
            && offered
                == format!(
                    "AWS4-HMAC-SHA256 Credential={KEY_ID}/{scope}, SignedHeaders={names}, Signature={signature}"
                )
    }

    fn is_send(&self, request: &Request) -> bool {
        request.method == "POST" && request.url.path() == "/v2/email/outbound-emails"
    }

    fn read(&self, request: &Request) -> Option<LoggedMessage> {
        let send = json_body(request);
        non_empty(&send["FromEmailAddress"]).filter(|from| from.is_ascii())?;
        let body = match non_empty(&send["Content"]["Raw"]["Data"]) {
            Some(data) => {
                let mime = STANDARD.decode(data).ok()?;
                MessageParser::default()
                    .parse(&mime)?
                    .body_text(0)
                    .unwrap_or_default()
                    .trim_end()
                    .to_owned()
            }
            None => non_empty(&send["Content"]["Template"]["TemplateData"])?.into(),
        };
        let tag =
            send["EmailTags"].as_array().into_iter().flatten().find(|tag| tag["Name"] == "didsend");
        let to = address(non_empty(&send["Destination"]["ToAddresses"][0])?);
        Some(LoggedMessage::new(tag.map_or("", |tag| text(&tag["Value"])), to, &body))
    }

    fn accepted(&self, entry: &LoggedMessage) -> ResponseTemplate {
        reply(200, json!({ "MessageId": entry.message.id }))
    }

    fn refusal(&self, why: Refusal) -> ResponseTemplate {
        let (status, name, message) = match why {
            Refusal::Throttled => {
                (429, "TooManyRequestsException", "Maximum sending rate exceeded.")
            }
            Refusal::Credentials => {
                (403, "UnrecognizedClientException", "The security token is invalid.")
            }
            _ => (400, "BadRequestException", "Missing final '@domain'"),
        };
        reply(status, json!({ "message": message }))
            .insert_header("x-amzn-errortype", format!("{name}:http://mock/"))
    }

    fn answer_anyone(&self, request: &Request) -> Option<ResponseTemplate> {
        if request.url.path() == CERTIFICATE_PATH {
            return Some(ResponseTemplate::new(200).set_body_string(&SNS.as_ref()?.1));
        }
        (query(request)["Action"] == "ConfirmSubscription").then(|| ResponseTemplate::new(200))
    }

    fn callback(
        &self,
        LoggedMessage { message, at, .. }: &LoggedMessage,
        stage: Stage,
    ) -> Option<Post> {
        let mut event = match stage {
            Stage::Queued => json!({ "eventType": "Send", "send": {} }),
            Stage::Sent => {
                json!({ "eventType": "DeliveryDelay", "deliveryDelay": { "delayType": "General" } })
            }
            Stage::Delivered => {
                json!({ "eventType": "Delivery", "delivery": { "recipients": [message.to], "smtpResponse": "250 delivered" } })
            }
            Stage::Complained => json!({ "eventType": "Complaint", "complaint": {
                "complaintFeedbackType": "abuse", "complainedRecipients": [{ "emailAddress": message.to }],
            } }),
            Stage::OptedOut => return None,
            Stage::Bounced => json!({ "eventType": "Bounce", "bounce": {
                "bounceType": "Permanent", "bounceSubType": "General",
                "bouncedRecipients": [{ "emailAddress": message.to, "status": "5.1.1" }],
            } }),
        };
        event["mail"] = json!({ "messageId": message.id, "destination": [message.to], "tags": { "didsend": [message.reference] } });
        sign_as_sns(
            json!({ "Type": "Notification", "Message": event.to_string(), "Timestamp": at.to_string() }),
        )
    }
}

/// A post with these fields, signed as SNS signs it. It is from the mock's own topic and names the
/// mock's certificate, unless the fields say otherwise.
pub fn sign_as_sns(fields: Value) -> Option<Post> {
    let mut post = json!({
        "MessageId": "00000000-0000-4000-8000-000000000000", "TopicArn": TOPIC, "SignatureVersion": "2",
        "SigningCertURL": format!("https://sns.eu-west-1.amazonaws.com{CERTIFICATE_PATH}"),
    });
    post.as_object_mut()?.extend(fields.as_object()?.clone());
    let names = [
        "Message",
        "MessageId",
        "Subject",
        "SubscribeURL",
        "Timestamp",
        "Token",
        "TopicArn",
        "Type",
    ];
    let signed: String = names
        .iter()
        .filter_map(|name| Some(format!("{name}\n{}\n", post[name].as_str()?)))
        .collect();
    let (key, _) = SNS.as_ref()?;
    let mut signature = vec![0; key.public_modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature).ok()?;
    post["Signature"] = STANDARD.encode(signature).into();
    Some(Post {
        query: String::new(),
        headers: vec![("content-type", "text/plain; charset=UTF-8".into())],
        body: post.to_string(),
    })
}
