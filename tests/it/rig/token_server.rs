//! An OAuth 2 token endpoint.

use std::sync::{Arc, Mutex};

use axum::{Router, http::HeaderMap, routing::post};
use serde_json::json;

pub struct TokenServer {
    pub url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl TokenServer {
    /// It gives out these access tokens in order, each with the refresh token `after-TOKEN`.
    pub async fn start(tokens: &'static [&'static str]) -> Self {
        let requests = Arc::new(Mutex::new(Vec::new()));
        let shared = requests.clone();
        let answer = async move |headers: HeaderMap, form: String| {
            let mut requests = shared.lock().unwrap();
            let token = tokens[requests.len()];
            requests.push(format!("{} {form}", headers["authorization"].to_str().unwrap()));
            json!({ "access_token": token, "refresh_token": format!("after-{token}"), "expires_in": 3600 }).to_string()
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, Router::new().route("/", post(answer))).into_future());
        Self { url, requests }
    }

    /// The `Authorization` header and the form of each request.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}
