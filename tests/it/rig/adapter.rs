//! The table of vendor kinds. The shared tests run against each entry, so a new vendor needs one
//! entry in [`ADAPTERS`] and no change to any test.

use std::fs;

use mock_provider::{Act, Behaviour, Dialect, MockProvider, Post};
use serde_json::{Value, json};

use super::{
    builders::with_fields,
    endpoint::OTHER_SECRET,
    fixture::{Rig, VendorOffers},
    gateway::Gateway,
};

/// What the shared tests need to know about one kind of vendor.
#[derive(Clone, Copy)]
pub struct Adapter {
    /// The `kind` in the config, and the value of `didsend init --vendor`.
    pub kind: &'static str,
    /// The API that the mock plays.
    pub dialect: Dialect,
    /// These select the shared tests that apply to the vendor.
    pub capabilities: &'static [Capability],
    /// Makes a valid recipient, which is different for each number.
    pub make_recipient: fn(number: u32) -> String,
    /// The fields that a notification needs besides `id` and `to`.
    pub minimal_content: fn() -> Value,
    /// The `vendor_code` that didsend records when the mock refuses a message as invalid.
    pub invalid_message_code: Option<&'static str>,
    /// The body of a success reply that gives the message ID `m`.
    /// `None` if the body of the vendor's replies has no message ID.
    pub success_reply: Option<fn() -> Value>,
    /// The body of a lookup's reply that lists one sent message, with this key and recipient.
    /// `None` if the vendor lacks [`Capability::Lookup`].
    pub lookup_reply: Option<fn(key: &Value, to: &Value) -> Value>,
    /// `None` unless the template from `didsend init` has a credential in its `callback` table.
    pub callback_credential: Option<CallbackCredential>,
    /// The JSON pointer to a callback's signature or token. `None` if that is in its last header.
    pub credential_in_body: Option<&'static str>,
    /// Any environment variables that the template needs besides `PUBLIC_URL` and the mock's own.
    pub extra_variables: &'static [(&'static str, &'static str)],
    /// Part of what `didsend vendor list` says about a lost reply, given the template's config.
    /// `None` only for `http`, where that depends on the API that the user describes.
    pub lost_reply_text: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Capability {
    /// The vendor can be asked for a message by our key.
    Lookup,
    /// The lookup reads pages of every message that the recipient was sent.
    PagedLookup,
    /// The vendor sends only once for each idempotency key.
    IdempotencyKey,
    /// The vendor's success reply has an ID for the message.
    MessageId,
    /// That ID is our own key.
    KeyAsMessageId,
    /// The vendor can be asked for the delivery status of a message that it accepted.
    StatusRefresh,
    /// The vendor posts status callbacks.
    Callbacks,
    /// A callback's body is JSON.
    JsonCallbacks,
    /// A callback's body is signed, so a change to the body can be detected.
    SignedCallbacks,
    /// The API is the user's own, so didsend cannot know what each entry in `options` means.
    FreeFormOptions,
    /// The vendor takes no `options`.
    NoOptions,
}

/// The config key that authenticates callbacks. It takes a list, so that it can be rotated.
#[derive(Clone, Copy)]
pub struct CallbackCredential {
    /// The key's name in the vendor's `callback` table.
    pub config_key: &'static str,
    /// The name of the mock's setting that holds the right value.
    pub variable: &'static str,
    /// A value that is well formed, but is not the mock's.
    pub wrong_value: &'static str,
}

pub const ADAPTERS: &[Adapter] = &[
    Adapter {
        kind: "http",
        dialect: Dialect::Plain,
        capabilities: &[
            Capability::Lookup,
            Capability::PagedLookup,
            Capability::MessageId,
            Capability::StatusRefresh,
            Capability::Callbacks,
            Capability::JsonCallbacks,
            Capability::FreeFormOptions,
        ],
        make_recipient: us_phone_number,
        minimal_content: text_content,
        invalid_message_code: None,
        success_reply: Some(|| json!({ "id": "m" })),
        lookup_reply: Some(|key, to| {
            json!({ "next": null, "messages": [
                { "id": "m", "reference": key, "to": to, "status": "delivered" },
            ] })
        }),
        callback_credential: None,
        credential_in_body: None,
        extra_variables: &[],
        lost_reply_text: None,
    },
    Adapter {
        kind: "twilio",
        dialect: Dialect::Twilio,
        capabilities: &[
            Capability::MessageId,
            Capability::StatusRefresh,
            Capability::Callbacks,
            Capability::SignedCallbacks,
        ],
        make_recipient: us_phone_number,
        minimal_content: text_content,
        invalid_message_code: Some("21211"),
        success_reply: Some(|| json!({ "sid": "m" })),
        lookup_reply: None,
        callback_credential: None,
        credential_in_body: None,
        extra_variables: &[],
        lost_reply_text: Some("if one comes; otherwise the notification stays UNKNOWN"),
    },
    Adapter {
        kind: "postmark",
        dialect: Dialect::Postmark,
        capabilities: &[
            Capability::Lookup,
            Capability::MessageId,
            Capability::StatusRefresh,
            Capability::Callbacks,
            Capability::JsonCallbacks,
        ],
        make_recipient: email_address,
        minimal_content: email_content,
        invalid_message_code: Some("300"),
        success_reply: Some(|| json!({ "MessageID": "m" })),
        lookup_reply: Some(|key, to| {
            json!({ "TotalCount": 1, "Messages": [
                { "MessageID": "m", "Metadata": { "didsend": key }, "Recipients": [to], "Status": "Sent" },
            ] })
        }),
        callback_credential: Some(CallbackCredential {
            config_key: "password",
            variable: "POSTMARK_CALLBACK_PASSWORD",
            wrong_value: "another",
        }),
        credential_in_body: None,
        extra_variables: &[],
        lost_reply_text: Some("calls again only if the message is proved absent"),
    },
    Adapter {
        kind: "resend",
        dialect: Dialect::Resend,
        capabilities: &[
            Capability::IdempotencyKey,
            Capability::MessageId,
            Capability::StatusRefresh,
            Capability::Callbacks,
            Capability::JsonCallbacks,
            Capability::SignedCallbacks,
        ],
        make_recipient: email_address,
        minimal_content: email_content,
        invalid_message_code: Some("validation_error"),
        success_reply: Some(|| json!({ "id": "m" })),
        lookup_reply: None,
        callback_credential: Some(CallbackCredential {
            config_key: "signing_secrets",
            variable: "RESEND_SIGNING_SECRET",
            wrong_value: OTHER_SECRET,
        }),
        credential_in_body: None,
        extra_variables: &[],
        lost_reply_text: Some("repeats the call with the same"),
    },
    Adapter {
        kind: "govuk-notify",
        dialect: Dialect::GovukNotify,
        capabilities: &[
            Capability::Lookup,
            Capability::MessageId,
            Capability::StatusRefresh,
            Capability::Callbacks,
            Capability::JsonCallbacks,
        ],
        make_recipient: |number| format!("+4477009001{number:02}"),
        minimal_content: template_content,
        invalid_message_code: Some("BadRequestError"),
        success_reply: Some(|| json!({ "id": "m" })),
        lookup_reply: Some(|key, to| {
            json!({ "notifications": [
                { "id": "m", "reference": key, "phone_number": to, "status": "delivered" },
            ] })
        }),
        callback_credential: Some(CallbackCredential {
            config_key: "bearer_token",
            variable: "NOTIFY_CALLBACK_TOKEN",
            wrong_value: "another",
        }),
        credential_in_body: None,
        extra_variables: &[],
        lost_reply_text: Some("asks the vendor"),
    },
    Adapter {
        kind: "aliyun-sms",
        dialect: Dialect::AliyunSms,
        capabilities: &[
            Capability::Lookup,
            Capability::PagedLookup,
            Capability::MessageId,
            Capability::StatusRefresh,
        ],
        make_recipient: |number| format!("139{number:08}"),
        minimal_content: template_content,
        invalid_message_code: Some("isv.MOBILE_NUMBER_ILLEGAL"),
        success_reply: Some(|| json!({ "Code": "OK", "BizId": "m" })),
        lookup_reply: Some(|key, to| {
            json!({ "Code": "OK", "TotalCount": 1, "SmsSendDetailDTOs": {
                "SmsSendDetailDTO": [{ "OutId": key, "PhoneNum": to, "SendStatus": 3 }],
            } })
        }),
        callback_credential: None,
        credential_in_body: None,
        extra_variables: &[],
        lost_reply_text: Some("asks the vendor"),
    },
    Adapter {
        kind: "webhook",
        dialect: Dialect::Webhook,
        capabilities: &[Capability::IdempotencyKey, Capability::FreeFormOptions],
        make_recipient: us_phone_number,
        minimal_content: text_content,
        invalid_message_code: None,
        success_reply: None,
        lookup_reply: None,
        callback_credential: None,
        credential_in_body: None,
        extra_variables: &[("WEBHOOK_URL", "https://shop.example/in")],
        lost_reply_text: Some("stays UNKNOWN and alerts"),
    },
    Adapter {
        kind: "smtp",
        dialect: Dialect::Smtp,
        capabilities: &[Capability::MessageId, Capability::NoOptions],
        make_recipient: email_address,
        minimal_content: email_content,
        invalid_message_code: Some("5.6.0"),
        success_reply: None,
        lookup_reply: None,
        callback_credential: None,
        credential_in_body: None,
        extra_variables: &[("SMTP_HOST", "smtp.shop.example")],
        lost_reply_text: Some("stays UNKNOWN"),
    },
    Adapter {
        kind: "ses",
        dialect: Dialect::Ses,
        capabilities: &[
            Capability::MessageId,
            Capability::Callbacks,
            Capability::JsonCallbacks,
            Capability::SignedCallbacks,
        ],
        make_recipient: email_address,
        minimal_content: email_content,
        invalid_message_code: Some("BadRequestException"),
        success_reply: Some(|| json!({ "MessageId": "m" })),
        lookup_reply: None,
        callback_credential: Some(CallbackCredential {
            config_key: "topic_arn",
            variable: "SES_TOPIC_ARN",
            wrong_value: "arn:aws:sns:eu-west-1:000000000000:another",
        }),
        credential_in_body: Some("/Signature"),
        extra_variables: &[],
        lost_reply_text: Some("stays UNKNOWN"),
    },
    Adapter {
        kind: "sendgrid",
        dialect: Dialect::Sendgrid,
        capabilities: &[
            Capability::Lookup,
            Capability::MessageId,
            Capability::StatusRefresh,
            Capability::Callbacks,
            Capability::JsonCallbacks,
            Capability::SignedCallbacks,
        ],
        make_recipient: email_address,
        minimal_content: email_content,
        invalid_message_code: Some("personalizations.0.to.0.email"),
        success_reply: None,
        lookup_reply: Some(|key, to| {
            // A lookup reads a list and then one message's details, and this serves as both.
            let id = "m.recvd-1";
            json!({
                "messages": [{ "sg_message_id": id }],
                "sg_message_id": id, "custom_args": { "didsend": key }, "to_email": to, "status": "delivered",
            })
        }),
        callback_credential: Some(CallbackCredential {
            config_key: "public_key",
            variable: "SENDGRID_WEBHOOK_KEY",
            wrong_value: "MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEcrzj+SZzO5DfxdmSapBMK5yX/+AvL5obo7r/tP8dOIoPLSq8aTQsr+63m1xAGhwgpJSG0Cz56z9rDTsRzumofA==",
        }),
        credential_in_body: None,
        extra_variables: &[],
        lost_reply_text: Some("asks the vendor"),
    },
    Adapter {
        kind: "mailgun",
        dialect: Dialect::Mailgun,
        capabilities: &[
            Capability::Lookup,
            Capability::PagedLookup,
            Capability::MessageId,
            Capability::StatusRefresh,
            Capability::Callbacks,
            Capability::JsonCallbacks,
        ],
        make_recipient: email_address,
        minimal_content: email_content,
        invalid_message_code: None,
        success_reply: Some(|| json!({ "id": "<m>" })),
        lookup_reply: Some(|key, to| {
            json!({ "items": [{
                "event": "delivered", "recipient": to, "user-variables": { "didsend": key },
                "message": { "headers": { "message-id": "m" } },
            }] })
        }),
        callback_credential: Some(CallbackCredential {
            config_key: "signing_key",
            variable: "MAILGUN_SIGNING_KEY",
            wrong_value: "another",
        }),
        credential_in_body: Some("/signature/signature"),
        extra_variables: &[],
        lost_reply_text: Some("asks the vendor"),
    },
    Adapter {
        kind: "infobip",
        dialect: Dialect::Infobip,
        capabilities: &[
            Capability::Lookup,
            Capability::MessageId,
            Capability::KeyAsMessageId,
            Capability::StatusRefresh,
            Capability::Callbacks,
            Capability::JsonCallbacks,
        ],
        make_recipient: us_phone_number,
        minimal_content: text_content,
        invalid_message_code: Some("REJECTED_DESTINATION"),
        success_reply: Some(
            || json!({ "messages": [{ "messageId": "m", "status": { "groupName": "PENDING" } }] }),
        ),
        lookup_reply: Some(|key, to| {
            json!({ "results": [
                { "messageId": key, "destination": to, "status": { "groupName": "DELIVERED" } },
            ] })
        }),
        callback_credential: Some(CallbackCredential {
            config_key: "secret",
            variable: "INFOBIP_CALLBACK_SECRET",
            wrong_value: "another-long-enough-secret",
        }),
        credential_in_body: Some("/results/0/callbackData"),
        extra_variables: &[("INFOBIP_BASE_URL", "https://shop.infobip.example")],
        lost_reply_text: Some("asks the vendor"),
    },
    Adapter {
        kind: "telnyx",
        dialect: Dialect::Telnyx,
        capabilities: &[
            Capability::IdempotencyKey,
            Capability::MessageId,
            Capability::StatusRefresh,
            Capability::Callbacks,
            Capability::JsonCallbacks,
            Capability::SignedCallbacks,
        ],
        make_recipient: us_phone_number,
        minimal_content: text_content,
        invalid_message_code: Some("40310"),
        success_reply: Some(|| json!({ "data": { "id": "m" } })),
        lookup_reply: None,
        callback_credential: Some(CallbackCredential {
            config_key: "public_key",
            variable: "TELNYX_PUBLIC_KEY",
            wrong_value: "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAE=",
        }),
        credential_in_body: None,
        extra_variables: &[],
        lost_reply_text: Some("repeats the call with the same"),
    },
];

fn us_phone_number(number: u32) -> String {
    format!("+1555{number:07}")
}

fn email_address(number: u32) -> String {
    format!("ada-{number}@shop.example")
}

fn text_content() -> Value {
    json!({ "body": "Hello" })
}

fn email_content() -> Value {
    json!({ "subject": "Hi", "body": "Hello" })
}

fn template_content() -> Value {
    json!({ "vendor_template": "f33517ff-2a88-4f6e-b855-c550268ce08a" })
}

pub fn all_adapters() -> impl Iterator<Item = Adapter> {
    adapters_with(&[])
}

/// The adapters that have all of these capabilities. Each kind is printed as the loop reaches it,
/// so the output of a failed test shows which adapter failed.
pub fn adapters_with(needed: &[Capability]) -> impl Iterator<Item = Adapter> {
    ADAPTERS
        .iter()
        .copied()
        .filter(|adapter| needed.iter().all(|&capability| adapter.has(capability)))
        .inspect(|adapter| println!("kind = {}", adapter.kind))
}

const PUBLIC_URL: &str = "https://notify.shop.example/gateway";

/// Added to `base.toml` for the `http` kind, to give it a paged lookup and callbacks.
const HTTP_KIND_CONFIG: &str = r#"
[vendors.acme.lookup]
url = "MOCK/messages?to={{ to }}"
reference = "$.reference"
pages.next = "$.next"

[vendors.acme.callback]
bearer_token = "mock-callback-token"
status = "$.status"
message_id = "$.id"
reference = "$.reference"
sent = ["queued", "sent", "delivered", "bounced"]
"#;

impl Adapter {
    pub fn of_kind(kind: &str) -> Self {
        *ADAPTERS.iter().find(|adapter| adapter.kind == kind).unwrap()
    }

