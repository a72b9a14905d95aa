//! The statements for each table, as methods of `Store` and of `Transaction`.
//!
//! A method of `Store` reads, or runs a transaction of its own. A method of `Transaction` is one
//! step of a larger commit, such as a write batch.
//!
//! To avoid deadlocks on PostgreSQL, every transaction takes its locks in the same sequence: shared
//! state and orders by name, notifications and archive entries by number, due notifications that
//! are not locked, new IDs by name, and counts.
//!
//! This module may use `query`, `requests`, `store` and the small files beside them, and `model`.
//!
//! | File | Tables | Contents |
//! |---|---|---|
//! | `notifications` | `notifications`, `names`, `contents` | Loading what a write batch needs |
//! | `pending_writes` | Most | Storing what a write batch has changed |
//! | `due` | `notifications` | Finding the notifications whose next step is due |
//! | `unreadable` | `notifications` | Setting aside a damaged notification |
//! | `canary` | `notifications` | Choosing the canary for a lookup |
//! | `erasure` | Those with personal data | Erasing a notification's personal data |
//! | `orders` | `orders` | Each order's lock and watermarks |
//! | `shared_state` | `gates` | Vendor controls and rate limits |
//! | `send_blocks` | `gates` | Holding back calls during a bulk cancel or an erasure |
//! | `clock_step` | `gates` | The clock's latest step back |
//! | `mode` | `ledger` | Whether the ledger is live, a backup, or recovering |
//! | `leader_lease` | `duties` | Jobs that one gateway does for all |
//! | `callbacks` | `callbacks` | Callbacks that match no notification yet |
//! | `events` | `events` | What subscribers have yet to take |
//! | `alerts` | `alerts`, `alert_posts` | The alerts that are firing |
//! | `archive` | `archive` | Messages that could not be accepted |
//! | `approvals` | `approvals` | Replays that wait for a second operator |
//! | `audit_log` | `actions` | What operators have done |
//! | `bulk` | Any | Splitting a large change into short transactions |

pub mod alerts;
pub mod approvals;
pub mod archive;
pub mod audit_log;
pub mod bulk;
pub mod callbacks;
mod canary;
pub mod clock_step;
pub mod due;
pub mod erasure;
pub mod events;
mod leader_lease;
pub mod mode;
pub mod notifications;
pub mod orders;
pub mod pending_writes;
pub mod send_blocks;
mod shared_state;
mod unreadable;
