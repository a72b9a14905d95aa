//! An HTTP client with one kept-alive connection. It is minimal, so that it takes little
//! processor time away from the gateway that it measures.

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use axum::body::{Body, Bytes, to_bytes};
use hyper::{
    Method, Request,
    client::conn::http1::{SendRequest, handshake},
};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

pub struct Client(SendRequest<String>);

impl Client {
    pub async fn to(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let (sender, connection) = handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(Self(sender))
    }

    pub async fn get(&mut self, path: &str) -> Result<Bytes> {
        self.ask(Method::GET, path, String::new()).await
    }

    pub async fn submit(&mut self, notification: String) -> Result<Bytes> {
        self.ask(Method::POST, "/v1/notifications", notification).await
    }

    pub async fn ask(&mut self, method: Method, path: &str, json: String) -> Result<Bytes> {
        let request = Request::builder().method(method).uri(path).header("host", "127.0.0.1");
        let request = request.header("content-type", "application/json").body(json)?;
        self.0.ready().await?;
        let (head, body) = self.0.send_request(request).await?.into_parts();
        let body = to_bytes(Body::new(body), usize::MAX).await?;
        ensure!(head.status.is_success(), "{path} answered {}: {body:?}", head.status);
        Ok(body)
    }
}
