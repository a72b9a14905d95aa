//! The arguments that every action takes: what to act on, and whether to ask first.

use crate::ops::resource::{Action, Resource};

#[derive(clap::Args)]
pub struct ActionArgs<R: Resource, A: Action<R> + clap::Args> {
    /// The ID to act on. To act on many, leave it out and use the filters below
    #[arg(
        value_name = "ID",
        value_parser = |text: &str| text.parse::<R::Id>().map_err(|why| why.to_string())
    )]
    pub target: Option<R::Id>,
    #[command(flatten)]
    pub action: A,
    /// Act only if nothing has changed since you looked. Give the revision that `show` printed
    #[arg(long, value_name = "NUMBER", requires = "target")]
    pub if_revision: Option<u32>,
    /// Show what would be done, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Act on everything, with no filter
    #[arg(long, conflicts_with = "target", help_heading = "Many at once")]
    pub all: bool,
    /// Do not ask for confirmation
    #[arg(long, short, help_heading = "Many at once")]
    pub yes: bool,
    #[command(flatten, next_help_heading = "Many at once")]
    pub filter: R,
}
