//! Builds an action from its form, and previews it or applies it to some rows.
//!
//! The confirmation form holds each row's revision, so that the action can be refused for a row that
//! has changed in a way that matters to it.

use futures_util::{FutureExt, future::BoxFuture};

use super::{
    action_kind::ActionKind,
    correction::Correction,
    error::Result,
    fields::{Fields, invalid_field},
};
use crate::{
    ledger::{AuditEntry, ResourceKind},
    model::{NotificationId, Time, VendorName, quoted},
    ops::{
        OpError, Ops,
        archive::{AckEntry, Archive, redrive::Redrive},
        notifications::{
            Notifications,
            actions::{Ack, Assign, Cancel, Commit, Note, Resolve, ResolveAs, Rollback},
            reconcile::Reconcile,
            tolerant::{RefusedBy, Tolerant},
        },
        replays::{
            approvals::{Approvals, Approve, CheckedReplay, Reject},
            replay::Replay,
        },
        resource::{Action, Bulk, ItemResult, List, Preview, Resource, Show, Target},
        vendors::{Pause, Resume, VendorView, Vendors, pause_revision},
    },
};

/// Stands in for the note, the assignee and the accepted risk during the preview, because the
/// operator gives those only on the confirmation page.
const PLACEHOLDER: &str = "…";

type ActionResults = Result<Vec<ItemResult<String>>>;

#[derive(Clone)]
pub struct ParsedAction {
    pub kind: ActionKind,
    /// Without the rows.
    pub form: Fields,
    pub correction: Option<Correction>,
}

/// The rows that a form names.
pub fn read_targets(form: &Fields) -> Result<Vec<Target<String>>> {
    let kind: ActionKind = form.require("verb")?;
    let mut targets = Vec::new();
    for row in form.all("row") {
        let target: Target<String> =
            serde_json::from_str(row).map_err(|why| invalid_field("row", why))?;
        let is_valid = match kind.target_kind() {
            Some(ResourceKind::Notification) => target.id.parse::<NotificationId>().is_ok(),
            Some(ResourceKind::Vendor) => target.id.parse::<VendorName>().is_ok(),
            _ => target.id.parse::<i64>().is_ok(),
        };
        if !is_valid {
            return Err(invalid_field("row", "its ID is not of the kind that this action takes"));
        }
        targets.push(target);
    }
    if targets.is_empty() {
        return Err(OpError::Invalid("no row was ticked; go back and tick one".into()).into());
    }
    Ok(targets)
}

impl ParsedAction {
    pub async fn read(ops: &Ops, form: &Fields, targets: &[Target<String>]) -> Result<Self> {
        let kind = form.require("verb")?;
        let correction = match (kind, targets) {
            (ActionKind::ReplayEntry, [Target { id, .. }]) => {
                Correction::load(ops, id, form.text("payload")).await?
            }
            _ => None,
        };
        let is_operator =
            |name: &str| ops.config.operators.keys().any(|operator| operator.as_str() == name);
        if form.text("assignee").is_some_and(|name| !is_operator(&ops.assignee_named(name))) {
            return Err(invalid_field("assignee", "no operator has that name"));
        }
        Ok(Self { kind, form: form.clone().without(&["row"]), correction })
    }

    pub async fn preview(&self, ops: &Ops, targets: &[Target<String>]) -> ActionResults {
        ActionRequest { action: self, ops, targets, is_confirmed: false }.start()?.await
    }

    pub async fn apply(&self, ops: &Ops, targets: &[Target<String>]) -> ActionResults {
        ActionRequest { action: self, ops, targets, is_confirmed: true }.start()?.await
    }
}

struct ActionRequest<'a> {
    action: &'a ParsedAction,
    ops: &'a Ops,
    targets: &'a [Target<String>],
    is_confirmed: bool,
}