    pub fn has(self, capability: Capability) -> bool {
        self.capabilities.contains(&capability)
    }

    /// Whether the reconciler can resolve a doubt without a callback or an operator.
    pub fn can_resolve_doubt(self) -> bool {
        self.has(Capability::Lookup) || self.has(Capability::IdempotencyKey)
    }

    pub fn returns_message_id(self) -> bool {
        self.has(Capability::MessageId)
    }

    pub fn recipient(self, number: u32) -> String {
        (self.make_recipient)(number)
    }

    /// The smallest notification that the vendor accepts, for the recipient with this number.
    pub fn notification(self, id: &str, number: u32) -> Value {
        with_fields(json!({ "id": id, "to": self.recipient(number) }), (self.minimal_content)())
    }

    /// [`Self::notification`] for recipient 1, with these fields added or replaced.
    pub fn notification_with(self, id: &str, fields: Value) -> Value {
        with_fields(self.notification(id, 1), fields)
    }

    /// A rig whose vendor `acme` is of this kind. Except for `http`, the vendor's config is the one
    /// that `didsend init --mock` writes.
    pub async fn rig(self) -> Rig {
        let mut rig = Rig::new(VendorOffers::Lookup).await;
        if self.kind == "http" {
            rig.set(HTTP_KIND_CONFIG);
            return rig;
        }
        rig.mock = self.add_vendor(rig.unset("vendors.acme"), "acme").await;
        rig
    }

