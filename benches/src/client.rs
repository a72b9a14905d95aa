//! An HTTP client with one kept-alive connection. It is minimal, so that it takes little
//! processor time away from the gateway that it measures.

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use axum::body::{Body, Bytes, to_bytes};
use hyper::{
    Method, Request, StatusCode,
    client::conn::http1::{SendRequest, handshake},
};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

pub struct Client {
    sender: SendRequest<String>,
    api_key: Option<&'static str>,
}

impl Client {
    pub async fn to(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let (sender, connection) = handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(Self { sender, api_key: None })
    }

    pub fn with_key(self, api_key: &'static str) -> Self {
        Self { api_key: Some(api_key), ..self }
    }

    pub async fn get(&mut self, path: &str) -> Result<Bytes> {
        self.ask(Method::GET, path, String::new()).await
    }

    /// How many notifications are in each of these states, at one moment.
    pub async fn counts<const N: usize>(&mut self, states: [&str; N]) -> Result<[usize; N]> {
        let stats: serde_json::Value = serde_json::from_slice(&self.get("/v1/stats").await?)?;
        Ok(states.map(|state| stats["states"][state].as_u64().unwrap_or(0) as usize))
    }

    pub async fn submit(&mut self, notification: String) -> Result<Bytes> {
        self.ask(Method::POST, "/v1/notifications", notification).await
    }

    pub async fn submit_batch(&mut self, items: impl Iterator<Item = String>) -> Result<Bytes> {
        let items: Vec<_> = items.collect();
        self.ask(Method::POST, "/v1/batches", format!("[{}]", items.join(","))).await
    }

    async fn ask(&mut self, method: Method, path: &str, json: String) -> Result<Bytes> {
        let (status, body) = self.exchange(method, path, json).await?;
        ensure!(status.is_success(), "{path} answered {status}: {body:?}");
        Ok(body)
    }

    /// Returns the answer, whatever its status.
    pub async fn exchange(
        &mut self,
        method: Method,
        path: &str,
        json: String,
    ) -> Result<(StatusCode, Bytes)> {
        let mut request = Request::builder().method(method).uri(path).header("host", "127.0.0.1");
        if let Some(key) = self.api_key {
            request = request.header("authorization", format!("Bearer {key}"));
        }
        let request = request.header("content-type", "application/json").body(json)?;
        self.sender.ready().await?;
        let (head, body) = self.sender.send_request(request).await?.into_parts();
        Ok((head.status, to_bytes(Body::new(body), usize::MAX).await?))
    }
}
