//! Migrates a ledger that an earlier release built, and checks that no answer has changed.

use std::{
    hash::{DefaultHasher, Hasher},
    path::Path,
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{
    Bench,
    report::Report,
    sending::drain_more,
    setup::{Setup, id},
    until,
    vendor::VendorBehaviour,
};

const LIST: &[&str] = &["list", "--format", "csv", "--reveal"];
/// The fields that hold sentences, which a later release may reword.
const PROSE: &[&str] = &["why", "what_next", "text", "would", "status"];
const SAMPLES: usize = 200;
const MEBIBYTE: f64 = 1024.0 * 1024.0;

pub async fn migration(bench: &Bench) -> Result<()> {
    let count = bench.rows_or(1_000_000);
    let open = count.div_ceil(50);
    let mut setup = Setup::new(bench, VendorBehaviour::Prompt).await?;
    setup.binary = std::path::absolute(previous(bench)?)?;
    drain_more(&mut setup, count - open, 0).await?;
    setup.load(open, "").await?;
    let answers = Answers::record(&setup, count).await?;

    // Building the ledger takes far longer than migrating it, so each run migrates a copy.
    let original = setup.ledger.copy().await?;
    setup.binary = bench.binary()?;
    let mut report = Report::new(format!("Migrating {count}, of which {open} are PENDING"));
    for run in 0..bench.runs {
        if run > 0 {
            setup.ledger = original.copy().await?;
        }
        migrate(&setup, &mut report).await?;
        answers.ensure_unchanged(&setup).await?;
        let began = Instant::now();
        setup.run(&["ledger", "verify"]).await?;
        report.add("seconds for `didsend ledger verify`", began.elapsed().as_secs_f64());

        let gateway = setup.serve().await?;
        setup.vendor.until_arrived(open).await?;
        gateway.until_count("SENT", count).await?;
        gateway.stop().await?;
        report.add("open rows drained a second", setup.vendor.receive(open).await?);
    }
    report.print();
    Ok(())
}

pub fn previous(bench: &Bench) -> Result<&Path> {
    bench.previous.as_deref().context("`migration` needs --previous; --help says how to build it")
}

async fn migrate(setup: &Setup, report: &mut Report) -> Result<()> {
    let mut meter = setup.ledger.size_meter().await?;
    let before = meter.bytes().await?;
    let mut peak_bytes = before;
    let mut peak_mebibytes = 0.0;
    let began = Instant::now();
    let mut process = setup.start(&["migrate"])?;
    until("the migration has ended", async || {
        // The kernel reports no memory for a process that has just exited.
        peak_mebibytes = process.peak_mebibytes().unwrap_or(peak_mebibytes);
        peak_bytes = peak_bytes.max(meter.bytes().await? + process.unlinked_bytes());
        process.has_ended()
    })
    .await?;
    report.add("seconds", began.elapsed().as_secs_f64());
    let after = meter.bytes().await?;
    report.add("MiB of memory at the peak", peak_mebibytes);
    report.add("MiB of extra disk at the peak", (peak_bytes.max(after) - before) / MEBIBYTE);
    report.add("MiB stored before", before / MEBIBYTE);
    report.add("MiB stored after", after / MEBIBYTE);
    Ok(())
}

/// What the command line says about a ledger.
struct Answers {
    /// A digest of each line of the list, so that a difference can be traced to its row.
    listed: Vec<u64>,
    /// The records of a sample of the notifications, by their numbers.
    shown: Vec<(usize, Value)>,
}

impl Answers {
    async fn record(setup: &Setup, count: usize) -> Result<Self> {
        let mut listed = Vec::new();
        setup.for_each_line(LIST, |line| {
            listed.push(digest(line));
            Ok(())
        })?;
        ensure!(listed.len() == count + 1, "the list has {} lines for {count} rows", listed.len());
        let mut shown = Vec::new();
        // The sample starts at the newest row, so that it always has an open one.
        for number in (0..count).rev().step_by(count.div_ceil(SAMPLES)) {
            shown.push((number, show(setup, number).await?));
        }
        Ok(Self { listed, shown })
    }

    async fn ensure_unchanged(&self, setup: &Setup) -> Result<()> {
        let mut digests = self.listed.iter();
        setup.for_each_line(LIST, |line| {
            ensure!(digests.next() == Some(&digest(line)), "this line has changed: {line}");
            Ok(())
        })?;
        ensure!(digests.len() == 0, "the list has lost {} rows", digests.len());
        for (number, before) in &self.shown {
            let after = show(setup, *number).await?;
            ensure!(is_kept(before, &after), "a record has changed from\n{before}\nto\n{after}");
        }
        Ok(())
    }
}

async fn show(setup: &Setup, number: usize) -> Result<Value> {
    let text = setup.run(&["show", "--json", &id(number)]).await?;
    Ok(serde_json::from_str(&text)?)
}

/// Whether `after` has all that `before` has. A later release may add fields.
fn is_kept(before: &Value, after: &Value) -> bool {
    match (before, after) {
        (Value::Object(fields), _) => fields.iter().all(|(name, value)| {
            (value.is_string() && PROSE.contains(&name.as_str())) || is_kept(value, &after[name])
        }),
        (Value::Array(before), Value::Array(after)) if before.len() == after.len() => {
            before.iter().zip(after).all(|(before, after)| is_kept(before, after))
        }
        _ => before == after,
    }
}

/// Ignores apostrophes. The CSV puts one before an ID that looks like a number, and releases differ
/// in which IDs those are.
fn digest(line: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(line.replace('\'', "").as_bytes());
    hasher.finish()
}
