//! Holds the ledger against a vendor's export.
//!
//! The file is read whole before anything is recorded. Its rows are gathered by notification in a
//! scratch database, so memory stays flat however long it is.

mod absence;
mod judge;
mod scratch;
mod words;

use std::{
    collections::BTreeMap,
    io::{self, Read},
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use self::{
    scratch::{Mention, Scratch},
    words::Words,
};
use super::{
    OPERATORS, Offering, OpError, Ops, Result, STAFF,
    parameters::{Pair, parse_time},
};
use crate::{
    intake::file::{
        FileError,
        statement::{self, Line, Names, Stated},
    },
    ledger::{About, Deed},
    model::{IdempotencyKey, Listed, NotificationId, Record, State, Tenant, Time, VendorName},
};

const AT_ONCE: usize = 1000;
const COLUMNS: [&str; 3] = ["reference", "message_id", "status"];

#[derive(Clone, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Statement {
    /// The vendor's name in the config
    pub vendor: VendorName,
    /// What the export calls `reference`, `message_id` or `status`, as in "reference=Client Ref"; can be repeated
    #[arg(long, value_name = "OURS=THEIRS")]
    #[serde(default)]
    pub column: Vec<Pair>,
    /// What a status word means: sent, delivered, undelivered or refused, as in DELIVRD=delivered; can be repeated
    #[arg(long, value_name = "WORD=MEANING")]
    #[serde(default)]
    pub status: Vec<Pair>,
    /// Declares that it has every message accepted from this RFC 3339 time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub complete_from: Option<Time>,
    /// Until this one
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub complete_until: Option<Time>,
    /// Record the evidence, without asking
    #[arg(long)]
    #[serde(default)]
    pub apply: bool,
    /// Where the statement came from
    #[arg(long, value_name = "TEXT")]
    pub note: Option<String>,
}

#[derive(
    Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schemars(rename = "DiscrepancyKind")]
pub enum Kind {
    WentOut,
    Refused,
    Duplicate,
    FailedButSent,
    SentButRefused,
    Missing,
    Absent,
    NeverSent,
    Unreadable,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Discrepancy {
    pub kind: Kind,
    /// Our key, or whatever the export has in its place.
    pub reference: Option<String>,
    pub message_ids: Vec<String>,
    /// In the export.
    pub line: Option<u64>,
    pub id: Option<NotificationId>,
    pub tenant: Option<Tenant>,
    /// Before anything was applied.
    pub state: Option<State>,
    pub text: String,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "StatementSummary")]
pub struct Summary {
    pub rows: u64,
    /// The notifications that it lists.
    pub matched: u64,
    pub discrepancies: BTreeMap<Kind, u64>,
    /// The notifications whose record was changed.
    pub applied: u64,
    /// Sentences on what was left out, and why.
    pub remarks: Vec<String>,
}

/// A line of the API's answer.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StatementLine {
    Discrepancy(Discrepancy),
    Summary(Summary),
}

pub type Reporter<'a> = &'a mut (dyn FnMut(Discrepancy) -> io::Result<()> + Send);

/// One comparison under way.
struct Audit<'a> {
    ops: &'a Ops,
    statement: &'a Statement,
    words: Words,
    scratch: Scratch,
    report: Reporter<'a>,
    summary: Summary,
    /// Whether any row was known by our key, which shows that the export has our keys at all.
    has_keys: bool,
    /// Whether it has a message that is no one's, and so could be a lost reply's, or is another vendor's.
    has_strays: bool,
    listed_as_sent: u64,
}

impl Statement {
    pub fn offering() -> Offering {
        Offering::post(
            "/v1/vendors/{vendor}/statement",
            "Hold the ledger against a vendor's export. Only an operator may apply it",
            STAFF,
        )
    }

    pub async fn run(
        &self,
        ops: &Ops,
        input: impl Read + Send + 'static,
        report: Reporter<'_>,
    ) -> Result<Summary> {
        ops.who.expect(if self.apply { OPERATORS } else { STAFF })?;
        ops.expect_every_tenant("a statement")?;
        let (words, period) =
            (Words::new(ops.vendor(&self.vendor)?.clone(), &self.status)?, self.period(ops)?);
        let deed = Deed {
            id: Some(self.vendor.to_string()),
            ..ops.deed("statement", About::Vendor, self.note.as_ref())?
        };
        let (scratch, summary) = (Scratch::new().await?, Summary::default());
        let mut audit = Audit {
            ops,
            statement: self,
            words,
            scratch,
            report,
            summary,
            has_keys: false,
            has_strays: false,
            listed_as_sent: 0,
        };

        let mut batches = read(input, self.names()?);
        while let Some(lines) = batches.recv().await {
            audit.take(lines?).await?;
        }
        if self.apply {
            let complete =
                period.map(|(from, until)| format!(", complete from {from} until {until}"));
            let detail =
                Some(format!("rows read: {}{}", audit.summary.rows, complete.unwrap_or_default()));
            ops.ledger.log(&Deed { detail, ..deed }).await?;
        }
        audit.judge_listed().await?;
        audit.judge_unlisted(period).await?;
        Ok(audit.summary)
    }

