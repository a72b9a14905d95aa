//! Turns an outbox row into a message for intake.

use super::table::OutboxRow;
use crate::{
    ledger::ArchiveReason,
    model::SourceReceipt,
    sources::{
        context::SourceContext,
        message::{DeclaredId, SourceMessage, SourceRejection},
    },
};

/// `is_shared` says whether another tenant has a source on the same table.
pub fn from_row(row: OutboxRow, is_shared: bool, context: &dyn SourceContext) -> SourceMessage {
    let receipt = SourceReceipt {
        source: context.name().clone(),
        message_id: Some(row.position.to_string()),
        redelivered: row.lease_count > 1,
        delivery_count: u64::try_from(row.lease_count - 1).ok(),
        received_at: context.now(),
    };
    let mut message = SourceMessage::new(Vec::new(), receipt);
    set_content(&mut message, row.id, row.payload);
    message.claimed_tenant = row.tenant.clone();
    if is_shared && row.tenant.is_none() {
        let text = "tenants share this outbox, and the row names none; set its `tenant`";
        message.rejection = Some(SourceRejection::new(ArchiveReason::WrongTenant, text));
    }
    message
}

/// Makes a row's payload the message's body. The payload must have the row's ID.
pub fn set_content(message: &mut SourceMessage, id: String, payload: Vec<u8>) {
    message.body = payload;
    message.declared_id = Some(DeclaredId {
        id,
        mismatch_error: "is not its outbox row's `id`; write the same in both",
    });
}
