//! `didsend archive`.

use std::{
    fs,
    io::{self, Read, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Context as _, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{
    Context,
    output::{harmless, table},
    resource::{
        act,
        act::{ActArgs, Told},
        list,
        list::{ListArgs, Tabled},
    },
};
use crate::{
    intake::SIZE_LIMIT,
    ledger::{Archived, EntryState, Logged},
    model::{Time, spell_duration},
    ops::{
        archive::{AckEntry, Archive, ArchiveEntry, redrive::Mend},
        notifications::actions::{Assign, Note},
        replays::approvals::Guarded,
        resource::Show,
    },
};

const BYTES_SHOWN: usize = 2048;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List archived messages, newest first
    List(ListArgs<Archive>),
    /// Show one archived message
    Show {
        /// Its number in the list
        number: i64,
        /// Print exactly its bytes, and nothing else
        #[arg(long)]
        raw: bool,
    },
    /// Submit one, corrected or under a corrected config
    Replay {
        /// The corrected message
        #[arg(long, requires = "target")]
        file: Option<PathBuf>,
        #[command(flatten)]
        args: ActArgs<Archive, Guarded<Mend>>,
    },
    /// Take one out of its alert, without sending it
    Ack(ActArgs<Archive, AckEntry>),
    /// Say who is looking into one
    Assign(ActArgs<Archive, Assign>),
    /// Add a note to one
    Note(ActArgs<Archive, Note>),
}

pub async fn run(command: Command, context: &Context) -> anyhow::Result<ExitCode> {
    match command {
        Command::List(args) => list::run(args, context).await?,
        Command::Show { number, raw: false } => act::show::<Archive>(number, context).await?,
        Command::Show { number: id, raw: true } => {
            let bytes =
                context.desk().await?.run(Show::<Archive> { id }).await?.raw().context(NO_BYTES)?;
            io::stdout().write_all(&bytes).and_then(|()| io::stdout().flush())?;
        }
        Command::Replay { file, mut args } => {
            args.action.replay.payload = file.map(correction).transpose()?;
            return act::run(args, context).await;
        }
        Command::Ack(args) => return act::run(args, context).await,
        Command::Assign(args) => return act::run(args, context).await,
        Command::Note(args) => return act::run(args, context).await,
    }
    Ok(ExitCode::SUCCESS)
}

const NO_BYTES: &str = "its bytes are erased, or your role may not see them";

fn correction(path: PathBuf) -> anyhow::Result<String> {
    let file = fs::File::open(&path).map(|file| {
        DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file)
    });
    let text = file.and_then(|file| io::read_to_string(file.take(SIZE_LIMIT as u64 + 4)));
    let text = text.with_context(|| format!("{} cannot be read as text", path.display()))?;
    ensure!(text.len() <= SIZE_LIMIT, "a notification may be 5 MiB at most");
    Ok(text)
}

impl Tabled for Archive {
    const HEADER: &str = "NUMBER STATE REASON SOURCE ID COUNT AGE ERROR";

    fn row(entry: &Archived, _: &Context, now: Time) -> Vec<String> {
        vec![
            entry.number.to_string(),
            entry
                .assignee
                .iter()
                .fold(entry.state.to_string(), |state, assignee| format!("{state} ({assignee})")),
            entry.reason.to_string(),
            entry.source.to_string(),
            entry.legible.event_id.as_deref().unwrap_or("-").chars().take(60).collect(),
            entry.count.to_string(),
            spell_duration(now.since(entry.last_at)),
            entry.last_error.chars().take(100).collect(),
        ]
    }
}

impl Told for Archive {
    fn story(detail: &ArchiveEntry) -> String {
        describe(detail)
    }
}

fn describe(detail: &ArchiveEntry) -> String {
    let entry = &detail.entry;
    let Archived { number, reason, legible, first_error, last_error, size, .. } = entry;
    let facts = [
        ("Source", Some(entry.source.to_string())),
        ("Tenant", Some(entry.tenant.to_string())),
        ("Claims to be for", legible.claimed_tenant.clone()),
        ("Event ID", legible.event_id.clone()),
        ("Outbox row", entry.outbox_id.clone()),
        ("Order", legible.order.clone()),
        ("Count", Some(entry.count.to_string())),
        ("First", Some(format!("{}  {first_error}", entry.first_at))),
        ("Last", (entry.count > 1).then(|| format!("{}  {last_error}", entry.last_at))),
        ("Gateway", Some(entry.gateway_version.clone())),
        ("Bytes", Some(size.to_string())),
        ("SHA-256", (!entry.erased).then(|| entry.sha256.clone())),
        ("Assigned to", entry.assignee.clone()),
        ("Revision", Some(entry.revision.to_string())),
    ];
    let facts = facts.into_iter().filter_map(|(name, value)| Some([format!("  {name}"), value?]));
    let start = detail.raw().map_or(format!("({NO_BYTES})"), |bytes| {
        let more = if bytes.len() > BYTES_SHOWN { "..." } else { "" };
        harmless(&String::from_utf8_lossy(&bytes[..bytes.len().min(BYTES_SHOWN)])) + more
    });
    let log = detail.log.iter().map(|Logged { at, deed, .. }| {
        [
            format!("  {at}"),
            deed.by.0.clone(),
            deed.action.clone(),
            deed.detail.clone().unwrap_or_default(),
            deed.note.clone().unwrap_or_default(),
        ]
    });
    let next = match (&entry.replayed_as, entry.state) {
        (Some(id), _) => harmless(&format!("It was replayed as {:?}.", id.as_str())),
        (_, EntryState::Acknowledged) => "It is acknowledged, and was not sent.".into(),
        _ if entry.erased => format!(
            "It was not sent, and no longer can be. Run `didsend archive ack {number} --note TEXT`."
        ),
        _ if detail.raw_base64.is_none() => "It was not taken, and needs an operator.".into(),
        _ => format!(
            "It was not taken. Print it with --raw, correct it, and run `didsend archive replay {number} --file FILE --note TEXT`."
        ),
    };
    let parts = [
        format!("Number {number} was archived ({reason})"),
        table(facts),
        format!("  {start}"),
        table(log),
        next,
    ];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}
