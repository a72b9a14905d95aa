//! Sends a notification again, once nothing shows that to be a duplicate or out of date.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::approvals::Replayable;
use crate::{
    intake,
    ledger::{About, Admission, Change, Deed, Filter, Lineage, Offer, Routing, Stored, Submission},
    model::{
        self, Call, Conclusion, Evidence, Gist, Look, NoReplay, Notification, NotificationId,
        Original, Policy, Purpose, Reason, Record, Seq, State, Tenant, Time, VendorName, Warrant,
        Witness,
    },
    ops::{
        OpError, Ops, Result,
        notifications::{Notifications, explain},
        resource::{Done, LARGEST_PAGE, Subject},
    },
};

#[derive(Clone, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Replay {
    /// Why it should go again. It stays in the history
    #[arg(long, value_name = "TEXT")]
    pub note: String,
    /// Needed for an UNKNOWN notification, which its recipient may have already
    #[arg(long)]
    #[serde(default)]
    pub accept_duplicate_risk: bool,
    /// Go on even if the vendor's lookup fails, could not show the message, or lists one like it
    #[arg(long)]
    #[serde(default)]
    pub despite_lookup: bool,
}

impl Replayable for Replay {
    type Subject = Notifications;
    const ABOUT: About = About::Notification;
    const SUMMARY: &str = "Send an UNKNOWN or FAILED notification again";

    fn note(&self) -> &String {
        &self.note
    }

    async fn expect_still_wanted(_: &Ops, row: &Stored, requested_at: Time) -> Result<()> {
        if row.record.created_at > requested_at {
            return Err(OpError::Refused(
                "retention has removed its notification, and a new one has that ID".into(),
            ));
        }
        Ok(())
    }

    async fn vet(&self, ops: &Ops, row: &Stored) -> Result<String> {
        let record = &row.record;
        let replay = record.may_replay(ops.ledger.now())?;
        ops.vet_order(&record.tenant, &record.purpose, Some(record.seq)).await?;
        let check = match ops.config.policies.of(&record.vendor).has_read() {
            true => ", unless the vendor has it",
            false => ", and the vendor cannot be asked first",
        };
        match replay {
            model::Replay::Child => Ok(format!(
                "It would go again as {:?}{check}.",
                child(ops, row).await?.0.id.as_str()
            )),
            model::Replay::Resend if self.accept_duplicate_risk => {
                let vendor = ops.vendor_for_resend(record).await?;
                Ok(format!(
                    "It would be sent once more, through `{vendor}`{check}. That can be a duplicate."
                ))
            }
            model::Replay::Resend => Err(OpError::Refused(
                "it was not replayed: it is UNKNOWN, so its recipient may have it already; to \
                 send it anyway, pass --accept-duplicate-risk"
                    .into(),
            )),
        }
    }

    /// Whatever a vendor says is recorded, so one that has the message makes it SENT.
    async fn inquire(
        &self,
        ops: &Ops,
        mut row: Stored,
        revision: &mut Option<u32>,
    ) -> Result<Stored> {
        row.record.may_replay(ops.ledger.now())?;
        let (mut original, mut obstacle) = (row.record.facts.replay_of.clone(), None);
        let own = Ops { tenant: Some(row.record.tenant.clone()), ..ops.clone() };
        while let Some(Original::Notification(id)) = original {
            let mut ancestor = match Notifications::find(&own, &id).await {
                Err(OpError::NotFound(_)) => break,
                found => found?.record,
            };
            if ancestor.facts.first_doubt.is_some() {
                obstacle = obstacle.or(ask_vendors(ops, &mut ancestor, &mut None).await?);
            }
            if ancestor.state() == State::Sent {
                return Err(OpError::Refused(format!(
                    "it was not replayed: the vendor has its original, {:?}",
                    id.as_str()
                )));
            }
            original = ancestor.facts.replay_of;
        }
        obstacle = obstacle.or(ask_vendors(ops, &mut row.record, revision).await?);
        match (row.record.state(), obstacle) {
            (State::Sent, _) => Err(OpError::Refused(
                "it was not replayed: the vendor has the message, so it is now SENT".into(),
            )),
            (State::Pending, _) => Err(OpError::Refused(
                "it needs no replay: the vendor never got it, so it is PENDING and goes out by \
                 itself"
                    .into(),
            )),
            (_, Some(obstacle)) if !self.despite_lookup => Err(OpError::NotYet(format!(
                "it was not replayed: {obstacle}; try again later, or pass --despite-lookup"
            ))),
            _ => Ok(row),
        }
    }

    async fn carry_out(
        &self,
        ops: &Ops,
        row: Stored,
        revision: Option<u32>,
        warrant: Warrant,
        deed: Deed,
    ) -> Result<Done<Stored>> {
        let Record { seq, id, tenant, .. } = &row.record;
        if row.record.state() == State::Unknown {
            let deed = Deed { detail: Some("at the accepted risk of a duplicate".into()), ..deed };
            let vendor = ops.vendor_for_resend(&row.record).await?;
            let change = Change {
                revision,
                deed: Some(deed.into()),
                ..Change::new(*seq, Evidence::Resend(warrant, vendor))
            };
            return ops.record(row, change).await;
        }
        let lineage = Lineage {
            original: Original::Notification(id.clone()),
            parent: Some(*seq),
            revision,
            warrant,
            deed,
        };
        let done = ops.admit_replay(tenant, child(ops, &row).await?, lineage).await?;
        let filter = Filter { seqs: Some(vec![*seq]), ..Filter::default() };
        Ok(done.of(ops.ledger.page(&filter, None, 1).await?.items.pop().unwrap_or(row)))
    }
}

