//! The handler for every action's form. An action takes two requests: the first shows what it would
//! do, and the second, which has the `confirmed` field, does it.
//!
//! The confirmation form holds each target's revision, so the action is refused for a target that
//! changed in between. A cancel ignores the revision, because refusing it would let the message
//! be sent.

use axum::body::Body;
use futures_util::{FutureExt, future::BoxFuture};
use maud::Markup;

use super::{
    action_kind::ActionKind,
    correction::Correction,
    error::Result,
    fields::{Fields, invalid_field},
    pages::confirm,
    session::Session,
};
use crate::ops::{
    OPERATORS, OpError, Ops,
    archive::{AckEntry, Archive, redrive::Redrive},
    notifications::{
        Notifications,
        actions::{Ack, Assign, Cancel, Commit, Note, Resolve, ResolveAs, Rollback},
        reconcile::Reconcile,
    },
    replays::{
        approvals::{Approvals, Approve, CheckedReplay, Reject},
        replay::Replay,
    },
    resource::{Action, Bulk, ItemResult, Preview, Resource, Target},
    run_to_completion,
    vendors::{Pause, Resume, VendorView},
};

/// Enough for a corrected message of the largest size, with every byte percent-encoded.
const FORM_LIMIT: usize = 16 << 20;
/// Stands in for the note, the assignee and the accepted risk during the preview, because the
/// operator gives those only on the confirmation page.
const PLACEHOLDER: &str = "…";

type ActionResults = Result<Vec<ItemResult<String>>>;

struct ActionRequest<'a> {
    ops: &'a Ops,
    targets: Vec<Target<String>>,
    is_confirmed: bool,
}

pub async fn submit(session: Session, body: Body) -> Result<Markup> {
    session.ops.principal.require_role(OPERATORS)?;
    let form = Fields::from_form(body, FORM_LIMIT).await?;
    session.check_csrf_token(&form)?;
    let targets =
        form.all("row").map(serde_json::from_str).collect::<Result<Vec<Target<String>>, _>>();
    let mut targets = targets.map_err(|why| invalid_field("row", why))?;
    if targets.is_empty() {
        return Err(OpError::Invalid("no row was ticked; go back and tick one".into()).into());
    }
    let kind = form.require("verb")?;
    let is_confirmed = form.text("confirmed").is_some();
    if kind == ActionKind::Cancel {
        targets.iter_mut().for_each(|target| target.revision = None);
    }
    let correction = match (kind, &*targets) {
        (ActionKind::ReplayEntry, [Target { id, .. }]) => {
            Correction::load(&session.ops, id, form.text("payload")).await?
        }
        _ => None,
    };
    let request = ActionRequest { ops: &session.ops, targets, is_confirmed };
    let payload = correction.as_ref().map(|correction| correction.corrected.clone());
    let results = request.start(kind, &form, payload)?.await?;
    if is_confirmed {
        Ok(confirm::result_page(&session, kind, &results).await)
    } else {
        Ok(confirm::confirmation_page(&session, kind, &results, correction.as_ref()).await)
    }
}

