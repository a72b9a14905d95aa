//! Formats the results of a bulk action: a line for each resource, and the totals.

use std::collections::BTreeMap;

use crate::{
    cli::{context::Context, output::escape_controls},
    ops::resource::{ItemResult, Resource},
};

pub struct Totals<'a> {
    pub done: u64,
    /// How many of `done` still need a second operator's approval.
    pub awaiting_approval: u64,
    /// The action was tried, and was refused.
    pub refused: u64,
    /// The action does not apply, so it was not tried.
    pub skipped: u64,
    /// How many resources are in each state afterwards.
    pub states: &'a BTreeMap<String, u64>,
}

impl Totals<'_> {
    pub fn format<R: Resource>(&self) -> String {
        let Self { done, awaiting_approval, refused, skipped, states } = self;
        if done + refused + skipped == 0 {
            return format!("No {} matches.", R::NOUN);
        }
        let waiting = match awaiting_approval {
            0 => String::new(),
            count => format!(" {count} waiting for approval,"),
        };
        let done = done - awaiting_approval;
        let counts = format!("{done} done,{waiting} {refused} refused, {skipped} skipped.");
        let now: Vec<_> = states.iter().map(|(state, count)| format!("{count} {state}")).collect();
        if now.is_empty() { counts } else { format!("{counts} Now: {}.", now.join(", ")) }
    }
}

pub fn target_name<Id: ToString>(item: &ItemResult<Id>, context: &Context) -> String {
    context.id_with_tenant(&item.target.id.to_string(), item.target.tenant.as_ref())
}

pub fn result_line<Id: ToString>(item: &ItemResult<Id>, context: &Context) -> String {
    let name = target_name(item, context);
    let status = match (&item.state, &item.reason) {
        (Some(state), Some(reason)) => format!(" is {state} ({reason})"),
        (None, Some(reason)) => format!(" ({reason})"),
        (_, None) => String::new(),
    };
    let separator = if item.ok { "." } else { ";" };
    escape_controls(&format!("{name}{status}{separator} {}", item.result))
}
