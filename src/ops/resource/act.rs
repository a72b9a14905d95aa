//! The three operations that every `Action` gets: on one resource, as a dry run, and in bulk.

use futures_util::{StreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    read::{List, MAX_PAGE_SIZE},
    results::{ActionResult, BulkResult, ItemResult, Target},
    traits::{Action, Resource},
};
use crate::{
    ledger::LedgerError,
    ops::{
        context::Ops,
        error::{OpError, Result},
        operation::{EndpointSpec, Operation, run_to_completion},
        principal::OPERATORS,
    },
};

/// How many items of a bulk action run at once, at most. It is low because a gateway may be using
/// the same vendor at the same time.
const BULK_CONCURRENCY: usize = 8;
/// A bulk cancel can run more at once: it contacts no vendor, and concurrent cancels share a
/// commit.
const CANCEL_CONCURRENCY: usize = 64;

/// Performs an action on one resource.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(bound = "")]
pub struct Act<R: Resource, A: Action<R>> {
    pub id: R::Id,
    /// Refuse the action if the resource is no longer at this `revision`.
    pub if_revision: Option<u32>,
    #[serde(flatten)]
    pub action: A,
}

impl<R: Resource, A: Action<R>> Operation for Act<R, A> {
    type Output = ActionResult<R::Detail>;

    fn endpoint() -> EndpointSpec {
        EndpointSpec::post(format!("/v1/{}/{{id}}/{}", R::PATH, A::NAME), A::SUMMARY, A::ROLES)
    }

    async fn run(self, ops: &Ops) -> Result<Self::Output> {
        let stored = R::find(ops, &self.id).await?;
        let ActionResult { result, approval, replay, resource } =
            self.action.perform(ops, stored, self.if_revision).await?;
        Ok(ActionResult { result, approval, replay, resource: R::detail(ops, resource).await? })
    }
}

/// Says what an action would do to each resource on one page of a list, and changes nothing.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(bound = "")]
pub struct Preview<R: Resource, A: Action<R>> {
    #[serde(flatten)]
    pub list: List<R>,
    /// Preview only the resource with this ID, and ignore the filters.
    pub id: Option<R::Id>,
    #[serde(flatten)]
    pub action: A,
}

impl<R: Resource, A: Action<R>> Operation for Preview<R, A> {
    type Output = BulkResult<R::Id>;

    fn endpoint() -> EndpointSpec {
        let summary = format!("Say what `{}` would do to each {} that matches", A::NAME, R::NOUN);
        let roles = if A::STOPS_SENDING { A::ROLES } else { OPERATORS };
        EndpointSpec::post(format!("/v1/bulk/{}/{}/preview", R::PATH, A::NAME), summary, roles)
    }

    async fn run(self, ops: &Ops) -> Result<Self::Output> {
        let (matches, next) = match &self.id {
            Some(id) => (vec![R::find(ops, id).await?], None),
            None => self.list.fetch(ops).await?,
        };
        let mut items = Vec::new();
        let mut near_matches = Vec::new();
        for stored in matches {
            if let Some(why) = self.list.filter.why_only_near(ops, &stored) {
                near_matches
                    .push(ItemResult::for_resource(R::info(&stored), Err(OpError::Invalid(why))));
                continue;
            }
            match self.action.dry_run(ops, &stored).await {
                Err(error) if affects_every_item(&error) => return Err(error),
                result => items.push(ItemResult::for_resource(R::info(&stored), result)),
            }
        }
        Ok(BulkResult { items, near_matches, next })
    }
}

/// Whether a dry run would fail with this error for every resource, and not only for the current
/// one.
fn affects_every_item(error: &OpError) -> bool {
    match error {
        OpError::Ledger(LedgerError::UnreadableRow { .. }) => false,
        OpError::Invalid(_) | OpError::Ledger(_) => true,
        _ => false,
    }
}

/// Performs an action on each of the given resources. A failure on one does not stop the others.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(bound = "")]
pub struct Bulk<R: Resource, A: Action<R>> {
    /// Up to 1,000.
    pub items: Vec<Target<R::Id>>,
    #[serde(flatten)]
    pub action: A,
}

impl<R: Resource, A: Action<R>> Operation for Bulk<R, A> {
    type Output = BulkResult<R::Id>;
    /// Aborting skips only the items that have not started. A cancel is never aborted, because the
    /// notifications that it skipped would be sent.
    const IS_ABORTABLE: bool = !A::STOPS_SENDING;

    fn endpoint() -> EndpointSpec {
        EndpointSpec::post(
            format!("/v1/bulk/{}/{}", R::PATH, A::NAME),
            format!("{}, for each item", A::SUMMARY),
            OPERATORS,
        )
    }

    async fn run(self, ops: &Ops) -> Result<Self::Output> {
        if self.items.len() > MAX_PAGE_SIZE as usize {
            return Err(OpError::Invalid(format!(
                "`items` may hold {MAX_PAGE_SIZE} at most; split it"
            )));
        }
        if A::STOPS_SENDING {
            let ids = self.items.iter().map(|target| target.id.to_string()).collect();
            let cancels = self.perform_all(ops, CANCEL_CONCURRENCY);
            return Ok(ops.ledger.with_ids_blocked(ids, cancels).await?);
        }
        // An item may contact any vendor, so stay within the lowest `concurrency` of them all.
        let vendor_limits = ops.config.vendors.values().map(|vendor| vendor.concurrency);
        let concurrency = vendor_limits.fold(BULK_CONCURRENCY, usize::min);
        Ok(self.perform_all(ops, concurrency).await)
    }
}

impl<R: Resource, A: Action<R>> Bulk<R, A> {
    async fn perform_all(self, ops: &Ops, concurrency: usize) -> BulkResult<R::Id> {
        let futures: Vec<_> = self
            .items
            .into_iter()
            .map(|target| perform_item::<R, A>(&self.action, ops, target))
            .collect();
        let items = stream::iter(futures).buffered(concurrency).collect().await;
        BulkResult { items, near_matches: Vec::new(), next: None }
    }
}

/// Performs one item of a bulk action. Once the action has started, it finishes even if this future
/// is dropped.
async fn perform_item<R: Resource, A: Action<R>>(
    action: &A,
    ops: &Ops,
    target: Target<R::Id>,
) -> ItemResult<R::Id> {
    let ops = match ops.clone().scoped_to(target.tenant.clone()).await {
        Ok(ops) => ops,
        Err(error) => return ItemResult::for_target(target, Err(error)),
    };
    let task = {
        let action = action.clone();
        let ops = ops.clone();
        let Target { id, revision, .. } = target.clone();
        async move {
            let stored = R::find(&ops, &id).await?;
            let ActionResult { result, approval, resource, .. } =
                action.perform(&ops, stored, revision).await?;
            Ok(ItemResult { approval, ..ItemResult::for_resource(R::info(&resource), Ok(result)) })
        }
    };
    match run_to_completion(task).await {
        Ok(item) => item,
        // Read the resource again, because even a refused action can change it. For example, a
        // replay's lookup may have found the message and made the notification SENT.
        Err(error) => match R::find(&ops, &target.id).await {
            Ok(stored) => ItemResult::for_resource(R::info(&stored), Err(error)),
            Err(_) => ItemResult::for_target(target, Err(error)),
        },
    }
}