    /// Adds a vendor of this kind to the config, and returns the mock that plays it.
    pub async fn add_vendor(self, rig: &mut Rig, name: &str) -> MockProvider {
        let behaviour = Behaviour { dialect: self.dialect, ..Behaviour::default() };
        let mock = MockProvider::start(behaviour).await.unwrap();
        let init = format!("init --mock --vendor {} --config {name}.toml", self.kind);
        rig.run(&init).await.expect_exit(0);
        let written = fs::read_to_string(rig.path(&format!("{name}.toml"))).unwrap();
        let start = written.find("[vendors.").unwrap();
        let end = written.find("[reconcile]").unwrap();
        let table = format!("[vendors.{name}]");
        let vendor_table = written[start..end]
            .replace("http://127.0.0.1:8090", &mock.url())
            .replace(&format!("[vendors.{}]", self.kind), &table);
        let mut settings =
            vec!["timeout = '60s'\nbreaker.failures = 1000\nretry.delays = ['50ms']".into()];
        if self.has(Capability::Lookup) {
            settings.push(
                "lookup = { settle = '100ms', settle_unwitnessed = '300ms', rate = '1000/s' }"
                    .into(),
            );
        } else {
            settings.push("settle = '100ms'".into());
        }
        if self.dialect == Dialect::Smtp {
            settings.push(format!("port = {}\nreply_timeout = '60s'", mock.smtp_port()));
        }
        rig.set(&vendor_table);
        rig.set(&format!("public_url = '{PUBLIC_URL}'\n{table}\n{}", settings.join("\n")));
        mock
    }

