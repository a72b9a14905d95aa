//! What the adapter makes of replies, with no network.

use serde_json::json;

use super::KIND;
use crate::{
    model::GroupKind,
    providers::tests::{ErrorCase, KEY, count_accepted, fingerprint, mock_vendor},
};

#[test]
fn each_of_postmarks_errors_holds_up_only_what_it_is_about() {
    let usual = ErrorCase::new(mock_vendor(KIND, ""), json!({ "to": "ada@real.example" }));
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
fn no_groups_name_is_the_recipient_or_is_too_long_to_show() {
    let case = ErrorCase::new(mock_vendor(KIND, ""), json!({ "to": "Ada <ada@real.example>" }));
    let long = format!("{}@shop.example", "a".repeat(200));
    for from in ["ADA@real.example", &long, "a\u{1b}[2J@shop.example"] {
        let case = case.with(json!({ "from": from }));
        case.expect(422, json!({ "ErrorCode": 400 }), "alone");
        assert_eq!(case.group_name(GroupKind::Sender), None);
    }
}

#[test]
fn the_configs_own_sender_is_our_account_even_if_a_notification_spells_it_out() {
    let usual = ErrorCase::new(mock_vendor(KIND, ""), json!({ "to": "ada@real.example" }));
    let configured = usual.vendor.from.clone().unwrap();
    let same = usual.with(json!({ "from": format!("Shop <{}>", configured.to_uppercase()) }));
    same.expect(422, json!({ "ErrorCode": 400 }), "account");
    assert_eq!(same.group_name(GroupKind::Sender), None);
}

#[test]
fn a_search_for_duplicates_goes_by_key_and_lists_each_message_once() {
    let mail = |id| json!({ "MessageID": id, "Metadata": { "didsend": KEY }, "Status": "Sent" });
    let found = json!({ "TotalCount": 2, "Messages": [mail("2"), mail("1")] });
    assert_eq!(count_accepted(&mock_vendor(KIND, ""), "ada@shop.example", true, &[found]), (2, 1));
}

#[test]
fn the_fingerprint_is_the_one_that_existing_ledgers_hold() {
    let keys = "server_token = 't'";
    assert_eq!(fingerprint(KIND, keys), -1_711_167_835_173_402_925);
}
