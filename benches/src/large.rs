//! Benchmarks of a large ledger, and of a gateway that has run for a long time.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use crate::{
    Bench,
    client::Client,
    copied_rows,
    ledger::Ledger,
    report::Report,
    sending::{drain_more, drain_new},
    setup::{FAR_FUTURE, Setup, id, notifications, recipient},
    vendor::VendorBehaviour,
};

pub async fn scheduled(bench: &Bench) -> Result<()> {
    let count = bench.rows_or(1_000_000);
    let mut setup = Setup::new(bench, VendorBehaviour::Prompt).await?;
    setup.load(count, FAR_FUTURE).await?;
    compare(bench, &mut setup, 0, Report::new(format!("With {count} scheduled for later"))).await
}

pub async fn finished(bench: &Bench) -> Result<()> {
    const TIMES: usize = 20;
    let backlog = bench.rows_or(5_000_000).div_ceil(TIMES);
    let mut setup = Setup::new(bench, VendorBehaviour::Prompt).await?;
    let mut report = Report::new(format!("Draining {backlog}, in one run"));
    let drained = drain_more(&mut setup, backlog, 0).await?;
    report.add("a second", drained.rate);
    report.add("MiB at the peak", drained.peak_mebibytes);
    report.print();
    copied_rows::multiply(&setup.ledger, TIMES).await?;
    let count = backlog * TIMES;
    compare(bench, &mut setup, count, Report::new(format!("With {count} finished"))).await
}

/// Compares the drain speed of this ledger with that of an empty one, and times the read commands.
async fn compare(
    bench: &Bench,
    setup: &mut Setup,
    mut sent: usize,
    mut report: Report,
) -> Result<()> {
    // A small ledger gets a small comparison, so that building it is most of the time.
    let count = bench.rows.map_or(50_000, |rows| rows.div_ceil(10).min(50_000));
    let id = id(0);
    let to = recipient(0);
    let commands: [(_, &[&str]); 5] = [
        ("list", &["list"]),
        ("list --state", &["list", "--state", "UNKNOWN"]),
        ("list --to", &["list", "--to", &to]),
        ("show", &["show", &id]),
        ("check", &["check"]),
    ];
    for _ in 0..bench.runs {
        let large = drain_more(setup, count, sent).await?;
        let empty = drain_new(bench, VendorBehaviour::Prompt, count).await?;
        sent += count;
        report.add(&format!("a second, draining {count} more"), large.rate);
        report.add("% of an empty ledger's rate", 100.0 * large.rate / empty);
        report.add("MiB at the peak", large.peak_mebibytes);

        let gateway = setup.serve().await?;
        for (name, args) in commands {
            report.add(&format!("ms for `didsend {name}`"), millis(setup.run(args)).await?);
        }
        let mut client = Client::to(gateway.address).await?;
        report.add("ms for /metrics", millis(client.get("/metrics")).await?);
        gateway.stop().await?;
    }
    report.print();
    Ok(())
}

async fn millis<T>(action: impl Future<Output = Result<T>>) -> Result<f64> {
    let began = Instant::now();
    action.await.map(|_| began.elapsed().as_secs_f64() * 1000.0)
}

/// Prints a figure for each minute.
pub async fn soak(bench: &Bench) -> Result<()> {
    const MINUTES: usize = 10;
    const BATCHES_A_MINUTE: usize = 600;
    const DEAD: &str = "SELECT n_dead_tup::float8, autovacuum_count::float8,
            pg_relation_size('didsend.open_due')::float8 / 1048576
        FROM pg_stat_user_tables WHERE relname = 'open_notifications'";
    let batch = bench.rows_or(600_000) / MINUTES / BATCHES_A_MINUTE;
    let mut setup = Setup::new(bench, VendorBehaviour::Prompt).await?;
    let Ledger::Postgres(database) = &setup.ledger else {
        bail!("`soak` is about PostgreSQL; add --postgres");
    };
    let mut database = database.connect().await?;
    let gateway = setup.serve().await?;
    let mut client = Client::to(gateway.address).await?;
    let mut report = Report::new(format!("{} a second for {MINUTES} minutes", batch * 10));
    let mut ticker = tokio::time::interval(Duration::from_millis(100));
    for _ in 0..MINUTES {
        for _ in 0..BATCHES_A_MINUTE {
            ticker.tick().await;
            client.submit_batch(notifications(setup.numbers(batch))).await?;
        }
        report.add("sent a second", setup.vendor.receive(batch * BATCHES_A_MINUTE).await?);
        let (dead, vacuums, index) = sqlx::query_as(DEAD).fetch_one(&mut database).await?;
        report.add("dead rows", dead);
        report.add("autovacuums so far", vacuums);
        report.add("MiB in the index of due rows", index);
    }
    report.add("MiB at the gateway's peak", gateway.process.peak_mebibytes()?);
    report.print();
    gateway.stop().await
}
