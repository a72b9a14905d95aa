//! Prints one resource in full.

use crate::{
    cli::context::Context,
    ops::resource::{Resource, Show},
};

/// How a kind of resource is printed for people.
pub trait Describe: Resource {
    /// The full description, which `show` prints.
    fn explain(detail: &Self::Detail) -> String;

    /// A short description, which is printed after the result of an action.
    fn summary(_: &Self::Detail) -> String {
        String::new()
    }
}

pub async fn run<R: Describe>(id: R::Id, context: &Context) -> anyhow::Result<()> {
    let detail = context.client().await?.run(Show::<R> { id }).await?;
    Ok(context.output.print(&detail, || R::explain(&detail))?)
}
