//! The loops that feed the ledger. Each tells its source only of what is committed, in the ledger
//! or in the archive, and waits out any failure that is not the message's own.

mod amqp;
mod outbox;

use std::sync::{Arc, Mutex, PoisonError};

use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::{Gateway, Pause};
use crate::{
    config::{Source, SourceKind},
    intake,
    intake::{Arrival, Outcome, Rejection},
    ledger::{Fault, Poison},
    model::{Notification, Receipt, SourceName, Tenant, Time},
    providers::storable,
    sources::outbox::table::Entry,
};

const ERROR_LIMIT: usize = 2048;
/// How much is parsed for one commit.
const WEIGHT_AT_ONCE: usize = 16 << 20;

/// As `/readyz` reports it.
#[derive(Clone, Default, Serialize)]
pub struct Health {
    pub status: Status,
    pub since: Option<Time>,
    pub error: Option<String>,
    #[serde(skip)]
    pub interruptions: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Starting,
    Up,
    /// The broker or the outbox cannot be reached.
    Down,
    /// It holds messages that cannot be stored yet.
    Paused,
}

#[derive(Default)]
pub struct HealthCell(Mutex<Health>);

impl HealthCell {
    pub fn get(&self) -> Health {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn set(&self, status: Status, error: Option<String>, now: Time) {
        let mut health = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if health.status != status {
            health.interruptions += u64::from(health.status == Status::Up);
            (health.status, health.since) = (status, Some(now));
        }
        health.error = error;
    }
}

pub async fn run(
    gateway: Arc<Gateway>,
    source: Source,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    let what = format!("the source `{}`", source.name);
    let (name, tenant) = (&source.name, &source.tenant);
    let mut feed = Feed {
        gateway: &gateway,
        stop,
        name,
        tenant,
        what,
        pause: Pause::default(),
        is_limited: false,
    };
    match &source.kind {
        SourceKind::Amqp(queue) => amqp::run(&mut feed, queue).await,
        SourceKind::Outbox { location, keep } => outbox::run(&mut feed, location, *keep).await,
    }
    Ok(())
}

/// A message as a source brought it, with what the source has against it.
struct Message {
    raw: Vec<u8>,
    receipt: Receipt,
    /// It cannot be read as one of this source's notifications.
    fault: Option<Rejection>,
    /// It counts only as a duplicate.
    objection: Option<Rejection>,
    /// The tenant that its header or its outbox row names.
    claimed_tenant: Option<String>,
    /// The ID that its outbox row has.
    listed_as: Option<String>,
    signature: [Option<String>; 3],
}

impl Message {
    fn new(raw: Vec<u8>, receipt: Receipt) -> Self {
        Self {
            raw,
            receipt,
            fault: None,
            objection: None,
            claimed_tenant: None,
            listed_as: None,
            signature: Default::default(),
        }
    }

    fn read_from(&mut self, entry: &Entry) {
        self.raw = entry.payload.clone();
        self.listed_as = Some(entry.id.clone());
    }

    fn parse(&self, tenant: &Tenant) -> Result<Notification, Rejection> {
        let parsed = self.fault.clone().map_or_else(|| intake::parse(&self.raw), Err);
        let in_body = || parsed.is_err().then(|| intake::legible(&self.raw).claimed_tenant)?;
        if self.claimed_tenant.clone().or_else(in_body).is_some_and(|it| it != tenant.as_str()) {
            let why = format!("it is another tenant's; this source takes only those of `{tenant}`");
            return Err(Rejection::of(Fault::WrongTenant, why));
        }
        match (parsed?, &self.listed_as) {
            (notification, Some(id)) if notification.id.as_str() != id => Err(Rejection::invalid(
                "id",
                "is not its outbox row's `id`; write the same in both",
            )),
            (notification, _) => Ok(notification),
        }
    }

    fn poison(&self, rejection: &Rejection) -> Poison<'_> {
        let mut legible = intake::legible(&self.raw);
        let claimed = self.claimed_tenant.as_ref().map(|tenant| storable(tenant, ERROR_LIMIT));
        legible.claimed_tenant = claimed.or(legible.claimed_tenant);
        legible.event_id = legible.event_id.or(self.listed_as.clone());
        let error = storable(&rejection.to_string(), ERROR_LIMIT);
        Poison {
            outbox_id: self.listed_as.as_deref(),
            raw: &self.raw,
            reason: rejection.fault,
            error,
            legible,
            signature: &self.signature,
        }
    }
}

