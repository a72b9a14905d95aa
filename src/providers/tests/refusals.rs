//! Each vendor's table of errors, and whom each error holds up.

use super::*;
use crate::model::{GroupKind, NoEffect, RefusalScope, Verdict};

const TEMPLATE: &str = "f33517ff-2a88-4f6e-b855-c550268ce08a";

/// One vendor, and the message that its errors answer.
struct Table {
    vendor: Arc<Vendor>,
    message: Value,
}

impl Table {
    fn new(kind: Kind, message: Value) -> Self {
        Self { vendor: vendor(kind, ""), message }
    }

    /// The same vendor, for a message with these fields too.
    fn with(&self, fields: Value) -> Self {
        Self { vendor: self.vendor.clone(), message: json!(message(&self.message, &fields)) }
    }

    fn group_name(&self, kind: GroupKind) -> Option<String> {
        self.vendor.adapter.group_name(kind, &message(&self.message, &json!({})))
    }

    #[track_caller]
    fn expect(&self, status: u16, body: Value, expected: &str) {
        let message = message(&self.message, &json!({}));
        let report = self.vendor.adapter.read_send(&reply(status, &body), &message);
        let whom = match report.scope {
            RefusalScope::Account => "account".to_owned(),
            RefusalScope::Recipient => "alone".to_owned(),
            RefusalScope::Group(group) => {
                assert_eq!(self.group_name(group.kind).as_ref(), Some(&group.name));
                format!("{}: {}", group.kind, group.name)
            }
        };
        let found = match report.verdict {
            Verdict::NoEffect(NoEffect::Refused) => "message".to_owned(),
            Verdict::NoEffect(NoEffect::AccessRefused) => whom,
            Verdict::NoEffect(NoEffect::Throttled) => format!("throttled {whom}"),
            Verdict::Doubt(_) => "doubt".to_owned(),
            other => format!("{other:?}"),
        };
        assert_eq!(found, expected, "{status} {body} for {}", self.message);
    }
}

#[test]
fn each_of_postmarks_errors_holds_up_only_what_it_is_about() {
    let usual = Table::new(Kind::Postmark, json!({ "to": "ada@real.example" }));
    let own = usual.with(json!({
        "from": "\"News, Shop\" <News@Shop.example>", "vendor_template": "welcome",
        "options": { "acme": { "messagestream": "news" } },
    }));
    let rows = [
        (401, &[10][..], "", "account", "account"),
        (422, &[10, 405, 412, 413, 422, 1480], "", "account", "account"),
        (422, &[400, 401], "", "account", "sender: news@shop.example"),
        (422, &[300], "Invalid 'From' address: 'shop'.", "account", "message"),
        (422, &[403], "Invalid request field(s): 'From'.", "account", "message"),
        (422, &[300], "Invalid 'To' address: ''From'@x'.", "message", "message"),
        (422, &[1235, 1236], "", "account", "stream: news"),
        (422, &[1101], "", "alone", "template: welcome"),
        (
            422,
            &[11, 300, 402, 403, 406, 410, 411, 1109, 1120, 1122, 1123],
            "",
            "message",
            "message",
        ),
        (413, &[0], "", "message", "message"),
        (429, &[429], "", "throttled account", "throttled account"),
        (500, &[101, 1480], "", "doubt", "doubt"),
        (503, &[100], "", "doubt", "doubt"),
        (200, &[400], "", "doubt", "doubt"),
    ];
    for (status, codes, text, for_usual, for_own) in rows {
        for code in codes {
            usual.expect(status, json!({ "ErrorCode": code, "Message": text }), for_usual);
            own.expect(status, json!({ "ErrorCode": code, "Message": text }), for_own);
        }
    }
}

