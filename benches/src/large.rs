//! What a ledger's size and age do to it.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use hyper::Method;
use sqlx::{Connection, PgConnection};

use crate::{
    Bench,
    client::Client,
    report::Report,
    sending::{drain_more, drain_new},
    site::{Site, id, notification, recipient},
    vendor::Manner,
};

const DRAINED: usize = 50_000;

pub async fn scheduled(bench: &Bench) -> Result<()> {
    let (count, mut site) = (bench.rows_or(1_000_000), Site::new(bench, Manner::Prompt).await?);
    site.load(count, r#","send_at":"2100-01-01T00:00:00Z""#).await?;
    compare(bench, &mut site, 0, Report::new(format!("With {count} scheduled for later"))).await
}

pub async fn finished(bench: &Bench) -> Result<()> {
    const BACKLOGS: usize = 5;
    let (backlog, mut site) =
        (bench.rows_or(5_000_000) / BACKLOGS, Site::new(bench, Manner::Prompt).await?);
    let mut report = Report::new(format!("Draining {backlog}, {BACKLOGS} times over"));
    for done in 0..BACKLOGS {
        let drained = drain_more(&mut site, backlog, done * backlog).await?;
        report.add("a second", drained.rate);
        report.add("MiB at the peak", drained.peak_mebibytes);
    }
    report.print();
    let count = backlog * BACKLOGS;
    compare(bench, &mut site, count, Report::new(format!("With {count} finished"))).await
}

/// Drains some more, beside an empty ledger, and times each read.
async fn compare(
    bench: &Bench,
    site: &mut Site,
    mut sent: usize,
    mut report: Report,
) -> Result<()> {
    let (id, to) = (id(0), recipient(0));
    let commands: [(_, &[&str]); 5] = [
        ("list", &["list"]),
        ("list --state", &["list", "--state", "UNKNOWN"]),
        ("list --to", &["list", "--to", &to]),
        ("show", &["show", &id]),
        ("check", &["check"]),
    ];
    for _ in 0..bench.runs {
        let (large, empty) = (
            drain_more(site, DRAINED, sent).await?,
            drain_new(bench, Manner::Prompt, DRAINED).await?,
        );
        sent += DRAINED;
        report.add(&format!("a second, draining {DRAINED} more"), large.rate);
        report.add("% of an empty ledger's rate", 100.0 * large.rate / empty);
        report.add("MiB at the peak", large.peak_mebibytes);

        let gateway = site.serve().await?;
        for (name, args) in commands {
            report.add(&format!("ms for `didsend {name}`"), millis(site.run(args)).await?);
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
            pg_relation_size('didsend.notifications_due')::float8 / 1048576
        FROM pg_stat_user_tables WHERE relname = 'notifications'";
    let batch = bench.rows_or(600_000) / MINUTES / BATCHES_A_MINUTE;
    let mut site = Site::new(bench, Manner::Prompt).await?;
    let url = site.postgres.as_ref().context("`soak` is about PostgreSQL; add --postgres")?;
    let (mut database, gateway) = (PgConnection::connect(url).await?, site.serve().await?);
    let mut client = Client::to(gateway.address).await?;
    let mut report = Report::new(format!("{} a second for {MINUTES} minutes", batch * 10));
    let mut beat = tokio::time::interval(Duration::from_millis(100));
    for _ in 0..MINUTES {
        for _ in 0..BATCHES_A_MINUTE {
            beat.tick().await;
            let items: Vec<_> = site.numbers(batch).map(|it| notification(it, "")).collect();
            client.ask(Method::POST, "/v1/batches", format!("[{}]", items.join(","))).await?;
        }
        report.add("sent a second", site.vendor.receive(batch * BATCHES_A_MINUTE).await?);
        let (dead, vacuums, index) = sqlx::query_as(DEAD).fetch_one(&mut database).await?;
        report.add("dead rows", dead);
        report.add("autovacuums so far", vacuums);
        report.add("MiB in the index of due rows", index);
    }
    report.add("MiB at the gateway's peak", gateway.peak_mebibytes()?);
    report.print();
    gateway.stop().await
}
