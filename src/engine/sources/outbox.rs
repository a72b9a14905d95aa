//! Drains an outbox straight into the ledger.

use std::time::Duration;

use super::{Feed, Message, Status, Stopped};
use crate::{
    engine::relay::prune,
    ledger::POLL,
    model::Receipt,
    outbox::{Entry, Location, Outbox},
};

pub(super) async fn run(feed: &mut Feed<'_>, location: &Location, keep: Duration) {
    let mut outbox = Outbox::at(location);
    while !feed.is_stopped() && round(feed, &mut outbox, keep).await.is_ok() {}
}

async fn round(feed: &mut Feed<'_>, outbox: &mut Outbox, keep: Duration) -> Result<(), Stopped> {
    let entries = match outbox.lease().await {
        Ok(entries) => entries,
        Err(error) => return feed.wait_out(Status::Down, error).await,
    };
    if !entries.is_empty() {
        let messages: Vec<_> = entries.iter().map(|entry| message(feed, entry)).collect();
        let outcomes = feed.submit(&messages.iter().collect::<Vec<_>>()).await?;
        feed.archive(&messages.iter().zip(&outcomes).collect::<Vec<_>>()).await?;
        let positions: Vec<_> = entries.iter().map(|entry| entry.position).collect();
        if let Err(error) = outbox.mark(&positions).await {
            return feed.wait_out(Status::Down, error).await;
        }
    }
    feed.is_working();
    prune(outbox, keep).await;
    if entries.is_empty() {
        feed.gateway.draining.run_until_cancelled(tokio::time::sleep(POLL)).await;
    }
    Ok(())
}

fn message(feed: &Feed, entry: &Entry) -> Message {
    let receipt = Receipt {
        source: feed.name.clone(),
        message_id: Some(entry.position.to_string()),
        redelivered: entry.attempts > 1,
        delivery_count: u64::try_from(entry.attempts - 1).ok(),
        received_at: feed.gateway.ledger.now(),
    };
    let mut message =
        Message { claimed_tenant: entry.tenant.clone(), ..Message::new(Vec::new(), receipt) };
    message.read_from(entry);
    message
}