#[test]
fn each_of_resends_errors_holds_up_only_what_it_is_about() {
    let usual = Table::new(Kind::Resend, json!({ "to": "ada@real.example" }));
    let own = usual.with(json!({ "from": "News <a@Shpo.example>", "vendor_template": "welcome" }));
    let (invalid, sender) = ("validation_error", "sender: shpo.example");
    let rows = [
        (400, invalid, "API key is invalid", "account", "account"),
        (401, invalid, "API key is invalid", "account", "account"),
        (403, invalid, "API key is invalid", "account", "account"),
        (
            400,
            invalid,
            "The associated domain with your API key is not verified.",
            "account",
            "account",
        ),
        (401, "missing_api_key", "", "account", "account"),
        (403, "invalid_api_key", "", "account", "account"),
        (403, "restricted_api_key", "API key is not active", "account", "account"),
        (403, "suspended_api_key", "", "account", "account"),
        (403, "invalid_permission", "", "account", "account"),
        (405, "method_not_allowed", "", "account", "account"),
        (403, invalid, "The shpo.example domain is not verified.", "account", sender),
        (
            403,
            invalid,
            "You can only send testing emails to your own email address",
            "account",
            sender,
        ),
        (
            403,
            "",
            "This API key is not authorized to send emails from shpo.example",
            "account",
            sender,
        ),
        (422, "invalid_from_address", "", "account", "message"),
        (422, invalid, "Invalid `from` field.", "account", "message"),
        (404, "not_found", "Template not found", "account", "template: welcome"),
        (400, invalid, "Invalid `to` field: API key is invalid", "message", "message"),
        (400, "invalid_idempotency_key", "", "message", "message"),
        (422, "invalid_attachment", "", "message", "message"),
        (422, "invalid_parameter", "", "message", "message"),
        (422, "missing_required_field", "", "message", "message"),
        (429, "rate_limit_exceeded", "", "throttled account", "throttled account"),
        (429, "daily_quota_exceeded", "", "throttled account", "throttled account"),
        (429, "monthly_quota_exceeded", "", "throttled account", "throttled account"),
        (409, "concurrent_idempotent_requests", "", "doubt", "doubt"),
        (409, "invalid_idempotent_request", "", "doubt", "doubt"),
        (451, "security_error", "", "doubt", "doubt"),
        (500, "application_error", "API key is invalid", "doubt", "doubt"),
    ];
    for (status, name, text, for_usual, for_own) in rows {
        usual.expect(status, json!({ "name": name, "message": text }), for_usual);
        own.expect(status, json!({ "name": name, "message": text }), for_own);
    }
}

#[test]
fn each_of_twilios_errors_holds_up_only_what_it_is_about() {
    let usual = Table::new(Kind::Twilio, json!({ "to": "+33612345678" }));
    let own = usual.with(json!({ "from": "+1 (555) 000-0009", "vendor_template": "HX1" }));
    let (sender, channel) = ("sender: +15550000009", "channel: SMS to +33");
    let rows = [
        (401, &[20003][..], "account", "account"),
        (400, &[10001, 11243, 20005, 20008, 21609, 30002], "account", "account"),
        (429, &[20429, 63038], "throttled account", "throttled account"),
        (400, &[21212, 21601, 21603, 21606, 21607, 21616, 21657, 21659], "account", sender),
        (400, &[21660, 21661, 21701, 21702, 21704, 21705, 21709, 21711, 63007], "account", sender),
        (429, &[21611, 63018], "throttled account", "throttled sender: +15550000009"),
        (400, &[21408, 21622, 63001], channel, channel),
        (400, &[21655], "alone", "template: HX1"),
        (404, &[20404], "account", "template: HX1"),
        (400, &[21608, 21621, 21703], "alone", "alone"),
        (
            400,
            &[21211, 21602, 21610, 21612, 21614, 21617, 21620, 21656, 21910],
            "message",
            "message",
        ),
        (400, &[99999], "message", "message"),
        (500, &[20500, 21408], "doubt", "doubt"),
    ];
    for (status, codes, for_usual, for_own) in rows {
        for code in codes {
            usual.expect(status, json!({ "code": code }), for_usual);
            own.expect(status, json!({ "code": code }), for_own);
        }
    }

    let others = [
        (json!({ "from": "12345" }), 21606, "alone"),
        (json!({ "options": { "acme": { "MessagingServiceSid": "MG1" } } }), 21701, "sender: MG1"),
        (json!({ "to": "whatsapp:+33612345678" }), 21408, "channel: whatsapp to +33"),
        (json!({ "options": { "acme": { "MediaUrl": "u" } } }), 21622, "channel: MMS to +33"),
        (json!({ "to": "+18765550134" }), 21408, "channel: SMS to +1 876"),
        (json!({ "to": "messenger:12345678901" }), 63001, "alone"),
    ];
    for (fields, code, expected) in others {
        usual.with(fields).expect(400, json!({ "code": code }), expected);
    }
}

