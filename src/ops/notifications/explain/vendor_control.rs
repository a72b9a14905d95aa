//! Says why a vendor is taking no calls, or is refusing a group of notifications.

use super::phrases::parenthesize;
use crate::model::{GroupHold, Time, VendorControl, quoted};

/// Says why a vendor is taking no calls, as a phrase that follows the vendor's name. Returns `None`
/// if it is taking calls.
pub fn vendor_blocker(control: &VendorControl, now: Time) -> Option<String> {
    if let Some(pause) = &control.paused {
        let note = parenthesize(pause.note.as_ref().map(quoted));
        return Some(format!("was paused by {} at {}{note}", pause.by.0, pause.since));
    }
    if let Some(breaker) = &control.open_breaker {
        return Some(format!(
            "has been failing since {}, so its circuit breaker is open; the next trial request is \
             at {}",
            breaker.since,
            breaker.probe_at.max(now)
        ));
    }
    match control.throttled_until {
        Some(until) if now < until => Some(format!("has asked for no calls until {until}")),
        _ => None,
    }
}

/// Completes the sentence "The vendor ...".
pub fn describe_group_refusal(hold: &GroupHold) -> String {
    let code = parenthesize(hold.code.as_ref().map(|code| format!("code {code}")));
    format!(
        "has been refusing the {} {} since {}{code}",
        hold.group.kind,
        quoted(&hold.group.name),
        hold.since
    )
}
