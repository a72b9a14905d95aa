//! What the rules read from the config of vendors and tenants.

use super::case::*;
use crate::model::*;

#[test]
fn a_notification_gets_no_higher_priority_than_its_tenant_may_use() {
    use Priority::*;
    let received = |max_priority, priority| {
        let Case { mut record, now, .. } = Case::with_key();
        let mut policies = Case::with_key().policies();
        let limits = TenantLimits { max_priority, ..TenantLimits::default() };
        policies.limits.insert(record.tenant.clone(), limits);
        record.priority = priority;
        let entries = record.receive(&[], &policies, now).entries;
        let is_noted =
            entries.iter().any(|entry| matches!(entry.event, HistoryEvent::PriorityLowered { .. }));
        (record.priority, is_noted)
    };

    assert_eq!(received(High, High), (High, false));
    assert_eq!(received(Normal, High), (Normal, true));
    assert_eq!(received(Normal, Low), (Low, false));
    assert_eq!(received(Low, Normal), (Low, true));
}

#[test]
fn only_a_configured_vendor_is_listed_or_has_an_idempotency_key() {
    let policies = Case::with_key().policies();

    let names: Vec<_> = policies.configured().map(|(vendor, _)| vendor.as_str()).collect();
    assert_eq!(names, ["acme", "backup"]);
    let has_key =
        ["acme", "removed"].map(|vendor| policies.of(&name(vendor)).has_idempotency_key());
    assert_eq!(has_key, [true, false]);
}

#[test]
fn a_routes_expiry_counts_from_when_the_first_call_may_start() {
    let now = Case::with_key().now;
    let plain = Route::through(vec![name("acme")]);
    let expiring = Route { expires_after: Some(SETTLE), ..plain.clone() };

    let send_at = [None, Some(now - WINDOW), Some(now + WINDOW)];
    assert_eq!(
        send_at.map(|send_at| expiring.default_expiry(now, send_at)),
        [now + SETTLE, now + SETTLE, now + WINDOW + SETTLE].map(Some)
    );
    assert_eq!(plain.default_expiry(now, None), None);
}