    fn period(&self, ops: &Ops) -> Result<Option<(Time, Time)>> {
        match (self.complete_from, self.complete_until) {
            (None, None) => Ok(None),
            (Some(from), Some(until)) if from < until && until <= ops.ledger.now() => {
                Ok(Some((from, until)))
            }
            _ => Err(OpError::Invalid(
                "give both --complete-from and --complete-until, in that order and in the past"
                    .into(),
            )),
        }
    }

    fn names(&self) -> Result<(Names, [bool; 3])> {
        let (mut names, mut given) = (COLUMNS.map(String::from), [false; 3]);
        for Pair((ours, theirs)) in &self.column {
            let index = COLUMNS
                .iter()
                .position(|it| *it == ours.trim().to_lowercase().replace([' ', '-'], "_"));
            let index = index.ok_or_else(|| OpError::Invalid(format!("`{ours}` is no column of ours; write --column reference=NAME, message_id=NAME or status=NAME")))?;
            (names[index], given[index]) = (theirs.trim().into(), true);
        }
        Ok((names, given))
    }
}

/// On a thread of its own, which waits while the batches are not taken.
fn read(
    input: impl Read + Send + 'static,
    (names, given): (Names, [bool; 3]),
) -> mpsc::Receiver<Result<Vec<Line>>> {
    let (batches, taken) = mpsc::channel(2);
    tokio::task::spawn_blocking(move || {
        let send_all = || {
            let mut lines = statement::lines(input, names, given)?.peekable();
            while lines.peek().is_some() {
                let batch = lines.by_ref().take(AT_ONCE).collect::<Result<_, _>>()?;
                if batches.blocking_send(Ok(batch)).is_err() {
                    break;
                }
            }
            Ok::<_, FileError>(())
        };
        if let Err(error) = send_all() {
            drop(batches.blocking_send(Err(OpError::Invalid(format!(
                "the statement cannot be read, and nothing was changed: {error}"
            )))));
        }
    });
    taken
}

impl Audit<'_> {
    async fn take(&mut self, lines: Vec<Line>) -> Result<()> {
        self.summary.rows += lines.len() as u64;
        let mut rows = Vec::new();
        for Line { number, cells } in lines {
            match cells {
                Ok(Stated { reference: None, message_id: None, status: None }) => {
                    self.tell(Discrepancy::of_line(
                        Kind::Unreadable,
                        number,
                        None,
                        "It has none of the three columns.",
                    ))?
                }
                Ok(stated) => rows.push((number, stated)),
                Err(why) => self.tell(Discrepancy::of_line(
                    Kind::Unreadable,
                    number,
                    None,
                    &format!("The row cannot be read: {why}."),
                ))?,
            }
        }
        let key = |it: &Stated| it.reference.as_deref().and_then(IdempotencyKey::recognise);
        // Two vendors' or accounts' IDs can coincide, so a row that has a key is known by that alone.
        let names: Vec<_> = rows
            .iter()
            .map(|(_, it)| (key(it), it.message_id.as_ref().filter(|_| key(it).is_none())))
            .collect();
        let seqs = self.ops.ledger.identify(&self.statement.vendor, &names).await?;

        let mut mentions = Vec::new();
        for ((line, stated), seq) in rows.into_iter().zip(seqs) {
            let word = stated.status.clone().unwrap_or_default();
            match (self.words.read(&word), seq) {
                (None, _) => {
                    let text = format!(
                        "The status {word:?} is not known; say what it means with --status."
                    );
                    self.tell(Discrepancy::of_line(Kind::Unreadable, line, Some(&stated), &text))?;
                }
                (Some(Listed::Accepted { .. }), None) => {
                    self.has_strays |= key(&stated).is_none();
                    let text = "The vendor has it, and this ledger never sent it there.";
                    self.tell(Discrepancy::of_line(Kind::NeverSent, line, Some(&stated), text))?;
                }
                _ => {}
            }
            self.has_keys |= seq.and(key(&stated)).is_some();
            mentions.extend(seq.map(|seq| Mention {
                seq: seq.0,
                message_id: stated.message_id.unwrap_or_default(),
                word,
                line,
                times: 1,
            }));
        }
        Ok(self.scratch.add(&mentions).await?)
    }

    fn tell(&mut self, discrepancy: Discrepancy) -> Result<()> {
        *self.summary.discrepancies.entry(discrepancy.kind).or_default() += 1;
        Ok((self.report)(discrepancy).map_err(anyhow::Error::from)?)
    }

    fn count(&self, kind: Kind) -> u64 {
        self.summary.discrepancies.get(&kind).copied().unwrap_or(0)
    }
}

impl Discrepancy {
    fn of_line(kind: Kind, line: u64, stated: Option<&Stated>, text: &str) -> Self {
        let (reference, message_ids) = (
            stated.and_then(|it| it.reference.clone()),
            Vec::from_iter(stated.and_then(|it| it.message_id.clone())),
        );
        Self {
            kind,
            reference,
            message_ids,
            line: Some(line),
            id: None,
            tenant: None,
            state: None,
            text: text.into(),
        }
    }

    fn of_row(kind: Kind, record: &Record, text: &str) -> Self {
        Self {
            kind,
            reference: Some(record.key.to_string()),
            message_ids: Vec::from_iter(record.vendor_message_id().map(String::from)),
            line: None,
            id: Some(record.id.clone()),
            tenant: Some(record.tenant.clone()),
            state: Some(record.state()),
            text: text.into(),
        }
    }
}
