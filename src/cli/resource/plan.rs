//! Previews a bulk action: which resources it would change, and which it would skip.

use super::{action_args::ActionArgs, report::target_name};
use crate::{
    cli::{client::Client, context::Context, output::table},
    ops::resource::{Action, ItemResult, List, Preview, Resource},
};

/// What an action would do. Each list is oldest first, the order in which notifications are sent.
pub struct Plan<R: Resource> {
    pub allowed: Vec<ItemResult<R::Id>>,
    pub skipped: Vec<ItemResult<R::Id>>,
    /// Whether older matches were left unread.
    pub has_more: bool,
}

impl<R: Resource> Plan<R> {
    /// Reads pages, newest first, until there are no more or at least `limit` items have been read.
    pub async fn load<A: Action<R> + clap::Args>(
        client: &Client,
        args: &ActionArgs<R, A>,
        limit: usize,
    ) -> anyhow::Result<Self> {
        let mut list = List { filter: args.filter.clone(), ..List::default() }.with_largest_page();
        let mut items = Vec::new();
        loop {
            let preview = Preview {
                list: list.clone(),
                id: args.target.clone(),
                action: args.action.clone(),
            };
            let page = client.run(preview).await?;
            items.extend(page.items.into_iter().chain(page.near_matches));
            list.cursor = page.next;
            if list.cursor.is_none() || items.len() >= limit {
                let (allowed, skipped) = items.into_iter().rev().partition(|item| item.ok);
                return Ok(Self { allowed, skipped, has_more: list.cursor.is_some() });
            }
        }
    }

    /// Formats a table for each list that is not empty, with at most `max_rows` rows in each.
    pub fn format(&self, max_rows: usize, context: &Context) -> String {
        let mut sections = Vec::new();
        for (items, outcome) in [(&self.skipped, "skipped"), (&self.allowed, "done")] {
            if items.is_empty() {
                continue;
            }
            let rows = items.iter().take(max_rows).map(|item| {
                [
                    format!("  {}", target_name(item, context)),
                    item.state.clone().unwrap_or_default(),
                    item.reason.clone().unwrap_or_default(),
                    item.result.clone(),
                ]
            });
            let more =
                if items.len() > max_rows { "\n  and more; --dry-run lists them all" } else { "" };
            sections.push(format!("{} would be {outcome}:\n{}{more}", items.len(), table(rows)));
        }
        if sections.is_empty() { format!("No {} matches.", R::NOUN) } else { sections.join("\n") }
    }
}
