//! What the adapter makes of replies, with no network.

use serde_json::json;

use super::KIND;
use crate::providers::tests::{ErrorCase, fingerprint, mock_vendor};

#[test]
fn a_webhook_refuses_a_message_for_good_only_with_413_or_422() {
    let case = ErrorCase::new(mock_vendor(KIND, ""), json!({ "to": "ada" }));
    let rows = [
        (&[400, 401, 402, 403, 404, 405, 410][..], "account"),
        (&[413, 422], "message"),
        (&[429], "throttled account"),
        (&[301, 408, 409, 500, 503], "doubt"),
    ];
    for (statuses, expected) in rows {
        for status in statuses {
            case.expect(*status, json!({}), expected);
        }
    }
}

#[test]
fn the_fingerprint_is_the_one_that_existing_ledgers_hold() {
    let keys = "url = 'https://acme.example/hook'\nidempotency.window = '1h'\n\
                signing_secrets = ['whsec_AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA']";
    assert_eq!(fingerprint(KIND, keys), -6_725_726_964_012_881_478);
}
