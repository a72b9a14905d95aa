//! The loops that work the ledger, under one supervisor.

pub mod alerts;
mod callbacks;
mod check_back;
mod clock;
mod dispatcher;
mod errands;
mod events;
mod lane;
mod metrics;
mod pause;
mod reconciler;
pub mod relay;
mod retention;
mod sources;
mod streak;
mod unreadable;
mod vendor_client;

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, anyhow};
use strum::IntoEnumIterator;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub use self::{
    callbacks::Heard,
    metrics::Metrics,
    reconciler::Pacer,
    vendor_client::{Line, Lines},
};
use self::{check_back::Producers, errands::Errands, pause::Pause, sources::HealthCell};
use crate::{
    config::Config,
    ledger::{Ledger, LedgerError, POLL},
    model::{Lane, Seq, SourceName, State},
    providers::{Network, RealNetwork},
};

/// What every loop and every request shares.
pub struct Gateway {
    pub config: Arc<Config>,
    pub ledger: Ledger,
    pub network: Arc<dyn Network>,
    /// For operators' own questions to the vendors.
    pub lines: Arc<Lines>,
    pub metrics: Metrics,
    pub sources: BTreeMap<SourceName, HealthCell>,
    pub ledger_alert: alerts::LedgerAlert,
    kept_outcomes: unreadable::KeptOutcomes,
    /// Once this is cancelled, readiness fails and nothing more is claimed.
    pub draining: CancellationToken,
}

impl Gateway {
    pub fn new(config: Config, ledger: Ledger) -> Arc<Self> {
        Self::on_network(config, ledger, Arc::new(RealNetwork))
    }

    /// Today's config. A batch or a request reads it once, and keeps that snapshot to its end.
    pub fn config(&self) -> Arc<Config> {
        self.config.clone()
    }

    pub fn on_network(config: Config, ledger: Ledger, network: Arc<dyn Network>) -> Arc<Self> {
        Arc::new(Self {
            metrics: Metrics::new(&config),
            sources: config
                .sources
                .iter()
                .map(|it| (it.name.clone(), HealthCell::default()))
                .collect(),
            config: Arc::new(config),
            ledger,
            lines: Arc::new(Lines::new(network.clone())),
            network,
            ledger_alert: alerts::LedgerAlert::default(),
            kept_outcomes: unreadable::KeptOutcomes::default(),
            draining: CancellationToken::new(),
        })
    }

    /// Works until `draining` is cancelled and every call in flight is recorded, or a loop dies.
    pub async fn run(self: Arc<Self>) -> anyhow::Result<()> {
        let (mut loops, producers) = (JoinSet::new(), Arc::new(Producers::new(&*self.network)?));
        for vendor in self.config.vendors.values() {
            let (line, producers) = (Line::new(&*self.network, vendor.clone())?, producers.clone());
            let errands = Arc::new(Errands { gateway: self.clone(), line, producers });
            for lane in Lane::iter() {
                loops.spawn(lane::run(errands.clone(), lane));
            }
        }
        for source in &self.config.sources {
            loops.spawn(sources::run(self.clone(), source.clone(), self.draining.clone()));
        }
        for subscriber in &self.config.subscribers {
            loops.spawn(events::run(self.clone(), subscriber.clone()));
        }
        loops.spawn(alerts::run(self.clone()));
        loops.spawn(alerts::watch_ledger(self.clone()));
        loops.spawn(clock::watch(self.clone()));
        loops.spawn(unreadable::run(self.clone()));
        loops.spawn(retention::run(self.clone()));
        if self.config.vendors.values().any(|vendor| vendor.lock.is_some()) {
            loops.spawn(callbacks::sweep(self.clone(), self.draining.clone()));
        }
        loops.spawn(self.clone().replan_parked());
        tokio::select! {
            biased;
            ended = supervise(loops, &self.draining) => ended,
            () = self.ledger.writer_stopped() => Err(anyhow!("the ledger's writer has died")),
        }
    }

    /// A row that was waiting for a person may have a next step under today's config.
    async fn replan_parked(self: Arc<Self>) -> anyhow::Result<()> {
        const PAGE: u32 = 1000;
        let replan = async || {
            for state in [State::Unknown, State::Prepared] {
                let mut after = Seq(0);
                while let parked @ [.., last] = &*self.ledger.parked(state, after, PAGE).await? {
                    self.ledger.pass_time(parked).await?;
                    after = *last;
                }
            }
            Ok::<_, LedgerError>(())
        };
        let until_done = async {
            while replan().await.is_err() {
                tokio::time::sleep(POLL).await;
            }
        };
        self.draining.run_until_cancelled(until_done).await;
        Ok(())
    }
}

/// A gateway with one loop missing would look alive and leave rows waiting, so the first death
/// stops the others too. They still record the calls that they have in flight.
async fn supervise(
    mut loops: JoinSet<anyhow::Result<()>>,
    draining: &CancellationToken,
) -> anyhow::Result<()> {
    let mut outcome = Ok(());
    while let Some(ended) = loops.join_next().await {
        if let Err(error) = ended.context("a loop has died").flatten() {
            draining.cancel();
            outcome = outcome.and(Err(error));
        }
    }
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_loop_that_dies_drains_the_others_and_fails_the_gateway() {
        let (mut loops, draining) = (JoinSet::new(), CancellationToken::new());
        let healthy = draining.clone();
        loops.spawn(async move {
            healthy.cancelled().await;
            Ok(())
        });
        loops.spawn(async { panic!("a bug") });

        let error = supervise(loops, &draining).await.expect_err("the gateway must fail");

        assert_eq!(error.to_string(), "a loop has died");
        assert!(draining.is_cancelled());
    }
}
