//! What the adapter makes of replies and logs, with no network.

use serde_json::json;

use super::KIND;
use crate::providers::tests::{
    ErrorCase, KEY, count_accepted, fingerprint, is_absent, mock_vendor,
};

const TO: &str = "+33612345678";

#[test]
fn each_rejection_within_a_200_holds_up_only_what_it_is_about() {
    let usual = ErrorCase::new(mock_vendor(KIND, ""), json!({ "to": TO }));
    let own = usual.with(json!({ "from": "News" }));
    let country = "channel: SMS to +33";
    let rows = [
        ("PENDING", "PENDING_ACCEPTED", "accepted", "accepted"),
        ("REJECTED", "REJECTED_DESTINATION", "message", "message"),
        ("REJECTED", "REJECTED_DND", "message", "message"),
        ("REJECTED", "REJECTED_NOT_ENOUGH_CREDITS", "account", "account"),
        ("REJECTED", "REJECTED_SOURCE", "account", "sender: News"),
        ("REJECTED", "REJECTED_ROUTE_NOT_AVAILABLE", country, country),
        ("REJECTED", "REJECTED_FLOODING_FILTER", "throttled alone", "throttled alone"),
        ("REJECTED", "REJECTED_DESTINATION_NOT_REGISTERED", "alone", "alone"),
        ("REJECTED", "REJECTED_DUPLICATE_MESSAGE_ID", "doubt", "doubt"),
        ("REJECTED", "REJECTED_SYSTEM_ERROR", "doubt", "doubt"),
        ("NEW", "NEW_STATUS", "doubt", "doubt"),
    ];
    for (group, name, for_usual, for_own) in rows {
        let body = json!({ "messages": [{ "messageId": KEY, "status": { "groupName": group, "name": name } }] });
        usual.expect(200, body.clone(), for_usual);
        own.expect(200, body, for_own);
    }
    for (status, expected) in
        [(400, "message"), (401, "account"), (429, "throttled account"), (500, "doubt")]
    {
        usual.expect(status, json!({ "errorCode": format!("E{status}") }), expected);
    }
}

#[test]
fn a_rejected_repeat_hides_no_sent_message_and_two_logs_under_one_id_are_two_messages() {
    let vendor = mock_vendor(KIND, "");
    let log = |group, name| json!({ "messageId": KEY, "destination": &TO[1..], "status": { "groupName": group, "name": name } });
    let sent = log("DELIVERED", "DELIVERED_TO_HANDSET");
    let repeat = log("REJECTED", "REJECTED_DUPLICATE_MESSAGE_ID");

    assert_eq!(count_accepted(&vendor, TO, false, &[json!({ "results": [repeat, sent] })]), (1, 1));
    assert_eq!(count_accepted(&vendor, TO, true, &[json!({ "results": [sent, sent] })]), (2, 1));
    assert!(!is_absent(&vendor, TO, &[json!({ "results": [repeat] })]));
    assert!(is_absent(
        &vendor,
        TO,
        &[json!({ "results": [log("REJECTED", "REJECTED_NOT_ENOUGH_CREDITS")] })]
    ));
}

#[test]
fn the_fingerprint_is_the_one_that_existing_ledgers_hold() {
    assert_eq!(fingerprint(KIND, "api_key = 'k'"), 5_969_387_298_611_400_375);
}
