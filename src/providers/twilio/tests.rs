//! What the adapter makes of replies, with no network.

use serde_json::json;

use super::KIND;
use crate::providers::tests::{ErrorCase, fingerprint, mock_vendor};

#[test]
fn each_of_twilios_errors_holds_up_only_what_it_is_about() {
    let usual = ErrorCase::new(mock_vendor(KIND, ""), json!({ "to": "+33612345678" }));
    let own = usual.with(json!({ "from": "+1 (555) 000-0009", "vendor_template": "HX1" }));
    let sender = "sender: +15550000009";
    let channel = "channel: SMS to +33";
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
fn the_fingerprint_is_the_one_that_existing_ledgers_hold() {
    let keys = "account_sid = 'AC00000000000000000000000000000000'\nauth_token = 't'";
    assert_eq!(fingerprint(KIND, keys), 6_024_554_785_330_691_744);
}
