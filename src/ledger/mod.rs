//! The ledger, which is both the record of every notification and the work queue.
//!
//! It loads records, lets `model` decide what happens to them, and stores the result. Intake,
//! workers and operators send their changes to a writer, which applies all the waiting requests in
//! one commit, called a write batch. On PostgreSQL, intake has a writer of its own. Reads go straight
//! to the database.
//!
//! The ledger may use only `model`. Each part below imports only from the parts listed after it.
//!
//! | Part | Contents |
//! |---|---|
//! | `maintenance` | Backup, the copy into PostgreSQL, verification and repair |
//! | `workflows` | Work that needs the config or the writer, such as recording callbacks |
//! | `handle` | [`Ledger`], which the rest of the program holds |
//! | `upgrade` | Upgrading a ledger of format 1 |
//! | `writer` | The task that gathers requests into write batches, and commits them |
//! | `write_batch` | What happens inside one write batch |
//! | `retention` | Erasing and removing old data |
//! | `tables` | The statements for each table |
//! | `query` | Searches and counts |
//! | `standing_claims` | The claims that idle dispatchers have left with the writer |
//! | `requests` | What the writer can be asked, and what it answers |
//! | `audit_entry` | An operator's action, as the audit log records it |
//! | `local_calls` | The calls that this process has in flight |
//! | `byte_budget` | The limit on the bytes of messages that workers or sources hold |
//! | `recipient_key` | The secret for suppressed addresses and unsubscribe links |
//! | `polling` | How often idle workers check for work |
//! | `rows`, `notification_table`, `queues` | How a record maps to columns, to a table, and to a queue |
//! | `encoding` | How states, histories, messages and requests are written |
//! | `store` | Connections, transactions and statements, for SQLite and PostgreSQL |
//! | `error` | [`LedgerError`] |
//! | `postgres_server` | Connecting to PostgreSQL, which the outbox source does too |

mod audit_entry;
mod byte_budget;
mod encoding;
mod error;
mod handle;
mod local_calls;
mod maintenance;
mod notification_table;
mod polling;
pub mod postgres_server;
mod query;
mod queues;
mod recipient_key;
mod requests;
mod retention;
mod rows;
mod standing_claims;
pub mod store;
mod tables;
mod upgrade;
mod workflows;
mod write_batch;
mod writer;

pub use self::{
    audit_entry::{AuditEntry, ResourceKind},
    byte_budget::{BudgetShare, ByteBudget, Reservation},
    error::LedgerError,
    handle::Ledger,
    local_calls::LeaseGuard,
    maintenance::IntegrityProblem,
    polling::{POLL_INTERVAL, poll_interval},
    query::{
        AlertBacklog, Backlog, NotificationFilter, ResultPage, StateCount, StoredNotification,
    },
    recipient_key::{ListMember, RecipientKey},
    requests::{
        Admission, AdmissionPayload, AdmissionRequest, Backpressure, Change, ChangeResult,
        ClaimRequest, ClaimedJob, Content, FixedRequest, ReplayOrigin, Routing, Task, WorkRequest,
        WorkResult,
    },
    standing_claims::StandingClaim,
    store::{Database, OpenMode},
    tables::{
        alerts::FiringAlert,
        approvals::{ApprovalFilter, ApprovalRequest},
        archive::{
            ArchiveFilter, ArchiveReason, ArchiveState, ArchiveUpdate, ArchivedMessage,
            PartialMetadata, PoisonMessage, sha256_hex,
        },
        audit_log::{AuditFilter, StoredAuditEntry},
        events::QueuedEvent,
        history::StoredEntry,
        mode::LedgerMode,
        suppressions::{Suppression, SuppressionFilter},
    },
    upgrade::{PendingUpgrade, pending_upgrade, upgrade},
    workflows::suppressions::Publish,
    writer::WriteCounts,
};
