//! What one call shows about the vendor's health. This is where a call counts, or does not count,
//! as a failure for the breaker. [`crate::model::VendorControl`] opens the breaker once enough
//! consecutive calls have failed, and `concurrency.rs` decides which failures were consecutive.

use crate::model::{
    CallReport, GroupSignal, HealthSignal, NoEffect, RefusalGroup, RefusalScope, Time, Verdict,
};

#[derive(Clone, Copy, PartialEq)]
pub enum CallHealth {
    /// The vendor is up and accepts our account. This ends a run of failures.
    Worked,
    /// The call counts toward opening the breaker.
    Failed,
    /// The vendor told our whole account to slow down. This is not a failure, but it halves the
    /// concurrency and delays the next calls.
    Throttled,
    /// The call shows nothing about the vendor, usually because it was never made.
    Inconclusive,
}

impl CallHealth {
    pub fn of(report: &CallReport) -> Self {
        let no_effect = match report.verdict {
            Verdict::Sent => return Self::Worked,
            Verdict::Doubt(_) => return Self::Failed,
            Verdict::InFlight => return Self::Inconclusive,
            Verdict::NoEffect(no_effect) => no_effect,
        };
        let is_about_account = report.scope == RefusalScope::Account;
        match no_effect {
            NoEffect::ConnectionFailed | NoEffect::NotProcessed => Self::Failed,
            NoEffect::AccessRefused if is_about_account => Self::Failed,
            NoEffect::Throttled if is_about_account => Self::Throttled,
            // The vendor refused only one message or one group, so it accepted our credentials.
            NoEffect::Refused | NoEffect::AccessRefused | NoEffect::Throttled => Self::Worked,
            NoEffect::NotStarted
            | NoEffect::Unsendable
            | NoEffect::NotAllowed
            | NoEffect::Absent => Self::Inconclusive,
        }
    }
}

/// Adds what a call has shown about refusal groups. `tested_groups` are the groups that the vendor
/// was refusing, and that this call was let through to test.
pub fn add_group_signals(
    tested_groups: Vec<RefusalGroup>,
    began: Time,
    report: &CallReport,
    signals: &mut Vec<HealthSignal>,
) {
    for group in tested_groups {
        let signal = match report.verdict {
            Verdict::Sent => GroupSignal::ProbeAccepted,
            _ => GroupSignal::ProbeUnclear,
        };
        signals.push(HealthSignal::Group(group, signal));
    }
    if let RefusalScope::Group(group) = &report.scope {
        let signal = GroupSignal::Refused {
            call_began: began,
            code: report.code.clone(),
            retry_after: report.retry_after,
        };
        signals.push(HealthSignal::Group(group.clone(), signal));
    }
}
