//! Notifications, calls, evidence, and the rules that join them.
//!
//! Nothing here does I/O, reads a clock or draws a random number. Every change to a
//! notification goes through [`Record::apply`].

mod call;
mod doubt;
mod evidence;
mod history;
mod ids;
mod look;
mod message;
mod plan;
mod policy;
mod record;
mod state;
mod time;
mod transition;

#[cfg(test)]
mod tests;

pub use call::{Call, CallReason, CallReport, Doubt, NoEffect, Verdict};
pub use doubt::NoRepeat;
pub use evidence::{Actor, Evidence, Finding, Objection};
pub use history::{Entry, Event};
pub use ids::{Fingerprint, IdempotencyKey, Namespace, NotificationId, Seq, Tenant, VendorName};
pub use look::{Conclusion, Delivery, Listed, Listing, Look, LookupFault, Witness};
pub use message::{
    Compose, Defaults, FixedRequest, Message, Notification, Order, PayloadHash, Priority,
};
pub use plan::{Lane, Next, Step};
pub use policy::{Delays, LookupPolicy, OnAbsent, Policies, Policy, Retry, RetryAfter, Terms};
pub use record::{Contradiction, Facts, Record};
pub use state::{Reason, State};
pub use time::{Time, spell_duration};
pub use transition::Applied;
