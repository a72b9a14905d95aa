//! The inputs to the state machine. `transition/apply.rs` shows what handles each.

use std::time::Duration;

use super::{
    call::CallReport,
    callback::Callback,
    history::SourceReceipt,
    ids::{NotificationId, VendorName},
    lookup::{Lookup, VendorRecord},
    operator::{Actor, Authorization, ManualResolution},
    ordering_key::Supersession,
    original::Original,
    prepared::{CheckBackAnswer, Decision},
    refusal_group::GroupKind,
    restore::DataLossWindow,
    step::WorkKind,
    suppression_reason::SuppressionReason,
    time::Time,
};

/// Anything that can change a notification.
#[derive(Clone, Debug)]
pub enum Input {
    /// Nothing has happened, but time has passed or the config has changed.
    TimePassed,
    /// The ledger's clock has stepped back by this much. Zero means that it may have stepped back,
    /// and that nobody measured by how much.
    ClockSteppedBack(Duration),
    /// The stored notification was set aside because it was unreadable. Meanwhile it may have
    /// missed a reply, a callback, a clock step or a restore. They are one input, so that no timer
    /// runs between them.
    WasSetAside {
        /// How far the clock stepped back. Zero has the same meaning as in `ClockSteppedBack`.
        clock_step: Duration,
        /// Present if the ledger was restored from a backup, and is still recovering.
        data_loss_window: Option<DataLossWindow>,
    },
    /// The notification was set aside as unreadable, and has now been given every input that it
    /// missed.
    PutBack,
    /// A call is due at a vendor that is refusing one of the notification's groups.
    GroupRefused {
        vendor: VendorName,
        kind: GroupKind,
        until: Time,
    },
    /// A call is about to be claimed. This has one entry for each recipient, with the reason if that
    /// recipient is on the suppression list.
    SuppressionChecked(Vec<Option<SuppressionReason>>),
    /// The recipient has told the vendor to stop, and this is the latest notification that they got.
    OptedOut,
    /// A worker for this vendor and kind of work has a free slot, and takes the step that is due.
    Claim(VendorName, WorkKind),
    /// An operator asks for a repeat now, instead of when it is planned.
    RepeatNow(VendorName),
    /// A worker reports on the call that it made.
    CallEnded {
        number: u32,
        report: CallReport,
    },
    /// The result of a lookup. `by` is the operator who asked for it, if one did.
    LookedUp {
        lookup: Lookup,
        by: Option<Actor>,
    },
    CalledBack(VendorName, Callback),
    /// A source delivered the notification, for the first time or as a duplicate.
    SourceDelivery {
        receipt: SourceReceipt,
        duplicate: bool,
    },
    /// The source's delivery could not be acknowledged, so it may come again.
    AckFailed(SourceReceipt),
    /// A commit or a rollback of a prepared message.
    Decide {
        decision: Decision,
        by: Actor,
    },
    /// The result of asking the producer of a prepared message for its decision.
    CheckedBack {
        number: u32,
        answer: CheckBackAnswer,
        status: Option<u16>,
    },
    Superseded(Supersession),
    Cancel {
        by: Actor,
        note: Option<String>,
    },
    Resolve {
        resolution: ManualResolution,
        by: Actor,
        note: String,
    },
    /// An operator resolves it as sent, and says which of the vendor's messages it was.
    ResolveAsMessage {
        message_id: String,
        by: Actor,
        note: String,
    },
    WithdrawResolution {
        by: Actor,
        note: String,
    },
    /// An operator silences the notification's alerts. `period` applies only to a doubt.
    Acknowledge {
        period: Duration,
        by: Actor,
        note: String,
    },
    Assign {
        assignee: Option<String>,
        by: Actor,
        note: Option<String>,
    },
    Note {
        by: Actor,
        note: String,
    },
    /// The records that a vendor's statement has for the notification.
    StatementListed {
        vendor: VendorName,
        records: Vec<VendorRecord>,
        by: Actor,
    },
    /// An operator accepts the risk of a duplicate, and has the notification resent through this
    /// vendor of its route.
    Resend(Authorization, VendorName),
    /// For the original: this new notification takes its place.
    ReplayedAs(NotificationId, Authorization),
    /// For the new notification: what it is a replay of.
    ReplayOf(Original, Authorization),
    /// The ledger was restored from a backup, and has lost the changes of this period.
    LedgerRestored(DataLossWindow),
    /// The notification is new, and arrived during the recovery from this window.
    ArrivedInRecovery(DataLossWindow),
    Erase {
        by: Actor,
    },
    /// Personal data is no longer kept for notifications that were finished by this time.
    RetentionCutoff(Time),
}

impl Input {
    pub fn resolve_as_sent(message_id: Option<String>, by: Actor, note: String) -> Self {
        match message_id {
            Some(message_id) => Self::ResolveAsMessage { message_id, by, note },
            None => Self::Resolve { resolution: ManualResolution::Sent, by, note },
        }
    }

    /// Whether this input commits a prepared message.
    pub fn is_commit(&self) -> bool {
        matches!(
            self,
            Self::Decide { decision: Decision::Commit, .. }
                | Self::CheckedBack { answer: CheckBackAnswer::Decided(Decision::Commit), .. }
        )
    }
}
