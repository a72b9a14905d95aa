//! Keeps the report of a call in memory, if its notification could not be read when the call
//! ended. The report is recorded once the notification's row has been put back.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::{
    ledger::{Change, Ledger, LedgerError},
    model::Seq,
};

#[derive(Default)]
pub struct UnsavedReports(Mutex<Vec<Change>>);

impl UnsavedReports {
    pub fn keep(&self, report: Change) {
        self.lock().push(report);
    }

    /// Records each report whose row has been put back, by this gateway or another.
    pub async fn record(&self, ledger: &Ledger) {
        let reports = std::mem::take(&mut *self.lock());
        for report in reports {
            if !try_to_record(ledger, &report).await {
                self.keep(report);
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Change>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Returns whether the report is recorded, or is no longer needed because its row was removed.
async fn try_to_record(ledger: &Ledger, report: &Change) -> bool {
    // Fetch the first row that is set aside, starting from this one.
    let before = Seq(report.seq.0 - 1);
    let Ok(first_set_aside) = ledger.rows_set_aside(before, 1).await else { return false };
    if first_set_aside == [report.seq] {
        return false;
    }
    matches!(ledger.change(report.clone()).await, Ok(_) | Err(LedgerError::Removed))
}
