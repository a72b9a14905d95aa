//! Benchmarks of sending notifications that are already in the ledger.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::{Bench, report::Report, setup::Setup, vendor::VendorBehaviour};

pub struct Drained {
    pub rate: f64,
    pub peak_mebibytes: f64,
    processor_time: Duration,
}

/// Stores `count` more notifications, and runs a gateway until they are SENT. `sent` is the number
/// that were SENT before.
pub async fn drain_more(setup: &mut Setup, count: usize, sent: usize) -> Result<Drained> {
    setup.load(count, "").await?;
    drain_stored(setup, count, sent).await
}

pub async fn drain_stored(setup: &Setup, count: usize, sent: usize) -> Result<Drained> {
    let gateway = setup.serve().await?;
    // Waiting at the vendor first keeps our polling from slowing the gateway.
    setup.vendor.until_arrived(count).await?;
    gateway.until_count("SENT", sent + count).await?;
    let peak_mebibytes = gateway.process.peak_mebibytes()?;
    let processor_time = gateway.process.processor_time()?;
    gateway.stop().await?;
    Ok(Drained { rate: setup.vendor.receive(count).await?, peak_mebibytes, processor_time })
}

pub async fn drain_new(bench: &Bench, behaviour: VendorBehaviour, count: usize) -> Result<f64> {
    Ok(drain_more(&mut Setup::new(bench, behaviour).await?, count, 0).await?.rate)
}

pub async fn drain(bench: &Bench) -> Result<()> {
    for count in bench.rows.map_or(vec![20_000, 200_000], |rows| vec![rows]) {
        let mut report = Report::new(format!("Draining {count}"));
        for _ in 0..bench.runs {
            let mut setup = Setup::new(bench, VendorBehaviour::Prompt).await?;
            setup.load(0, "").await?;
            let empty = setup.ledger.bytes().await?;
            let drained = drain_more(&mut setup, count, 0).await?;
            report.add("a second", drained.rate);
            let micros = drained.processor_time.as_micros() as f64;
            report.add("µs of the gateway's processor time for each", micros / count as f64);
            report.add("MiB at the peak", drained.peak_mebibytes);
            report
                .add("bytes stored for each", (setup.ledger.bytes().await? - empty) / count as f64);
        }
        report.print();
    }
    Ok(())
}

pub async fn slow_vendor(bench: &Bench) -> Result<()> {
    let count = bench.rows_or(50_000);
    let slow = VendorBehaviour::Slow(Duration::from_millis(100));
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
        let usual = drain_new(bench, VendorBehaviour::Prompt, count).await?;
        let lossy = drain_new(bench, VendorBehaviour::LosesReplies(0.05), count).await?;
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
        // With no lookup, every notification stays UNKNOWN. The high threshold keeps the breaker
        // closed.
        let mut setup = Setup::new(bench, VendorBehaviour::TimesOut).await?;
        setup.has_lookup = false;
        setup.settings = format!("breaker.failures = {}", 2 * count);
        setup.load(count, "").await?;
        let gateway = setup.serve().await?;
        gateway.until_count("UNKNOWN", count).await?;
        gateway.stop().await?;

        setup.has_lookup = true;
        let gateway = setup.serve().await?;
        gateway.until_count("SENT", count).await?;
        let began = setup.vendor.record().first_lookup.context("the vendor was never asked")?;
        let rate = count as f64 / began.elapsed().as_secs_f64();
        gateway.stop().await?;
        setup.vendor.receive(count).await?;
        report.add("a second", rate);
        let usual = drain_new(bench, VendorBehaviour::Prompt, count).await?;
        report.add("% of the rate of draining", 100.0 * rate / usual);
    }
    report.print();
    Ok(())
}

pub async fn idle(bench: &Bench) -> Result<()> {
    let mut report = Report::new("Idle for 10 s");
    let setup = Setup::new(bench, VendorBehaviour::Prompt).await?;
    let gateway = setup.serve().await?;
    for _ in 0..bench.runs {
        let began = Instant::now();
        let used = gateway.process.processor_time()?;
        tokio::time::sleep(Duration::from_secs(10)).await;
        let share = (gateway.process.processor_time()? - used).div_duration_f64(began.elapsed());
        report.add("% of a core", 100.0 * share);
    }
    report.print();
    gateway.stop().await
}
