//! The rules of didsend, as pure functions.
//!
//! Nothing here does I/O, reads a clock or draws a random number, and this module uses no other
//! module of the crate. Every change to a notification goes through [`Record::apply`].
//!
//! Start with `call` and `record`, and then read `transition`.
//!
//! A notification:
//! - `message`: what a producer submits. `request`: what goes to a vendor.
//! - `mail`: an e-mail that came by SMTP.
//! - `recipient`, `address`, `mailbox`, `phone`: who a recipient is.
//! - `delivery`: whether the message reached each recipient.
//! - `suppression`, `suppression_reason`: who gets no more messages, and why.
//! - `record`: a notification as the rules see it, and how its state is derived.
//! - `delivery_state`: the part of a record that changes. `state`: the states and their reasons.
//! - `stop_mark`: why no further call is made. `prepared`: messages that wait for a commit.
//! - `content_removal`: when the content is no longer needed. `trace_parent`: the producer's trace.
//! - `history`: everything that happened to it. `subscriber_event`: what subscribers are told.
//!
//! What changes it:
//! - `input`: the inputs to the state machine. `transition`: what each input does.
//! - `step`: the steps that can come next. `plan`: which of them does, and when.
//! - `operator`: who acted, and what an operator can decide.
//!
//! Evidence and doubt:
//! - `call`: one request to send, and its verdict. `lookup`, `callback`: what a vendor says later.
//! - `absence`: when a lookup's "not found" is believed, and the canary that tests the lookup.
//! - `recheck`: the search for a duplicate after a retry.
//! - `restore`: what is in doubt after the ledger is restored from a backup.
//!
//! Sending again:
//! - `retry`: delays and the retry budget. `budget`: when that budget is spent.
//! - `repeat`: when a call in doubt may be repeated under the same idempotency key.
//! - `route`: the vendors to choose from. `resend`: changing vendor, and a call at accepted risk.
//! - `replay`: an operator's resend or replay. `original`: what a replay was made from.
//! - `replay_cancellation`: stopping the replays of a notification that was sent after all.
//!
//! Orders:
//! - `ordering_key`: a notification's order and effect. `order`: watermarks, and who gives way.
//! - `supersession`: applies those rules to the notifications of an order.
//!
//! When a vendor may be called:
//! - `vendor_control`: joins the pause, the `breaker`, the `rate_limit` and waits after a 429.
//! - `refusal_group`: notifications that are refused together. `group_hold`: how they wait.
//! - `uploads`: the limit on large calls. `claim_planner`: which notifications a claim takes.
//! - `fair_share`: which tenant's turn it is.
//!
//! The rest:
//! - `policy`: the config that the rules need. `ids`, `time`: the basic types.
//! - `quoting`: someone's own text inside a sentence of ours.
//! - `verify`: checks a history against the promises. `salvage`: rebuilds a damaged record.

mod absence;
mod address;
mod breaker;
mod budget;
mod call;
mod callback;
pub mod claim_planner;
mod content_removal;
mod delivery;
mod delivery_state;
mod fair_share;
mod group_hold;
mod history;
mod ids;
mod input;
mod lookup;
mod mail;
mod mailbox;
mod message;
mod operator;
mod order;
mod ordering_key;
mod original;
mod phone;
mod plan;
mod policy;
mod prepared;
mod quoting;
mod rate_limit;
mod recheck;
mod recipient;
mod record;
mod refusal_group;
mod repeat;
mod replay;
pub mod replay_cancellation;
mod request;
mod resend;
mod restore;
mod retry;
mod route;
mod salvage;
mod state;
mod step;
mod stop_mark;
mod subscriber_event;
pub mod supersession;
mod suppression;
mod suppression_reason;
mod time;
mod trace_parent;
mod transition;
mod uploads;
mod vendor_control;
mod verify;

#[cfg(test)]
mod tests;

pub use address::{
    RecipientQuery, canonical_address, clean_recipient, is_address_or_number, lacks_country_code,
    mentions_address, normal_address, suppressing_addresses,
};
pub use breaker::{BreakerPolicy, Permit};
pub use call::{Call, CallReason, CallReport, Doubt, NoEffect, Verdict};
pub use callback::{Callback, ConsentChange};
pub use delivery::{Bounce, DeliveryOutcome, DeliveryReport, RecipientDelivery, RecipientHash};
pub use delivery_state::{Acceptance, Contradiction, DeliveryState, Duplicate, Erasure};
pub use fair_share::{FairShare, MAX_WEIGHT};
pub use group_hold::{GroupHold, GroupSignal};
pub use history::{HistoryEntry, HistoryEvent, SourceReceipt};
pub use ids::{
    IdempotencyKey, IdentityFingerprint, ListName, Namespace, NotificationId, OperatorName,
    RouteName, Seq, SourceName, SubscriberName, Tenant, VendorName,
};
pub use input::Input;
pub use lookup::{
    Canary, Lookup, LookupConclusion, LookupFault, LookupResult, LookupSummary, PossibleMatch,
    VendorRecord, bare_message_id,
};
pub use mail::{ReceivedMail, WholeMail};
pub use mailbox::Mailbox;
pub use message::{Attachment, Message, MessageDefaults, Notification, PayloadHash, Priority};
pub use operator::{Actor, Authorization, ManualResolution};
pub use order::Watermarks;
pub use ordering_key::{Order, OrderingKey, Rank, Supersession};
pub use original::{Correction, Original};
pub use phone::{Region, is_valid_number};
pub use policy::{LookupPolicy, OnAbsent, Policies, Policy, TenantLimits, VendorIdentity};
pub use prepared::{
    CheckBackAnswer, CheckBackPolicies, CheckBackPolicy, Decision, PreparedMessage,
};
pub use quoting::quoted;
pub use rate_limit::{Rate, RateLimiter};
pub use recipient::{
    AllowList, MAX_RECIPIENTS, Recipient, RecipientKind, mail_address, mask_recipient,
};
pub use record::Record;
pub use refusal_group::{GroupKind, RefusalGroup, RefusalScope};
pub use replay::{ReplayError, ReplayKind};
pub use request::{RenderRequest, RenderedRequest};
pub use restore::DataLossWindow;
pub use retry::{Delays, RetryAfter, RetryPolicy, backoff};
pub use route::{DuringRecovery, OnDoubt, Route};
pub use state::{Reason, State};
pub use step::{NextStep, Step, WorkKind};
pub use stop_mark::StopMark;
pub use subscriber_event::{
    NotificationEventData, Published, SubscriberEvent, Subscription, Topic,
};
pub use suppression::SuppressionCause;
pub use suppression_reason::{ComplaintOrOptOut, SuppressionReason};
pub use time::{CLOCK_TOLERANCE, Time, format_duration};
pub use trace_parent::TraceParent;
pub use transition::{Applied, CallLease, TransitionError};
pub use uploads::{SMALL_MESSAGE, Upload, UploadLimiter, UploadRoom};
pub use vendor_control::{HealthSignal, Paused, VendorControl, VendorControls};
pub use verify::{Violation, verify_history};
