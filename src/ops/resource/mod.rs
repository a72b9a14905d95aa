//! What can be listed and acted on, and the operations that follow from that: list, show, act on
//! one, preview, and act on many.

pub mod export;

use std::{fmt::Display, num::NonZeroU32, str::FromStr};

use futures_util::{StreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    OPERATORS, Offering, OpError, Operation, Ops, Result, STAFF, Shape,
    notifications::cancel_all::CancelAll, parameters::Cursor, to_the_end,
};
use crate::{
    config::Role,
    ledger::{self, About, Deed, LedgerError},
    model::{NotificationId, Objection, Tenant},
};

const USUAL_PAGE: u32 = 100;
pub const LARGEST_PAGE: u32 = 1000;
/// Gentler than a gateway, which may be asking the same vendor.
const AT_ONCE: usize = 8;
/// A cancel asks no vendor, and those that wait together share a commit.
const CANCELS_AT_ONCE: usize = 64;

/// It is implemented by a list's filters.
pub trait Listed: Shape + clap::Args + Clone + Default + PartialEq {
    const PATH: &str;
    const NOUN: &str;
    const READERS: &[Role] = STAFF;
    /// The fields of an export, with spaces between.
    const COLUMNS: &str;
    type Row: Send + Sync;
    type Item: Shape;

    /// Newest first.
    fn rows(
        &self,
        ops: &Ops,
        before: Option<i64>,
        limit: u32,
    ) -> impl Future<Output = Result<ledger::Page<Self::Row>>> + Send;

    fn item(&self, ops: &Ops, row: Self::Row) -> Self::Item;
}

/// A list whose rows can be acted on.
pub trait Subject: Listed {
    type Id: Shape + Clone + Display + FromStr<Err: Display>;
    type Detail: Shape;

    fn find(ops: &Ops, id: &Self::Id) -> impl Future<Output = Result<Self::Row>> + Send;

    fn detail(ops: &Ops, row: Self::Row) -> impl Future<Output = Result<Self::Detail>> + Send;

    fn brief(row: &Self::Row) -> Brief<Self::Id>;
}

pub trait Action<S: Subject>: Shape + Clone {
    const NAME: &str;
    const SUMMARY: &str;
    const ROLES: &[Role] = OPERATORS;
    /// Whether it cancels notifications. Its bulk forms then hold the dispatcher back.
    const STOPS_SENDING: bool = false;

    /// Says what it would do, as far as the ledger can tell. It changes nothing, and asks no vendor.
    fn foresee(&self, ops: &Ops, row: &S::Row) -> impl Future<Output = Result<String>> + Send;

    /// With a `revision`, nothing is done unless the row is still at that.
    fn perform(
        &self,
        ops: &Ops,
        row: S::Row,
        revision: Option<u32>,
    ) -> impl Future<Output = Result<Done<S::Row>>> + Send;

    /// For an action that stops sending, the operation that takes every match at once. Sending
    /// would go on during a preview.
    fn on_all(&self, _filter: &S) -> Option<CancelAll> {
        None
    }
}

pub struct Brief<Id> {
    pub id: Id,
    pub tenant: Tenant,
    pub revision: u32,

    /// Empty where rows have no states.
    pub state: String,
    pub reason: String,
}

impl<Id: Display> Brief<Id> {
    pub fn expect(&self, revision: Option<u32>) -> Result<()> {
        match revision.is_none_or(|shown| shown == self.revision) {
            true => Ok(()),
            false => Err(Objection::Changed(self.revision).into()),
        }
    }

