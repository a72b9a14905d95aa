//! The two commands that read a whole ledger: `statement` and `ledger verify`.

use std::{iter, time::Instant};

use anyhow::Result;

use crate::{
    Bench,
    report::Report,
    sending::drain_more,
    setup::{Setup, write_lines},
    until,
    vendor::VendorBehaviour,
};

pub async fn statement(bench: &Bench) -> Result<()> {
    let count = bench.rows_or(200_000);
    let mut setup = Setup::new(bench, VendorBehaviour::Prompt).await?;
    drain_more(&mut setup, count, 0).await?;

    // No row has the message ID that the ledger knows, so every row is reported.
    let mut rows = Vec::new();
    setup.for_each_line(&["list", "--format", "jsonl"], |line| {
        let record: serde_json::Value = serde_json::from_str(line)?;
        rows.push(format!("{},other-{},accepted", record["idempotency_key"], rows.len()));
        Ok(())
    })?;
    fastrand::Rng::with_seed(1).shuffle(&mut rows);
    let header = iter::once("reference,message_id,status".into());
    write_lines(&setup.path("statement.csv"), header.chain(rows))?;

    let commands: [(_, &[&str]); 2] = [
        ("statement", &["statement", "acme", "statement.csv"]),
        ("ledger verify", &["ledger", "verify"]),
    ];
    let mut report = Report::new(format!("Checking a ledger of {count}"));
    for _ in 0..bench.runs {
        for (name, args) in commands {
            let mut peak_mebibytes = 0.0;
            let began = Instant::now();
            let mut process = setup.start(args)?;
            until("the command has ended", async || {
                // The kernel reports no memory for a process that has just exited.
                peak_mebibytes = process.peak_mebibytes().unwrap_or(peak_mebibytes);
                process.has_ended()
            })
            .await?;
            report.add(&format!("seconds for `didsend {name}`"), began.elapsed().as_secs_f64());
            report.add(&format!("MiB at the peak of `didsend {name}`"), peak_mebibytes);
        }
    }
    report.print();
    Ok(())
}
