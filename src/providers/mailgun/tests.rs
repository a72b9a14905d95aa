//! What the adapter makes of replies and events, with no network.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::{KIND, signature::MailgunSignature};
use crate::providers::{
    callback::{CallbackRequest, OfflineVerifier},
    common::verifiers::hmac_sha256,
    tests::{ErrorCase, KEY, count_accepted, fingerprint, is_absent, mock_vendor},
};

#[test]
fn each_of_mailguns_errors_holds_up_only_what_it_is_about() {
    let usual = ErrorCase::new(mock_vendor(KIND, ""), json!({ "to": "ada@real.example" }));
    let own = usual.with(json!({ "from": "news@shop", "vendor_template": "welcome" }));
    let barred = "Domain mg.shop.example is not allowed to send:";
    let rows = [
        (400, "'from' parameter is not a valid address".into(), "account", "message"),
        (400, "to parameter is not a valid address.".into(), "message", "message"),
        (400, "template 'welcome' not found".into(), "message", "template: welcome"),
        (
            400,
            format!("{barred} Sandbox subdomains are for test purposes only."),
            "account",
            "account",
        ),
        (403, format!("{barred} Account disabled"), "account", "account"),
        (404, "Domain not found: mg.shop.example".into(), "account", "account"),
        (
            420,
            format!("{barred} recipient limit exceeded"),
            "throttled account",
            "throttled account",
        ),
        (
            429,
            format!("{barred} account-requests-per-sec limit exceeded"),
            "throttled account",
            "throttled account",
        ),
        (200, "Mailgun Magnificent API".into(), "doubt", "doubt"),
        (500, format!("{barred} Account disabled"), "doubt", "doubt"),
    ];
    for (status, text, for_usual, for_own) in rows {
        usual.expect(status, json!({ "message": text }), for_usual);
        own.expect(status, json!({ "message": text }), for_own);
    }
}

#[test]
fn a_message_is_absent_only_after_an_empty_page() {
    let vendor = mock_vendor(KIND, "");
    let page = |key: &str, next: Value| {
        let event = json!({ "event": "accepted", "user-variables": { "didsend": key }, "message": { "headers": { "message-id": "m" } } });
        json!({ "items": [event], "paging": { "next": next } })
    };
    let link = json!("https://other.example/v3/mg.shop.example/events/abc");
    let end = json!({ "items": [] });
    let to = "ada@shop.example";

    assert_eq!(
        count_accepted(&vendor, to, false, &[page("", link.clone()), page(KEY, link.clone())]),
        (1, 2)
    );
    assert!(is_absent(&vendor, to, &[page("", link), end.clone()]));
    assert!(!is_absent(&vendor, to, &[page("", Value::Null)]));
    assert!(!is_absent(&vendor, "Ada@shop.example", &[end]));
}

#[test]
fn a_signature_is_good_for_one_event_and_only_while_it_is_recent() {
    let verifier = MailgunSignature::new(vec!["key".into()], Duration::from_mins(15));
    let post = |age: u64, token: &str, event: &str| {
        let timestamp = (SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() - age).to_string();
        (timestamp, token.to_owned(), event.to_owned())
    };
    let check = |(timestamp, token, event): &(String, String, String)| {
        let signature = hex::encode(hmac_sha256("key", format!("{timestamp}{token}").as_bytes()));
        let signature = json!({ "timestamp": timestamp, "token": token, "signature": signature });
        let body = json!({ "signature": signature, "event-data": { "event": event } }).to_string();
        verifier.is_genuine(&CallbackRequest {
            headers: &Default::default(),
            query: None,
            body: body.as_bytes(),
        })
    };
    let first = post(0, "a", "delivered");
    let other_event = (first.0.clone(), first.1.clone(), "failed".into());

    assert_eq!(
        [&first, &first, &other_event, &post(3600, "b", "delivered")].map(check),
        [true, true, false, false]
    );
}

#[test]
fn the_fingerprint_is_the_one_that_existing_ledgers_hold() {
    assert_eq!(
        fingerprint(KIND, "api_key = 'k'\ndomain = 'mg.shop.example'"),
        -1_963_677_762_051_042_399
    );
}
