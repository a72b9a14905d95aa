//! `didsend template preview`, which renders a template with the data that it is given.

use serde_json::{Map, Value};

use super::{context::Context, output::show_text};
use crate::config::templates::{Rendered, TemplateInput};

const SAMPLE_LINK: &str = "https://notify.example/v1/unsubscribe/SAMPLE";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show a template's subject, text and HTML, as they would be sent
    Preview(PreviewArgs),
}

#[derive(clap::Args)]
pub struct PreviewArgs {
    /// The template's name
    name: String,
    /// The language, such as de-AT
    #[arg(long, value_name = "TAG")]
    locale: Option<String>,
    /// The template's values, as a JSON object
    #[arg(long, value_name = "JSON", default_value = "{}", value_parser = str::parse::<Map<String, Value>>)]
    data: Map<String, Value>,
    /// Print only the HTML, to open in a browser
    #[arg(long)]
    html: bool,
}

pub fn run(Command::Preview(args): Command, context: &Context) -> anyhow::Result<()> {
    let input = TemplateInput {
        name: &args.name,
        locale: args.locale.as_deref(),
        data: &args.data,
        unsubscribe_url: Some(SAMPLE_LINK),
    };
    let rendered = context.local_config()?.templates.render(&input)?;
    let Rendered { subject, body, html } = &rendered;
    if args.html {
        let html = html
            .as_ref()
            .ok_or_else(|| anyhow::anyhow!("`{}` has no body.html; leave out --html", args.name))?;
        return Ok(context.output.print(&rendered, || html.clone())?);
    }
    let parts = [("Subject", subject), ("Text", body), ("HTML", html)].into_iter();
    let parts =
        parts.filter_map(|(name, text)| Some(format!("--- {name}\n{}", show_text(text.as_ref()?))));
    Ok(context.output.print(&rendered, || parts.collect::<Vec<_>>().join("\n\n"))?)
}
