//! The archive as a resource: lists its entries, and shows one.

use base64::{Engine, engine::general_purpose::STANDARD};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    config::Role,
    ledger::{
        ArchiveFilter, ArchiveReason, ArchiveState, ArchivedMessage, AuditFilter, ResourceKind,
        ResultPage, StoredAuditEntry,
    },
    model::SourceName,
    ops::{
        context::Ops,
        error::{OpError, Result},
        parameters::{AgeFilter, parse_enum},
        resource::{Listable, MAX_PAGE_SIZE, Resource, ResourceInfo},
    },
};

/// The filters of a list of archive entries.
#[derive(Clone, Default, PartialEq, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Archive {
    /// In this state
    #[arg(long, value_enum, ignore_case = true)]
    pub state: Option<ArchiveState>,
    /// Archived for this reason, such as `unparsable`
    #[arg(long, value_parser = parse_enum::<ArchiveReason>)]
    pub reason: Option<ArchiveReason>,
    /// From this source
    #[arg(long, value_name = "NAME")]
    pub source: Option<SourceName>,
    /// With this event ID
    #[arg(long = "id", value_name = "ID")]
    pub event_id: Option<String>,
    /// Assigned to this person
    #[arg(long, value_name = "NAME")]
    pub assigned_to: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    pub age: AgeFilter,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ArchiveEntry")]
pub struct ArchiveEntryView {
    #[serde(flatten)]
    pub entry: ArchivedMessage,
    /// The message's bytes. Null for a viewer, and after the message is erased.
    pub raw_base64: Option<String>,
    /// What operators have done with this entry, oldest first.
    pub log: Vec<StoredAuditEntry>,
}

impl ArchiveEntryView {
    /// The message's bytes, decoded.
    pub fn raw(&self) -> Option<Vec<u8>> {
        STANDARD.decode(self.raw_base64.as_ref()?).ok()
    }
}

impl Listable for Archive {
    const PATH: &str = "archive";
    const NOUN: &str = "archive entry";
    const EXPORT_COLUMNS: &str = "number state reason source tenant event_id claimed_tenant order \
        outbox_id count first_at last_at last_error size sha256 assignee replayed_as erased \
        revision";
    type Stored = ArchivedMessage;
    type Item = ArchivedMessage;

    async fn fetch_page(
        &self,
        ops: &Ops,
        cursor: Option<i64>,
        limit: u32,
    ) -> Result<ResultPage<ArchivedMessage>> {
        let Self { state, reason, source, event_id, assigned_to, age } = self.clone();
        let (before, after) = age.bounds(ops.ledger.now());
        let filter = ArchiveFilter {
            number: None,
            tenant: ops.tenant.clone(),
            state,
            reason,
            source,
            event_id,
            assignee: assigned_to.map(|name| ops.assignee_named(&name)),
            before,
            after,
        };
        Ok(ops.ledger.list_archive(&filter, cursor, limit).await?)
    }

    /// Hides the errors from a viewer, because an error may quote the message.
    fn to_item(&self, ops: &Ops, mut entry: ArchivedMessage) -> ArchivedMessage {
        if ops.principal.role == Role::Viewer {
            entry.first_error.clear();
            entry.last_error.clear();
        }
        entry
    }
}

impl Resource for Archive {
    type Id = i64;
    type Detail = ArchiveEntryView;

    async fn find(ops: &Ops, &number: &i64) -> Result<ArchivedMessage> {
        let filter = ArchiveFilter {
            number: Some(number),
            tenant: ops.tenant.clone(),
            ..Default::default()
        };
        let entry = ops.ledger.list_archive(&filter, None, 1).await?.items.pop();
        entry.ok_or_else(|| {
            OpError::NotFound(format!(
                "the archive has no number {number}; see `didsend archive list`"
            ))
        })
    }

    async fn detail(ops: &Ops, entry: ArchivedMessage) -> Result<ArchiveEntryView> {
        let bytes = if ops.principal.role == Role::Operator {
            ops.ledger.archived_bytes(&entry).await?
        } else {
            None
        };
        let filter = AuditFilter {
            subject: Some(ResourceKind::Archive),
            id: Some(entry.number.to_string()),
            ..Default::default()
        };
        let mut log = ops.ledger.list_audit_entries(&filter, None, MAX_PAGE_SIZE).await?.items;
        log.reverse();
        Ok(ArchiveEntryView {
            entry: Self::default().to_item(ops, entry),
            raw_base64: bytes.map(|bytes| STANDARD.encode(bytes)),
            log,
        })
    }

    fn info(entry: &ArchivedMessage) -> ResourceInfo<i64> {
        ResourceInfo {
            id: entry.number,
            tenant: entry.tenant.clone(),
            revision: entry.revision,
            state: entry.state.to_string(),
            reason: entry.reason.to_string(),
        }
    }
}
