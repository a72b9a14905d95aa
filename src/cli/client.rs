//! Runs a command's operations, either directly on the ledger or through a gateway's API.

use std::time::{Duration, SystemTime};

use anyhow::{Context as _, Result, anyhow, bail};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Body, Method, Response, StatusCode};
use serde_json::{Map, Value, json};
use tokio_util::io::ReaderStream;
use url::Url;

use crate::{
    model::{Tenant, Time},
    ops::{EndpointSpec, Operation, Ops},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
pub const RESPONSE_CUT_OFF: &str =
    "the gateway's answer was cut off; `didsend log` shows whether anything was done";

/// The context of an error after which the same request may succeed.
#[derive(Debug, thiserror::Error)]
#[error("the request did not succeed")]
pub struct Unavailable;

pub enum Client {
    /// This process has opened the ledger.
    Local(Ops),
    /// `--url` was given, so a gateway runs the operations.
    Remote(RemoteClient),
}

impl Client {
    pub async fn run<O: Operation>(&self, operation: O) -> Result<O::Output> {
        match self {
            Self::Local(ops) => Ok(ops.run(operation).await?),
            Self::Remote(remote) => {
                let response = remote.request(&O::endpoint(), json!(operation), None).await?;
                let body = response.bytes().await.context(RESPONSE_CUT_OFF)?;
                serde_json::from_slice(&body).context(
                    "the answer is not in the form that didsend expects; check --url, and that the \
                     gateway runs the same version as this command",
                )
            }
        }
    }

    pub fn now(&self) -> Time {
        match self {
            Self::Local(ops) => ops.ledger.now(),
            Self::Remote(_) => SystemTime::now().into(),
        }
    }
}

pub struct RemoteClient {
    http: reqwest::Client,
    url: Url,
    token: Option<String>,
    tenant: Option<Tenant>,
}

impl RemoteClient {
    pub fn new(url: Url, token: Option<String>, tenant: Option<Tenant>) -> Result<Self> {
        let http = crate::providers::client().connect_timeout(CONNECT_TIMEOUT).build()?;
        Ok(Self { http, url, token, tenant })
    }

    /// Calls an endpoint, and returns its response if the status is 2xx.
    ///
    /// Parameters that the path names go in the path. The others go in a JSON body for a mutation,
    /// and in the query for a read or when `file` is the body.
    pub async fn request(
        &self,
        endpoint: &EndpointSpec,
        parameters: Value,
        file: Option<Body>,
    ) -> Result<Response> {
        let mut parameters = parameters.as_object().cloned().unwrap_or_default();
        parameters.insert("tenant".into(), json!(self.tenant));
        parameters.retain(|_, value| !value.is_null());

        let path = fill_path(&endpoint.path, &mut parameters);
        let mut url = self.url.clone();
        url.set_path(&format!("{}{path}", self.url.path().trim_end_matches('/')));

        let body = if endpoint.is_mutation && file.is_none() {
            Value::from(parameters).to_string().into()
        } else {
            append_query(&mut url, &parameters);
            file.unwrap_or_default()
        };
        let method = if endpoint.is_mutation { Method::POST } else { Method::GET };
        let mut request = self.http.request(method, url).body(body);
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        let response = request.send().await.map_err(|error| self.explain_send_error(error))?;
        require_success(response).await
    }

    fn explain_send_error(&self, error: reqwest::Error) -> anyhow::Error {
        if error.is_builder() {
            anyhow!("the token has a character that cannot be sent; check --token or DIDSEND_TOKEN")
        } else if error.is_connect() {
            anyhow!(error.without_url()).context(Unavailable).context(format!(
                "{} cannot be reached; check --url, and that the gateway is running",
                self.url.origin().ascii_serialization()
            ))
        } else {
            // The request may have arrived, so the operation may have run.
            anyhow!(Unavailable).context(RESPONSE_CUT_OFF)
        }
    }
}

/// Streams a file, or else standard input.
pub fn upload_body(file: Option<std::fs::File>) -> Body {
    match file {
        Some(file) => Body::from(tokio::fs::File::from_std(file)),
        None => Body::wrap_stream(ReaderStream::new(tokio::io::stdin())),
    }
}

/// Replaces each `{name}` in the path with that parameter, and removes it from `parameters`.
fn fill_path(template: &str, parameters: &mut Map<String, Value>) -> String {
    let segments = template.split('/').map(|segment| {
        let name = segment.strip_prefix('{').map(|rest| rest.trim_end_matches('}'));
        match name.and_then(|name| parameters.remove(name)) {
            Some(value) => utf8_percent_encode(&unquoted(&value), NON_ALPHANUMERIC).to_string(),
            None => segment.into(),
        }
    });
    segments.collect::<Vec<_>>().join("/")
}

/// An array becomes one `name=value` pair for each of its elements.
fn append_query(url: &mut Url, parameters: &Map<String, Value>) {
    for (name, value) in parameters {
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        url.query_pairs_mut().extend_pairs(values.iter().map(|value| (name, unquoted(value))));
    }
}

fn unquoted(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

async fn require_success(response: Response) -> Result<Response> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    if status == StatusCode::UNAUTHORIZED {
        bail!("the gateway does not know that token; check DIDSEND_TOKEN or --token");
    }
    let problem: Value = response.json().await.unwrap_or_default();
    let text = match problem["detail"].as_str() {
        Some(detail) => detail.to_owned(),
        None => format!(
            "the server at --url answered {status}, and does not seem to be a didsend gateway; \
             check the URL"
        ),
    };
    Err(if status.is_server_error() { anyhow!(Unavailable).context(text) } else { anyhow!(text) })
}
