//! `didsend archive`: the messages from a source that could not be accepted.

use std::{
    fs,
    io::{self, Read, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Context as _, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{
    context::Context,
    output::{escape_controls, field_table, table, with_assignee},
    resource::{
        act,
        action_args::ActionArgs,
        list::{self, ListArgs, Tabular},
        show::{self, Describe},
    },
};
use crate::{
    intake::SIZE_LIMIT,
    ledger::{ArchiveState, ArchivedMessage, StoredAuditEntry},
    model::{Time, format_duration},
    ops::{
        archive::{AckEntry, Archive, ArchiveEntryView, redrive::Redrive},
        notifications::actions::{Assign, Note},
        replays::approvals::CheckedReplay,
        resource::Show,
    },
};

/// How much of a message `show` prints without `--raw`.
const BYTES_SHOWN: usize = 2048;
const NO_BYTES: &str = "its bytes are erased, or your role may not see them";

#[derive(clap::Subcommand)]
pub enum Command {
    /// List archived messages, newest first
    List(ListArgs<Archive>),
    /// Show one archived message
    Show {
        /// The entry's number, from `archive list`
        number: i64,
        /// Print only the message, byte for byte
        #[arg(long)]
        raw: bool,
    },
    /// Submit an archived message again, after you have corrected it or the config
    Replay {
        /// A file that holds the corrected message
        #[arg(long, requires = "target")]
        file: Option<PathBuf>,
        #[command(flatten)]
        args: ActionArgs<Archive, CheckedReplay<Redrive>>,
    },
    /// Acknowledge an archived message, so that it stops alerting. It is not sent
    Ack(ActionArgs<Archive, AckEntry>),
    /// Assign an archived message to whoever is investigating it
    Assign(ActionArgs<Archive, Assign>),
    /// Add a note to an archived message
    Note(ActionArgs<Archive, Note>),
}

pub async fn run(command: Command, context: &Context) -> anyhow::Result<ExitCode> {
    match command {
        Command::List(args) => list::run(args, context).await?,
        Command::Show { number, raw: false } => show::run::<Archive>(number, context).await?,
        Command::Show { number: id, raw: true } => {
            let detail = context.client().await?.run(Show::<Archive> { id }).await?;
            let bytes = detail.raw().context(NO_BYTES)?;
            io::stdout().write_all(&bytes).and_then(|()| io::stdout().flush())?;
        }
        Command::Replay { file, mut args } => {
            args.action.replay.payload = file.map(read_correction).transpose()?;
            return act::run(args, context).await;
        }
        Command::Ack(args) => return act::run(args, context).await,
        Command::Assign(args) => return act::run(args, context).await,
        Command::Note(args) => return act::run(args, context).await,
    }
    Ok(ExitCode::SUCCESS)
}

/// Reads a UTF-8 file, or a UTF-16 file that has a byte-order mark.
fn read_correction(path: PathBuf) -> anyhow::Result<String> {
    let file = fs::File::open(&path).map(|file| {
        DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file)
    });
    // Read one whole character past the limit, so that a longer file is noticed.
    let text = file.and_then(|file| io::read_to_string(file.take(SIZE_LIMIT as u64 + 4)));
    let text = text.with_context(|| format!("{} cannot be read as text", path.display()))?;
    ensure!(text.len() <= SIZE_LIMIT, "a notification may be 14 MiB at most");
    Ok(text)
}

impl Tabular for Archive {
    const HEADER: &str = "NUMBER STATE REASON SOURCE ID COUNT AGE ERROR";

    fn row(entry: &ArchivedMessage, _: &Context, now: Time) -> Vec<String> {
        vec![
            entry.number.to_string(),
            with_assignee(entry.state.to_string(), entry.assignee.as_deref()),
            entry.reason.to_string(),
            entry.source.to_string(),
            entry.metadata.event_id.as_deref().unwrap_or("-").chars().take(60).collect(),
            entry.count.to_string(),
            format_duration(now.since(entry.last_at)),
            entry.last_error.chars().take(100).collect(),
        ]
    }
}

impl Describe for Archive {
    fn explain(detail: &ArchiveEntryView) -> String {
        explain(detail)
    }
}

fn explain(detail: &ArchiveEntryView) -> String {
    let entry = &detail.entry;
    let ArchivedMessage { number, reason, metadata, first_error, last_error, size, .. } = entry;
    let fields = [
        ("Source", Some(entry.source.to_string())),
        ("Tenant", Some(entry.tenant.to_string())),
        ("Claims to be for", metadata.claimed_tenant.clone()),
        ("Event ID", metadata.event_id.clone()),
        ("Outbox row", entry.outbox_id.clone()),
        ("Order", metadata.order.clone()),
        ("Count", Some(entry.count.to_string())),
        ("First", Some(format!("{}  {first_error}", entry.first_at))),
        ("Last", (entry.count > 1).then(|| format!("{}  {last_error}", entry.last_at))),
        ("Gateway", Some(entry.gateway_version.clone())),
        ("Bytes", Some(size.to_string())),
        ("SHA-256", (!entry.erased).then(|| entry.sha256.clone())),
        ("Assigned to", entry.assignee.clone()),
        ("Revision", Some(entry.revision.to_string())),
    ];
    let excerpt = detail.raw().map_or(format!("({NO_BYTES})"), |bytes| {
        let more = if bytes.len() > BYTES_SHOWN { "..." } else { "" };
        escape_controls(&String::from_utf8_lossy(&bytes[..bytes.len().min(BYTES_SHOWN)])) + more
    });
    let log = detail.log.iter().map(|StoredAuditEntry { at, entry: action, .. }| {
        [
            format!("  {at}"),
            action.by.0.clone(),
            action.action.clone(),
            action.detail.clone().unwrap_or_default(),
            action.note.clone().unwrap_or_default(),
        ]
    });
    let sections = [
        format!("Archive entry {number} ({reason})"),
        field_table(fields),
        format!("  {excerpt}"),
        table(log),
        next_step(detail),
    ];
    sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n\n")
}

/// Says what became of the entry, or what the operator can do about it.
fn next_step(detail: &ArchiveEntryView) -> String {
    let entry = &detail.entry;
    let number = entry.number;
    match (&entry.replayed_as, entry.state) {
        (Some(id), _) => escape_controls(&format!("It was replayed as {:?}.", id.as_str())),
        (_, ArchiveState::Acknowledged) => "It is acknowledged, and was not sent.".into(),
        _ if entry.erased => format!(
            "It was not sent, and no longer can be. Run `didsend archive ack {number} \
             --note TEXT`."
        ),
        _ if detail.raw_base64.is_none() => {
            "didsend could not accept this message. An operator must correct it or acknowledge it."
                .into()
        }
        _ => format!(
            "didsend could not accept this message. Print it with --raw, correct it, and run \
             `didsend archive replay {number} --file FILE --note TEXT`."
        ),
    }
}
