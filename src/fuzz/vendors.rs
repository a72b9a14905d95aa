//! Fuzzes what each HTTP adapter reads: notifications, replies, lookups and callbacks. The valid
//! inputs that are mutated come from the mock.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures_util::FutureExt;
use mock_provider::{Behaviour, MockProvider, Stage};
use reqwest::header::HeaderMap;
use serde_json::{Value, json};
use tokio::{task::unconstrained, time::Instant};

use super::fuzz;
use crate::{
    intake,
    model::{
        DeliveryState, LookupSummary, Message, Namespace, Notification, Record, RefusalScope, Seq,
        Tenant, Time, Verdict,
    },
    providers::{
        CallbackRequest, Exchange, GENERIC_HTTP, HttpReply, KINDS, LookupCursor, LookupQuery,
        Network, RealNetwork, VendorConfig,
        http::HttpApi,
        tests::{http_api, vendor_in},
        transport::Request,
    },
};

const GENERIC_HTTP_CONFIG: &str = r#"
    [vendors.http]
    kind = "http"
    send.url = "URL/send?id={{ id }}"
    send.headers = { X-Subject = "{{ subject }}" }
    send.json = { reference = "{{ idempotency_key }}", to = "{{ to }}", body = "{{ body }}", more = ["{{ data }}", "{{ html }}", "{{ headers }}", "{{ attachments }}", "From {{ from }}"] }
    send.message_id = "$.id"
    callback = { bearer_token = "mock-callback-token", status = "$.status", reference = "$.reference", message_id = "$.id", sent = ["delivered"] }
    [vendors.http.lookup]
    url = "URL/messages?to={{ to }}"
    pages.next = "$.next"
    records = "$.messages"
    status = "$.status"
    reference = "$.reference"
    message_id = "$.id"
    sent = ["delivered"]
    settle = "1m"
    retention = "1d"
"#;

/// A vendor, and one message that it has accepted.
struct Fixture {
    mock: MockProvider,
    vendor: Arc<VendorConfig>,
    api: HttpApi,
    sample: Value,
    record: Record,
    message: Message,
    success: HttpReply,
}

/// One for each registered kind that speaks HTTP.
async fn fixtures() -> Vec<Fixture> {
    let mut fixtures = Vec::new();
    for &kind in KINDS {
        let behaviour = Behaviour { dialect: kind.mock.dialect, ..Behaviour::default() };
        let mock = MockProvider::start(behaviour).await.unwrap();
        let table = if kind == GENERIC_HTTP {
            GENERIC_HTTP_CONFIG.replace("URL", &mock.url())
        } else {
            kind.mock_table(&mock.url())
        };
        let vendor = vendor_in(&format!("public_url = 'https://notify.shop.example'\n{table}"));
        let Some(api) = http_api(&vendor).cloned() else { continue };
        let mut sample = kind.sample(1);
        sample["id"] = "n".into();
        let notification = intake::parse(sample.to_string().as_bytes()).unwrap();
        let record = record(&vendor, &notification);
        let message = notification.message;
        let success = ask_mock(&vendor, &api, request(&api, &record, &message).unwrap()).await;
        fixtures.push(Fixture { mock, vendor, api, sample, record, message, success });
    }
    assert!(!fixtures.is_empty());
    fixtures
}

fn record(vendor: &VendorConfig, notification: &Notification) -> Record {
    Record {
        seq: Seq(1),
        key: Namespace::named("fuzz").key(&Tenant::default(), &notification.id),
        tenant: Tenant::default(),
        id: notification.id.clone(),
        vendor: vendor.name.clone(),
        route: None,
        created_at: SystemTime::now().into(),
        send_at: notification.send_at,
        expires_at: notification.expires_at,
        priority: notification.priority.unwrap_or_default(),
        ordering_key: notification.message.ordering_key(),
        delivery_state: DeliveryState::default(),
    }
}

fn request(api: &HttpApi, record: &Record, message: &Message) -> Option<Request> {
    api.adapter.send_request(record, message, api.adapter.render(record, message)?)
}

async fn ask_mock(vendor: &VendorConfig, api: &HttpApi, mut request: Request) -> HttpReply {
    let transport = RealNetwork.transport(vendor.transport.clone()).unwrap();
    if let Some(authenticator) = &api.authenticator {
        request = authenticator.authenticate(request, &transport).await.unwrap();
    }
    match transport.exchange(request, Instant::now() + Duration::from_secs(90)).await {
        Exchange::Replied(reply) => reply,
        _ => panic!("the mock did not answer"),
    }
}

#[track_caller]
fn assert_storable<'a>(texts: impl IntoIterator<Item = &'a String>) {
    for text in texts {
        assert!(text.len() <= 1024 && !text.contains('\0'), "{text:?} cannot be indexed");
    }
}

