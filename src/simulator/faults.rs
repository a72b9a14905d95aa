//! The faults that a run can have. None of them breaks the assumptions in
//! `docs/explanations/guarantees.md`.

use std::collections::BTreeMap;

use fastrand::Rng;
use strum::IntoEnumIterator;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::EnumIter, strum::IntoStaticStr,
)]
pub enum Fault {
    // Drawn for each step that a process takes.
    Crash,
    Freeze,
    // Drawn for each read or commit.
    LedgerError,
    CommitResultLost,
    // Drawn for each request to a vendor.
    Outage,
    RequestLost,
    ReplyLost,
    LateEffect,
    Throttling,
    Refusal,
    GroupRefusal,
    LookupLag,
    LookupBroken,
    // Drawn for each callback.
    CallbackLost,
    CallbackLate,
    CallbackRepeated,
    // Drawn for each notification. None of its calls gets a reply, so it has many calls in doubt.
    NoReplies,
    // Drawn for each submission.
    Redelivery,
    // Drawn each second.
    ConfigChange,
    Reload,
    ClockStep,
    DamagedRow,
    // Drawn once for each run.
    Restore,
    // Drawn each tenth of a second.
    Operator,
}

impl Fault {
    fn highest_chance(self) -> f64 {
        use Fault::*;
        match self {
            Crash | Freeze => 0.03,
            LedgerError | CommitResultLost | Outage | Throttling => 0.1,
            ClockStep | DamagedRow => 0.3,
            NoReplies | Refusal | GroupRefusal | RequestLost | ReplyLost | LookupBroken => 0.5,
            CallbackLost | CallbackLate | CallbackRepeated | Redelivery => 0.7,
            LateEffect | LookupLag | ConfigChange | Reload | Restore | Operator => 1.0,
        }
    }
}

/// The chance of each fault in one run. A run has only some of the faults, because one fault can
/// hide a bug that another would expose.
#[derive(Debug, Default)]
pub struct Faults(BTreeMap<Fault, f64>);

impl Faults {
    pub fn draw(rng: &mut Rng) -> Self {
        let mut chances = BTreeMap::new();
        for fault in Fault::iter() {
            if rng.u8(..3) > 0 {
                chances.insert(fault, fault.highest_chance() * rng.f64());
            }
        }
        Self(chances)
    }

    pub fn chance(&self, fault: Fault) -> f64 {
        self.0.get(&fault).copied().unwrap_or_default()
    }
}
