//! What can go wrong. Each stays within the assumptions in `docs/guarantees.md`.

use std::collections::BTreeMap;

use fastrand::Rng;
use strum::IntoEnumIterator;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::EnumIter, strum::IntoStaticStr,
)]
pub enum Fault {
    // Of each step that a process takes.
    Crash,
    Freeze,
    // Of each read or commit.
    LedgerError,
    CommitResultLost,
    // Of each request to a vendor.
    Outage,
    RequestLost,
    ReplyLost,
    LateEffect,
    Throttling,
    Refusal,
    GroupRefusal,
    LookupLag,
    LookupBroken,
    // Of each callback.
    CallbackLost,
    CallbackLate,
    CallbackRepeated,
    // Of each notification: no call for it gets a reply, so doubts pile up.
    Jinx,
    // Of each submission.
    Redelivery,
    // Of each second.
    ConfigChange,
    ClockStep,
    DamagedRow,
    // Of each run.
    Restore,
    // Of each tenth of a second.
    Operator,
}

impl Fault {
    fn highest_chance(self) -> f64 {
        use Fault::*;
        match self {
            Crash | Freeze => 0.03,
            LedgerError | CommitResultLost | Outage | Throttling => 0.1,
            ClockStep | DamagedRow => 0.3,
            Jinx | Refusal | GroupRefusal | RequestLost | ReplyLost | LookupBroken => 0.5,
            CallbackLost | CallbackLate | CallbackRepeated | Redelivery => 0.7,
            LateEffect | LookupLag | ConfigChange | Restore | Operator => 1.0,
        }
    }
}

/// Each run has only some of the faults, since one can hide what another would expose.
#[derive(Debug, Default)]
pub struct Faults(BTreeMap<Fault, f64>);

impl Faults {
    pub fn draw(dice: &mut Rng) -> Self {
        let chance =
            |fault: Fault| (dice.u8(..3) > 0).then(|| (fault, fault.highest_chance() * dice.f64()));
        Self(Fault::iter().filter_map(chance).collect())
    }

    pub fn chance(&self, fault: Fault) -> f64 {
        self.0.get(&fault).copied().unwrap_or_default()
    }
}
