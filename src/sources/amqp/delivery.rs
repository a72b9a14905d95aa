//! Turns an AMQP delivery into a message for intake, and verifies its signature.

use lapin::Acker;
use tokio::time::Instant;

use super::{
    broker::{OMITTED_HEADER, UNREADABLE_HEADER, header_text},
    config::AmqpConfig,
    reference,
};
use crate::{
    formats::signature,
    ledger::ArchiveReason,
    model::{NotificationId, SourceReceipt},
    sources::{
        budget::Reservation,
        context::SourceContext,
        message::{SourceMessage, SourceRejection},
        source::Delivery,
    },
};

pub struct AmqpHandle {
    pub acker: Acker,
    /// The ID in a message that holds only an ID. It is cleared once the outbox row is found.
    pub reference: Option<NotificationId>,
    /// How often the outbox had no row with that ID.
    pub misses: usize,
    /// When the message may next go to intake.
    pub due: Instant,
}

pub fn read(
    delivery: lapin::message::Delivery,
    reservation: Reservation,
    config: &AmqpConfig,
    context: &dyn SourceContext,
) -> Delivery<AmqpHandle> {
    let lapin::message::Delivery { redelivered, properties, data, acker, .. } = delivery;
    let header = |name: &str| header_text(&properties, name);
    let receipt = SourceReceipt {
        source: context.name().clone(),
        message_id: properties.message_id().as_ref().map(|id| id.as_str().to_owned()),
        redelivered,
        delivery_count: header("x-delivery-count").and_then(|count| count.parse().ok()),
        received_at: context.now(),
    };
    let mut message = SourceMessage {
        claimed_tenant: header("tenant"),
        signature: signature::HEADERS.map(header),
        ..SourceMessage::new(data, receipt)
    };
    let mut handle = AmqpHandle { acker, reference: None, misses: 0, due: Instant::now() };

    if header(UNREADABLE_HEADER).is_some() {
        let text =
            "its AMQP properties cannot be read; make every ID and header name in them UTF-8 text";
        message.rejection = Some(SourceRejection::new(ArchiveReason::Unparsable, text));
        return Delivery { message, handle, reservation };
    }
    if let Some(keys) = &config.signing_keys
        && let Err(text) = signature::verify(keys, header, &message.body)
    {
        let rejection = SourceRejection::new(ArchiveReason::BadSignature, text);
        message.rejection_unless_duplicate = Some(rejection);
    }
    if config.outbox.is_some() {
        // A message with a bad signature must not make us read the outbox.
        if message.rejection_unless_duplicate.is_none() {
            handle.reference = reference::referenced_id(&message.body);
        }
    } else if let Some(size) = header(OMITTED_HEADER).and_then(|size| size.parse::<u64>().ok()) {
        let text = format!("its {size} bytes were too many to relay, and are only in the outbox");
        message.rejection = Some(SourceRejection::new(ArchiveReason::TooLarge, text));
    }
    Delivery { message, handle, reservation }
}
