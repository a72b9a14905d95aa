//! Makes one HTTP request, once, and says exactly how far it got.
//!
//! It speaks only HTTP/1.1, where a call has a socket to itself. That is how it can tell whether a
//! byte of the call was written, and can stop the rest at the deadline. HTTP/2 allows neither.

mod connection;
mod connector;
mod keep_alive;
mod outgoing;
mod pool;
mod socket;

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use reqwest::Method;
pub use reqwest::Request;
use tokio::time::Instant;

use self::{
    connector::{Connector, Timeouts},
    pool::Pool,
};
use super::{Reply, Vendor};
use crate::model::Doubt;

pub const REPLY_LIMIT: usize = 4 << 20;
/// Below the shortest keep-alive in common use (5 s). A request written to a connection that the
/// server is just closing looks exactly like a lost reply.
pub const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(4);

pub enum Exchange {
    Replied(Reply),
    /// Not one byte of the request was written.
    NotConnected {
        cause: String,
    },
    /// The request may have arrived, and no whole reply did.
    Broken {
        doubt: Doubt,
        status: Option<u16>,
        cause: String,
    },
}

impl Exchange {
    /// For a webhook, which takes a post by answering 2xx.
    pub fn success(&self) -> Result<(), String> {
        match self {
            Self::Replied(Reply { status: 200..300, .. }) => Ok(()),
            Self::Replied(Reply { status, .. }) => Err(format!("the webhook answered {status}")),
            Self::Broken { doubt: Doubt::Timeout, .. } => Err("the webhook timed out".into()),
            Self::NotConnected { cause } | Self::Broken { cause, .. } => {
                Err(format!("the webhook did not answer: {cause}"))
            }
        }
    }
}

/// A client for the command line, which calls a gateway's API with it. It does nothing unasked:
/// no retry, no redirect, no proxy from the environment.
pub fn client() -> reqwest::ClientBuilder {
    reqwest::Client::builder()
        .user_agent(outgoing::OUR_NAME)
        .retry(reqwest::retry::never())
        .redirect(reqwest::redirect::Policy::none())
        .no_proxy()
        .pool_idle_timeout(DEFAULT_IDLE_TIMEOUT)
}

/// Where HTTP clients come from. The simulator has its own, which loses and delays requests.
pub trait Network: Send + Sync {
    fn transport(&self, settings: TransportSettings) -> anyhow::Result<Transport>;
}

pub struct TransportSettings {
    pub proxy: Option<url::Url>,
    pub timeouts: Timeouts,
    pub idle_timeout: Duration,
}

/// Makes one HTTP request, with no retry and no redirect.
pub trait HttpClient: Send + Sync {
    fn exchange(&self, request: Request, deadline: Instant) -> BoxFuture<'_, Exchange>;
}

/// The network of this machine.
pub struct RealNetwork;

impl Network for RealNetwork {
    fn transport(&self, settings: TransportSettings) -> anyhow::Result<Transport> {
        let connector = Connector::new(settings.proxy, settings.timeouts)?;
        Ok(Transport(Box::new(Pool::new(connector, settings.idle_timeout))))
    }
}

impl HttpClient for Arc<Pool> {
    fn exchange(&self, request: Request, deadline: Instant) -> BoxFuture<'_, Exchange> {
        Box::pin(Pool::exchange(self, request, deadline))
    }
}

pub struct Transport(pub Box<dyn HttpClient>);

impl Transport {
    pub fn new(network: &dyn Network, vendor: &Vendor) -> anyhow::Result<Self> {
        let timeouts = Timeouts { connect: vendor.policy.timeout / 2, call: vendor.policy.timeout };
        let proxy = vendor.proxy.clone();
        network.transport(TransportSettings { proxy, timeouts, idle_timeout: vendor.idle_timeout })
    }

    /// For our users' own endpoints.
    pub fn direct(network: &dyn Network, timeout: Duration) -> anyhow::Result<Self> {
        let timeouts = Timeouts { connect: timeout, call: timeout };
        let idle_timeout = DEFAULT_IDLE_TIMEOUT;
        network.transport(TransportSettings { proxy: None, timeouts, idle_timeout })
    }

    pub async fn post(
        &self,
        url: &url::Url,
        headers: Vec<(&'static str, String)>,
        json: Vec<u8>,
        timeout: Duration,
    ) -> Exchange {
        let mut request = Request::new(Method::POST, url.clone());
        *request.body_mut() = Some(json.into());
        for (name, value) in
            headers.into_iter().chain([("content-type", "application/json".into())])
        {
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

/// The innermost cause. The outer ones say little.
fn describe(error: &anyhow::Error) -> String {
    error.root_cause().to_string()
}