#[test]
fn each_of_notifys_errors_holds_up_only_what_it_is_about() {
    let uk = Table {
        vendor: vendor(Kind::GovukNotify, "from = '11111111-1111-4111-8111-111111111111'"),
        message: json!({ "to": "07400 123456", "vendor_template": TEMPLATE.to_uppercase() }),
    };
    let abroad = uk.with(json!({ "to": "+33612345678", "from": TEMPLATE }));
    let email = uk.with(json!({ "to": "ada@real.example", "reply_to": TEMPLATE }));
    let (template, sender) = (format!("template: {TEMPLATE}"), format!("sender: {TEMPLATE}"));
    let international_limit = "Exceeded send limits (international_sms: 100) for today";
    let rows = [
        (&abroad, 429, international_limit, "throttled channel: international SMS"),
        (&uk, 429, international_limit, "throttled alone"),
        (&uk, 429, "Exceeded send limits (sms: 250000) for today", "throttled channel: UK SMS"),
        (
            &abroad,
            429,
            "Exceeded send limits (sms: 50) for today",
            "throttled channel: international SMS",
        ),
        (&email, 429, "Exceeded send limits (email: 50) for today", "throttled channel: e-mail"),
        (
            &email,
            429,
            "Exceeded rate limit for key type LIVE of 3000 requests per 60 seconds",
            "throttled account",
        ),
        (&abroad, 400, "Cannot send to international mobile numbers", "channel: international SMS"),
        (&uk, 400, "Service is not allowed to send text messages", "channel: UK SMS"),
        (&email, 400, "Service is not allowed to send emails", "channel: e-mail"),
        (&uk, 400, "Template not found", &template),
        (&email, 400, "Template has been deleted", &template),
        (&uk, 400, "sms_sender_id 1 does not exist in database for service id 2", "account"),
        (&abroad, 400, "sms_sender_id 1 does not exist in database for service id 2", &sender),
        (&email, 400, "email_reply_to_id 1 does not exist in database for service id 2", &sender),
        (&uk, 400, "Can’t send to this recipient using a team-only API key", "alone"),
        (&uk, 400, "Can’t send to this recipient when service is in trial mode", "alone"),
        (&email, 400, "Send files by email has not been set up", "alone"),
        (&uk, 404, "No result found", "alone"),
        (&uk, 403, "Invalid token: API key not found", "account"),
        (&uk, 403, "Error: Your system clock must be accurate to within 30 seconds", "account"),
        (&uk, 400, "email template is not suitable for sms notification", "message"),
        (&uk, 400, "Missing personalisation: name", "message"),
        (&uk, 400, "Not a UK mobile number", "message"),
        (&uk, 400, "Your message is empty.", "message"),
        (&uk, 400, "sms_sender_id is not a valid UUID", "message"),
        (&uk, 500, "Internal server error", "doubt"),
        (&uk, 504, "Timeout serving request", "doubt"),
    ];
    for (table, status, text, expected) in rows {
        table.expect(status, json!({ "errors": [{ "message": text }] }), expected);
    }
}

#[test]
fn notifys_international_group_holds_no_number_that_notify_reads_as_british() {
    let table = Table::new(Kind::GovukNotify, json!({ "to": "" }));
    let channel = |to| table.with(json!({ "to": to })).group_name(GroupKind::Channel).unwrap();
    for to in ["+447400123456", "0044 7400 123456", "7400123456", "+07400123456", "+447781123456"] {
        assert_eq!(channel(to), "UK SMS", "{to}");
    }
    for to in ["+14155550134", "33612345678", "006591234567", "+77010000000"] {
        assert_eq!(channel(to), "international SMS", "{to}");
    }
}

