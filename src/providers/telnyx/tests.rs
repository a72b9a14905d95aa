//! What the adapter makes of replies, with no network.

use serde_json::json;

use super::KIND;
use crate::providers::tests::{ErrorCase, fingerprint, mock_vendor};

#[test]
fn each_of_telnyxs_errors_holds_up_only_what_it_is_about_and_an_unknown_422_is_doubt() {
    let usual = ErrorCase::new(mock_vendor(KIND, ""), json!({ "to": "+33612345678" }));
    let own = usual
        .with(json!({ "from": "News", "options": { "acme": { "messaging_profile_id": "p" } } }));
    let country = "channel: SMS to +33";
    let rows = [
        (401, "10009", "account", "account"),
        (400, "20100", "account", "account"),
        (400, "40305", "account", "sender: News"),
        (403, "40312", "account", "stream: p"),
        (429, "40333", "throttled account", "throttled stream: p"),
        (400, "40309", country, country),
        (403, "40300", "message", "message"),
        (422, "40310", "message", "message"),
        (429, "10011", "throttled account", "throttled account"),
        (422, "10027", "doubt", "doubt"),
        (409, "10036", "doubt", "doubt"),
        (500, "10007", "doubt", "doubt"),
    ];
    for (status, code, for_usual, for_own) in rows {
        usual.expect(status, json!({ "errors": [{ "code": code }] }), for_usual);
        own.expect(status, json!({ "errors": [{ "code": code }] }), for_own);
    }
}

#[test]
fn the_fingerprint_is_the_one_that_existing_ledgers_hold() {
    assert_eq!(fingerprint(KIND, "api_key = 'k'"), -1_023_239_676_777_381_654);
}
