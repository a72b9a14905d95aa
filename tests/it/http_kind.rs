//! The `http` kind's multipart bodies, lists of recipients, message IDs in headers, and OAuth 2.

use std::sync::{Arc, Mutex};

use axum::{Router, body::Bytes, http::HeaderMap, routing::post};
use mail_parser::{MessageParser, MimeHeaders};

use crate::rig::*;

type Requests = Arc<Mutex<Vec<(HeaderMap, Bytes)>>>;

/// A rig whose vendor has these lines in its `send` table. The vendor answers with an ID in a header
/// and no body, or with 401 to the token `expired`.
async fn rig_sending(send: &str) -> (Rig, Requests) {
    let requests = Requests::default();
    let shared = requests.clone();
    let answer = async move |headers: HeaderMap, body: Bytes| {
        let is_expired =
            headers.get("authorization").is_some_and(|value| value == "Bearer expired");
        shared.lock().unwrap().push((headers, body));
        let status = axum::http::StatusCode::from_u16(if is_expired { 401 } else { 202 }).unwrap();
        (status, [("x-message-id", "m1")])
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, Router::new().route("/", post(answer))).into_future());
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.unset("vendors.acme.send").set(&format!(
        "[vendors.acme.send]\nurl = 'http://{address}/'\nmessage_id_header = 'X-Message-Id'\n{send}"
    ));
    (rig, requests)
}

async fn send_one(rig: &Rig, requests: &Requests, notification: Value) -> (HeaderMap, Bytes) {
    let gateway = rig.serve().await;
    gateway.accept(notification).await;
    assert_eq!(gateway.wait_for("n", "SENT").await["vendor_message_id"], "m1");
    requests.lock().unwrap().pop().unwrap()
}

#[tokio::test]
async fn a_multipart_body_has_a_part_for_each_recipient_and_each_file() {
    let fields = "to = '{{ to }}', bcc = '{{ bcc }}', text = '{{ body }}', file = '{{ attachments }}', image = '{{ inline_images }}'";
    let (rig, requests) = rig_sending(&format!("multipart = {{ {fields} }}")).await;
    let notification = json!({
        "id": "n", "to": ["a@example.com", "b@example.com"], "body": "Grüße\r\n--",
        "attachments": order_mail("n")["attachments"],
    });

    let (headers, body) = send_one(&rig, &requests, notification).await;

    let head = format!("Content-Type: {}\r\n\r\n", headers["content-type"].to_str().unwrap());
    let mime = [head.as_bytes(), &body].concat();
    let form = MessageParser::default().parse(&mime).unwrap();
    let mut parts: Vec<_> = form.parts[1..]
        .iter()
        .map(|part| {
            (part.content_disposition().unwrap().attribute("name").unwrap(), part.contents())
        })
        .collect();
    parts.sort_unstable();
    let expected: [(_, &[u8]); 5] = [
        ("file", PDF),
        ("image", LOGO),
        ("text", "Grüße\r\n--".as_bytes()),
        ("to", b"a@example.com"),
        ("to", b"b@example.com"),
    ];
    assert_eq!(parts, expected);
}

#[tokio::test]
async fn recipients_go_as_a_list_as_objects_as_joined_text_or_as_repeated_fields() {
    let cases = [
        (
            "json = { to = '{{ to }}', cc = '{{ cc }}', text = '{{ body }}' }",
            r#"{"cc":["b@x.example","c@x.example"],"text":"Hi","to":"a@x.example"}"#,
        ),
        (
            "json = { to = [{ email = '{{ to }}' }], cc = [{ email = '{{ cc }}' }], text = '{{ body }}' }",
            r#"{"cc":[{"email":"b@x.example"},{"email":"c@x.example"}],"text":"Hi","to":[{"email":"a@x.example"}]}"#,
        ),
        (
            "list_separator = ';'\njson = { to = '{{ to }}', cc = '{{ cc }}', text = '{{ body }}' }",
            r#"{"cc":"b@x.example;c@x.example","text":"Hi","to":"a@x.example"}"#,
        ),
        (
            "form = { to = '{{ to }}', cc = '{{ cc }}', text = '{{ body }}' }",
            "cc=b%40x.example&cc=c%40x.example&text=Hi&to=a%40x.example",
        ),
    ];
    for (send, expected) in cases {
        let (rig, requests) = rig_sending(send).await;
        let notification = json!({ "id": "n", "to": "a@x.example", "cc": ["b@x.example", "c@x.example"], "body": "Hi" });

        assert_eq!(send_one(&rig, &requests, notification).await.1, expected);
    }
}

#[tokio::test]
async fn attachments_in_a_form_are_warned_about_and_refused() {
    let (rig, requests) =
        rig_sending("form = { to = '{{ to }}', text = '{{ body }}', files = '{{ attachments }}' }")
            .await;
    assert_contains(
        rig.run_json("config check").await["warnings"].to_string(),
        &["use `multipart`"],
    );
    let with_files =
        notification_with("n", json!({ "attachments": order_mail("n")["attachments"] }));

    let (status, problem) = rig.serve().await.submit(with_files).await;

    assert_eq!(json!([status, problem["field"]]), json!([422, "attachments"]));
    assert_eq!(send_one(&rig, &requests, notification("n")).await.1, "text=Hello&to=n");
}

#[tokio::test]
async fn an_oauth2_token_is_fetched_once_and_again_after_a_401_and_is_never_stored() {
    let (mut rig, requests) = rig_sending("json = { to = '{{ to }}', text = '{{ body }}' }").await;
    let tokens = TokenServer::start(&["expired", "fresh-token", "unneeded"]).await;
    rig.set(&format!(
        "vendors.acme.oauth2 = {{ token_url = '{}', client_id = 'id', client_secret = 'secret', scope = 'sms send' }}",
        tokens.url
    ));
    let gateway = rig.serve().await;

    for id in ["a", "b"] {
        gateway.accept(notification(id)).await;
        assert!(!gateway.wait_for(id, "SENT").await.to_string().contains("fresh-token"));
    }

    let used: Vec<_> = requests
        .lock()
        .unwrap()
        .iter()
        .map(|(headers, _)| headers["authorization"].clone())
        .collect();
    assert_eq!(used, ["Bearer expired", "Bearer fresh-token", "Bearer fresh-token"]);
    assert_eq!(
        tokens.requests(),
        ["Basic aWQ6c2VjcmV0 grant_type=client_credentials&scope=sms+send"; 2]
    );
    assert!(!gateway.stop().await.stderr.contains("fresh-token"));
}
