//! Submitting, reading and cancelling notifications through the HTTP API.

use std::io::{Read, Write};

use futures_util::future::join_all;

use crate::rig::*;

/// The notification `n` to [`TO`], with these fields added or replaced.
fn n_with(fields: Value) -> Value {
    with_fields(json!({ "id": "n", "to": TO, "body": "Hello" }), fields)
}

#[tokio::test]
async fn a_hundred_submissions_of_one_id_make_one_message_and_another_body_conflicts() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.serve().await;

    let answers = join_all((0..100).map(|_| gateway.submit(n_with(json!({}))))).await;

    let count = |status| {
        answers.iter().filter(|(code, record)| *code == status && record["id"] == "n").count()
    };
    assert_eq!((count(202), count(200)), (1, 99));
    let (code, problem) = gateway.submit(n_with(json!({ "body": "Another" }))).await;
    assert_eq!((code, &problem["field"]), (409, &json!("id")));
    gateway.wait_for("n", "SENT").await;
    assert_eq!(rig.calls_and_deliveries(TO), (1, 1));
    assert_contains(gateway.metrics().await, &["didsend_duplicates_skipped_total 99\n"]);
}

#[tokio::test]
async fn spelling_defaults_and_scheduling_do_not_make_a_conflict() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway =
        rig.set("[vendors.acme]\nfrom = 'Shop'\nsend.json.from = '{{ from }}'").serve().await;
    let post = async |json: &'static str| {
        status_and_json(gateway.post("/v1/notifications").body(json)).await
    };
    assert_eq!(
        post(r#"{"id":"7","to":"a","body":"é","order":{"id":"1"},"labels":{"k":"first"}}"#).await.0,
        202
    );
    let same = [
        r#"{ "order": {"id": 1, "cancelled": false}, "body": "\u00e9", "to": "a", "id": 7 }"#,
        r#"{"id":"7","to":"a","body":"é","order":{"id":"1"},"route":"acme","from":"Shop","schema_version":1}"#,
        r#"{"id":"7","to":"a","body":"é","order":{"id":"1"},"subject":null,"headers":{},"attachments":[],"prepare":false}"#,
        r#"{"id":"7","to":"a","body":"é","order":{"id":"1"},"labels":{"k":"v"},"priority":"low","send_at":"2099-01-01T00:00:00Z"}"#,
    ];
    for json in same {
        let (code, record) = post(json).await;
        assert_eq!(
            (code, &record["labels"], &record["send_at"]),
            (200, &json!({ "k": "first" }), &Value::Null),
            "{json}"
        );
    }
    assert_eq!(
        post(r#"{"id":"7","to":"a","body":"é","order":{"id":"1"},"from":"Other"}"#).await.0,
        409
    );
    assert_eq!(
        post(r#"{"id":"7","to":"a","body":"é","order":{"id":"1","version":2}}"#).await.0,
        409
    );
}

#[tokio::test]
async fn a_resubmission_is_a_duplicate_even_if_the_current_config_would_refuse_it() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.serve().await;
    gateway.send("n", TO).await;
    gateway.stop().await;

    let gateway = rig.add_vendor("second", "MOCK").serve().await;

    assert_eq!(gateway.submit(n_with(json!({}))).await.0, 200);
    let (code, problem) = gateway.submit(n_with(json!({ "id": "new" }))).await;
    assert_eq!(
        (code, &problem["detail"]),
        (422, &json!("`route` is required; use one of acme, second"))
    );
}

#[tokio::test]
async fn a_bad_field_is_named_in_a_problem_document_and_nothing_is_stored() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.set("vendors.acme.send.json.data = '{{ data }}'").serve().await;
    let nested = |depth| (1..depth).fold(json!({ "a": 1 }), |inner, _| json!({ "a": inner }));
    let cases = [
        (json!({ "id": null }), "id", "is required"),
        (json!({ "id": ".." }), "id", "must not be"),
        (json!({ "id": 1.5 }), "id", "text or a whole number"),
        (json!({ "id": "é".repeat(256) }), "id", "at most 255"),
        (json!({ "to": " " }), "to", "is required"),
        (json!({ "to": 15550100 }), "to", "plus sign and zeros"),
        (json!({ "to": ["a", "b"] }), "to[0]", "only an e-mail can have several recipients"),
        (json!({ "to": "a\r\nBcc: b" }), "to", "one line"),
        (json!({ "body": "" }), "body", "is required"),
        (json!({ "body": "a\0b" }), "body", "NUL"),
        (json!({ "labels": { "a\0": "b" } }), "labels", "NUL"),
        (json!({ "labels": { "a": 1 } }), "labels", "text values"),
        (json!({ "subjet": "Hi" }), "subjet", "did you mean `subject`?"),
        (json!({ "subject": "Hi" }), "subject", "cannot be carried by `acme`"),
        (json!({ "route": "other" }), "route", "use one of acme"),
        (json!({ "options": { "acme": { "TO": "x" } } }), "options.acme.TO", "would override"),
        (
            json!({ "options": { "acme": { "reference": "x" } } }),
            "options.acme.reference",
            "would override",
        ),
        (json!({ "options": { "other": { "a": 1 } } }), "options.other", "not on its route"),
        (json!({ "send_at": "2031-01-31 09:00" }), "send_at", "no time zone"),
        (
            json!({ "send_at": "2031-01-02T00:00:00Z", "expires_at": "2031-01-01T00:00:00Z" }),
            "expires_at",
            "later than",
        ),
        (json!({ "priority": "urgent" }), "priority", "high, normal or low"),
        (json!({ "schema_version": 2 }), "schema_version", "must be 1"),
        (json!({ "order": { "id": "1", "status": "x" } }), "order.status", "is not a field"),
        (json!({ "order": { "id": "1", "cancelled": true }, "to": null }), "to", "is required"),
        (json!({ "order": { "id": " " } }), "order.id", "is required"),
        (json!({ "prepare": "yes" }), "prepare", "true or false"),
        (json!({ "data": nested(32) }), "data", "more than 32 deep"),
        (json!({ "data": { "n": 1e30 } }), "data", "too large to keep exactly"),
    ];
    for (fields, field, message) in cases {
        let response =
            gateway.post("/v1/notifications").json(&n_with(fields)).send().await.unwrap();
        assert_eq!(response.headers()["content-type"], "application/problem+json");
        let problem: Value = response.json().await.unwrap();
        assert_eq!(
            (&problem["status"], &problem["field"]),
            (&json!(422), &json!(field)),
            "{problem}"
        );
        assert_contains(problem["detail"].as_str().unwrap(), &[message]);
    }
    let very_deep = format!(
        r#"{{"id":"n","to":"a","body":"b","data":{}{}}}"#,
        "[".repeat(10_000),
        "]".repeat(10_000)
    );
    let raw = [
        ("{\"id\":", 400),
        ("[]", 400),
        ("", 400),
        (r#"{"id":"n","to":"a","to":"b","body":"c"}"#, 422),
        (&very_deep, 422),
    ];
    for (body, code) in raw {
        assert_eq!(
            status_and_json(gateway.post("/v1/notifications").body(body.to_owned())).await.0,
            code
        );
    }
    assert_eq!(gateway.fetch("/v1/notifications").await, json!({ "items": [], "next": null }));
    gateway.accept(n_with(json!({ "data": nested(31) }))).await;
}

#[tokio::test]
async fn a_batch_answers_each_item_in_order_and_a_bad_item_affects_no_other() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.serve().await;
    let item = |id: &str, body: &str| json!({ "id": id, "to": id, "body": body });
    let batch = json!([
        item("a", "x"),
        item("a", "x"),
        item("a", "y"),
        item("b", "\0"),
        7,
        item("c", "\\u0000")
    ]);

    let (code, answer) = status_and_json(gateway.post("/v1/batches").json(&batch)).await;

    let results = answer["results"].as_array().unwrap().iter();
    let results: Vec<_> = results
        .map(|result| json!([result["id"], result["status"], result["problem"]["field"]]))
        .collect();
    let expected = json!([
        ["a", 202, null],
        ["a", 200, null],
        ["a", 409, "id"],
        ["b", 422, "body"],
        [null, 400, null],
        ["c", 202, null]
    ]);
    assert_eq!((code, json!(results)), (200, expected));
    rig.wait_for_calls(2).await;
    let mut bodies: Vec<_> =
        rig.mock.record().delivered.into_iter().map(|message| message.body).collect();
    bodies.sort();
    assert_eq!(bodies, ["\\u0000", "x"]);
}

