//! Runs the actions that give one input to a notification's state machine, which accepts or
//! refuses the input. These actions contact no vendor.

use super::{
    cancel::{Cancel, CancelAll},
    explain,
    filter::Notifications,
};
use crate::{
    config::Role,
    ledger::{AuditEntry, Change, ResourceKind, StoredNotification},
    model::Input,
    ops::{
        context::Ops,
        error::{OpError, Result},
        operation::WireType,
        principal::OPERATORS,
        resource::{Action, ActionResult, Resource},
    },
};

/// An action that is one input to the state machine. Each gets `Action<Notifications>` from this.
pub trait InputAction: WireType + Clone {
    const NAME: &str;
    const SUMMARY: &str;
    const ROLES: &[Role] = OPERATORS;
    /// Whether the action drops a replay that waits for approval, because the replay was requested
    /// before the action changed what is known.
    const DROPS_REPLAY_REQUEST: bool = false;
    /// See `Action::STOPS_SENDING`.
    const STOPS_SENDING: bool = false;

    fn to_input(&self, ops: &Ops) -> Result<Input>;

    /// The caller's note, for the audit log.
    fn note(&self) -> Option<&String>;

    /// The action's other parameters in words, for the audit log.
    fn audit_detail(&self) -> Option<String> {
        None
    }
}

impl<A: InputAction> Action<Notifications> for A {
    const NAME: &str = <A as InputAction>::NAME;
    const SUMMARY: &str = <A as InputAction>::SUMMARY;
    const ROLES: &[Role] = <A as InputAction>::ROLES;
    const STOPS_SENDING: bool = <A as InputAction>::STOPS_SENDING;

    /// Applies the input to a copy of the record.
    async fn dry_run(&self, ops: &Ops, stored: &StoredNotification) -> Result<String> {
        let audit_entry = build_audit_entry(self, ops, stored)?;
        let dropped_request = ops.mention_dropped_request(&audit_entry, "would be").await?;
        let input = self.to_input(ops)?;
        let mut copy = stored.record.clone();
        let applied = copy.apply(&input, &ops.config.policies, ops.ledger.now());
        if let Some(error) = applied.error {
            return Err(error.into());
        }
        if applied.entries.is_empty() {
            return Err(OpError::Refused("this has already been done".into()));
        }
        let reason = copy.reason();
        if reason == stored.record.reason() {
            Ok(format!("It would stay {}.{dropped_request}", reason.state()))
        } else {
            Ok(format!("It would become {} ({reason}).{dropped_request}", reason.state()))
        }
    }

    async fn perform(
        &self,
        ops: &Ops,
        stored: StoredNotification,
        revision: Option<u32>,
    ) -> Result<ActionResult<StoredNotification>> {
        let audit_entry = build_audit_entry(self, ops, &stored)?;
        let dropped_request = ops.mention_dropped_request(&audit_entry, "is").await?;
        let input = self.to_input(ops)?;
        let mut change = Change { revision, ..Change::new(stored.record.seq, input) };
        // A producer's actions are recorded only in the history. They would flood the audit log.
        if ops.principal.role != Role::Producer {
            change.audit_entry = Some(Box::new(audit_entry));
        }
        let mut performed = ops.apply_change(stored, change).await?;
        performed.result += &dropped_request;
        Ok(performed)
    }

    fn as_cancel_all(&self, filter: &Notifications) -> Option<CancelAll> {
        if !<A as InputAction>::STOPS_SENDING {
            return None;
        }
        let cancel = Cancel { note: self.note().cloned() };
        Some(CancelAll { filter: filter.clone(), all: true, cancel })
    }
}

fn build_audit_entry<A: InputAction>(
    action: &A,
    ops: &Ops,
    stored: &StoredNotification,
) -> Result<AuditEntry> {
    let name = <A as InputAction>::NAME;
    let info = Notifications::info(stored);
    let mut audit_entry = info.audit_entry(ops, name, ResourceKind::Notification, action.note())?;
    audit_entry.detail = action.audit_detail();
    Ok(if A::DROPS_REPLAY_REQUEST { audit_entry.dropping_request() } else { audit_entry })
}

impl Ops {
    /// Commits a change to `stored`. The result describes the history entries that it added.
    pub(in crate::ops) async fn apply_change(
        &self,
        stored: StoredNotification,
        change: Change,
    ) -> Result<ActionResult<StoredNotification>> {
        let changed = self.ledger.change(change).await?;
        if let Some(error) = changed.error {
            return Err(error.into());
        }
        let updated = StoredNotification { record: (*changed.record).clone(), ..stored };
        Ok(ActionResult::new(explain::describe_entries(&changed.entries), updated))
    }
}
