//! Where a command's operations run: on the ledger itself, or through a gateway's API.

use std::{sync::Arc, time::SystemTime};

use anyhow::{Context as _, Result, anyhow, bail};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Body, Method, Response};
use serde_json::{Value, json};
use url::Url;

use super::{Context, output};
use crate::{
    config::Config,
    ledger::Opening,
    model::{Tenant, Time},
    ops::{Offering, Operation, Ops, Who},
};

pub enum Desk {
    Local(Ops),
    Remote(Remote),
}

pub struct Remote {
    client: reqwest::Client,
    url: Url,
    token: String,
    tenant: Option<Tenant>,
}

impl Context {
    pub async fn desk(&self) -> Result<Desk> {
        let Some(url) = self.url.clone() else {
            return Ok(Desk::Local(self.open(Opening::Existing).await?));
        };
        let token = self
            .token
            .clone()
            .context("--url needs your token; set DIDSEND_TOKEN, or pass --token")?;
        let client = crate::providers::client()
            .connect_timeout(std::time::Duration::from_secs(10))
            .build()?;
        Ok(Desk::Remote(Remote { client, url, token, tenant: self.tenant.clone() }))
    }

    /// For a command that cannot go through the API. It must not act here while the user means there.
    pub fn local_config(&self) -> Result<Config> {
        if self.url.is_some() {
            bail!(
                "this command needs the config, and cannot go through --url; leave that out, and \
                 unset DIDSEND_URL"
            );
        }
        Ok(Config::load(&self.config)?)
    }

    pub async fn open(&self, opening: Opening) -> Result<Ops> {
        let config = Arc::new(self.local_config()?);
        let who = match &self.token {
            Some(token) => Who::holding(token, &config).context(
                "no operator in the config has that token; check DIDSEND_TOKEN or --token",
            )?,
            None => Who::system_user(),
        };
        let ledger = config.open_ledger(opening).await?;
        let ops = Ops { config, ledger, lines: Arc::default(), who, tenant: None }
            .narrowed(self.tenant.clone())
            .await?;
        if let Err(error) = ops.catch_up().await {
            output::warn(&format!("some rows shown as SENDING are really UNKNOWN, but {error}"));
        }
        Ok(ops)
    }
}

impl Desk {
    pub async fn run<O: Operation>(&self, operation: O) -> Result<O::Answer> {
        match self {
            Self::Local(ops) => Ok(ops.run(operation).await?),
            Self::Remote(remote) => {
                let answer = remote
                    .call(&O::offering(), json!(operation), None)
                    .await?
                    .bytes()
                    .await
                    .context(CUT_OFF)?;
                serde_json::from_slice(&answer).context(
                    "the answer is not didsend's; check --url, and that this version is the \
                     gateway's",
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

pub const CUT_OFF: &str =
    "the gateway's answer was cut off; `didsend log` shows whether anything was done";

impl Remote {
    /// With a `file` for its body, the parameters go in the query.
    pub async fn call(
        &self,
        offering: &Offering,
        parameters: Value,
        file: Option<Body>,
    ) -> Result<Response> {
        let mut members = parameters.as_object().cloned().unwrap_or_default();
        members.insert("tenant".into(), json!(self.tenant));
        members.retain(|_, value| !value.is_null());
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        let segments = offering.path.split('/').map(|segment| {
            match segment
                .strip_prefix('{')
                .and_then(|name| members.remove(name.trim_end_matches('}')))
            {
                Some(value) => utf8_percent_encode(&text(&value), NON_ALPHANUMERIC).to_string(),
                None => segment.into(),
            }
        });
        let (mut url, path) = (self.url.clone(), segments.collect::<Vec<_>>().join("/"));
        url.set_path(&format!("{}{path}", self.url.path().trim_end_matches('/')));

        let body = match file {
            None if offering.changes => Some(Value::from(members).to_string().into()),
            file => {
                for (name, value) in &members {
                    let values =
                        value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
                    url.query_pairs_mut()
                        .extend_pairs(values.iter().map(|value| (name, text(value))));
                }
                file
            }
        };
        let method = if offering.changes { Method::POST } else { Method::GET };
        let request = self
            .client
            .request(method, url)
            .bearer_auth(&self.token)
            .body(body.unwrap_or_default());
        let response = request.send().await.map_err(|error| {
            match error.is_connect() || error.is_builder() {
                true => anyhow!(error.without_url()).context(format!(
                    "{} cannot be reached; check --url and the token, and that the gateway is \
                     running",
                    self.url.origin().ascii_serialization()
                )),
                false => anyhow!(CUT_OFF),
            }
        })?;
        match response.status() {
            status if status.is_success() => Ok(response),
            reqwest::StatusCode::UNAUTHORIZED => {
                bail!("the gateway does not know that token; check DIDSEND_TOKEN or --token")
            }
            status => {
                let problem: Value = response.json().await.unwrap_or_default();
                bail!(problem["detail"].as_str().map_or_else(
                    || format!("--url answered {status}, and not as didsend does; check it"),
                    String::from
                ))
            }
        }
    }
}
