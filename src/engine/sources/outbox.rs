//! Drains an outbox straight into the ledger.

use std::time::Duration;

use super::{Feed, Message, Status, Stopped};
use crate::{
    config::SourceKind,
    engine::relay::prune,
    intake::Rejection,
    ledger::{Fault, POLL},
    model::Receipt,
    sources::outbox::table::{Entry, Location, Outbox},
};

pub(super) async fn run(feed: &mut Feed<'_>, location: &Location, keep: Duration) {
    let config = feed.gateway.config();
    let sources = config.sources.iter().filter(|it| it.tenant != *feed.tenant);
    let sharers = sources.filter_map(|source| match &source.kind {
        SourceKind::Outbox { location: theirs, .. } if theirs == location => {
            Some(source.tenant.as_str())
        }
        _ => None,
    });
    let (mut outbox, sharers) = (Outbox::at(location), sharers.collect::<Vec<_>>());
    while !feed.is_stopped() && round(feed, &mut outbox, &sharers, keep).await.is_ok() {}
}

/// `sharers` are the other tenants that have a source on this table.
async fn round(
    feed: &mut Feed<'_>,
    outbox: &mut Outbox,
    sharers: &[&str],
    keep: Duration,
) -> Result<(), Stopped> {
    let entries = match outbox.lease(sharers).await {
        Ok(entries) => entries,
        Err(error) => return feed.wait_out(Status::Down, error).await,
    };
    if !entries.is_empty() {
        let messages: Vec<_> =
            entries.iter().map(|entry| message(feed, entry, !sharers.is_empty())).collect();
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
        feed.stop.run_until_cancelled(tokio::time::sleep(POLL)).await;
    }
    Ok(())
}

fn message(feed: &Feed, entry: &Entry, is_shared: bool) -> Message {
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
    if is_shared && entry.tenant.is_none() {
        let why = "tenants share this outbox, and the row names none; set its `tenant`";
        message.fault = Some(Rejection::of(Fault::WrongTenant, why));
    }
    message
}
