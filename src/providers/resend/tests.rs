//! What the adapter makes of replies, with no network.

use serde_json::json;

use super::KIND;
use crate::providers::tests::{ErrorCase, fingerprint, mock_vendor};

#[test]
fn each_of_resends_errors_holds_up_only_what_it_is_about() {
    let usual = ErrorCase::new(mock_vendor(KIND, ""), json!({ "to": "ada@real.example" }));
    let own = usual.with(json!({ "from": "News <a@Shpo.example>", "vendor_template": "welcome" }));
    let invalid = "validation_error";
    let sender = "sender: shpo.example";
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
fn a_sender_at_the_configs_own_domain_is_our_account() {
    let usual = ErrorCase::new(mock_vendor(KIND, ""), json!({ "to": "ada@real.example" }));
    let same_domain =
        usual.with(json!({ "from": format!("x{}", usual.vendor.from.as_ref().unwrap()) }));
    same_domain.expect(403, json!({ "name": "validation_error" }), "account");
}

#[test]
fn the_fingerprint_is_the_one_that_existing_ledgers_hold() {
    let keys = "api_key = 'k'";
    assert_eq!(fingerprint(KIND, keys), 4_529_363_363_647_850_521);
}
