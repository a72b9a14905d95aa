//! Gives each call a connection of its own, and keeps idle connections for later calls.
//!
//! A call never waits for a connection that another call is using, so no request sits in a queue.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::Duration,
};

use reqwest::Request;
use tokio::time::{Instant, sleep, timeout};
use url::{Origin, Url};

use super::{
    connection::Connection,
    connector::Connector,
    exchange::{Exchange, describe},
    outgoing::WireRequest,
};

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

pub struct Pool {
    connector: Connector,
    idle_timeout: Duration,
    idle: Mutex<IdleConnections>,
}

#[derive(Default)]
struct IdleConnections {
    /// In each list, the most recently used connection is last.
    by_origin: HashMap<Origin, Vec<Connection>>,
    /// Whether the task that closes expired connections is running.
    has_sweeper: bool,
}

impl Pool {
    pub fn new(connector: Connector, idle_timeout: Duration) -> Arc<Self> {
        Arc::new(Self { connector, idle_timeout, idle: Mutex::default() })
    }

    /// Makes the call on an idle connection if there is one, and otherwise on a new connection.
    /// A DNS, connect or TLS failure is `NotConnected`, because no byte of the request was written.
    pub async fn exchange(self: &Arc<Self>, mut request: Request, deadline: Instant) -> Exchange {
        let not_connected = |error| Exchange::NotConnected { cause: describe(&error) };
        let wire_request =
            match WireRequest::take_from(&mut request, self.connector.proxy.as_ref()).await {
                Ok(wire_request) => wire_request,
                Err(error) => return not_connected(error),
            };
        let origin = request.url().origin();
        if let Some(connection) = self.take_idle(&origin) {
            match self.call(connection, &origin, &wire_request, deadline).await {
                // The server had just closed the idle connection. No byte was written, so using a
                // new connection is not a retry, and cannot cause a duplicate.
                Exchange::NotConnected { .. } if Instant::now() < deadline => {}
                exchange => return exchange,
            }
        }
        // The future is boxed because TLS makes it large, and most calls reuse a connection.
        match Box::pin(self.open(request.url(), deadline)).await {
            Ok(connection) => self.call(connection, &origin, &wire_request, deadline).await,
            Err(error) => not_connected(error),
        }
    }

    async fn open(&self, url: &Url, deadline: Instant) -> anyhow::Result<Connection> {
        // Keep a quarter of the remaining time for the call itself. A request that is written at
        // the last moment could only end in doubt.
        let time_left = deadline.saturating_duration_since(Instant::now());
        let limit = self.connector.connect_timeout.min(time_left - time_left / 4);
        match timeout(limit, Connection::open(&self.connector, url)).await {
            Ok(opened) => opened,
            Err(_) => anyhow::bail!("connecting timed out after {} ms", limit.as_millis()),
        }
    }

    async fn call(
        self: &Arc<Self>,
        connection: Connection,
        origin: &Origin,
        request: &WireRequest,
        deadline: Instant,
    ) -> Exchange {
        let (exchange, connection) = connection.call(request, deadline).await;
        if let Some(connection) = connection.and_then(|connection| self.keep_or_close(connection)) {
            self.put_idle(origin, connection);
        }
        exchange
    }

    fn take_idle(&self, origin: &Origin) -> Option<Connection> {
        loop {
            let connection = self.idle().by_origin.get_mut(origin)?.pop()?;
            if let Some(connection) = self.keep_or_close(connection) {
                return Some(connection);
            }
        }
    }

    fn put_idle(self: &Arc<Self>, origin: &Origin, connection: Connection) {
        let mut idle = self.idle();
        idle.by_origin.entry(origin.clone()).or_default().push(connection);
        if !idle.has_sweeper {
            idle.has_sweeper = true;
            tokio::spawn(sweep_until_empty(Arc::downgrade(self)));
        }
    }

    fn keep_or_close(&self, mut connection: Connection) -> Option<Connection> {
        if connection.is_reusable(self.idle_timeout) {
            return Some(connection);
        }
        connection.close();
        None
    }

    /// Closes the connections that can no longer be used. Returns whether any connection is left.
    fn sweep(&self) -> bool {
        let mut idle = self.idle();
        idle.by_origin.retain(|_, connections| {
            *connections = connections
                .drain(..)
                .filter_map(|connection| self.keep_or_close(connection))
                .collect();
            !connections.is_empty()
        });
        idle.has_sweeper = !idle.by_origin.is_empty();
        idle.has_sweeper
    }

    fn idle(&self) -> MutexGuard<'_, IdleConnections> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        for (_, connections) in self.idle().by_origin.drain() {
            connections.into_iter().for_each(Connection::close);
        }
    }
}

async fn sweep_until_empty(pool: Weak<Pool>) {
    loop {
        sleep(SWEEP_INTERVAL).await;
        if !pool.upgrade().is_some_and(|pool| pool.sweep()) {
            return;
        }
    }
}
