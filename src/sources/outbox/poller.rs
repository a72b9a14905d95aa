//! The `Source` that polls an outbox. To receive a row is to lease it, and to acknowledge a row is
//! to mark it.

use std::time::Duration;

use super::{config::OutboxConfig, message, table::Outbox};
use crate::{
    ledger::POLL_INTERVAL,
    model::Tenant,
    sources::{
        budget::MAX_BATCH_BYTES,
        config::ConfiguredSource,
        context::SourceContext,
        source::{Connected, Delivery, Processed, ReceiveError, Source},
    },
};

pub struct OutboxSource<'a> {
    context: &'a dyn SourceContext,
    outbox: Outbox,
    keep: Duration,
    /// The other tenants that have a source on this table. Their rows are left to those sources.
    other_tenants: Vec<Tenant>,
    /// How many rows the latest lease returned. It is `None` at the start, and after an error.
    last_batch_size: Option<usize>,
}

impl<'a> OutboxSource<'a> {
    pub fn new(
        config: &OutboxConfig,
        context: &'a dyn SourceContext,
        all_sources: &[ConfiguredSource],
    ) -> Self {
        let mut other_tenants = Vec::new();
        for source in all_sources {
            if let Some(other) = source.config_as::<OutboxConfig>()
                && other.location == config.location
                && source.tenant != *context.tenant()
            {
                other_tenants.push(source.tenant.clone());
            }
        }
        let outbox = Outbox::at(&config.location);
        Self { context, outbox, keep: config.keep, other_tenants, last_batch_size: None }
    }
}

impl Source for OutboxSource<'_> {
    /// The row's `position`.
    type Handle = i64;

    /// Only a lease shows that the table can be used, and `Outbox` connects when it needs to.
    async fn connect(&mut self) -> anyhow::Result<Connected> {
        Ok(Connected::OnFirstUse)
    }

    /// Prunes the table between batches, and sleeps if the last batch was empty.
    async fn wait_for_messages(&mut self) -> anyhow::Result<()> {
        let Some(last_batch_size) = self.last_batch_size else { return Ok(()) };
        self.outbox.prune(self.keep).await;
        if last_batch_size == 0 {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }

    async fn receive(&mut self) -> Result<Vec<Delivery<i64>>, ReceiveError> {
        let other_tenants: Vec<_> = self.other_tenants.iter().map(Tenant::as_str).collect();
        let budget = self.context.budget();
        let room = budget.reserve_batch(MAX_BATCH_BYTES);
        let lease = self.outbox.lease_up_to(room.bytes(), &other_tenants);
        let rows = lease.await.map_err(ReceiveError::Disconnected)?;
        self.last_batch_size = Some(rows.len());
        let is_shared = !other_tenants.is_empty();
        let deliveries = rows.into_iter().map(|row| Delivery {
            handle: row.position,
            reservation: budget.charge(row.payload.len()),
            message: message::from_row(row, is_shared, self.context),
        });
        Ok(deliveries.collect())
    }

    async fn acknowledge(&mut self, committed: &[Processed<i64>]) -> anyhow::Result<Vec<usize>> {
        let positions: Vec<_> = committed.iter().map(|row| row.delivery.handle).collect();
        let rows = committed.iter().map(|row| &row.delivery);
        let sensitive = rows.filter(|row| self.context.may_be_sensitive(&row.message.body));
        let sensitive: Vec<_> = sensitive.map(|row| row.handle).collect();
        self.outbox.mark(&positions, &sensitive).await?;
        Ok(Vec::new())
    }

    /// Rows that were not marked are taken again when their lease ends.
    async fn disconnect(&mut self) {
        self.last_batch_size = None;
    }
}
