//! What the adapter makes of replies and events, with no network.

use serde_json::{Value, json};

use super::{KIND, events::message_id};
use crate::{
    model::DeliveryReport,
    providers::tests::{
        ErrorCase, KEY, count_accepted, fingerprint, is_absent, mock_vendor, read_callback,
    },
};

const OTHER_KEY: &str = "11111111-1111-5111-9111-111111111111";

#[test]
fn each_of_sendgrids_errors_holds_up_only_what_it_is_about() {
    let usual = ErrorCase::new(mock_vendor(KIND, ""), json!({ "to": "ada@real.example" }));
    let own = usual.with(json!({ "from": "news@shop.example", "vendor_template": "d-1" }));
    let unverified = "The from address does not match a verified Sender Identity.";
    let rows = [
        (403, "from", unverified, "account", "sender: news@shop.example"),
        (
            400,
            "from.email",
            "The from email does not contain a valid address.",
            "account",
            "message",
        ),
        (400, "template_id", "The template_id must be a valid GUID", "alone", "template: d-1"),
        (
            400,
            "personalizations.0.to.0.email",
            "Does not contain a valid address.",
            "message",
            "message",
        ),
        (401, "", "Maximum credits exceeded", "account", "account"),
        (403, "", "The requestor's IP Address is not whitelisted", "account", "account"),
        (413, "", "", "message", "message"),
        (429, "", "too many requests", "throttled account", "throttled account"),
        (202, "", "a 202 with no X-Message-Id", "doubt", "doubt"),
        (500, "from", unverified, "doubt", "doubt"),
    ];
    for (status, field, text, for_usual, for_own) in rows {
        let body = json!({ "errors": [{ "field": field, "message": text }] });
        usual.expect(status, body.clone(), for_usual);
        own.expect(status, body, for_own);
    }
}

#[test]
fn a_message_is_absent_only_if_every_listed_message_is_shown_to_be_another() {
    let vendor = mock_vendor(KIND, "");
    let list =
        json!({ "messages": [{ "sg_message_id": "1.recvd-a" }, { "sg_message_id": "2.recvd-a" }] });
    let detail = |id: u8, key: Value| json!({ "sg_message_id": format!("{id}.recvd-a"), "status": "delivered", "custom_args": { "didsend": key } });
    let pages = |second| [list.clone(), detail(1, json!(OTHER_KEY)), detail(2, second)];

    assert_eq!(count_accepted(&vendor, "ada@shop.example", false, &pages(json!(KEY))), (1, 3));
    assert!(is_absent(&vendor, "ada@shop.example", &pages(json!(OTHER_KEY))));
    assert!(!is_absent(&vendor, "ada@shop.example", &pages(Value::Null)));
    for unusual in ["Ada@shop.example", "o'brien@shop.example"] {
        assert!(!is_absent(&vendor, unusual, &[json!({ "messages": [] })]));
    }
}

#[test]
fn each_event_reports_on_its_own_recipient() {
    let events = json!([
        { "event": "bounce", "type": "bounce", "email": "a@b.example", "didsend": KEY },
        { "event": "bounce", "type": "blocked", "email": "c@b.example" },
        { "event": "account_status_change" },
    ]);
    assert_eq!(
        read_callback(&mock_vendor(KIND, ""), &events),
        [
            (true, DeliveryReport::HARD_BOUNCE.about("a@b.example")),
            (false, DeliveryReport::SOFT_BOUNCE.about("c@b.example"))
        ]
    );
}

#[test]
fn every_recipients_id_gives_the_id_of_the_send_or_none() {
    let ids = ["Ab-c.recvd-5f-1-6A.0", "14c.dfd.64b.filter0001.16.0", "filter0093p1las1.9128.57.0"];
    assert_eq!(
        ids.map(|id| message_id(&json!(id))),
        [Some("Ab-c".into()), Some("14c.dfd.64b".into()), None]
    );
}

#[test]
fn the_fingerprint_is_the_one_that_existing_ledgers_hold() {
    assert_eq!(fingerprint(KIND, "api_key = 'k'"), -5_700_374_604_132_505_934);
}
