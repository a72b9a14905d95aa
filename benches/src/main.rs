//! Measures the `didsend` binary from outside, by what a vendor receives. Start it with
//! `benches/run`.

mod client;
mod gateway;
mod intake;
mod large;
mod report;
mod sending;
mod setup;
mod vendor;

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};

/// The longest that a benchmark waits for anything.
const WAIT_LIMIT: Duration = Duration::from_secs(3600);

#[derive(Parser)]
struct Bench {
    /// [default: all but `soak`]
    measures: Vec<Benchmark>,
    /// Keep the ledger in PostgreSQL
    #[arg(long)]
    postgres: bool,
    /// The number of runs to take the median of
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// Use this many notifications, in place of each benchmark's default
    #[arg(long)]
    rows: Option<usize>,
    /// The binary to measure [default: the one beside this]
    #[arg(long)]
    binary: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Benchmark {
    /// Draining 20,000 and 200,000, and the bytes that they take
    Drain,
    /// A vendor that takes 100 ms to answer
    SlowVendor,
    /// A vendor that loses 5% of its replies
    Lost,
    /// Resolving 100,000 UNKNOWN notifications by lookup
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
    let usual = Benchmark::value_variants()
        .iter()
        .copied()
        .filter(|benchmark| *benchmark != Benchmark::Soak);
    for measure in if bench.measures.is_empty() { usual.collect() } else { bench.measures.clone() }
    {
        match measure {
            Benchmark::Drain => sending::drain(&bench).await?,
            Benchmark::SlowVendor => sending::slow_vendor(&bench).await?,
            Benchmark::Lost => sending::lost_replies(&bench).await?,
            Benchmark::Settle => sending::settle(&bench).await?,
            Benchmark::Rabbitmq => intake::rabbitmq(&bench).await?,
            Benchmark::Posts => intake::posts(&bench).await?,
            Benchmark::Latency => intake::latency(&bench).await?,
            Benchmark::Idle => sending::idle(&bench).await?,
            Benchmark::Scheduled => large::scheduled(&bench).await?,
            Benchmark::Finished => large::finished(&bench).await?,
            Benchmark::Soak => large::soak(&bench).await?,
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
        ensure!(began.elapsed() < WAIT_LIMIT, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}
