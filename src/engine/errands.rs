//! Carries out one ticket: a call, a lookup, a check-back or the breaker's probe.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{Gateway, Line, Pacer, check_back::Producers};
use crate::{
    ledger::{Change, LeaseGuard, Task, Ticket},
    model::{Group, Time},
};

/// What it takes to act on one vendor's tickets.
pub struct Errands {
    pub gateway: Arc<Gateway>,
    pub line: Line,
    pub producers: Arc<Producers>,
}

pub enum Done {
    /// `began` is when the row's latest call did.
    Row {
        change: Box<Change>,
        began: Time,
        call: Option<EndedCall>,
    },
    Read {
        passed: bool,
    },
}

pub struct EndedCall {
    pub lease: LeaseGuard,
    pub probes: Vec<Group>,
    pub took: Duration,
}

impl Errands {
    pub async fn run(&self, Ticket { record, message, task }: Ticket) -> Done {
        let Gateway { config, ledger, .. } = &*self.gateway;
        let mut call = None;
        // Boxed, or each task would be as large as the largest errand, and be copied several times.
        let change = match task {
            Task::Call { request, deadline, lease, probes, .. } => {
                let began = Instant::now();
                let change = Box::pin(self.line.call(&record, &message, request, deadline)).await;
                call = Some(EndedCall { lease, probes, took: began.elapsed() });
                change
            }
            Task::Look { began, wait } => {
                let pacer = Pacer::booked(ledger, wait);
                Box::pin(self.line.look(pacer, &record, &message, began, None)).await
            }
            Task::CheckBack => Box::pin(self.producers.ask(config, &record)).await,
            Task::Read => {
                let passed = Box::pin(self.line.answers(&record, &message, ledger.now())).await;
                return Done::Read { passed };
            }
        };
        Done::Row { change: change.into(), began: record.last_called_at(), call }
    }
}