#[tokio::test]
async fn serde_jsons_reserved_name_is_refused_as_a_field_name_and_allowed_as_text() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.serve().await;
    let reserved = "$serde_json::private::RawValue";
    let named = json!({ "id": "a", "to": "a", "body": "x", "labels": { reserved: "1" } });

    for (path, body) in [("/v1/notifications", &named), ("/v1/batches", &json!([named]))] {
        let (code, problem) = status_and_json(gateway.post(path).json(body)).await;
        assert_eq!(code, 400, "{problem}");
        assert!(problem["detail"].as_str().unwrap().contains(reserved), "{problem}");
    }
    gateway.submit(json!({ "id": "b", "to": "b", "body": reserved })).await;

    rig.wait_for_calls(1).await;
    let delivered = rig.mock.record().delivered;
    assert_eq!(delivered.iter().map(|message| &message.body).collect::<Vec<_>>(), [reserved]);
}

#[tokio::test]
async fn a_request_over_a_size_limit_is_refused_before_its_body_is_sent() {
    // SQLite only. On a busy machine, a debug build takes so long over 14 MiB that PostgreSQL ends
    // its transaction as if the gateway had frozen.
    let rig = Rig::on_sqlite(VendorOffers::Nothing).await;
    let gateway = rig.serve().await;
    for (path, limit) in [("notifications", 14 << 20), ("batches", 16 << 20)] {
        let mut socket =
            std::net::TcpStream::connect(gateway.url.trim_start_matches("http://")).unwrap();
        write!(
            socket,
            "POST /v1/{path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n",
            limit + 1
        )
        .unwrap();
        let mut status_line = [0; 12];
        socket.read_exact(&mut status_line).unwrap();
        assert_eq!(&status_line, b"HTTP/1.1 413");
    }
    let batch =
        async |items: Vec<Value>| status_and_json(gateway.post("/v1/batches").json(&items)).await;
    assert_eq!(batch(vec![json!({}); 1001]).await.0, 413);
    assert_eq!(batch(vec![json!({}); 1000]).await.0, 200);
    let sized = |length| n_with(json!({ "body": "x".repeat(length) }));
    for (length, status) in [(14 << 20, 413), ((14 << 20) - 100, 202)] {
        assert_eq!(gateway.submit_batch([sized(length)]).await, [status]);
    }
}

