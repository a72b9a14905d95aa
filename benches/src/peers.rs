//! Compares didsend with two job queues for PostgreSQL. Their workers are in `benches/peers`.

use std::{
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

use crate::{
    Bench,
    database::Database,
    ledger::Ledger,
    process::Process,
    report::Report,
    sending::drain_stored,
    setup::{CONCURRENCY, Setup, notifications, write_lines},
    until,
    vendor::{Vendor, VendorBehaviour},
};

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/peers");
/// Graphile Worker asks for this version, and pg-boss for 22.12.
const OLDEST_NODE: (u32, u32) = (22, 18);

struct Peer {
    name: &'static str,
    script: &'static str,
    in_flight: usize,
    /// A query that is true once the peer has recorded every job as done.
    is_done: &'static str,
}

const PG_BOSS: Peer = Peer {
    name: "pg-boss",
    script: "pg-boss.js",
    in_flight: CONCURRENCY,
    is_done: "SELECT NOT EXISTS (SELECT FROM pgboss.job WHERE name = 'sms' AND state <> 'completed')",
};

const GRAPHILE_WORKER: Peer = Peer {
    name: "Graphile Worker",
    script: "graphile-worker.js",
    in_flight: CONCURRENCY,
    is_done: "SELECT NOT EXISTS (SELECT FROM graphile_worker.jobs)",
};

/// A vendor that answers at once needs few calls in flight, and Graphile Worker can be faster with
/// few. It runs both ways, so that didsend is compared with the better one.
const PEERS: [Peer; 3] = [PG_BOSS, GRAPHILE_WORKER, Peer { in_flight: 24, ..GRAPHILE_WORKER }];

pub async fn peers(bench: &Bench) -> Result<()> {
    let count = bench.rows_or(50_000);
    install(bench).await?;
    let mut report = Report::new(format!("Draining {count}, beside job queues"));
    for _ in 0..bench.runs {
        let ledgers = [
            ("didsend on SQLite", Ledger::Sqlite(bench.new_folder()?)),
            ("didsend on PostgreSQL", Ledger::Postgres(Database::new().await?)),
        ];
        let mut rates = Vec::new();
        for (name, ledger) in ledgers {
            let mut setup = Setup::with_ledger(bench, VendorBehaviour::Prompt, ledger)?;
            setup.load(count, "").await?;
            if let Ledger::Postgres(database) = &setup.ledger {
                database.analyze().await?;
                // The peers connect without TLS too.
                setup.ledger_url = Some(database.url_without_tls());
            }
            let drained = drain_stored(&setup, count, 0).await?;
            report.add(&format!("{name}: a second"), drained.rate);
            report.add(&format!("{name}: MiB at the peak"), drained.peak_mebibytes);
            rates.push((name, drained.rate));
        }
        let mut fastest_peer = 0.0;
        for peer in PEERS {
            fastest_peer = peer.drain(bench, count, &mut report).await?.max(fastest_peer);
        }
        for (name, rate) in rates {
            report.add(&format!("{name}: times the fastest peer"), rate / fastest_peer);
        }
    }
    report.print();
    Ok(())
}

pub fn check_node() -> Result<()> {
    let (major, minor) = OLDEST_NODE;
    let needs = format!("`peers` needs Node.js {major}.{minor} or later on the PATH");
    let output = Command::new("node").arg("--version").output().context(needs.clone())?;
    let version = String::from_utf8_lossy(&output.stdout);
    let version = version.trim();
    let mut numbers = version.trim_start_matches('v').split('.').map_while(|n| n.parse().ok());
    ensure!(numbers.next().zip(numbers.next()) >= Some(OLDEST_NODE), "{needs}, not {version}");
    Ok(())
}

async fn install(bench: &Bench) -> Result<()> {
    let mut npm = Command::new("npm");
    npm.arg("install").current_dir(SCRIPTS).stdin(Stdio::null());
    let folder = bench.new_folder()?;
    Process::start(npm, folder.path())?.wait().await.context("npm did not install the peers")
}

impl Peer {
    /// Returns the peer's rate, which is measured at the vendor as didsend's is.
    async fn drain(&self, bench: &Bench, count: usize, report: &mut Report) -> Result<f64> {
        let folder = bench.new_folder()?;
        let folder = folder.path();
        let database = Database::new().await?;
        let url = database.url_without_tls();
        let vendor = Vendor::start(VendorBehaviour::Prompt)?;
        write_lines(&folder.join("load.jsonl"), notifications(0..count))?;
        self.start(&["load", &url, "load.jsonl"], folder)?.wait().await?;
        database.analyze().await?;

        let send_url = format!("http://{}/send", vendor.address);
        let args = ["work", &url, &send_url, &self.in_flight.to_string()];
        let mut worker = self.start(&args, folder)?;
        let watch = until("the peer is done", async || worker.ensure_running().map(|()| false));
        tokio::select! {
            arrived = vendor.until_arrived(count) => arrived?,
            failed = watch => failed?,
        }
        let mut connection = database.connect().await?;
        until("the peer has recorded every job as done", async || {
            worker.ensure_running()?;
            Ok(sqlx::query_scalar(self.is_done).fetch_one(&mut connection).await?)
        })
        .await?;
        let peak_mebibytes = worker.peak_mebibytes()?;
        drop(worker);

        let rate = vendor.receive(count).await?;
        let name = format!("{}, {} in flight", self.name, self.in_flight);
        report.add(&format!("{name}: a second"), rate);
        report.add(&format!("{name}: MiB at the peak"), peak_mebibytes);
        Ok(rate)
    }

    fn start(&self, args: &[&str], folder: &Path) -> Result<Process> {
        let mut node = Command::new("node");
        node.arg(Path::new(SCRIPTS).join(self.script)).args(args);
        // Graphile Worker would otherwise log a line for every job.
        node.env("NO_LOG_SUCCESS", "1").current_dir(folder).stdin(Stdio::null());
        Process::start(node, folder)
    }
}
