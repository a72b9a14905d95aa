//! Real processes under a seeded schedule of faults. CI makes short runs, and `scripts/fault-run`
//! makes long ones. These tests use only the rig.
//!
//! - `cluster`: three gateways on PostgreSQL, with RabbitMQ, an outbox, the relay and Postfix.
//! - `embedded`: one gateway on SQLite.
//! - `plan`: the settings of a run, its schedule of faults, and its traffic.
//! - `service`: a process that is restarted when it is down.
//! - `mail`: the mail that comes in by SMTP, and what Postfix's log says of it.
//! - `judge`: the comparison of the ledger with the mock's record and Postfix's log.

mod cluster;
#[cfg(target_os = "linux")]
mod embedded;
mod judge;
mod mail;
mod plan;
mod service;
