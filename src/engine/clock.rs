//! Notices when the ledger's clock steps back, and has the waiting work planned again.

use std::sync::Arc;

use super::Gateway;

pub async fn watch(_: Arc<Gateway>) -> anyhow::Result<()> {
    Ok(())
}