#[tokio::test]
async fn any_id_can_be_fetched_and_keeps_every_character() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.serve().await;
    let digits = "123456789012345678901234567890";
    let huge =
        gateway.post("/v1/notifications").body(format!(r#"{{"id":{digits},"to":"a","body":"b"}}"#));
    assert_eq!(status_and_json(huge).await.1["id"], digits);
    for id in ["007", "a/b?c#d", "50% é+😀", "'; DROP TABLE history; --", "a/cancel"] {
        gateway.send(id, "007").await;
        let encoded = percent_encoding::utf8_percent_encode(id, percent_encoding::NON_ALPHANUMERIC)
            .to_string();
        let record = gateway.fetch_record(&encoded).await;
        assert_eq!((&record["id"], &record["to"]), (&json!(id), &json!("007")));
    }
    for path in ["/v1/notifications/7", "/v2"] {
        assert_eq!(status_and_json(gateway.get(path)).await.1["status"], 404);
    }
}

#[tokio::test]
async fn a_list_can_be_filtered_and_paged() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    rig.mock.script("+2", [lose_reply()]);
    let gateway = rig.serve().await;
    for number in 1..=5 {
        let id = number.to_string();
        let labels = json!({ "odd": (number % 2 == 1).to_string() });
        let order = json!({ "id": format!("o{}", number / 2) });
        gateway.accept(json!({ "id": id, "to": format!("+{id}"), "body": "x", "labels": labels, "order": order })).await;
        gateway.wait_until_idle(&id).await;
    }
    let list = async |query: &str| {
        let page = gateway.fetch(&format!("/v1/notifications?{query}")).await;
        let ids =
            page["items"].as_array().unwrap().iter().map(|record| record["id"].as_str().unwrap());
        (ids.collect::<String>(), page["next"].clone())
    };
    let cases = [
        ("state=UNKNOWN&limit=100&cursor=", "2"),
        ("state=sent&label=odd=true", "531"),
        ("to=%2B4", "4"),
        ("to=+4", "4"),
        ("order=o1", "32"),
        ("vendor=acme&vendor_message_id=msg-3", "3"),
        ("vendor=other", ""),
        ("older_than=1h", ""),
        ("newer_than=1h&limit=5", "54321"),
    ];
    for (query, ids) in cases {
        assert_eq!(list(query).await, (ids.into(), Value::Null), "{query}");
    }
    let (first, next) = list("limit=3").await;
    assert_eq!(
        [first, list(&format!("limit=3&cursor={}", next.as_str().unwrap())).await.0],
        ["543", "21"]
    );
    for (query, field) in [
        ("state=lost", "state"),
        ("limit=0", "limit"),
        ("cursor=x", "cursor"),
        ("stat=SENT", "stat"),
    ] {
        let (code, problem) =
            status_and_json(gateway.get(&format!("/v1/notifications?{query}"))).await;
        assert_eq!((code, &problem["field"]), (400, &json!(field)));
    }
    let counts = json!({ "PREPARED": 0, "PENDING": 0, "SENDING": 0, "SENT": 4, "UNKNOWN": 1, "FAILED": 0, "SKIPPED": 0 });
    assert_eq!(gateway.fetch("/v1/stats").await, json!({ "states": counts }));
}