impl ActionRequest<'_> {
    /// Builds the action from the form, and returns the future that previews or applies it.
    fn start(
        &self,
        kind: ActionKind,
        form: &Fields,
        payload: Option<String>,
    ) -> Result<BoxFuture<'_, ActionResults>> {
        let answer = |name| {
            if self.is_confirmed {
                form.text(name).map(|text| text.replace("\r\n", "\n"))
            } else {
                Some(PLACEHOLDER.to_owned())
            }
        };
        let optional_note = answer("note");
        let note = optional_note.clone().unwrap_or_default();
        let resolve = |outcome| Resolve { outcome, note: note.clone(), message_id: None };
        let assign = || {
            let assignee = answer("assignee");
            Assign { nobody: assignee.is_none(), assignee, note: optional_note.clone() }
        };
        Ok(match kind {
            ActionKind::AskVendor => {
                self.run::<Notifications, _>(Reconcile { note: optional_note })
            }
            ActionKind::ResolveSent => self.run::<Notifications, _>(resolve(ResolveAs::Sent)),
            ActionKind::ResolveFailed => self.run::<Notifications, _>(resolve(ResolveAs::Failed)),
            ActionKind::Withdraw => self.run::<Notifications, _>(resolve(ResolveAs::Unknown)),
            ActionKind::Replay => {
                let accept_duplicate_risk = answer("accept_duplicate_risk").is_some();
                let despite_lookup = form.text("despite_lookup").is_some();
                let replay = Replay { note, accept_duplicate_risk, despite_lookup };
                self.run::<Notifications, _>(CheckedReplay { replay })
            }
            ActionKind::Ack => self.run::<Notifications, _>(Ack { note, period: form.get("for")? }),
            ActionKind::Cancel => self.run::<Notifications, _>(Cancel { note: optional_note }),
            ActionKind::Commit => self.run::<Notifications, _>(Commit { note: optional_note }),
            ActionKind::Rollback => self.run::<Notifications, _>(Rollback { note: optional_note }),
            ActionKind::Assign => self.run::<Notifications, _>(assign()),
            ActionKind::Note => self.run::<Notifications, _>(Note { note }),
            ActionKind::ReplayEntry => {
                self.run::<Archive, _>(CheckedReplay { replay: Redrive { note, payload } })
            }
            ActionKind::AckEntry => self.run::<Archive, _>(AckEntry { note }),
            ActionKind::AssignEntry => self.run::<Archive, _>(assign()),
            ActionKind::NoteEntry => self.run::<Archive, _>(Note { note }),
            ActionKind::Approve => self.run::<Approvals, _>(Approve { note: optional_note }),
            ActionKind::Reject => self.run::<Approvals, _>(Reject { note }),
            ActionKind::Pause | ActionKind::Resume => {
                self.pause_or_resume(kind, optional_note).boxed()
            }
        })
    }

    /// Applies the action to the targets if it is confirmed, and otherwise previews it.
    fn run<R: Resource, A: Action<R>>(&self, action: A) -> BoxFuture<'_, ActionResults> {
        async move {
            let mut items: Vec<Target<R::Id>> = Vec::new();
            for target in &self.targets {
                let id = target.id.parse().map_err(|why| invalid_field("row", why))?;
                items.push(target.with_id(id));
            }
            let results = if !self.is_confirmed {
                self.preview(items, action).await?
            } else if A::STOPS_SENDING {
                // A cancel must reach every target, even if the browser disconnects.
                let ops = self.ops.clone();
                let bulk = async move { ops.run(Bulk { items, action }).await };
                run_to_completion(bulk).await?.items
            } else {
                self.ops.run(Bulk { items, action }).await?.items
            };
            Ok(results.into_iter().map(ItemResult::with_text_id).collect())
        }
        .boxed()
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

    async fn pause_or_resume(&self, kind: ActionKind, note: Option<String>) -> ActionResults {
        let mut results = Vec::new();
        for target in &self.targets {
            let vendor = target.id.parse().map_err(|why| invalid_field("row", why))?;
            let note = note.clone();
            let result = match (self.is_confirmed, kind) {
                (false, ActionKind::Pause) => Ok("It would take no more calls.".into()),
                (false, _) => Ok("It would take calls again.".into()),
                (true, ActionKind::Pause) => {
                    self.ops.run(Pause { vendor, note }).await.map(vendor_status)
                }
                (true, _) => self.ops.run(Resume { vendor, note }).await.map(vendor_status),
            };
            results.push(ItemResult::for_target(target.clone(), result));
        }
        Ok(results)
    }
}

fn vendor_status(vendor: VendorView) -> String {
    vendor.health.map(|health| health.status).unwrap_or_default()
}
