//! What each adapter reads: notifications, replies, listings and callbacks. The mock supplies the
//! good ones.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, SystemTime},
};

use clap::ValueEnum;
use mock_provider::{Behaviour, MockProvider, Stage};
use reqwest::header::HeaderMap;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::fuzz;
use crate::{
    cli::samples,
    config::Config,
    intake,
    model::{
        Facts, Gist, Message, Namespace, Notification, Record, RefusalScope, Seq, Tenant, Time,
        Verdict,
    },
    providers::{
        Cursor, Exchange, Incoming, Kind, Question, RealNetwork, Reply, Request, Transport, Vendor,
    },
};

const HTTP: &str = r#"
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
struct Trial {
    mock: MockProvider,
    vendor: Arc<Vendor>,
    sample: Value,
    record: Record,
    message: Message,
    success: Reply,
}

async fn trials() -> Vec<Trial> {
    let mut trials = Vec::new();
    for &kind in Kind::value_variants() {
        let behaviour = Behaviour { dialect: samples::dialect(kind), ..Behaviour::default() };
        let mock = MockProvider::start(behaviour).await.unwrap();
        let table = match kind {
            Kind::Http => HTTP.replace("URL", &mock.url()),
            _ => samples::mock_table(kind, &mock.url()),
        };
        let config = format!("public_url = 'https://notify.shop.example'\n{table}");
        let vendor =
            Config::parse(&config, Path::new("fuzz.toml")).unwrap().vendors.pop_first().unwrap().1;
        let mut sample = samples::sample(kind, 1);
        sample["id"] = "n".into();
        let notification = intake::parse(sample.to_string().as_bytes()).unwrap();
        let (record, message) = (record(&vendor, &notification), notification.message);
        let success = ask(&vendor, request(&vendor, &record, &message).unwrap()).await;
        trials.push(Trial { mock, vendor, sample, record, message, success });
    }
    trials
}

fn record(vendor: &Vendor, notification: &Notification) -> Record {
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
        priority: notification.priority,
        purpose: notification.message.purpose(),
        facts: Facts::default(),
    }
}

fn request(Vendor { adapter, .. }: &Vendor, record: &Record, message: &Message) -> Option<Request> {
    adapter.send_request(record, message, adapter.compose(record, message)?)
}

async fn ask(vendor: &Vendor, request: Request) -> Reply {
    let deadline = Instant::now() + Duration::from_secs(90);
    match Transport::new(&RealNetwork, vendor).unwrap().exchange(request, deadline).await {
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
        "attachments": [{ "filename": "a.txt", "content": "aGk=", "content_type": "text/plain" }],
        "order": { "id": 1, "version": 2 }, "effect": "receipt", "priority": "high", "prepare": true,
        "send_at": "2031-01-31T09:00:00+01:00", "expires_at": "2032-01-31T09:00:00Z", "schema_version": 1,
    });
    for Trial { vendor, sample, .. } in trials().await {
        let options = json!({ vendor.name.as_str(): { "Tag": "a" } });
        let extras =
            extras.as_object().unwrap().clone().into_iter().chain([("options".into(), options)]);
        let with = |(name, value): (String, Value)| {
            let mut sample = sample.clone();
            sample[name] = value;
            sample.to_string()
        };
        fuzz(&extras.map(with).collect::<Vec<_>>(), |bytes| {
            drop((intake::legible(bytes), intake::only_id(bytes)));
            let Ok(notification) = intake::parse(bytes) else { return false };
            let (message, stored) =
                (&notification.message, json!(notification.message).to_string());
            assert_eq!(serde_json::from_str::<Message>(&stored).unwrap(), *message);
            assert!(!stored.replace("\\\\", "").contains("\\u0000"));
            let is_carried = !message.is_bare() && vendor.check(message).is_ok();
            let is_sendable =
                || request(&vendor, &record(&vendor, &notification), message).is_some();
            assert!(!is_carried || is_sendable(), "{} takes it, and cannot send it", vendor.name);
            is_carried
        });
    }
}

#[tokio::test]
async fn no_reply_but_a_2xx_is_success_and_no_5xx_is_a_refusal() {
    for Trial { vendor, success, message, .. } in trials().await {
        let refusal = br#"{"code": 21211, "Code": "isv.MOBILE_NUMBER_ILLEGAL", "ErrorCode": 300, "name": "validation_error", "errors": [{"error": "BadRequestError", "message": "no"}]}"#;
        fuzz(&[&success.body[..], refusal], |bytes| {
            let verdicts = [success.status, 400, 403, 409, 422, 429, 502].map(|status| {
                let reply = Reply { status, retry_after: None, body: bytes.into() };
                let report = vendor.adapter.read_send(&reply, &message);
                if let RefusalScope::Group(group) = &report.scope {
                    let name = vendor.adapter.group_name(group.kind, &message);
                    assert_eq!(name.as_ref(), Some(&group.name));
                }
                assert_storable(report.message_id.iter().chain(&report.code));
                assert!(
                    !vendor.excerpt(&Exchange::Replied(reply)).unwrap_or_default().contains('\0')
                );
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
async fn a_listing_that_is_not_json_is_never_absence_and_no_next_page_leaves_the_vendor() {
    for Trial { vendor, record, message, success, mock, .. } in trials().await {
        let (adapter, now, first) =
            (&vendor.adapter, Time::from(SystemTime::now()), Cursor::default());
        let message_id = adapter.read_send(&success, &message).message_id;
        for message_id in [None, message_id.as_deref()] {
            let question =
                Question { message_id, ..Question::about(&record, &message, &vendor.policy, now) };
            let Some(request) = adapter.lookup_request(&question, &first) else { continue };
            fuzz(&[ask(&vendor, request).await.body], |bytes| {
                let reply = Reply { status: 200, retry_after: None, body: bytes.into() };
                let Ok(page) = adapter.read_lookup(&question, &first, &reply) else { return false };
                assert!(
                    !page.records.is_empty()
                        || crate::formats::json::parse(bytes, usize::MAX).is_ok()
                );
                let next = page.next.and_then(|next| adapter.lookup_request(&question, &next));
                assert!(
                    next.is_none_or(|it| it.url().origin().ascii_serialization() == mock.url())
                );
                let gist = Gist::of(&page.records.into_iter().flatten().collect::<Vec<_>>());
                assert_storable(gist.message_ids.iter().chain(&gist.code));
                assert_storable(
                    gist.hints.iter().flat_map(|hint| [&hint.message_id, &hint.status]),
                );
                true
            });
        }
    }
}

#[tokio::test]
async fn a_callback_yields_only_text_that_can_be_stored() {
    for Trial { vendor, mock, .. } in trials().await {
        let Some(lock) = &vendor.lock else { continue };
        let to = mock.record().delivered.remove(0).to;
        let post = mock.callback(&to, Stage::Delivered, |_| ()).unwrap();
        let headers = post
            .headers
            .iter()
            .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        let (headers, query) = (HeaderMap::from_iter(headers), post.query.strip_prefix('?'));
        fuzz(&[&post.body], |body| {
            let incoming = Incoming { headers: &headers, query, body };
            lock.admits(&incoming);
            let callbacks = vendor.adapter.read_callback(&incoming).unwrap_or_default();
            assert_storable(
                callbacks.iter().flat_map(|it| it.message_id.iter().chain([&it.status])),
            );
            !callbacks.is_empty()
        });
    }
}