    /// Copies of a good callback: one with no credential, and one with a wrong credential.
    pub fn forge(self, good: &Post) -> [Post; 2] {
        let change_one_character = |secret: &mut String| {
            let middle = secret.len() / 2;
            let other = if &secret[middle..=middle] == "1" { "2" } else { "1" };
            secret.replace_range(middle..=middle, other);
        };
        let [mut missing, mut wrong] = [good.clone(), good.clone()];
        if let Some(pointer) = self.credential_in_body {
            let mut body: Value = serde_json::from_str(&good.body).unwrap();
            let mut secret = body.pointer_mut(pointer).unwrap().take().as_str().unwrap().to_owned();
            missing.body = body.to_string();
            change_one_character(&mut secret);
            *body.pointer_mut(pointer).unwrap() = secret.into();
            wrong.body = body.to_string();
        } else {
            missing.headers.truncate(1);
            change_one_character(&mut wrong.headers.last_mut().unwrap().1);
        }
        [missing, wrong]
    }

    /// Starts a gateway, and submits the notification `n` to recipient 1. The mock handles the
    /// calls to that recipient as `script` says, in order.
    pub async fn serve_and_submit(
        self,
        rig: &Rig,
        script: impl IntoIterator<Item = Act>,
    ) -> Gateway {
        rig.mock.script(&self.recipient(1), script);
        let gateway = rig.serve().await;
        gateway.accept(self.notification("n", 1)).await;
        gateway
    }
}
