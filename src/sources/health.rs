//! Whether a source is working, for `/readyz`, metrics and alerts.

use std::sync::{Mutex, PoisonError};

use serde::Serialize;

use crate::model::Time;

/// A source's health, as `/readyz` reports it.
#[derive(Clone, Default, Serialize)]
pub struct SourceHealth {
    pub status: SourceStatus,
    /// When the status last changed.
    pub since: Option<Time>,
    pub error: Option<String>,
    /// How often the source has stopped being up.
    #[serde(skip)]
    pub interruptions: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SourceStatus {
    #[default]
    Starting,
    Up,
    /// The source cannot reach the system that it reads from.
    Down,
    /// The source holds messages that cannot be stored yet.
    Paused,
}

/// A source's health, which its driver writes and other tasks read.
#[derive(Default)]
pub struct HealthCell(Mutex<SourceHealth>);

impl HealthCell {
    pub fn get(&self) -> SourceHealth {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn set(&self, status: SourceStatus, error: Option<String>, now: Time) {
        let mut health = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if health.status != status {
            if health.status == SourceStatus::Up {
                health.interruptions += 1;
            }
            health.status = status;
            health.since = Some(now);
        }
        health.error = error;
    }
}
