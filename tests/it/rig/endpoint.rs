//! An HTTP endpoint that a user would run: an alert webhook, a subscriber or a check-back URL.

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use serde_json::Value;

use super::{fixture::Rig, wait::wait_for_some};

pub const SECRET: &str = "whsec_ZGlkc2VuZCdzIHRlc3RzIHNpZ24gd2l0aCB0aGlz";
pub const OTHER_SECRET: &str = "whsec_YW5kIHRoaXMgaXMgc29tZW9uZSBlbHNlJ3Mga2V5";

#[derive(Clone)]
pub struct ReceivedPost {
    pub json: Value,
    /// The status that the endpoint responded with.
    pub status: u16,
    /// Whether the Standard Webhooks library finds a valid signature made with [`SECRET`].
    pub is_signed: bool,
}

type Responder = Box<dyn FnMut(&Value) -> (u16, &'static str) + Send>;

pub struct Endpoint {
    pub url: String,
    state: Arc<Mutex<(Responder, Vec<ReceivedPost>)>>,
}

impl Rig {
    /// Adds the subscriber `crm`, and returns the endpoint that gets its events.
    pub async fn add_subscriber(&mut self) -> Endpoint {
        let endpoint = Endpoint::start().await;
        self.set(&format!(
            "[subscribers.crm]\nkind = 'webhook'\nurl = '{}'\nsigning_secrets = ['{SECRET}']",
            endpoint.url
        ));
        endpoint
    }
}

impl Endpoint {
    /// Waits for an event of this type, and returns its `data`.
    pub async fn wait_for_event(&self, kind: &str) -> Value {
        wait_for_some(&format!("{kind} is posted"), async || {
            Some(self.posts().iter().find(|post| post.json["type"] == kind)?.json["data"].clone())
        })
        .await
    }

    /// The endpoint responds with 200 until [`Self::respond_with`] is called.
    pub async fn start() -> Self {
        let responder: Responder = Box::new(|_| (200, ""));
        let state = Arc::new(Mutex::new((responder, Vec::new())));
        let shared = state.clone();
        let receive = async move |headers: HeaderMap, body: Bytes| {
            let (responder, posts) = &mut *shared.lock().unwrap();
            let json = serde_json::from_slice(&body).unwrap();
            let (status, text) = responder(&json);
            let verifier = standardwebhooks::Webhook::new(SECRET).unwrap();
            posts.push(ReceivedPost {
                json,
                status,
                is_signed: verifier.verify(&body, &headers).is_ok(),
            });
            (StatusCode::from_u16(status).unwrap(), text)
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, Router::new().route("/", post(receive))).into_future());
        Self { url, state }
    }

    /// `responder` is given each post's JSON, and returns the response's status and body.
    pub fn respond_with(
        &self,
        responder: impl FnMut(&Value) -> (u16, &'static str) + Send + 'static,
    ) {
        self.state.lock().unwrap().0 = Box::new(responder);
    }

    pub fn posts(&self) -> Vec<ReceivedPost> {
        self.state.lock().unwrap().1.clone()
    }

    /// Waits until at least `count` posts have been answered with 200, and returns their bodies.
    pub async fn wait_for_accepted(&self, count: usize) -> Vec<Value> {
        wait_for_some(&format!("{count} posts are accepted"), async || {
            let accepted = self.posts().into_iter().filter(|post| post.status == 200);
            let bodies: Vec<_> = accepted.map(|post| post.json).collect();
            if bodies.len() >= count { Some(bodies) } else { None }
        })
        .await
    }
}
