//! What really happened to each message, and what its producer and the operators asked for.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::scenario::TENANTS;
use crate::model::{Decision, Reason, Tenant, Time};

#[derive(Default)]
pub struct GroundTruth {
    /// The message for each recipient.
    pub messages: BTreeMap<String, TrackedMessage>,
    /// The reason code of each notification ID, as last committed.
    pub ledger: BTreeMap<String, Reason>,
    /// The number of background tasks and callbacks that the run must wait for.
    pub awaited: u32,
    pub will_be_restored: bool,
    pub backed_up_at: Option<Time>,
    pub was_restored: bool,
    pub latest_clock_before_a_step: Option<Time>,
    /// For each damaged notification, the column that cannot be read.
    pub damaged: BTreeMap<String, &'static str>,
    /// The notifications that were damaged, and have been corrected since.
    pub corrected: BTreeSet<String>,
}

/// One message that a producer wants one recipient to get. The recipient is also its ID. A
/// rival is a second notification for the same order and effect. Rivals and replays have IDs that
/// start with the recipient and a `~`.
#[derive(Default)]
pub struct TrackedMessage {
    pub to: String,
    pub json: Value,
    /// The index of the vendor, if its route has only that one.
    pub vendor: Option<usize>,
    pub send_at: Option<Time>,
    pub expires_at: Option<Time>,
    /// For a prepared message, what its producer will decide.
    pub decision: Option<Decision>,
    pub is_decided: bool,
    pub has_rival: bool,
    pub gets_no_replies: bool,

    // These hold notification IDs: the message's own, its rival's and its replays'.
    /// One entry for each send request that the network has yet to bring to a vendor.
    pub on_the_way: Vec<String>,
    pub accepted: Vec<String>,
    pub called: Vec<String>,
    pub deliveries: Vec<String>,
    pub refused: Vec<String>,
    pub called_back: Vec<String>,
    pub cancelled: BTreeMap<String, Time>,

    pub may_be_stopped: bool,
    pub may_be_erased: bool,
    pub may_be_suppressed: bool,
    /// When an operator was told that the recipient is on the suppression list.
    pub suppressed_at: Option<Time>,
    pub was_resolved: bool,
    /// The number of operators who are now resolving it as failed.
    pub resolutions_under_way: u32,
    pub withdrawn_at: Option<Time>,
    pub replays: u32,
    pub replayed_at: Option<Time>,
    /// How often an operator accepted the risk of a duplicate. Each time allows one more delivery.
    pub risks: usize,
    pub has_forgotten_replay: bool,
    /// Its row was unreadable for a while, so evidence that came then was lost.
    pub was_damaged: bool,
    pub was_unknown: bool,
    pub had_mistyped_sender: bool,
    /// A call with the mistyped sender was in doubt, so a corrected config does not apply to it.
    pub keeps_mistyped_sender: bool,
    /// It is exempt from the checks, because it met one of the cases that
    /// `docs/reference/testing.md` lists.
    pub is_excused: bool,
}

impl GroundTruth {
    pub fn message(&mut self, id: &str) -> &mut TrackedMessage {
        self.messages.get_mut(recipient(id)).expect("every ID comes from the simulated producer")
    }
}

pub fn recipient(id: &str) -> &str {
    id.split('~').next().unwrap_or_default()
}

/// The last digit of the recipient decides the tenant, and the first tenant gets most of them.
pub fn tenant_of(id: &str) -> Tenant {
    let is_second = recipient(id).ends_with(['1', '4', '7']);
    TENANTS[usize::from(is_second)].parse().unwrap()
}
