//! How many notifications an outage leaves UNKNOWN, at a vendor that cannot be asked.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::{
    Bench,
    client::Client,
    report::Report,
    setup::Setup,
    until,
    vendor::{Vendor, VendorBehaviour},
};

const OUTAGE: Duration = Duration::from_secs(60);
const DEFAULT_CONCURRENCY: usize = 64;

pub async fn outage(bench: &Bench) -> Result<()> {
    let count = bench.rows_or(10_000);
    for (has_backup, title) in [(false, "with no backup"), (true, "with a backup vendor")] {
        let mut report =
            Report::new(format!("An outage of {OUTAGE:?} with {count} queued, {title}"));
        for _ in 0..bench.runs {
            go_through_outage(bench, count, has_backup, &mut report).await?;
        }
        report.print();
    }
    Ok(())
}

async fn go_through_outage(
    bench: &Bench,
    count: usize,
    has_backup: bool,
    report: &mut Report,
) -> Result<()> {
    let backup = Vendor::start(VendorBehaviour::Prompt)?;
    let mut setup = Setup::new(bench, VendorBehaviour::Prompt).await?;
    setup.has_lookup = false;
    setup.concurrency = DEFAULT_CONCURRENCY;
    setup.settings = format!(
        "[vendors.backup]
         kind = 'http'
         send.url = 'http://{}/send'
         send.json = {{ reference = '{{{{ idempotency_key }}}}', to = '{{{{ to }}}}', body = '{{{{ body }}}}' }}
         send.message_id = '$.id'
         [routes.both]
         vendors = ['acme', 'backup']",
        backup.address
    );
    setup.load(count, if has_backup { r#","route":"both""# } else { r#","route":"acme""# }).await?;

    setup.vendor.record().is_down = true;
    let gateway = setup.serve().await?;
    tokio::time::sleep(OUTAGE).await;
    setup.vendor.record().is_down = false;
    let sent_meanwhile = backup.record().arrivals.len();
    let recovered_at = Instant::now();
    let mut client = Client::to(gateway.address).await?;
    until("nothing is left to send", async || {
        let [sent, unknown] = client.counts(["SENT", "UNKNOWN"]).await?;
        Ok(sent + unknown == count)
    })
    .await?;
    let catching_up = recovered_at.elapsed();
    let [sent, unknown] = client.counts(["SENT", "UNKNOWN"]).await?;
    gateway.stop().await?;

    let (first, second) = (setup.vendor.record(), backup.record());
    let at_both = first.arrivals.keys().filter(|key| second.arrivals.contains_key(*key)).count();
    let duplicates = first.duplicates + second.duplicates + at_both;
    ensure!(duplicates == 0, "the vendors got {duplicates} messages twice");
    let arrived = first.arrivals.len() + second.arrivals.len();
    ensure!(arrived == sent, "the vendors got {arrived} messages, but {sent} are SENT");
    report.add("UNKNOWN", unknown as f64);
    report.add("sent during the outage", sent_meanwhile as f64);
    report.add("seconds after the outage until all are sent", catching_up.as_secs_f64());
    Ok(())
}
