//! How long an urgent notification waits behind a backlog, at a vendor that has a `rate`.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::{
    Bench,
    client::Client,
    report::{Report, quantile},
    setup::{Setup, notification},
    until,
    vendor::VendorBehaviour,
};

const RATE: &str = "500/s";
const URGENT: usize = 20;
/// This is no multiple of a gateway's polling interval, so the POSTs meet every phase of it.
const INTERVAL: Duration = Duration::from_millis(113);

pub async fn priority(bench: &Bench) -> Result<()> {
    let count = bench.rows_or(100_000);
    let mut report = Report::new(format!("A `high` POST to its call, behind {count}, at {RATE}"));
    for _ in 0..bench.runs {
        let mut setup = Setup::new(bench, VendorBehaviour::Prompt).await?;
        setup.settings = format!("rate = '{RATE}'");
        setup.load(count, "").await?;
        let gateway = setup.serve().await?;
        setup.vendor.until_arrived(1).await?;

        let mut client = Client::to(gateway.address).await?;
        let mut waits = Vec::new();
        let mut ticker = tokio::time::interval(INTERVAL);
        for number in setup.numbers(URGENT) {
            ticker.tick().await;
            let began = Instant::now();
            let record = client.submit(notification(number, r#","priority":"high""#)).await?;
            until("it has arrived", async || Ok(setup.vendor.arrival_of(&record)?.is_some()))
                .await?;
            waits.push(setup.vendor.millis_to_call(began, &record)?);
        }
        gateway.stop().await?;
        // They have all arrived, so this only checks that no message came twice.
        setup.vendor.until_arrived(URGENT).await?;
        ensure!(setup.vendor.record().arrivals.len() < count, "the backlog ran out; raise --rows");
        report.add("ms at the median", quantile(waits.clone(), 0.5));
        report.add(&format!("ms at the worst of {URGENT}"), quantile(waits, 1.0));
    }
    report.print();
    Ok(())
}
