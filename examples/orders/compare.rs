//! Compares the shop's orders and didsend's ledger with the vendor's own record.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use anyhow::ensure;
use mock_provider::Record;
use serde::Deserialize;
use sqlx::PgConnection;

const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Deserialize)]
struct Page {
    items: Vec<Row>,
    next: Option<String>,
}

#[derive(Deserialize)]
struct Row {
    to: String,
    state: String,
    idempotency_key: String,
}

#[derive(Deserialize)]
struct Stats {
    states: BTreeMap<String, usize>,
}

pub async fn run(shop: &mut PgConnection, gateway: &str, vendor: &str) -> anyhow::Result<()> {
    let orders: Vec<String> =
        sqlx::query_scalar("SELECT phone FROM orders").fetch_all(shop).await?;
    let client = reqwest::Client::builder().no_proxy().build()?;
    let began = Instant::now();
    while began.elapsed() < PATIENCE {
        let stats: Stats = client.get(format!("{gateway}/v1/stats")).send().await?.json().await?;
        if stats.states["SENT"] + stats.states["FAILED"] >= orders.len() {
            break;
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    let mut ledger = Vec::new();
    let mut cursor = Some(String::new());
    while let Some(after) = cursor {
        let url = format!("{gateway}/v1/notifications?limit=1000&reveal=true&cursor={after}");
        let page: Page = client.get(url).send().await?.json().await?;
        ledger.extend(page.items);
        cursor = page.next;
    }
    let truth: Record = client.get(format!("{vendor}/record")).send().await?.json().await?;

    let delivered: BTreeSet<_> = truth.delivered.iter().map(|message| &message.to).collect();
    let in_state = |state| ledger.iter().filter(move |row| row.state == state);
    let refused = ledger.iter().filter(|row| truth.refused.contains(&row.idempotency_key));
    let answered: BTreeSet<_> =
        refused.map(|row| &row.to).chain(delivered.iter().copied()).collect();
    let ordered: BTreeSet<_> = orders.iter().collect();
    let is_true =
        |row: &&Row| row.state == if delivered.contains(&row.to) { "SENT" } else { "FAILED" };
    let faults = [
        ("duplicates", truth.delivered.len() - delivered.len()),
        ("orders that were missed", ordered.difference(&answered).count()),
        ("messages with no order", answered.difference(&ordered).count()),
        ("false or open verdicts", ledger.len() - ledger.iter().filter(is_true).count()),
    ];

    println!("\n{} orders were committed.\n", orders.len());
    println!("{:<26}{:>8}{:>8}", "", "ledger", "vendor");
    println!("{:<26}{:>8}{:>8}", "sent", in_state("SENT").count(), truth.delivered.len());
    println!("{:<26}{:>8}{:>8}", "refused", in_state("FAILED").count(), truth.refused.len());
    for (fault, count) in faults {
        println!("{fault:<34}{count:>8}");
    }
    ensure!(faults.iter().all(|(_, count)| *count == 0), "the records disagree");
    println!("\nThe ledger and the vendor's record agree.");
    Ok(())
}
