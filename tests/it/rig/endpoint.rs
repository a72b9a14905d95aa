//! A user's own HTTP endpoint: a webhook, or a check-back URL.

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use serde_json::Value;

use super::until;

pub const SECRET: &str = "whsec_ZGlkc2VuZCdzIHRlc3RzIHNpZ24gd2l0aCB0aGlz";
pub const OTHER_SECRET: &str = "whsec_YW5kIHRoaXMgaXMgc29tZW9uZSBlbHNlJ3Mga2V5";

#[derive(Clone)]
pub struct Post {
    pub json: Value,
    pub status: u16,
    /// With [`SECRET`], as the standard's own library judges.
    pub is_signed: bool,
}

type Answerer = Box<dyn FnMut(&Value) -> (u16, &'static str) + Send>;

pub struct Endpoint {
    pub url: String,
    state: Arc<Mutex<(Answerer, Vec<Post>)>>,
}

impl Endpoint {
    /// It answers 200 until it is told otherwise.
    pub async fn start() -> Self {
        let answer: Answerer = Box::new(|_| (200, ""));
        let state = Arc::new(Mutex::new((answer, Vec::new())));
        let shared = state.clone();
        let receive = async move |headers: HeaderMap, body: Bytes| {
            let (answer, posts) = &mut *shared.lock().unwrap();
            let json = serde_json::from_slice(&body).unwrap();
            let (status, text) = answer(&json);
            let verifier = standardwebhooks::Webhook::new(SECRET).unwrap();
            posts.push(Post { json, status, is_signed: verifier.verify(&body, &headers).is_ok() });
            (StatusCode::from_u16(status).unwrap(), text)
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, Router::new().route("/", post(receive))).into_future());
        Self { url, state }
    }

    pub fn answer(&self, with: impl FnMut(&Value) -> (u16, &'static str) + Send + 'static) {
        self.state.lock().unwrap().0 = Box::new(with);
    }

    pub fn posts(&self) -> Vec<Post> {
        self.state.lock().unwrap().1.clone()
    }

    /// Every post that it has answered with 200, once there are `count`.
    pub async fn until_taken(&self, count: usize) -> Vec<Value> {
        until(&format!("{count} posts are taken"), async || {
            let taken = self.posts().into_iter().filter(|post| post.status == 200);
            Some(taken.map(|post| post.json).collect::<Vec<_>>()).filter(|it| it.len() >= count)
        })
        .await
    }
}
