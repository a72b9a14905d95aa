//! Opens a connection: TCP, then a proxy's tunnel if there is one, then TLS.

use std::{
    future::{Ready, ready},
    io,
    sync::Arc,
    task::{self, Poll},
    time::Duration,
};

use anyhow::Context;
use futures_util::FutureExt;
use hyper::{
    Uri,
    header::{HeaderMap, PROXY_AUTHORIZATION, USER_AGENT},
};
use hyper_util::{
    client::legacy::connect::{HttpConnector, proxy::Tunnel},
    rt::TokioIo,
};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::{
    TlsConnector,
    rustls::{ClientConfig, crypto::aws_lc_rs, pki_types::ServerName},
};
use tower::{Service, ServiceExt};
use url::{Host, Url};

use super::{
    outgoing::{DIDSEND_USER_AGENT, basic_credentials},
    socket::{Socket, WriteTracker},
};

const NO_TLS: &str = "TLS cannot be set up; install the system's CA certificates";
const TCP_KEEPALIVE: Duration = Duration::from_secs(15);

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

#[derive(Clone, Copy)]
pub struct Timeouts {
    pub connect: Duration,
    /// The limit for a whole call.
    pub call: Duration,
}

pub struct Connector {
    tcp: HttpConnector,
    tls: TlsConnector,
    pub proxy: Option<Url>,
    pub connect_timeout: Duration,
}

impl Connector {
    /// `alpn` names the protocol in the TLS handshake.
    pub fn new(proxy: Option<Url>, timeouts: Timeouts, alpn: Option<&str>) -> anyhow::Result<Self> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        // The timeout is divided among the host's addresses, so one dead address cannot use it all.
        tcp.set_connect_timeout(Some(timeouts.connect));
        tcp.set_keepalive(Some(TCP_KEEPALIVE));
        tcp.set_keepalive_interval(Some(TCP_KEEPALIVE));
        tcp.set_keepalive_retries(Some(3));
        // Make the kernel give up on bytes that it cannot deliver, even if this process is frozen.
        #[cfg(target_os = "linux")]
        tcp.set_tcp_user_timeout(Some(timeouts.call));

        let mut tls = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()?
            .with_platform_verifier()
            .context(NO_TLS)?
            .with_no_client_auth();
        tls.alpn_protocols = alpn.into_iter().map(Vec::from).collect();
        Ok(Self { tcp, tls: Arc::new(tls).into(), proxy, connect_timeout: timeouts.connect })
    }

    /// A stream to a server that does not speak HTTP, with no TLS yet.
    pub async fn connect_to_port(
        &self,
        host: &Host,
        port: u16,
        tracker: WriteTracker,
    ) -> anyhow::Result<Box<dyn Stream>> {
        let server: Url = format!("http://{host}:{port}").parse()?;
        let stream = self.connect_first_hop(&server, tracker).await?;
        match &self.proxy {
            Some(proxy) => tunnel(stream, proxy, &server).await,
            None => Ok(stream),
        }
    }

    pub async fn connect(
        &self,
        url: &Url,
        tracker: WriteTracker,
    ) -> anyhow::Result<Box<dyn Stream>> {
        let stream = self.connect_first_hop(url, tracker).await?;
        match &self.proxy {
            Some(proxy) if url.scheme() == "https" => {
                self.add_tls_if_https(tunnel(stream, proxy, url).await?, url).await
            }
            _ => Ok(stream),
        }
    }

    /// Connects to the proxy if there is one, and otherwise to the URL's host.
    async fn connect_first_hop(
        &self,
        url: &Url,
        tracker: WriteTracker,
    ) -> anyhow::Result<Box<dyn Stream>> {
        let first_hop = self.proxy.as_ref().unwrap_or(url);
        let tcp = self.tcp.clone().oneshot(origin(first_hop)?).await?.into_inner();
        self.add_tls_if_https(Box::new(Socket::new(tcp, tracker)?), first_hop).await
    }

    async fn add_tls_if_https(
        &self,
        stream: Box<dyn Stream>,
        url: &Url,
    ) -> anyhow::Result<Box<dyn Stream>> {
        if url.scheme() != "https" {
            return Ok(stream);
        }
        self.add_tls(stream, url.host().context("the URL has no host")?.to_owned()).await
    }

    /// Makes the TLS handshake, and checks that the server's certificate is for `host`.
    pub async fn add_tls(
        &self,
        stream: Box<dyn Stream>,
        host: Host,
    ) -> anyhow::Result<Box<dyn Stream>> {
        let name = match host {
            Host::Domain(name) => ServerName::try_from(name)?,
            Host::Ipv4(address) => address.into(),
            Host::Ipv6(address) => address.into(),
        };
        Ok(Box::new(self.tls.connect(name, stream).await?))
    }
}

/// Asks the proxy at the other end of `stream` to connect us to `url`.
async fn tunnel(
    stream: Box<dyn Stream>,
    proxy: &Url,
    url: &Url,
) -> anyhow::Result<Box<dyn Stream>> {
    let mut headers = HeaderMap::new();
    headers.insert(USER_AGENT, DIDSEND_USER_AGENT);
    if let Some(credentials) = basic_credentials(proxy)? {
        headers.insert(PROXY_AUTHORIZATION, credentials);
    }
    let tunnel = Tunnel::new(origin(proxy)?, AlreadyConnected(Some(stream))).with_headers(headers);
    Ok(FutureExt::boxed(tunnel.oneshot(origin(url)?)).await?.into_inner())
}

/// `Tunnel` takes a connector with which to reach the proxy. This connector returns the stream
/// that is already open.
struct AlreadyConnected(Option<Box<dyn Stream>>);

impl Service<Uri> for AlreadyConnected {
    type Response = TokioIo<Box<dyn Stream>>;
    type Error = io::Error;
    type Future = Ready<io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        ready(self.0.take().map(TokioIo::new).ok_or(io::ErrorKind::NotConnected.into()))
    }
}

fn origin(url: &Url) -> anyhow::Result<Uri> {
    let host = url.host().context("the URL has no host")?;
    let port = url.port_or_known_default().context("the URL has no port")?;
    Ok(format!("{}://{host}:{port}", url.scheme()).parse()?)
}
