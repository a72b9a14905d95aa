//! Consumes a RabbitMQ queue.
//!
//! While the ledger is down, deliveries are held and never requeued: each requeue counts against a
//! quorum queue's delivery limit, past which the broker drops the message.

use anyhow::anyhow;
use futures_util::{FutureExt, StreamExt};
use lapin::{
    Acker, Consumer,
    message::Delivery,
    options::{BasicAckOptions, BasicConsumeOptions, BasicQosOptions},
    types::FieldTable,
};
use tokio::time::{Instant, sleep_until};

use super::{Feed, Message, Status, Stopped};
use crate::{
    config::Queue,
    engine::relay::OMITTED,
    formats::signature,
    intake,
    intake::{Outcome, Rejection},
    ledger::{Change, Fault, Work},
    model::{Evidence, NotificationId, Receipt},
    providers::storable,
    sources::{
        amqp::broker::{Link, UNREADABLE, header, patiently},
        outbox::table::Outbox,
    },
};

const BYTES_AT_ONCE: usize = 16 << 20;
const CANCELLED: &str = "the broker ended the subscription; was the queue deleted?";

/// A delivery that is not acked yet.
struct Held {
    message: Message,
    acker: Acker,
    /// Set while its content is still to be found in the outbox.
    reference: Option<NotificationId>,
    misses: usize,
    due: Instant,
}

pub(super) async fn run(feed: &mut Feed<'_>, queue: &Queue) {
    let mut outbox = queue.outbox.as_ref().map(Outbox::at);
    let stop = feed.stop.clone();
    while let Some(subscribed) = stop.run_until_cancelled(subscribe(feed, queue)).await {
        let ended = match subscribed {
            Ok((link, consumer)) => {
                feed.is_connected();
                let ended = consume(feed, queue, consumer, outbox.as_mut()).await;
                link.close().await;
                ended
            }
            Err(error) => Ok(error),
        };
        let Ok(error) = ended else { return };
        drop(feed.wait_out(Status::Down, error).await);
    }
}

async fn subscribe(feed: &Feed<'_>, queue: &Queue) -> anyhow::Result<(Link, Consumer)> {
    let mut link = queue.broker.connect(&format!("source {}", feed.name)).await?;
    link.ensure_queue(&queue.name, queue.kind).await?;
    patiently(link.channel.basic_qos(queue.prefetch, BasicQosOptions::default())).await?;
    let (options, arguments) = (BasicConsumeOptions::default(), FieldTable::default());
    let consume = link.channel.basic_consume(queue.name.clone(), "".into(), options, arguments);
    let consumer = patiently(consume).await?;
    Ok((link, consumer))
}

/// Returns why the subscription ended.
async fn consume(
    feed: &mut Feed<'_>,
    queue: &Queue,
    mut consumer: Consumer,
    mut outbox: Option<&mut Outbox>,
) -> Result<anyhow::Error, Stopped> {
    let mut held = Vec::<Held>::new();
    loop {
        let due = held.iter().map(|held| held.due).min();
        let mut next = tokio::select! {
            biased;
            () = feed.stop.cancelled() => return Err(Stopped),
            next = consumer.next() => Some(next),
            () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => None,
        };
        let mut bytes = 0;
        while let Some(arrived) = next {
            let delivery = match arrived {
                Some(Ok(delivery)) => delivery,
                Some(Err(error)) => return Ok(anyhow!("{error}")),
                None => return Ok(anyhow!(CANCELLED)),
            };
            bytes += delivery.data.len();
            held.push(hold(feed, queue, delivery));
            next = (bytes < BYTES_AT_ONCE).then(|| consumer.next().now_or_never()).flatten();
        }
        let now = Instant::now();
        let mut batch: Vec<_> = held.extract_if(.., |held| held.due <= now).collect();
        if let Some(outbox) = &mut outbox {
            let postponed = loop {
                match fill_in(feed, outbox, &mut batch).await {
                    Ok(postponed) => break postponed,
                    Err(error) => feed.wait_out(Status::Paused, error).await?,
                }
            };
            held.extend(postponed);
        }
        held.extend(take(feed, queue, batch).await?);
        feed.is_working();
    }
}

