//! Which loops a gateway runs, and what each of them is given.
//!
//! A loop that belongs to one vendor, source or subscriber holds connections, so it keeps the
//! settings that it was started with. To change those settings, drain the loop and start it again.
//! Every other setting is read from [`Gateway::config`], once in each pass of a loop.

use std::sync::Arc;

use anyhow::anyhow;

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
    worker::Worker,
};
use crate::providers::VendorConfig;

impl Gateway {
    /// Works until `draining` is cancelled and every call in flight is recorded. Fails if a loop
    /// dies, or the ledger's writer does.
    pub async fn run(self: Arc<Self>) -> anyhow::Result<()> {
        let supervisor = start_all(&self)?;
        tokio::select! {
            biased;
            result = supervisor.run() => result,
            () = self.ledger.writer_stopped() => Err(anyhow!("the ledger's writer has died")),
        }
    }
}

fn start_all(gateway: &Arc<Gateway>) -> anyhow::Result<Supervisor> {
    let config = gateway.config();
    let mut supervisor = Supervisor::new(gateway.draining.clone());

    let producers = Arc::new(ProducerClient::new(&*gateway.network)?);
    for vendor in config.vendors.values() {
        start_vendor(&mut supervisor, gateway, vendor, &producers)?;
    }
    for source in &config.sources {
        let name = LoopName::Source(source.name.clone());
        supervisor.start(name, |stop| sources::run(gateway.clone(), source.clone(), stop));
    }
    for subscriber in &config.subscribers {
        let name = LoopName::Subscriber(subscriber.subscription.name.clone());
        supervisor.start(name, |stop| events::run(gateway.clone(), subscriber.clone(), stop));
    }

    supervisor.start(LoopName::Alerts, |stop| alerts::run(gateway.clone(), stop));
    supervisor.start(LoopName::LedgerWatch, |stop| alerts::watch_ledger(gateway.clone(), stop));
    supervisor.start(LoopName::ClockWatch, |stop| clock::watch(gateway.clone(), stop));
    supervisor.start(LoopName::UnreadableRows, |stop| unreadable::run(gateway.clone(), stop));
    supervisor.start(LoopName::Retention, |stop| retention::run(gateway.clone(), stop));
    if config.vendors.values().any(|vendor| vendor.callback_verifier.is_some()) {
        let sweep = |stop| callbacks::sweep_unmatched(gateway.clone(), stop);
        supervisor.start(LoopName::UnmatchedCallbacks, sweep);
    }
    supervisor.start(LoopName::Replan, |stop| replan::run(gateway.clone(), stop));
    Ok(supervisor)
}

/// Starts one worker for each kind of work.
fn start_vendor(
    supervisor: &mut Supervisor,
    gateway: &Arc<Gateway>,
    vendor: &Arc<VendorConfig>,
    producers: &Arc<ProducerClient>,
) -> anyhow::Result<()> {
    let client = Arc::new(VendorClient::new(&*gateway.network, vendor.clone())?);
    let ledger = &gateway.ledger;

    let dispatcher = Dispatcher::new(gateway.clone(), client.clone());
    supervisor.start(LoopName::Dispatcher(vendor.name.clone()), |stop| {
        Worker::new(dispatcher, ledger.clone(), vendor.clone(), stop).run()
    });
    let reconciler = Reconciler::new(gateway.clone(), client);
    supervisor.start(LoopName::Reconciler(vendor.name.clone()), |stop| {
        Worker::new(reconciler, ledger.clone(), vendor.clone(), stop).run()
    });
    let check_backs = CheckBacks::new(gateway.clone(), producers.clone());
    supervisor.start(LoopName::CheckBacks(vendor.name.clone()), |stop| {
        Worker::new(check_backs, ledger.clone(), vendor.clone(), stop).run()
    });
    let timers = Timers::new(ledger.clone());
    supervisor.start(LoopName::Timers(vendor.name.clone()), |stop| {
        Worker::new(timers, ledger.clone(), vendor.clone(), stop).run()
    });
    Ok(())
}
