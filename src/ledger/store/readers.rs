//! The few connections that read, on either database.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, PoisonError},
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const READERS: usize = 4;

/// sqlx's pool pings a connection on its way out and in, which is dearer than most reads.
pub struct Readers<C> {
    idle: Arc<Mutex<VecDeque<C>>>,
    places: Arc<Semaphore>,
}

/// The right to use one connection. It goes with the read, which ends even if no one waits for it.
pub struct Turn<C> {
    idle: Arc<Mutex<VecDeque<C>>>,
    _place: OwnedSemaphorePermit,
}

impl<C> Readers<C> {
    pub fn new() -> Self {
        Self { idle: Arc::default(), places: Semaphore::new(READERS).into() }
    }

    pub async fn turn(&self) -> Turn<C> {
        let place = self.places.clone().acquire_owned().await.expect("it is never closed");
        Turn { idle: self.idle.clone(), _place: place }
    }
}

impl<C> Turn<C> {
    /// They take turns, so that none lies idle until a firewall forgets it.
    pub fn kept(&self) -> Option<C> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner).pop_front()
    }

    /// Only one that has just worked is kept.
    pub fn keep(self, connection: C) {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner).push_back(connection);
    }
}
