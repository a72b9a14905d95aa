//! A call that gets no credentials is not made, and so is never in doubt.

use std::{
    future::{pending, ready},
    time::Duration,
};

use anyhow::anyhow;
use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::Authenticator;
use crate::{
    model::{
        DeliveryState, Message, Namespace, NoEffect, NotificationId, OrderingKey, Priority, Record,
        Seq, Tenant, Time, Verdict,
    },
    providers::{
        tests::{http_api, vendor_in},
        transport::{Exchange, HttpClient, Network, Request, Transport, TransportSettings},
        vendor::{CallResult, OutgoingCall, VendorFactory},
    },
};

const CONFIG: &str = r#"
    [vendors.acme]
    kind = "http"
    send.url = "https://acme.example/send"
    send.json = { to = "{{ to }}", body = "{{ body }}" }
    send.message_id = "$.id"
"#;

/// Fails the test if any request is made.
struct NoNetwork;

impl Network for NoNetwork {
    fn transport(&self, _: TransportSettings) -> anyhow::Result<Transport> {
        Ok(Transport(Box::new(Self)))
    }
}

impl HttpClient for NoNetwork {
    fn exchange(&self, _: Request, _: Instant) -> BoxFuture<'_, Exchange> {
        panic!("a request was made with no credentials")
    }
}

enum TokenService {
    Refuses,
    NeverAnswers,
}

impl Authenticator for TokenService {
    fn authenticate<'a>(
        &'a self,
        _: Request,
        _: &'a Transport,
    ) -> BoxFuture<'a, anyhow::Result<Request>> {
        match self {
            Self::Refuses => Box::pin(ready(Err(anyhow!("unknown client")))),
            Self::NeverAnswers => Box::pin(pending()),
        }
    }
}

async fn call_with(service: TokenService, deadline: Instant) -> CallResult {
    let config = vendor_in(CONFIG);
    let api = http_api(&config).unwrap().clone().authenticated_by(service);
    let vendor = api.create(&NoNetwork, config.transport.clone()).unwrap();
    let id: NotificationId = "n".parse().unwrap();
    let record = Record {
        seq: Seq(1),
        key: Namespace::named("test").key(&Tenant::default(), &id),
        tenant: Tenant::default(),
        id,
        vendor: config.name.clone(),
        route: None,
        created_at: Time::from_millis(0),
        send_at: None,
        expires_at: None,
        priority: Priority::default(),
        ordering_key: OrderingKey::default(),
        delivery_state: DeliveryState::default(),
    };
    let message = Message { to: "ada".into(), body: Some("Hello".into()), ..Message::default() };
    let request = config.adapter.render(&record, &message).unwrap();
    let start_by = deadline - Duration::from_secs(1);
    vendor
        .send(OutgoingCall { record: &record, message: &message, request, start_by, deadline })
        .await
}

#[tokio::test(start_paused = true)]
async fn refused_credentials_have_no_effect_and_the_reason_is_kept() {
    let result = call_with(TokenService::Refuses, Instant::now() + Duration::from_secs(10)).await;

    assert_eq!(result.report.verdict, Verdict::NoEffect(NoEffect::AccessRefused));
    assert_eq!(result.reply, b"unknown client");
}

#[tokio::test(start_paused = true)]
async fn credentials_that_never_come_have_no_effect_and_end_the_call_before_its_deadline() {
    let deadline = Instant::now() + Duration::from_secs(10);

    let result = call_with(TokenService::NeverAnswers, deadline).await;

    assert_eq!(result.report.verdict, Verdict::NoEffect(NoEffect::ConnectionFailed));
    assert!(Instant::now() < deadline);
}
