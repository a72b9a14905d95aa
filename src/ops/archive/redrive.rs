//! Redrive: submits an archived message again, once its bytes or the config that rejected it have
//! changed.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Archive;
use crate::{
    intake,
    ledger::{
        ArchiveReason, ArchivedMessage, AuditEntry, AuditFilter, NotificationFilter, ReplayOrigin,
        ResourceKind, Routing, sha256_hex,
    },
    model::{Authorization, Correction, Notification, Original, ReplayError, Tenant, Time, quoted},
    ops::{
        OpError, Ops, Result,
        replays::approvals::ReplayAction,
        resource::{ActionResult, Resource},
    },
    sources::ConfiguredSource,
};

#[derive(Clone, clap::Args, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Mend")]
pub struct Redrive {
    /// What was wrong, and what has changed. The note stays in the history
    #[arg(long, value_name = "TEXT")]
    pub note: String,
    /// The corrected message, as text. Without it, the archived message is submitted unchanged,
    /// under the current config
    #[arg(skip)]
    pub payload: Option<String>,
}

/// A message that has passed every check, and can be submitted.
struct CheckedMessage {
    tenant: Tenant,
    notification: Notification,
    routing: Routing,
    sha256: String,
}

impl ReplayAction for Redrive {
    type Resource = Archive;
    const RESOURCE_KIND: ResourceKind = ResourceKind::Archive;
    const SUMMARY: &str = "Submit an archived message, corrected or under a corrected config";

    fn note(&self) -> &String {
        &self.note
    }

    /// Acknowledging an entry drops its request for approval. An earlier release does not drop the
    /// request, so the audit log is checked too.
    async fn require_still_wanted(
        ops: &Ops,
        entry: &ArchivedMessage,
        requested_at: Time,
    ) -> Result<()> {
        let acks = AuditFilter {
            subject: Some(ResourceKind::Archive),
            id: Some(entry.number.to_string()),
            action: Some("ack".into()),
            ..Default::default()
        };
        let latest = ops.ledger.list_audit_entries(&acks, None, 1).await?.items.pop();
        if latest.is_some_and(|ack| ack.at > requested_at) {
            return Err(refuse(
                "its archive entry was acknowledged after the replay was requested",
            ));
        }
        Ok(())
    }

    async fn validate(&self, ops: &Ops, entry: &ArchivedMessage) -> Result<String> {
        let checked = self.check(ops, entry).await?;
        Ok(format!("It would be submitted as {}.", quoted(checked.notification.id.as_str())))
    }

    async fn execute(
        &self,
        ops: &Ops,
        entry: ArchivedMessage,
        revision: Option<u32>,
        authorization: Authorization,
        audit_entry: AuditEntry,
    ) -> Result<ActionResult<ArchivedMessage>> {
        let CheckedMessage { tenant, notification, routing, sha256 } =
            self.check(ops, &entry).await?;
        let original = Original::Archived(Correction {
            archive_entry: entry.number,
            original_id: entry.metadata.event_id.clone(),
            original_sha256: entry.sha256.clone(),
            sha256,
        });
        let origin = ReplayOrigin { original, parent: None, revision, authorization, audit_entry };
        let result = ops.admit_replay(&tenant, (notification, routing), origin).await?;
        Ok(result.with_resource(Archive::find(ops, &entry.number).await.unwrap_or(entry)))
    }
}