fn hold(feed: &Feed, queue: &Queue, delivery: Delivery) -> Held {
    let Delivery { redelivered, properties, data, acker, .. } = delivery;
    let header = |name: &str| header(&properties, name);
    let receipt = Receipt {
        source: feed.name.clone(),
        message_id: properties.message_id().as_ref().map(|id| storable(id.as_str(), 255)),
        redelivered,
        delivery_count: header("x-delivery-count").and_then(|count| count.parse().ok()),
        received_at: feed.gateway.ledger.now(),
    };
    let forged = queue.secrets.as_ref().and_then(|it| signature::verify(it, header, &data).err());
    let why =
        "its AMQP properties cannot be read; make every ID and header name in them UTF-8 text";
    let unreadable = header(UNREADABLE).map(|_| Rejection::malformed(why));
    let forged = forged.filter(|_| unreadable.is_none());
    let is_trusted_reference = queue.outbox.is_some() && forged.is_none() && unreadable.is_none();
    let reference = is_trusted_reference.then(|| intake::only_id(&data)).flatten();
    let omitted = header(OMITTED).filter(|_| queue.outbox.is_none()).and_then(|it| it.parse().ok());
    let too_large = |size: u64| {
        let why = format!("its {size} bytes were too many to relay, and are only in the outbox");
        Rejection::of(Fault::TooLarge, why)
    };
    let message = Message {
        fault: unreadable.or(omitted.map(too_large)),
        objection: forged.map(|why| Rejection::of(Fault::BadSignature, why)),
        claimed_tenant: header("tenant"),
        signature: signature::HEADERS.map(|name| header(name).map(|it| storable(&it, 4096))),
        ..Message::new(data, receipt)
    };
    Held { message, acker, reference, misses: 0, due: Instant::now() }
}

/// Reads the content of the messages that hold only an ID. Returns those left for next time.
async fn fill_in(
    feed: &Feed<'_>,
    outbox: &mut Outbox,
    batch: &mut Vec<Held>,
) -> anyhow::Result<Vec<Held>> {
    let ids: Vec<_> = batch.iter().filter_map(|it| Some(it.reference.as_ref()?.as_str())).collect();
    let (entries, unread) =
        if ids.is_empty() { Default::default() } else { outbox.find(&ids).await? };
    let is_unread = |id: &NotificationId| unread.iter().any(|it| it == id.as_str());
    let postponed =
        batch.extract_if(.., |it| it.reference.as_ref().is_some_and(is_unread)).collect();
    for Held { message, reference, .. } in batch {
        let Some(id) = reference.clone() else { continue };
        let rows = entries.iter().filter(|entry| entry.id == id.as_str());
        let is_ours =
            |tenant: &Option<String>| tenant.as_ref().map(|it| it == feed.tenant.as_str());
        // Our tenant's row, or else one that names no tenant, or else another's.
        match rows.max_by_key(|row| (is_ours(&row.tenant) != Some(false), row.tenant.is_some())) {
            None => {
                let why = "the outbox has no row with this ID; was it rolled back, or pruned?";
                message.fault = Some(Rejection::of(Fault::UnknownEvent, why).about(&id));
                continue;
            }
            Some(row) if is_ours(&row.tenant) == Some(false) => {
                message.claimed_tenant = row.tenant.clone();
            }
            Some(row) => message.read_from(row),
        }
        (message.fault, *reference) = (None, None);
    }
    Ok(postponed)
}

/// Commits and then acks. Returns those that wait for their outbox row.
async fn take(feed: &mut Feed<'_>, queue: &Queue, batch: Vec<Held>) -> Result<Vec<Held>, Stopped> {
    let outcomes = feed.submit(&batch.iter().map(|it| &it.message).collect::<Vec<_>>()).await?;
    let (mut waiting, mut done) = (Vec::new(), Vec::new());
    for (held, outcome) in batch.into_iter().zip(outcomes) {
        match (&outcome, queue.retries.get(held.misses)) {
            (Outcome::Rejected(Rejection { fault: Fault::UnknownEvent, .. }), Some(delay)) => {
                waiting.push(Held {
                    misses: held.misses + 1,
                    due: Instant::now() + *delay,
                    ..held
                });
            }
            _ => done.push((held, outcome)),
        }
    }
    let judged: Vec<_> = done.iter().map(|(held, outcome)| (&held.message, outcome)).collect();
    feed.archive(&judged).await?;

    let acks = done.iter().map(|(held, _)| patiently(held.acker.ack(BasicAckOptions::default())));
    let acks = futures_util::future::join_all(acks).await;
    // On a closed channel, lapin's ack answers false and not an error.
    let unacked = done.into_iter().zip(acks).filter(|(_, ack)| !matches!(ack, Ok(true)));
    let changes = unacked.filter_map(|((held, outcome), _)| {
        Some(Change::new(outcome.seq()?, Evidence::AckFailed(held.message.receipt)))
    });
    let work = Work { changes: changes.collect(), claim: None };
    while !work.changes.is_empty()
        && let Err(error) = feed.gateway.ledger.work(work.clone()).await
    {
        feed.wait_out(Status::Paused, error).await?;
    }
    Ok(waiting)
}
