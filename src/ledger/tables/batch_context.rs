//! Reads what every write batch needs to know first, in the same round trip as its `BEGIN`.

use super::{mode::LedgerMode, send_blocks::SendBlocks, shared_state::read_states};
use crate::{
    ledger::{
        error::Result,
        store::{SqlRow, Store, Transaction, WriterRole},
    },
    model::VendorControls,
};

/// Each row has some JSON, a name, and the kind of thing that it is.
const QUERY: &str = "
    SELECT mode, '', 'mode' FROM ledger
    UNION ALL SELECT gate, name, kind FROM gates WHERE kind IN ('vendor', 'fence')
    UNION ALL SELECT '', '', 'callbacks' WHERE (SELECT min(number) FROM callbacks) IS NOT NULL
    UNION ALL SELECT '', '', 'suppressions' WHERE (SELECT min(number) FROM suppressions) IS NOT NULL";

/// None of this is locked.
pub struct BatchContext {
    pub mode: LedgerMode,
    pub controls: VendorControls,
    pub send_blocks: SendBlocks,
    /// Whether any callback is waiting for its notification.
    pub has_unmatched_callbacks: bool,
    pub has_suppressions: bool,
}

impl Store {
    pub(in crate::ledger) async fn begin_batch(
        &self,
        role: WriterRole,
    ) -> Result<(Transaction<'_>, BatchContext)> {
        let (transaction, mut rows) = self.begin_as(role, Some(QUERY)).await?;
        let mut take = |kind: &str| -> Vec<SqlRow> {
            rows.extract_if(.., |row| row.get::<&str>(2).is_ok_and(|found| found == kind)).collect()
        };
        let context = BatchContext {
            mode: LedgerMode::read(&take("mode"))?,
            controls: read_states(&take("vendor")),
            send_blocks: SendBlocks::read(&take("fence"), transaction.now),
            has_unmatched_callbacks: !take("callbacks").is_empty(),
            has_suppressions: !take("suppressions").is_empty(),
        };
        Ok((transaction, context))
    }
}