impl Redrive {
    /// Parses and routes the message under today's config, or says why it cannot be redriven.
    async fn check(&self, ops: &Ops, entry: &ArchivedMessage) -> Result<CheckedMessage> {
        if let Some(id) = &entry.replayed_as {
            return Err(ReplayError::Replayed(id.clone()).into());
        }
        let archived = ops.ledger.archived_bytes(entry).await?.ok_or(ReplayError::Erased)?;
        let bytes = self.payload.as_ref().map_or(&archived[..], String::as_bytes);
        // An editor may add a final line break, which does not count as a correction.
        let is_unchanged = bytes.trim_ascii() == archived.trim_ascii();
        let source = ops.config.sources.iter().find(|source| source.name == entry.source);
        let tenant = source.map_or(&entry.tenant, |source| &source.tenant);
        if entry.metadata.claimed_tenant.as_ref().is_some_and(|claimed| claimed != tenant.as_str())
        {
            return Err(refuse(
                "it belongs to another tenant; have its producer send it through that tenant's \
                 source",
            ));
        }
        if is_unchanged && intake::is_without_content(&archived) {
            return Err(refuse(
                "its content was not kept, because it was for a sensitive route; have its \
                 producer send a new message",
            ));
        }
        if is_unchanged && !config_may_now_accept(entry, &archived, source) {
            return Err(still_rejected());
        }

        let routed = intake::parse(bytes).and_then(|mut notification| {
            let routing = intake::compose(
                &ops.config,
                ops.ledger.recipient_key(),
                tenant,
                &mut notification,
            )?;
            Ok((notification, routing))
        });
        let (notification, routing) = match routed {
            Ok(routed) => routed,
            Err(_) if is_unchanged => return Err(still_rejected()),
            Err(why) => {
                return Err(refuse_for_now(&format!("the correction is refused too: {why}")));
            }
        };
        // The source would still reject a payload whose ID is not its outbox row's.
        if is_unchanged && entry.outbox_id.as_ref().is_some_and(|id| id != notification.id.as_str())
        {
            return Err(still_rejected());
        }
        if notification.expires_at.is_some_and(|at| at <= ops.ledger.now()) {
            return Err(ReplayError::Expired.into());
        }
        require_unused_ids(ops, tenant, entry, &notification).await?;
        ops.validate_order(tenant, &notification.message.ordering_key(), None).await?;
        let sha256 = if is_unchanged { entry.sha256.clone() } else { sha256_hex(bytes) };
        Ok(CheckedMessage { tenant: tenant.clone(), notification, routing, sha256 })
    }
}

/// Whether today's config may accept the same bytes that an earlier config rejected.
fn config_may_now_accept(
    entry: &ArchivedMessage,
    bytes: &[u8],
    source: Option<&ConfiguredSource>,
) -> bool {
    match entry.reason {
        ArchiveReason::Unparsable
        | ArchiveReason::TooLarge
        | ArchiveReason::UnknownEvent
        | ArchiveReason::Conflict => false,
        ArchiveReason::WrongTenant => entry.metadata.claimed_tenant.is_some(),
        ArchiveReason::BadSignature => {
            source.is_some_and(|source| source.config.accepts_signature(&entry.signature, bytes))
        }
        ArchiveReason::UnsupportedSchema
        | ArchiveReason::MissingField
        | ArchiveReason::InvalidField => true,
    }
}

/// Refuses if the ledger has the archived message's ID or the corrected one's, because the producer
/// may have sent the message again itself.
async fn require_unused_ids(
    ops: &Ops,
    tenant: &Tenant,
    entry: &ArchivedMessage,
    notification: &Notification,
) -> Result<()> {
    // The archived ID of a conflict belongs to another notification, so it is not checked.
    let is_conflict = entry.reason == ArchiveReason::Conflict;
    let archived_id = match &entry.metadata.event_id {
        Some(id) if !is_conflict => id.parse().ok(),
        _ => None,
    };
    for id in archived_id.into_iter().chain([notification.id.clone()]) {
        let filter = NotificationFilter {
            tenant: Some(tenant.clone()),
            id: Some(id),
            ..NotificationFilter::default()
        };
        if let Some(found) = ops.ledger.list_notifications(&filter, None, 1).await?.items.pop() {
            let id = quoted(found.record.id.as_str());
            let state = found.record.state();
            let advice = if is_conflict {
                "that notification has different content, so give this message a new ID"
            } else {
                "if that notification is this message, acknowledge the archive entry"
            };
            return Err(refuse(&format!(
                "the ledger has {id} already, and it is {state}; {advice}"
            )));
        }
    }
    Ok(())
}

fn refuse(why: &str) -> OpError {
    OpError::Refused(format!("it was not replayed: {why}"))
}

/// A later config may accept the message, so a request for approval keeps waiting.
fn refuse_for_now(why: &str) -> OpError {
    OpError::NotYet(format!("it was not replayed: {why}"))
}

fn still_rejected() -> OpError {
    refuse_for_now(
        "the message is unchanged, and the config still refuses it; correct the config or the \
         message, and pass a corrected message with --file",
    )
}
