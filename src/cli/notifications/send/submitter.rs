//! Submits notifications to the ledger, or with `--url` through a gateway's API.

use std::time::Duration;

use anyhow::Context as _;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    cli::{
        client::{Client, RemoteClient, Unavailable},
        context::Context,
        notifications::wait::{self, Waited},
        output::warn,
    },
    config::Role,
    intake::{self, IntakeOutcome, Rejection},
    ledger::{LedgerError, OpenMode},
    model::{Notification, NotificationId},
    ops::{EndpointSpec, Ops, monitoring::health::Stats},
};

/// Submitting a batch again is harmless. So neither a gateway that restarts, nor a SQLite file that
/// other processes keep locked, ends a campaign.
const RETRY_DELAYS: [u64; 5] = [1, 2, 4, 8, 15];

/// A line of a file, and what was read there.
pub type Row = (u64, Result<Submission, Rejection>);

/// A valid notification, and its JSON.
pub struct Submission {
    pub notification: Notification,
    pub json: Vec<u8>,
}

impl Submission {
    pub fn parse(json: Vec<u8>) -> Result<Self, Rejection> {
        Ok(Self { notification: intake::parse(&json)?, json })
    }
}

pub enum Outcome {
    New,
    Duplicate,
    Rejected {
        field: Option<String>,
        detail: String,
    },
    /// The tenant is at a limit, so it must be submitted again.
    Deferred {
        why: String,
        retry_after: Duration,
    },
}

impl From<Rejection> for Outcome {
    fn from(rejection: Rejection) -> Self {
        Self::Rejected { detail: rejection.to_string(), field: rejection.field }
    }
}

pub struct Submitter {
    pub client: Client,
    /// How long to wait for outcomes. It is `None` without `--wait`.
    pub wait_timeout: Option<Duration>,
}

impl Submitter {
    /// Without `--url`, this opens or creates the ledger, and needs `--tenant` unless the config has
    /// only one tenant.
    pub async fn open(context: &Context, wait_timeout: Option<Duration>) -> anyhow::Result<Self> {
        let client = match &context.url {
            // A gateway with no API keys needs no token.
            Some(url) => Client::Remote(RemoteClient::new(
                url.clone(),
                context.token.clone(),
                context.tenant.clone(),
            )?),
            None => {
                let ops = context.open_local(OpenMode::CreateIfMissing).await?;
                ops.principal.require_role(&[Role::Operator])?;
                Client::Local(Ops { tenant: Some(ops.only_tenant()?.clone()), ..ops })
            }
        };
        // A key belongs to one tenant. This fails if --tenant names another, before anything is sent.
        if context.url.is_some() {
            client.run(Stats::default()).await?;
        }
        Ok(Self { client, wait_timeout })
    }

    /// Returns an outcome for each, in the same order.
    pub async fn submit(&self, batch: &[&Submission]) -> anyhow::Result<Vec<Outcome>> {
        match &self.client {
            _ if batch.is_empty() => Ok(Vec::new()),
            Client::Local(ops) => submit_locally(ops, batch).await,
            Client::Remote(remote) => submit_remotely(remote, batch).await,
        }
    }

    /// With `--wait`, waits for these notifications and counts their states.
    pub async fn wait_if_asked(&self, ids: Vec<NotificationId>) -> anyhow::Result<Option<Waited>> {
        let Some(timeout) = self.wait_timeout else { return Ok(None) };
        Ok(Some(wait::until_finished(&self.client, ids, timeout).await?))
    }
}

async fn retry_while_unavailable<T>(
    submit: impl AsyncFn() -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let is_unavailable = |error: &anyhow::Error| {
        error.is::<Unavailable>()
            || matches!(error.downcast_ref(), Some(LedgerError::Unavailable(_)))
    };
    let mut delays = RETRY_DELAYS.into_iter();
    loop {
        match (submit().await, delays.next()) {
            (Err(error), Some(delay)) if is_unavailable(&error) => {
                warn(&format!("trying again in {delay} s, because {error:#}"));
                tokio::time::sleep(Duration::from_secs(delay)).await;
            }
            (answer, _) => return answer,
        }
    }
}

async fn submit_locally(ops: &Ops, batch: &[&Submission]) -> anyhow::Result<Vec<Outcome>> {
    let outcomes = retry_while_unavailable(async || {
        let items: Vec<_> = batch.iter().map(|one| Ok(one.notification.clone())).collect();
        Ok(intake::submit(&ops.config, &ops.ledger, ops.only_tenant()?, items).await?)
    })
    .await?;
    let convert = |outcome| match outcome {
        IntakeOutcome::New(_) => Outcome::New,
        IntakeOutcome::Duplicate(..) => Outcome::Duplicate,
        IntakeOutcome::Rejected(rejection) => rejection.into(),
        IntakeOutcome::Deferred(_, limit) => {
            Outcome::Deferred { why: limit.to_string(), retry_after: limit.retry_after() }
        }
    };
    Ok(outcomes.into_iter().map(convert).collect())
}

#[derive(Deserialize)]
struct BatchResults {
    results: Vec<ItemResult>,
}

#[derive(Deserialize)]
struct ItemResult {
    status: u16,
    #[serde(default)]
    problem: Value,
}

async fn submit_remotely(
    remote: &RemoteClient,
    batch: &[&Submission],
) -> anyhow::Result<Vec<Outcome>> {
    let items: Vec<_> = batch.iter().map(|one| &one.json[..]).collect();
    let body = [b"[", &items.join(&b',')[..], b"]"].concat();
    let endpoint = EndpointSpec::post("/v1/batches", "", &[]);
    let answer = retry_while_unavailable(async || {
        let response = remote.request(&endpoint, Value::Null, Some(body.clone().into())).await?;
        response.bytes().await.context(Unavailable)
    })
    .await?;
    let answer = serde_json::from_slice::<BatchResults>(&answer)
        .ok()
        .filter(|answer| answer.results.len() == batch.len());
    let convert = |ItemResult { status, problem }| {
        let detail = problem["detail"].as_str().unwrap_or_default().to_owned();
        match status {
            202 => Outcome::New,
            200 => Outcome::Duplicate,
            429 => Outcome::Deferred {
                why: detail.split(';').next().unwrap_or_default().into(),
                retry_after: Duration::from_secs(problem["retry_after"].as_u64().unwrap_or(1)),
            },
            _ => Outcome::Rejected { field: problem["field"].as_str().map(String::from), detail },
        }
    };
    Ok(answer
        .context("the answer does not seem to come from a didsend gateway; check --url")?
        .results
        .into_iter()
        .map(convert)
        .collect())
}
