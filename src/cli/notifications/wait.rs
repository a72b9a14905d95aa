//! Watches the ledger until some notifications have settled.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::{Instant, sleep};

use crate::{
    ledger::{Filter, Ledger, LedgerError},
    model::{Seq, State},
};

const PAUSE: Duration = Duration::from_millis(100);
const PAGE: u32 = 1000;

pub type Counts = BTreeMap<State, u64>;

/// Returns when no row has a next step, or the time is up. `progress` gets the counts after
/// each round.
pub async fn until_settled(
    ledger: &Ledger,
    mut open: Vec<Seq>,
    patience: Duration,
    mut progress: impl FnMut(&Counts),
) -> Result<Counts, LedgerError> {
    let (give_up, mut settled) = (Instant::now() + patience, Counts::new());
    loop {
        let (round, mut counts) = (Instant::now(), settled.clone());
        for seqs in std::mem::take(&mut open).chunks(PAGE as usize) {
            let filter = Filter { seqs: Some(seqs.to_vec()), ..Filter::default() };
            for record in
                ledger.page(&filter, None, PAGE).await?.items.into_iter().map(|row| row.record)
            {
                *counts.entry(record.state()).or_default() += 1;
                match record.facts.next {
                    Some(_) => open.push(record.seq),
                    None => *settled.entry(record.state()).or_default() += 1,
                }
            }
        }
        progress(&counts);
        if open.is_empty() || Instant::now() >= give_up {
            return Ok(counts);
        }
        // Watching a large file must not take the machine from the gateway that is sending it.
        sleep(PAUSE.max(round.elapsed() * 4).min(give_up - Instant::now())).await;
    }
}

/// Such as `980 SENT, 20 FAILED.`
pub fn spell(counts: &Counts) -> String {
    let present = counts.iter().filter(|(_, count)| **count > 0);
    let parts: Vec<_> = present.map(|(state, count)| format!("{count} {state}")).collect();
    if parts.is_empty() { "There are no notifications.".into() } else { parts.join(", ") + "." }
}
