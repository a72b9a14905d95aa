//! `didsend send`. It writes to the ledger, and a running gateway does the sending.

use std::{
    cell::Cell,
    collections::BTreeMap,
    fs::File,
    io::{self, IsTerminal, Read},
    path::{Path, PathBuf},
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::{Context as _, bail};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use serde_json::{Value, json};

use super::{inspect::summary, wait, wait::Counts};
use crate::{
    cli::{
        Context, output,
        output::{harmless, plural},
    },
    config::{Role, parse_duration},
    intake,
    intake::{Outcome, Rejection, SIZE_LIMIT, file},
    ledger::Opening,
    model::{Notification, NotificationId, Seq, State, Tenant},
    ops::{Ops, notifications::Notifications, parameters::parse_pair, resource::Show},
};

const ROWS_PER_COMMIT: usize = 1000;
const BYTES_PER_COMMIT: usize = 8 << 20;
/// Standard error names every bad row. `--json` lists only so many, to keep memory flat.
const PROBLEMS_KEPT: usize = 1000;

#[derive(clap::Args)]
pub struct Args {
    /// JSON, JSON Lines or CSV; `-` or a pipe for standard input
    #[arg(long, conflicts_with = "Flags")]
    file: Option<PathBuf>,
    /// Wait for the outcome, and exit 0 only if everything is SENT
    #[arg(long)]
    wait: bool,
    /// How long --wait waits
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = parse_duration, requires = "wait")]
    timeout: Duration,
    #[command(flatten, next_help_heading = "One notification")]
    flags: Option<Flags>,
}

#[derive(clap::Args, Serialize)]
struct Flags {
    /// The recipient
    #[arg(long, value_name = "RECIPIENT")]
    to: Option<String>,
    /// The text [default: standard input, if there is no other content]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    body: Option<String>,
    /// Sending the same ID again is harmless [default: a random one]
    #[arg(long)]
    id: Option<String>,
    /// An e-mail's subject
    #[arg(long, value_name = "TEXT")]
    subject: Option<String>,
    /// An e-mail's HTML
    #[arg(long)]
    html: Option<String>,
    /// A template that the vendor holds
    #[arg(long, value_name = "ID")]
    vendor_template: Option<String>,
    /// The template's values, as a JSON object
    #[arg(long, value_name = "JSON", value_parser = str::parse::<Value>)]
    data: Option<Value>,
    /// Where replies to an e-mail go
    #[arg(long, value_name = "ADDRESS")]
    reply_to: Option<String>,
    /// The sender [default: the vendor's]
    #[arg(long, value_name = "SENDER")]
    from: Option<String>,
    /// The vendor to send through
    #[arg(long, value_name = "NAME")]
    route: Option<String>,
    /// Not before this RFC 3339 time
    #[arg(long, value_name = "TIME")]
    send_at: Option<String>,
    /// Not after this RFC 3339 time
    #[arg(long, value_name = "TIME")]
    expires_at: Option<String>,
    /// high, normal or low
    #[arg(long)]
    priority: Option<String>,
    /// For display and search; can be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_pair)]
    #[serde(skip)]
    label: Vec<(String, String)>,
}

#[derive(Default, Serialize)]
struct Summary {
    accepted: u64,
    duplicates: u64,
    rejected: u64,
    problems: Vec<Problem>,
    /// With `--wait`.
    #[serde(skip_serializing_if = "Option::is_none")]
    states: Option<Counts>,
    #[serde(skip)]
    seqs: Vec<Seq>,
}

#[derive(Serialize)]
struct Problem {
    line: u64,
    id: Option<NotificationId>,
    field: Option<String>,
    detail: String,
}

struct Sender<'a> {
    desk: Ops,
    tenant: Tenant,
    context: &'a Context,
    /// How long to wait for outcomes, if at all.
    patience: Option<Duration>,
    has_waited: Cell<bool>,
}

