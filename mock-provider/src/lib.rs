//! A messaging vendor that loses requests and replies on purpose, and keeps its own record of
//! what it really delivered. Tests check that record, and never trust the sender's own.
//!
//! | Route | What it does |
//! |---|---|
//! | `POST /send` | Takes `reference`, `to` and `body`, as JSON or a form. Answers `{"id"}` |
//! | `GET /messages?reference=` | The lookup. Answers `{"messages": [...]}` |
//! | `GET /messages?to=&page=` | Lists the messages to one recipient, in pages |
//! | `GET /record` | The [`Record`] |
//! | `PUT /faults` | Replaces the [`Faults`] |
//!
//! Another [`Dialect`] replaces the first three with a real vendor's routes.
//!
//! wiremock answers the requests. It cannot reset a connection or cut a reply short, so a small TCP
//! proxy in front of it (`wire`) causes those faults. `vendor` decides what happens to each
//! request, `dialects` speaks each vendor's API, and `message_log` holds what the lookup shows.
//!
//! With [`Dialect::Smtp`], `smtp` also takes mail on the port after the HTTP port.
//!
//! The mock uses no code of the gateway, so that the two do not share mistakes.

mod callback;
mod dialects;
mod faults;
mod message_log;
mod record;
mod smtp;
mod vendor;
mod wire;

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use tokio::{net::TcpListener, sync::watch, task::JoinHandle};
pub use wiremock::ResponseTemplate;
use wiremock::{Mock, MockServer, Request, matchers::any};

use self::{callback::CallbackSender, vendor::Vendor};
pub use self::{
    callback::{Post, Stage},
    dialects::{Dialect, Refusal, sign_as_sns},
    faults::{Behaviour, Faults},
    record::{Delivered, Received, Record},
    vendor::{Act, Lookup},
    wire::Wire,
};

/// A running mock, which stops when it is dropped.
/// wiremock keeps every request, so memory grows with their number.
pub struct MockProvider {
    address: SocketAddr,
    vendor: Arc<Mutex<Vendor>>,
    released: watch::Sender<()>,
    listeners: Vec<JoinHandle<()>>,
    _server: MockServer,
}

impl MockProvider {
    /// Starts a mock on a free loopback port.
    pub async fn start(behaviour: Behaviour) -> io::Result<Self> {
        Self::start_at((Ipv4Addr::LOCALHOST, 0).into(), behaviour).await
    }

    pub async fn start_at(address: SocketAddr, behaviour: Behaviour) -> io::Result<Self> {
        let (listener, smtp_listener) = match behaviour.dialect {
            Dialect::Smtp => smtp::listen_beside(address).map(|(http, smtp)| (http, Some(smtp)))?,
            _ => (wire::listen(address)?, None),
        };
        let address = listener.local_addr()?;
        let behind = TcpListener::into_std(wire::listen((Ipv4Addr::LOCALHOST, 0).into())?)?;
        let server =
            MockServer::builder().listener(behind).disable_request_recording().start().await;
        let vendor = Arc::new(Mutex::new(Vendor::new(behaviour)));
        let shared = vendor.clone();
        let answer = move |request: &Request| lock(&shared).answer(request);
        Mock::given(any()).respond_with(answer).mount(&server).await;
        let (released, _) = watch::channel(());
        let relay = tokio::spawn(wire::relay(listener, *server.address(), released.clone()));
        let mut listeners = vec![relay];
        if let Some(listener) = smtp_listener {
            let client = reqwest::Client::builder().no_proxy().build().map_err(io::Error::other)?;
            listeners.push(tokio::spawn(smtp::serve(listener, client, address)));
        }
        Ok(Self { address, vendor, released, listeners, _server: server })
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The port on which a mock of [`Dialect::Smtp`] takes mail.
    pub fn smtp_port(&self) -> u16 {
        self.address.port().saturating_add(1)
    }

    pub fn record(&self) -> Record {
        lock(&self.vendor).record.clone()
    }

    /// Returns every send request so far, delivered or not.
    pub fn received(&self) -> Vec<Received> {
        lock(&self.vendor).received.clone()
    }

    /// When each send and lookup arrived.
    pub fn request_times(&self) -> Vec<Instant> {
        lock(&self.vendor).request_times.clone()
    }

    pub fn set_faults(&self, faults: Faults) {
        lock(&self.vendor).behaviour.faults = faults;
    }

    /// Scripts the next sends to this recipient, with one [`Act`] for each. After the last one,
    /// the random faults apply again.
    pub fn script(&self, to: &str, acts: impl IntoIterator<Item = Act>) {
        lock(&self.vendor).scripts.entry(to.to_owned()).or_default().extend(acts);
    }

    pub fn set_lookup(&self, lookup: Lookup) {
        lock(&self.vendor).set_lookup(lookup);
    }

    /// From now on, posts status callbacks to `url`.
    pub fn call_back_to(&self, url: &str) -> io::Result<()> {
        lock(&self.vendor).callback_sender =
            Some(CallbackSender::new(url).map_err(io::Error::other)?);
        Ok(())
    }

    /// Builds the callback about the latest message to this recipient, or returns `None` if the
    /// vendor never reports that stage. `change` can edit the message first, for example to remove
    /// its reference.
    pub fn callback(
        &self,
        to: &str,
        stage: Stage,
        change: impl FnOnce(&mut Delivered),
    ) -> Option<Post> {
        lock(&self.vendor).callback(to, stage, change)
    }

    /// Makes every message to this recipient bounce, including the ones already sent.
    pub fn bounce(&self, to: &str) {
        lock(&self.vendor).bounce(to);
    }

    /// Lists a message that another sender sent through the same account, and returns its ID.
    pub fn add_stranger(&self, to: &str, body: &str) -> String {
        lock(&self.vendor).add_stranger(to, body)
    }

    /// Sends every reply that [`Wire::Held`] is holding back.
    pub fn release(&self) {
        self.released.send_replace(());
    }
}

impl Drop for MockProvider {
    fn drop(&mut self) {
        self.listeners.iter().for_each(JoinHandle::abort);
    }
}

fn lock(vendor: &Mutex<Vendor>) -> MutexGuard<'_, Vendor> {
    vendor.lock().unwrap_or_else(PoisonError::into_inner)
}
