//! Before a replay, asks the vendors whether they already have the message.
//!
//! A blocker is a reason why a lookup could not rule out an earlier send. It holds the replay up,
//! unless the operator passes `--despite-lookup`.

use std::collections::BTreeSet;

use crate::{
    model::{
        Call, Canary, Input, Lookup, LookupConclusion, LookupSummary, Original, Policy, Record,
        State, quoted,
    },
    ops::{
        context::Ops,
        error::{OpError, Result},
        notifications::{Notifications, explain},
        resource::Resource,
    },
};

/// If `record` is itself a replay, looks up each notification before it in the chain that was ever
/// in doubt. Fails if any in the chain was sent, and otherwise returns the first blocker.
pub(super) async fn look_up_originals(ops: &Ops, record: &Record) -> Result<Option<String>> {
    let tenant_ops = Ops { tenant: Some(record.tenant.clone()), ..ops.clone() };
    let mut blocker = None;
    let mut replay_of = record.delivery_state.replay_of.clone();
    while let Some(Original::Notification(id)) = replay_of {
        let mut original = match Notifications::find(&tenant_ops, &id).await {
            // Retention has removed the original.
            Err(OpError::NotFound(_)) => break,
            found => found?.record,
        };
        if original.delivery_state.first_doubt.is_some() {
            let new_blocker = look_up_at_each_vendor(ops, &mut original, &mut None).await?;
            blocker = blocker.or(new_blocker);
        }
        if original.state() == State::Sent {
            return Err(OpError::Refused(format!(
                "it was not replayed: it is itself a replay of {}, and the vendor has that message",
                quoted(id.as_str())
            )));
        }
        replay_of = original.delivery_state.replay_of;
    }
    Ok(blocker)
}

/// Looks the notification up at each vendor that was called for it, and returns the first blocker.
/// Each answer is committed, and `record` and `revision` are updated to match.
pub(super) async fn look_up_at_each_vendor(
    ops: &Ops,
    record: &mut Record,
    revision: &mut Option<u32>,
) -> Result<Option<String>> {
    let called_vendors: BTreeSet<_> =
        record.delivery_state.calls.iter().map(|call| record.vendor_of(call).clone()).collect();
    let mut blocker = None;
    for vendor in called_vendors {
        let policy = ops.config.policies.of(&vendor);
        let calls_in_doubt: Vec<_> = record
            .delivery_state
            .calls
            .iter()
            .filter(|call| call.is_in_doubt() && *record.vendor_of(call) == vendor)
            .collect();
        let Some(change) = ops.lookup_now(record, &vendor).await? else {
            if blocker.is_none() && !policy.is_configured && !calls_in_doubt.is_empty() {
                blocker = Some(format!("`{vendor}` is not in the config, and cannot be asked"));
            }
            continue;
        };
        if blocker.is_none()
            && let Input::LookedUp { lookup, .. } = &change.input
            && let Some(conclusion) = lookup_blocker(lookup, &calls_in_doubt, policy)
        {
            let why = explain::describe_conclusion(conclusion);
            blocker = Some(format!("when `{vendor}` was asked, {why}"));
        }
        let changed = ops.ledger.change(change).await?;
        if let Some(revision) = revision {
            *revision += changed.entries.len() as u32;
        }
        record.clone_from(&changed.record);
    }
    Ok(blocker)
}

/// Returns a reason if the lookup could not rule out an earlier send.
fn lookup_blocker(
    lookup: &Lookup,
    calls_in_doubt: &[&Call],
    policy: &Policy,
) -> Option<LookupConclusion> {
    let vendor_records = match &lookup.result {
        Ok(vendor_records) => vendor_records,
        Err(fault) => return Some(LookupConclusion::Failed(*fault)),
    };
    let is_past_retention = |call: &&Call| {
        policy
            .lookup
            .as_ref()
            .is_some_and(|limits| call.is_older_than(limits.retention, lookup.began))
    };
    if !LookupSummary::of(vendor_records).possible_matches.is_empty() {
        Some(LookupConclusion::PossibleMatch)
    } else if calls_in_doubt.iter().any(|call| call.fingerprint != lookup.fingerprint) {
        Some(LookupConclusion::IdentityChanged)
    } else if calls_in_doubt.iter().any(is_past_retention) {
        Some(LookupConclusion::PastRetention)
    } else if lookup.canary == Canary::Missing {
        Some(LookupConclusion::LookupBehind)
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::model::{Doubt, LookupPolicy, OnAbsent, Policies, Time, Verdict};

    #[test]
    fn a_step_back_of_the_clock_does_not_hide_that_a_call_is_past_the_vendors_retention() {
        let hour = Duration::from_hours(1);
        let vendor = "acme".parse().unwrap();
        let mut policy = Policies::new(Default::default(), Default::default()).of(&vendor).clone();
        policy.lookup = Some(LookupPolicy {
            settle_without_canary: Duration::ZERO,
            retention: hour,
            on_absent: OnAbsent::Retry,
            rate: None,
        });
        let now = Time::from_millis(1_900_000_000_000);
        let fingerprint = policy.identity.fingerprint;
        let lookup = Lookup {
            began: now,
            vendor,
            fingerprint,
            status: Some(200),
            result: Ok(Vec::new()),
            rules_out_duplicates: false,
            canary: Canary::NoneExists,
            retry_after: None,
        };
        let call_with = |extra_age| Call {
            number: 1,
            vendor: None,
            began: now,
            deadline: now,
            fingerprint,
            verdict: Verdict::Doubt(Doubt::Timeout),
            reported_at: None,
            forgotten: false,
            extra_age,
        };

        assert_eq!(lookup_blocker(&lookup, &[&call_with(Duration::ZERO)], &policy), None);
        assert_eq!(
            lookup_blocker(&lookup, &[&call_with(hour)], &policy),
            Some(LookupConclusion::PastRetention)
        );
    }
}
