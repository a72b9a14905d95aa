//! The operations that read resources: `List` for a page of them, and `Show` for one.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    results::ListPage,
    traits::{Listable, Resource},
};
use crate::ops::{
    context::Ops,
    error::Result,
    operation::{EndpointSpec, Operation},
    parameters::PageCursor,
};

const DEFAULT_PAGE_SIZE: u32 = 100;
pub const MAX_PAGE_SIZE: u32 = 1000;

/// Lists one page of the items that match a filter.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct List<L> {
    #[serde(flatten)]
    pub filter: L,
    /// 100 by default, and 1,000 at most.
    pub limit: Option<NonZeroU32>,
    /// The previous page's `next`.
    pub cursor: Option<PageCursor>,
}

impl<L: Listable> List<L> {
    /// Returns the page's items, and the cursor for the next page.
    pub(super) async fn fetch(&self, ops: &Ops) -> Result<(Vec<L::Stored>, Option<PageCursor>)> {
        let limit = self.limit.map_or(DEFAULT_PAGE_SIZE, |limit| limit.get().min(MAX_PAGE_SIZE));
        let before = self.cursor.as_ref().map(|cursor| cursor.0);
        let page = self.filter.fetch_page(ops, before, limit).await?;
        Ok((page.items, page.next.map(PageCursor)))
    }

    /// Returns the request for the next page, when reading many pages. `self.limit` then counts
    /// items across all pages, and `None` means every item.
    pub fn with_largest_page(&self) -> Self {
        Self { limit: self.limit.or(NonZeroU32::new(MAX_PAGE_SIZE)), ..self.clone() }
    }

    /// Returns what remains to be listed after `page`, or `None` if the list or the limit has
    /// ended.
    pub fn remaining_after<T>(self, page: &ListPage<T>) -> Option<Self> {
        let taken = u32::try_from(page.items.len()).ok()?;
        let limit = match self.limit {
            Some(limit) => Some(NonZeroU32::new(limit.get().saturating_sub(taken))?),
            None => None,
        };
        Some(Self { limit, cursor: Some(page.next.clone()?), ..self })
    }
}

impl<L: Listable> Operation for List<L> {
    type Output = ListPage<L::Item>;

    fn endpoint() -> EndpointSpec {
        EndpointSpec::get(
            format!("/v1/{}", L::PATH),
            format!("List each {} that matches", L::NOUN),
            L::READ_ROLES,
        )
    }

    async fn run(self, ops: &Ops) -> Result<Self::Output> {
        let (matches, next) = self.fetch(ops).await?;
        let items = matches.into_iter().map(|stored| self.filter.to_item(ops, stored)).collect();
        Ok(ListPage { items, next })
    }
}

/// Shows one resource in full.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(bound = "")]
pub struct Show<R: Resource> {
    pub id: R::Id,
}

impl<R: Resource> Operation for Show<R> {
    type Output = R::Detail;

    fn endpoint() -> EndpointSpec {
        EndpointSpec::get(
            format!("/v1/{}/{{id}}", R::PATH),
            format!("Show one {}", R::NOUN),
            R::READ_ROLES,
        )
    }

    async fn run(self, ops: &Ops) -> Result<R::Detail> {
        R::detail(ops, R::find(ops, &self.id).await?).await
    }
}
