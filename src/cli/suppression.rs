//! `didsend suppression`, which lists and changes the addresses that get no messages.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Context as _;
use serde_json::json;

use super::{
    client::{Client, RESPONSE_CUT_OFF, upload_body},
    context::Context,
    exit_code::success_if,
    output::{escape_controls, to_stderr, warn},
    resource::list::{self, ListArgs, Tabular},
};
use crate::{
    ledger::Suppression,
    model::Time,
    ops::{
        Operation,
        suppressions::{
            AddSuppression, ImportReport, ImportSuppressions, RemoveSuppression, SuppressionChange,
            Suppressions,
        },
    },
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the suppressed addresses, newest first. Export them with --format csv
    List(ListArgs<Suppressions>),
    /// Stop messages to an address
    Add(AddSuppression),
    /// Allow messages to an address again
    Remove(RemoveSuppression),
    /// Suppress every address in a file
    Import {
        /// CSV, .xlsx, JSON, or one address on each line. Use `-` for standard input
        file: PathBuf,
        #[command(flatten)]
        import: ImportSuppressions,
    },
}

pub async fn run(command: Command, context: &Context) -> anyhow::Result<ExitCode> {
    match command {
        Command::List(args) => list::run(args, context).await?,
        Command::Add(add) => change(add, context).await?,
        Command::Remove(remove) => change(remove, context).await?,
        Command::Import { file, import } => return import_file(&file, &import, context).await,
    }
    Ok(ExitCode::SUCCESS)
}

async fn change(
    operation: impl Operation<Output = SuppressionChange>,
    context: &Context,
) -> anyhow::Result<()> {
    let change = context.client_or_new_ledger().await?.run(operation).await?;
    Ok(context.output.print(&change, || change.result.clone())?)
}

async fn import_file(
    path: &Path,
    import: &ImportSuppressions,
    context: &Context,
) -> anyhow::Result<ExitCode> {
    let open = || File::open(path).with_context(|| format!("{} cannot be opened", path.display()));
    let file = if path == Path::new("-") { None } else { Some(open()?) };
    let report: ImportReport = match (context.client_or_new_ledger().await?, file) {
        (Client::Local(ops), Some(file)) => import.run(&ops, file).await?,
        (Client::Local(ops), None) => import.run(&ops, io::stdin()).await?,
        (Client::Remote(remote), file) => {
            let response = remote
                .request(&ImportSuppressions::endpoint(), json!(import), Some(upload_body(file)))
                .await?;
            response.json().await.context(RESPONSE_CUT_OFF)?
        }
    };
    for problem in &report.problems {
        to_stderr(&escape_controls(&format!(
            "{}, line {}: {}",
            path.display(),
            problem.line,
            problem.detail
        )));
    }
    report.warnings.iter().for_each(|warning| warn(warning));
    context.output.print(&report, || report.summary())?;
    Ok(success_if(report.rejected == 0))
}

impl Tabular for Suppressions {
    const HEADER: &str = "ADDRESS STOPS REASON SINCE BY NOTE";

    fn row(entry: &Suppression, context: &Context, _: Time) -> Vec<String> {
        let or_dash = |text: &Option<String>| text.clone().unwrap_or("-".into());
        vec![
            context.id_with_tenant(
                entry.address.as_deref().unwrap_or("(erased)"),
                Some(&entry.tenant),
            ),
            entry.list.as_ref().map_or("everything".into(), ToString::to_string),
            entry.reason.to_string(),
            entry.since.to_string(),
            or_dash(&entry.added_by),
            or_dash(&entry.note),
        ]
    }
}
