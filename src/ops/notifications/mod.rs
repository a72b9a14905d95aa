//! Operations on notifications.
//!
//! This module may use the shared files of `ops`, `ops::resource`, and `engine`, `config`,
//! `ledger`, `providers` and `model`. `erase` also uses `ops::archive`.
//!
//! Reading:
//!
//! - `filter`: `Notifications`, the filters of a list.
//! - `list`: list notifications, and show one.
//! - `view`: a notification and its history, as the API returns them.
//! - `explain`: a notification's state, history and next step, in sentences.
//! - `search`: find notifications by any identifier.
//! - `alerted`: the notifications that an alert counts.
//! - `triage`: the UNKNOWN notifications, longest in doubt first.
//!
//! Changing:
//!
//! - `input_action`: how an action gives one input to the state machine.
//! - `actions`: resolve, ack, assign, note, cancel, commit and rollback.
//! - `tolerant`: lets an action go ahead after a change that does not matter to it.
//! - `cancel`: the parameters of a cancel.
//! - `cancel_all`: cancel every notification that matches a filter.
//! - `reconcile`: ask the vendor about a notification now.
//! - `batches`: previews a batch, and gets its states.
//! - `erase`: remove one recipient's personal data.

pub mod actions;
pub mod alerted;
pub mod batches;
pub(super) mod cancel;
pub mod cancel_all;
pub mod erase;
pub mod explain;
mod filter;
pub(super) mod input_action;
mod list;
pub mod reconcile;
pub mod search;
pub mod tolerant;
pub mod triage;
pub mod view;

pub use self::filter::Notifications;
