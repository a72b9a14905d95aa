//! The state machine: the only way in which a notification changes.
//!
//! [`Record::apply`](super::Record::apply) takes one input, changes the record, plans its next
//! step, and returns the new history entries. This module uses the rest of `model`, and nothing
//! else.
//!
//! | File | What it holds |
//! |---|---|
//! | `apply` | The entry points, and which file handles each input |
//! | `context` | The transition in progress, and its result |
//! | `error` | Why an input is refused |
//! | `timers` | What time alone changes: a lapsed lease, an expiry, a spent budget |
//! | `claim` | A worker takes the step that is due |
//! | `call` | A call starts or ends. A timeout makes the notification UNKNOWN here |
//! | `lookup` | A lookup's result |
//! | `callback`, `statement` | What a vendor reports in a callback or an export |
//! | `evidence` | What those four share: acceptances, refusals and contradictions |
//! | `delivery`, `suppression` | Whether the message reached each recipient |
//! | `recheck` | The search for a duplicate after a retry |
//! | `route` | Moving between the vendors of a route |
//! | `operator` | Cancel, resolve, acknowledge, assign, resend and replay |
//! | `producer` | Commit, rollback, check-backs and supersession |
//! | `erasure` | Erasing personal data |
//! | `restore` | Forgotten calls, after the ledger is restored |
//! | `clock_step` | Corrections after the clock steps back |

mod apply;
mod call;
mod callback;
mod claim;
mod clock_step;
mod context;
mod delivery;
mod erasure;
mod error;
mod evidence;
mod lookup;
mod operator;
mod producer;
mod recheck;
mod restore;
mod route;
mod statement;
mod suppression;
mod timers;

pub use context::{Applied, CallLease};
pub use error::TransitionError;
