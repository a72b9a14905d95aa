//! Holds the ledger's states against the vendor's record.

use std::collections::HashMap;

use super::Plan;
use crate::rig::*;

const OPEN: &str = "notifications WHERE state IN ('PENDING', 'SENDING', 'UNKNOWN')";

#[derive(Debug, Default, PartialEq)]
struct Verdict {
    lost: usize,
    duplicates: usize,
    false_verdicts: usize,
    left_unknown: usize,
}

/// Waits for as long as things keep settling, and then judges whatever there is.
pub async fn judge(rig: &Rig, plan: &Plan) {
    let mut ledger = rig.ledger().await;
    let (mut fewest, mut patience) = (usize::MAX, 0..180);
    while fewest > 0 && patience.next().is_some() {
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        let waiting =
            plan.notifications - ledger.count("notifications").await + ledger.count(OPEN).await;
        if waiting < fewest {
            (fewest, patience) = (waiting, 0..180);
        }
    }

    let (truth, mut deliveries) = (rig.mock.record(), HashMap::<_, usize>::new());
    for message in &truth.delivered {
        *deliveries.entry(message.to.as_str()).or_default() += 1;
    }
    let rows = ledger
        .texts("SELECT id || ' ' || state || ' ' || idempotency_key FROM notifications")
        .await;
    let mut verdict = Verdict { lost: plan.notifications - rows.len(), ..Verdict::default() };
    for row in &rows {
        let [id, state, key] = row.split(' ').collect::<Vec<_>>()[..] else { panic!("{row}") };
        let (times, was_refused) =
            (deliveries.get(id).copied().unwrap_or(0), truth.refused.contains(key));
        let is_false = (state == "SENT" && times == 0) || (state == "FAILED" && times > 0);
        verdict.lost += usize::from(times == 0 && !was_refused);
        verdict.duplicates += times.saturating_sub(1);
        verdict.false_verdicts += usize::from(is_false);
        verdict.left_unknown += usize::from(!["SENT", "FAILED"].contains(&state));
    }

    let count = |event| format!("history WHERE event LIKE '%{event}%'");
    println!("{} notifications, {} faults, seed {}", plan.notifications, plan.faults, plan.seed);
    println!("The vendor got {} calls and {} lookups.", truth.calls, truth.lookups);
    println!("It delivered {} and refused {}.", truth.delivered.len(), truth.refused.len());
    println!(
        "{} were in doubt at some time.",
        ledger.count("notifications WHERE facts LIKE '%first_doubt%'").await
    );
    let lapsed = ledger.count(&count("\"event\":\"lease_lapsed\"")).await;
    println!("{lapsed} calls lost their worker.");
    println!(
        "{} deliveries from a source came again.",
        ledger.count(&count("\"duplicate\":true")).await
    );
    println!("{verdict:?}");
    assert_eq!(verdict, Verdict::default());
    assert!(!truth.replies_lost.is_empty(), "the run was not rough");
    // A few faults can all fall between calls.
    assert!(lapsed > 0 || plan.faults < 50, "no fault met a call in flight");
    rig.run("ledger verify").await.expect(0);
}
