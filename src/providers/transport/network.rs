//! The traits by which callers get an HTTP client, and their implementation on the real network.

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use reqwest::{Method, Request};
use tokio::time::Instant;
use url::Url;

use super::{
    connector::{Connector, Timeouts},
    exchange::Exchange,
    outgoing::DIDSEND_USER_AGENT,
    pool::Pool,
};

/// This is below the shortest keep-alive in common use (5 s). A request that is written to a
/// connection just as the server closes it looks exactly like a lost reply.
pub const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(4);

/// Where HTTP clients come from. The simulator has its own network, which loses and delays
/// requests.
pub trait Network: Send + Sync {
    fn transport(&self, settings: TransportSettings) -> anyhow::Result<Transport>;

    /// Opens connections for a protocol other than HTTP.
    fn connector(&self, _: &TransportSettings) -> anyhow::Result<Connector> {
        anyhow::bail!("this network carries only HTTP")
    }
}

#[derive(Clone)]
pub struct TransportSettings {
    pub proxy: Option<Url>,
    pub timeouts: Timeouts,
    /// How long a connection may stay unused before it is closed. Zero means that none is reused.
    pub idle_timeout: Duration,
}

pub trait HttpClient: Send + Sync {
    /// Makes one request, with no retry and no redirect. No byte is written after the deadline.
    fn exchange(&self, request: Request, deadline: Instant) -> BoxFuture<'_, Exchange>;
}

/// The operating system's network.
pub struct RealNetwork;

impl Network for RealNetwork {
    fn transport(&self, settings: TransportSettings) -> anyhow::Result<Transport> {
        let connector = Connector::new(settings.proxy, settings.timeouts, Some("http/1.1"))?;
        Ok(Transport(Box::new(Pool::new(connector, settings.idle_timeout))))
    }

    fn connector(&self, settings: &TransportSettings) -> anyhow::Result<Connector> {
        Connector::new(settings.proxy.clone(), settings.timeouts, None)
    }
}

impl HttpClient for Arc<Pool> {
    fn exchange(&self, request: Request, deadline: Instant) -> BoxFuture<'_, Exchange> {
        Box::pin(Pool::exchange(self, request, deadline))
    }
}

/// An HTTP client from a [`Network`], with connections of its own.
pub struct Transport(pub Box<dyn HttpClient>);

impl Transport {
    /// A client with no proxy, for our users' own endpoints.
    pub fn direct(network: &dyn Network, timeout: Duration) -> anyhow::Result<Self> {
        network.transport(TransportSettings {
            proxy: None,
            timeouts: Timeouts { connect: timeout, call: timeout },
            idle_timeout: DEFAULT_IDLE_TIMEOUT,
        })
    }

    pub async fn post(
        &self,
        url: &Url,
        mut headers: Vec<(&'static str, String)>,
        json: Vec<u8>,
        timeout: Duration,
    ) -> Exchange {
        let mut request = Request::new(Method::POST, url.clone());
        *request.body_mut() = Some(json.into());
        headers.push(("content-type", "application/json".into()));
        for (name, value) in headers {
            let Ok(value) = value.try_into() else {
                return Exchange::NotConnected { cause: format!("`{name}` is no valid header") };
            };
            request.headers_mut().insert(name, value);
        }
        self.exchange(request, Instant::now() + timeout).await
    }

    pub async fn exchange(&self, request: Request, deadline: Instant) -> Exchange {
        self.0.exchange(request, deadline).await
    }
}

/// A client with which the command line calls a gateway's API. It makes no retry, follows no
/// redirect, and takes no proxy from the environment.
pub fn client() -> reqwest::ClientBuilder {
    reqwest::Client::builder()
        .user_agent(DIDSEND_USER_AGENT)
        .retry(reqwest::retry::never())
        .redirect(reqwest::redirect::Policy::none())
        .no_proxy()
        .pool_idle_timeout(DEFAULT_IDLE_TIMEOUT)
}