pub async fn run(args: Args, context: &Context) -> anyhow::Result<ExitCode> {
    if args.file.is_none() && args.flags.is_none() && io::stdin().is_terminal() {
        bail!("there is nothing to send; give --to and --body, or --file, or pipe a file in");
    }
    let desk = context.open(Opening::CreateIfMissing).await?;
    desk.who.expect(&[Role::Operator])?;
    let tenant = match (&desk.tenant, &*desk.config.tenants.keys().collect::<Vec<_>>()) {
        (Some(tenant), _) if desk.config.tenants.contains_key(tenant) => tenant.clone(),
        (None, [only]) => Tenant::clone(only),
        _ => bail!(
            "say whose notifications these are: give --tenant a name from the config's [tenants]"
        ),
    };
    let sender = Sender {
        desk,
        tenant,
        context,
        patience: args.wait.then_some(args.timeout),
        has_waited: Cell::default(),
    };
    let succeeded = match args.flags {
        Some(flags) => sender.one(flags).await?,
        None => sender.file(args.file.as_deref().filter(|path| *path != Path::new("-"))).await?,
    };
    Ok(if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Sender<'_> {
    async fn one(&self, mut flags: Flags) -> anyhow::Result<bool> {
        let content = [&flags.body, &flags.html, &flags.subject, &flags.vendor_template];
        let has_content = content.iter().any(|it| it.is_some());
        if !has_content && flags.to.is_some() && !io::stdin().is_terminal() {
            let body = io::read_to_string(io::stdin().take(SIZE_LIMIT as u64 + 1));
            flags.body = Some(
                body.context("the body on standard input must be UTF-8 text")?.trim_end().into(),
            );
        }
        flags.id.get_or_insert_with(|| uuid::Uuid::new_v4().to_string());
        let mut fields = json!(flags);
        fields["labels"] = json!(BTreeMap::from_iter(flags.label));
        let Ops { config, ledger, .. } = &self.desk;
        let parsed = intake::parse(fields.to_string().as_bytes());
        let (id, seq, news) =
            match intake::submit(config, ledger, &self.tenant, vec![parsed]).await?.pop() {
                Some(Outcome::New(record)) => (record.id.clone(), record.seq, "Accepted."),
                Some(Outcome::Duplicate(id, seq)) => {
                    (id, seq, "This was submitted before, so nothing was added.")
                }
                Some(Outcome::Rejected(rejection)) => bail!("{rejection}"),
                Some(Outcome::Deferred(_, pressure)) => {
                    bail!("{pressure}, so this was not stored; send it again later")
                }
                None => bail!("the submission went unanswered; send it again"),
            };
        self.context.output.narrate(news)?;
        let states = self.wait(vec![seq]).await?;
        let view = Ops { tenant: Some(self.tenant.clone()), ..self.desk.clone() }
            .run(Show::<Notifications> { id })
            .await?;
        self.context.output.print(&view, || summary(&view))?;
        Ok(states.is_none() || view.state == State::Sent)
    }

    async fn file(&self, path: Option<&Path>) -> anyhow::Result<bool> {
        let name = path.map_or("standard input".into(), |path| path.display().to_string());
        let (input, length): (Box<dyn Read>, _) = match path {
            Some(path) => {
                let file = File::open(path).with_context(|| format!("{name} cannot be opened"))?;
                let length = file.metadata().ok().filter(|it| it.is_file()).map(|it| it.len());
                (Box::new(file), length)
            }
            None => (Box::new(io::stdin()), None),
        };
        let bar = match length {
            Some(length) => progress_bar(length, "{bar:40} {percent}% {msg}")?,
            None => ProgressBar::new_spinner(),
        };
        let extension = path.and_then(|path| path.extension()?.to_str());
        let rows = file::rows(bar.wrap_read(input), extension).with_context(|| name.clone())?;
        let mut summary = Summary::default();
        let read = self.submit_all(rows, &name, &bar, &mut summary).await;
        bar.finish_and_clear();

        let Summary { accepted, duplicates, rejected, .. } = summary;
        let total = accepted + duplicates + rejected;
        if total == 0 && read.is_ok() {
            output::warn(&format!("{name} holds no notifications"));
        }
        let output = self.context.output;
        output.narrate(&format!(
            "{}: {accepted} accepted, {duplicates} already there, {rejected} refused.",
            plural(total, "row")
        ))?;
        if rejected > 0 {
            output.narrate(
                "Correct the refused rows and send the file again: the others will not go twice.",
            )?;
        }
        if read.is_ok() {
            summary.states = self.wait(std::mem::take(&mut summary.seqs)).await?;
        }
        if output.json || summary.states.is_some() {
            output.print(&summary, || summary.states.iter().map(wait::spell).collect())?;
        }
        read.with_context(|| {
            format!("{name} was not read to its end; sending it again is harmless")
        })?;
        Ok(rejected == 0 && summary.states.iter().flatten().all(|(state, _)| *state == State::Sent))
    }

    async fn submit_all(
        &self,
        rows: file::Rows,
        name: &str,
        bar: &ProgressBar,
        summary: &mut Summary,
    ) -> anyhow::Result<()> {
        let mut rows = rows.peekable();
        while rows.peek().is_some() {
            let (mut lines, mut items, mut bytes) = (Vec::new(), Vec::new(), 0);
            while items.len() < ROWS_PER_COMMIT && bytes < BYTES_PER_COMMIT {
                match rows.next_if(|row| row.is_ok() || items.is_empty()).transpose()? {
                    Some(row) => {
                        lines.push(row.line);
                        items.push(row.parsed);
                        bytes += row.bytes;
                    }
                    None => break,
                }
            }
            let outcomes = self.submit_in_turn(items, bar).await?;
            for (line, outcome) in lines.into_iter().zip(outcomes) {
                match summary.count(outcome) {
                    Ok(seq) => summary.seqs.extend(self.patience.map(|_| seq)),
                    Err(rejection) => {
                        let detail = rejection.to_string();
                        bar.suspend(|| {
                            output::to_stderr(&harmless(&format!("{name}, line {line}: {detail}")))
                        });
                        let problem =
                            Problem { line, id: rejection.id, field: rejection.field, detail };
                        summary
                            .problems
                            .extend((summary.problems.len() < PROBLEMS_KEPT).then_some(problem));
                    }
                }
            }
            bar.set_message(plural(
                summary.accepted + summary.duplicates + summary.rejected,
                "row",
            ));
        }
        Ok(())
    }

    /// Waits for as long as the tenant's limits keep any of them out.
    async fn submit_in_turn(
        &self,
        items: Vec<Result<Notification, Rejection>>,
        bar: &ProgressBar,
    ) -> anyhow::Result<Vec<Outcome>> {
        let Ops { config, ledger, .. } = &self.desk;
        if !config.policies.limits.contains_key(&self.tenant) {
            return Ok(intake::submit(config, ledger, &self.tenant, items).await?);
        }
        let mut outcomes = Vec::from_iter(items.iter().map(|_| None));
        loop {
            let waiting = outcomes.iter().zip(&items).filter(|(outcome, _)| outcome.is_none());
            let answers = intake::submit(
                config,
                ledger,
                &self.tenant,
                waiting.map(|(_, it)| it.clone()).collect(),
            )
            .await?;
            let Some(pressure) = intake::fill_in(&mut outcomes, answers) else {
                return Ok(outcomes.into_iter().flatten().collect());
            };
            if !self.has_waited.replace(true) {
                bar.suspend(|| {
                    output::warn(&format!("{pressure}, so the rest goes in as that allows"))
                });
            }
            tokio::time::sleep(pressure.wait()).await;
        }
    }

    async fn wait(&self, mut seqs: Vec<Seq>) -> anyhow::Result<Option<Counts>> {
        const SUSPICIOUS: Duration = Duration::from_secs(5);
        let Some(patience) = self.patience else { return Ok(None) };
        seqs.sort_unstable();
        seqs.dedup();
        let (bar, mut doubt_at) =
            (progress_bar(seqs.len() as u64, "{bar:40} {msg}")?, Some(Instant::now() + SUSPICIOUS));
        let progress = |counts: &Counts| {
            let is_over =
                |state: &State| matches!(state, State::Sent | State::Failed | State::Skipped);
            bar.set_position(
                counts.iter().filter(|(state, _)| is_over(state)).map(|(_, count)| count).sum(),
            );
            bar.set_message(wait::spell(counts));
            if doubt_at.take_if(|at| *at < Instant::now()).is_some()
                && counts.keys().all(|state| *state == State::Pending)
            {
                bar.suspend(|| output::warn("nothing has gone out yet; is `didsend serve` running? `didsend list` says why"));
            }
        };
        let counts = wait::until_settled(&self.desk.ledger, seqs, patience, progress).await;
        bar.finish_and_clear();
        Ok(Some(counts?))
    }
}

impl Summary {
    fn count(&mut self, outcome: Outcome) -> Result<Seq, Rejection> {
        let (total, seq) = match outcome {
            Outcome::New(record) => (&mut self.accepted, Ok(record.seq)),
            Outcome::Duplicate(_, seq) => (&mut self.duplicates, Ok(seq)),
            Outcome::Deferred(id, why) => {
                (&mut self.rejected, Err(Rejection::malformed(why.to_string()).about(&id)))
            }
            Outcome::Rejected(rejection) => (&mut self.rejected, Err(rejection)),
        };
        *total += 1;
        seq
    }
}

/// On standard error, and only if that is a terminal.
fn progress_bar(length: u64, template: &str) -> anyhow::Result<ProgressBar> {
    Ok(ProgressBar::new(length).with_style(ProgressStyle::with_template(template)?))
}