#[test]
fn each_of_alibabas_errors_holds_up_only_what_it_is_about() {
    let usual =
        Table::new(Kind::AliyunSms, json!({ "to": "+8613900000000", "vendor_template": "SMS_1" }));
    let own = usual.with(json!({ "to": "+85291234567", "from": "商店" }));
    let rows = [
        (
            200,
            "isv.OUT_OF_SERVICE isv.AMOUNT_NOT_ENOUGH isv.ACCOUNT_ABNORMAL",
            "account",
            "account",
        ),
        (
            200,
            "isv.ACCOUNT_NOT_EXISTS isv.PRODUCT_UN_SUBSCRIPT isv.PRODUCT_UNSUBSCRIBE",
            "account",
            "account",
        ),
        (200, "isv.SECURITY_FROZEN_ACCOUNT isp.RAM_PERMISSION_DENY", "account", "account"),
        (
            400,
            "SignatureDoesNotMatch InvalidTimeStamp.Expired InvalidVersion",
            "account",
            "account",
        ),
        (400, "Throttling.User", "throttled account", "throttled account"),
        (
            200,
            "isv.SMS_SIGNATURE_ILLEGAL isv.SMS_SIGN_ILLEGAL isv.SIGN_STATE_ILLEGAL",
            "account",
            "sender: 商店",
        ),
        (
            200,
            "isv.SIGN_NAME_ILLEGAL isv.SIGNATURE_BLACKLIST isv.SMS_SIGN_EMOJI_ILLEGAL",
            "account",
            "sender: 商店",
        ),
        (200, "isv.SMS_TEMPLATE_ILLEGAL", "template: SMS_1", "template: SMS_1"),
        (200, "isv.DENY_IP_RANGE", "channel: mainland SMS", "channel: international SMS"),
        (
            200,
            "isv.DAY_LIMIT_CONTROL isv.MONTH_LIMIT_CONTROL",
            "throttled channel: mainland SMS",
            "throttled channel: international SMS",
        ),
        (200, "isv.BUSINESS_LIMIT_CONTROL", "throttled alone", "throttled alone"),
        (200, "isv.SMS_SIGNATURE_SCENE_ILLEGAL isv.SMS_TEST_NUMBER_LIMIT", "alone", "alone"),
        (
            200,
            "isv.MOBILE_NUMBER_ILLEGAL isv.BLACK_KEY_CONTROL_LIMIT isv.SMS_CONTENT_ILLEGAL",
            "message",
            "message",
        ),
        (
            200,
            "isv.TEMPLATE_MISSING_PARAMETERS isv.TEMPLATE_PARAMS_ILLEGAL isv.PARAM_LENGTH_LIMIT",
            "message",
            "message",
        ),
        (
            200,
            "isv.DOMESTIC_NUMBER_NOT_SUPPORTED isv.EXTEND_CODE_ERROR isv.INVALID_PARAMETERS",
            "message",
            "message",
        ),
        (200, "isp.SYSTEM_ERROR isv.SYSTEM_ERROR isp.GATEWAY_ERROR", "doubt", "doubt"),
        (400, "SignatureNonceUsed", "doubt", "doubt"),
        (503, "isv.SMS_TEMPLATE_ILLEGAL", "doubt", "doubt"),
    ];
    for (status, codes, for_usual, for_own) in rows {
        for code in codes.split(' ') {
            usual.expect(status, json!({ "Code": code }), for_usual);
            own.expect(status, json!({ "Code": code }), for_own);
        }
    }
}

#[test]
fn a_webhook_refuses_a_message_for_good_only_with_413_or_422() {
    let table = Table::new(Kind::Webhook, json!({ "to": "ada" }));
    let rows = [
        (&[400, 401, 402, 403, 404, 405, 410][..], "account"),
        (&[413, 422], "message"),
        (&[429], "throttled account"),
        (&[301, 408, 409, 500, 503], "doubt"),
    ];
    for (statuses, expected) in rows {
        for status in statuses {
            table.expect(*status, json!({}), expected);
        }
    }
}

#[test]
fn an_http_vendors_rules_hold_up_only_the_groups_that_they_name() {
    let usual =
        Table::new(Kind::Http, json!({ "to": "ada", "options": { "acme": { "stream": "main" } } }));
    let own = usual.with(json!({
        "to": "+33612345678", "from": "News", "vendor_template": "welcome",
        "options": { "acme": { "stream": "news" } },
    }));
    let rows = [
        (400, "sender", "account", "sender: News"),
        (200, "template", "alone", "template: welcome"),
        (429, "country", "throttled alone", "throttled channel: messages to +33"),
        (429, "stream", "throttled account", "throttled stream: news"),
        (429, "number", "throttled alone", "throttled alone"),
        (400, "key", "account", "account"),
        (400, "other", "message", "message"),
    ];
    for (status, error, for_usual, for_own) in rows {
        usual.expect(status, json!({ "error": error }), for_usual);
        own.expect(status, json!({ "error": error }), for_own);
    }
}

#[test]
fn the_configs_own_sender_is_our_account_even_if_a_notification_spells_it_out() {
    let postmark = Table::new(Kind::Postmark, json!({ "to": "ada@real.example" }));
    let configured = postmark.vendor.from.clone().unwrap();
    let same = postmark.with(json!({ "from": format!("Shop <{}>", configured.to_uppercase()) }));
    same.expect(422, json!({ "ErrorCode": 400 }), "account");
    assert_eq!(same.group_name(GroupKind::Sender), None);

    let resend = Table::new(Kind::Resend, json!({ "to": "ada@real.example" }));
    let same_domain =
        resend.with(json!({ "from": format!("x{}", resend.vendor.from.as_ref().unwrap()) }));
    same_domain.expect(403, json!({ "name": "validation_error" }), "account");
}

#[test]
fn no_groups_name_is_the_recipient_or_is_too_long_to_show() {
    let table = Table::new(Kind::Postmark, json!({ "to": "Ada <ada@real.example>" }));
    let long = format!("{}@shop.example", "a".repeat(200));
    for from in ["ADA@real.example", &long, "a\u{1b}[2J@shop.example"] {
        let table = table.with(json!({ "from": from }));
        table.expect(422, json!({ "ErrorCode": 400 }), "alone");
        assert_eq!(table.group_name(GroupKind::Sender), None);
    }
}
