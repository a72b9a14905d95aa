//! From the ledger to the vendor.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::{Bench, report::Report, site::Site, vendor::Manner};

pub struct Drained {
    pub rate: f64,
    pub peak_mebibytes: f64,
    processor_time: Duration,
}

/// Stores `count` more, and then starts a gateway. `sent` were SENT before.
pub async fn drain_more(site: &mut Site, count: usize, sent: usize) -> Result<Drained> {
    site.load(count, "").await?;
    let gateway = site.serve().await?;
    gateway.until_count("SENT", sent + count).await?;
    let (peak_mebibytes, processor_time) = (gateway.peak_mebibytes()?, gateway.processor_time()?);
    gateway.stop().await?;
    Ok(Drained { rate: site.vendor.receive(count).await?, peak_mebibytes, processor_time })
}

pub async fn drain_new(bench: &Bench, manner: Manner, count: usize) -> Result<f64> {
    Ok(drain_more(&mut Site::new(bench, manner).await?, count, 0).await?.rate)
}

pub async fn drain(bench: &Bench) -> Result<()> {
    for count in bench.rows.map_or(vec![20_000, 200_000], |rows| vec![rows]) {
        let mut report = Report::new(format!("Draining {count}"));
        for _ in 0..bench.runs {
            let mut site = Site::new(bench, Manner::Prompt).await?;
            site.load(0, "").await?;
            let empty = site.stored_bytes().await?;
            let drained = drain_more(&mut site, count, 0).await?;
            report.add("a second", drained.rate);
            let micros = drained.processor_time.as_micros() as f64;
            report.add("µs of the gateway's processor time for each", micros / count as f64);
            report.add("MiB at the peak", drained.peak_mebibytes);
            report
                .add("bytes stored for each", (site.stored_bytes().await? - empty) / count as f64);
        }
        report.print();
    }
    Ok(())
}

pub async fn slow_vendor(bench: &Bench) -> Result<()> {
    let (count, slow) = (bench.rows_or(50_000), Manner::Slow(Duration::from_millis(100)));
    let mut report = Report::new(format!("Draining {count} to a vendor that takes 100 ms"));
    for _ in 0..bench.runs {
        report.add("a second, of a possible 5000", drain_new(bench, slow, count).await?);
    }
    report.print();
    Ok(())
}

pub async fn lost_replies(bench: &Bench) -> Result<()> {
    let count = bench.rows_or(50_000);
    let mut report = Report::new(format!("Draining {count}, with 5% of replies lost"));
    for _ in 0..bench.runs {
        let usual = drain_new(bench, Manner::Prompt, count).await?;
        let lossy = drain_new(bench, Manner::LosesReplies(0.05), count).await?;
        report.add("reached the vendor a second", lossy);
        report.add("% of the rate with none lost", 100.0 * lossy / usual);
    }
    report.print();
    Ok(())
}

pub async fn settle(bench: &Bench) -> Result<()> {
    let count = bench.rows_or(100_000);
    let mut report = Report::new(format!("Settling {count} UNKNOWN by lookup"));
    for _ in 0..bench.runs {
        // With no lookup the doubts pile up, and with this breaker the calls go on.
        let mut site = Site::new(bench, Manner::TimesOut).await?;
        (site.has_lookup, site.settings) = (false, format!("breaker.failures = {}", 2 * count));
        site.load(count, "").await?;
        let gateway = site.serve().await?;
        gateway.until_count("UNKNOWN", count).await?;
        gateway.stop().await?;

        site.has_lookup = true;
        let gateway = site.serve().await?;
        gateway.until_count("SENT", count).await?;
        let began = site.vendor.record().first_lookup.context("the vendor was never asked")?;
        let rate = count as f64 / began.elapsed().as_secs_f64();
        gateway.stop().await?;
        site.vendor.receive(count).await?;
        report.add("a second", rate);
        let usual = drain_new(bench, Manner::Prompt, count).await?;
        report.add("% of the rate of draining", 100.0 * rate / usual);
    }
    report.print();
    Ok(())
}

pub async fn idle(bench: &Bench) -> Result<()> {
    let mut report = Report::new("Idle for 10 s");
    let site = Site::new(bench, Manner::Prompt).await?;
    let gateway = site.serve().await?;
    for _ in 0..bench.runs {
        let (began, used) = (Instant::now(), gateway.processor_time()?);
        tokio::time::sleep(Duration::from_secs(10)).await;
        let share = (gateway.processor_time()? - used).div_duration_f64(began.elapsed());
        report.add("% of a core", 100.0 * share);
    }
    report.print();
    gateway.stop().await
}
