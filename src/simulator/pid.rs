//! The ID and the state of a simulated process.

use std::{fmt, sync::Arc};

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::engine::Gateway;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pid(pub usize);

pub struct Process {
    pub dead: CancellationToken,
    /// When its latest freeze ends.
    pub frozen_until: Instant,
    pub steps: u32,
    /// Its gateway, once that has started and until the process ends.
    pub serving: Option<Arc<Gateway>>,
}

impl fmt::Display for Pid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "process {}", self.0)
    }
}
