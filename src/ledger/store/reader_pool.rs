//! A small pool of read-only connections, for either database.
//!
//! sqlx's own pool pings a connection on its way out and in, which costs more than most reads.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, PoisonError},
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub struct ReaderPool<C> {
    idle: Arc<Mutex<VecDeque<C>>>,
    slots: Arc<Semaphore>,
}

/// The right to use one connection. It moves into the task that reads, because that task runs to
/// its end even if the caller stops waiting.
pub struct ReaderPermit<C> {
    idle: Arc<Mutex<VecDeque<C>>>,
    _slot: OwnedSemaphorePermit,
}

impl<C> ReaderPool<C> {
    pub fn new(size: usize) -> Self {
        Self { idle: Arc::default(), slots: Semaphore::new(size).into() }
    }

    pub async fn acquire(&self) -> ReaderPermit<C> {
        let slot = self.slots.clone().acquire_owned().await.expect("it is never closed");
        ReaderPermit { idle: self.idle.clone(), _slot: slot }
    }
}

impl<C> ReaderPermit<C> {
    /// Takes the connection that has been idle longest, so that a firewall forgets none of them.
    pub fn take_idle(&self) -> Option<C> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner).pop_front()
    }

    /// Returns a connection to the pool. Call this only for a connection that has just worked.
    pub fn release(self, connection: C) {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner).push_back(connection);
    }
}
