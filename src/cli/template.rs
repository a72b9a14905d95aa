//! `didsend template preview`, which renders a template with the data that it is given.

use super::{context::Context, output::show_text};
use crate::{config::templates::Rendered, ops::templates::PreviewTemplate};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show a template's subject, text and HTML, as they would be sent
    Preview(PreviewArgs),
}

#[derive(clap::Args)]
pub struct PreviewArgs {
    #[command(flatten)]
    preview: PreviewTemplate,
    /// Print only the HTML, to open in a browser
    #[arg(long)]
    html: bool,
}

pub async fn run(Command::Preview(args): Command, context: &Context) -> anyhow::Result<()> {
    let name = args.preview.name.clone();
    let rendered = match context.url {
        Some(_) => context.client().await?.run(args.preview).await?,
        None => args.preview.render(&context.local_config()?)?,
    };
    let Rendered { subject, body, html } = &rendered;
    if args.html {
        let html = html
            .as_ref()
            .ok_or_else(|| anyhow::anyhow!("`{name}` has no body.html; leave out --html"))?;
        return Ok(context.output.print(&rendered, || html.clone())?);
    }
    let parts = [("Subject", subject), ("Text", body), ("HTML", html)].into_iter();
    let parts =
        parts.filter_map(|(name, text)| Some(format!("--- {name}\n{}", show_text(text.as_ref()?))));
    Ok(context.output.print(&rendered, || parts.collect::<Vec<_>>().join("\n\n"))?)
}
