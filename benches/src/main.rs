//! Measures the `didsend` binary from outside, by what a vendor receives. Start it with `benches/run`.

mod client;
mod gateway;
mod intake;
mod large;
mod report;
mod sending;
mod site;
mod vendor;

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};

/// For anything that a measure waits on.
const PATIENCE: Duration = Duration::from_secs(3600);

#[derive(Parser)]
struct Bench {
    /// [default: all but `soak`]
    measures: Vec<Measure>,
    /// Keep the ledger in PostgreSQL
    #[arg(long)]
    postgres: bool,
    /// How many runs each median is of
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// In place of each measure's own number of notifications
    #[arg(long)]
    rows: Option<usize>,
    /// The binary to measure [default: the one beside this]
    #[arg(long)]
    binary: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Measure {
    /// Draining 20,000 and 200,000, and the bytes that they take
    Drain,
    /// A vendor that takes 100 ms to answer
    SlowVendor,
    /// A vendor that loses 5% of its replies
    Lost,
    /// Settling 100,000 UNKNOWN rows by lookup
    Settle,
    /// From a RabbitMQ queue to the vendor
    Rabbitmq,
    /// Single POSTs from 64 clients, beside a service that commits once for each
    Posts,
    /// From a POST to its call, at 100 a second
    Latency,
    /// Processor time with nothing to do
    Idle,
    /// A million scheduled for later
    Scheduled,
    /// A backlog of a million, and then five million finished
    Finished,
    /// Ten minutes of steady traffic, and PostgreSQL's dead rows
    Soak,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let bench = Bench::parse();
    let usual = Measure::value_variants().iter().copied().filter(|it| *it != Measure::Soak);
    for measure in if bench.measures.is_empty() { usual.collect() } else { bench.measures.clone() }
    {
        match measure {
            Measure::Drain => sending::drain(&bench).await?,
            Measure::SlowVendor => sending::slow_vendor(&bench).await?,
            Measure::Lost => sending::lost_replies(&bench).await?,
            Measure::Settle => sending::settle(&bench).await?,
            Measure::Rabbitmq => intake::rabbitmq(&bench).await?,
            Measure::Posts => intake::posts(&bench).await?,
            Measure::Latency => intake::latency(&bench).await?,
            Measure::Idle => sending::idle(&bench).await?,
            Measure::Scheduled => large::scheduled(&bench).await?,
            Measure::Finished => large::finished(&bench).await?,
            Measure::Soak => large::soak(&bench).await?,
        }
    }
    Ok(())
}

impl Bench {
    fn rows_or(&self, usual: usize) -> usize {
        self.rows.unwrap_or(usual)
    }

    fn binary(&self) -> Result<PathBuf> {
        let beside = std::env::current_exe()?.with_file_name("didsend");
        Ok(std::path::absolute(self.binary.as_ref().unwrap_or(&beside))?)
    }
}

/// The address of a server that `scripts/with-servers` has started.
fn server_url(kind: &str) -> Result<String> {
    let servers = std::env::var("DIDSEND_SERVERS").context("start this with `benches/run`")?;
    Ok(std::fs::read_to_string(format!("{servers}/{kind}/url"))?.trim().into())
}

async fn until(what: &str, mut holds: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    while !holds().await? {
        ensure!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}