    pub fn deed(
        &self,
        ops: &Ops,
        action: &str,
        subject: About,
        note: Option<&String>,
    ) -> Result<Deed> {
        let (tenant, id) = (Some(self.tenant.clone()), Some(self.id.to_string()));
        Ok(Deed { tenant, id, ..ops.deed(action, subject, note)? })
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{T}Page")]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The `cursor` for the next page, if there is one.
    pub next: Option<Cursor>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{T}Result")]
pub struct Done<T> {
    /// What was done, for people.
    pub result: String,
    /// The number of the request, if it waits for a second operator.
    pub approval: Option<i64>,
    /// The notification that a replay has made.
    pub replay: Option<NotificationId>,
    #[serde(flatten)]
    pub row: T,
}

impl<T> Done<T> {
    pub fn new(result: impl Into<String>, row: T) -> Self {
        Self { result: result.into(), approval: None, replay: None, row }
    }

    pub fn of<U>(self, row: U) -> Done<U> {
        Done { result: self.result, approval: self.approval, replay: self.replay, row }
    }
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct List<L> {
    #[serde(flatten)]
    pub filter: L,
    /// 100 by default, and 1,000 at most.
    pub limit: Option<NonZeroU32>,
    /// The last page's `next`.
    pub cursor: Option<Cursor>,
}

impl<L: Listed> List<L> {
    async fn rows(&self, ops: &Ops) -> Result<(Vec<L::Row>, Option<Cursor>)> {
        let limit = self.limit.map_or(USUAL_PAGE, |limit| limit.get().min(LARGEST_PAGE));
        let page = self.filter.rows(ops, self.cursor.as_ref().map(|it| it.0), limit).await?;
        Ok((page.items, page.next.map(Cursor)))
    }

    /// For going through many pages: `limit` is then of the whole, and absent for all.
    pub fn next_page(&self) -> Self {
        Self { limit: self.limit.or(NonZeroU32::new(LARGEST_PAGE)), ..self.clone() }
    }

    /// What is left to list after that page.
    pub fn after<T>(self, page: &Page<T>) -> Option<Self> {
        let taken = u32::try_from(page.items.len()).ok()?;
        let limit = match self.limit {
            Some(limit) => Some(NonZeroU32::new(limit.get().saturating_sub(taken))?),
            None => None,
        };
        Some(Self { limit, cursor: Some(page.next.clone()?), ..self })
    }
}

impl<L: Listed> Operation for List<L> {
    type Answer = Page<L::Item>;

    fn offering() -> Offering {
        Offering::get(
            format!("/v1/{}", L::PATH),
            format!("List each {} that matches", L::NOUN),
            L::READERS,
        )
    }

    async fn run(self, ops: &Ops) -> Result<Self::Answer> {
        let (rows, next) = self.rows(ops).await?;
        Ok(Page { items: rows.into_iter().map(|row| self.filter.item(ops, row)).collect(), next })
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(bound = "")]
pub struct Show<S: Subject> {
    pub id: S::Id,
}

impl<S: Subject> Operation for Show<S> {
    type Answer = S::Detail;

    fn offering() -> Offering {
        Offering::get(
            format!("/v1/{}/{{id}}", S::PATH),
            format!("Show one {}", S::NOUN),
            S::READERS,
        )
    }

    async fn run(self, ops: &Ops) -> Result<S::Detail> {
        S::detail(ops, S::find(ops, &self.id).await?).await
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(bound = "")]
pub struct Act<S: Subject, A: Action<S>> {
    pub id: S::Id,
    /// Refuse if its `revision` is no longer this.
    pub if_revision: Option<u32>,
    #[serde(flatten)]
    pub action: A,
}

impl<S: Subject, A: Action<S>> Operation for Act<S, A> {
    type Answer = Done<S::Detail>;

    fn offering() -> Offering {
        Offering::post(format!("/v1/{}/{{id}}/{}", S::PATH, A::NAME), A::SUMMARY, A::ROLES)
    }

    async fn run(self, ops: &Ops) -> Result<Self::Answer> {
        let row = S::find(ops, &self.id).await?;
        let Done { result, approval, replay, row } =
            self.action.perform(ops, row, self.if_revision).await?;
        Ok(Done { result, approval, replay, row: S::detail(ops, row).await? })
    }
}

/// A row to act on. A preview's items will do as they are.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Target<Id> {
    pub id: Id,
    pub tenant: Option<Tenant>,
    /// Refuse if it is no longer at this one.
    pub revision: Option<u32>,
}

impl<Id> Target<Id> {
    pub fn with_id<Other>(&self, id: Other) -> Target<Other> {
        Target { id, tenant: self.tenant.clone(), revision: self.revision }
    }
}

/// What was done to one row, or would be.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Report<Id> {
    #[serde(flatten)]
    pub target: Target<Id>,
    pub state: Option<String>,
    pub reason: Option<String>,
    pub ok: bool,
    /// For people.
    pub result: String,
}

impl<Id> Report<Id> {
    pub(super) fn of(
        Brief { id, tenant, revision, state, reason }: Brief<Id>,
        result: Result<String>,
    ) -> Self {
        let target = Target { id, tenant: Some(tenant), revision: Some(revision) };
        Self {
            state: Some(state).filter(|it| !it.is_empty()),
            reason: Some(reason),
            ..Self::unseen(target, result)
        }
    }

    /// The same, with its ID as text.
    pub fn spelled(self) -> Report<String>
    where
        Id: Display,
    {
        let Self { target, state, reason, ok, result } = self;
        Report { target: target.with_id(target.id.to_string()), state, reason, ok, result }
    }

    /// About a row whose state is not at hand.
    pub fn unseen(target: Target<Id>, result: Result<String>) -> Self {
        Self {
            target,
            state: None,
            reason: None,
            ok: result.is_ok(),
            result: result.unwrap_or_else(|error| error.to_string()),
        }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Reports<Id> {
    pub items: Vec<Report<Id>>,
    /// In a preview, the `cursor` for its next page.
    pub next: Option<Cursor>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(bound = "")]
pub struct Preview<S: Subject, A: Action<S>> {
    #[serde(flatten)]
    pub list: List<S>,
    /// Only this one.
    pub id: Option<S::Id>,
    #[serde(flatten)]
    pub action: A,
}

impl<S: Subject, A: Action<S>> Operation for Preview<S, A> {
    type Answer = Reports<S::Id>;

    fn offering() -> Offering {
        let summary = format!("Say what `{}` would do to each {} that matches", A::NAME, S::NOUN);
        Offering::post(format!("/v1/bulk/{}/{}/preview", S::PATH, A::NAME), summary, OPERATORS)
    }

    async fn run(self, ops: &Ops) -> Result<Self::Answer> {
        let (rows, next) = match &self.id {
            Some(id) => (vec![S::find(ops, id).await?], None),
            None => self.list.rows(ops).await?,
        };
        let mut items = Vec::new();
        for row in rows {
            match self.action.foresee(ops, &row).await {
                unreadable @ Err(OpError::Ledger(LedgerError::UnreadableRow { .. })) => {
                    items.push(Report::of(S::brief(&row), unreadable));
                }
                // These are not about this row, and would be the same for every one.
                Err(error @ (OpError::Invalid(_) | OpError::Ledger(_))) => return Err(error),
                foreseen => items.push(Report::of(S::brief(&row), foreseen)),
            }
        }
        Ok(Reports { items, next })
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(bound = "")]
pub struct Bulk<S: Subject, A: Action<S>> {
    /// Up to 1,000.
    pub items: Vec<Target<S::Id>>,
    #[serde(flatten)]
    pub action: A,
}

impl<S: Subject, A: Action<S>> Operation for Bulk<S, A> {
    type Answer = Reports<S::Id>;
    /// Each row that is begun is finished. Half a cancel would let the other half go out.
    const CAN_BE_CUT_SHORT: bool = !A::STOPS_SENDING;

    fn offering() -> Offering {
        Offering::post(
            format!("/v1/bulk/{}/{}", S::PATH, A::NAME),
            format!("{}, for each item", A::SUMMARY),
            OPERATORS,
        )
    }

    async fn run(self, ops: &Ops) -> Result<Self::Answer> {
        if self.items.len() > LARGEST_PAGE as usize {
            return Err(OpError::Invalid(format!(
                "`items` may hold {LARGEST_PAGE} at most; split it"
            )));
        }
        if A::STOPS_SENDING {
            let ids = self.items.iter().map(|target| target.id.to_string()).collect();
            return Ok(ops.ledger.fence_ids(ids, self.each(ops, CANCELS_AT_ONCE)).await?);
        }
        let at_once =
            ops.config.vendors.values().map(|it| it.concurrency).fold(AT_ONCE, usize::min);
        Ok(self.each(ops, at_once).await)
    }
}

impl<S: Subject, A: Action<S>> Bulk<S, A> {
    async fn each(self, ops: &Ops, at_once: usize) -> Reports<S::Id> {
        let each: Vec<_> = self
            .items
            .into_iter()
            .map(|target| one_of_many::<S, A>(&self.action, ops, target))
            .collect();
        Reports { items: stream::iter(each).buffered(at_once).collect().await, next: None }
    }
}

async fn one_of_many<S: Subject, A: Action<S>>(
    action: &A,
    ops: &Ops,
    target: Target<S::Id>,
) -> Report<S::Id> {
    let ops = match ops.clone().narrowed(target.tenant.clone()).await {
        Ok(ops) => ops,
        Err(error) => return Report::unseen(target, Err(error)),
    };
    let (action, own, Target { id, revision, .. }) = (action.clone(), ops.clone(), target.clone());
    let done = to_the_end(async move {
        let done = action.perform(&own, S::find(&own, &id).await?, revision).await?;
        Ok(Report::of(S::brief(&done.row), Ok(done.result)))
    });
    match done.await {
        Ok(report) => report,
        // A refusal may have changed it, as when the vendor turned out to have the message.
        Err(error) => match S::find(&ops, &target.id).await {
            Ok(row) => Report::of(S::brief(&row), Err(error)),
            Err(_) => Report::unseen(target, Err(error)),
        },
    }
}
