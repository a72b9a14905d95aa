//! Gives each call a connection of its own, and keeps idle connections for later calls.
//!
//! A call never waits for a connection that another call is using, so no request sits in a queue.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::Duration,
};

use tokio::time::{Instant, sleep, timeout};
use url::{Origin, Url};

use super::{
    Exchange, Request, connection::Connection, connector::Connector, describe, outgoing::Outgoing,
};

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

pub struct Pool {
    connector: Connector,
    idle_timeout: Duration,
    idle: Mutex<Idle>,
}

#[derive(Default)]
struct Idle {
    /// The most recently used is last.
    connections: HashMap<Origin, Vec<Connection>>,
    has_sweeper: bool,
}

impl Pool {
    pub fn new(connector: Connector, idle_timeout: Duration) -> Arc<Self> {
        Arc::new(Self { connector, idle_timeout, idle: Mutex::default() })
    }

    pub async fn exchange(self: &Arc<Self>, mut request: Request, deadline: Instant) -> Exchange {
        let not_connected = |error| Exchange::NotConnected { cause: describe(&error) };
        let outgoing = match Outgoing::take_from(&mut request, self.connector.proxy.as_ref()).await
        {
            Ok(outgoing) => outgoing,
            Err(error) => return not_connected(error),
        };
        let origin = request.url().origin();
        if let Some(connection) = self.take(&origin) {
            match self.call(connection, &origin, &outgoing, deadline).await {
                // The server had just closed it. No byte was written, so this is not a retry.
                Exchange::NotConnected { .. } if Instant::now() < deadline => {}
                exchange => return exchange,
            }
        }
        // Boxed, because TLS makes this future large and most calls do not need it.
        match Box::pin(self.open(request.url(), deadline)).await {
            Ok(connection) => self.call(connection, &origin, &outgoing, deadline).await,
            Err(error) => not_connected(error),
        }
    }

    async fn open(&self, url: &Url, deadline: Instant) -> anyhow::Result<Connection> {
        // A request that was written at the last moment could only end in doubt.
        let time_left = deadline.saturating_duration_since(Instant::now());
        let limit = self.connector.timeout.min(time_left - time_left / 4);
        match timeout(limit, Connection::open(&self.connector, url)).await {
            Ok(opened) => opened,
            Err(_) => anyhow::bail!("connecting timed out after {} ms", limit.as_millis()),
        }
    }

    async fn call(
        self: &Arc<Self>,
        connection: Connection,
        origin: &Origin,
        request: &Outgoing,
        deadline: Instant,
    ) -> Exchange {
        let (exchange, connection) = connection.call(request, deadline).await;
        if let Some(connection) = connection.and_then(|it| self.keep_or_close(it)) {
            self.put(origin, connection);
        }
        exchange
    }

    fn take(&self, origin: &Origin) -> Option<Connection> {
        loop {
            let connection = self.idle().connections.get_mut(origin)?.pop()?;
            if let Some(connection) = self.keep_or_close(connection) {
                return Some(connection);
            }
        }
    }

    fn put(self: &Arc<Self>, origin: &Origin, connection: Connection) {
        let mut idle = self.idle();
        idle.connections.entry(origin.clone()).or_default().push(connection);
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

    /// Closes the connections that can no longer be used. Returns whether any is left.
    fn sweep(&self) -> bool {
        let mut idle = self.idle();
        idle.connections.retain(|_, connections| {
            *connections = connections.drain(..).filter_map(|it| self.keep_or_close(it)).collect();
            !connections.is_empty()
        });
        idle.has_sweeper = !idle.connections.is_empty();
        idle.has_sweeper
    }

    fn idle(&self) -> MutexGuard<'_, Idle> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        for (_, connections) in self.idle().connections.drain() {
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
