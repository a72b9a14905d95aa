//! Compares the ledger's states with the mock's record and Postfix's log at the end of a fault run.

use super::{mail, plan::Plan};
use crate::rig::*;

/// Postfix has no lookup, so a mail in doubt does not finish by itself.
const OPEN: &str = "notifications WHERE state IN ('PENDING', 'SENDING')
    OR (state = 'UNKNOWN' AND vendor <> 'postfix')";

#[derive(Debug, Default, PartialEq)]
struct Violations {
    lost: usize,
    duplicates: usize,
    false_verdicts: usize,
    left_unknown: usize,
}

/// Waits until every notification is stored and finished, or until 90 s pass without progress.
async fn wait_while_progressing(ledger: &mut Database, plan: &Plan) {
    let mut fewest_waiting = usize::MAX;
    let mut polls_without_progress = 0;
    while fewest_waiting > 0 && polls_without_progress < 180 {
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        let waiting =
            plan.notifications - ledger.count("notifications").await + ledger.count(OPEN).await;
        if waiting < fewest_waiting {
            fewest_waiting = waiting;
            polls_without_progress = 0;
        } else {
            polls_without_progress += 1;
        }
    }
}

/// Fails if any notification was lost, sent twice, given a false state or left unfinished.
pub async fn judge(rig: &Rig, plan: &Plan, postfix: Option<&Server>) {
    let mut ledger = rig.open_ledger().await;
    wait_while_progressing(&mut ledger, plan).await;

    let mail_in = |state| format!("notifications WHERE vendor = 'postfix' AND state = '{state}'");
    let mail_in_doubt = ledger.count(&mail_in("UNKNOWN")).await;
    let mut deliveries = match postfix {
        Some(postfix) => {
            mail::settle_from_log(rig, postfix, ledger.count(&mail_in("SENT")).await).await
        }
        None => Default::default(),
    };
    let mail_delivered = deliveries.len();
    let vendor_record = rig.mock.record();
    for message in &vendor_record.delivered {
        *deliveries.entry(message.to.clone()).or_default() += 1;
    }
    let rows = ledger
        .select_texts(
            "SELECT id || ' ' || state || ' ' || idempotency_key || ' ' || vendor FROM notifications",
        )
        .await;
    let mut violations =
        Violations { lost: plan.notifications - rows.len(), ..Violations::default() };
    for row in &rows {
        let [id, state, key, vendor] = row.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{row}")
        };
        let delivery_count = deliveries.get(id).copied().unwrap_or(0);
        // A log cannot prove that a mail did not arrive, so such a mail rightly waits for a person.
        if (vendor, state, delivery_count) == ("postfix", "UNKNOWN", 0) {
            continue;
        }
        let was_refused = vendor_record.refused.contains(key);
        let is_false =
            (state == "SENT" && delivery_count == 0) || (state == "FAILED" && delivery_count > 0);
        violations.lost += usize::from(delivery_count == 0 && !was_refused);
        violations.duplicates += delivery_count.saturating_sub(1);
        violations.false_verdicts += usize::from(is_false);
        violations.left_unknown += usize::from(!["SENT", "FAILED"].contains(&state));
    }

    let history_with = |event| {
        format!(
            "notifications AS n WHERE history LIKE '%{event}%'
             OR EXISTS (SELECT 1 FROM history_overflow WHERE seq = n.seq AND event LIKE '%{event}%')"
        )
    };
    println!("{} notifications, {} faults, seed {}", plan.notifications, plan.faults, plan.seed);
    println!("The vendor got {} calls and {} lookups.", vendor_record.calls, vendor_record.lookups);
    println!(
        "It delivered {} and refused {}.",
        vendor_record.delivered.len(),
        vendor_record.refused.len()
    );
    println!(
        "{} were in doubt at some time.",
        ledger.count("notifications WHERE delivery_state LIKE '%first_doubt%'").await
    );
    println!(
        "Postfix delivered {mail_delivered}. Of {mail_in_doubt} mails in doubt, its log left {} UNKNOWN.",
        ledger.count(&mail_in("UNKNOWN")).await
    );
    let lapsed = ledger.count(&history_with("\"event\":\"lease_lapsed\"")).await;
    println!("{lapsed} had a call that lost its worker.");
    println!(
        "{} were delivered again by their source.",
        ledger.count(&history_with("\"duplicate\":true")).await
    );
    println!("{violations:?}");
    assert_eq!(violations, Violations::default());
    assert!(!vendor_record.replies_lost.is_empty(), "the run was not rough");
    assert!(postfix.is_none() || mail_delivered > 0, "no mail went out");
    // In a short run, every fault can happen to fall between calls.
    assert!(lapsed > 0 || plan.faults < 50, "no fault met a call in flight");
    rig.run("ledger verify").await.expect_exit(0);
}
