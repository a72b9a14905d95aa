//! How two tenants share a vendor that has a `rate`.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;

use crate::{
    Bench,
    client::Client,
    gateway::Gateway,
    report::{Report, quantile},
    setup::{Setup, notifications},
    until,
    vendor::VendorBehaviour,
};

const RATE: &str = "100/s";
const RECEIPTS: usize = 20;
/// This is no multiple of a gateway's polling interval, so the POSTs meet every phase of it.
const RECEIPT_INTERVAL: Duration = Duration::from_millis(313);
/// The number of calls over which the tenants' shares are counted.
const WINDOW: usize = 1000;

pub async fn fairness(bench: &Bench) -> Result<()> {
    let count = bench.rows_or(100_000);
    let gateways = if bench.postgres { 3 } else { 1 };
    let conditions =
        format!("at {RATE}, on {}", if bench.postgres { "three gateways" } else { "one gateway" });

    let mut report = Report::new(format!("B's POST to its call, behind A's {count}, {conditions}"));
    for _ in 0..bench.runs {
        behind_a_backlog(bench, count, gateways, &mut report).await?;
    }
    report.print();

    let mut report = Report::new(format!("A and B with {count} each, {conditions}"));
    for _ in 0..bench.runs {
        weighted_shares(bench, count, gateways, &mut report).await?;
    }
    report.print();
    Ok(())
}

async fn behind_a_backlog(
    bench: &Bench,
    count: usize,
    gateways: usize,
    report: &mut Report,
) -> Result<()> {
    let mut setup = two_tenants(bench, "", "").await?;
    let backlog = notifications(setup.numbers(count));
    setup.store("a", backlog).await?;
    let gateways = serve(&setup, gateways).await?;
    setup.vendor.until_arrived(1).await?;

    // No POST waits for the call before it. If a gateway is unfair, all of them are behind A.
    let mut posted = Vec::new();
    let mut ticker = tokio::time::interval(RECEIPT_INTERVAL);
    for (receipt, gateway) in notifications(setup.numbers(RECEIPTS)).zip(gateways.iter().cycle()) {
        let mut client = Client::to(gateway.address).await?.with_key("key-of-b");
        ticker.tick().await;
        posted.push((Instant::now(), client.submit(receipt).await?));
    }
    ensure!(calls(&setup, "a") < count, "A's backlog ran out before B's last POST; raise --rows");
    until("B's messages have arrived", async || Ok(calls(&setup, "b") >= RECEIPTS)).await?;

    let waits = posted.iter().map(|(began, answer)| setup.vendor.millis_to_call(*began, answer));
    let waits = waits.collect::<Result<Vec<_>>>()?;
    report.add("ms at the median", quantile(waits.clone(), 0.5));
    report.add(&format!("ms at the worst of {RECEIPTS}"), quantile(waits, 1.0));
    stop_and_check(&setup, gateways).await?;
    Ok(())
}

async fn weighted_shares(
    bench: &Bench,
    count: usize,
    gateways: usize,
    report: &mut Report,
) -> Result<()> {
    let mut setup = two_tenants(bench, "weight = 3", "weight = 1").await?;
    for tenant in ["a", "b"] {
        let backlog = notifications(setup.numbers(count));
        setup.store(tenant, backlog).await?;
    }
    let gateways = serve(&setup, gateways).await?;

    // The count begins once every gateway is running.
    let a_before = calls(&setup, "a");
    let b_before = calls(&setup, "b");
    setup.vendor.until_arrived(a_before + b_before + WINDOW.min(count.div_ceil(2))).await?;
    let a_after = calls(&setup, "a");
    let b_after = calls(&setup, "b");
    ensure!(a_after.max(b_after) < count, "a tenant's backlog ran out; raise --rows");

    let a = (a_after - a_before) as f64;
    let b = (b_after - b_before) as f64;
    report.add("% of the calls for A, with weight 3", 100.0 * a / (a + b));
    report.add("% of the calls for B, with weight 1", 100.0 * b / (a + b));
    report.add("calls a second", stop_and_check(&setup, gateways).await?);
    Ok(())
}

async fn two_tenants(bench: &Bench, settings_of_a: &str, settings_of_b: &str) -> Result<Setup> {
    let mut setup = Setup::new(bench, VendorBehaviour::Prompt).await?;
    setup.fields = &["to", "body", "tenant"];
    setup.settings = format!(
        "rate = '{RATE}'
         [tenants.a]
         api_keys = ['key-of-a']
         {settings_of_a}
         [tenants.b]
         api_keys = ['key-of-b']
         {settings_of_b}"
    );
    Ok(setup)
}

async fn serve(setup: &Setup, count: usize) -> Result<Vec<Gateway>> {
    let mut gateways = Vec::new();
    for _ in 0..count {
        gateways.push(setup.serve().await?);
    }
    Ok(gateways)
}

fn calls(setup: &Setup, tenant: &str) -> usize {
    setup.vendor.record().calls_by_tenant.get(tenant).copied().unwrap_or(0)
}

/// The backlog would take too long to drain, so this checks that the vendor got exactly as many
/// messages as are SENT. Returns how many it got a second.
async fn stop_and_check(setup: &Setup, gateways: Vec<Gateway>) -> Result<f64> {
    try_join_all(gateways.into_iter().map(Gateway::stop)).await?;
    let sent = setup.run(&["list", "--state", "SENT", "--format", "jsonl"]).await?;
    setup.vendor.receive(sent.lines().count()).await
}
