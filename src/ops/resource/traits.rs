//! What a kind of resource, and an action on it, must implement to get the generic operations.

use std::{fmt::Display, str::FromStr};

use super::results::{ActionResult, ResourceInfo};
use crate::{
    config::Role,
    ledger::ResultPage,
    ops::{
        context::Ops,
        error::Result,
        notifications::cancel::CancelAll,
        operation::WireType,
        principal::{OPERATORS, STAFF},
    },
};

/// Something that can be listed and exported. It is implemented by the struct of the list's
/// filters.
pub trait Listable: WireType + clap::Args + Clone + Default + PartialEq {
    /// The list is served at `/v1/{PATH}`.
    const PATH: &str;
    /// What one item is called in the API's summaries.
    const NOUN: &str;
    const READ_ROLES: &[Role] = STAFF;
    /// The columns of a CSV export, separated by spaces. A dot selects a nested field.
    const EXPORT_COLUMNS: &str;
    /// One item as it is fetched.
    type Stored: Send + Sync;
    /// One item as the caller sees it.
    type Item: WireType;

    /// Fetches the items that match this filter, newest first. `before` is the previous page's
    /// `next`.
    fn fetch_page(
        &self,
        ops: &Ops,
        before: Option<i64>,
        limit: u32,
    ) -> impl Future<Output = Result<ResultPage<Self::Stored>>> + Send;

    /// Converts an item for the caller, and hides what the caller may not see.
    fn to_item(&self, ops: &Ops, stored: Self::Stored) -> Self::Item;
}

/// A list whose items can also be shown and acted on by ID.
pub trait Resource: Listable {
    type Id: WireType + Clone + Display + FromStr<Err: Display>;
    /// What `Show` returns, which may be more than a list's item.
    type Detail: WireType;

    fn find(ops: &Ops, id: &Self::Id) -> impl Future<Output = Result<Self::Stored>> + Send;

    fn detail(ops: &Ops, stored: Self::Stored)
    -> impl Future<Output = Result<Self::Detail>> + Send;

    fn info(stored: &Self::Stored) -> ResourceInfo<Self::Id>;

    /// A list can have items that may not really match its filter, and no action may take those in.
    /// For such an item, this says why.
    fn why_only_near(&self, _: &Ops, _: &Self::Stored) -> Option<String> {
        None
    }
}

/// Something that can be done to a resource. It is implemented by the struct of its parameters.
pub trait Action<R: Resource>: WireType + Clone {
    /// The action's name in its routes.
    const NAME: &str;
    const SUMMARY: &str;
    /// Who may act on a single resource. Bulk actions are only for operators, and so are their
    /// previews unless the action stops sending.
    const ROLES: &[Role] = OPERATORS;
    /// Whether the action cancels notifications. If so, the dispatcher is kept from claiming them
    /// while a bulk action runs.
    const STOPS_SENDING: bool = false;

    /// Describes what the action would do, judging only by the ledger. It changes nothing, and
    /// contacts no vendor.
    fn dry_run(&self, ops: &Ops, stored: &R::Stored)
    -> impl Future<Output = Result<String>> + Send;

    /// Performs the action. If `revision` is given, the resource must still be at that revision.
    fn perform(
        &self,
        ops: &Ops,
        stored: R::Stored,
        revision: Option<u32>,
    ) -> impl Future<Output = Result<ActionResult<R::Stored>>> + Send;

    /// If the action stops sending, returns the operation that cancels every match of the filter at
    /// once. The usual preview and then bulk action would let notifications go out in between.
    fn as_cancel_all(&self, _filter: &R) -> Option<CancelAll> {
        None
    }
}
