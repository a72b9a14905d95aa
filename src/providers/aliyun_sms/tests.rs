//! What the adapter makes of replies, with no network.

use serde_json::json;

use super::KIND;
use crate::providers::tests::{ErrorCase, KEY, count_accepted, fingerprint, mock_vendor};

#[test]
fn each_of_alibabas_errors_holds_up_only_what_it_is_about() {
    let usual = ErrorCase::new(
        mock_vendor(KIND, ""),
        json!({ "to": "+8613900000000", "vendor_template": "SMS_1" }),
    );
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
fn alibabas_lookup_counts_through_every_page_and_not_a_record_that_moved_to_the_next() {
    let page = |sent_at: &str| {
        let mut rows = vec![json!({ "OutId": "", "SendStatus": 3 }); 49];
        rows.push(json!({ "OutId": KEY, "SendStatus": 3, "SendDate": sent_at }));
        json!({ "Code": "OK", "TotalCount": 150, "SmsSendDetailDTOs": { "SmsSendDetailDTO": rows } })
    };
    let pages = ["2031-01-10 11:59:00", "2031-01-10 11:59:00", "2031-01-10 11:50:00"].map(page);
    assert_eq!(count_accepted(&mock_vendor(KIND, ""), "13900000000", true, &pages), (2, 3));
    assert_eq!(count_accepted(&mock_vendor(KIND, ""), "13900000000", false, &pages), (1, 1));
}

#[test]
fn the_fingerprint_is_the_one_that_existing_ledgers_hold() {
    let keys = "access_key_id = 'i'\naccess_key_secret = 's'";
    assert_eq!(fingerprint(KIND, keys), -6_361_491_479_356_146_686);
}