/// Asks each vendor that was called. Returns why that gave no comfort, if it gave none.
async fn ask_vendors(
    ops: &Ops,
    record: &mut Record,
    revision: &mut Option<u32>,
) -> Result<Option<String>> {
    let called: BTreeSet<_> =
        record.facts.calls.iter().map(|call| record.vendor_of(call).clone()).collect();
    let mut obstacle = None;
    for vendor in called {
        let policy = ops.config.policies.of(&vendor);
        let doubts: Vec<_> = record
            .facts
            .calls
            .iter()
            .filter(|it| it.is_in_doubt() && *record.vendor_of(it) == vendor)
            .collect();
        let Some(change) = ops.look(record, &vendor).await? else {
            let is_gone = !policy.is_configured && !doubts.is_empty();
            obstacle = obstacle
                .or(is_gone
                    .then(|| format!("`{vendor}` is not in the config, and cannot be asked")));
            continue;
        };
        if let Evidence::Looked { look, .. } = &change.evidence {
            let why = unease(look, &doubts, policy).map(explain::answer);
            obstacle = obstacle.or(why.map(|why| format!("when `{vendor}` was asked, {why}")));
        }
        let changed = ops.ledger.change(change).await?;
        *revision =
            revision.map(|shown| changed.entries.iter().fold(shown, |revision, _| revision + 1));
        record.clone_from(&changed.record);
    }
    Ok(obstacle)
}

fn unease(look: &Look, doubts: &[&Call], policy: &Policy) -> Option<Conclusion> {
    let is_too_old = |call: &&Call| {
        policy.lookup.as_ref().is_some_and(|it| call.began + it.retention <= look.began)
    };
    match &look.listing {
        Err(fault) => Some(Conclusion::Failed(*fault)),
        Ok(listing) if !Gist::of(listing).hints.is_empty() => Some(Conclusion::Hinted),
        Ok(_) if doubts.iter().any(|call| call.terms != look.terms) => {
            Some(Conclusion::ConfigChanged)
        }
        Ok(_) if doubts.iter().any(is_too_old) => Some(Conclusion::PastRetention),
        Ok(_) => (look.witness == Witness::Missing).then_some(Conclusion::LookupBehind),
    }
}

async fn child(
    ops: &Ops,
    Stored { record, labels, .. }: &Stored,
) -> Result<(Notification, Routing)> {
    let mut message = ops.ledger.message(record.seq).await?.ok_or(NoReplay::Erased)?;
    message.route =
        Some(record.route.clone().unwrap_or_else(|| (&record.vendor).into()).to_string());
    let routed = intake::route(&ops.config, &record.tenant, &message);
    let mut routing = routed.map_err(|why| {
        OpError::NotYet(format!("it was not replayed, as today's config refuses it: {why}"))
    })?;
    // A recipient who has opted out must not be reached through a backup.
    if record.reason() == Reason::Refused {
        (routing.vendor, routing.route) = (record.vendor.clone(), None);
    }
    let notification = Notification {
        id: record.child_id(),
        size: crate::formats::json::weight(serde_json::json!(message).to_string().as_bytes()),
        message,
        send_at: record.send_at,
        expires_at: record.expires_at,
        priority: record.priority,
        labels: labels.clone(),
        prepare: false,
    };
    Ok((notification, routing))
}

impl Ops {
    async fn vendor_for_resend(&self, record: &Record) -> Result<VendorName> {
        let gates = self.ledger.gates().await?;
        Ok(record.vendor_for_resend(&self.config.policies, &gates, self.ledger.now()).clone())
    }

    /// Refuses if the order has been cancelled, or has moved on. `own` is the row that is replayed.
    pub async fn vet_order(
        &self,
        tenant: &Tenant,
        purpose: &Purpose,
        own: Option<Seq>,
    ) -> Result<()> {
        let Some(order) = &purpose.order else { return Ok(()) };
        if let Some(bar) = self.ledger.marks(tenant, &order.id).await?.bar(purpose) {
            return Err(NoReplay::from(bar.mark).into());
        }
        let filter = Filter {
            tenant: Some(tenant.clone()),
            order: Some(order.id.clone()),
            ..Filter::default()
        };
        let mut cursor = None;
        loop {
            let page = self.ledger.page(&filter, cursor, LARGEST_PAGE).await?;
            let mut others =
                page.items.iter().map(|it| &it.record).filter(|it| Some(it.seq) != own);
            match (others.find_map(|other| purpose.outdated_by(other)), page.next) {
                (Some(why), _) => return Err(why.into()),
                (None, None) => return Ok(()),
                (None, next) => cursor = next,
            }
        }
    }

    pub async fn admit_replay(
        &self,
        tenant: &Tenant,
        (notification, routing): (Notification, Routing),
        mut lineage: Lineage,
    ) -> Result<Done<()>> {
        let id: NotificationId = notification.id.clone();
        lineage.deed.detail = Some(format!("as {id}"));
        let submission = Submission {
            tenant: tenant.clone(),
            id: id.clone(),
            offer: Offer::Routed(notification, routing),
            receipt: None,
            lineage: Some(lineage.into()),
        };
        match self.ledger.admit(vec![submission]).await?.pop() {
            Some(Admission::New(child)) => {
                let result = format!(
                    "It was replayed as {:?}, which is {} ({}).",
                    id.as_str(),
                    child.state(),
                    child.reason()
                );
                Ok(Done { replay: Some(id), ..Done::new(result, ()) })
            }
            Some(Admission::Refused(objection)) => Err(objection.into()),
            Some(Admission::Deferred(pressure)) => {
                Err(OpError::NotYet(format!("it was not replayed: {pressure}; try again later")))
            }
            _ => Err(NoReplay::Replayed(id).into()),
        }
    }
}