/// One source's way into the ledger.
struct Feed<'a> {
    stop: CancellationToken,
    gateway: &'a Gateway,
    name: &'a SourceName,
    tenant: &'a Tenant,
    what: String,
    pause: Pause,
    /// Whether its last batch had to wait for its tenant's limits.
    is_limited: bool,
}

/// The gateway began to drain while a source was paused. What it held will come again.
struct Stopped;

impl Feed<'_> {
    fn is_stopped(&self) -> bool {
        self.stop.is_cancelled()
    }

    fn report(&self, status: Status, error: Option<String>) {
        if let Some(health) = self.gateway.sources.get(self.name) {
            health.set(status, error, self.gateway.ledger.now());
        }
    }

    fn is_connected(&mut self) {
        self.report(Status::Up, None);
        self.pause.resume(&self.what);
    }

    fn is_working(&mut self) {
        self.report(Status::Up, None);
        self.pause.end(&self.what);
    }

    async fn wait_out(
        &mut self,
        status: Status,
        error: impl Into<anyhow::Error>,
    ) -> Result<(), Stopped> {
        let cause = format!("{:#}", error.into());
        self.report(status, Some(cause.clone()));
        self.pause.after(&self.what, &cause, &self.stop).await;
        if self.is_stopped() { Err(Stopped) } else { Ok(()) }
    }

    /// Answers in order, once its tenant's limits have let them all in.
    async fn submit(&mut self, messages: &[&Message]) -> Result<Vec<Outcome>, Stopped> {
        let (Gateway { ledger, metrics, .. }, tenant) = (self.gateway, self.tenant);
        let config = &self.gateway.config();
        let arrival = |message: &&Message| Arrival {
            parsed: message.parse(tenant),
            objection: message.objection.clone(),
            receipt: Some(message.receipt.clone()),
        };
        let (mut outcomes, mut was_limited) =
            (Vec::from_iter(messages.iter().map(|_| None)), false);
        while outcomes.iter().any(Option::is_none) {
            let waiting = outcomes.iter().zip(messages).filter(|(outcome, _)| outcome.is_none());
            let mut weight = 0;
            let fitting = waiting.map(|(_, message)| message).take_while(|message| {
                let fits = weight < WEIGHT_AT_ONCE;
                weight += crate::formats::json::weight(&message.raw);
                fits
            });
            let arrivals: Vec<_> = fitting.map(arrival).collect();
            let answers = match intake::submit(config, ledger, tenant, arrivals).await {
                Ok(answers) => answers,
                Err(error) => {
                    self.wait_out(Status::Paused, error).await?;
                    continue;
                }
            };
            let Some(pressure) = intake::fill_in(&mut outcomes, answers) else { continue };
            self.report(Status::Paused, Some(pressure.to_string()));
            if !std::mem::replace(&mut self.is_limited, true) {
                tracing::warn!(cause = %pressure, "{} is paused", self.what);
            }
            was_limited = true;
            self.stop
                .run_until_cancelled(tokio::time::sleep(pressure.wait()))
                .await
                .ok_or(Stopped)?;
        }
        self.is_limited = was_limited;
        let outcomes: Vec<_> = outcomes.into_iter().flatten().collect();
        let stored = outcomes.iter().filter(|it| !matches!(it, Outcome::Rejected(_)));
        stored.for_each(|outcome| metrics.count_submission(tenant, outcome));
        Ok(outcomes)
    }

    /// Archives those of `messages` that were rejected.
    async fn archive(&mut self, messages: &[(&Message, &Outcome)]) -> Result<(), Stopped> {
        let poisons = messages.iter().filter_map(|(message, outcome)| match outcome {
            Outcome::Rejected(rejection) => Some(message.poison(rejection)),
            _ => None,
        });
        let poisons: Vec<_> = poisons.collect();
        while !poisons.is_empty() {
            match self.gateway.ledger.archive(self.name, self.tenant, &poisons).await {
                Err(error) => self.wait_out(Status::Paused, error).await?,
                Ok(entries) => {
                    for entry in entries {
                        self.gateway.metrics.count_archived(&entry);
                        let (source, reason) = (self.name.as_str(), <&str>::from(entry.reason));
                        let fix = format!("`didsend archive show {}` has the cause", entry.number);
                        tracing::warn!(source, reason, "a message was archived; {fix}");
                    }
                    break;
                }
            }
        }
        Ok(())
    }
}