impl ActionRequest<'_> {
    /// Builds the action from the form, and returns the future that previews or applies it.
    fn start(&self) -> Result<BoxFuture<'_, ActionResults>> {
        use RefusedBy::{Assignment, NewInformation, Nothing};
        let ParsedAction { kind, form, correction } = self.action;
        let answer =
            |name| if self.is_confirmed { form.typed(name) } else { Some(PLACEHOLDER.to_owned()) };
        let optional_note = answer("note");
        let note = optional_note.clone().unwrap_or_default();
        let resolve = |outcome| Resolve { outcome, note: note.clone(), message_id: None };
        let assign = || {
            let assignee = answer("assignee");
            Assign { nobody: assignee.is_none(), assignee, note: optional_note.clone() }
        };
        Ok(match kind {
            ActionKind::AskVendor => {
                self.on_notifications(Reconcile { note: optional_note }, Nothing)
            }
            ActionKind::ResolveSent => {
                self.on_notifications(resolve(ResolveAs::Sent), NewInformation)
            }
            ActionKind::ResolveFailed => {
                self.on_notifications(resolve(ResolveAs::Failed), NewInformation)
            }
            ActionKind::Withdraw => {
                self.on_notifications(resolve(ResolveAs::Unknown), NewInformation)
            }
            ActionKind::Replay => {
                let accept_duplicate_risk = answer("accept_duplicate_risk").is_some();
                let despite_lookup = form.text("despite_lookup").is_some();
                let replay = Replay { note, accept_duplicate_risk, despite_lookup };
                self.on_notifications(CheckedReplay { replay }, NewInformation)
            }
            ActionKind::Ack => {
                self.on_notifications(Ack { note, period: form.get("for")? }, NewInformation)
            }
            // If a cancel were refused, the message would be sent.
            ActionKind::Cancel => self.on_notifications(Cancel { note: optional_note }, Nothing),
            ActionKind::Commit => {
                self.on_notifications(Commit { note: optional_note }, NewInformation)
            }
            ActionKind::Rollback => {
                self.on_notifications(Rollback { note: optional_note }, NewInformation)
            }
            ActionKind::Assign => self.on_notifications(assign(), Assignment),
            ActionKind::Note => self.on_notifications(Note { note }, Nothing),
            ActionKind::ReplayEntry => {
                let payload = correction.as_ref().map(|correction| correction.corrected.clone());
                self.on_entries(CheckedReplay { replay: Redrive { note, payload } }, NewInformation)
            }
            ActionKind::AckEntry => self.on_entries(AckEntry { note }, NewInformation),
            ActionKind::AssignEntry => self.on_entries(assign(), Assignment),
            ActionKind::NoteEntry => self.on_entries(Note { note }, Nothing),
            ActionKind::Approve => {
                self.run::<Approvals>(Approve { note: optional_note }, self.targets.into()).boxed()
            }
            ActionKind::Reject => {
                self.run::<Approvals>(Reject { note }, self.targets.into()).boxed()
            }
            ActionKind::Pause | ActionKind::Resume => self.pause_or_resume(optional_note).boxed(),
        })
    }

    fn on_notifications(
        &self,
        action: impl Action<Notifications>,
        refused_by: RefusedBy,
    ) -> BoxFuture<'_, ActionResults> {
        async move {
            let action = Tolerant { action, refused_by };
            let mut results = self.run::<Notifications>(action, self.targets.into()).await?;
            if self.is_confirmed {
                return Ok(results);
            }
            // The list that the rows were ticked in may have been open for a long time.
            for (target, result) in self.targets.iter().zip(&mut results) {
                let (Some(seen), Ok(id), true) = (target.revision, target.id.parse(), result.ok)
                else {
                    continue;
                };
                let ops = self.ops.clone().scoped_to(target.tenant.clone()).await?;
                let stored = Notifications::find(&ops, &id).await?;
                if let Err(change) = refused_by.check_changes(&ops, &stored, seen).await {
                    (result.ok, result.result) = (false, change.to_string());
                }
            }
            Ok(results)
        }
        .boxed()
    }

    /// An entry's revision also rises each time that its message arrives again. So a changed entry
    /// is refused only if the log shows that an operator has done something that matters.
    fn on_entries(
        &self,
        action: impl Action<Archive>,
        refused_by: RefusedBy,
    ) -> BoxFuture<'_, ActionResults> {
        async move {
            let mut refusals = Vec::new();
            let mut unchanged = Vec::new();
            for target in self.targets.iter().cloned() {
                match self.change_to_entry(&target, refused_by).await? {
                    Some(change) => refusals.push(ItemResult::for_target(target, Err(change))),
                    None => unchanged.push(Target { revision: None, ..target }),
                }
            }
            if !unchanged.is_empty() {
                refusals.extend(self.run::<Archive>(action, unchanged).await?);
            }
            Ok(refusals)
        }
        .boxed()
    }

    /// What an operator has done to the entry since the form was shown, if it matters.
    async fn change_to_entry(
        &self,
        target: &Target<String>,
        refused_by: RefusedBy,
    ) -> Result<Option<OpError>> {
        let Some(shown_at) = self.action.form.get::<Time>("shown_at")? else { return Ok(None) };
        let id = target.id.parse().map_err(|why| invalid_field("row", why))?;
        // If the entry cannot be read, the action itself reports that.
        let Ok(entry) = self.ops.run(Show::<Archive> { id }).await else { return Ok(None) };
        let since = entry.log.into_iter().filter(|logged| logged.at >= shown_at);
        let change = since.map(|logged| logged.entry).find(|logged| match refused_by {
            RefusedBy::Nothing => false,
            RefusedBy::Assignment => logged.action == "assign",
            RefusedBy::NewInformation => logged.action != "assign",
        });
        Ok(change.map(|AuditEntry { by, action, note, .. }| {
            let note = note.map(|note| format!(" ({})", quoted(&note))).unwrap_or_default();
            OpError::Changed(format!(
                "It has changed since you saw it. The log has `{action}` by {}{note}.",
                by.0
            ))
        }))
    }

    /// Applies the action to the targets if it is confirmed, and otherwise previews it.
    async fn run<R: Resource>(
        &self,
        action: impl Action<R>,
        targets: Vec<Target<String>>,
    ) -> ActionResults {
        let mut items: Vec<Target<R::Id>> = Vec::new();
        for target in targets {
            let id = target.id.parse().map_err(|why| invalid_field("row", why))?;
            items.push(target.with_id(id));
        }
        let results = if self.is_confirmed {
            self.ops.run(Bulk { items, action }).await?.items
        } else {
            self.preview(items, action).await?
        };
        Ok(results.into_iter().map(ItemResult::with_text_id).collect())
    }

    async fn preview<R: Resource>(
        &self,
        targets: Vec<Target<R::Id>>,
        action: impl Action<R>,
    ) -> Result<Vec<ItemResult<R::Id>>> {
        let mut results = Vec::new();
        for target in targets {
            let ops = self.ops.clone().scoped_to(target.tenant.clone()).await?;
            let id = Some(target.id.clone());
            match ops.run(Preview { list: Default::default(), id, action: action.clone() }).await {
                Err(gone @ OpError::NotFound(_)) => {
                    results.push(ItemResult::for_target(target, Err(gone)))
                }
                preview => results.extend(preview?.items),
            }
        }
        Ok(results)
    }

    async fn pause_or_resume(&self, note: Option<String>) -> ActionResults {
        let mut results = Vec::new();
        for mut target in self.targets.iter().cloned() {
            let vendor = target.id.parse().map_err(|why| invalid_field("row", why))?;
            let (note, if_revision) = (note.clone(), target.revision);
            let result = match (self.is_confirmed, self.action.kind) {
                (true, ActionKind::Pause) => {
                    self.ops.run(Pause { vendor, note, if_revision }).await.map(vendor_status)
                }
                (true, _) => {
                    self.ops.run(Resume { vendor, note, if_revision }).await.map(vendor_status)
                }
                (false, kind) => {
                    let views = self.ops.run(List::<Vendors>::default()).await?.items;
                    let view = views.into_iter().find(|view| view.name == vendor);
                    let pause =
                        view.as_ref().and_then(|view| view.health.as_ref()?.paused.as_ref());
                    target.revision = Some(pause_revision(pause));
                    let effect =
                        if kind == ActionKind::Pause { "no more calls" } else { "calls again" };
                    Ok(format!(
                        "{} It would take {effect}.",
                        view.map(vendor_status).unwrap_or_default()
                    ))
                }
            };
            results.push(ItemResult::for_target(target, result));
        }
        Ok(results)
    }
}

fn vendor_status(vendor: VendorView) -> String {
    vendor.health.map(|health| health.status).unwrap_or_default()
}
