//! Measures the `didsend` binary from outside, by what a vendor receives. Start it with
//! `benches/run`.

mod client;
mod copied_rows;
mod database;
mod fairness;
mod gateway;
mod intake;
mod large;
mod large_mail;
mod ledger;
mod listener;
mod migration;
mod outage;
mod peers;
mod priority;
mod process;
mod queue;
mod report;
mod retention;
mod rotation;
mod round_trips;
mod sending;
mod setup;
mod smtp;
mod statement;
mod suppression;
mod vendor;

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum, builder::RangedU64ValueParser};
use tempfile::TempDir;

/// The longest that a benchmark waits for anything.
const WAIT_LIMIT: Duration = Duration::from_secs(3600);

#[derive(Parser)]
struct Bench {
    /// [default: all but `soak` and `migration`]
    measures: Vec<Benchmark>,
    /// Keep the ledger in PostgreSQL
    #[arg(long)]
    postgres: bool,
    /// The number of runs to take the median of
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// Use this many notifications, in place of each benchmark's default
    #[arg(long, value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    rows: Option<usize>,
    /// The binary to measure [default: the one beside this]
    #[arg(long)]
    binary: Option<PathBuf>,
    /// A build of an earlier release, for `migration`
    ///
    /// To make one from the last commit that wrote format 1:
    ///   git worktree add ../didsend-previous 80cc6e4
    ///   (cd ../didsend-previous && cargo build --locked --release --target-dir target)
    ///   benches/run migration --previous ../didsend-previous/target/release/didsend
    #[arg(long, value_name = "PATH", verbatim_doc_comment)]
    previous: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Benchmark {
    /// Draining 20,000 and 200,000, and the bytes that they take
    Drain,
    /// Draining 50,000, beside pg-boss and Graphile Worker. It uses both databases, and Node.js 22
    Peers,
    /// Draining 50,000 e-mails by SMTP, and the connections that it takes
    Smtp,
    /// Draining 50,000 beside a million suppressed addresses
    Suppression,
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
    /// E-mails from 64 clients, by SMTP and by HTTP
    Listener,
    /// From a POST to its call, at 100 a second
    Latency,
    /// Round trips for one message. It always uses PostgreSQL
    RoundTrips,
    /// Peak memory with 64 e-mails of 4 MiB
    LargeMail,
    /// One tenant's wait behind another's 100,000, and two tenants' shares by weight
    Fairness,
    /// An urgent notification's wait behind 100,000 others
    Priority,
    /// A vendor that is down for a minute, with and without a backup
    Outage,
    /// `didsend statement` and `didsend ledger verify`, on 200,000
    Statement,
    /// Retention beside 2,000 a second, and on a backlog of 200,000
    Retention,
    /// Rotating a token, a key and a certificate, and adding a vendor, under 1,000 a second
    Rotation,
    /// Processor time with nothing to do
    Idle,
    /// A million scheduled for later
    Scheduled,
    /// A backlog of 250,000, and then five million finished
    Finished,
    /// Ten minutes of steady traffic, and PostgreSQL's dead rows
    Soak,
    /// Migrating a million from the ledger of an earlier release. It needs --previous
    Migration,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let bench = Bench::parse();
    let measures = bench.measures();
    // A missing tool should fail now, and not after the measures before it.
    if measures.contains(&Benchmark::Peers) {
        peers::check_node()?;
    }
    if measures.contains(&Benchmark::Migration) {
        migration::previous(&bench)?;
    }
    for measure in measures {
        match measure {
            Benchmark::Drain => sending::drain(&bench).await?,
            Benchmark::Peers => peers::peers(&bench).await?,
            Benchmark::Smtp => smtp::smtp(&bench).await?,
            Benchmark::Suppression => suppression::suppression(&bench).await?,
            Benchmark::SlowVendor => sending::slow_vendor(&bench).await?,
            Benchmark::Lost => sending::lost_replies(&bench).await?,
            Benchmark::Settle => sending::settle(&bench).await?,
            Benchmark::Rabbitmq => intake::rabbitmq(&bench).await?,
            Benchmark::Posts => intake::posts(&bench).await?,
            Benchmark::Listener => listener::listener(&bench).await?,
            Benchmark::Latency => intake::latency(&bench).await?,
            Benchmark::RoundTrips => round_trips::round_trips(&bench).await?,
            Benchmark::LargeMail => large_mail::large_mail(&bench).await?,
            Benchmark::Fairness => fairness::fairness(&bench).await?,
            Benchmark::Priority => priority::priority(&bench).await?,
            Benchmark::Outage => outage::outage(&bench).await?,
            Benchmark::Statement => statement::statement(&bench).await?,
            Benchmark::Retention => retention::retention(&bench).await?,
            Benchmark::Rotation => rotation::rotation(&bench).await?,
            Benchmark::Idle => sending::idle(&bench).await?,
            Benchmark::Scheduled => large::scheduled(&bench).await?,
            Benchmark::Finished => large::finished(&bench).await?,
            Benchmark::Soak => large::soak(&bench).await?,
            Benchmark::Migration => migration::migration(&bench).await?,
        }
    }
    Ok(())
}

impl Bench {
    fn measures(&self) -> Vec<Benchmark> {
        if !self.measures.is_empty() {
            return self.measures.clone();
        }
        let all = Benchmark::value_variants().iter().copied();
        all.filter(|measure| !matches!(measure, Benchmark::Soak | Benchmark::Migration)).collect()
    }

    fn rows_or(&self, usual: usize) -> usize {
        self.rows.unwrap_or(usual)
    }

    fn binary(&self) -> Result<PathBuf> {
        let beside = std::env::current_exe()?.with_file_name("didsend");
        Ok(std::path::absolute(self.binary.as_ref().unwrap_or(&beside))?)
    }

    /// Makes a folder beside the binary. /tmp may be memory, where fsync costs nothing.
    fn new_folder(&self) -> Result<TempDir> {
        Ok(TempDir::new_in(self.binary()?.with_file_name(""))?)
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
