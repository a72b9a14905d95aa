//! Acknowledges, assigns or annotates an archive entry. None of these actions sends anything.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::list::Archive;
use crate::{
    ledger::{ArchiveState, ArchiveUpdate, ArchivedMessage, AuditEntry, ResourceKind},
    model::TransitionError,
    ops::{
        context::Ops,
        error::{OpError, Result},
        notifications::{
            actions::{Assign, Note},
            input_action::InputAction,
        },
        operation::WireType,
        resource::{Action, ActionResult, Resource},
    },
};

/// An action that changes only an archive entry's own fields. Each gets `Action<Archive>` from
/// this.
pub trait ArchiveAction: WireType + Clone {
    const NAME: &str;
    const SUMMARY: &str;

    /// Returns the update to make, or why the action is not allowed on this entry.
    fn to_update(&self, ops: &Ops, entry: &ArchivedMessage) -> Result<ArchiveUpdate>;

    /// The operator's note, for the audit log.
    fn note(&self) -> Option<&String>;
}

impl<A: ArchiveAction> Action<Archive> for A {
    const NAME: &str = <A as ArchiveAction>::NAME;
    const SUMMARY: &str = <A as ArchiveAction>::SUMMARY;

    async fn dry_run(&self, ops: &Ops, entry: &ArchivedMessage) -> Result<String> {
        let (update, audit_entry) = plan(self, ops, entry)?;
        let dropped_request = ops.mention_dropped_request(&audit_entry, "would be").await?;
        Ok(format!("It would be {}.{dropped_request}", describe_update(&update)))
    }

    async fn perform(
        &self,
        ops: &Ops,
        entry: ArchivedMessage,
        revision: Option<u32>,
    ) -> Result<ActionResult<ArchivedMessage>> {
        let (update, audit_entry) = plan(self, ops, &entry)?;
        let dropped_request = ops.mention_dropped_request(&audit_entry, "is").await?;
        let result = format!("It is {}.{dropped_request}", describe_update(&update));
        match ops.ledger.update_archive_entry(entry.number, revision, update, &audit_entry).await? {
            Some(updated) => Ok(ActionResult::new(result, updated)),
            // The entry has changed. If its new state rules the action out, report that reason.
            None => {
                let current = Archive::find(ops, &entry.number).await?;
                self.to_update(ops, &current)?;
                Err(TransitionError::Changed(current.revision).into())
            }
        }
    }
}

/// Validates the action, and returns the update and the audit entry to store.
fn plan<A: ArchiveAction>(
    action: &A,
    ops: &Ops,
    entry: &ArchivedMessage,
) -> Result<(ArchiveUpdate, AuditEntry)> {
    let name = <A as ArchiveAction>::NAME;
    let audit_entry =
        Archive::info(entry).audit_entry(ops, name, ResourceKind::Archive, action.note())?;
    let update = action.to_update(ops, entry)?;
    let audit_entry = match update {
        ArchiveUpdate::Acknowledge => audit_entry.dropping_request(),
        ArchiveUpdate::Assign(_) => {
            AuditEntry { detail: Some(describe_update(&update)), ..audit_entry }
        }
        ArchiveUpdate::Note => audit_entry,
    };
    Ok((update, audit_entry))
}

/// Completes the sentence "It is ...".
fn describe_update(update: &ArchiveUpdate) -> String {
    match update {
        ArchiveUpdate::Acknowledge => "acknowledged".into(),
        ArchiveUpdate::Assign(assignee) => {
            format!("assigned to {}", assignee.as_deref().unwrap_or("nobody"))
        }
        ArchiveUpdate::Note => "annotated".into(),
    }
}

#[derive(Clone, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct AckEntry {
    /// Why the message needs no replay
    #[arg(long, value_name = "TEXT")]
    pub note: String,
}

impl ArchiveAction for AckEntry {
    const NAME: &str = "ack";
    const SUMMARY: &str = "Acknowledge an archived message, so that it stops alerting";

    fn to_update(&self, _: &Ops, entry: &ArchivedMessage) -> Result<ArchiveUpdate> {
        match entry.state {
            ArchiveState::Open => Ok(ArchiveUpdate::Acknowledge),
            state => Err(OpError::Refused(format!("nothing was changed: it is {state} already"))),
        }
    }

    fn note(&self) -> Option<&String> {
        Some(&self.note)
    }
}

impl ArchiveAction for Assign {
    const NAME: &str = <Self as InputAction>::NAME;
    const SUMMARY: &str = <Self as InputAction>::SUMMARY;

    fn to_update(&self, ops: &Ops, _: &ArchivedMessage) -> Result<ArchiveUpdate> {
        self.validated_assignee(ops).map(ArchiveUpdate::Assign)
    }

    fn note(&self) -> Option<&String> {
        self.note.as_ref()
    }
}

impl ArchiveAction for Note {
    const NAME: &str = <Self as InputAction>::NAME;
    const SUMMARY: &str = <Self as InputAction>::SUMMARY;

    fn to_update(&self, _: &Ops, _: &ArchivedMessage) -> Result<ArchiveUpdate> {
        Ok(ArchiveUpdate::Note)
    }

    fn note(&self) -> Option<&String> {
        Some(&self.note)
    }
}