#[tokio::test]
async fn a_cancel_says_whether_the_message_may_still_have_gone_out() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.serve_with_unknown([lose_reply()]).await;
    gateway.accept(n_with(json!({ "id": "later", "send_at": "2099-01-01T00:00:00Z" }))).await;
    gateway.send("sent", "sent").await;
    gateway.wait_for("sent", "SENT").await;

    let cases = [
        ("later", 200, json!("SKIPPED")),
        ("later", 200, json!("SKIPPED")),
        ("n", 200, json!("UNKNOWN")),
        ("sent", 409, Value::Null),
        ("none", 404, Value::Null),
    ];
    for (id, code, state) in cases {
        let (actual_code, record) = gateway.cancel(id).await;
        assert_eq!((actual_code, &record["state"]), (code, &state), "{id}");
    }
}

#[tokio::test]
async fn without_api_keys_a_cross_site_request_is_refused() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.serve().await;
    let foreign = [
        ("host", "shop.example"),
        ("host", "localhost.shop.example"),
        ("origin", "https://shop.example"),
        ("origin", "http://localhost:3000"),
        ("origin", "null"),
    ];
    for (header, value) in foreign {
        for request in [
            gateway.post("/v1/notifications").json(&n_with(json!({}))),
            gateway.get("/v1/notifications"),
        ] {
            assert_eq!(
                status_and_json(request.header(header, value)).await.0,
                403,
                "{header}: {value}"
            );
        }
    }
    for (header, value) in
        [("host", "localhost:8080"), ("host", "[::1]:8080"), ("origin", &gateway.url)]
    {
        let answer = status_and_json(gateway.get("/v1/notifications").header(header, value)).await;
        assert_eq!(answer, (200, json!({ "items": [], "next": null })));
    }
}

#[tokio::test]
async fn metrics_can_have_a_listener_of_their_own() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway =
        rig.set("metrics_listen = '127.0.0.1:0'\ntenants.a.api_keys = ['key']").serve().await;
    let address = gateway.logged("listening")[0]["metrics"].as_str().unwrap().to_owned();
    let get = async |path| client().get(format!("http://{address}{path}")).send().await.unwrap();

    assert_contains(
        get("/metrics").await.text().await.unwrap(),
        &["didsend_unknown{vendor=\"acme\"} 0\n"],
    );
    assert_eq!(get("/v1/stats").await.status(), 404);
    assert_eq!(status_and_json(gateway.get("/metrics").bearer_auth("key")).await.0, 404);
}