#[tokio::test]
async fn a_notification_that_is_accepted_reads_back_the_same_and_can_be_sent() {
    let extras = json!({
        "subject": "Hello", "html": "<p>", "from": "Shop <shop@shop.example>", "reply_to": "a@shop.example",
        "headers": { "X-Order": "1" }, "data": { "a": [1.5, { "b": "c" }] }, "labels": { "team": "ops" },
        "cc": ["\"Lovelace, Ada\" <ada@bücher.example>"], "bcc": "b@shop.example",
        "attachments": [{ "filename": "a.txt", "content": "aGk=", "content_type": "text/plain", "content_id": "a" }],
        "order": { "id": 1, "version": 2 }, "effect": "receipt", "priority": "high", "prepare": true,
        "send_at": "2031-01-31T09:00:00+01:00", "expires_at": "2032-01-31T09:00:00Z", "schema_version": 1,
    });
    for Fixture { vendor, api, sample, .. } in fixtures().await {
        let options = json!({ vendor.name.as_str(): { "Tag": "a" } });
        let extras =
            extras.as_object().unwrap().clone().into_iter().chain([("options".into(), options)]);
        let with = |(name, value): (String, Value)| {
            let mut sample = sample.clone();
            sample[name] = value;
            sample.to_string()
        };
        fuzz(&extras.map(with).collect::<Vec<_>>(), |bytes| {
            drop((
                intake::partial_metadata(bytes),
                crate::sources::queue::reference::referenced_id(bytes),
            ));
            let Ok(notification) = intake::parse(bytes) else { return false };
            let message = &notification.message;
            let stored = json!(message).to_string();
            assert_eq!(serde_json::from_str::<Message>(&stored).unwrap(), *message);
            assert!(!stored.replace("\\\\", "").contains("\\u0000"));
            let is_carried = !message.is_bare_cancellation() && vendor.check(message).is_ok();
            let is_sendable = || request(&api, &record(&vendor, &notification), message).is_some();
            assert!(!is_carried || is_sendable(), "{} takes it, and cannot send it", vendor.name);
            is_carried
        });
    }
}

#[tokio::test]
async fn no_reply_but_a_2xx_is_success_and_no_5xx_is_a_refusal() {
    for Fixture { vendor, api, success, message, .. } in fixtures().await {
        let refusal = br#"{"code": 21211, "Code": "isv.MOBILE_NUMBER_ILLEGAL", "ErrorCode": 300, "name": "validation_error", "errors": [{"error": "BadRequestError", "message": "no"}]}"#;
        fuzz(&[&success.body[..], refusal], |bytes| {
            let verdicts = [success.status, 400, 403, 409, 422, 429, 502].map(|status| {
                let reply =
                    HttpReply { headers: success.headers.clone(), ..HttpReply::new(status, bytes) };
                let report = api.adapter.read_send(&reply, &message);
                if let RefusalScope::Group(group) = &report.scope {
                    let name = vendor.adapter.group_name(group.kind, &message);
                    assert_eq!(name.as_ref(), Some(&group.name));
                }
                assert_storable(report.message_id.iter().chain(&report.code));
                assert!(!vendor.excerpt(&reply.body).unwrap_or_default().contains('\0'));
                report.verdict
            });
            assert!(
                !verdicts[1..].contains(&Verdict::Sent) && matches!(verdicts[6], Verdict::Doubt(_))
            );
            verdicts[0] == Verdict::Sent
        });
    }
}

#[tokio::test]
async fn a_lookup_reply_that_is_not_json_is_never_absence_and_no_next_page_leaves_the_vendor() {
    for Fixture { vendor, api, record, message, success, mock, .. } in fixtures().await {
        let adapter = &api.adapter;
        let now = Time::from(SystemTime::now());
        let first = LookupCursor::default();
        let message_id = adapter.read_send(&success, &message).message_id;
        for message_id in [None, message_id.as_deref()] {
            let query = LookupQuery {
                message_id,
                ..LookupQuery::about(&record, &message, &vendor.policy, now)
            };
            let Some(request) = adapter.lookup_request(&query, &first) else { continue };
            fuzz(&[ask_mock(&vendor, &api, request).await.body], |bytes| {
                let reply = HttpReply::new(200, bytes);
                let Ok(page) = adapter.read_lookup(&query, &first, &reply) else { return false };
                assert!(
                    !page.records.is_empty()
                        || crate::formats::json::parse(bytes, usize::MAX).is_ok()
                );
                let next = page.next.and_then(|next| adapter.lookup_request(&query, &next));
                assert!(next.is_none_or(
                    |request| request.url().origin().ascii_serialization() == mock.url()
                ));
                let summary =
                    LookupSummary::of(&page.records.into_iter().flatten().collect::<Vec<_>>());
                assert_storable(summary.message_ids.iter().chain(&summary.refusal_code));
                assert_storable(
                    summary
                        .possible_matches
                        .iter()
                        .flat_map(|found| [&found.message_id, &found.status]),
                );
                true
            });
        }
    }
}

#[tokio::test]
async fn a_callback_yields_only_text_that_can_be_stored() {
    for Fixture { vendor, mock, .. } in fixtures().await {
        let Some(verifier) = &vendor.callback_verifier else { continue };
        let to = mock.record().delivered.remove(0).to;
        let post = mock.callback(&to, Stage::Delivered, |_| ()).unwrap();
        let headers = post
            .headers
            .iter()
            .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        let headers = HeaderMap::from_iter(headers);
        let query = post.query.strip_prefix('?');
        fuzz(&[&post.body], |body| {
            let request = CallbackRequest { headers: &headers, query, body };
            // The answer does not matter, as long as there is no panic.
            unconstrained(verifier.verify(&request, &RealNetwork, &vendor.transport))
                .now_or_never();
            let callbacks = vendor.adapter.read_callback(&request).unwrap_or_default();
            assert_storable(
                callbacks
                    .iter()
                    .flat_map(|callback| callback.message_id.iter().chain([&callback.status])),
            );
            !callbacks.is_empty()
        });
    }
}
