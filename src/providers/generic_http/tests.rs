//! What the adapter makes of replies, with no network.

use serde_json::{Value, json};

use super::KIND;
use crate::providers::tests::{ErrorCase, KEY, count_accepted, fingerprint, vendor_in};

const CONFIG: &str = r#"
    [vendors.acme]
    kind = "http"
    from = "Shop"
    [vendors.acme.send]
    url = "https://acme.example/send"
    json = { key = "{{ idempotency_key }}", to = "{{ to }}", from = "{{ from }}", template = "{{ vendor_template }}", stream = "main" }
    message_id = "$.id"
    replies = [
      { status = 400, path = "$.error", equals = "sender", means = "access_refused", group = "from" },
      { status = 200, path = "$.error", equals = "template", means = "access_refused", group = "vendor_template" },
      { status = 429, path = "$.error", equals = "country", means = "throttled", group = "country" },
      { status = 429, path = "$.error", equals = "stream", means = "throttled", group = "options.stream" },
      { status = 429, path = "$.error", equals = "number", means = "recipient_throttled" },
      { status = 400, path = "$.error", equals = "key", means = "access_refused" },
    ]
    [vendors.acme.lookup]
    url = "https://acme.example/messages?to={{ to }}"
    pages = { next = "$.next", parameter = "after" }
    records = "$.messages"
    status = "$.status"
    reference = "$.key"
    message_id = "$.id"
    sent = ["sent"]
    settle = "1m"
    retention = "1d"
"#;

#[test]
fn an_http_vendors_rules_hold_up_only_the_groups_that_they_name() {
    let usual = ErrorCase::new(
        vendor_in(CONFIG),
        json!({ "to": "ada", "options": { "acme": { "stream": "main" } } }),
    );
    let own = usual.with(json!({
        "to": "+33612345678", "from": "News", "vendor_template": "welcome",
        "options": { "acme": { "stream": "news" } },
    }));
    let rows = [
        (400, "sender", "account", "sender: News"),
        (200, "template", "alone", "template: welcome"),
        (429, "country", "throttled alone", "throttled channel: messages to +33"),
        (429, "stream", "throttled account", "throttled stream: news"),
        (429, "number", "throttled alone", "throttled alone"),
        (400, "key", "account", "account"),
        (400, "other", "message", "message"),
    ];
    for (status, error, for_usual, for_own) in rows {
        usual.expect(status, json!({ "error": error }), for_usual);
        own.expect(status, json!({ "error": error }), for_own);
    }
}

#[test]
fn an_http_lookup_counts_through_every_page_and_not_a_record_that_moved_to_the_next() {
    let page = |id: &str, next: Value| json!({ "messages": [{ "id": id, "key": KEY, "status": "sent" }], "next": next });
    let pages = [page("2", json!("a")), page("2", json!("b")), page("1", Value::Null)];
    assert_eq!(count_accepted(&vendor_in(CONFIG), "ada", true, &pages), (2, 3));
    assert_eq!(count_accepted(&vendor_in(CONFIG), "ada", false, &pages), (1, 1));

    let with_no_way_on = [page("2", json!("a")), page("1", json!({}))];
    assert_eq!(count_accepted(&vendor_in(CONFIG), "ada", true, &with_no_way_on), (2, 2));
}

#[test]
fn the_fingerprint_is_the_one_that_existing_ledgers_hold() {
    let keys = "send.url = 'https://acme.example/send/{{ to }}'\nsend.message_id = '$.id'\n\
                send.json = { ref = 'ds:{{ idempotency_key }}', text = '{{ body }}' }\n\
                idempotency = { header = 'Key', window = '1h' }";
    assert_eq!(fingerprint(KIND, keys), -7_919_758_086_375_676_397);
}
