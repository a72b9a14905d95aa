//! What retention costs beside live traffic, and how fast it clears a backlog.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use axum::body::Bytes;
use hyper::{Method, StatusCode};
use serde_json::Value;

use crate::{
    Bench,
    client::Client,
    report::{Report, quantile},
    sending::drain_more,
    setup::{Setup, id, notifications},
    until,
    vendor::VendorBehaviour,
};

/// The keys of `[retention]`.
const KEYS: [&str; 2] = ["personal_data", "records"];
const PERIOD: Duration = Duration::from_secs(5);
const SECONDS: usize = 60;
const BATCHES_A_SECOND: usize = 10;

pub async fn retention(bench: &Bench) -> Result<()> {
    let batch = bench.rows_or(120_000).div_ceil(SECONDS * BATCHES_A_SECOND);
    let traffic = format!("{} a second for {SECONDS} s", batch * BATCHES_A_SECOND);
    let mut cases = vec![(None, Report::new(format!("{traffic}, with no retention")))];
    for key in KEYS {
        let title = format!("{traffic}, with retention.{key} of {PERIOD:?}");
        cases.push((Some(key), Report::new(title)));
    }
    for _ in 0..bench.runs {
        for (key, report) in &mut cases {
            beside_traffic(bench, *key, batch, report).await?;
        }
    }
    for (_, report) in cases {
        report.print();
    }

    let count = bench.rows_or(200_000);
    let mut report = Report::new(format!("Retention of {count} old rows, with no traffic"));
    for _ in 0..bench.runs {
        for key in KEYS {
            let rate = clear_backlog(bench, key, count).await?;
            report.add(&format!("a second, with retention.{key}"), rate);
        }
    }
    report.print();
    Ok(())
}

async fn beside_traffic(
    bench: &Bench,
    key: Option<&str>,
    batch: usize,
    report: &mut Report,
) -> Result<()> {
    let mut setup = new_setup(bench).await?;
    setup.settings = key.map(setting).unwrap_or_default();
    let gateway = setup.serve().await?;
    let mut client = Client::to(gateway.address).await?;
    let mut waits = Vec::new();
    let mut ticker = tokio::time::interval(Duration::from_secs(1) / BATCHES_A_SECOND as u32);
    for _ in 0..SECONDS * BATCHES_A_SECOND {
        // Time each POST from when it was due, so that a stall also counts against the POSTs that
        // waited behind it.
        let due = ticker.tick().await;
        client.submit_batch(notifications(setup.numbers(batch))).await?;
        waits.push(due.elapsed().as_secs_f64() * 1000.0);
    }
    let count = batch * waits.len();
    let behind = match key {
        Some(_) => Some(time_behind(&setup, &mut client, count).await?),
        None => None,
    };
    setup.vendor.until_arrived(count).await?;
    let micros = gateway.process.processor_time()?.as_micros() as f64;
    gateway.stop().await?;

    report.add("sent a second", setup.vendor.receive(count).await?);
    if let Some(behind) = behind {
        report.add("seconds that retention is behind at the end", behind.as_secs_f64());
    }
    report.add("µs of the gateway's processor time for each", micros / count as f64);
    report.add(&format!("ms for a POST of {batch}, at the 99th percentile"), quantile(waits, 0.99));
    Ok(())
}

/// How long ago the oldest notification that is still whole should have gone. Retention takes the
/// oldest first, so a binary search finds that one.
async fn time_behind(setup: &Setup, client: &mut Client, count: usize) -> Result<Duration> {
    let mut candidates = 0..count;
    let mut age = Duration::ZERO;
    while !candidates.is_empty() {
        let middle = candidates.start.midpoint(candidates.end);
        if let Some(record) = fetch_if_whole(client, middle).await? {
            age = setup.vendor.arrival_of(&record)?.map_or(Duration::ZERO, |at| at.elapsed());
            candidates.end = middle;
        } else {
            candidates.start = middle + 1;
        }
    }
    Ok(age.saturating_sub(PERIOD))
}

/// Returns how many rows went a second, from the gateway's start.
async fn clear_backlog(bench: &Bench, key: &str, count: usize) -> Result<f64> {
    const SAMPLES: usize = 20;
    let mut setup = new_setup(bench).await?;
    drain_more(&mut setup, count, 0).await?;
    tokio::time::sleep(PERIOD).await;

    setup.settings = setting(key);
    let began = Instant::now();
    let gateway = setup.serve().await?;
    let mut client = Client::to(gateway.address).await?;
    for number in (0..=SAMPLES).map(|sample| (count - 1) * sample / SAMPLES) {
        let is_gone = async || Ok(fetch_if_whole(&mut client, number).await?.is_none());
        until("retention has reached the newest row", is_gone).await?;
    }
    let rate = count as f64 / began.elapsed().as_secs_f64();
    gateway.stop().await?;
    setup.vendor.receive(0).await?;
    Ok(rate)
}

async fn new_setup(bench: &Bench) -> Result<Setup> {
    let mut setup = Setup::new(bench, VendorBehaviour::Prompt).await?;
    // `retention.records` may not be shorter than the lookup's retention.
    setup.lookup_retention = format!("{}s", PERIOD.as_secs());
    Ok(setup)
}

fn setting(key: &str) -> String {
    format!("[retention]\n{key} = '{}s'", PERIOD.as_secs())
}

/// Returns a notification's record, unless retention has erased or removed it.
async fn fetch_if_whole(client: &mut Client, number: usize) -> Result<Option<Bytes>> {
    let path = format!("/v1/notifications/{}", id(number));
    let (status, body) = client.exchange(Method::GET, &path, String::new()).await?;
    if status == StatusCode::NOT_FOUND {
        return Ok(None);
    }
    ensure!(status.is_success(), "{path} answered {status}: {body:?}");
    let record: Value = serde_json::from_slice(&body)?;
    Ok(if record["erasure"] == "done" { None } else { Some(body) })
}
