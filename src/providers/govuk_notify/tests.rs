//! What the adapter makes of replies, with no network.

use serde_json::json;

use super::KIND;
use crate::{
    model::GroupKind,
    providers::tests::{ErrorCase, KEY, count_accepted, fingerprint, mock_vendor},
};

const TEMPLATE: &str = "f33517ff-2a88-4f6e-b855-c550268ce08a";

#[test]
fn each_of_notifys_errors_holds_up_only_what_it_is_about() {
    let uk = ErrorCase {
        vendor: mock_vendor(KIND, "from = '11111111-1111-4111-8111-111111111111'"),
        message: json!({ "to": "07400 123456", "vendor_template": TEMPLATE.to_uppercase() }),
    };
    let abroad = uk.with(json!({ "to": "+33612345678", "from": TEMPLATE }));
    let email = uk.with(json!({ "to": "ada@real.example", "reply_to": TEMPLATE }));
    let template = format!("template: {TEMPLATE}");
    let sender = format!("sender: {TEMPLATE}");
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
    for (case, status, text, expected) in rows {
        case.expect(status, json!({ "errors": [{ "message": text }] }), expected);
    }
}

#[test]
fn notifys_international_group_holds_no_number_that_notify_reads_as_british() {
    let case = ErrorCase::new(mock_vendor(KIND, ""), json!({ "to": "" }));
    let channel = |to| case.with(json!({ "to": to })).group_name(GroupKind::Channel).unwrap();
    for to in ["+447400123456", "0044 7400 123456", "7400123456", "+07400123456", "+447781123456"] {
        assert_eq!(channel(to), "UK SMS", "{to}");
    }
    for to in ["+14155550134", "33612345678", "006591234567", "+77010000000"] {
        assert_eq!(channel(to), "international SMS", "{to}");
    }
}

#[test]
fn a_search_for_duplicates_goes_by_key_and_lists_each_message_once() {
    let text = |id| json!({ "id": id, "reference": KEY, "status": "delivered" });
    let found = json!({ "notifications": [text("2"), text("1")] });
    assert_eq!(count_accepted(&mock_vendor(KIND, ""), "07400123456", true, &[found]), (2, 1));
}

#[test]
fn the_fingerprint_is_the_one_that_existing_ledgers_hold() {
    let keys = "account = 'live'\napi_key = 'k-11111111-1111-4111-8111-111111111111-\
                22222222-2222-4222-8222-222222222222'";
    assert_eq!(fingerprint(KIND, keys), 1_760_930_992_937_155_727);
}
