//! Which loops a gateway runs, and what each of them is given.
//!
//! A loop that belongs to one vendor, source or subscriber holds connections, so it keeps the
//! settings that it was started with. A reload stops such a loop, and starts another.
//! Every other setting is read from [`Gateway::config`], once in each pass of a loop.

use std::sync::Arc;

use anyhow::anyhow;
use tokio::sync::watch;

use super::{
    alerts, callbacks,
    check_back::{CheckBacks, ProducerClient},
    clock,
    dispatcher::Dispatcher,
    events,
    gateway::Gateway,
    reconciler::Reconciler,
    replan, retention, sources,
    supervisor::{LoopName, Supervisor},
    timers::Timers,
    unreadable,
    vendor_client::VendorClient,
    worker::{ReloadSignals, Worker},
};
use crate::{config::Config, model::SourceName};

impl Gateway {
    /// Works until `draining` is cancelled and every call in flight is recorded. Fails if a loop
    /// dies, or the ledger's writer does.
    pub async fn run(self: Arc<Self>) -> anyhow::Result<()> {
        let loops = Loops::start(self.clone())?;
        tokio::select! {
            biased;
            result = loops.run() => result,
            () = self.ledger.writer_stopped() => Err(anyhow!("the ledger's writer has died")),
        }
    }
}

struct Loops {
    gateway: Arc<Gateway>,
    supervisor: Supervisor,
    producers: Arc<ProducerClient>,
    /// Each worker holds a receiver for as long as it may claim.
    claimants: watch::Sender<()>,
}

impl Loops {
    fn start(gateway: Arc<Gateway>) -> anyhow::Result<Self> {
        let config = gateway.config();
        let mut loops = Self {
            supervisor: Supervisor::new(gateway.draining.clone()),
            producers: Arc::new(ProducerClient::new(&*gateway.network)?),
            claimants: watch::Sender::new(()),
            gateway,
        };
        loops.start_configured(&config, loops.create_clients(&config)?, &[]);
        loops.start_subscribers(&config);

        let Self { gateway, supervisor, .. } = &mut loops;
        supervisor.start(LoopName::Alerts, |stop| alerts::run(gateway.clone(), stop));
        supervisor.start(LoopName::LedgerWatch, |stop| alerts::watch_ledger(gateway.clone(), stop));
        supervisor.start(LoopName::ClockWatch, |stop| clock::watch(gateway.clone(), stop));
        supervisor.start(LoopName::UnreadableRows, |stop| unreadable::run(gateway.clone(), stop));
        Ok(loops)
    }

    async fn run(mut self) -> anyhow::Result<()> {
        let mut wanted = self.gateway.wanted_config.subscribe();
        loop {
            let config = wanted.borrow_and_update().clone();
            if !Arc::ptr_eq(&config, &self.gateway.config()) {
                self.change_to(config).await;
            }
            tokio::select! {
                biased;
                () = self.supervisor.until_draining() => return self.supervisor.run().await,
                _ = wanted.changed() => {}
            }
        }
    }

    /// Calls that are in flight end under the old config, beside the new workers.
    async fn change_to(&mut self, config: Arc<Config>) {
        let clients = match self.create_clients(&config) {
            Ok(clients) => clients,
            Err(error) => return self.gateway.refuse_config(error),
        };
        let old = self.gateway.config();
        let mut continuing = Vec::new();
        // None of these may run beside its successor.
        let mut ending = vec![LoopName::Retention, LoopName::UnmatchedCallbacks, LoopName::Replan];
        for source in &old.sources {
            let new = config.sources.iter().find(|new| new.name == source.name);
            if new.is_some_and(|new| source.config.can_continue_as(new)) {
                continuing.push(source.name.clone());
            } else {
                ending.push(LoopName::Source(source.name.clone()));
            }
        }
        self.supervisor.stop(|name| ending.contains(name));
        for name in &ending {
            self.supervisor.drain(name).await;
        }

        self.supervisor.stop(LoopName::is_worker);
        self.claimants.closed().await;
        self.gateway.replace_config(config.clone());
        self.start_configured(&config, clients, &continuing);
        self.gateway.metrics.count_reload("applied");

        // These come last, so that a silent subscriber holds up neither intake nor sending.
        self.supervisor.stop(|name| matches!(name, LoopName::Subscriber(_)));
        for subscriber in &old.subscribers {
            self.supervisor
                .drain(&LoopName::Subscriber(subscriber.subscription.name.clone()))
                .await;
        }
        self.start_subscribers(&config);
        tracing::info!("the new config is in use");
    }

    fn create_clients(&self, config: &Config) -> anyhow::Result<Vec<VendorClient>> {
        let vendors = config.vendors.values();
        vendors.map(|vendor| VendorClient::new(&*self.gateway.network, vendor.clone())).collect()
    }

    /// Starts the loops that depend on the config, apart from subscribers and `continuing` sources.
    fn start_configured(
        &mut self,
        config: &Config,
        clients: Vec<VendorClient>,
        continuing: &[SourceName],
    ) {
        for client in clients {
            self.start_workers(Arc::new(client));
        }
        let Self { gateway, supervisor, .. } = self;
        for source in config.sources.iter().filter(|source| !continuing.contains(&source.name)) {
            let name = LoopName::Source(source.name.clone());
            supervisor.start(name, |stop| sources::run(gateway.clone(), source.clone(), stop));
        }
        supervisor.start(LoopName::Retention, |stop| retention::run(gateway.clone(), stop));
        if config.vendors.values().any(|vendor| vendor.callback_verifier.is_some()) {
            let sweep = |stop| callbacks::sweep_unmatched(gateway.clone(), stop);
            supervisor.start(LoopName::UnmatchedCallbacks, sweep);
        }
        supervisor.start(LoopName::Replan, |stop| replan::run(gateway.clone(), stop));
    }

    fn start_subscribers(&mut self, config: &Config) {
        for subscriber in &config.subscribers {
            let name = LoopName::Subscriber(subscriber.subscription.name.clone());
            self.supervisor
                .start(name, |stop| events::run(self.gateway.clone(), subscriber.clone(), stop));
        }
    }

    /// Starts one worker for each kind of work.
    fn start_workers(&mut self, client: Arc<VendorClient>) {
        let Self { gateway, supervisor, producers, claimants } = self;
        let vendor = client.config.clone();
        let ledger = &gateway.ledger;
        let signals = ReloadSignals {
            held_while_claiming: claimants.subscribe(),
            gateway_draining: gateway.draining.clone(),
        };

        let dispatcher = Dispatcher::new(gateway.clone(), client.clone());
        supervisor.start(LoopName::Dispatcher(vendor.name.clone()), |stop| {
            Worker::new(dispatcher, ledger.clone(), vendor.clone(), stop).run(signals.clone())
        });
        let reconciler = Reconciler::new(gateway.clone(), client);
        supervisor.start(LoopName::Reconciler(vendor.name.clone()), |stop| {
            Worker::new(reconciler, ledger.clone(), vendor.clone(), stop).run(signals.clone())
        });
        let check_backs = CheckBacks::new(gateway.clone(), producers.clone());
        supervisor.start(LoopName::CheckBacks(vendor.name.clone()), |stop| {
            Worker::new(check_backs, ledger.clone(), vendor.clone(), stop).run(signals.clone())
        });
        let timers = Timers::new(ledger.clone());
        supervisor.start(LoopName::Timers(vendor.name.clone()), |stop| {
            Worker::new(timers, ledger.clone(), vendor.clone(), stop).run(signals)
        });
    }
}
