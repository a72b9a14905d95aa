//! Turns a request into the form that is written to the connection, with its standard headers.

use base64::{Engine, engine::general_purpose::STANDARD};
use http_body_util::{BodyExt, Full};
use hyper::{
    Method, Uri,
    body::Bytes,
    header::{
        ACCEPT, AUTHORIZATION, CONTENT_LENGTH, HOST, HeaderMap, HeaderValue, PROXY_AUTHORIZATION,
        USER_AGENT,
    },
};
use percent_encoding::percent_decode_str;
use reqwest::Request;
use url::{Position, Url};

pub const DIDSEND_USER_AGENT: HeaderValue =
    HeaderValue::from_static(concat!("didsend/", env!("CARGO_PKG_VERSION")));

pub struct WireRequest {
    method: Method,
    target: Uri,
    headers: HeaderMap,
    body: Bytes,
}

impl WireRequest {
    /// Takes the request's headers and body, and adds the standard headers that it lacks.
    pub async fn take_from(request: &mut Request, proxy: Option<&Url>) -> anyhow::Result<Self> {
        let body = match request.body_mut().take() {
            Some(body) => body.collect().await?.to_bytes(),
            None => Bytes::new(),
        };
        let mut headers = std::mem::take(request.headers_mut());
        let method = request.method().clone();
        let url = request.url();
        anyhow::ensure!(matches!(url.scheme(), "http" | "https"), "the URL is not HTTP or HTTPS");

        let host = &url[Position::BeforeHost..Position::AfterPort];
        headers.entry(HOST).or_insert(host.try_into()?);
        headers.entry(USER_AGENT).or_insert(DIDSEND_USER_AGENT);
        headers.entry(ACCEPT).or_insert(HeaderValue::from_static("*/*"));
        if let Some(credentials) = basic_credentials(url)? {
            headers.entry(AUTHORIZATION).or_insert(credentials);
        }
        // hyper sends no `Content-Length` for an empty body, and some servers then reply 411.
        if body.is_empty() && matches!(method, Method::POST | Method::PUT | Method::PATCH) {
            headers.entry(CONTENT_LENGTH).or_insert(0.into());
        }

        let path = &url[Position::BeforePath..Position::AfterQuery];
        let target = match proxy {
            // Plain HTTP is not tunnelled. The proxy reads the request, and needs the whole URL.
            Some(proxy) if url.scheme() == "http" => {
                if let Some(credentials) = basic_credentials(proxy)? {
                    headers.entry(PROXY_AUTHORIZATION).or_insert(credentials);
                }
                format!("http://{host}{path}").parse()?
            }
            _ => path.parse()?,
        };
        Ok(Self { method, target, headers, body })
    }

    pub fn body_length(&self) -> usize {
        self.body.len()
    }

    /// The new request shares this request's body, which is not copied.
    pub fn to_hyper(&self) -> hyper::Request<Full<Bytes>> {
        let mut request = hyper::Request::new(Full::new(self.body.clone()));
        *request.method_mut() = self.method.clone();
        *request.uri_mut() = self.target.clone();
        *request.headers_mut() = self.headers.clone();
        request
    }
}

/// Turns the user and password in a URL, if it has any, into a Basic authorization header.
pub fn basic_credentials(url: &Url) -> anyhow::Result<Option<HeaderValue>> {
    if url.username().is_empty() && url.password().is_none() {
        return Ok(None);
    }
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    let encoded = STANDARD.encode(percent_decode_str(&pair).collect::<Vec<u8>>());
    let mut value = HeaderValue::try_from(format!("Basic {encoded}"))?;
    value.set_sensitive(true);
    Ok(Some(value))
}
