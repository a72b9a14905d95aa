//! The statements for each table, as methods of `Store` and of `Transaction`.
//!
//! A method of `Store` reads, or runs a transaction of its own. A method of `Transaction` is one
//! step of a larger commit, such as a write batch.
//!
//! To avoid deadlocks on PostgreSQL, every transaction takes its locks in the same sequence: shared
//! state and orders by name, open and then finished notifications by number, archive entries by
//! number, due notifications that are not locked, new keys in order, and counts. New
//! suppressions are inserted in order of their hashes, before any claim.
//!
//! This module may use `query`, `requests`, `store` and the small files beside them, and `model`.
//!
//! | File | Tables | Contents |
//! |---|---|---|
//! | `batch_context` | `ledger`, `gates` | What a write batch reads as it begins |
//! | `notifications` | Both tables of notifications, `notification_keys` | Finding, locking and loading notifications |
//! | `pending_writes` | Most | Storing what a write batch has changed |
//! | `row_writes` | Both tables of notifications, `history_overflow` | Storing a notification's row and its new history |
//! | `history` | `history_overflow`, `vendor_identities`, `replies` | Reading histories |
//! | `mail_recipients` | `mail_recipients` | Finding the recipients who already have a mail |
//! | `contents` | `contents`, `other_addresses`, `attachments`, `requests` | Reading what a notification sends |
//! | `due` | `open_notifications` | Finding the notifications whose next step is due |
//! | `unreadable` | Both tables of notifications | Setting aside a damaged notification |
//! | `canary` | Both tables of notifications | Choosing the canary for a lookup |
//! | `erasure` | Those with personal data | Erasing a notification's content or all its personal data |
//! | `suppressions` | `suppressions`, `recipient_key` | Who may not be sent to |
//! | `orders` | `orders` | Each order's lock and watermarks |
//! | `shared_state` | `gates` | Vendor controls and rate limits |
//! | `send_blocks` | `gates` | Holding back calls during a bulk cancel or an erasure |
//! | `console_state` | `console_state` | What the console shares between gateways |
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
pub mod batch_context;
pub mod bulk;
pub mod callbacks;
mod canary;
pub mod clock_step;
mod console_state;
pub mod contents;
pub mod due;
mod erasure;
pub mod events;
pub mod history;
mod leader_lease;
mod mail_recipients;
pub mod mode;
pub mod notifications;
pub mod orders;
pub mod pending_writes;
pub mod row_writes;
pub mod send_blocks;
pub mod shared_state;
pub mod suppressions;
mod unreadable;
