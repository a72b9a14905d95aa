//! Every action takes two steps: a page that says what it would do, and then the deed.
//!
//! The first page's form holds each row's revision, so a row that changes in between is refused.
//! A cancel goes ahead at any revision, since refusing it would let the message go out.

use axum::body::Body;
use futures_util::{FutureExt, future::BoxFuture};
use maud::Markup;

use super::{
    Result, Trouble,
    fields::{Fields, wrong},
    pages::{archive, confirm},
    session::Visitor,
    verb::Verb,
};
use crate::ops::{
    OPERATORS, OpError, Ops,
    archive::{AckEntry, Archive, redrive::Mend},
    notifications::{
        Notifications,
        actions::{Ack, Assign, Cancel, Commit, Note, Outcome, Resolve, Rollback},
        reconcile::Reconcile,
    },
    replays::{
        approvals::{Approvals, Approve, Guarded, Reject},
        replay::Replay,
    },
    resource::{Action, Bulk, Preview, Report, Subject, Target},
    to_the_end,
    vendors::{Pause, Resume, VendorView},
};

/// A corrected message of the largest size, with every byte escaped.
const FORM_LIMIT: usize = 16 << 20;
/// A preview comes before the note is written, or the assignee named.
const STAND_IN: &str = "…";

type Reports = Result<Vec<Report<String>>>;

struct Errand<'a> {
    ops: &'a Ops,
    targets: Vec<Target<String>>,
    is_confirmed: bool,
}

pub async fn take(visitor: Visitor, body: Body) -> Result<Markup> {
    visitor.ops.who.expect(OPERATORS)?;
    let form = Fields::of_form(body, FORM_LIMIT).await?;
    visitor.expect_own(&form)?;
    let targets =
        form.all("row").map(serde_json::from_str).collect::<Result<Vec<Target<String>>, _>>();
    let mut targets = targets.map_err(|why| wrong("row", why))?;
    if targets.is_empty() {
        return Err(OpError::Invalid("no row was ticked; go back and tick one".into()).into());
    }
    let (verb, is_confirmed) = (form.require("verb")?, form.text("confirmed").is_some());
    if verb == Verb::Cancel {
        targets.iter_mut().for_each(|target| target.revision = None);
    }
    let correction = match (verb, &*targets) {
        (Verb::ReplayEntry, [Target { id, .. }]) => {
            archive::Correction::of(&visitor.ops, id, form.text("payload")).await?
        }
        _ => None,
    };
    let errand = Errand { ops: &visitor.ops, targets, is_confirmed };
    let payload = correction.as_ref().map(|it| it.corrected.clone());
    let reports = errand.run(verb, &form, payload)?.await?;
    Ok(match is_confirmed {
        false => confirm::ask(&visitor, verb, &reports, correction.as_ref()).await,
        true => confirm::tell(&visitor, verb, &reports).await,
    })
}

impl Errand<'_> {
    fn run(
        &self,
        verb: Verb,
        form: &Fields,
        payload: Option<String>,
    ) -> Result<BoxFuture<'_, Reports>> {
        let typed = |name| match self.is_confirmed {
            true => form.text(name).map(|text| text.replace("\r\n", "\n")),
            false => Some(STAND_IN.to_owned()),
        };
        let (remark, note) = (typed("note"), typed("note").unwrap_or_default());
        let resolve = |outcome| Resolve { outcome, note: note.clone() };
        let assign = || {
            let assignee = typed("assignee");
            Assign { nobody: assignee.is_none(), assignee, note: remark.clone() }
        };
        Ok(match verb {
            Verb::Ask => self.on::<Notifications, _>(Reconcile { note: remark }),
            Verb::ResolveSent => self.on::<Notifications, _>(resolve(Outcome::Sent)),
            Verb::ResolveFailed => self.on::<Notifications, _>(resolve(Outcome::Failed)),
            Verb::Withdraw => self.on::<Notifications, _>(resolve(Outcome::Unknown)),
            Verb::Replay => {
                let accept_duplicate_risk = typed("accept_duplicate_risk").is_some();
                let despite_lookup = form.text("despite_lookup").is_some();
                let replay = Replay { note, accept_duplicate_risk, despite_lookup };
                self.on::<Notifications, _>(Guarded { replay })
            }
            Verb::Ack => self.on::<Notifications, _>(Ack { note, period: form.get("for")? }),
            Verb::Cancel => self.on::<Notifications, _>(Cancel { note: remark }),
            Verb::Commit => self.on::<Notifications, _>(Commit { note: remark }),
            Verb::Rollback => self.on::<Notifications, _>(Rollback { note: remark }),
            Verb::Assign => self.on::<Notifications, _>(assign()),
            Verb::Note => self.on::<Notifications, _>(Note { note }),
            Verb::ReplayEntry => self.on::<Archive, _>(Guarded { replay: Mend { note, payload } }),
            Verb::AckEntry => self.on::<Archive, _>(AckEntry { note }),
            Verb::AssignEntry => self.on::<Archive, _>(assign()),
            Verb::NoteEntry => self.on::<Archive, _>(Note { note }),
            Verb::Approve => self.on::<Approvals, _>(Approve { note: remark }),
            Verb::Reject => self.on::<Approvals, _>(Reject { note }),
            Verb::Pause | Verb::Resume => self.switch(verb, remark).boxed(),
        })
    }

    fn on<S: Subject, A: Action<S>>(&self, action: A) -> BoxFuture<'_, Reports> {
        async move {
            let typed = self.targets.iter().map(|it| {
                Ok::<_, Trouble>(it.with_id(it.id.parse().map_err(|why| wrong("row", why))?))
            });
            let items: Vec<Target<S::Id>> = typed.collect::<Result<_>>()?;
            let reports = match self.is_confirmed {
                true if A::STOPS_SENDING => {
                    let ops = self.ops.clone();
                    to_the_end(async move { ops.run(Bulk { items, action }).await }).await?.items
                }
                true => self.ops.run(Bulk { items, action }).await?.items,
                false => self.foresee(items, action).await?,
            };
            Ok(reports.into_iter().map(Report::spelled).collect())
        }
        .boxed()
    }

    async fn foresee<S: Subject>(
        &self,
        targets: Vec<Target<S::Id>>,
        action: impl Action<S>,
    ) -> Result<Vec<Report<S::Id>>> {
        let mut reports = Vec::new();
        for target in targets {
            let ops = self.ops.clone().narrowed(target.tenant.clone()).await?;
            let id = Some(target.id.clone());
            match ops.run(Preview { list: Default::default(), id, action: action.clone() }).await {
                Err(gone @ OpError::NotFound(_)) => reports.push(Report::unseen(target, Err(gone))),
                preview => reports.extend(preview?.items),
            }
        }
        Ok(reports)
    }

    async fn switch(&self, verb: Verb, note: Option<String>) -> Reports {
        let mut reports = Vec::new();
        for target in &self.targets {
            let (vendor, note) =
                (target.id.parse().map_err(|why| wrong("row", why))?, note.clone());
            let result = match (self.is_confirmed, verb) {
                (false, Verb::Pause) => Ok("It would take no more calls.".into()),
                (false, _) => Ok("It would take calls again.".into()),
                (true, Verb::Pause) => self.ops.run(Pause { vendor, note }).await.map(status),
                (true, _) => self.ops.run(Resume { vendor, note }).await.map(status),
            };
            reports.push(Report::unseen(target.clone(), result));
        }
        Ok(reports)
    }
}

fn status(vendor: VendorView) -> String {
    vendor.health.map(|it| it.status).unwrap_or_default()
}
