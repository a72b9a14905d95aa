//! Notifications, calls, evidence, and the rules that join them.
//!
//! Nothing here does I/O, reads a clock or draws a random number. Every change to a
//! notification goes through [`Record::apply`].

mod audit;
mod call;
mod callback;
pub mod claim_planner;
mod doubt;
mod evidence;
mod gate;
mod group;
mod group_hold;
mod half;
mod history;
mod ids;
mod lifetime;
mod look;
mod message;
mod notice;
mod order;
mod pace;
mod plan;
mod policy;
mod recheck;
mod recipient;
mod record;
mod replay;
pub mod replay_cancellation;
mod route;
mod salvage;
mod state;
pub mod supersession;
mod time;
mod transition;
mod uploads;

#[cfg(test)]
mod tests;

pub use audit::{Breach, audit};
pub use call::{Call, CallReason, CallReport, Doubt, NoEffect, Verdict};
pub use callback::Callback;
pub use doubt::NoRepeat;
pub use evidence::{Actor, Evidence, Finding, Objection};
pub use gate::{BreakerPolicy, Gate, Gates, Passage, Paused, Sign};
pub use group::{Group, GroupKind, RefusalScope};
pub use group_hold::{GroupHold, GroupHolds, GroupSignal};
pub use half::{Answer, CheckBackPolicy, Decision, Half};
pub use history::{Entry, Event, Receipt};
pub use ids::{
    Fingerprint, IdempotencyKey, Namespace, NotificationId, OperatorName, RouteName, Seq,
    SourceName, SubscriberName, Tenant, VendorName,
};
pub use lifetime::{Erasure, Gap};
pub use look::{
    Conclusion, Delivery, Gist, Hint, Listed, Listing, Look, LookupFault, Witness, bare_message_id,
};
pub use message::{
    Attachment, Compose, Defaults, FixedRequest, Message, Notification, PayloadHash, Priority,
};
pub use notice::{Notice, Subscription, Topic};
pub use order::{Marks, Order, Purpose, Rank, Supersession};
pub use pace::{Pace, Rate};
pub use plan::{Lane, Next, Step};
pub use policy::{
    CheckBacks, Delays, Limits, LookupPolicy, OnAbsent, Policies, Policy, Retry, RetryAfter, Terms,
    backoff,
};
pub use recheck::Recheck;
pub use recipient::{AllowList, canonical_address, mail_address, mask, mentions};
pub use record::{Contradiction, Facts, Record, StopMark};
pub use replay::{Correction, NoReplay, Original, Renewal, Replay, Warrant};
pub use route::{OnDoubt, Resend, Route};
pub use state::{Reason, State};
pub use time::{CLOCK_TOLERANCE, Time, spell_duration};
pub use transition::{Applied, Lease};
pub use uploads::{SMALL_MESSAGE, Upload, UploadLimiter, UploadRoom};
